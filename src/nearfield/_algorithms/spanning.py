"""The minimum spanning tree by Borůvka's method, in linear memory: single linkage, and the heart of HDBSCAN.

In each round every group but the largest takes its shortest edge out. A record's nearest outsider is often on its list
of neighbours, and stays valid while it is outside. Its distance stays a lower bound after that, which spares most
searches. Edges are ordered by (length, lower end, higher end). No two are then equal, so the tree is Kruskal's.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types

from nearfield._algorithms.dendrogram import Merges, lowest_first
from nearfield._algorithms.records import Records
from nearfield._engine.ready import Ready
from nearfield._reductions.foreign import GROUP, foreign_reduction
from nearfield._reductions.nearest import Lists, empty_lists
from nearfield._reductions.selection import precedes
from nearfield._runtime import threads
from nearfield._runtime.blocks import row_blocks
from nearfield._runtime.compiler import Kernel, Native, array_type, helper, kernel
from nearfield._search.driver import reduce
from nearfield._search.nearest import kth_distances, search
from nearfield._types import Array

_LISTED, _LONGEST_LIST = 5, 32  # neighbours of each record, with itself
_UNKNOWN = -1
_REVIEW_NS = 5  # for a record


class _Forest(NamedTuple):
    groups: Array
    """Each record's, named by one of its members."""
    sizes: Array
    partners: Array
    """Each record's nearest outsider, if that is known."""
    lengths: Array
    """The edge to it, or else a lower bound on that."""
    floors: Array
    limits: Array
    """For each group, the length of some edge out. Threads may race on it, as any such length will do."""
    chosen: Array
    """For each group, the record that has its first edge."""


@helper
def _consult_list(forest: Native, index: Native, distance: Native, row: int) -> float:
    """Returns the shortest listed edge out. It is the shortest of all if no row beyond the list could tie with it."""
    groups, floors, best, partner = forest.groups, forest.floors, np.inf, _UNKNOWN
    for rank in range(len(index)):
        other = np.uintp(index[rank, row])
        length = max(distance[rank, row], floors[row], floors[other]) if groups[other] != groups[row] else np.inf
        is_better = precedes(length, index[rank, row], best, partner)
        best, partner = min(best, length), index[rank, row] if is_better else partner
    is_sure = best < distance[-1, row]
    forest.partners[row], forest.lengths[row] = (partner, best) if is_sure else (_UNKNOWN, distance[-1, row])
    return best


def _review(forest: Native, index: Native, distance: Native, first: int, stop: int) -> None:
    """Drop the partners that are outside no longer, and let the edges that are known lower their groups' limits."""
    groups, partners, lengths, limits = forest.groups, forest.partners, forest.lengths, forest.limits
    for row in range(first, stop):
        group, length = np.uintp(groups[row]), lengths[row]
        if partners[row] == _UNKNOWN or groups[np.uintp(partners[row])] == groups[row]:
            partners[row] = _UNKNOWN
            is_listed = len(index) and lengths[row] < distance[-1, row]
            length = _consult_list(forest, index, distance, row) if is_listed else np.inf
        if length < limits[group]:
            limits[group] = length


def _rows_to_search(forest: Native, largest: int, rows: Native) -> int:
    """List the records whose unknown edge could come first in their group, and return how many."""
    groups, partners, lengths, limits, count = forest.groups, forest.partners, forest.lengths, forest.limits, 0
    for row in range(len(groups)):
        rows[np.uintp(count)], group = row, groups[row]
        count += (partners[row] == _UNKNOWN) & (lengths[row] <= limits[np.uintp(group)]) & (group != largest)
    return count


@helper
def _root(groups: Native, member: Native) -> Native:
    while groups[member] != member:
        groups[member] = groups[groups[member]]
        member = groups[member]
    return member


