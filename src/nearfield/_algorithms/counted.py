"""A record of weight 0 is taken out before a fit and only labelled after it, so no step needs a case for it."""

import contextlib
from typing import Any

import numpy as np

from nearfield._algorithms.records import Records
from nearfield._inputs.chunked import renumbered
from nearfield._inputs.numbers import Lazy
from nearfield._inputs.tables import file_span, take_rows
from nearfield._types import Array, Table


class _Picked(Lazy):
    """Some rows of a table, gathered a block at a time, as a copy of a memory map might not fit."""

    def __init__(self, table: Table, rows: Array) -> None:
        self._table, self._rows = table, rows
        self.shape, self.dtype = (len(rows), *table.shape[1:]), table.dtype

    def __getitem__(self, rows: Any) -> Array:
        return take_rows(self._table, self._rows[rows])


class Counted:
    """`records` are those of `whole` that have weight. Weightless copies of the last one make up `least`."""

    def __init__(self, whole: Records, least: int = 1) -> None:
        self.whole = self.records = whole
        self._rows: Array | None = None
        if whole.weights.strides[0] and not whole.weights.all():
            rows = np.flatnonzero(whole.weights)
            padding = 0, max(least - len(rows), 0)
            self._rows, weights = np.pad(rows, padding, "edge"), np.pad(whole.weights[rows], padding)
            pick = _Picked if isinstance(whole.table, np.ndarray) else take_rows
            self.records = Records(pick(whole.table, self._rows), whole.measure, weights)
            if file_span(whole.table):  # it streams, as the whole would
                self.records.keeps_rows = False

    def in_whole(self, rows: Any) -> Any:
        """The rows of `whole` that these rows of `records` are."""
        return rows if self._rows is None else self._rows[rows]

    def in_records(self, rows: Array) -> Array:
        """The reverse, for those of the rows that have weight."""
        return rows if self._rows is None else self._rows.searchsorted(rows[self.whole.weights[rows] > 0])

    def naming_rows(self) -> contextlib.AbstractContextManager[None]:
        """Within it, an error names a row of `whole`."""
        return renumbered(X=self.in_whole)

    def labels(self, own: Array, centers: Table) -> Array:
        """The labels of `whole`, where `own` are those of `records`."""
        if self._rows is None:
            return own
        labels = np.empty(self.whole.count, np.intp)
        self.whole.for_centers.over_nearest(centers, lambda block, nearest, _: np.copyto(labels[block], nearest))
        return labels
