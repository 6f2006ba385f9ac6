"""Keep every pair within a radius, which is inclusive."""

import functools
import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from nearfield._codegen.control import Cell, Pointer, when
from nearfield._codegen.staging import data, staged
from nearfield._codegen.symbolic import Value, lane_numbers, where
from nearfield._engine.reduction import Field, Numbers, Reduction, number_at, taking_by
from nearfield._engine.tile import each_within
from nearfield._runtime.compiler import Kernel, Native, helper
from nearfield._types import Array

Radius = Annotated[float, Field(np.float64, 0)]


class Pairs(NamedTuple):
    """Pairs are listed while there is room, and `found` counts on regardless."""

    radius: Radius
    records: Annotated[Array, Field(np.int32)]
    others: Annotated[Array, Field(np.intp)]
    distances: Annotated[Array, Field()]
    found: Annotated[Array, Field(np.intp)]


@staged
def _set_radius(state: Pointer, lanes: Value, radius: Value) -> None:
    state.store(where(lane_numbers(state.panel_lanes) < lanes, radius.to(state.element), math.nan))


@helper
def start_at_radius(job: Native, state: Native, record: int, lanes: int) -> None:
    _set_radius(state, lanes, job.radius)


def radius_reduction(
    job_type: Any, dtype: np.dtype[Any], fold: Kernel, start: Kernel = start_at_radius, **more: Any
) -> Reduction:
    """One whose job has a `radius`, and which writes as it folds."""
    return Reduction(job_type, dtype, fold, start, take=taking_by(fold), bound="radius", **more)


@staged
def _append(state: Pointer, tile: Pointer, record: Value, numbers: Numbers, count: Value, lists: Any) -> None:
    records, others, distances, room, counter = lists
    size, found = tile.panel_lanes, Cell(counter[0])
    with each_within(tile, count, state.load(size)) as (row, lane):
        with when(found.value < room, likely=True):
            (records + found.value).store(record + lane)
            (others + found.value).store(number_at(numbers, row))
            (distances + found.value).store(tile[row * size + lane])
        found.value = found.value + 1
    counter.store(found.value)


@helper
def _fold(job: Native, state: Native, record: int, lanes: int, tile: Native, numbers: Native, count: int) -> None:
    lists = data(job.records), data(job.others), data(job.distances), len(job.records), data(job.found)
    _append(state, tile, record, numbers, count, lists)


@functools.cache
def pairs_reduction(dtype: np.dtype[Any]) -> Reduction:
    return radius_reduction(Pairs, dtype, _fold, splits_others=True)
