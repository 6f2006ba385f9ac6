"""The k nearest in a table against itself, from half the pairs: each pair is offered to both of its rows.

A record meets the rows up to a little beyond itself, and what it finds goes to its own list, as ever. It is offered in
turn to the earlier rows that do not meet it, each of which keeps a second list, of later rows.
"""

import dataclasses
import functools
from typing import Annotated, Any, NamedTuple

import numpy as np

from nearfield._codegen.control import Cell, Pointer, loop, loop_while
from nearfield._codegen.staging import advance, data, lowest_bit, panel_lanes, staged
from nearfield._codegen.symbolic import INT64, Value, any_lane, builder, lane_bits, lane_numbers
from nearfield._engine.reduction import Field, Reduction
from nearfield._reductions.nearest import Distances, Indices, nearest_reduction
from nearfield._reductions.selection import precedes
from nearfield._runtime.compiler import Native, helper
from nearfield._types import Array

LOCK = np.dtype(np.int32)


class Mutual(NamedTuple):
    index: Indices  # type: ignore[assignment]
    distance: Distances
    numbers: Annotated[Array, Field(np.intp, 1, "of records")]
    earlier: Annotated[Array, Field(np.intp, 1, "of records")]
    """How many of the first rows do not meet the record. It is the same throughout a block."""
    later_index: Annotated[Array, Field(np.intp, 2)]
    later_distance: Annotated[Array, Field(None, 2)]
    other_bounds: Annotated[Array, Field()]
    """For each row, a distance that k others do not exceed. Threads may race on it, as any such distance will do."""
    locks: Annotated[Array, Field(LOCK)]
    """One for each list of later rows."""


@staged
def _acquire(lock: Pointer) -> None:
    with loop_while(lambda: Value(builder().atomic_rmw("xchg", lock.node, lock.element(1), "acquire")) != 0):
        pass


@staged
def _release(lock: Pointer) -> None:
    builder().store_atomic(lock.element(0), lock.node, "release", lock.itemsize)


@helper
def _offer(job: Native, row: int, later: int, distance: float) -> None:
    """A pair may come twice, if a screen gives up on its record."""
    index, distances = job.later_index[:, row], job.later_distance[:, row]
    _acquire(advance(data(job.locks), row))
    place = len(index)
    while place and precedes(distance, later, distances[place - 1], index[place - 1]):
        place -= 1
    if place < len(index) and not (place and index[place - 1] == later):
        for at in range(len(index) - 1, place, -1):
            index[at], distances[at] = index[at - 1], distances[at - 1]
        index[place], distances[place] = later, distance
        job.other_bounds[row] = min(job.other_bounds[row], distances[-1])
    _release(advance(data(job.locks), row))


@staged
def _lanes_within(row: Pointer, lanes: Value, bound: Pointer) -> Value:
    return lane_bits((row.load(row.panel_lanes) <= bound[0]) & (lane_numbers(row.panel_lanes) < lanes))


@staged
def _rows_within(tile: Pointer, count: Value, bounds: Pointer) -> Value:
    word = Cell(0)
    with loop(0, count) as at:
        is_within = any_lane((tile + at * tile.panel_lanes).load(tile.panel_lanes) <= bounds[at])
        word.value = word.value | is_within.to(INT64) << at
    return word.value


@functools.lru_cache(maxsize=64)
def mutual_reduction(k: int, dtype: np.dtype[Any]) -> Reduction:
    nearest = nearest_reduction(k, dtype)
    fold_nearest, take_nearest, finish_nearest = nearest.fold, nearest.take, nearest.finish
    assert take_nearest

    def fold(job: Native, state: Native, record: int, lanes: int, tile: Native, first: int, count: int) -> None:
        fold_nearest(job, state, record, lanes, tile, first, count)
        bounds = advance(data(job.other_bounds), first)
        rows = _rows_within(tile, min(count, job.earlier[0] - first), bounds)
        while rows:
            at, rows = lowest_bit(rows), rows & rows - 1
            distances = advance(tile, at * panel_lanes(tile))
            near = _lanes_within(distances, lanes, advance(bounds, at))
            while near:
                lane, near = lowest_bit(near), near & near - 1
                _offer(job, first + at, job.numbers[record + lane], distances[lane])

    def take(job: Native, state: Native, record: int, lane: int, other: int, distance: float, spare: Native) -> None:
        take_nearest(job, state, record, lane, other, distance, spare)
        if other < job.earlier[0] and distance <= job.other_bounds[other]:
            _offer(job, other, job.numbers[record + lane], distance)

    def finish(job: Native, state: Native, record: int, lanes: int, root: Native, spare: Native) -> Native:
        is_sure = finish_nearest(job, state, record, lanes, root, spare)
        for at in range(record, record + lanes):
            job.other_bounds[job.numbers[at]] = min(job.other_bounds[job.numbers[at]], job.distance[-1, at])
        return is_sure

    changed: dict[str, Any] = {each.__name__: helper(each) for each in (fold, take, finish)}
    return dataclasses.replace(nearest, job_type=Mutual, on_keys=False, is_mutual=True, **changed)
