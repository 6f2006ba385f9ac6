"""Keep the nearest row that is in another group than the record, if it is within that group's limit."""

import dataclasses
import functools
import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from nearfield._codegen.control import Pointer, loop
from nearfield._codegen.staging import advance, data, staged
from nearfield._codegen.symbolic import Value, greater, where
from nearfield._engine.reduction import Field, Numbers, Reduction, number_at
from nearfield._reductions.nearest import Distances, Indices, nearest_reduction
from nearfield._runtime.compiler import Native, helper
from nearfield._types import Array

GROUP = np.dtype(np.int32)

OwnGroups = Annotated[Array, Field(GROUP, 1, "of records")]
Groups = Annotated[Array, Field(GROUP)]
"""A job that has both says that no row matters to a record of its own group. Groups are not negative."""

_SURPLUS = 1.5
"""A record looks this much farther than its limit, as what it learns there spares later searches."""


class Foreign(NamedTuple):
    """The lists have one rank. Where no row was found, the index is -1 and no outsider is nearer than the distance.

    A distance is raised to the floors of both its rows. Rows that are equal have one floor, and are either all in one
    group or all in different ones.
    """

    index: Indices  # type: ignore[assignment]
    distance: Distances
    own_groups: OwnGroups
    groups: Groups
    own_floors: Annotated[Array, Field(None, 1, "of records")]
    floors: Annotated[Array, Field()]
    limits: Annotated[Array, Field()]
    """By group. What a record finds lowers it. Threads may race on that, as any value that they store will do."""


@staged
def _adjust(tile: Pointer, lanes: Value, numbers: Numbers, count: Value, own: Any, others: Any) -> None:
    size, (groups, floors) = tile.panel_lanes, others
    own_groups, own_floors = (start.load(size, lanes) for start in own)
    with loop(0, count) as at:
        row, number = tile + at * size, number_at(numbers, at)
        raised = greater(greater(own_floors, floors[number]), row.load(size))
        row.store(where(own_groups == groups[number], math.nan, raised))


@staged
def _set_limit(lane: Pointer, limit: Value) -> None:
    """A list of one rank that holds no row, at a distance beyond the limit."""
    lane.store(limit + abs(limit) * (_SURPLUS - 1) + float(limit.limits.smallest_normal))
    (lane + 2 * lane.panel_lanes).store(limit.bits.like(-1).as_float)


@functools.cache
def foreign_reduction(dtype: np.dtype[Any]) -> Reduction:
    nearest = nearest_reduction(1, dtype)
    start_nearest, fold_nearest, take_nearest, finish_nearest = (
        nearest.start,
        nearest.fold,
        nearest.take,
        nearest.finish,
    )
    assert take_nearest

    def start(job: Native, state: Native, record: int, lanes: int) -> None:
        start_nearest(job, state, record, lanes)
        for lane in range(lanes):
            _set_limit(advance(state, lane), job.limits[job.own_groups[record + lane]])

    def fold(job: Native, state: Native, record: int, lanes: int, tile: Native, numbers: Native, count: int) -> None:
        own = advance(data(job.own_groups), record), advance(data(job.own_floors), record)
        _adjust(tile, lanes, numbers, count, own, (data(job.groups), data(job.floors)))
        fold_nearest(job, state, record, lanes, tile, numbers, count)

    def take(job: Native, state: Native, record: int, lane: int, other: int, distance: float, spare: Native) -> None:
        if job.own_groups[record + lane] != job.groups[other]:
            raised = max(distance, job.own_floors[record + lane], job.floors[other])
            take_nearest(job, state, record, lane, other, raised, spare)

    def finish(job: Native, state: Native, record: int, lanes: int, root: Native, spare: Native) -> Native:
        for lane in range(lanes):
            if state[lane] < job.limits[job.own_groups[record + lane]]:
                job.limits[job.own_groups[record + lane]] = state[lane]
        return finish_nearest(job, state, record, lanes, root, spare)

    changed: dict[str, Any] = {each.__name__: helper(each) for each in (start, fold, take, finish)}
    return dataclasses.replace(
        nearest, job_type=Foreign, bound="other", copies=2, on_keys=False, splits_others=False, **changed
    )
