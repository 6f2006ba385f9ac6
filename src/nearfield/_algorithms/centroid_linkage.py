"""Centroid and median linkage on the square matrix (Müllner's generic method, 2011).

A merge may bring a cluster nearer to a third, so heights may fall, and no chain of nearest neighbours serves. Each row
keeps a lower bound on its least distance to a later row, and is scanned again only once that bound is the least of all.
As in `chain`, only rows are written, and a row catches up with the merges since it was last read.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from nearfield._algorithms.chain import CELLS_PER_CALL, first_least_in
from nearfield._algorithms.dendrogram import Merges, tie_tolerance
from nearfield._codegen.control import Pointer, along_row
from nearfield._codegen.staging import advance, row_at, staged
from nearfield._codegen.symbolic import Value, greater
from nearfield._runtime.compiler import Kernel, Native, array_type, helper, kernel
from nearfield._types import Array


def _to_union(to_a: Value, to_b: Value, share: Value, apart: Value) -> Value:
    """The squared distance to the point that lies this `share` of the way from a to b."""
    return greater(0, to_a * (1 - share) + (to_b * share).rounded - (apart * share * (1 - share)).rounded)


_merge_cells = staged(_to_union)


@staged
def _merge_rows(a: Pointer, b: Pointer, count: Value, share: Value, apart: Value) -> None:
    def visit(at: Value, valid: Value | None) -> None:
        to_a, to_b = ((row + at).load(a.register_lanes, valid) for row in (a, b))
        (a + at).store(_to_union(to_a, to_b, share, apart), valid)

    along_row(count, a.register_lanes, visit)


@helper
def _catch_up(squares: Native, row: int, numbers: Native, reals: Native, done: int) -> None:
    cells, seen = row_at(squares, row), row_at(numbers, 3)
    kept, gone, heights, shares = row_at(numbers, 0), row_at(numbers, 1), row_at(reals, 2), row_at(reals, 3)
    for merge in range(seen[row], done):
        cells[kept[merge]] = _merge_cells(cells[kept[merge]], cells[gone[merge]], shares[merge], heights[merge])
        cells[gone[merge]] = np.inf
    seen[row] = done


@functools.cache
def _kernel(dtype: np.dtype[Any]) -> Kernel:
    tolerance, largest = tie_tolerance(dtype), float(np.finfo(dtype).max)
    first_least = first_least_in(tolerance)

    def merge(squares: Native, numbers: Native, reals: Native, by_size: bool, done: int, stop: int) -> None:
        count, kept, gone, nearest = len(squares), row_at(numbers, 0), row_at(numbers, 1), row_at(numbers, 2)
        least, sizes, heights, shares = row_at(reals, 0), row_at(reals, 1), row_at(reals, 2), row_at(reals, 3)
        while done < stop:
            a = first_least(least, count)
            b, own = nearest[a], row_at(squares, a)
            _catch_up(squares, a, numbers, reals, done)
            if own[b] != least[a]:
                own[a] = largest  # so that the scan ends even if no later row is left
                nearest[a] = a + first_least(advance(own, a), count - a)
                own[a] = np.inf
                least[a] = own[nearest[a]]
                continue
            _catch_up(squares, b, numbers, reals, done)
            kept[done], gone[done], heights[done] = a, b, least[a]
            shares[done] = sizes[b] / (sizes[a] + sizes[b]) if by_size else 0.5
            _merge_rows(own, row_at(squares, b), count, shares[done], heights[done])
            sizes[a], least[a], least[b], done = sizes[a] + sizes[b], -1, np.inf, done + 1
            sizes[b], numbers[3, a] = 0, done
            for other in range(a):
                may_tie = own[other] <= least[other] * (1 + tolerance) and sizes[other]
                if may_tie and (own[other] < least[other] * (1 - tolerance) or a < nearest[other]):
                    least[other], nearest[other] = own[other], a

    reals, numbers = (array_type(np.dtype(kind), writable=True) for kind in (dtype, np.intp))
    return kernel(merge, (reals, numbers, reals, types.boolean, types.intp, types.intp))


def centroid_merges(lengths: Array, method: str, on_step: Callable[[int], Any]) -> Merges:
    """In the order made. `lengths` is finite, symmetric and C-contiguous, and is overwritten."""
    count, unit = len(lengths), 2.0 ** np.frexp(lengths.max())[1]  # in which the squares stay in range
    np.square(np.divide(lengths, unit, out=lengths), out=lengths)
    np.fill_diagonal(lengths, np.inf)
    numbers, reals = np.zeros((4, count), np.intp), np.ones((4, count), lengths.dtype)
    reals[0], stride = -1, CELLS_PER_CALL // count + 1
    for done in range(0, count - 1, stride):
        _kernel(lengths.dtype)(
            lengths, numbers, reals, method == "centroid", done, stop := min(done + stride, count - 1)
        )
        on_step(stop - done)
    return Merges(numbers[0, :-1], numbers[1, :-1], np.sqrt(reals[2, :-1], dtype=np.float64) * unit)
