"""Ward's linkage from centroids, in linear memory.

A merge never brings a cluster nearer to a third. So any two that are each other's nearest can merge at once, and no
cluster comes nearer than the last on a list of neighbours unless it holds one from that list. Each round searches for
the clusters that have no such list, and then follows chains of nearest neighbours for as long as the lists can tell.

Clusters are numbered by their lowest records, and of equally near ones the lowest is the nearest. Pairs are thus
ordered by (height, lower cluster, higher cluster), and the merges are those that always taking the first pair gives.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numba import types

from nearfield._algorithms.dendrogram import Merges, lowest_first, tie_tolerance
from nearfield._codegen.staging import data, staged
from nearfield._engine.formula import Given, Traits
from nearfield._engine.pairs import emit_pairs
from nearfield._engine.tiled import Tiled
from nearfield._inputs.numbers import FLOAT64
from nearfield._metrics.minkowski import Euclidean, SquaredEuclidean
from nearfield._reductions.selection import precedes
from nearfield._reductions.union_find import root_of
from nearfield._runtime.compiler import Kernel, Native, array_type, helper, kernel
from nearfield._runtime.memory import require_room
from nearfield._search.nearest import search
from nearfield._search.searched import Searched
from nearfield._types import Array

_LISTED = 5  # neighbours of each cluster, with itself
_FREE, _IN_CHAIN, _WAITING, _UNLISTED = range(4)
_TOLERANCE = tie_tolerance(FLOAT64)
_COPIES = 3  # of the coordinates, at the most: while finding equal records, and while dropping merged clusters


@dataclass(frozen=True, kw_only=True)
class _Ward(Euclidean):
    """Between centroids followed by their sizes a and b: the distance times sqrt(2 a b / (a + b)), as SciPy's."""

    extras = 1
    traits = Traits(grows=True)

    def finish(self, total: Any, given: Given) -> Any:
        square = (total * (2 * (given.x[0] * given.y[0]).rounded / (given.x[0] + given.y[0]))).rounded
        # Veltkamp's split rounds away the bits below the tolerance, so that the search sees ties as ties.
        stretched = (square * (_TOLERANCE * 2**53 + 1)).rounded
        return stretched - (stretched - square)

    def trusted(self, limits: Any, given: Given) -> None:  # type: ignore[override]
        return None


_squared, _rounded = (
    staged(functools.partial(emit_pairs, formula), types.intp) for formula in (SquaredEuclidean(), _Ward())
)


class _Clusters(NamedTuple):
    cells: Array
    """Each one's centroid, and then its size."""
    parents: Array
    """The cluster that each has merged into, or itself."""
    levels: Array
    """The height of its last merge; once it has merged into another, of that."""
    states: Array
    index: Array  # type: ignore[assignment]
    """Its listed neighbours, nearest first. The last stays as it was found, as a limit."""
    distance: Array
    sizes: Array
    """Theirs, when they were measured."""


@helper
def _height(cells: Native, a: int, b: int, spare: Native) -> float:
    """`_Ward`'s distance with all its bits."""
    _squared(data(cells[a]), 0, data(cells[b]), 0, 1, cells.shape[1] - 1, data(spare), data(spare))
    return math.sqrt(spare[0] * (2 * cells[a, -1] * cells[b, -1] / (cells[a, -1] + cells[b, -1])))


@helper
def _nearest(clusters: Native, own: int, spare: Native) -> Native:
    """-1 if the list cannot tell."""
    cells, parents, _, _, index, distance, sizes = clusters
    best, least, last = -1, np.inf, index.shape[1] - 1
    for rank in range(last + 1):
        other, length = root_of(data(parents), index[own, rank]), distance[own, rank]
        if other != own and cells[other, -1] != sizes[own, rank]:
            _rounded(data(cells[own]), 0, data(cells[other]), 0, 1, cells.shape[1], data(spare), data(spare))
            length = spare[0]
            if rank < last:
                index[own, rank], distance[own, rank], sizes[own, rank] = other, length, cells[other, -1]
        if other != own and precedes(length, other, least, best):
            best, least = other, length
    return -1 if precedes(distance[own, last], index[own, last], least, best) else best


