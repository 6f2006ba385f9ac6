"""For k-medoids: the change in loss from swapping each candidate for each medoid, in one pass over the records.

A record at distance d from the candidate, d1 from its medoid and d2 from the next, changes the loss by
min(d - d1, 0) whichever medoid goes, and by a further clip(d - d1, 0, d2 - d1) if it is its own that goes
(Schubert and Rousseeuw, 2021).
"""

import functools
from typing import Annotated, Any, NamedTuple

import numpy as np

from nearfield._codegen.control import Cell, Pointer, loop
from nearfield._codegen.staging import advance, data, staged, step
from nearfield._codegen.symbolic import Value, greater, lesser
from nearfield._engine.reduction import Field, Reduction
from nearfield._runtime.compiler import Native, helper
from nearfield._types import Array


class Swaps(NamedTuple):
    """The candidates lie along the lanes, and the other four fields describe the records."""

    changes: Annotated[Array, Field(np.float64, 2, "result")]
    """A row for each medoid and a last one that applies to all, in whole panels of columns."""
    labels: Annotated[Array, Field(np.intp)]
    nearest: Annotated[Array, Field()]
    second: Annotated[Array, Field()]
    weights: Annotated[Array, Field(np.float64)]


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
    changes, labels, nearest, second, weights = job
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
    return Reduction(Swaps, dtype, _fold)
