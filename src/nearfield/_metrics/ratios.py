"""Metrics for amounts, where a difference counts relative to the size of the cells."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearfield._codegen.control import Pointer, along_row, fold_row
from nearfield._codegen.elementary import polynomial, positive_log2
from nearfield._codegen.symbolic import FLOATS, Value, constant, greater, greater_size, lesser, where
from nearfield._engine.formula import Formula, Given, Traits
from nearfield._engine.inline import Inline
from nearfield._engine.measure import Measure
from nearfield._engine.preparation import Preparation, Preparer
from nearfield._engine.tiled import Tiled
from nearfield._inputs.checks import positive_number
from nearfield._metrics.base import Axioms, Named, Setting
from nearfield._metrics.boolean import share


@dataclass(frozen=True, kw_only=True)
class _Weighted(Formula):
    weighted: bool = False

    @property
    def per_column(self) -> tuple[str, ...]:
        return ("w",) if self.weighted else ()

    def weigh(self, term: Any, given: Given) -> Any:
        return given.w * term if self.weighted else term


@dataclass(frozen=True, kw_only=True)
class Canberra(_Weighted):
    cost = 8
    traits = Traits(grows=True)

    def term(self, x: Any, y: Any, given: Given) -> Any:
        x, y = (x * 0.5).rounded, (y * 0.5).rounded  # so that neither sum can overflow
        return self.weigh(abs(x - y) / greater(float(x.limits.smallest_subnormal), abs(x) + abs(y)), given)


@dataclass(frozen=True, kw_only=True)
class BrayCurtis(_Weighted):
    totals = 2
    cost = 3

    def term(self, x: Any, y: Any, given: Given) -> Any:
        return self.weigh(abs(x - y), given), self.weigh(abs(x + y), given)

    def finish(self, total: Any, given: Given) -> Any:
        return where(total[1] < math.inf, share(*total), math.nan)


@dataclass(frozen=True, kw_only=True)
class JensenShannon(Formula):
    """With m = (x + y) / 2 and t = |x - y| / (x + y), a term is m [(1 + t) ln(1 + t) + (1 - t) ln(1 - t)].

    For small t that cancels, so there it is the series sum t^2k / (k (2k - 1)), which is never negative.
    """

    cost = 48
    scalars = ("unit",)

    def term(self, x: Any, y: Any, given: Given) -> Any:
        least = float(x.limits.smallest_normal)
        total = x + y
        inverse = 1 / greater(least, total)
        t = (abs(x - y) * inverse).rounded
        square = (t * t).rounded
        series = square * polynomial(
            square, [1 / (k * (2 * k - 1)) for k in range(1, 13 if x.limits.bits == 64 else 7)]
        )
        above, below = 1 + t, greater(least, (2 * lesser(x, y) * inverse).rounded)
        direct = (above * positive_log2(above) + below * positive_log2(below)) * math.log(2)
        return total * where(t < 0.25, series, direct)

    def finish(self, total: Any, given: Given) -> Any:
        return total * given.unit

    def root(self, key: Any, given: Given) -> Any:
        return np.sqrt(key)


@dataclass(frozen=True, kw_only=True)
class Shares(Preparation):
    """Each cell over the row's sum. A row with a negative cell, or only zeros, becomes NaN."""

    needs_a_cell = True

    def emit(self, row: Pointer, columns: Value, parameters: Pointer, out: Pointer) -> None:
        lanes = row.register_lanes
        zero = constant(0, FLOATS[64], lanes)

        def cells(at: Value, valid: Value | None) -> Value:
            values = (row + at).load(lanes, valid).wide
            return where(values < 0, math.nan, values)

        scale = where(fold_row(columns, zero, greater_size, lambda *at: abs(cells(*at))) > 1e280, 2.0**-128, 1.0)
        total = fold_row(columns, zero, Value.__add__, lambda *at: (cells(*at) * scale).rounded)
        along_row(columns, lanes, lambda at, valid: (out + at).store(cells(at, valid) * scale / total, valid))


def _unit(base: float) -> float:
    """A quarter for the two halvings, over the logarithm of the base."""
    return 0.25 / math.log(base)


def _jensenshannon_measure(setting: Setting, base: Any = None) -> Measure:
    base = math.e if base is None else positive_number(base, "base")
    if base <= 1:
        raise ValueError(f"base must be greater than 1; got {base}")
    formula, shares = JensenShannon(), Shares()
    prepare = Preparer(shares, setting.columns, setting.dtype)
    cause = "Jensen-Shannon distance is undefined for a row of zeros or with a negative cell"
    return Tiled(formula, setting.dtype, setting.columns, [_unit(base)], prepare, cause, (formula, shares))


def _ratio_measure(kind: type[_Weighted], setting: Setting, w: Any = None) -> Measure:
    formula = kind(weighted=w is not None)
    sparse = (formula, None) if w is None and formula.totals == 1 else None
    weights = () if w is None else setting.weights(w)
    return Tiled(formula, setting.dtype, setting.columns, weights, undefined="its sums overflow", sparse=sparse)


METRICS = (
    Named(
        "canberra",
        functools.partial(_ratio_measure, Canberra),
        parameters="w",
        formula=r"\sum w \frac{\lvert x - y \rvert}{\lvert x \rvert + \lvert y \rvert}",
        inline=Inline(Canberra()),
        good_for="amounts of very different sizes, where changes near zero matter",
    ),
    Named(
        "braycurtis",
        functools.partial(_ratio_measure, BrayCurtis),
        parameters="w",
        axioms=Axioms(triangle=False),
        data="amounts",
        formula=r"\frac{\sum w \lvert x - y \rvert}{\sum w \lvert x + y \rvert}",
        inline=Inline(BrayCurtis()),
        good_for="counts of species or items at different sites",
    ),
    Named(
        "jensenshannon js",
        _jensenshannon_measure,
        parameters="base",
        axioms=Axioms(identity=False),
        data="amounts",
        formula=r"\sqrt{\tfrac12 \sum \left(x \log \tfrac{2x}{x + y} + y \log \tfrac{2y}{x + y}\right)}",
        inline=Inline(JensenShannon(), Shares(), parameters=lambda columns: {"unit": _unit(math.e)}),
        good_for="histograms and topic mixtures; each row is first scaled to sum to 1",
    ),
)
