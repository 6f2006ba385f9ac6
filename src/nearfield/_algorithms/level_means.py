"""Means under `mixed`: those of the numbers, and each level's share, which is tallied from the records' codes."""

import functools
from typing import Any

import numpy as np

from nearfield._algorithms.means import Means
from nearfield._algorithms.records import Records
from nearfield._inputs.numbers import FLOAT64
from nearfield._inputs.tables import dense, is_sparse
from nearfield._metrics.one_hot import INDICES, OneHot, slot_of
from nearfield._runtime.compiler import Kernel, Native, array_type, kernel
from nearfield._types import Array, Rows


def _tally(codes: Native, starts: Native, weights: Native, labels: Native, tallies: Native) -> None:
    for row in range(len(codes)):
        for column in range(codes.shape[1]):
            tallies[np.uintp(labels[row]), slot_of(codes[row, column], starts, column)] += weights[row]


def _tally_shares(codes: Native, starts: Native, weights: Native, shares: Native, tallies: Native) -> None:
    for row in range(len(codes)):
        for column in range(codes.shape[1]):
            slot = slot_of(codes[row, column], starts, column)
            for cluster in range(len(tallies)):
                tallies[cluster, slot] += weights[row] * shares[row, cluster]


@functools.cache
def _kernel(dtype: np.dtype[Any], given: np.dtype[Any]) -> Kernel:
    """For labels, or for memberships if those are what is `given`."""
    is_soft = given.kind == "f"
    arguments = array_type(dtype), INDICES, array_type(FLOAT64, 1), array_type(given, 1 + is_soft)
    return kernel(_tally_shares if is_soft else _tally, (*arguments, array_type(FLOAT64, writable=True)))


class LevelMeans(Means):
    """A cluster's sums are those of `Means`, and then the weight in each slot."""

    def __init__(self, records: Records, space: OneHot) -> None:
        super().__init__(records, len(space.numbers))
        self._space, self.width, self._more_sums = space, space.width, int(space.starts[-1])

    def _rows(self, block: slice, rows: Rows | None = None) -> Array:
        if is_sparse(self.records.table):
            return self.measure.for_dense.rows(dense(self.records.table[block]))
        return self.records.rows(block) if rows is None else rows

    def averaged(self, block: slice, rows: Rows | None = None) -> Array:
        return self._rows(block, rows)[:, : self.columns]

    def points(self, block: slice) -> Array:
        return self._space.blends(dense(self.records.table[block]))

    def origins(self, centers: Array) -> Array:
        return super().origins(centers[:, : self.columns] - self._space.origin)

    def _tallies(self, sums: Array) -> Array:
        return sums[:, self._own_sums :][:, : self._more_sums]

    def _add(self, rows: Array, weights: Array, given: Array, sums: Array) -> Array:
        if self._more_sums:
            _kernel(rows.dtype, given.dtype)(
                self._space.codes(rows), self._space.starts, weights, given, self._tallies(sums)
            )
        return sums

    def partial(self, block: slice, labels: Array, origins: Array, rows: Rows | None = None) -> Array:
        rows = self.records.rows(block) if rows is None else rows
        sums = super().partial(block, labels, origins, rows)
        return self._add(rows, self.records.relative_weights(block), labels[block], sums)

    def changes(self, block: slice, labels: Array, origins: Array, rows: Rows, moves: Array) -> Array:
        sums, moved = super().changes(block, labels, origins, rows, moves), moves[:, 0]
        rows, weights = rows[moved], self.records.relative_weights(block)[moved]
        return self._add(rows, weights, labels[block][moved], self._add(rows, -weights, moves[:, 1], sums))

    def soft_partial(self, block: slice, shares: Array, m: float, origins: Array) -> Array:
        sums = super().soft_partial(block, shares, m, origins)
        return self._add(self.records.rows(block), self.records.relative_weights(block), shares, sums)

    def centers(self, sums: Array, labels: Array | None, old: Array) -> Array:
        space, totals = self._space, self.weights_in(sums)[:, None]
        numbers = super().centers(sums, labels, old[:, : self.columns])
        centers = np.hstack([numbers, self._tallies(sums) / np.where(totals > 0, totals, 1)], dtype=old.dtype)
        for column in range(len(space.coded)):
            shares = centers[:, space.slots(column)]
            if shares[:, -1].any():
                shares += shares[:, -1:] * space.mean[0, space.slots(column)]
                shares[:, -1] = 0
        centers[totals[:, 0] <= 0] = old[totals[:, 0] <= 0]
        return space.settled(centers)


def means_of(records: Records) -> Means:
    space = records.measure.geometry.one_hot
    return LevelMeans(records, space) if space else Means(records, records.table.shape[1])
