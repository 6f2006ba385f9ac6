"""Cosine and correlation distance: half the squared Euclidean distance between unit rows.

Unlike 1 - x.y, that keeps small angles, and is exactly 0 for identical rows.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearfield._codegen.control import Pointer, along_row, fold_row, when
from nearfield._codegen.symbolic import FLOATS, INT64, Value, constant, greater, greater_size, lesser, where
from nearfield._engine.formula import Fold, Formula, Given, Traits
from nearfield._engine.geometry import Geometry
from nearfield._engine.inline import Inline
from nearfield._engine.measure import Measure
from nearfield._engine.preparation import Preparation, Preparer
from nearfield._engine.tiled import Tiled
from nearfield._metrics.base import Axioms, Named, Setting
from nearfield._metrics.minkowski import SquaredEuclidean


@dataclass(frozen=True, kw_only=True)
class Cosine(SquaredEuclidean):
    traits = Traits(of_differences=True, grows=True, squares_factor=2.0)

    def finish(self, total: Value, given: Given) -> Any:
        return lesser(2, total * 0.5)


@dataclass(frozen=True, kw_only=True)
class CosineSimilarity(Formula):
    """The dot product, which is exactly 0 for rows with no column in common; near 1 and -1, the differences."""

    def term(self, x: Value, y: Value, given: Given) -> Any:
        return x * y

    def trusted(self, limits: Any, given: Given) -> tuple[Any, Any]:
        edge = 1 - 1024 * float(limits.eps)
        return -edge, edge

    def rescue(self, fold: Fold, result: Value, given: Given) -> Any:
        sign = where(result < 0, -1.0, 1.0)
        return sign * (1 - 0.5 * fold(lambda x, y, given: (x - sign * y) ** 2))


@dataclass(frozen=True, kw_only=True)
class UnitRows(Preparation):
    """u / |u|, where u = sqrt(share) (x - mean). Sums are in float64.

    If weighted, the parameters are the position of the largest share, then the shares, which sum to 1.
    """

    centered: bool
    weighted: bool = False
    needs_a_cell = True

    def _direction(self, row: Pointer, columns: Value, parameters: Pointer, scale: Value | None) -> tuple[Value, Any]:
        """|u|^2, and the reader of u, for the row times `scale`."""
        lanes = row.register_lanes
        zero = constant(0, FLOATS[64], lanes)

        def scaled(x: Value) -> Value:
            return x.wide if scale is None else (x.wide * scale).rounded

        def share(at: Value, valid: Value | None) -> Any:
            return (parameters + 1 + at).load(lanes, valid)

        def shifted(at: Value, valid: Value | None) -> Any:
            # Subtracting a cell first keeps rows far from the origin accurate, and makes constant rows exactly 0.
            cells = scaled((row + at).load(lanes, valid))
            return cells - scaled(row[parameters[0].to(INT64) if self.weighted else 0]) if self.centered else cells

        if self.centered and self.weighted:
            mean = fold_row(columns, zero, Value.__add__, lambda *at: shifted(*at) * share(*at))
        elif self.centered:
            mean = (fold_row(columns, zero, Value.__add__, shifted) * (1 / columns.to(FLOATS[64]))).rounded

        def u(at: Value, valid: Value | None) -> Any:
            value = shifted(at, valid) - mean if self.centered else shifted(at, valid)
            return value * np.sqrt(share(at, valid)) if self.weighted else value

        return fold_row(columns, zero, Value.__add__, lambda *at: u(*at) ** 2), u

    def emit(self, row: Pointer, columns: Value, parameters: Pointer, out: Pointer) -> None:
        lanes = row.register_lanes

        def write(squares: Any, u: Any) -> None:
            length = np.sqrt(squares).to(out.element)
            along_row(columns, lanes, lambda at, valid: (out + at).store(u(at, valid).to(out.element) / length, valid))

        limit = 1e280 if out.itemsize == 8 else 1e60
        squares, u = self._direction(row, columns, parameters, None)
        is_safe = (squares > 1 / limit) & (squares < limit)
        with when(is_safe, likely=True):
            write(squares, u)
        with when(~is_safe, likely=False):
            zero = constant(0, FLOATS[64], lanes)
            largest = fold_row(columns, zero, greater_size, lambda at, valid: abs((row + at).load(lanes, valid).wide))
            # A power of two near 1 / largest, so that scaling rounds nothing; NaN if a cell is not finite.
            scale = 1 / (greater(largest, 1e-300).bits & (0x7FF << 52)).as_float
            write(*self._direction(row, columns, parameters, where(largest < math.inf, scale, math.nan)))


def angular_measure(formula: Formula, centered: bool, setting: Setting, w: Any = None) -> Measure:
    unit_rows, parameters = UnitRows(centered=centered, weighted=w is not None), []
    geometry = Geometry("direction", is_euclidean=True)
    if w is not None:
        weights = setting.weights(w, relative=True)
        parameters = [weights.argmax(), *(weights / weights.sum())]
        unweighting = np.sqrt(np.divide(weights.sum(), weights, out=np.zeros_like(weights), where=weights > 0))
        geometry = Geometry("direction", is_euclidean=True, unweighting=unweighting)
    prepare = Preparer(unit_rows, setting.columns, setting.dtype, parameters)
    cause = "correlation is undefined for a constant row" if centered else "cosine is undefined for a row of zeros"
    sparse = None if centered or w is not None else (formula, unit_rows)
    return Tiled(formula, setting.dtype, setting.columns, (), prepare, cause, sparse, geometry)


_AXIOMS = Axioms(identity=False, triangle=False)
METRICS = (
    Named(
        "cosine cos",
        functools.partial(angular_measure, Cosine(), False),
        parameters="w",
        axioms=_AXIOMS,
        formula=r"1 - \frac{x \cdot y}{\lVert x \rVert \lVert y \rVert}",
        inline=Inline(Cosine(), UnitRows(centered=False)),
        good_for="text and embeddings, where only direction matters",
    ),
    Named(
        "correlation pearson co",
        functools.partial(angular_measure, Cosine(), True),
        parameters="w",
        axioms=_AXIOMS,
        formula=r"\text{cosine of } x - \bar x \text{ and } y - \bar y",
        inline=Inline(Cosine(), UnitRows(centered=True)),
        good_for="profiles and time series, where only shape matters",
    ),
)
SIMILARITIES = {
    name: Named(name, functools.partial(angular_measure, CosineSimilarity(), centered))
    for name, centered in (("cosine", False), ("pearson", True))
}