def _follow_chains(clusters: Native, living: Native, chain: Native, spare: Native) -> None:
    """Merge what can be, each pair into the lower. A chain that comes to a cluster with no list waits for it."""
    cells, parents, levels, states = clusters[:4]
    for first in living:
        length, chain[0] = 1 if states[first] == _FREE else 0, first
        while length:
            top = chain[length - 1]
            nearest, states[top] = _nearest(clusters, top, spare), _IN_CHAIN
            if length > 1 and nearest == chain[length - 2]:
                a, b, length = min(top, nearest), max(top, nearest), length - 2
                levels[a] = levels[b] = max(_height(cells, a, b, spare), levels[a], levels[b])
                share = cells[b, -1] / (cells[a, -1] + cells[b, -1])
                for column in range(cells.shape[1] - 1):
                    cells[a, column] += (cells[b, column] - cells[a, column]) * share
                cells[a, -1], parents[b], states[a], states[b] = cells[a, -1] + cells[b, -1], a, _UNLISTED, _UNLISTED
                clusters.index[b, 0] = a  # `parents` is shortened as it is read, so the merge is noted here
            elif nearest >= 0 and states[nearest] == _FREE:
                chain[length], length = nearest, length + 1
            else:
                for at in range(length):
                    states[chain[at]] = _WAITING
                states[top], length = _UNLISTED if nearest < 0 else _WAITING, 0


@functools.cache
def _chains_kernel() -> Kernel:
    numbers, reals = (array_type(kind, 1, writable=True) for kind in (np.intp, FLOAT64))
    lists, rows = (array_type(kind, writable=True) for kind in (np.intp, FLOAT64))
    clusters = types.NamedTuple([rows, numbers, reals, numbers, lists, rows, rows], _Clusters)
    return kernel(_follow_chains, (clusters, numbers, numbers, reals))


def _first_equals(points: Array) -> Array:
    """For each point, the lowest one that equals it."""
    points += 0.0  # turns -0.0, whose bytes differ, into 0.0
    as_bytes = np.ascontiguousarray(points).view(f"V{8 * points.shape[1]}")[:, 0]
    _, firsts, kinds = np.unique(as_bytes, return_index=True, return_inverse=True)
    return firsts[kinds]


def ward_merges(points: Array, on_step: Callable[[int], Any]) -> Merges:
    """`points` are Euclidean coordinates in float64."""
    require_room(
        _COPIES * points.nbytes + 48 * _LISTED * len(points),
        "Ward linkage's copies of the records",
        "Use fewer records or columns.",
    )
    twins = _first_equals(points)  # equal records would all choose one partner, and merge one a round
    members, sizes = np.unique(twins, return_counts=True)
    repeats = np.flatnonzero(twins != np.arange(len(points)))
    merges = [(twins[repeats], repeats, np.zeros(len(repeats)))]
    on_step(len(repeats))

    exponent = np.frexp(np.abs(points).max())[1]  # scaling by it keeps the squares in range
    cells, count = np.column_stack([np.ldexp(points[members], -exponent), sizes]), len(members)
    living, lists = np.arange(count), (np.empty((count, _LISTED), kind) for kind in (np.intp, FLOAT64, FLOAT64))
    clusters = _Clusters(cells, living.copy(), np.zeros(count), np.full(count, _UNLISTED, np.intp), *lists)
    measure, done = Tiled(_Ward(), FLOAT64, cells.shape[1]), 1
    while len(living) > 1:
        # Rounding can leave lists at odds with each other, and a round idle: then search afresh for all.
        rows, k = living[(clusters.states[living] == _UNLISTED) | (not done)], min(_LISTED, len(living))
        searched, ranks = Searched(cells.take(living, axis=0), measure), np.minimum(np.arange(_LISTED), k - 1)
        index, distance = search(searched.table if len(rows) == len(living) else cells[rows], searched, k)[0]
        index = living[index.T[:, ranks]]
        clusters.index[rows], clusters.distance[rows], clusters.sizes[rows] = (
            index,
            distance.T[:, ranks],
            cells[index, -1],
        )
        clusters.states[living] = _FREE
        _chains_kernel()(clusters, living, np.empty_like(living), np.empty(1))
        stays = clusters.parents[living] == living
        living, done = living[stays], len(stays) - int(stays.sum())
        on_step(done)
    merges.append((members[1:], members[clusters.index[1:, 0]], clusters.levels[1:]))
    ordered = lowest_first(Merges(*map(np.concatenate, zip(*merges, strict=True))), _TOLERANCE)
    return ordered._replace(heights=np.ldexp(ordered.heights, exponent))
