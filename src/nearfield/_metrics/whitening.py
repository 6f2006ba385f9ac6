"""Mahalanobis distance as the Euclidean distance between whitened rows z = W (x - origin).

Whitening rounds each row by a small share of its distance from the origin, which would swamp a pair that is close
together and far out. So a prepared row is z, then x itself, then its *blur*: two rows that are nearer than the sum
of their blurs are measured again as |W (x - y)|. The origin thus decides only how often that is needed.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import types

from nearfield._codegen.control import Cell, Pointer, along_row, fold_row, loop, only_where, when
from nearfield._codegen.elementary import is_finite
from nearfield._codegen.staging import advance, data, row_at, staged
from nearfield._codegen.symbolic import FLOATS, Value, constant, greater, greater_size, where
from nearfield._engine.folding import Split
from nearfield._engine.formula import BLUR_SHARE, Fold, Formula, Given, Traits
from nearfield._engine.packing import as_rows
from nearfield._engine.preparation import Preparation
from nearfield._inputs.numbers import FLOAT32, FLOAT64
from nearfield._metrics.minkowski import Euclidean
from nearfield._runtime.compiler import Kernel, Native, array_type, kernel
from nearfield._types import Array

ROWS_AT_ONCE = 4
"""Rows of W whose sums run side by side in a second measurement. W is padded with zeros to a multiple."""

# A blur is an estimate of z's rounding error, over the part of the promised relative error that is allowed for it.
_SUMS_BLUR, _FLOAT32_BLUR = 2.0**-53 / 2.5e-13, 2.0**-24 / 4e-6
_STRETCH = 2.0**600  # brings the square of any float64 into range, one way or the other


@dataclass(frozen=True, kw_only=True)
class Offsets(Preparation):
    """x - origin, in float64."""

    def readable(self, block: Array, dtype: np.dtype[Any]) -> Array:
        return as_rows(block, FLOAT32 if block.dtype == FLOAT32 else dtype)

    def emit(self, row: Pointer, columns: Value, parameters: Pointer, out: Pointer) -> None:
        def subtract(at: Value, valid: Value | None) -> None:
            cell, origin = ((start + at).load(out.register_lanes, valid) for start in (row, parameters))
            (out + at).store(cell.wide - origin, valid)

        along_row(columns, out.register_lanes, subtract)


@dataclass(frozen=True, kw_only=True)
class _WhitenedFloor(Euclidean):
    extras = 1
    extras_lower_it = True

    def finish(self, total: Value, given: Given) -> Any:
        return greater(np.sqrt(total) - BLUR_SHARE * (given.x[0] + given.y[0]), 0) ** 2


@dataclass(frozen=True, kw_only=True)
class WhitenedEuclidean(Euclidean):
    """`carried` is 1, or 2 for cells that come in two parts. The parameters are the bytes of W in float64."""

    extras = 1
    traits = Traits(of_differences=True, squares_factor=0.0)

    @property
    def floor(self) -> Formula:
        return _WhitenedFloor(carried=self.carried)

    def finish(self, total: Value, given: Given) -> Any:
        """0 is never trusted, so it sends a pair to the rescue."""
        return where(total <= (given.x[0] + given.y[0]) ** 2, 0, total)

    def rescue(self, fold: Fold, result: Value, given: Given) -> Any:
        columns, zero = given.columns, constant(0, FLOATS[64], result.count)

        def cell(read: Any, column: Value, factor: Any) -> Any:
            parts = [(read(columns + self.carried * column + at).wide * factor).rounded for at in range(self.carried)]
            return Split(*parts) if self.carried == 2 else parts[0]

        def difference(column: Value, factor: Any) -> Any:
            return cell(given.read_x, column, factor) - cell(given.read_y, column, factor)

        def widest(factor: float) -> Value:
            size = Cell(zero)
            with loop(0, columns) as column:
                size.value = greater_size(size.value, abs(difference(column, factor)))
            return size.value

        def length() -> Value:
            whitener, squares = given.parameters.recast(FLOATS[64]), [Cell(zero) for _ in range(3)]
            with loop(0, columns, ROWS_AT_ONCE) as top:
                sums = [Cell(zero) for _ in range(ROWS_AT_ONCE)]
                with loop(0, columns) as column:
                    apart = difference(column, factor)
                    for at, total in enumerate(sums):
                        total.value = total.value + apart * whitener[(top + at) * columns + column]
                for total in sums:
                    for square, scale in zip(squares, (1, _STRETCH, 1 / _STRETCH), strict=True):
                        square.value = square.value + (total.value * scale).rounded ** 2
            plain, small, large = (np.sqrt(square.value) for square in squares)
            return where(plain < 1e-140, small / _STRETCH, where(is_finite(plain), plain, large * _STRETCH)) / factor

        size = widest(1)
        factor = where(is_finite(size), zero + 1, 0.5)  # halves cannot overflow as they are subtracted
        size = only_where(~is_finite(size), lambda: widest(0.5), size)
        is_wanted = (size > 0) & is_finite(size) & given.doubted
        return only_where(is_wanted, length, size).to(result.element)


def _emit_row(
    offsets: Pointer, whitened: Pointer, cells: Pointer, gains: Pointer, columns: Value, blur: Pointer, out: Pointer
) -> None:
    lanes = offsets.register_lanes
    zero = constant(0, FLOATS[64], lanes)

    # The sums that make z are as large as the offsets times the lengths of W's columns, even where they cancel.
    of_terms, of_length = 1.5 * _SUMS_BLUR, 4.5 * _SUMS_BLUR + (_FLOAT32_BLUR if out.itemsize == 4 else 0)

    def squares(at: Value, valid: Value | None) -> Any:
        offset, z, cell, gain = ((start + at).load(lanes, valid) for start in (offsets, whitened, cells, gains))
        (out + at).store(z, valid)
        (out + (columns + at)).store(cell, valid)
        return (offset * gain * (of_terms / of_length)).rounded ** 2 + z**2

    size = np.sqrt(fold_row(columns, zero, Value.__add__, squares))
    blur.store(size * of_length)
    with when(~(size < float(blur[0].limits.max) / 4), likely=False):
        # A row that is out of range is near to every other. One with a bad cell must stay undefined.
        mark = fold_row(columns, zero, Value.__add__, lambda at, valid: (cells + at).load(lanes, valid).wide * 0)
        along_row(columns, lanes, lambda at, valid: (out + at).store(mark.spread(lanes), valid))
        blur.store(mark + math.inf)


@functools.cache
def assembly_kernel(dtype: np.dtype[Any]) -> Kernel:
    """`kernel(offsets, whitened, cells, gains, out)`: prepared rows. `gains` are the lengths of W's columns."""
    emit = staged(_emit_row, types.none)

    def assemble(offsets: Native, whitened: Native, cells: Native, gains: Native, out: Native) -> None:
        for i in range(len(out)):
            row, blur = row_at(out, i), advance(row_at(out, i), out.shape[1] - 1)
            emit(row_at(offsets, i), row_at(whitened, i), row_at(cells, i), data(gains), len(gains), blur, row)

    wide = array_type(FLOAT64)
    return kernel(assemble, (wide, wide, array_type(dtype), array_type(FLOAT64, 1), array_type(dtype, writable=True)))
