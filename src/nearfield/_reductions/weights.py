"""Turn each row of distances into inverse-distance weights that sum to 1.

w_k = (d_min / d_k)^q / sum_r (d_min / d_r)^q. Every ratio is at most 1 and one is exactly 1, so nothing
overflows and no epsilon is needed.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from nearfield._engine.blocks import row_blocks
from nearfield._engine.elementary import power_of_ratio
from nearfield._engine.lanes import advance, data, staged, step
from nearfield._engine.measure import Array, Measure, Ready, Table
from nearfield._engine.staging import Pointer, along_row, fold_row
from nearfield._engine.symbolic import FLOATS, Value, constant, greater, lesser, where
from nearfield._reductions.matrix import fill_matrix
from nearfield._runtime import threads
from nearfield._runtime.compiler import Kernel, Native, array_type, kernel

ON_ZERO = "split", "first", "raise"
_SPLIT, _FIRST = ON_ZERO.index("split"), ON_ZERO.index("first")


@staged
def _smallest(row: Pointer, count: Value) -> Value:
    """The least distance that is not NaN."""
    start = constant(math.inf, row.element, row.register_lanes)
    return fold_row(count, start, lambda least, d: lesser(d, least), lambda at, valid: (row + at).load(start.count, valid))


@staged
def _divide(row: Pointer, count: Value, total: Value) -> None:
    share = (1 / total).to(row.element)
    along_row(count, row.register_lanes, lambda at, valid: (row + at).store((row + at).load(row.register_lanes, valid) * share, valid))


@functools.cache
def _weights_kernel(whole_power: int | None, dtype: np.dtype[Any]) -> Kernel:
    @staged
    def relative(row: Pointer, count: Value, nearest: Value, q: Value, out: Pointer) -> Value:
        """Write (nearest / d)^q, with 1 where they are equal and 0 for NaN, and return the sum."""
        lanes = row.register_lanes

        def weigh(at: Value, valid: Value | None) -> Value:
            distance, least = (row + at).load(lanes, valid), nearest.spread(lanes)
            if whole_power:
                weight = greater(least / distance, 0) ** whole_power
            else:
                weight = where(least > 0, power_of_ratio(least, distance, q.to(row.element).spread(lanes)), 0)
            weight = where(distance == least, 1, weight)
            (out + at).store(weight, valid)
            return weight.wide

        return fold_row(count, constant(0, FLOATS[64], lanes), Value.__add__, weigh)

    def weights(distances: Native, out: Native, q: float, on_zero: int) -> int:
        count, failed = out.shape[1], 0
        for i in range(len(out)):
            row, target = advance(data(distances), i * step(distances)), advance(data(out), i * step(out))
            nearest = _smallest(row, count)
            if 0 < nearest < math.inf or (nearest == 0 and on_zero == _SPLIT):
                _divide(target, count, relative(row, count, nearest, q, target))
            elif nearest == 0 and on_zero == _FIRST:
                taken = False
                for j in range(count):
                    wins = row[j] == 0 and not taken
                    target[j], taken = wins, taken or wins
            else:
                target[0], failed = math.nan, 1
        return failed

    arguments = array_type(dtype), array_type(dtype, writable=True), types.float64, types.intp
    return kernel(weights, arguments, whole_power)


def weigher(dtype: np.dtype[Any], q: float, on_zero: str) -> Callable[..., int]:
    """`weigh(distances, out=distances)`. A row that cannot be weighed starts with NaN, and it then returns 1."""
    weights, rule = _weights_kernel(int(q) if q in (1, 2) else None, dtype), ON_ZERO.index(on_zero)
    return lambda distances, out=None: weights(distances, distances if out is None else out, q, rule)


def fill_weights(records: Table, others: Table, measure: Measure, q: float, on_zero: str, out: Array) -> int:
    """The weights of each record, made in `out` itself. Returns 1 if a distance or a row needs a look."""
    weigh = weigher(measure.dtype, q, on_zero)
    if not isinstance(measure, Ready):
        return fill_matrix(records, others, measure, out, weigh)

    def from_ready(block: slice) -> int:
        distances = measure.rows(records[block])
        return weigh(distances, out[block]) | int(not distances.max() < math.inf)

    return int(any(threads.run(from_ready, row_blocks(len(out), 2 * measure.row_ns + 8, out[:1].nbytes))))
