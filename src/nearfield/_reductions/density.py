"""For DBSCAN: the weight within a radius of each record, and the groups that such pairs link."""

import functools
import math
from typing import Any

import numpy as np
from numba import types

from nearfield._codegen.control import Cell, Pointer, each_set_bit, on_stack, when
from nearfield._codegen.staging import advance, data, staged
from nearfield._codegen.symbolic import INT64, Value, constant, lane_bits, where
from nearfield._engine.reduction import Reduction
from nearfield._engine.tile import rows_within
from nearfield._reductions.radius import radius_reduction
from nearfield._reductions.union_find import emit_join, emit_root
from nearfield._runtime.compiler import Native, array_type, helper

_REALS, _INDICES = array_type(np.dtype(np.float64), 1), array_type(np.dtype(np.intp), 1)


@staged
def _add_weights(
    state: Pointer, tile: Pointer, lanes: Value, count: Value, weights: Pointer, enough: Value, totals: Pointer
) -> None:
    size = tile.panel_lanes
    radius, total = state.load(size), Cell(totals.load(size, lanes))
    with each_set_bit(rows_within(tile, count, radius, strictly=False)) as at:
        total.value = total.value + where((tile + at * size).load(size) <= radius, weights[at].spread(size), 0)
    totals.store(total.value, lanes)
    state.store(where(total.value >= enough, math.nan, radius))  # a lane that has enough needs no more leaves


@helper
def _count(job: Native, state: Native, record: int, lanes: int, tile: Native, first: int, count: int) -> None:
    _, weights, enough, totals = job
    _add_weights(state, tile, lanes, count, advance(data(weights), first), enough, advance(data(totals), record))


@functools.cache
def counting_reduction(dtype: np.dtype[Any]) -> Reduction:
    """The job is (radius, the others' weights, enough, totals). A total stops growing soon after it is enough."""
    return radius_reduction("counting", dtype, _count, [_REALS, types.float64, _REALS])


@staged
def _join_pairs(
    state: Pointer, tile: Pointer, count: Value, records: Pointer, others: Pointer, parents: Pointer
) -> None:
    """Each lane remembers the last root that it joined, so that pairs within one group cost one comparison."""
    size = tile.panel_lanes
    radius, roots = state.load(size), on_stack(INT64, size)
    roots.store(constant(-1, INT64, size))
    with each_set_bit(rows_within(tile, count, radius, strictly=False)) as at:
        root = emit_root(parents, others[at])
        apart = lane_bits(((tile + at * size).load(size) <= radius) & (roots.load(size) != root))
        with when(apart != 0), each_set_bit(apart) as lane:
            (roots + lane).store(emit_join(parents, records[lane], root))


@helper
def _link(job: Native, state: Native, record: int, lanes: int, tile: Native, first: int, count: int) -> None:
    _, records, others, parents = job
    _join_pairs(state, tile, count, advance(data(records), record), advance(data(others), first), data(parents))


@functools.cache
def linking_reduction(dtype: np.dtype[Any]) -> Reduction:
    """The job is (radius, the records' numbers, the others' numbers, a forest over those numbers)."""
    return radius_reduction("linking", dtype, _link, [_INDICES] * 3)
