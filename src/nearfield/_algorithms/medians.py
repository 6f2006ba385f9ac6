"""Weighted medians and modes of clusters. Each column is sorted once; a pass in that order then serves all clusters."""

import functools
from typing import Any

import numpy as np

from nearfield._algorithms.records import Records
from nearfield._algorithms.rules import Rule
from nearfield._inputs.tables import dense
from nearfield._runtime import threads
from nearfield._runtime.compiler import Kernel, Native, array_type, kernel
from nearfield._types import Array

_TIE = 1e-11  # sums of weights this close, relatively, are equal: a common factor must not break a tie


def _median_rows(order: Native, is_new: Native, labels: Native, weights: Native, tally: Native, rows: Native) -> None:
    """For each cluster, the first rows at which the running weight reaches, and passes, half."""
    for row in order:
        tally[0, labels[row]] += weights[row] / 2
    for row in order:
        cluster = labels[row]
        tally[1, cluster] += weights[row]
        if rows[1, cluster] < 0 and weights[row] > 0 and tally[1, cluster] >= tally[0, cluster] * (1 - _TIE):
            if rows[0, cluster] < 0:
                rows[0, cluster] = row
            if tally[1, cluster] > tally[0, cluster] * (1 + _TIE):
                rows[1, cluster] = row


def _mode_rows(order: Native, is_new: Native, labels: Native, weights: Native, tally: Native, rows: Native) -> None:
    """For each cluster, a row with its heaviest value; the lowest value among equals."""
    value = 0
    for at in range(len(order)):
        row, value = order[at], value + is_new[at]
        cluster = labels[row]
        tally[1, cluster] = weights[row] + (tally[1, cluster] if tally[2, cluster] == value else 0)
        tally[2, cluster] = value
        if tally[1, cluster] > tally[0, cluster] * (1 + _TIE):
            tally[0, cluster], rows[0, cluster], rows[1, cluster] = tally[1, cluster], row, row


@functools.cache
def _kernel(is_mode: bool, label: np.dtype[Any]) -> Kernel:
    index, real = np.dtype(np.intp), np.dtype(np.float64)
    inputs = [array_type(np.dtype(kind), 1) for kind in (np.uint32, bool, f"u{label.itemsize}", real)]
    return kernel(
        _mode_rows if is_mode else _median_rows,
        (*inputs, array_type(real, writable=True), array_type(index, writable=True)),
    )


class Medians(Rule):
    """The rule that takes the median of each column, or the mode where `is_mode`. Missing cells are skipped."""

    def __init__(self, records: Records, is_mode: Array) -> None:
        self.weights, self._is_mode = records.relative_weights(), is_mode
        self._takes_a_cell = is_mode | records.measure.geometry.whole_steps
        self._cells = dense(records.table[:])
        self._parallel = self._cells.size > 50_000
        self._sorted = threads.run(self._sort, range(len(is_mode)), self._parallel)

    def _sort(self, column: int) -> tuple[Array, Array]:
        cells = np.ascontiguousarray(self._cells[:, column])
        order = cells.argsort()[: np.count_nonzero(cells == cells)]
        return order.astype(np.uint32), np.append(True, cells[order[1:]] != cells[order[:-1]])

    def centers(self, sums: Array, labels: Array, old: Array) -> Array:
        centers = old.copy()

        def update(column: int) -> None:
            rows = np.full((2, len(old)), -1)
            find = _kernel(bool(self._is_mode[column]), labels.dtype)
            find(*self._sorted[column], labels, self.weights, np.zeros((3, len(old))), rows)
            low, high = self._cells[rows[:, rows[0] >= 0], column].astype(old.dtype)
            centers[rows[0] >= 0, column] = low if self._takes_a_cell[column] else low / 2 + high / 2

        threads.run(update, range(old.shape[1]), self._parallel)
        return centers
