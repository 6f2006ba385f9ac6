"""Keep the nearest one or two, in registers. Among equal distances the lowest index wins."""

import functools
import math
import operator
from typing import Any

import numpy as np
from numba import types

from nearfield._engine.lanes import advance, call, data, lowest_bit, panel_lanes, staged, step
from nearfield._engine.staging import Pointer
from nearfield._engine.sweep import Reduction, rows_below, sweep_kernel
from nearfield._engine.symbolic import INT64, Value, constant, greater, lane_bits, lane_numbers, lesser, where
from nearfield._runtime.compiler import Kernel, Native, array_type, helper


def _rows(state: Pointer, count: int) -> list[Value]:
    return [(state + at * state.panel_lanes).load(state.panel_lanes) for at in range(count)]


@staged
def _save(state: Pointer, rows: list[Value]) -> None:
    for at, row in enumerate(rows):
        (state + at * state.panel_lanes).store(row)


@staged
def _admit(state: list[Value], row: Pointer, index: Value) -> list[Value]:
    """The state after one more row: k values in order, the last value they beat, and their k indices' bits."""
    k = len(state) // 2
    kept, beaten, places = state[:k], state[k], state[k + 1 :]
    value = row.load(row.panel_lanes)
    place = index.to(value.bits.element).spread(value.count).as_float
    below = [value < each for each in kept]
    new_kept, new_places = [lesser(value, kept[0])], [where(below[0], place, places[0])]
    for rank in range(1, k):
        new_kept.append(lesser(greater(kept[rank - 1], value), kept[rank]))
        new_places.append(where(below[rank - 1], places[rank - 1], where(below[rank], place, places[rank])))
    lowered = below[0] if k == 1 else new_kept[-1] < kept[-1]
    return [*new_kept, where(lowered, kept[-1], beaten), *new_places]


def _reduction(k: int, dtype: np.dtype[Any]) -> Reduction:
    @staged
    def empty(state: Pointer, lanes: Value) -> list[Value]:
        nothing = constant(math.inf, state.element, state.panel_lanes)
        admits_none = where(lane_numbers(state.panel_lanes) < lanes, nothing, -math.inf)
        return [admits_none] * k + [nothing] + [constant(0, state.element, state.panel_lanes)] * k

    @staged
    def restore(state: Pointer) -> list[Value]:
        return _rows(state, 2 * k + 1)

    @staged
    def unsure_lanes(state: Pointer, roots: Pointer, ulps: Value) -> Value:
        """Where a root needs a rescue, or may have made a tie of keys that differ."""
        keys, distances = _rows(state, k + 1), _rows(roots, k + 1)
        margin = 1 + ulps * float(keys[0].limits.eps)
        doubts = [
            (distances[at] != distances[at])
            | ((keys[at] < keys[at + 1]) & (distances[at + 1] <= distances[at] * margin))
            for at in range(k)
        ]
        return lane_bits(functools.reduce(operator.or_, doubts))

    @staged
    def write(
        values: Pointer, state: Pointer, lanes: Value, index: Pointer, distance: Pointer, rank_step: Value
    ) -> None:
        for rank, (value, place) in enumerate(zip(_rows(values, k), _rows(state, 2 * k + 1)[k + 1 :], strict=True)):
            (index + rank * rank_step).store(place.bits.to(INT64), lanes)
            (distance + rank * rank_step).store(value, lanes)

    @helper
    def start(job: Native, state: Native, record: int, lanes: int) -> None:
        _save(state, empty(state, lanes))

    @helper
    def fold(job: Native, state: Native, record: int, lanes: int, tile: Native, first: int, count: int) -> None:
        rows, size = restore(state), panel_lanes(tile)
        if first < lanes * k * 4:  # so early that most rows change some lane
            for at in range(count):
                rows = _admit(rows, advance(tile, at * size), first + at)
        else:
            pending = rows_below(tile, count, rows[k - 1])
            while pending:
                at = lowest_bit(pending)
                rows = _admit(rows, advance(tile, at * size), first + at)
                pending &= pending - 1
        _save(state, rows)

    @helper
    def finish(
        job: Native, state: Native, record: int, lanes: int, root: int, width: int, parameters: Native, spare: Native
    ) -> bool:
        index, distance = job
        if root:
            ulps = call(root, state, (k + 1) * panel_lanes(state), width, parameters, spare)
            if unsure_lanes(state, spare, ulps) & ((1 << lanes) - 1):
                return False
        values = spare if root else state
        write(values, state, lanes, advance(data(index), record), advance(data(distance), record), step(index))
        return True

    job = types.Tuple([array_type(np.dtype(np.intp), writable=True), array_type(dtype, writable=True)])
    return Reduction(f"nearest {k}", start, fold, finish, job)


@functools.cache
def nearest_kernel(k: int, dtype: np.dtype[Any]) -> Kernel:
    """The sweep whose job is (index, distance), each k x records. An empty place has distance infinity."""
    return sweep_kernel(_reduction(k, dtype), dtype)
