"""Keep the nearest row that is in another group than the record."""

import dataclasses
import functools
import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from nearfield._codegen.control import Pointer, loop, when
from nearfield._codegen.staging import advance, data, staged
from nearfield._codegen.symbolic import Value, any_lane, where
from nearfield._engine.reduction import Field, Numbers, Reduction, number_at
from nearfield._reductions.nearest import Distances, Indices, nearest_reduction
from nearfield._runtime.compiler import Native, helper
from nearfield._types import Array

GROUP = np.dtype(np.int32)


class Foreign(NamedTuple):
    """The lists have one rank, at infinity where there is no such row."""

    index: Indices  # type: ignore[assignment]
    distance: Distances
    own_groups: Annotated[Array, Field(GROUP, 1, "of records")]
    groups: Annotated[Array, Field(GROUP)]


@staged
def _hide_own_group(tile: Pointer, lanes: Value, numbers: Numbers, count: Value, own: Pointer, groups: Pointer) -> None:
    size = tile.panel_lanes
    own_groups = own.load(size, lanes, -1)
    with loop(0, count) as at, when(any_lane(is_own := own_groups == groups[number_at(numbers, at)])):
        (tile + at * size).store(where(is_own, math.nan, (tile + at * size).load(size)))


@functools.cache
def foreign_reduction(dtype: np.dtype[Any]) -> Reduction:
    nearest = nearest_reduction(1, dtype)
    fold_nearest, take_nearest = nearest.fold, nearest.take
    assert take_nearest

    @helper
    def fold(job: Native, state: Native, record: int, lanes: int, tile: Native, numbers: Native, count: int) -> None:
        _hide_own_group(tile, lanes, numbers, count, advance(data(job.own_groups), record), data(job.groups))
        fold_nearest(job, state, record, lanes, tile, numbers, count)

    @helper
    def take(job: Native, state: Native, record: int, lane: int, other: int, distance: float, spare: Native) -> None:
        if job.own_groups[record + lane] != job.groups[other]:
            take_nearest(job, state, record, lane, other, distance, spare)

    return dataclasses.replace(nearest, job_type=Foreign, fold=fold, take=take, bound="other", splits_others=False)
