"""For formulas that would swallow a NaN: rows with one more column, which is NaN if any cell is unusable."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nearfield._engine.lanes import advance, data, staged, step
from nearfield._engine.measure import Array
from nearfield._engine.packing import as_rows
from nearfield._engine.staging import Cell, Pointer, along_row
from nearfield._engine.symbolic import Value, constant, lane_bits, where
from nearfield._metrics.base import Purpose, Setting
from nearfield._metrics.boolean import unusable
from nearfield._runtime.compiler import Kernel, Native, array_type, kernel


@functools.cache
def _marking_kernel(dtype: np.dtype[Any], ranking: bool) -> Kernel:
    @staged
    def mark_row(row: Pointer, width: Value, out: Pointer) -> None:
        bad = Cell(0)

        def copy(at: Value, valid: Value | None) -> None:
            cells = (row + at).load(row.register_lanes, valid)
            (out + at).store(cells, valid)
            bad.value = bad.value | lane_bits(unusable(cells, ranking))

        along_row(width, row.register_lanes, copy)
        (out + width).store(where(bad.value == 0, constant(0, out.element), math.nan))

    def mark(rows: Native, out: Native) -> None:
        for i in range(len(rows)):
            mark_row(advance(data(rows), i * step(rows)), rows.shape[1], advance(data(out), i * step(out)))

    return kernel(mark, (array_type(dtype), array_type(dtype, writable=True)), ranking)


def marker(setting: Setting) -> Callable[[Array], Array]:
    """The preparation for a formula with one extra, which adds `given.x[0] + given.y[0]` to its result."""
    dtype, mark = setting.dtype, _marking_kernel(setting.dtype, setting.purpose is Purpose.RANK)

    def prepare(block: Array) -> Array:
        rows = np.empty((len(block), block.shape[1] + 1), dtype)
        mark(as_rows(block, dtype), rows)
        return rows

    return prepare
