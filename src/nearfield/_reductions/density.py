"""For DBSCAN: the weight within a radius of each record, and the groups that such pairs link."""

import functools
import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from nearfield._codegen.control import Cell, Pointer, each_set_bit, on_stack, when
from nearfield._codegen.staging import advance, data, staged, step
from nearfield._codegen.symbolic import INT64, Value, constant, lane_bits, where
from nearfield._engine.reduction import Field, Numbers, Reduction, number_at
from nearfield._engine.tile import rows_within
from nearfield._reductions.radius import Radius, radius_reduction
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
    """The records are among the others, with these `numbers`. `parents` is a union-find forest over them."""

    radius: Radius
    numbers: Annotated[Array, Field(np.intp, 1, "of records")]
    parents: Annotated[Array, Field(np.intp)]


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
    state: Pointer, tile: Pointer, count: Value, records: Pointer, numbers: Numbers, parents: Pointer
) -> None:
    """Each lane remembers the last root that it joined, so that pairs within one group cost one comparison."""
    size = tile.panel_lanes
    radius, roots = state.load(size), on_stack(INT64, size)
    roots.store(constant(-1, INT64, size))
    with each_set_bit(rows_within(tile, count, radius, strictly=False)) as at:
        root = emit_root(parents, number_at(numbers, at))
        apart = lane_bits(((tile + at * size).load(size) <= radius) & (roots.load(size) != root))
        with when(apart != 0), each_set_bit(apart) as lane:
            (roots + lane).store(emit_join(parents, records[lane], root))


@helper
def _link(job: Native, state: Native, record: int, lanes: int, tile: Native, numbers: Native, count: int) -> None:
    _join_pairs(state, tile, count, advance(data(job.numbers), record), numbers, data(job.parents))


@functools.cache
def linking_reduction(dtype: np.dtype[Any]) -> Reduction:
    return radius_reduction(Linking, dtype, _link)
