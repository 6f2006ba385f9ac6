"""Cosine and correlation distance: half the squared Euclidean distance between unit rows.

Unlike 1 - x.y, that keeps small angles, and is exactly 0 for identical rows.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import types

from nearfield._engine.formula import Fold, Formula, Given
from nearfield._engine.lanes import advance, data, staged, step
from nearfield._engine.measure import Array, Measure, Tiled
from nearfield._engine.packing import as_rows
from nearfield._engine.staging import Cell, Pointer, along_row, fold_row, when
from nearfield._engine.symbolic import FLOATS, Value, constant, greater_size, lesser, where
from nearfield._metrics.base import Axioms, Named, Setting
from nearfield._metrics.minkowski import SquaredEuclidean
from nearfield._runtime.compiler import Kernel, Native, array_type, kernel

_SAFE_SQUARES = 1e-280, 1e280
_NO_WEIGHTS = np.empty(0)


@dataclass(frozen=True, kw_only=True)
class Cosine(SquaredEuclidean):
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


def _emit_unit_row(
    centred: bool, weighted: bool, row: Pointer, width: Value, shares: Pointer, pivot: Value, out: Pointer
) -> None:
    """out = u / |u|, where u = sqrt(share) (x - mean). Sums are in float64, and the shares sum to 1."""
    lanes = row.register_lanes
    zero = constant(0, FLOATS[64], lanes)

    def squares_of(scale: Value | None) -> tuple[Value, Any]:
        def cells(at: Value, valid: Value | None) -> Value:
            x = (row + at).load(lanes, valid).wide
            return x if scale is None else (x * scale).rounded

        def share(at: Value, valid: Value | None) -> Value:
            return (shares + at).load(lanes, valid)

        def shifted(at: Value, valid: Value | None) -> Any:
            # Subtracting a cell first keeps rows far from the origin accurate, and makes constant rows exactly 0.
            return cells(at, valid) - (row[pivot].wide if scale is None else (row[pivot].wide * scale).rounded)

        if centred and weighted:
            mean = fold_row(width, zero, Value.__add__, lambda *at: shifted(*at) * share(*at))
        elif centred:
            mean = (fold_row(width, zero, Value.__add__, shifted) * (1 / width.to(FLOATS[64]))).rounded

        def u(at: Value, valid: Value | None) -> Any:
            value = shifted(at, valid) - mean if centred else cells(at, valid)
            return value * np.sqrt(share(at, valid)) if weighted else value

        return fold_row(width, zero, Value.__add__, lambda *at: u(*at) ** 2), u

    def write(squares: Value, u: Any) -> None:
        length = np.sqrt(squares).to(row.element)
        along_row(width, lanes, lambda at, valid: (out + at).store(u(at, valid).to(row.element) / length, valid))

    low, high = _SAFE_SQUARES if row.itemsize == 8 else (1e-60, 1e60)
    squares, u = squares_of(None)
    is_safe = Cell((squares > low) & (squares < high))
    with when(is_safe.value, likely=True):
        write(squares, u)
    with when(~is_safe.value, likely=False):
        largest = fold_row(width, zero, greater_size, lambda at, valid: abs((row + at).load(lanes, valid).wide))
        # A power of two near 1 / largest, so that scaling rounds nothing; NaN if a cell is not finite.
        scale = 1 / (np.maximum(largest, 1e-300).bits & (0x7FF << 52)).as_float
        write(*squares_of(where(largest < math.inf, scale, math.nan)))


@functools.cache
def _unit_rows_kernel(centred: bool, weighted: bool, dtype: np.dtype[Any]) -> Kernel:
    unit_row = staged(functools.partial(_emit_unit_row, centred, weighted))

    def unit_rows(rows: Native, shares: Native, pivot: int, out: Native) -> None:
        for i in range(len(rows) if rows.shape[1] else 0):
            row, target = advance(data(rows), i * step(rows)), advance(data(out), i * step(out))
            unit_row(row, rows.shape[1], data(shares), pivot, target)

    arguments = (array_type(dtype), array_type(np.dtype(np.float64), 1), types.intp, array_type(dtype, writable=True))
    return kernel(unit_rows, arguments, (centred, weighted))


def angular_measure(formula: Formula, centred: bool, setting: Setting, w: Any = None) -> Measure:
    dtype, shares, pivot = setting.dtype, _NO_WEIGHTS, 0
    if w is not None and setting.columns:
        shares = setting.weights(w)
        if not shares.any():
            raise ValueError("the weights w must not all be zero")
        pivot = int(shares.argmax())
        shares /= shares[pivot]
        shares /= shares.sum()
    unit_rows = _unit_rows_kernel(centred, shares is not _NO_WEIGHTS, dtype)

    def prepare(block: Array) -> Array:
        rows = np.empty(block.shape, dtype)
        unit_rows(as_rows(block, dtype), shares, pivot, rows)
        return rows

    cause = "correlation is undefined for a constant row" if centred else "cosine is undefined for a row of zeros"
    return Tiled(formula, dtype, setting.columns, (), prepare, cause)


_AXIOMS = Axioms(identity=False, triangle=False)
METRICS = (
    Named(
        "cosine cos",
        functools.partial(angular_measure, Cosine(), False),
        parameters="w",
        axioms=_AXIOMS,
        formula=r"1 - \frac{x \cdot y}{\lVert x \rVert \lVert y \rVert}",
        good_for="text and embeddings, where only direction matters",
    ),
    Named(
        "correlation pearson co",
        functools.partial(angular_measure, Cosine(), True),
        parameters="w",
        axioms=_AXIOMS,
        formula=r"\text{cosine of } x - \bar x \text{ and } y - \bar y",
        good_for="profiles and time series, where only shape matters",
    ),
)
SIMILARITIES = {
    name: Named(name, functools.partial(angular_measure, CosineSimilarity(), centred), formula="", good_for="")
    for name, centred in (("cosine", False), ("pearson", True))
}
