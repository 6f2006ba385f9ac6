"""Weighted means of clusters, summed in float64 as offsets from the old centres so that no digits are lost."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from nearfield._algorithms.records import Records
from nearfield._algorithms.rules import Rule
from nearfield._codegen.control import Cell, Pointer, along_row, loop, when
from nearfield._codegen.elementary import positive_power
from nearfield._codegen.staging import advance, data, row_at, staged, step
from nearfield._codegen.symbolic import Value, constant, where
from nearfield._engine.packing import as_rows
from nearfield._engine.scratch import aligned_zeros
from nearfield._inputs.tables import dense, is_sparse
from nearfield._runtime import threads
from nearfield._runtime.blocks import row_blocks
from nearfield._runtime.compiler import Kernel, Native, array_type, kernel
from nearfield._runtime.tuning import PREFETCH_BYTES, REGISTER_BYTES
from nearfield._types import Array, Rows

_RUN = 64  # rows that each cluster takes in turn, while they are in L1
_REAL, _LANES = np.dtype(np.float64), REGISTER_BYTES // 8
_REALS, _LABELS = array_type(_REAL, 1), array_type(np.dtype(np.intp), 1)


def _add_rows(
    skips_missing: bool,
    lanes: int,
    rows: Any,
    weight_of: Callable[[Value], Value],
    origins: Any,
    sums: Any,
    cluster: Value,
) -> None:
    """A cluster's sums are a row of offsets, then their total weights: one for each column if cells are skipped."""
    start, row_step, count, width = rows
    origin, own, padded = origins[0] + cluster * origins[1], sums[0] + cluster * sums[1], origins[1]

    def add(at: Value, valid: Value | None) -> None:
        whole = None if lanes == _LANES else valid  # the sums are padded to single registers
        places = [own + at, own + (padded + at)][: 1 + skips_missing]
        totals, center = [Cell(place.load(lanes, whole)) for place in places], (origin + at).load(lanes, whole)
        weights = Cell(own[padded])
        with loop(0, count) as row:
            offset, weight = (start + (row * row_step + at)).load(lanes, valid).wide - center, weight_of(row)
            if skips_missing:
                totals[1].value = totals[1].value + where(offset == offset, weight, 0)
                offset = where(offset == offset, offset, 0)
            totals[0].value, weights.value = totals[0].value + offset * weight, weights.value + weight
        for place, total in zip(places, totals, strict=True):
            place.store(total.value, whole)
        if not skips_missing:  # in a loop of its own, each addition would wait for the last
            with when(at == 0):
                (own + padded).store(weights.value)

    along_row(width, lanes, add)


