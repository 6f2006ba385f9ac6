"""Each record's nearest centre, with Hamerly's (2010) bounds to skip the records that cannot change cluster.

A record's state is its label, and its slack: at least how much farther any other centre is than its own.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from nearfield._algorithms.records import Records
from nearfield._engine.packing import picked
from nearfield._reductions.nearest import Lists
from nearfield._runtime.compiler import Kernel, Native, array_type, kernel
from nearfield._runtime.once import cached_property
from nearfield._runtime.tuning import BOUNDS_NS, HANDOFF_NS
from nearfield._search.nearest import BlockSearch, search, search_rows
from nearfield._types import Array, Rows

MOST_DOUBTED = 0.9  # of some rows; beyond it, all are searched where they lie
_SAMPLE = 64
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


def _store(
    index: Native, distance: Native, is_squared: int, rows: Native, labels: Native, slack: Native, moves: Native
) -> int:
    """Put what a search found into the listed rows, or all if none are. List the `moves`, and return how many."""
    count = 0
    for at in range(index.shape[1]):
        row, room = rows[at] if len(rows) else at, 0.0
        former, labels[np.uintp(row)] = labels[np.uintp(row)], index[0, at]
        moves[np.uintp(count), 0], moves[np.uintp(count), 1] = row, former
        count += former != index[0, at]
        if len(distance) > 1 and distance[1, at] < np.inf:
            nearest, second = distance[0, at], distance[1, at]
            if is_squared:
                nearest, second = np.sqrt(nearest), np.sqrt(second)
            room = min(second * (1 - _MARGIN) - nearest * (1 + _MARGIN), _SLACK_RANGE[1])
        slack[np.uintp(row)] = room
    return count


@functools.cache
def bounds_kernels(dtype: np.dtype[Any]) -> tuple[Kernel, Kernel]:
    labels, slack, rows = (array_type(np.dtype(kind), 1, writable=True) for kind in (np.int32, np.float32, np.intp))
    found, moves = (array_type(np.dtype(np.intp)), array_type(dtype)), array_type(np.dtype(np.int32), writable=True)
    return (
        kernel(_in_doubt, (labels, slack, array_type(np.dtype(np.float64), 1), rows)),
        kernel(_store, (*found, types.intp, rows, labels, slack, moves)),
    )


class Assignment:
    """The labels, kept up to date as the centres move.

    Labels and slack are the halves of `state`, which the final labels then overwrite. So a fit of few clusters needs
    no memory for each record beyond its result.
    """

    def __init__(self, records: Records, clusters: int, state: Array | None = None) -> None:
        self.records, self.measure = records, records.measure
        self.state = np.empty(records.count, np.int64) if state is None else state
        self.labels, self.slack = self.state.view(np.int32)[::2], self.state.view(np.float32)[1::2]
        is_metric = not self.measure.skips_missing and self.measure is self.measure.for_dense
        self._search_ns = clusters * self.measure.pair_ns + self.measure.row_ns
        self._may_bound = is_metric and clusters > 1 and records.count * self._search_ns > HANDOFF_NS
        self.is_squared = self.measure.geometry.center in ("mean", "direction") and not self.measure.geometry.squares
        self._search: Callable[[slice, Rows], tuple[Array | None, Lists]] | None = None
        self.shifts = np.empty(0)
        self.plain_centers: Array | None = None
        """The centres' working rows, if this pass measures every pair on the vector engine."""

    def _lengths(self, distances: Array) -> Array:
        """Distances that obey the triangle inequality."""
        return np.sqrt(distances, dtype=np.float64) if self.is_squared else distances.astype(np.float64)

    @cached_property
    def _sample(self) -> Rows:
        return self.measure.rows(self.records.take(np.arange(_SAMPLE) * self.records.count // _SAMPLE)[:])

    def _bounds_pay(self, centers: Rows, shifts: Array) -> bool:
        """Whether enough of a sample would keep some slack through another such move."""
        (index, distance), _ = search_rows(self._sample, centers, self.measure, 2)
        nearest, second = self._lengths(distance)
        spared = int(np.count_nonzero(second > nearest + 1.5 * shifts[index[0]])) / _SAMPLE
        return spared * self._search_ns > BOUNDS_NS + (1 - spared) * (self._search_ns / 4 + 1.5 * self.measure.row_ns)

    def move_to(self, centers: Array, shifts: Array | None) -> None:
        """Ready a pass. `shifts` is how far each centre has moved since the last, or None before the first."""
        self._search, self.shifts, self.plain_centers = None, np.empty(0), None
        if shifts is not None and not shifts.any():
            return
        searched = self.records.searched_for(centers)
        if shifts is not None and self._may_bound:
            lengths = self._lengths(shifts)
            lengths = (lengths + lengths.max()) * (1 + _MARGIN)
            self.shifts = lengths if self._bounds_pay(searched.rows, lengths) else self.shifts
        k = 2 if len(self.shifts) else 1
        if not self.records.searches_first(searched, k):
            nearest_in = BlockSearch(self.records.table, searched, k)
            self.plain_centers = nearest_in.plain_rows
            self._search = functools.partial(self._search_block, nearest_in)
            return
        doubted = self._doubted(slice(None))
        lists, _ = search(self.records.table, searched, k, only=doubted)

        def found_in(block: slice, rows: Rows) -> tuple[Array | None, Lists]:
            if doubted is None:
                return None, Lists(*(ranks[:, block] for ranks in lists))
            own = doubted[slice(*doubted.searchsorted([block.start, block.stop]))]
            return own - block.start, Lists(*(ranks.take(own, axis=1) for ranks in lists))

        self._search = found_in

    def _doubted(self, block: slice) -> Array | None:
        """The rows of a block whose label may have changed; None for all. It uses up their slack."""
        if not len(self.shifts):
            return None
        labels = self.labels[block]
        count = bounds_kernels(self.measure.dtype)[0](
            labels, self.slack[block], self.shifts, rows := np.empty(len(labels), np.intp)
        )
        return rows[:count] if count < MOST_DOUBTED * len(labels) else None

    def _search_block(
        self, nearest_in: Callable[[Rows], Lists], block: slice, rows: Rows
    ) -> tuple[Array | None, Lists]:
        doubted = self._doubted(block)
        return doubted, nearest_in(rows if doubted is None else picked(rows, doubted))

    def update(self, block: slice, rows: Rows) -> Array:
        """Assign a block, whose records are `rows`. Returns the row in it, and the former label, of each that moved."""
        if self._search is None:
            return np.empty((0, 2), np.int32)
        listed, (index, distance) = self._search(block, rows)
        moves, own = np.empty((index.shape[1], 2), np.int32), (self.labels[block], self.slack[block])
        listed = np.empty(0, np.intp) if listed is None else listed
        _, store = bounds_kernels(self.measure.dtype)
        return moves[: store(index, distance, int(self.is_squared), listed, *own, moves)]
