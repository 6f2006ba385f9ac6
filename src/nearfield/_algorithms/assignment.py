"""Each record's nearest centre, with Hamerly's (2010) bounds to skip the records that cannot change cluster."""

import functools

import numpy as np
from numba import types

from nearfield._algorithms.records import Records
from nearfield._engine.measure import Array, Rows
from nearfield._engine.tuning import BOUNDS_NS
from nearfield._reductions.search import search_rows
from nearfield._runtime.compiler import Kernel, Native, array_type, kernel

_MARGIN = 1e-4  # beyond any rounding error, so that the bounds never change a label


def _in_doubt(labels: Native, slack: Native, shifts: Native, largest: float, rows: Native) -> int:
    """`slack` is at most how much farther any other centre is than a record's own. List where it runs out."""
    count = 0
    for row in range(len(labels)):
        slack[row] -= shifts[np.uintp(labels[row])] + largest
        rows[np.uintp(count)] = row
        count += not slack[row] > 0
    return count


@functools.cache
def _doubt_kernel() -> Kernel:
    numbers, reals = (array_type(np.dtype(kind), 1, writable=True) for kind in (np.intp, np.float64))
    return kernel(_in_doubt, (numbers, reals, reals, types.float64, numbers))


class Assignment:
    """The labels, kept up to date as the centres move."""

    def __init__(self, records: Records, clusters: int) -> None:
        self.records, self.measure = records, records.measure
        self.labels = np.full(self.records.count, -1)
        is_metric = not self.measure.skips_missing and self.measure is self.measure.for_dense
        self.slack = (
            np.zeros(self.records.count)
            if is_metric and clusters > 1 and clusters * self.measure.pair_ns > BOUNDS_NS
            else None
        )
        self.shifts: Array | None = None

    def _lengths(self, distances: Array) -> Array:
        """Distances that obey the triangle inequality."""
        is_squared = self.measure.geometry.centre in ("mean", "direction") and not self.measure.geometry.squares
        return np.sqrt(distances, dtype=np.float64) if is_squared else distances.astype(np.float64)

    def moved(self, shifts: Array | None) -> None:
        self.shifts = None if shifts is None or self.slack is None else self._lengths(shifts) * (1 + _MARGIN)

    def forget(self) -> None:
        if self.slack is not None:
            self.slack[:] = 0

    def update(self, block: slice, centers: Rows) -> bool:
        """Whether any label in the block changed."""
        labels, rows, chosen = self.labels[block], self.records.rows(block), slice(None)
        if self.shifts is not None and self.slack is not None:
            listed = np.empty(len(labels), np.intp)
            count = _doubt_kernel()(labels, self.slack[block], self.shifts, float(self.shifts.max()), listed)
            if count < 0.9 * len(labels):
                chosen, rows = listed[:count], rows.take(listed[:count], axis=0)  # type: ignore[assignment]
        index, distance, _ = search_rows(rows, centers, self.measure, 1 if self.slack is None else 2)
        if self.slack is not None:
            nearest, second = self._lengths(distance)
            with np.errstate(invalid="ignore"):
                self.slack[block][chosen] = np.where(
                    second < np.inf, second * (1 - _MARGIN) - nearest * (1 + _MARGIN), 0
                )
        changed = not np.array_equal(labels[chosen], index[0])
        labels[chosen] = index[0]
        return changed
