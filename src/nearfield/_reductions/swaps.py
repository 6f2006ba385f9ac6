"""For k-medoids: the change in loss from swapping each candidate for each medoid, in one pass over the records.

A record at distance d from the candidate, d1 from its medoid and d2 from the next, changes the loss by
min(d - d1, 0) whichever medoid goes, and by a further clip(d - d1, 0, d2 - d1) if it is its own that goes
(Schubert and Rousseeuw, 2021).
"""

import functools
from typing import Any

import numpy as np
from numba import types

from nearfield._codegen.control import Cell, Pointer, loop
from nearfield._codegen.staging import advance, data, staged, step
from nearfield._codegen.symbolic import Value, greater, lesser
from nearfield._engine.reduction import Reduction, always_sure, no_state
from nearfield._runtime.compiler import Native, array_type, helper


@staged
def _add(tile: Pointer, count: Value, records: Any, shared: Pointer, own: Pointer, own_step: Value) -> None:
    size, (labels, nearest, second, weights) = tile.panel_lanes, records
    gain = Cell(shared.load(size))
    with loop(0, count) as at:
        change = (tile + at * size).load(size).wide - nearest[at].wide
        gain.value = gain.value + lesser(change, 0) * weights[at]
        target = own + labels[at] * own_step
        target.store(target.load(size) + greater(lesser(change, second[at].wide - nearest[at].wide), 0) * weights[at])
    shared.store(gain.value)


@helper
def _fold(job: Native, state: Native, record: int, lanes: int, tile: Native, first: int, count: int) -> None:
    labels, nearest, second, weights, changes = job
    records = (
        advance(data(labels), first),
        advance(data(nearest), first),
        advance(data(second), first),
        advance(data(weights), first),
    )
    own = advance(data(changes), record)
    _add(tile, count, records, advance(own, (len(changes) - 1) * step(changes)), own, step(changes))


@functools.cache
def swaps_reduction(dtype: np.dtype[Any]) -> Reduction:
    """The candidates lie along the lanes. The job is (labels, nearest, second, weights, changes).

    `changes` has a row for each medoid and a last one that applies to all, and whole panels of columns.
    """
    real, distances = np.dtype(np.float64), array_type(dtype, 1)
    job = array_type(np.dtype(np.intp), 1), distances, distances, array_type(real, 1), array_type(real, writable=True)
    return Reduction("swaps", dtype, no_state, _fold, always_sure, types.Tuple(job))
