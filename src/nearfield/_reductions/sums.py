"""Keep each record's weighted sum of distances to each cluster, in float64, leaving out its own row."""

import functools
from typing import Annotated, Any, NamedTuple

import numpy as np
from numba import types

from nearfield._codegen.control import Cell, Pointer, loop, when
from nearfield._codegen.staging import advance, data, staged, step
from nearfield._codegen.symbolic import FLOATS, Value, across_lanes, constant, lane_numbers, where
from nearfield._engine.reduction import Field, Reduction
from nearfield._runtime.compiler import Native, helper
from nearfield._types import Array


class Sums(NamedTuple):
    """The records are a run of the others, with these `numbers`."""

    labels: Annotated[Array, Field(np.intp)]
    weights: Annotated[Array, Field(np.float64)]
    numbers: Annotated[Array, Field(np.intp, 1, "of records")]
    sums: Annotated[Array, Field(np.float64, 2, "result")]
    """Clusters x records. It is added to."""
    mirrored: Annotated[Array, Field(np.float64)]
    """Unless empty, it gathers each other row's weighted sum of distances to the records, to spare half the pairs."""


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
    own, sums = job.numbers[record], (advance(data(job.sums), record), step(job.sums))
    others = advance(data(job.labels), first), advance(data(job.weights), first)
    mirror = advance(data(job.weights), own), advance(data(job.mirrored), first), len(job.mirrored) > 0
    _add_tile(tile, lanes, count, own - first, others, sums, mirror)


@functools.cache
def sums_reduction(dtype: np.dtype[Any]) -> Reduction:
    return Reduction(Sums, dtype, _fold)
