"""Keep each record's weighted sum of distances to each cluster, in float64, leaving out its own row."""

import functools
from typing import Any

import numpy as np
from numba import types

from nearfield._codegen.control import Cell, Pointer, loop, when
from nearfield._codegen.staging import advance, data, staged, step
from nearfield._codegen.symbolic import FLOATS, Value, across_lanes, constant, lane_numbers, where
from nearfield._engine.reduction import Reduction, always_sure, no_state
from nearfield._runtime.compiler import Native, array_type, helper


def _emit(tile: Pointer, lanes: Value, count: Value, own_row: Value, others: Any, sums: Any, mirror: Any) -> None:
    labels, weights = others
    totals, cluster_step = sums
    lane_weights, mirrored, has_mirror = mirror
    size = tile.panel_lanes
    zero, numbers = constant(0, FLOATS[64], size), lane_numbers(size)
    lane_weight, label, total = lane_weights.load(size, lanes), Cell(labels[0]), Cell(zero)

    def flush() -> None:
        target = totals + label.value * cluster_step
        target.store(target.load(size, lanes) + total.value, lanes)

    with loop(0, count) as at:
        with when(labels[at] != label.value, likely=False):
            flush()
            label.value, total.value = labels[at], zero
        counted = (numbers < lanes) & (numbers != at - own_row)
        row = where(counted, (tile + at * size).load(size), 0).wide
        total.value = total.value + row * weights[at]
        with when(has_mirror):
            (mirrored + at).store(mirrored[at] + across_lanes(Value.__add__, (row * lane_weight).rounded))
    flush()


_add_tile = staged(_emit, types.none)


@helper
def _fold(job: Native, state: Native, record: int, lanes: int, tile: Native, first: int, count: int) -> None:
    labels, weights, offset, sums, mirrored = job
    others = advance(data(labels), first), advance(data(weights), first)
    mirror = advance(data(weights), offset + record), advance(data(mirrored), first), len(mirrored) > 0
    _add_tile(tile, lanes, count, offset + record - first, others, (advance(data(sums), record), step(sums)), mirror)


@functools.cache
def sums_reduction(dtype: np.dtype[Any]) -> Reduction:
    """The job is (labels, weights, offset, sums, mirrored). The records are the others from `offset` on.

    `sums` is clusters x records, and is added to. Unless `mirrored` is empty, it gathers each other row's
    weighted sum of distances to the records, which spares a symmetric metric half its pairs.
    """
    real = np.dtype(np.float64)
    sums, mirrored = array_type(real, writable=True), array_type(real, 1, writable=True)
    job = types.Tuple([array_type(np.dtype(np.intp), 1), array_type(real, 1), types.intp, sums, mirrored])
    return Reduction("sums", dtype, no_state, _fold, always_sure, job)
