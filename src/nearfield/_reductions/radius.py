"""Keep every pair within a radius, which is inclusive."""

import functools
import math
from typing import Any

import numpy as np
from numba import types

from nearfield._codegen.control import Cell, Pointer, when
from nearfield._codegen.staging import data, staged
from nearfield._codegen.symbolic import Value, lane_numbers, where
from nearfield._engine.reduction import Reduction, always_sure
from nearfield._engine.tile import each_within
from nearfield._runtime.compiler import Kernel, Native, array_type, helper
from nearfield._search.screen.measuring import taking_by

_INDEX, _PLACE = np.dtype(np.intp), np.dtype(np.int32)


@staged
def _set_radius(state: Pointer, lanes: Value, radius: Value) -> None:
    state.store(where(lane_numbers(state.panel_lanes) < lanes, radius.to(state.element), math.nan))


@staged
def _append(state: Pointer, tile: Pointer, record: Value, first: Value, count: Value, places: Any) -> None:
    """Append (record, other, distance) while there is room, and count on regardless."""
    records, others, distances, room, counter = places
    size, found = tile.panel_lanes, Cell(counter[0])
    with each_within(tile, count, state.load(size)) as (row, lane):
        with when(found.value < room, likely=True):
            (records + found.value).store(record + lane)
            (others + found.value).store(first + row)
            (distances + found.value).store(tile[row * size + lane])
        found.value = found.value + 1
    counter.store(found.value)


@helper
def _start_at_radius(job: Native, state: Native, record: int, lanes: int) -> None:
    _set_radius(state, lanes, job[0])


@helper
def _fold(job: Native, state: Native, record: int, lanes: int, tile: Native, first: int, count: int) -> None:
    _, records, others, distances, counter = job
    _append(
        state, tile, record, first, count, (data(records), data(others), data(distances), len(records), data(counter))
    )


def radius_reduction(name: str, dtype: np.dtype[Any], fold: Kernel, rest_of_job: list[Any]) -> Reduction:
    """One whose job starts with a radius, and which writes as it folds."""
    job = types.Tuple([types.float64, *rest_of_job])
    return Reduction(name, dtype, _start_at_radius, fold, always_sure, job, take=taking_by(fold))


@functools.cache
def _reduction(dtype: np.dtype[Any]) -> Reduction:
    arrays = [array_type(kind, 1, writable=True) for kind in (_PLACE, _PLACE, dtype, _INDEX)]
    return radius_reduction("radius", dtype, _fold, arrays)
