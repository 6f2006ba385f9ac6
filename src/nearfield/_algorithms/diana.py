"""DIANA (Kaufman and Rousseeuw, 1990): split a cluster by moving records to a splinter group, one at a time.

The splinter starts with the record farthest on average from the rest, and takes whichever is most nearer to it
than to those left, while any is. A split's height is the diameter of the cluster. Each record's sum of distances
and its farthest fellow carry over from split to split, so shaving off a few records costs only their rows.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from nearfield._algorithms.dendrogram import Merges
from nearfield._codegen.staging import advance, data
from nearfield._runtime.compiler import Kernel, Native, array_type, helper, kernel
from nearfield._types import Array

_SUM, _EXACT_SUM, _REACH, _TO_SPLINTER = range(4)
_FARTHEST, _CLUSTER = range(2)
_DRIFT = 1e-3  # a sum that subtraction has cut to this share is taken afresh
_CELLS_PER_CALL = 1 << 25  # bounds the wait for Ctrl-C


@helper
def _measure(matrix: Native, record: int, members: Native, reals: Native, numbers: Native) -> None:
    row, total, reach, farthest = advance(data(matrix), record * len(matrix)), 0.0, -np.inf, record
    for member in members:
        total += row[member]
        if row[member] > reach:
            reach, farthest = row[member], member
    reals[_SUM, record] = reals[_EXACT_SUM, record] = total
    reals[_REACH, record], numbers[_FARTHEST, record] = reach, farthest


def _refresh(matrix: Native, chosen: Native, members: Native, reals: Native, numbers: Native) -> None:
    for record in chosen:
        _measure(matrix, record, members, reals, numbers)


def _diameter(matrix: Native, members: Native, reals: Native, numbers: Native) -> float:
    """A reach whose farthest record has left is an upper bound, and needs a new look only if it could win."""
    diameter = -np.inf
    for is_second_pass in (False, True):
        for record in members:
            reals[_TO_SPLINTER, record] = 0
            has_left = numbers[_CLUSTER, numbers[_FARTHEST, record]] != numbers[_CLUSTER, record]
            has_drifted = reals[_SUM, record] < reals[_EXACT_SUM, record] * _DRIFT
            if has_drifted or (is_second_pass and has_left and reals[_REACH, record] > diameter):
                _measure(matrix, record, members, reals, numbers)
                has_left = False
            if not has_left:
                diameter = max(diameter, reals[_REACH, record])
    return diameter


def _splinter(matrix: Native, members: Native, reals: Native, left: int, fewest: int) -> int:
    """Move records behind the first `left` members, until `fewest` are left. Negative if it stopped by itself."""
    sums, to_splinter = data(reals[_SUM]), data(reals[_TO_SPLINTER])
    while left > fewest:
        best, gain = -1, -np.inf if left == len(members) else 0.0
        rest, moved = left - 1.0, max(len(members) - left, 1.0)
        for at in range(left):
            record = members[at]
            lead = (sums[record] - to_splinter[record]) * moved - to_splinter[record] * rest
            if lead > gain or (lead == gain and best >= 0 and record < members[best]):
                best, gain = at, lead
        if best < 0:
            return -left
        left -= 1
        members[best], members[left] = members[left], members[best]
        row = advance(data(matrix), members[left] * len(matrix))
        for record in members:
            to_splinter[record] += row[record]
    return left


@functools.cache
def _kernels(dtype: np.dtype[Any]) -> tuple[Kernel, Kernel, Kernel]:
    matrix, members = array_type(dtype), array_type(np.dtype(np.intp), 1, writable=True)
    reals, numbers = (array_type(np.dtype(kind), writable=True) for kind in (np.float64, np.intp))
    return (
        kernel(_refresh, (matrix, members, members, reals, numbers)),
        kernel(_diameter, (matrix, members, reals, numbers)),
        kernel(_splinter, (matrix, members, reals, types.intp, types.intp)),
    )


def diana_merges(matrix: Array, on_step: Callable[[int], Any]) -> Merges:
    """`matrix` is finite, symmetric and C-contiguous. Its diagonal is set to zero."""
    count, (refresh, diameter_of, splinter) = len(matrix), _kernels(matrix.dtype)
    np.fill_diagonal(matrix, 0)
    reals, numbers = np.zeros((4, count)), np.zeros((2, count), np.intp)

    def measure(members: Array) -> None:
        for chosen in np.array_split(members, len(members) ** 2 // _CELLS_PER_CALL + 1):
            refresh(matrix, chosen, members, reals, numbers)

    waiting, splits = [np.arange(count)] if count > 1 else [], []
    measure(np.arange(count))
    while waiting:
        members = waiting.pop()
        diameter, left = diameter_of(matrix, members, reals, numbers), len(members)
        while left > 1:
            left = splinter(matrix, members, reals, left, max(left - _CELLS_PER_CALL // len(members), 1))
        rest, moved = np.sort(members[: abs(left)]), np.sort(members[abs(left) :])
        splits.append((rest[0], moved[0], diameter))
        numbers[_CLUSTER, moved] = len(splits)
        reals[_SUM, rest] -= reals[_TO_SPLINTER, rest]
        reals[_SUM, moved] = reals[_TO_SPLINTER, moved]
        waiting += [part for part in (rest, moved) if len(part) > 1]
        on_step(1)
    firsts, seconds, heights = np.array(splits).reshape(-1, 3).T
    # The widest cluster splits first, and of equally wide ones that with the lowest record. The sort is stable, so a
    # cluster stays before its parts. Merges are the splits backwards.
    order = np.lexsort((np.minimum(firsts, seconds), -heights))[::-1]
    return Merges(firsts[order].astype(np.intp), seconds[order].astype(np.intp), heights[order])
