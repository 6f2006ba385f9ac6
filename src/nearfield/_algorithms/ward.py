"""Ward's linkage from centroids, in linear memory.

A merge never brings a cluster nearer to a third, so any two that are each other's nearest can merge at once,
and an outdated distance to the nearest is still a lower bound. Each round merges all such pairs, then searches
afresh for the outdated clusters with the lowest bounds.

Clusters stay in the order of their lowest records, and of equally near ones the lowest is the nearest. Pairs are thus
ordered by (height, lower cluster, higher cluster), and the merges are those that always taking the first pair gives.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import types

from nearfield._algorithms.dendrogram import Merges, lowest_first, tie_tolerance
from nearfield._algorithms.records import Records
from nearfield._algorithms.spanning import search_outside
from nearfield._codegen.staging import data, staged
from nearfield._engine.formula import Given
from nearfield._engine.pairs import emit_pairs
from nearfield._engine.tiled import Tiled
from nearfield._inputs.numbers import FLOAT64
from nearfield._metrics.minkowski import Euclidean, SquaredEuclidean
from nearfield._reductions.foreign import GROUP
from nearfield._runtime.compiler import Kernel, Native, array_type, helper, kernel
from nearfield._runtime.memory import require_room
from nearfield._types import Array

_FEWEST_SEARCHES = 32
_MOST_RIVALS = 64  # clusters worth measuring one by one, to spare a tied pair the wait for the next round
_TOLERANCE = tie_tolerance(FLOAT64)
_COPIES = 3  # of the coordinates, at the most: while finding equal records, and while dropping merged clusters

_measure = staged(functools.partial(emit_pairs, SquaredEuclidean()), types.intp)


@dataclass(frozen=True, kw_only=True)
class _Ward(Euclidean):
    """Between centroids followed by their sizes a and b: the distance times sqrt(2 a b / (a + b)), as SciPy's."""

    extras = 1

    def finish(self, total: Any, given: Given) -> Any:
        square = (total * (2 * (given.x[0] * given.y[0]).rounded / (given.x[0] + given.y[0]))).rounded
        # Veltkamp's split rounds away the bits below the tolerance, so that the search sees ties as ties.
        stretched = (square * (_TOLERANCE * 2**53 + 1)).rounded
        return stretched - (stretched - square)

    def trusted(self, limits: Any, given: Given) -> None:  # type: ignore[override]
        return None


@helper
def _height(clusters: Native, a: int, b: int, square: Native) -> float:
    """`_Ward`'s distance with all its bits. `square` is scratch."""
    _measure(data(clusters[a]), 0, data(clusters[b]), 0, 1, clusters.shape[1] - 1, data(square), data(square))
    return math.sqrt(square[0] * (2 * clusters[a, -1] * clusters[b, -1] / (clusters[a, -1] + clusters[b, -1])))


@helper
def _next_partner(clusters: Native, own: int, lost: int, bounds: Native, fates: Native, square: Native) -> int:
    """The first cluster that is as near as the partner that has just merged, if one follows soon. Otherwise `lost`.

    Without this, evenly spaced records would merge one pair a round.
    """
    last = min(lost + _MOST_RIVALS, len(clusters) - 1)
    while last > lost and (last == own or bounds[last] != bounds[own]):  # it could not choose `own` in return
        last -= 1
    for rival in range(lost, last + 1):
        is_candidate = rival != own and not 0 <= fates[rival] < rival
        if is_candidate and _height(clusters, own, rival, square) <= bounds[own] * (1 + _TOLERANCE):
            return rival
    return lost


def _merge_pairs(
    clusters: Native, partners: Native, bounds: Native, levels: Native, fates: Native, square: Native
) -> None:
    """Merge the clusters that are each other's nearest, into the lower of the two. `fates` says where each went."""
    for b in range(len(clusters)):
        if partners[b] >= 0 and fates[partners[b]] >= 0:
            partners[b] = _next_partner(clusters, b, partners[b], bounds, fates, square)
        a = partners[b]
        if 0 <= a < b and fates[a] < 0 and partners[a] == b:
            levels[a] = max(_height(clusters, a, b, square), levels[a], levels[b])
            share = clusters[b, -1] / (clusters[a, -1] + clusters[b, -1])
            for column in range(clusters.shape[1] - 1):
                clusters[a, column] += (clusters[b, column] - clusters[a, column]) * share
            clusters[a, -1] += clusters[b, -1]
            fates[a] = fates[b] = a


@functools.cache
def _merge_kernel() -> Kernel:
    numbers, reals = (array_type(np.dtype(kind), 1, writable=True) for kind in (np.intp, np.float64))
    return kernel(_merge_pairs, (array_type(FLOAT64, writable=True), numbers, reals, reals, numbers, reals))


def _first_equals(points: Array) -> Array:
    """For each point, the lowest one that equals it."""
    points += 0.0  # turns -0.0, whose bytes differ, into 0.0
    as_bytes = np.ascontiguousarray(points).view(f"V{8 * points.shape[1]}")[:, 0]
    _, firsts, kinds = np.unique(as_bytes, return_index=True, return_inverse=True)
    return firsts[kinds]


def ward_merges(points: Array, on_step: Callable[[int], Any]) -> Merges:
    """`points` are Euclidean coordinates in float64."""
    require_room(_COPIES * points.nbytes, "Ward linkage's copies of the records", "Use fewer records or columns.")
    twins = _first_equals(points)  # equal records would all choose one partner, and merge one a round
    members, sizes = np.unique(twins, return_counts=True)
    repeats = np.flatnonzero(twins != np.arange(len(points)))
    merges = [(twins[repeats], repeats, np.zeros(len(repeats)))]
    on_step(len(repeats))

    exponent = np.frexp(np.abs(points).max())[1]  # scaling by it keeps the squares in range
    clusters = np.column_stack([np.ldexp(points[members], -exponent), sizes])
    measure, quota = Tiled(_Ward(), FLOAT64, clusters.shape[1]), len(members)
    partners, bounds, levels = np.full(quota, -1), np.zeros(quota), np.zeros(quota)
    while (count := len(clusters)) > 1:
        outdated = np.flatnonzero(partners < 0)
        if len(outdated) > quota:  # of equal bounds, first those of the clusters that another has chosen
            is_chosen = np.isin(outdated, partners, kind="table")
            outdated = outdated[np.lexsort((~is_chosen, bounds[outdated]))[:quota]]
        search_outside(Records(clusters, measure, levels), outdated, np.arange(count, dtype=GROUP), partners, bounds)
        fates = np.full(count, -1)
        _merge_kernel()(clusters, partners, bounds, levels, fates, np.empty(1))
        stays = (fates < 0) | (fates == np.arange(count))
        gone = np.flatnonzero(~stays)
        merges.append((members[gone], members[fates[gone]], levels[fates[gone]]))
        on_step(len(gone))
        # Rounding can leave a bound just above the truth, and the round idle: then search afresh for all.
        is_stuck = not len(gone) and not len(outdated)
        is_outdated = (partners < 0) | (fates >= 0) | (fates[partners] >= 0) | is_stuck
        partners = np.where(is_outdated, -1, (stays.cumsum() - 1)[partners])[stays]
        clusters, members, bounds, levels = clusters[stays], members[stays], bounds[stays], levels[stays]
        quota = count if is_stuck else max(_FEWEST_SEARCHES, 6 * len(gone))
    ordered = lowest_first(Merges(*map(np.concatenate, zip(*merges, strict=True))), _TOLERANCE)
    return ordered._replace(heights=np.ldexp(ordered.heights, exponent))
