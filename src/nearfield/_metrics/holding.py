"""A table that is held for later queries: its own copy of the rows, and binding each query to them."""

import copy
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from nearfield._engine.measure import Measure
from nearfield._engine.sparse_measure import for_tables
from nearfield._inputs.frames import Frame
from nearfield._inputs.labels import Elements
from nearfield._inputs.mixed import Mixed, is_all_numbers
from nearfield._inputs.numbers import exceeds_float64, may_exceed_float64
from nearfield._inputs.tables import (
    Sets,
    Words,
    buffers_of,
    file_span,
    is_sparse,
    match_columns,
    read,
    require_same_width,
    single_record,
)
from nearfield._metrics.base import Purpose
from nearfield._metrics.binding import bind, measure_for
from nearfield._metrics.registry import resolve
from nearfield._runtime import threads
from nearfield._runtime.blocks import row_blocks
from nearfield._runtime.memory import allocate, fits_in_memory, free_memory
from nearfield._runtime.tuning import READ_NS
from nearfield._search.searched import Kept, Searched
from nearfield._types import Array, Table

_SHARE_OF_ROWS, _ROW_BYTES = 1.5, 32  # what may be derived from the rows, beside the rows themselves
_NAMES = "X", "Y"


def _own_copy(table: Table) -> Table:
    """Numbers in C order. A memory map is referred to."""
    if is_sparse(table) or file_span(table):
        return table.copy() if is_sparse(table) else np.asarray(table)
    rows = allocate(table.shape, table.dtype.newbyteorder("="), "Pass a memory map, which is not copied.")
    blocks = row_blocks(len(rows), 4 * rows[:1].nbytes * READ_NS, rows[:1].nbytes // 4)
    threads.run(lambda block: np.copyto(rows[block], table[block]), blocks)
    return rows


def _whole_bytes(arrays: Sequence[Array]) -> int:
    """Of the memory that these arrays lie in, each piece once."""
    owners = {}
    for array in arrays:
        while isinstance(array.base, np.ndarray):
            array = array.base
        owners[id(array)] = array.nbytes
    return sum(owners.values())


class Held:
    """The metric has nothing left to learn. Threads may share it: all it ever adds is for another kind of query."""

    def __init__(self, rows: Any, metric: Any, params: dict[str, Any], names: Sequence[Hashable] | None = None) -> None:
        self.metric, self.params, self._resolved = metric, params, resolve(metric, params)
        (given,), self.names, _ = match_columns([read(rows, "Y")], names or self._resolved.column_names)
        table, _, measure = bind((given,), ("Y",), metric, params, Purpose.RANK, adapted=False)
        self._kind = type(given) if isinstance(given, Sets | Words) else None
        self._given: Any = None
        """The rows as they came, unless they are just the numbers of the table."""
        self._elements = Elements() if self._kind is Sets and is_sparse(table) else None
        if self._kind or table.dtype.kind not in "biuf" or not is_all_numbers(table):
            whole = list(given) if self._kind else given.native if isinstance(given, Frame) else given
            self._given = whole.copy() if isinstance(whole, np.ndarray) else copy.deepcopy(whole)
            (given,), _, _ = match_columns([read(self._given, "Y")], self.names)
            table = (
                self._elements.learned(given) if self._elements is not None else self._resolved._read([given], ["Y"])[0]
            )
        else:
            table = _own_copy(table)
        self.table, self.count, self._columns = table, int(table.shape[0]), int(table.shape[1])
        size = _whole_bytes(self._buffers()) if not isinstance(table, np.ndarray) else table.nbytes
        self._room = _SHARE_OF_ROWS * size + _ROW_BYTES * self.count
        self._room = self._room if fits_in_memory(2 * self._room) else free_memory() / 2
        self._by_measure: dict[Hashable, Kept | Measure] = {}
        self._by_records: dict[Hashable, Kept | Measure] = {}
        self._by_dtype: dict[np.dtype[Any], Kept] = {}
        measure = self._measure(table, Purpose.RANK, None)
        self._first = Kept.of(table, measure, self._room, owns=self._given is None and not file_span(table))
        self.table, self.allows_missing = self._first.table if self._first else table, measure.allows_missing
        self._by_measure[self._identity(measure, Purpose.RANK)] = self._first or measure

    def _buffers(self) -> list[Array]:
        table = self.table
        return [table.data, table.indices, table.indptr] if is_sparse(table) else list(buffers_of(table))

    @property
    def nbytes(self) -> int:
        kept = [each for each in list(self._by_measure.values()) if isinstance(each, Kept)]
        return _whole_bytes([*self._buffers(), *(array for each in kept for array in each.arrays())])

    def rows(self) -> Any:
        """In a form that gives the same again."""
        return self._given if self._given is not None else self.table if is_sparse(self.table) else self.table[:]

    def _measure(self, records: Table, purpose: Purpose, result: Any) -> Measure:
        measure = measure_for([records, self.table], self._resolved, self.params, purpose, result)
        return for_tables(measure, records, self.table)

    @staticmethod
    def _identity(measure: Measure, purpose: Purpose) -> tuple[Any, ...]:
        """Measures that agree in this have the same working rows, and give the same results."""
        inner = measure.for_dense
        return purpose, type(measure), measure.dtype, inner.columns, getattr(inner, "formula", None)

    def _searched(self, records: Table, purpose: Purpose, result: Any) -> Searched:
        is_long = records.dtype.kind in "iuf" and exceeds_float64(records)
        key = records.dtype, type(records).__name__, is_long, purpose, result
        if (found := self._by_records.get(key)) is None:
            measure = self._measure(records, purpose, result)
            if (found := self._by_measure.get(identity := self._identity(measure, purpose))) is None:
                found = self._by_measure[identity] = self._kept(measure, purpose) or measure
            self._by_records[key] = found
        return found if isinstance(found, Kept) else Searched(self.table, found)

    def _kept(self, measure: Measure, purpose: Purpose) -> Kept | None:
        first = self._first
        if purpose is Purpose.RANK and first and first.measure.dtype != measure.dtype:
            same_formula = getattr(first.measure, "formula", None) == getattr(measure, "formula", None)
            if same_formula and (shared := first.under(measure)):
                return shared
        left = self._room * (1 + 1 / _SHARE_OF_ROWS) - _ROW_BYTES * self.count / _SHARE_OF_ROWS - self.nbytes
        return Kept.of(self.table, measure, left, searches=purpose is Purpose.RANK)

    def _encoded(self, given: Any) -> Table | None:
        """The records in the table's own codes; None if the two need encoding together."""
        if (type(given) if isinstance(given, Sets | Words) else None) is not self._kind:
            return None
        if self._elements is not None:
            return self._elements.encoded(given)
        if isinstance(self.table, Mixed):
            try:
                return self._resolved._read_like([given], ["X"], self.table.codings)[0]
            except TypeError:  # text where the table has numbers
                return None
        (records,) = self._resolved._read([given], ["X"])
        return records if is_all_numbers(records) else None

    def bind(self, X: Any, purpose: Purpose = Purpose.RANK, result: Any = None) -> tuple[Table, Searched, bool]:
        """The records, the rows to search, and whether `X` was one record. None stands for the rows themselves."""
        is_plain = type(X) is np.ndarray and purpose is Purpose.RANK and 0 < X.ndim < 3 and X.shape[-1] == self._columns
        if is_plain and (kept := self._by_dtype.get(X.dtype)):  # nothing is left to check
            return X[None] if X.ndim == 1 else X, kept, X.ndim == 1
        if X is None:
            return self.table, self._searched(self.table, purpose, result), False
        one = single_record(X, "X", by_label=self.names is not None, as_cells=self._kind is None)
        (given,), _, _ = match_columns([read(X if one is None else one, "X")], self.names)
        if (records := self._encoded(given)) is None:
            (others,), _, _ = match_columns([read(self.rows(), "Y")], self.names)
            records, table, measure = bind((given, others), _NAMES, self.metric, self.params, purpose, result)
            return records, Searched(table, measure), one is not None
        require_same_width([records, self.table], _NAMES)
        searched = self._searched(records, purpose, result)
        if (
            is_plain
            and isinstance(searched, Kept)
            and records is given
            and X.dtype.kind in "biuf"
            and not may_exceed_float64(X.dtype)
        ):
            self._by_dtype[X.dtype] = searched
        return records, searched, one is not None
