"""Tables of numbers: missing cells as NaN, the working dtype, and integers too long for a float64."""

import copy
import functools
import math
import numbers
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from nearfield._codegen.staging import data
from nearfield._runtime.compiler import Kernel, Native, array_type, kernel
from nearfield._runtime.memory import allocate
from nearfield._runtime.tuning import BLOCK_BYTES
from nearfield._types import Array, Table

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_EXACT_INTEGERS = 1 << 53
_NOT_REAL = complex | np.complexfloating | np.timedelta64  # NumPy counts a duration as an integer


def is_missing(cell: Any) -> bool:
    """None, NaN, NaT, pandas' NA or a masked cell."""
    if cell is None or cell is np.ma.masked:
        return True
    differs = cell != cell
    return bool(differs) if isinstance(differs, bool | np.bool_) else differs is cell


def with_gaps(values: Array, is_gap: Array) -> Array:
    """The values in the rows that are not gaps. The gaps hold NaN, in a dtype that rounds nothing, or else None."""
    if not is_gap.any():
        return values
    is_real = values.dtype.kind in "biuf"
    shape, dtype = (len(is_gap), *values.shape[1:]), common_dtype([values], with_nan=True) if is_real else object
    spread = np.full(shape, np.nan if is_real else None, dtype)
    spread[~is_gap] = values
    return spread


def _is_long_integer(cell: Any) -> bool:
    return isinstance(cell, int | np.integer) and abs(int(cell)) > _EXACT_INTEGERS


def real_array(values: Array, name: str) -> Array:
    """`values` if they are real numbers; objects are converted, with NaN for the missing."""
    if values.dtype.kind in "biuf":
        return values
    if values.dtype.kind == "O":
        cells = [math.nan if is_missing(cell) else cell for cell in values.flat]
        stray = next(
            (cell for cell in cells if not isinstance(cell, numbers.Number | np.bool_) or isinstance(cell, _NOT_REAL)),
            None,
        )
        if stray is None:
            plain = np.array(cells)
            if plain.dtype.kind == "O" or (plain.dtype.kind == "f" and any(map(_is_long_integer, cells))):
                plain = np.array(cells, np.longdouble)
            return plain.reshape(values.shape)
        held = f"{stray!r}"
    else:
        held = {"c": "complex numbers", "M": "dates", "m": "durations", "V": "records with fields"}.get(
            values.dtype.kind, "text"
        )
    raise TypeError(
        f"{name} must hold real numbers, but holds {held}. For a table that mixes numbers with categories or dates, "
        "use metric='mixed' or 'gower'; for categories alone, 'hamming'."
    )


def _is_long(values: Array) -> Native:
    """Whether a 64-bit integer of this contiguous array is beyond what a float64 holds exactly."""
    cells, found = data(values), False
    for at in range(len(values)):
        found |= (cells[at] > _EXACT_INTEGERS) | (cells[at] < -_EXACT_INTEGERS)
    return found


@functools.cache
def _is_long_kernel() -> Kernel:
    return kernel(_is_long, (array_type(np.dtype(np.int64), 1),))


def may_exceed_float64(dtype: np.dtype[Any]) -> bool:
    return dtype.itemsize > 8 or (dtype.itemsize == 8 and dtype.kind != "f")


def exceeds_float64(table: Table) -> bool:
    """Whether converting `table` to float64 could round a cell."""
    if not may_exceed_float64(table.dtype):
        return False
    if table.dtype.kind == "f":
        return True
    table = table.data if hasattr(table, "nnz") else table
    if type(table) is np.ndarray and table.dtype == np.int64 and table.flags.forc and table.flags.aligned:
        return bool(_is_long_kernel()(table.ravel("K")))
    return any(map_blocks(_has_long_integers, [table]))


def _has_long_integers(block: Array, weights: None) -> bool:
    return bool(block.size) and max(-int(block.min()), int(block.max())) > _EXACT_INTEGERS


def map_blocks(function: Callable[..., Any], tables: Sequence[Table], weights: Any = None) -> Iterator[Any]:
    """`function(block, its weights or None)` over the tables' rows, in blocks whose edges depend on the width alone."""
    for table in tables:
        size = max(BLOCK_BYTES // (8 * math.prod(table.shape[1:]) or 1), 1)
        if hasattr(table, "map_blocks"):
            yield from table.map_blocks(function, size, weights)
        else:
            for start in range(0, table.shape[0], size):
                yield function(table[start : start + size], None if weights is None else weights[start : start + size])


def exact_dtype(tables: Sequence[Table]) -> np.dtype[Any]:
    """The float type in which to subtract these tables' cells."""
    return np.dtype(np.longdouble) if any(map(exceeds_float64, tables)) else FLOAT64


def split_rows(block: Array) -> Array:
    """Each cell as the nearest float64 and the remainder, side by side."""
    rows = np.zeros((*block.shape, 2))
    with np.errstate(over="ignore", invalid="ignore"):
        rows[..., 0] = high = block.astype(np.float64)
        if block.dtype.kind == "f":
            rows[..., 1] = np.where(np.isfinite(high), block - high, 0)
        elif block.itemsize == 8:
            rows[..., 1] = ((block >> 32) * 2.0**32 - high) + (block & 0xFFFFFFFF)
    return rows.reshape(len(block), 2 * block.shape[1])


def common_dtype(parts: Sequence[Array], with_nan: bool = False) -> np.dtype[Any]:
    """A dtype that holds every part exactly, and NaN too if asked."""
    dtype = np.result_type(*{part.dtype for part in parts}) if parts else FLOAT64
    if dtype.kind != "f" and not with_nan:
        return dtype
    if any(map(exceeds_float64, parts)):
        return np.dtype(np.longdouble)
    return dtype if dtype.kind == "f" else FLOAT64


def working_dtype(records: Table, others: Table, result: np.dtype[Any] | None) -> np.dtype[Any]:
    """float32 if both tables hold it or float16, or fit it and `result` asks for it; otherwise float64."""
    if result is None:
        narrow = all(table.dtype.kind == "f" and table.dtype.itemsize <= 4 for table in (records, others))
    else:
        narrow = result == FLOAT32 and all(np.can_cast(table.dtype, FLOAT32) for table in (records, others))
    return FLOAT32 if narrow else FLOAT64


class Lazy:
    """A table of numbers whose blocks are made on demand."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __getitem__(self, rows: Any) -> Array:
        raise NotImplementedError


class Masked(Lazy):
    """A masked array whose blocks come with NaN in the masked cells."""

    def __init__(self, array: Any) -> None:
        self.array, self.shape = array, array.shape
        self.dtype = common_dtype([array.data], with_nan=True)

    def __getitem__(self, rows: Any) -> Array:
        block = self.array[rows]
        cells = allocate(block.shape, self.dtype)
        cells[:], cells[block.mask] = block.data, np.nan
        return cells


class Columns(Lazy):
    """Separate columns whose blocks come side by side."""

    def __init__(self, columns: Sequence[Array], count: int) -> None:
        self.columns, self.shape, self.dtype = columns, (count, len(columns)), common_dtype(columns)

    def __getitem__(self, rows: Any) -> Array:
        block = allocate((len(self.columns), len(range(self.shape[0])[rows])), self.dtype)
        for target, column in zip(block, self.columns, strict=True):
            target[:] = column[rows]
        return block.T

    def taken(self, rows: Array) -> Table:
        """Some rows, with all else that it knows of its columns."""
        same = copy.copy(self)
        same.columns, same.shape = [column[rows] for column in self.columns], (len(rows), self.shape[1])
        return same
