"""Keep the nearest row that is in another group than the record."""

import dataclasses
import functools
import math
from typing import Any

import numpy as np
from numba import types

from nearfield._codegen.control import Pointer, loop, when
from nearfield._codegen.staging import advance, data, staged
from nearfield._codegen.symbolic import Value, any_lane, where
from nearfield._engine.measure import Measure
from nearfield._engine.reduction import Reduction
from nearfield._reductions.nearest import nearest_reduction
from nearfield._runtime.compiler import Native, array_type, helper
from nearfield._types import Array, Rows

GROUP = np.dtype(np.int32)


@staged
def _hide_own_group(tile: Pointer, lanes: Value, count: Value, own: Pointer, groups: Pointer) -> None:
    size = tile.panel_lanes
    own_groups = own.load(size, lanes, -1)
    with loop(0, count) as at, when(any_lane(own_groups == groups[at])):
        (tile + at * size).store(where(own_groups == groups[at], math.inf, (tile + at * size).load(size)))


@functools.cache
def _reduction(dtype: np.dtype[Any]) -> Reduction:
    nearest = nearest_reduction(1, dtype)
    keep_nearest = nearest.fold

    @helper
    def fold(job: Native, state: Native, record: int, lanes: int, tile: Native, first: int, count: int) -> None:
        _hide_own_group(tile, lanes, count, advance(data(job[2]), record), advance(data(job[3]), first))
        keep_nearest(job, state, record, lanes, tile, first, count)

    groups = array_type(GROUP, 1)
    return dataclasses.replace(
        nearest, name="foreign", fold=fold, take=None, job=types.Tuple([*nearest.job, groups, groups])
    )


def nearest_foreign(records: Rows, others: Rows, measure: Measure, own: Array, groups: Array) -> tuple[Array, Array]:
    """The index and distance for each record; infinity if there is none. The groups are of type GROUP."""
    index, distance = np.empty((1, len(own)), np.intp), np.empty((1, len(own)), measure.dtype)
    measure.sweep(_reduction(measure.dtype), records, others, (index, distance, own, groups))
    return index[0], distance[0]
