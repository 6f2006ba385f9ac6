"""For k-means++: what each candidate would make of every record's distance to its nearest centre."""

import functools
from typing import Annotated, Any, NamedTuple

import numpy as np

from nearfield._codegen.control import Pointer, loop
from nearfield._codegen.staging import advance, data, row_at, staged, step
from nearfield._codegen.symbolic import Value, lane_numbers, lesser, where
from nearfield._engine.reduction import Field, Reduction
from nearfield._runtime.compiler import Native, helper
from nearfield._types import Array


class Trials(NamedTuple):
    """A record's cost is its weight times its distance times `unit`, and that is `squared` if so."""

    closest: Annotated[Array, Field(None, 1, "of records")]
    weights: Annotated[Array, Field(np.float64, 1, "of records")]
    unit: Annotated[float, Field(np.float64, 0)]
    squared: Annotated[bool, Field(np.bool_, 0)]
    trials: Annotated[Array, Field(None, 2, "result")]
    """min(distance, closest), as candidates x records."""
    totals: Annotated[Array, Field(np.float64, 2)]
    """Gathers the costs, as candidates x a panel's lanes."""


@staged
def _try(tile: Pointer, lanes: Value, count: Value, own: Any, cost: Any, trials: Any, totals: Pointer) -> None:
    size, (unit, squared), (out, out_step) = tile.panel_lanes, cost, trials
    closest, weights = (start.load(size, lanes) for start in own)
    with loop(0, count) as at:
        distance = where(lane_numbers(size) < lanes, lesser((tile + at * size).load(size), closest), 0)
        (out + at * out_step).store(distance, lanes)
        scaled = distance.wide * unit
        (totals + at * size).store((totals + at * size).load(size) + weights * where(squared, scaled * scaled, scaled))


@helper
def _fold(job: Native, state: Native, record: int, lanes: int, tile: Native, first: int, count: int) -> None:
    closest, weights, unit, squared, trials, totals = job
    own = advance(data(closest), record), advance(data(weights), record)
    out = advance(data(trials), first * step(trials) + record), step(trials)
    _try(tile, lanes, count, own, (unit, squared), out, row_at(totals, first))


@functools.cache
def trials_reduction(dtype: np.dtype[Any]) -> Reduction:
    return Reduction(Trials, dtype, _fold)
