"""Complete, average, weighted and Ward linkage by the nearest-neighbour chain (Müllner, 2011), on the square matrix.

Writing a merged cluster's column would miss the cache in every row. So only rows are written, and a row
catches up with the merges since it was last read, each of which needs just two of its own cells.

A cluster lives in the row of its lowest record, and of equally near ones the lowest is the nearest. Pairs are thus
ordered by (height, lower row, higher row), and the chain finds the merges that always taking the first pair would.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types

from nearfield._algorithms.dendrogram import Merges, lowest_first, tie_tolerance
from nearfield._codegen.control import Cell, Pointer, along_row, first_set_bit, fold_row, loop_while
from nearfield._codegen.staging import advance, data, staged
from nearfield._codegen.symbolic import Value, any_lane, constant, greater, intrinsic, lane_bits, lesser, where
from nearfield._runtime.compiler import Kernel, Native, array_type, kernel
from nearfield._types import Array

CELLS_PER_CALL = 1 << 23  # of merged rows; bounds the wait for Ctrl-C


class _Union(NamedTuple):
    """Of clusters a and b: their shares of its size, that size, and the distance between them."""

    share_a: Value
    share_b: Value
    size: Value
    apart: Value


_FACTS = len(_Union._fields)


def _complete(to_a: Value, to_b: Value, own_size: Value, union: _Union) -> Value:
    return greater(to_a, to_b)


def _average(to_a: Value, to_b: Value, own_size: Value, union: _Union) -> Value:
    return where(to_a == to_b, to_a, to_a * union.share_a + (to_b * union.share_b).rounded)


def _weighted(to_a: Value, to_b: Value, own_size: Value, union: _Union) -> Value:
    return to_a * 0.5 + to_b * 0.5


def _ward(to_a: Value, to_b: Value, own_size: Value, union: _Union) -> Value:
    """sqrt(((n + n_a) to_a^2 + (n + n_b) to_b^2 - n apart^2) / (n + n_a + n_b)), where n is `own_size`."""
    unit = greater(greater(to_a, to_b), float(to_a.limits.tiny))  # in which the squares stay in range
    a, b, apart = ((distance * (1 / unit)) ** 2 for distance in (to_a, to_b, union.apart))
    total = own_size * (a + b - apart) + union.size * (a * union.share_a + b * union.share_b)
    # Only a matrix that is not symmetric can reach these limits, and the chain must end on that too.
    merged = lesser(unit * intrinsic("sqrt", greater(total, 0) / (own_size + union.size)), float(to_a.limits.max))
    is_unchanged = (unit == math.inf) | ((to_a == union.apart) & (to_b == union.apart))
    return where(is_unchanged, greater(to_a, to_b), merged)


# A third cluster's distance to the union of a and b (Lance and Williams, 1967). Infinity marks a cell as unused.
_UPDATES = {"complete": _complete, "average": _average, "weighted": _weighted, "ward": _ward}


def _first_least(tolerance: float, row: Pointer, count: Value) -> Any:
    """The place of the first cell that ties with the least."""
    lanes = row.panel_lanes
    least = fold_row(
        count, constant(math.inf, row.element, lanes), lesser, lambda at, valid: (row + at).load(lanes, valid)
    )
    reach, at = lesser(least + abs(least) * tolerance, float(least.limits.max)), Cell(0)

    def matches() -> Value:
        return (row + at.value).load(lanes, count - at.value, math.inf) <= reach

    with loop_while(lambda: ~any_lane(matches())):
        at.value = at.value + lanes
    return at.value + first_set_bit(lane_bits(matches()))


def first_least_in(tolerance: float) -> Any:
    return staged(functools.partial(_first_least, tolerance))


@functools.cache
def _chain_kernel(method: str, dtype: np.dtype[Any], tolerance: float) -> Kernel:
    update = _UPDATES[method]
    first_least = first_least_in(tolerance)

    @staged
    def update_cell(to_a: Value, to_b: Value, own_size: Value, facts: Pointer) -> Value:
        return update(to_a, to_b, own_size, _Union(*(facts[at] for at in range(_FACTS))))

    @staged
    def update_row(a: Pointer, b: Pointer, sizes: Pointer, count: Value, facts: Pointer) -> None:
        lanes = a.register_lanes
        union = _Union(*(facts[at].spread(lanes) for at in range(_FACTS)))

        def visit(at: Value, valid: Value | None) -> None:
            to_a, to_b, own_size = ((row + at).load(lanes, valid) for row in (a, b, sizes))
            (a + at).store(update(to_a, to_b, own_size, union), valid)

        along_row(count, lanes, visit)

    def chain(matrix: Native, numbers: Native, reals: Native, facts: Native, done: int, stop: int, length: int) -> int:
        """`facts` has each merge's `_Union` in a row. Cluster 0 lasts, so chains start there."""
        count = len(matrix)
        kept, gone, seen, links, is_link = data(numbers[0]), data(numbers[1]), numbers[2], numbers[3], numbers[4]
        sizes, heights, levels = reals[0], reals[1], reals[2]
        while done < stop:
            if length == 0:
                links[0], is_link[0], length = 0, 1, 1
            for member in links[max(length - 2, 0) : length]:
                row, size = advance(data(matrix), member * count), sizes[member]
                for merge in range(seen[member], done):
                    past = advance(data(facts), _FACTS * merge)
                    row[kept[merge]] = update_cell(row[kept[merge]], row[gone[merge]], size, past)
                    row[gone[merge]] = np.inf
                seen[member] = done
            top = links[length - 1]
            nearest = first_least(advance(data(matrix), top * count), count)
            # A link is nearest only if it is the one before, or if rounding would lead the chain in a circle.
            if not is_link[nearest]:
                links[length], is_link[nearest], length = nearest, 1, length + 1
                continue
            a, b = min(top, links[length - 2]), max(top, links[length - 2])
            kept[done], gone[done], size = a, b, sizes[a] + sizes[b]
            facts[done, 0], facts[done, 1] = sizes[a] / size, sizes[b] / size
            facts[done, 2], facts[done, 3] = size, matrix[a, b]
            heights[done] = levels[a] = max(matrix[a, b], levels[a], levels[b])
            update_row(data(matrix[a]), data(matrix[b]), data(sizes), count, data(facts[done]))
            sizes[a], done, length = size, done + 1, length - 2
            seen[a], is_link[a] = done, 0
        return length

    reals, numbers = (array_type(np.dtype(kind), writable=True) for kind in (dtype, np.intp))
    return kernel(chain, (reals, numbers, reals, reals, types.intp, types.intp, types.intp))


def chain_merges(matrix: Array, method: str, on_step: Callable[[int], Any]) -> Merges:
    """`matrix` is finite, symmetric and C-contiguous, and is overwritten."""
    count, tolerance = len(matrix), 0 if method == "complete" else tie_tolerance(matrix.dtype)
    chain, unit = _chain_kernel(method, matrix.dtype, tolerance), 1.0
    if method == "ward" and matrix.max() > np.finfo(matrix.dtype).max / count:
        unit = 2.0 ** count.bit_length()  # room for Ward's distances, which grow with the sizes
        matrix /= unit
    np.fill_diagonal(matrix, np.inf)
    numbers, facts = np.zeros((5, count), np.intp), np.empty((count, _FACTS), matrix.dtype)
    reals = np.full((3, count), -np.inf, matrix.dtype)
    reals[0], length, stride = 1, 0, CELLS_PER_CALL // count + 1
    for done in range(0, count - 1, stride):
        stop = min(done + stride, count - 1)
        length = chain(matrix, numbers, reals, facts, done, stop, length)
        on_step(stop - done)
    merges = lowest_first(Merges(numbers[0, :-1], numbers[1, :-1], reals[1, :-1].astype(np.float64)), tolerance)
    return merges._replace(heights=merges.heights * unit)
