"""Turn each row of distances into inverse-distance weights that sum to 1.

w_k = (d_min / d_k)^q / sum_r (d_min / d_r)^q. Every ratio is at most 1 and one is exactly 1, so nothing
overflows and no epsilon is needed.
"""

import functools
import math
from typing import Any

import numpy as np
from numba import types

from nearfield._codegen.control import Cell, Pointer, along_row, fold_row, loop, on_stack, when
from nearfield._codegen.elementary import power_of_ratio
from nearfield._codegen.staging import data, staged, step
from nearfield._codegen.symbolic import FLOATS, INT64, Value, any_lane, constant, greater, lesser, where
from nearfield._engine.packing import strip_of, transpose_strip, transposed
from nearfield._runtime.compiler import Kernel, Native, array_type, kernel
from nearfield._runtime.tuning import SHORT_ROW
from nearfield._types import Array

# What the weights of a row that lies on a centre are multiplied by. The sign marks a row for `weigh`.
ON_ZERO = {"split": 1.0, "first": -1.0, "raise": math.nan}


class _Weights:
    """Emits the kernel. Short rows go a row to a lane; long ones a vector at a time."""

    def __init__(self, whole_power: int | None, q: Value, on_zero: Value) -> None:
        self.whole_power, self.q, self.on_zero, self.marked = whole_power, q, on_zero, Cell(0)

    def relative(self, distance: Value, least: Value) -> Value:
        """(least / distance)^q, with 1 where the two are equal and 0 for NaN."""
        if self.whole_power:
            weight = greater(least / distance, 0) ** self.whole_power
        else:
            weight = where(least > 0, power_of_ratio(least, distance, self.q.to(least.element).spread(least.count)), 0)
        return where(distance == least, 1, weight)

    def factor(self, least: Value, total: Value) -> Value:
        mark = where((least > 0) & (least < math.inf), 1, where(least == 0, self.on_zero.to(least.element), math.nan))
        self.marked.value = self.marked.value | any_lane(mark != 1).to(INT64)
        return mark / total.to(least.element)

    def long_row(self, row: Pointer, width: Value, out: Pointer) -> None:
        lanes = row.register_lanes
        nothing = constant(math.inf, row.element, lanes)
        least = fold_row(
            width, nothing, lambda least, d: lesser(d, least), lambda at, valid: (row + at).load(lanes, valid)
        )

        def weigh(at: Value, valid: Value | None) -> Value:
            weight = self.relative((row + at).load(lanes, valid), least.spread(lanes))
            (out + at).store(weight, valid)
            return weight.wide

        factor = self.factor(least, fold_row(width, constant(0, FLOATS[64], lanes), Value.__add__, weigh))
        along_row(width, lanes, lambda at, valid: (out + at).store((out + at).load(lanes, valid) * factor, valid))

    def short_rows(self, rows: list[Pointer], width: Value, columns: Pointer) -> Value:
        """Leaves the relative weights in `columns`, and returns each row's factor."""
        lanes = len(rows)
        least, total = (Cell(constant(math.inf, columns.element, lanes)), Cell(constant(0, columns.element, lanes)))

        def keep(at: Value, column: Value) -> None:
            (columns + at * lanes).store(column)
            least.value = lesser(column, least.value)

        transpose_strip(rows, width, keep)
        with loop(0, width * lanes, lanes) as at:
            weight = self.relative((columns + at).load(lanes), least.value)
            (columns + at).store(weight)
            total.value = total.value + weight
        return self.factor(least.value, total.value)


def _emit(whole_power: int | None, *arguments: Any) -> Value:
    rows, row_step, count, width, out, q, on_zero = arguments
    weights, lanes = _Weights(whole_power, q, on_zero), rows.register_lanes
    with when(width > SHORT_ROW), loop(0, count) as row:
        weights.long_row(rows + row * row_step, width, out + row * width)
    # Each batch is read whole before any of it is written: a load just after a nearby partial store stalls.
    batch = 8 * lanes
    columns, factors = on_stack(rows.element, batch * (SHORT_ROW + lanes)), on_stack(rows.element, batch)
    with when(width <= SHORT_ROW), loop(0, count, batch) as top:
        stop = lesser(top + batch, count)
        with loop(top, stop, lanes) as first:
            strip = strip_of(rows, row_step, first, count)
            (factors + (first - top)).store(weights.short_rows(strip, width, columns + (first - top) * width))
        with loop(top, stop, lanes) as first:
            factor, own = (factors + (first - top)).load(lanes), columns + (first - top) * width
            targets = strip_of(out, width, first, count)

            def write(at: Value, valid: Value | None) -> None:
                square = [
                    (own + lesser(at + column, width - 1) * lanes).load(lanes) * factor for column in range(lanes)
                ]
                for target, weights_of_row in zip(targets, transposed(square), strict=True):
                    (target + at).store(weights_of_row, valid)

            along_row(width, lanes, write)
    return weights.marked.value


@functools.cache
def _weights_kernel(whole_power: int | None, dtype: np.dtype[Any]) -> Kernel:
    emit = staged(functools.partial(_emit, whole_power), types.intp)

    def weights(distances: Native, out: Native, q: float, on_zero: float) -> Native:
        return emit(data(distances), step(distances), len(out), out.shape[1], data(out), q, on_zero)

    arguments = array_type(dtype), array_type(dtype, writable=True), types.float64, types.float64
    return kernel(weights, arguments)


def weights_kernel(q: float, dtype: np.dtype[Any]) -> Kernel:
    """It returns 1 if it has marked a row for `weigh` to finish."""
    return _weights_kernel(int(q) if q in (1, 2) else None, dtype)


def weigh(q: float, on_zero: str, distances: Array, out: Array | None = None) -> int:
    """Weights into the C-contiguous `out`, or in place. Returns 1 if a row could not be weighed and is NaN."""
    out = distances if out is None else out
    if not weights_kernel(q, out.dtype)(distances, out, q, ON_ZERO[on_zero]):
        return 0
    on_centers = np.flatnonzero(np.signbit(out[:, 0]) & ~np.isnan(out[:, 0]))
    firsts = out[on_centers].argmin(axis=1)
    out[on_centers] = 0
    out[on_centers, firsts] = 1
    return int(np.isnan(out[:, 0]).any())
