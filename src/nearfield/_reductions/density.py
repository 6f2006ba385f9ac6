"""For DBSCAN: the weight within a radius of each record, and the groups that such pairs link."""

import functools
import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from nearfield._codegen.control import Cell, Pointer, each_set_bit
from nearfield._codegen.staging import advance, data, lowest_bit, staged, step
from nearfield._codegen.symbolic import INT32, Value, constant, lane_bits, where
from nearfield._engine.reduction import Field, Numbers, Reduction, number_at
from nearfield._engine.tile import rows_within
from nearfield._reductions.foreign import Groups, OwnGroups
from nearfield._reductions.radius import Radius, radius_reduction, start_at_radius
from nearfield._reductions.union_find import emit_join, emit_root
from nearfield._runtime.compiler import Native, helper
from nearfield._types import Array


class Counting(NamedTuple):
    """A total starts at 0, and stops growing soon after it has what is `needed`."""

    radius: Radius
    weights: Annotated[Array, Field(np.float64)]
    needed: Annotated[Array, Field(np.float64, 1, "of records")]
    totals: Annotated[Array, Field(np.float64, 1, "result")]


class Linking(NamedTuple):
    """The records are the others. `parents` is a union-find forest over them, and the groups are its former roots.

    A record stops soon after it has met its `quota` of outsiders, and is then `unfinished`.
    """

    radius: Radius
    quota: Annotated[float, Field(np.float64, 0)]
    numbers: Annotated[Array, Field(np.intp, 1, "of records")]
    parents: Annotated[Array, Field(np.intp)]
    own_groups: OwnGroups
    groups: Groups
    unfinished: Annotated[Array, Field(np.bool_, 1, "result")]


@staged
def _add_weights(
    state: Pointer, tile: Pointer, lanes: Value, numbers: Numbers, count: Value, weights: Any, own: Any
) -> None:
    size, (needed, totals) = tile.panel_lanes, own
    radius, total = state.load(size), Cell(totals.load(size, lanes))
    with each_set_bit(rows_within(tile, count, radius, strictly=False)) as at:
        weight = weights[0][number_at(numbers, at) * weights[1]]
        total.value = total.value + where((tile + at * size).load(size) <= radius, weight.spread(size), 0)
    totals.store(total.value, lanes)
    state.store(where(total.value >= needed.load(size, lanes, math.inf), math.nan, radius))  # then nothing is in reach


@helper
def _count(job: Native, state: Native, record: int, lanes: int, tile: Native, numbers: Native, count: int) -> None:
    own = advance(data(job.needed), record), advance(data(job.totals), record)
    _add_weights(state, tile, lanes, numbers, count, (data(job.weights), step(job.weights)), own)


@functools.cache
def counting_reduction(dtype: np.dtype[Any]) -> Reduction:
    return radius_reduction(Counting, dtype, _count)


@staged
def _join_pairs(
    state: Pointer, tile: Pointer, lanes: Value, numbers: Numbers, count: Value, own: Any, shared: Any
) -> Value:
    """Returns the lanes that have met their quota.

    The state is the radius, the outsiders met, and the last root that each lane joined, so that pairs within one group
    cost one comparison.
    """
    size, (records, own_groups), (parents, groups, quota) = tile.panel_lanes, own, shared
    radius, met, roots = state.load(size), Cell((state + size).load(size)), (state + 2 * size).recast(INT32)
    with each_set_bit(rows_within(tile, count, radius, strictly=False)) as at:
        number = number_at(numbers, at)
        meets = ((tile + at * size).load(size) <= radius) & (own_groups.load(size, lanes) != groups[number])
        met.value, root = met.value + meets.to(tile.element), emit_root(parents, number)
        with each_set_bit(lane_bits(meets & (roots.load(size) != root))) as lane:
            (roots + lane).store(emit_join(parents, records[lane], root))
    (state + size).store(met.value)
    state.store(where(met.value >= quota, math.nan, radius))
    return lane_bits(met.value >= quota)


@staged
def _nothing_met(state: Pointer) -> None:
    size = state.panel_lanes
    (state + size).store(constant(0, state.element, size))
    (state + 2 * size).recast(INT32).store(constant(-1, INT32, size))


@helper
def _start_linking(job: Native, state: Native, record: int, lanes: int) -> None:
    start_at_radius(job, state, record, lanes)
    _nothing_met(state)
    for lane in range(lanes):
        job.unfinished[record + lane] = False


@helper
def _link(job: Native, state: Native, record: int, lanes: int, tile: Native, numbers: Native, count: int) -> None:
    own = advance(data(job.numbers), record), advance(data(job.own_groups), record)
    stopped = _join_pairs(state, tile, lanes, numbers, count, own, (data(job.parents), data(job.groups), job.quota))
    while stopped:
        job.unfinished[record + lowest_bit(stopped)], stopped = True, stopped & stopped - 1


@functools.cache
def linking_reduction(dtype: np.dtype[Any]) -> Reduction:
    return radius_reduction(Linking, dtype, _link, _start_linking, state_rows=3, copies=2)
