"""DBSCAN (Ester and others, 1996) without lists of neighbours: count, link the core records, then place the rest."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from nearfield._algorithms.records import Records
from nearfield._reductions.density import counting_reduction, linking_reduction
from nearfield._reductions.foreign import GROUP
from nearfield._reductions.union_find import group_numbers
from nearfield._search.driver import reduce
from nearfield._search.radius import for_threshold, largest_within
from nearfield._search.searched import Searched
from nearfield._types import Array

_QUOTA = 8  # outsiders that a record meets in the first round
_SCOUTS = 32  # one record in so many makes the second, which joins most of the groups
_FEW = 1000  # records, which are counted in one stage
_STAGES = 1 / 64, 1 / 16, 1 / 4, 1 / 2  # shares of the records, after each of which known cores drop out


def _core_rows(records: Records, everyone: Searched, radius: float, enough: float) -> Array:
    measure = everyone.measure
    reduction, needed = counting_reduction(measure.dtype), np.full(records.count, enough)

    def count_in(others: Searched, weights: Array) -> None:
        rows = np.flatnonzero(needed > 0)
        job = reduction.job(radius=radius, weights=weights, needed=needed[rows], totals=np.zeros(len(rows)))
        reduce(records.table if len(rows) == records.count else records.take(rows), others, reduction, job)
        needed[rows] -= job.totals

    if records.count > _FEW and everyone.measures_most_pairs(records.table, reduction):
        # Shuffled, so that each stage is a fair sample even if the records come cluster by cluster.
        order = np.random.default_rng(0).permutation(records.count)
        for stage in np.split(order, [int(share * records.count) for share in _STAGES]):
            count_in(Searched(records.take(stage), measure), records.weights[stage])
    else:
        count_in(everyone, records.weights)
    return np.flatnonzero(needed <= 0)


def _linked_groups(cores: Searched, radius: float) -> Array:
    """Where pairs can be skipped, a record stops after a few, and goes on in a later round only to other groups."""
    reduction, numbers = linking_reduction(cores.measure.dtype), np.arange(cores.count)
    parents, unfinished = numbers.copy(), np.ones(cores.count, bool)

    def link(groups: Array, quota: float, **scope: Any) -> Array:
        own = {"numbers": numbers, "own_groups": groups, "unfinished": unfinished}
        job = reduction.job(radius=radius, quota=quota, parents=parents, groups=groups, **own)
        reduce(cores.table, cores, reduction, job, **scope)
        return group_numbers(parents).astype(GROUP)

    if cores.measures_most_pairs(cores.table, reduction):
        return link(numbers.astype(GROUP), np.inf, half=cores.can_halve(cores.table, reduction))
    groups, rounds = link(numbers.astype(GROUP), _QUOTA), itertools.count(1)
    # Whatever the largest group could reach will find it.
    while len(rows := np.flatnonzero(unfinished & (groups != np.bincount(groups).argmax()))):
        groups = link(groups, 8 * _QUOTA, only=rows[:: _SCOUTS if next(rounds) == 1 else 1])
    return groups


def labels_near(index: Array, distance: Array, core_labels: Array, eps: float) -> Array:
    """The label of the nearest core record, or -1 if that is beyond `eps`."""
    return np.where(distance <= np.float64(eps), core_labels[index], -1)


def dbscan(records: Records, eps: float, min_samples: float, on_step: Callable[[int], Any]) -> tuple[Array, Array]:
    """The core records' rows, and every record's label."""
    measure, radius = for_threshold(records.measure, eps)
    everyone = Searched(records.table, measure)
    core_rows = _core_rows(records, everyone, radius, min_samples * (1 - 1e-12))  # ten weights of 0.1 make 1
    core_rows = core_rows[records.weights[core_rows] > 0]  # or it could link clusters, though it counts for nothing
    labels, cores = np.full(records.count, -1), records.take(core_rows)
    on_step(1)
    if len(core_rows):
        labels[core_rows] = _linked_groups(
            everyone if len(core_rows) == records.count else Searched(cores, measure), radius
        )
    on_step(1)
    rest = np.flatnonzero(labels < 0)
    if len(core_rows) and len(rest):
        index, distance = records.subset(rest).nearest(cores)
        labels[rest] = labels_near(index[0], distance[0], labels[core_rows], largest_within(eps, records.measure))
    on_step(1)
    return core_rows, labels
