"""Ward's linkage from centroids, in linear memory.

A merge never brings a cluster nearer to a third, so any two that are each other's nearest can merge at once,
and an outdated distance to the nearest is still a lower bound. Each round merges all such pairs, then searches
afresh for the outdated clusters with the lowest bounds.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearfield._algorithms.dendrogram import Merges
from nearfield._algorithms.records import Records
from nearfield._algorithms.spanning import search_outside
from nearfield._engine.formula import Given
from nearfield._engine.measure import Array, Tiled
from nearfield._inputs.numbers import FLOAT64
from nearfield._metrics.minkowski import Euclidean
from nearfield._reductions.foreign import GROUP
from nearfield._runtime.compiler import Kernel, Native, array_type, kernel

_FEWEST_SEARCHES = 32


@dataclass(frozen=True, kw_only=True)
class _Ward(Euclidean):
    """Between centroids followed by their sizes a and b: the distance times sqrt(2 a b / (a + b)), as SciPy's."""

    extras = 1
    floor = None

    def finish(self, total: Any, given: Given) -> Any:
        return total * (2 * (given.x[0] * given.y[0]).rounded / (given.x[0] + given.y[0]))

    def trusted(self, limits: Any, given: Given) -> None:  # type: ignore[override]
        return None


def _merge_pairs(clusters: Native, partners: Native, bounds: Native, levels: Native, fates: Native) -> None:
    """A cluster with a partner merges into it if nothing can be nearer to the partner. `fates` says where each went."""
    for a in range(len(clusters)):
        b = partners[a]
        if b >= 0 and fates[a] < 0 and fates[b] < 0 and bounds[b] >= bounds[a]:
            share = clusters[a, -1] / (clusters[a, -1] + clusters[b, -1])
            for column in range(clusters.shape[1] - 1):
                clusters[b, column] += (clusters[a, column] - clusters[b, column]) * share
            clusters[b, -1] += clusters[a, -1]
            fates[a] = fates[b] = b
            levels[b] = max(bounds[a], levels[a], levels[b])


@functools.cache
def _merge_kernel() -> Kernel:
    numbers, reals = (array_type(np.dtype(kind), 1, writable=True) for kind in (np.intp, np.float64))
    return kernel(_merge_pairs, (array_type(FLOAT64, writable=True), numbers, reals, reals, numbers))


def ward_merges(points: Array, on_step: Callable[[int], Any]) -> Merges:
    """`points` are Euclidean coordinates in float64."""
    # Equal records would all choose one partner, and merge one a round.
    as_bytes = np.ascontiguousarray(points).view(f"V{8 * points.shape[1]}")[:, 0]
    _, members, twins, sizes = np.unique(as_bytes, return_index=True, return_inverse=True, return_counts=True)
    repeats = np.flatnonzero(members[twins] != np.arange(len(points)))
    merges = [(members[twins[repeats]], repeats, np.zeros(len(repeats)))]
    on_step(len(repeats))

    exponent = np.frexp(np.abs(points).max())[1]  # scaling by it keeps the squares in range
    clusters = np.column_stack([np.ldexp(points[members], -exponent), sizes])
    measure = Tiled(_Ward(), FLOAT64, clusters.shape[1])
    partners, bounds, levels, quota = (
        np.full(len(members), -1),
        np.zeros(len(members)),
        np.zeros(len(members)),
        len(members),
    )
    while (count := len(clusters)) > 1:
        outdated = np.flatnonzero(partners < 0)
        if len(outdated) > quota:
            outdated = outdated[bounds[outdated].argsort(kind="stable")[:quota]]
        search_outside(Records(clusters, measure, levels), outdated, np.arange(count, dtype=GROUP), partners, bounds)
        fates = np.full(count, -1)
        _merge_kernel()(clusters, partners, bounds, levels, fates)
        stays = (fates < 0) | (fates == np.arange(count))
        gone = np.flatnonzero(~stays)
        merges.append((members[gone], members[fates[gone]], np.ldexp(levels[fates[gone]], exponent)))
        on_step(len(gone))
        # Rounding can leave a bound just above the truth, and the round idle: then search afresh for all.
        is_stuck = not len(gone) and not len(outdated)
        is_outdated = (partners < 0) | (fates >= 0) | (fates[partners] >= 0) | is_stuck
        partners = np.where(is_outdated, -1, (stays.cumsum() - 1)[partners])[stays]
        clusters, members, bounds, levels = clusters[stays], members[stays], bounds[stays], levels[stays]
        quota = count if is_stuck else max(_FEWEST_SEARCHES, 6 * len(gone))
    return Merges(*map(np.concatenate, zip(*merges, strict=True)))
