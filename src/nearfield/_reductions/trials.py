"""For k-means++: what each candidate would make of every record's distance to its nearest centre."""

import functools
from typing import Any

import numpy as np
from numba import types

from nearfield._codegen.control import Pointer, loop
from nearfield._codegen.staging import advance, data, staged, step
from nearfield._codegen.symbolic import Value, lane_numbers, lesser, where
from nearfield._engine.reduction import Reduction, always_sure, no_state
from nearfield._runtime.compiler import Native, array_type, helper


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
    _try(tile, lanes, count, own, (unit, squared), out, advance(data(totals), first * step(totals)))


@functools.cache
def seeding_reduction(dtype: np.dtype[Any]) -> Reduction:
    """The job is (closest, weights, unit, squared, trials, totals).

    `trials` gets min(distance, closest) as candidates x records. `totals`, candidates x a panel's lanes, gathers
    the weighted costs: that times `unit`, and `squared` if so.
    """
    real = np.dtype(np.float64)
    inputs = array_type(dtype, 1), array_type(real, 1), types.float64, types.boolean
    job = types.Tuple([*inputs, array_type(dtype, writable=True), array_type(real, writable=True)])
    return Reduction("seeding", dtype, no_state, _fold, always_sure, job)