@functools.cache
def hard_kernel(skips_missing: bool, dtype: np.dtype[Any], label: np.dtype[Any], by_moves: bool = False) -> Kernel:
    @staged
    def add_row(row: Pointer, width: Value, weight: Value, origins: Any, sums: Any, cluster: Value) -> None:
        (row + PREFETCH_BYTES // row.itemsize).prefetch()
        _add_rows(skips_missing, _LANES, (row, 0, 1, width), lambda _: weight, origins, sums, cluster)

    def add_to_own(rows: Native, weights: Native, labels: Native, origins: Native, sums: Native) -> None:
        from_origins, to_sums = (data(origins), step(origins)), (data(sums), step(sums))
        for i in range(len(rows)):
            row = row_at(rows, i)
            add_row(row, rows.shape[1], weights[i], from_origins, to_sums, np.intp(labels[i]))

    def transfer(rows: Native, weights: Native, labels: Native, origins: Native, sums: Native, moves: Native) -> None:
        from_origins, to_sums = (data(origins), step(origins)), (data(sums), step(sums))
        for at in range(len(moves)):
            i, former = np.intp(moves[at, 0]), moves[at, 1]
            for cluster, weight in ((former, -weights[i]), (labels[i], weights[i])):
                row = row_at(rows, i)
                add_row(row, rows.shape[1], weight, from_origins, to_sums, np.intp(cluster))

    arguments = array_type(dtype), _REALS, array_type(label, 1), array_type(_REAL), array_type(_REAL)
    if by_moves:
        return kernel(transfer, (*arguments, array_type(label)))
    return kernel(add_to_own, arguments)


@functools.cache
def soft_kernel(skips_missing: bool, dtype: np.dtype[Any]) -> Kernel:
    @staged
    def raise_to(shares: Pointer, count: Value, m: Value) -> None:
        lanes = shares.register_lanes

        def apply(power: Any) -> None:
            along_row(
                count, lanes, lambda at, valid: (shares + at).store(power((shares + at).load(lanes, valid)), valid)
            )

        with when(m == 2):
            apply(lambda share: share * share)
        with when(m != 2):
            apply(lambda share: positive_power(share, (constant(0, share.element, lanes) + m)))

    @staged
    def add_rows(rows: Any, weights: Pointer, shares: Pointer, count: Value, origins: Any, sums: Any) -> None:
        with loop(0, count) as cluster:

            def weight_of(row: Value) -> Any:
                return (weights[row] * shares[row * count + cluster].wide).rounded

            _add_rows(skips_missing, 4 * _LANES, rows, weight_of, origins, sums, cluster)

    def add_to_all(rows: Native, weights: Native, shares: Native, m: float, origins: Native, sums: Native) -> None:
        raise_to(data(shares), shares.size, m)
        from_origins, to_sums = (data(origins), step(origins)), (data(sums), step(sums))
        for i in range(0, len(rows), _RUN):
            run = row_at(rows, i), step(rows), min(_RUN, len(rows) - i), rows.shape[1]
            add_rows(
                run, advance(data(weights), i), advance(data(shares), i * len(sums)), len(sums), from_origins, to_sums
            )

    rows, reals = array_type(dtype), array_type(_REAL)
    return kernel(add_to_all, (rows, _REALS, rows, types.float64, reals, reals))


def _add_stored(cells: Native, columns: Native, bounds: Native, shares: Native, members: Native, mean: Native) -> None:
    for row in members:
        for at in range(bounds[row], bounds[row + 1]):
            mean[np.uintp(columns[np.uintp(at)])] += cells[np.uintp(at)] * shares[row]


@functools.cache
def _sparse_kernel(dtype: np.dtype[Any], index: np.dtype[Any]) -> Kernel:
    stored = array_type(dtype, 1), array_type(index, 1), _LABELS
    return kernel(_add_stored, (*stored, _REALS, _LABELS, array_type(_REAL, 1, writable=True)))


class Means(Rule):
    _more_sums = 0

    def __init__(self, records: Records, columns: int) -> None:
        self.records, self.measure, self.columns, self.width = records, records.measure, int(columns), int(columns)
        """`width` is that of a centre."""
        self._of_places = self.measure.geometry.center == "place"
        self.columns += self._of_places
        self._padded = -(-self.columns // _LANES) * _LANES
        self._own_sums = self._padded + (self._padded if self.measure.skips_missing else _LANES)
        self.by_direction = self.measure.geometry.center == "direction" or self._of_places
        self.are_of_rows = (self.by_direction or self.measure.is_plain) and not is_sparse(records.table)
        """Whether what is averaged is the start of each working row."""

    def averaged(self, block: slice, rows: Rows | None = None) -> Array:
        """The rows whose mean is the centre: as given, or the unit rows."""
        if self.are_of_rows:
            return (self.records.rows(block) if rows is None else rows)[:, : self.columns]
        given = dense(self.records.table[block])
        return (
            self.measure.for_dense.rows(given)[:, : self.columns]
            if self.by_direction
            else as_rows(given, self.measure.dtype)
        )

    def points(self, block: slice) -> Array:
        """Rows of a centre's width, whose mean is the centre."""
        return self.averaged(block) * self.measure.geometry.unweighting

    def _pieces(self, block: slice) -> list[slice]:
        """A block of sparse rows is cut by its stored cells, so it is made dense only a piece at a time."""
        if not is_sparse(self.records.table):
            return [block]
        pieces = row_blocks(block.stop - block.start, 0, self.columns * _REAL.itemsize)
        return [slice(block.start + piece.start, block.start + piece.stop) for piece in pieces]

    def origins(self, centers: Array) -> Array:
        origins = aligned_zeros(len(centers), self._padded)
        if not self.by_direction:
            origins[:, : self.columns] = np.nan_to_num(centers) if self.measure.skips_missing else centers
        return origins

    def empty_sums(self, origins: Array) -> Array:
        return aligned_zeros(len(origins), self._own_sums + -(-self._more_sums // _LANES) * _LANES)

    def partial(self, block: slice, labels: Array, origins: Array, rows: Rows | None = None) -> Array:
        sums, add = self.empty_sums(origins), hard_kernel(self.measure.skips_missing, self.measure.dtype, labels.dtype)
        for piece in self._pieces(block):
            add(self.averaged(piece, rows), self.records.relative_weights(piece), labels[piece], origins, sums)
        return sums

    def changes(self, block: slice, labels: Array, origins: Array, rows: Rows, moves: Array) -> Array:
        """What `partial` gains as the rows `moves[:, 0]` leave the clusters `moves[:, 1]`."""
        sums, add = self.empty_sums(origins), hard_kernel(False, self.measure.dtype, labels.dtype, True)
        for piece in self._pieces(block):
            own = moves
            if piece != block:
                first, stop = piece.start - block.start, piece.stop - block.start
                own = moves[(first <= moves[:, 0]) & (moves[:, 0] < stop)] - np.array([first, 0], moves.dtype)
            add(self.averaged(piece, rows), self.records.relative_weights(piece), labels[piece], origins, sums, own)
        return sums

    def soft_partial(self, block: slice, shares: Array, m: float, origins: Array) -> Array:
        """Each record counts for every cluster by its share to the power m. `shares` is overwritten."""
        sums, add = self.empty_sums(origins), soft_kernel(self.measure.skips_missing, self.measure.dtype)
        for piece in self._pieces(block):
            own = shares[piece.start - block.start : piece.stop - block.start]
            add(self.averaged(piece), np.ascontiguousarray(self.records.relative_weights(piece)), own, m, origins, sums)
        return sums

    def centers(self, sums: Array, labels: Array | None, old: Array) -> Array:
        if not np.isfinite(sums).all():
            raise ValueError("the sums of X's columns pass the range of float64. Scale X down.")
        totals = sums[:, self._padded :][:, : self.columns if self.measure.skips_missing else 1]
        offsets = np.divide(sums[:, : self.columns], totals, out=np.zeros((len(old), self.columns)), where=totals > 0)
        if self.by_direction:
            return self.from_directions(offsets, old)
        moved = np.where(np.isnan(old) & (totals > 0), 0, old) if self.measure.skips_missing else old
        return (moved + offsets).astype(old.dtype)

    def weights_in(self, sums: Array) -> Array:
        return sums[:, self._padded : self._own_sums].max(axis=1)

    @property
    def least_soft_weight(self) -> float:
        """Below this total, a cluster may have lost shares that matter to underflow."""
        limits = np.finfo(self.measure.dtype)
        return self.records.count * float(limits.tiny / limits.eps)

    def from_directions(self, means: Array, old: Array) -> Array:
        """Where unit rows cancel, any direction is as good as another, so the old one stays."""
        new = means * self.measure.geometry.unweighting
        if self._of_places:
            x, y, z = means.T
            new = np.column_stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)])
        return np.where(means.any(axis=1, keepdims=True), new, old).astype(old.dtype)


class SparseMeans(Rule):
    """Sums of the stored cells alone, in one pass of their own."""

    def __init__(self, means: Means, lengths: Array) -> None:
        self._means, records = means, means.records
        self.records, self.weights = records, records.relative_weights()
        self._factors, self._bounds = self.weights / lengths, records.table.indptr.astype(np.intp)
        self._cells = np.asarray(records.table.data, records.measure.dtype)

    def centers(self, sums: Array, labels: Array, old: Array) -> Array:
        table, totals, means = self.records.table, np.bincount(labels, self.weights, len(old)), np.zeros(old.shape)
        shares = self._factors / np.where(totals > 0, totals, 1)[labels]
        add = _sparse_kernel(self._cells.dtype, table.indices.dtype)
        # A cluster is one task, so its sum keeps the order of its records.
        members = np.split(labels.argsort(kind="stable"), np.bincount(labels, minlength=len(old)).cumsum()[:-1])
        arrays = self._cells, table.indices, self._bounds, shares
        threads.run(lambda at: add(*arrays, members[at], means[at]), range(len(old)), len(self._cells) > 100_000)
        if self._means.by_direction:
            return self._means.from_directions(means, old)
        means[totals == 0] = old[totals == 0]
        return means.astype(old.dtype, copy=False)
