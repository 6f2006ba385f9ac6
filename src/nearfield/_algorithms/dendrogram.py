"""SciPy's linkage matrix from a list of merges, and flat clusters from that."""

import functools
from typing import Any, NamedTuple

import numpy as np

from nearfield._codegen.staging import data
from nearfield._reductions.union_find import group_numbers, join, root_of
from nearfield._runtime.compiler import Kernel, Native, array_type, kernel
from nearfield._types import Array


class Merges(NamedTuple):
    """A record from each side, and the height."""

    firsts: Array
    seconds: Array
    heights: Array


def tie_tolerance(dtype: np.dtype[Any]) -> float:
    """The relative gap within which two averaged heights are equal.

    Average and Ward linkage reach one height by many routes, which round differently: thirds are enough for that.
    Rounding would then decide the ties, even among small integers.
    """
    return max(2.0**-40, 4 * float(np.finfo(dtype).eps))


def lowest_first(merges: Merges, tolerance: float = 0) -> Merges:
    """In order of height, then of the lower record, then of the higher. Ties take the greatest of their heights."""
    firsts, seconds, heights = merges
    order = heights.argsort()
    ascending = heights[order]
    is_top = np.ones(len(heights), bool)
    is_top[:-1] = (
        np.diff(ascending) > tolerance * np.abs(ascending[:-1]) if tolerance else ascending[1:] > ascending[:-1]
    )
    # Only the merges that tie need sorting again.
    levels, is_tied = is_top.cumsum() - is_top, ~(is_top & np.roll(is_top, 1))
    a, b = firsts[tied := order[is_tied]], seconds[tied]
    order[is_tied] = tied[np.lexsort((np.maximum(a, b), np.minimum(a, b), levels[is_tied]))]
    return Merges(firsts[order], seconds[order], ascending[is_top][levels])


def _number(firsts: Native, seconds: Native, parents: Native, nodes: Native, sizes: Native, out: Native) -> None:
    for at in range(len(out)):
        a, b = root_of(data(parents), firsts[at]), root_of(data(parents), seconds[at])
        out[at, 0], out[at, 1], out[at, 3] = min(nodes[a], nodes[b]), max(nodes[a], nodes[b]), sizes[a] + sizes[b]
        root = join(data(parents), a, b)
        nodes[root], sizes[root] = len(parents) + at, sizes[a] + sizes[b]


@functools.cache
def _number_kernel() -> Kernel:
    numbers = array_type(np.dtype(np.intp), 1, writable=True)
    return kernel(_number, (*[numbers] * 5, array_type(np.dtype(np.float64), writable=True)))


def linkage_matrix(merges: Merges) -> Array:
    """A row for each merge, in the order given."""
    count = len(merges.heights) + 1
    matrix = np.empty((count - 1, 4))
    matrix[:, 2] = merges.heights
    state = np.arange(count), np.arange(count), np.ones(count, np.intp)
    _number_kernel()(merges.firsts, merges.seconds, *state, matrix)
    return matrix


def cut(matrix: Array, clusters: int) -> Array:
    """Labels from all but the last `clusters - 1` merges, so ties cannot change their number."""
    count, children = len(matrix) + 1, matrix[: len(matrix) + 1 - clusters, :2].astype(np.intp)
    # Numbered backwards, each node's parent is lower than itself, as the forest needs.
    last = count + len(children) - 1
    parents = np.arange(last + 1)
    parents[last - children] = (last - count - np.arange(len(children)))[:, None]
    _, firsts, groups = np.unique(group_numbers(parents)[::-1][:count], return_index=True, return_inverse=True)
    return firsts.argsort().argsort()[groups]
