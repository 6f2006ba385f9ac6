"""Each record's nearest centre, with Hamerly's (2010) bounds to skip the records that cannot change cluster.

A record's state is its label, and its slack: at least how much farther any other centre is than its own.
"""

import functools
from typing import Any

import numpy as np
from numba import types

from nearfield._algorithms.records import Records
from nearfield._engine.measure import Array, Rows
from nearfield._engine.tuning import BOUNDS_NS
from nearfield._reductions.search import search_rows
from nearfield._runtime.compiler import Kernel, Native, array_type, kernel

_MARGIN = 1e-4  # beyond any rounding error, so that the bounds never change a label
_SLACK_RANGE = 1e-30, 1e38  # within which a float32 has all its digits
_ROUNDED_DOWN = 1 - 2.0**-22


def _in_doubt(labels: Native, slack: Native, shifts: Native, rows: Native) -> int:
    """Take the centres' shifts from the slack, and list the rows where it runs out."""
    count = 0
    for row in range(len(labels)):
        left = (slack[row] - shifts[np.uintp(labels[row])]) * _ROUNDED_DOWN
        slack[row], rows[np.uintp(count)] = left, row
        count += not left > _SLACK_RANGE[0]
    return count


def _store(index: Native, distance: Native, is_squared: bool, rows: Native, labels: Native, slack: Native) -> int:
    """Put what a search found into the listed rows, or into all if none are. Returns how many labels changed."""
    changes = 0
    for at in range(index.shape[1]):
        row, room = np.uintp(rows[at] if len(rows) else at), 0.0
        changes += labels[row] != index[0, at]
        labels[row] = index[0, at]
        if len(distance) > 1 and distance[1, at] < np.inf:
            nearest, second = distance[0, at], distance[1, at]
            if is_squared:
                nearest, second = np.sqrt(nearest), np.sqrt(second)
            room = min(second * (1 - _MARGIN) - nearest * (1 + _MARGIN), _SLACK_RANGE[1])
        slack[row] = room
    return changes


@functools.cache
def _kernels(dtype: np.dtype[Any]) -> tuple[Kernel, Kernel]:
    labels, slack, rows = (array_type(np.dtype(kind), 1, writable=True) for kind in (np.int32, np.float32, np.intp))
    found = array_type(np.dtype(np.intp)), array_type(dtype)
    return (
        kernel(_in_doubt, (labels, slack, array_type(np.dtype(np.float64), 1), rows)),
        kernel(_store, (*found, types.boolean, rows, labels, slack)),
    )


class Assignment:
    """The labels, kept up to date as the centres move.

    Labels and slack are the halves of `state`, which the final labels then overwrite. So a fit needs no memory for
    each record beyond its result.
    """

    def __init__(self, records: Records, clusters: int, state: Array | None = None) -> None:
        self.records, self.measure = records, records.measure
        self.state = np.empty(records.count, np.int64) if state is None else state
        self.labels, self.slack = self.state.view(np.int32)[::2], self.state.view(np.float32)[1::2]
        is_metric = not self.measure.skips_missing and self.measure is self.measure.for_dense
        self._keeps_bounds = is_metric and clusters > 1 and clusters * self.measure.pair_ns > BOUNDS_NS
        self._is_squared = self.measure.geometry.centre in ("mean", "direction") and not self.measure.geometry.squares
        self._is_first, self._shifts = True, np.empty(0)

    def moved(self, shifts: Array | None) -> None:
        """Say how far each centre has moved since the last pass, or None before the first."""
        self._is_first = shifts is None
        if shifts is not None and self._keeps_bounds:
            lengths = np.sqrt(shifts, dtype=np.float64) if self._is_squared else shifts.astype(np.float64)
            self._shifts = (lengths + lengths.max()) * (1 + _MARGIN)

    def forget(self) -> None:
        self.slack[:] = 0

    def update(self, block: slice, rows: Rows, centers: Rows) -> bool:
        """Whether any label changed in the block, whose records are `rows`."""
        (in_doubt, store), listed = _kernels(self.measure.dtype), np.empty(0, np.intp)
        labels, slack = self.labels[block], self.slack[block]
        if self._keeps_bounds and not self._is_first:
            doubted = np.empty(len(labels), np.intp)
            count = in_doubt(labels, slack, self._shifts, doubted)
            if count < 0.9 * len(labels):
                listed, rows = doubted[:count], rows.take(doubted[:count], axis=0)
        index, distance, _ = search_rows(rows, centers, self.measure, 1 + self._keeps_bounds)
        return bool(store(index, distance, self._is_squared, listed, labels, slack)) or self._is_first
