"""Keep the k nearest for a large k: collect up to 2k rows for each record, and then select the best half.

The state of a panel is a row of bounds, a row of counts, and then for each lane 2k distances and their 2k indices.
"""

import math
from typing import Any

import numpy as np
from numba import types

from nearfield._codegen.control import Cell, Pointer, on_stack
from nearfield._codegen.staging import panel_lanes, staged
from nearfield._codegen.symbolic import INT32, Value, constant, lane_numbers, where
from nearfield._engine.reduction import Numbers, number_at
from nearfield._engine.tile import each_within
from nearfield._reductions.selection import select, sort
from nearfield._runtime.compiler import Native, helper
from nearfield._runtime.tuning import SWEEP_ROWS


def state_rows(k: int) -> int:
    return 2 + 4 * k


@staged
def _lists(state: Pointer, k: Value, lane: Value) -> Any:
    """A lane's count, distances and indices."""
    whole, own = state.recast(state[0].bits.element), 2 * state.panel_lanes + 4 * k * lane
    return whole + (state.panel_lanes + lane), state + own, whole + (own + 2 * k)


@staged
def _empty(state: Pointer, lanes: Value) -> None:
    nothing = constant(math.inf, state.element, state.panel_lanes)
    state.store(where(lane_numbers(state.panel_lanes) < lanes, nothing, math.nan))
    (state + state.panel_lanes).store(nothing.like(0))


@helper
def start(job: Native, state: Native, record: int, lanes: int) -> None:
    _empty(state, lanes)


@helper
def take(job: Native, state: Native, record: int, lane: int, other: int, distance: float, spare: Native) -> None:
    k = len(job.index)
    count, distances, indices = _lists(state, k, lane)
    if distance <= state[lane] and distance < np.inf:
        distances[count[0]], indices[count[0]] = distance, other
        count[0] += 1
        if count[0] == (k if state[lane] == np.inf else 2 * k):  # a first bound comes as early as it can
            select(distances, indices, 0, np.intp(count[0]), k - 1)
            count[0], state[lane] = k, distances[k - 1]


def _emit_cells_within(state: Pointer, tile: Pointer, count: Value) -> Any:
    cells, end = on_stack(INT32, SWEEP_ROWS * tile.panel_lanes), Cell(0)
    with each_within(tile, count, state.load(tile.panel_lanes)) as (row, lane):
        (cells + end.value).store(row * tile.panel_lanes + lane)
        end.value = end.value + 1
    return cells, end.value


_cells_within = staged(_emit_cells_within, types.Tuple([types.CPointer(types.int32), types.intp]))
_number_at = staged(number_at)


@helper
def fold(job: Native, state: Native, record: int, lanes: int, tile: Native, numbers: Numbers, count: int) -> None:
    cells, found = _cells_within(state, tile, count)
    for at in range(found):
        row, lane = divmod(np.intp(cells[at]), panel_lanes(tile))
        take(job, state, record, lane, _number_at(numbers, row), tile[cells[at]], tile)


@helper
def finish(job: Native, state: Native, record: int, lanes: int, root: Native, spare: Native) -> bool:
    k = len(job.index)
    for lane in range(lanes):
        count, distances, indices = _lists(state, k, lane)
        if count[0] > k:
            select(distances, indices, 0, np.intp(count[0]), k - 1)
        sort(distances, indices, min(np.intp(count[0]), k))
        for rank in range(k):
            job.index[rank, record + lane] = indices[rank] if rank < count[0] else 0
            job.distance[rank, record + lane] = distances[rank] if rank < count[0] else np.inf
    return True
