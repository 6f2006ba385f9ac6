"""Any measure on sparse rows, by making them dense a block at a time."""

from typing import Any

from nearfield._engine.measure import Array, Measure, Rows, Table
from nearfield._engine.tuning import RESIDENT_BYTES


class Densified(Measure):
    def __init__(self, inner: Measure, columns: int) -> None:
        super().__init__(inner.dtype, columns)
        self.inner, self.symmetric, self.undefined = inner, inner.symmetric, inner.undefined
        self.pair_ns = inner.pair_ns
        self._height = max(1, RESIDENT_BYTES // 8 // max(8 * columns, 1))

    def rows(self, block: Any, packed: bool = False) -> Rows:
        return block

    def temporary_bytes(self, table: Table) -> int:
        return 0

    def _blocks(self, rows: Rows) -> Any:
        for start in range(0, rows.shape[0], self._height):
            block = rows[start : start + self._height]
            yield (
                slice(start, start + self._height),
                self.inner.rows(block.toarray() if hasattr(block, "toarray") else block),
            )

    def fill(self, records: Rows, others: Rows, out: Array) -> int:
        flag = 0
        for columns, other_rows in self._blocks(others):
            for lines, rows in self._blocks(records):
                flag |= self.inner.fill(rows, other_rows, out[lines, columns])
        return flag

    def zip(self, records: Rows, others: Rows, out: Array) -> None:
        for (lines, rows), (_, other_rows) in zip(self._blocks(records), self._blocks(others), strict=True):
            self.inner.zip(rows, other_rows, out[lines])
