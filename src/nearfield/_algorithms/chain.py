"""Complete and average linkage by the nearest-neighbour chain (Müllner, 2011), on the square matrix.

Writing a merged cluster's column would miss the cache in every row. So only rows are written, and a row
catches up with the merges since it was last read, each of which needs just two of its own cells.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from nearfield._algorithms.dendrogram import Merges
from nearfield._engine.lanes import advance, data, lowest_bit, staged
from nearfield._engine.measure import Array
from nearfield._engine.staging import Cell, Pointer, along_row, fold_row, loop_while
from nearfield._engine.symbolic import Value, any_lane, constant, greater, lane_bits, lesser
from nearfield._runtime.compiler import Kernel, Native, array_type, kernel

_CELLS_PER_CALL = 1 << 23  # of merged rows; bounds the wait for Ctrl-C


@staged
def _least(row: Pointer, count: Value) -> Any:
    """The least cell, the start of the first vector that holds it, and its lanes there."""
    lanes = row.panel_lanes
    least = fold_row(
        count, constant(math.inf, row.element, lanes), lesser, lambda at, valid: (row + at).load(lanes, valid)
    )
    at = Cell(0)

    def matches() -> Value:
        return (row + at.value).load(lanes, count - at.value, math.nan) == least

    with loop_while(lambda: ~any_lane(matches())):
        at.value = at.value + lanes
    return least, at.value, lane_bits(matches())


@functools.cache
def _chain_kernel(is_average: bool, dtype: np.dtype[Any]) -> Kernel:
    def combined(a: Value, b: Value, share: Value) -> Any:
        return a * share.to(a.element) + (b * (1 - share).to(a.element)).rounded if is_average else greater(a, b)

    combine = staged(combined)

    @staged
    def combine_rows(gone: Pointer, kept: Pointer, count: Value, share: Value) -> None:
        lanes = kept.register_lanes
        along_row(
            count,
            lanes,
            lambda at, valid: (kept + at).store(
                combined((gone + at).load(lanes, valid), (kept + at).load(lanes, valid), share), valid
            ),
        )

    def chain(matrix: Native, numbers: Native, reals: Native, done: int, stop: int, length: int) -> int:
        count = len(matrix)
        gone, kept, seen, sizes, links = data(numbers[0]), data(numbers[1]), numbers[2], numbers[3], numbers[4]
        heights, shares, levels, is_link = reals[0], data(reals[1]), reals[2], numbers[5]
        free = 0
        while done < stop:
            if length == 0:
                while sizes[free] == 0:
                    free += 1
                links[0], is_link[free], length = free, 1, 1
            for member in links[max(length - 2, 0) : length]:
                row = advance(data(matrix), member * count)
                for merge in range(seen[member], done):
                    row[kept[merge]] = combine(row[gone[merge]], row[kept[merge]], shares[merge])
                    row[gone[merge]] = np.inf
                seen[member] = done
            top = links[length - 1]
            least, first, lanes = _least(advance(data(matrix), top * count), count)
            nearest = first + lowest_bit(lanes)
            # Two rows may round one distance differently, which must not lead the chain in a circle.
            if length == 1 or (least < matrix[top, links[length - 2]] and not is_link[nearest]):
                links[length], is_link[nearest], length = nearest, 1, length + 1
                continue
            a, b = min(top, links[length - 2]), max(top, links[length - 2])
            gone[done], kept[done], shares[done] = a, b, sizes[a] / (sizes[a] + sizes[b])
            heights[done] = levels[b] = max(matrix[a, b], levels[a], levels[b])
            combine_rows(advance(data(matrix), a * count), advance(data(matrix), b * count), count, shares[done])
            sizes[a], sizes[b] = 0, sizes[a] + sizes[b]
            done, length = done + 1, length - 2
            seen[b], is_link[b] = done, 0
        return length

    state = [array_type(np.dtype(kind), writable=True) for kind in (dtype, np.intp, np.float64)]
    return kernel(chain, (*state, types.intp, types.intp, types.intp), is_average)


def chain_merges(matrix: Array, is_average: bool, on_step: Callable[[int], Any]) -> Merges:
    """`matrix` is finite, symmetric and C-contiguous, and is overwritten."""
    count, chain = len(matrix), _chain_kernel(is_average, matrix.dtype)
    np.fill_diagonal(matrix, np.inf)
    numbers, reals = np.zeros((6, count), np.intp), np.full((3, count), -np.inf)
    numbers[3], length, stride = 1, 0, _CELLS_PER_CALL // count + 1
    for done in range(0, count - 1, stride):
        stop = min(done + stride, count - 1)
        length = chain(matrix, numbers, reals, done, stop, length)
        on_step(stop - done)
    return Merges(numbers[0, :-1], numbers[1, :-1], reals[0, :-1])
