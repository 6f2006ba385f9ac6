"""Measures for sparse tables: the sparse kernels where the formula allows, and else dense blocks."""

import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from nearfield._engine.formula import Formula
from nearfield._engine.measure import Measure
from nearfield._engine.packing import as_rows
from nearfield._engine.preparation import Preparation
from nearfield._engine.scratch import aligned_zeros
from nearfield._engine.sparse import INDEX, REAL, STORED, sparse_fill_kernel, sparse_pairs_kernel, summary_kernel
from nearfield._engine.tiled import Tiled
from nearfield._runtime import tuning
from nearfield._runtime.memory import require_room
from nearfield._runtime.once import imported
from nearfield._types import Array, Rows, Table

_SPARSE_INSTEAD = "Use fewer columns, or a metric that takes sparse rows."


class Densified(Measure):
    """Any measure on sparse rows, made dense a block at a time."""

    def __init__(self, inner: Measure, columns: int) -> None:
        super().__init__(inner.dtype, columns)
        self.pair_ns, self.parallel = inner.pair_ns, inner.parallel
        self.symmetric, self.undefined, self.skips_missing = inner.symmetric, inner.undefined, inner.skips_missing
        self.geometry, self.for_dense, self.signed_name = inner.geometry, inner, inner.signed_name
        self.fills_missing = inner.fills_missing
        self._height = max(1, tuning.RESIDENT_BYTES // 8 // max(8 * columns, 1))

    def rows(self, block: Any, packed: bool = False) -> Rows:
        return block

    def temporary_bytes(self, table: Table) -> int:
        return 0

    def _blocks(self, rows: Rows) -> Iterator[tuple[slice, Rows]]:
        for start in range(0, rows.shape[0], self._height):
            lines = slice(start, start + self._height)
            require_room(8 * rows[lines].shape[0] * rows.shape[1], "dense rows", _SPARSE_INSTEAD)
            yield lines, self.for_dense.rows(rows[lines] if isinstance(rows, np.ndarray) else rows[lines].toarray())

    def fill(self, records: Rows, others: Rows, out: Array) -> int:
        flag = 0
        for columns, other_rows in self._blocks(others):
            for lines, rows in self._blocks(records):
                flag |= self.for_dense.fill(rows, other_rows, out[lines, columns])
        return flag

    def zip(self, records: Rows, others: Rows, out: Array) -> None:
        for (lines, rows), (_, other_rows) in zip(self._blocks(records), self._blocks(others), strict=True):
            self.for_dense.zip(rows, other_rows, out[lines])


class SparseRows:
    """Prepared rows, each as its values, any extra, and their columns. A dense block lists every column."""

    def __init__(self, arrays: tuple[Array, ...], columns: int, block: Any) -> None:
        self.arrays, self.shape = arrays, (arrays[-1].shape[1], columns)
        self.longest = int(arrays[-1][STORED].max(initial=0))
        self._block, self._lock = block, threading.Lock()
        self._by_column: tuple[Array | None, tuple[Array, ...]] | None = None

    def __getitem__(self, rows: slice) -> "SparseRows":
        """Rows that can serve as records only."""
        values, starts, columns, column_starts, summaries = self.arrays
        return SparseRows((values, starts[rows], columns, column_starts[rows], summaries[:, rows]), self.shape[1], None)

    def by_column(self) -> tuple[Array | None, tuple[Array, ...]]:
        """The columns in use, if only those are numbered, and the rows' cells sorted by column."""
        with self._lock:
            if self._by_column is None:
                self._by_column = self._transposed()
            return self._by_column

    def _transposed(self) -> tuple[Array | None, tuple[Array, ...]]:
        csr_array = imported("scipy.sparse").csr_array
        (count, width), (values, starts, columns, _, summaries) = self.shape, self.arrays
        if isinstance(self._block, np.ndarray):
            table = as_rows(values.reshape(count, -1)[:, :width].T, REAL)
            return None, (columns, np.ascontiguousarray(table), columns, np.empty(0, np.int32), values)
        if len(values) > len(columns):
            values = np.delete(values, starts + summaries[STORED].astype(INDEX))
        used = None
        if width > 4 * len(columns):  # as for hashed features: the width must not set the memory
            used, columns = np.unique(columns, return_inverse=True)
            width = len(used) + 1
        lists = csr_array((values, columns, self._block.indptr), shape=(count, width)).tocsc()
        is_full = np.diff(lists.indptr) > tuning.FULL_COLUMN * count
        slots = np.where(is_full, is_full.cumsum() - 1, -1).astype(INDEX)
        table = lists[:, is_full].T.toarray(order="C")
        return used, (slots, table, lists.indptr.astype(INDEX), lists.indices.astype(np.int32), lists.data)


class Sparse(Measure):
    symmetric = False  # it is, but swapping the sides would sort the larger one by column

    def __init__(self, inner: Tiled, formula: Formula, preparation: Preparation | None, stored: float) -> None:
        super().__init__(inner.dtype, int(stored), formula.cost)
        self.formula, self.undefined, self.parameters = formula, inner.undefined, inner.parameters.astype(REAL)
        self._summarise, self._prepares = summary_kernel(formula, preparation), preparation is not None
        self.geometry, self.for_dense, self.signed_name = inner.geometry, inner, inner.signed_name
        self.pair_ns += 1
        self.row_ns = 8 * stored

    def temporary_bytes(self, table: Table) -> int:
        return 0

    def rows(self, block: Any, packed: bool = False) -> SparseRows:
        count, width = block.shape
        if isinstance(block, np.ndarray):
            cells, bounds = np.ascontiguousarray(block, REAL).ravel(), np.arange(count + 1) * width
            columns, column_starts = np.arange(width), np.zeros(count, INDEX)
        else:
            cells, bounds = np.ascontiguousarray(block.data[: block.nnz], REAL), block.indptr.astype(INDEX)
            columns, column_starts = np.ascontiguousarray(block.indices[: block.nnz], INDEX), bounds[:-1]
        values = np.empty(len(cells) + self.formula.extras * count) if self._prepares else cells
        summaries = np.empty((3, count))
        self._summarise(self.parameters, cells, bounds, values, summaries)
        starts = bounds[:-1] + self.formula.extras * np.arange(count)
        return SparseRows((values, starts, columns, column_starts, summaries), width, block)

    def fill(self, records: SparseRows, others: SparseRows, out: Array) -> int:
        if not out.size:
            return 0
        (used, by_column), keys, count = others.by_column(), records.arrays[2], others.shape[0]
        if used is not None:
            places = np.searchsorted(used, keys)
            keys = np.where(np.append(used, -1)[places] == keys, places, len(used))
        scratch = (
            aligned_zeros(1, count + tuning.REGISTER_BYTES)[0],
            np.empty(count, INDEX),
            self._unions(records, others),
        )
        kernel = sparse_fill_kernel(self.formula, self.dtype)
        return kernel(self.parameters, records.arrays, keys, others.arrays, by_column, out, *scratch)

    def zip(self, records: SparseRows, others: SparseRows, out: Array) -> None:
        kernel = sparse_pairs_kernel(self.formula, self.dtype)
        kernel(self.parameters, records.arrays, others.arrays, out, self._unions(records, others))

    @staticmethod
    def _unions(records: SparseRows, others: SparseRows) -> Array:
        return np.empty((2, records.longest + others.longest + 1))


def for_tables(measure: Measure, records: Table, others: Table) -> Measure:
    """The form of a measure that takes these tables: adapted to their values, and to sparse rows."""
    measure, columns = measure.against(records, others), records.shape[1]
    if not (hasattr(records, "nnz") or hasattr(others, "nnz")):
        return measure
    if not (isinstance(measure, Tiled) and measure.sparse) or columns <= tuning.NARROW_SPARSE_COLUMNS:
        return Densified(measure, columns)
    stored = min(table.nnz / max(table.shape[0], 1) for table in (records, others) if hasattr(table, "nnz"))
    return Sparse(measure, *measure.sparse, stored)
