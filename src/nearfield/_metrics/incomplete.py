"""Metrics that skip missing cells: scikit-learn's nan_euclidean, and Gower's (1971) for mixed columns."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearfield._codegen.symbolic import lesser, where
from nearfield._engine.formula import Fold, Formula, Given
from nearfield._engine.geometry import Geometry
from nearfield._engine.measure import Measure
from nearfield._inputs.columns import CATEGORY, RANK, is_period
from nearfield._inputs.mixed import as_mixed, codings_of
from nearfield._inputs.numbers import exact_dtype, map_blocks
from nearfield._inputs.tables import dense
from nearfield._metrics.base import Axioms, Binder, Estimated, Named, Purpose, Setting
from nearfield._metrics.exact import exact_measure
from nearfield._metrics.marking import Marked
from nearfield._metrics.minkowski import Euclidean
from nearfield._types import Array, Table


def _is_present(x: Any, y: Any) -> Any:
    return ~np.isnan(x - y)


def _marks(given: Given) -> Any:
    return sum(given.x + given.y, start=0.0)


@dataclass(frozen=True, kw_only=True)
class NanEuclidean(Euclidean):
    """The sum over the cells present in both rows, scaled up to all columns."""

    marked: bool = False
    totals = 2
    cost = 2
    floor = None

    @property
    def extras(self) -> int:  # type: ignore[override]
        return int(self.marked)

    def term(self, x: Any, y: Any, given: Given) -> Any:
        difference = where(_is_present(x, y), x - y, 0)
        return difference * difference, _is_present(x, y).to(difference.bits.element)

    def finish(self, total: Any, given: Given) -> Any:
        return (total[0] * (given.columns / total[1].real)).rounded + _marks(given)

    def size(self, x: Any, y: Any, given: Given) -> Any:
        return where(_is_present(x, y), abs(x - y), 0)

    def rescaled(self, largest: Any, total: Any, fold: Fold, given: Given) -> Any:
        return largest * np.sqrt(total * (given.columns / fold(lambda x, y, given: _is_present(x, y))))


@dataclass(frozen=True, kw_only=True)
class GowerMean(Formula):
    """The weighted mean of min(scale |x - y|, cap). For a category the scale is huge. Its cap, and a rank's, is 1."""

    marked: bool = False
    totals = 2
    cost = 4
    per_column = "scale", "cap", "w"

    @property
    def extras(self) -> int:  # type: ignore[override]
        return int(self.marked)

    def term(self, x: Any, y: Any, given: Given) -> Any:
        size = where(_is_present(x, y), lesser(abs(x - y) * given.scale, given.cap), 0)
        return size * given.w, where(_is_present(x, y), given.w, 0)

    def finish(self, total: Any, given: Given) -> Any:
        return total[0] / total[1] + _marks(given)


def _skipping_measure(kind: Any, setting: Setting, geometry: Geometry, parameters: Any = ()) -> Measure:
    # An infinite cell opposite a missing one would go unseen.
    marking = Marked(missing=False, infinite=True) if setting.purpose is Purpose.RANK else None
    cause = "it shares no cell that is not missing"
    measure = exact_measure(
        kind(marked=bool(marking)), setting, parameters, marking, undefined=cause, geometry=geometry
    )
    measure.skips_missing = True
    return measure


def _extremes(block: Any, weights: None, exact: Any) -> tuple[Array, Array]:
    cells = dense(block).astype(exact)
    cells[np.isinf(cells)] = np.nan
    return np.fmin.reduce(cells), np.fmax.reduce(cells)


def column_ranges(tables: Sequence[Table], categorical: Sequence[bool]) -> Array:
    """Each column's greatest finite value less its least; 0 for a category, or a column with one value or none."""
    exact = exact_dtype(tables)
    low, high = np.full(tables[0].shape[1], np.inf, exact), np.full(tables[0].shape[1], -np.inf, exact)
    for least, greatest in map_blocks(functools.partial(_extremes, exact=exact), tables):
        low, high = np.fmin(low, least), np.fmax(high, greatest)
    halves = np.where(np.array(categorical, bool) | ~(high > low), 0, high / 2 - low / 2)
    if (too_wide := halves > np.finfo(np.float64).max / 2).any():
        raise ValueError(f"column {too_wide.argmax()} spans more than a float64 can hold; rescale it")
    return 2 * halves.astype(np.float64)


def gower_measure(ranges: Array, kinds: Sequence[str], setting: Setting, w: Any = None) -> Measure:
    """A column with no range is compared for equality."""
    huge = float(np.finfo(setting.dtype).max)
    scale = np.minimum(np.divide(1, ranges, out=np.full_like(ranges, huge), where=ranges > 1 / huge), huge)
    weights = np.ones(setting.columns) if w is None else setting.weights(w, relative=True)
    is_rank, is_counted = (np.array(list(map(test, kinds)), bool) for test in (RANK.__eq__, is_period))
    geometry = Geometry(
        "median or mode", categories=ranges == 0, whole_steps=is_rank | is_counted, column_weights=weights
    )
    caps = np.where((ranges == 0) | is_rank, 1, np.inf)
    return _skipping_measure(GowerMean, setting, geometry, [*scale, *caps, *weights])


def _named_gower(setting: Setting, w: Any = None) -> Measure:
    def estimate(tables: list[Table]) -> Binder:
        kinds = [kind for kind, _ in codings_of(tables[0])]
        ranges = column_ranges(tables, [kind == CATEGORY for kind in kinds])
        return functools.partial(gower_measure, ranges, kinds, w=w)

    return Estimated(setting, "the columns' ranges", "metric=Gower.fit(training_records)", estimate)


_AXIOMS = Axioms(identity=False, triangle=False)
METRICS = (
    Named(
        "nan_euclidean",
        lambda setting: _skipping_measure(NanEuclidean, setting, Geometry("mean", squares=True)),
        axioms=_AXIOMS,
        data="incomplete",
        formula=r"\sqrt{\tfrac{n}{n_\text{present}} \sum_\text{present} (x - y)^2}",
        wants_scaling=True,
        good_for="numbers with missing cells",
    ),
    Named(
        "gower",
        _named_gower,
        parameters="w",
        axioms=_AXIOMS,
        reader=as_mixed,
        data="incomplete",
        formula=r"\text{mean}_\text{present} \{\lvert x - y \rvert / \text{range, or } [x \ne y]\}",
        good_for="numbers, categories and missing cells together",
    ),
)
