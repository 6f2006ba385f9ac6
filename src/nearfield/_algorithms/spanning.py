"""Single linkage: the minimum spanning tree by Borůvka's method, in linear memory.

In each round every group but the largest takes its shortest edge out. A record's nearest outsider stays
valid while it is outside, and its distance stays a lower bound after that, which spares most searches.
Edges are ordered by (length, lower end, higher end). No two are then equal, so the tree is Kruskal's.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from nearfield._algorithms.dendrogram import Merges, lowest_first
from nearfield._algorithms.records import Records
from nearfield._reductions.foreign import GROUP, foreign_reduction
from nearfield._reductions.nearest import empty_lists
from nearfield._reductions.union_find import join_pairs
from nearfield._search.driver import reduce
from nearfield._types import Array


def search_outside(records: Records, rows: Array, groups: Array, partners: Array, distances: Array) -> None:
    """Set the partner and distance of these rows to the nearest record of another group."""
    reduction = foreign_reduction(records.measure.dtype)
    job = reduction.job(**empty_lists(1, len(rows), reduction.dtype)._asdict(), own_groups=groups[rows], groups=groups)
    reduce(records.take(rows), records.searched, reduction, job)
    partners[rows], distances[rows] = job.index[0], job.distance[0]


def single_merges(records: Records, on_step: Callable[[int], Any]) -> Merges:
    count, own = records.count, np.arange(records.count)
    groups, partners, distances = own.copy(), own.copy(), np.full(count, -np.inf)
    edges = [(groups[:0], groups[:0], distances[:0])]

    def is_unbeaten(valid: Array) -> Array:
        """Whether each record's edge comes no later than every valid edge of its group."""
        ends = np.minimum(own, partners) * count + np.maximum(own, partners)
        lengths, first_ends = np.full(count, np.inf), np.full(count, count**2)
        np.minimum.at(lengths, groups[valid], distances[valid])
        is_tied = distances == lengths[groups]
        np.minimum.at(first_ends, groups[valid & is_tied], ends[valid & is_tied])
        return (distances < lengths[groups]) | (is_tied & (ends <= first_ends[groups]))

    while (sizes := np.bincount(groups)).max() < count:
        is_valid, is_searching = groups[partners] != groups, groups != sizes.argmax()
        rows = np.flatnonzero(is_searching & ~is_valid & is_unbeaten(is_valid))
        search_outside(records, rows, groups.astype(GROUP), partners, distances)
        is_valid[rows] = True
        chosen = np.flatnonzero(is_searching & is_valid & is_unbeaten(is_valid) & (distances < np.inf))
        if not len(chosen):
            raise records.undefined(int(is_searching.argmax()))
        chosen = chosen[join_pairs(groups, chosen, partners[chosen])]  # two groups may choose the same edge
        edges.append((chosen, partners[chosen], distances[chosen]))
        on_step(len(chosen))
    return lowest_first(Merges(*map(np.concatenate, zip(*edges, strict=True))))
