"""A ready matrix as a measure between row numbers, so that algorithms need no case of their own for it."""

import functools
from typing import Any

import numpy as np

from nearfield._engine.lanes import advance, data, step
from nearfield._engine.measure import Array, Measure, Table
from nearfield._engine.packing import as_rows
from nearfield._runtime.compiler import Kernel, Native, array_type, kernel


def _gather(matrix: Native, rows: Native, columns: Native, out: Native) -> None:
    for i in range(len(rows)):
        source, target = advance(data(matrix), rows[i] * step(matrix)), advance(data(out), i * step(out))
        for j in range(len(columns)):
            target[j] = source[columns[j]]


@functools.cache
def _gather_kernel(dtype: np.dtype[Any]) -> Kernel:
    numbers = array_type(np.dtype(np.intp), 1)
    return kernel(_gather, (array_type(dtype), numbers, numbers, array_type(dtype, writable=True)))


def row_numbers(count: int) -> Array:
    """The table that stands for the records of a `Lookup`."""
    return np.arange(count)[:, None]


class Lookup(Measure):
    """The matrix must be finite."""

    symmetric = False

    def __init__(self, matrix: Array, dtype: np.dtype[Any]) -> None:
        super().__init__(dtype, 1)
        self.matrix, self.pair_ns = as_rows(matrix, dtype), 1.0

    def rows(self, block: Array, packed: bool = False) -> Array:
        return block

    def temporary_bytes(self, table: Table) -> int:
        return 0

    def fill(self, records: Array, others: Array, out: Array) -> int:
        _gather_kernel(self.dtype)(self.matrix, records[:, 0], others[:, 0], out)
        return 0

    def zip(self, records: Array, others: Array, out: Array) -> None:
        out[:] = self.matrix[records[:, 0], others[:, 0]]