def _take_edges(forest: Native, largest: int, ends: Native, heights: Native, done: int) -> int:
    """Join each group along its first edge. Returns the number of edges in all."""
    groups, sizes, partners, lengths, _, limits, chosen = forest
    count = len(groups)
    for row in range(count):
        group, other = np.uintp(groups[row]), partners[row]
        if (other != _UNKNOWN) & (lengths[row] <= limits[group]) & (groups[row] != largest):
            rival, pair = chosen[group], min(row, other) * count + max(row, other)
            rivals = min(rival, partners[rival]) * count + max(rival, partners[rival])
            if rival == _UNKNOWN or precedes(lengths[row], pair, lengths[rival], rivals):
                chosen[group], limits[group] = row, lengths[row]
    for root in range(count):
        if chosen[root] != _UNKNOWN:
            row, chosen[root] = chosen[root], _UNKNOWN
            a, b = _root(groups, row), _root(groups, partners[row])
            if a != b:  # two groups may choose the same edge
                groups[max(a, b)], sizes[min(a, b)] = min(a, b), sizes[a] + sizes[b]
                ends[0, done], ends[1, done], heights[done] = row, partners[row], lengths[row]
                done += 1
    for row in range(count):
        groups[row], limits[row] = groups[np.uintp(groups[row])], np.inf
    return done


@functools.cache
def _kernels(dtype: np.dtype[Any]) -> tuple[Kernel, Kernel, Kernel]:
    small, numbers, reals, heights = (
        array_type(kind, 1, writable=True) for kind in (GROUP, np.intp, dtype, np.float64)
    )
    forest, size = types.NamedTuple([small, small, numbers, reals, reals, reals, small], _Forest), types.intp
    return (
        kernel(_review, (forest, array_type(np.intp), array_type(dtype), size, size)),
        kernel(_rows_to_search, (forest, size, numbers)),
        kernel(_take_edges, (forest, size, array_type(np.intp, writable=True), heights, size)),
    )


def _spanning_tree(records: Records, lists: Lists, floors: Array, on_step: Callable[[int], Any]) -> Merges:
    count, dtype = records.count, records.measure.dtype
    (review, rows_to_search, take_edges), reduction = _kernels(dtype), foreign_reduction(dtype)
    groups, limits = np.arange(count, dtype=GROUP), np.full(count, np.inf, dtype)
    partners, lengths = np.full(count, _UNKNOWN, np.intp), np.full(count, -np.inf, dtype)
    forest = _Forest(groups, np.ones_like(groups), partners, lengths, floors, limits, np.full_like(groups, _UNKNOWN))
    shared = {"groups": groups, "floors": floors, "limits": limits}
    job = reduction.job(index=partners[None], distance=lengths[None], own_groups=groups, own_floors=floors, **shared)
    rows, ends, heights, done = np.empty(count, np.intp), np.empty((2, count - 1), np.intp), np.empty(count - 1), 0
    while done < count - 1:
        largest, before = int(forest.sizes.argmax()), done
        threads.run(lambda block: review(forest, *lists, block.start, block.stop), row_blocks(count, _REVIEW_NS))
        if searched := rows_to_search(forest, largest, rows):
            reduce(records.table, records.searched, reduction, job, only=rows[:searched])
        if (done := take_edges(forest, largest, ends, heights, done)) == before:
            apart = np.flatnonzero((groups == np.arange(count)) & (groups != largest))
            if not isinstance(records.measure, Ready):
                raise records.undefined(int(apart[0]))
            ends[0, done:], ends[1, done:], heights[done:], done = largest, apart, np.inf, count - 1
        on_step(done - before)
    return lowest_first(Merges(ends[0], ends[1], heights))


def _neighbours(records: Records, k: int) -> Lists:
    return search(records.table, records.searched, min(k, records.count))[0]


def single_merges(records: Records, on_step: Callable[[int], Any]) -> Merges:
    floors = np.full(records.count, -np.inf, records.measure.dtype)
    return _spanning_tree(records, _neighbours(records, _LISTED), floors, on_step)


def reachability_merges(
    records: Records, min_samples: int, alpha: float, on_step: Callable[[int], Any]
) -> tuple[Merges, Array]:
    """Single linkage on distances over `alpha`, of which none counts as less than either record's core distance.

    That is the distance to the last of its `min_samples` nearest, itself included. Those are returned too.
    """
    if min_samples + _LISTED // 2 <= _LONGEST_LIST:
        lists = _neighbours(records, max(min_samples + _LISTED // 2, _LISTED))
        cores = lists.distance[min_samples - 1].copy()
    else:
        lists, cores = (
            empty_lists(0, records.count, records.measure.dtype),
            kth_distances(records.searched, min_samples),
        )
    if cores.max() == np.inf and not isinstance(records.measure, Ready):
        raise records.undefined(int(cores.argmax()))
    merges = _spanning_tree(records, lists, cores * alpha, on_step)
    return merges._replace(heights=merges.heights / alpha), cores
