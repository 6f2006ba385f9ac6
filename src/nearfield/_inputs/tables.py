"""Telling what kind of records were passed, and matching the columns of two tables."""

import sys
from collections.abc import Hashable, Sequence, Set
from typing import Any

import numpy as np

from nearfield._inputs.columns import exact_array, stacked_vectors
from nearfield._inputs.frames import Frame, is_frame, labels_of
from nearfield._inputs.numbers import Columns, Lazy, Masked, is_missing, real_array
from nearfield._runtime.memory import TooLargeError, allocate, require_room
from nearfield._runtime.once import imported
from nearfield._types import Array, Table

_VECTOR = list, tuple, np.ndarray


class Sets(list[Set[Hashable] | None]):
    """Records that are Python sets."""


class Words(list[str | bytes | None]):
    """Records that are strings, with a character in each column."""


def is_sparse(given: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")  # not yet imported: nothing can be sparse
    return sparse is not None and bool(sparse.issparse(given))


def is_dask(given: Any) -> bool:
    """An xarray has Dask's methods even when it is in memory."""
    dask = hasattr(type(given), "__dask_graph__") and sys.modules.get("dask")
    return bool(dask and dask.is_dask_collection(given))


def as_array(given: Any, name: str) -> Any:
    if isinstance(given, np.ndarray):
        return given if np.ma.is_masked(given) else np.asarray(given)
    if hasattr(type(given), "collect"):
        raise TypeError(f"{name} is a lazy frame; call .collect() on it first")
    try:
        has_masks = isinstance(given, list | tuple) and np.ma.MaskedArray in map(type, given)
        return np.ma.array(given) if has_masks else exact_array(given)
    except TooLargeError:
        raise
    except ValueError as error:
        raise ValueError(f"the rows of {name} must all have the same length") from error


def whole_records(array: Array, name: str) -> Sets | Words | Array | None:
    """A flat array's cells, if they are all sets, all strings or all vectors. A missing set or string becomes None."""
    if (vectors := stacked_vectors(array, name, _VECTOR)) is not None:
        return vectors
    cells = [None if is_missing(cell) else cell for cell in array.tolist()] if array.dtype.kind in "OUST" else []
    for kind, item in ((Sets, Set), (Words, str | bytes)):
        if any(cell is not None for cell in cells) and all(isinstance(cell, item | None) for cell in cells):
            return kind(cells)
    return None


def read(given: Any, name: str) -> Any:
    """A Frame, Sets, Words, a CSR array, or a 2-D array of any dtype."""
    if (type(given) is np.ndarray and given.ndim == 2) or isinstance(given, Lazy | Frame | Sets | Words):
        return given
    if is_dask(given):
        raise TypeError(f"{name} is a Dask collection, which this does not take; call .compute() on it first")
    if is_frame(given):
        return Frame(given, name)
    if is_sparse(given) and given.ndim == 2:
        return _canonical_csr(given)
    array = given if is_sparse(given) else as_array(given, name)
    if array.ndim == 1 and (records := whole_records(array, name)) is not None:
        return read(records, name)
    if array.ndim != 2:
        advice = " Use reshape(1, -1) for one record, or reshape(-1, 1) for one column." if array.ndim == 1 else ""
        found = f"has shape {array.shape}" if array.ndim else f"is a {type(given).__name__}"
        raise ValueError(f"{name} must be 2-dimensional, with a record in each row, but {found}.{advice}")
    return array


def _canonical_csr(matrix: Any) -> Any:
    csr_array = imported("scipy.sparse").csr_array
    rows = csr_array(matrix)
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows


def single_record(given: Any, name: str, by_label: bool = False, as_cells: bool = False) -> Any | None:
    """A table of one row if `given` is one record: a set, a string, or a flat sequence. Otherwise None.

    With `by_label`, a labelled pandas Series becomes a frame, so that its cells are matched by name.
    With `as_cells`, a flat sequence of strings is one record of categories rather than a table of words.
    """
    if isinstance(given, Set | str | bytes):
        return [given]
    if is_sparse(given):
        return given.reshape(1, -1) if given.ndim == 1 else None
    if isinstance(given, Lazy | Frame | Sets | Words) or is_frame(given) or is_dask(given):
        return None
    array = as_array(given, name)
    if array.ndim != 1 or (array.dtype.kind == "O" and all(isinstance(cell, _VECTOR) for cell in array)):
        return None
    if by_label and labels_of(given):
        return given.to_frame().T.infer_objects()
    return array[None] if as_cells or whole_records(array, name) is None else None


def match_columns(
    tables: Sequence[Any], fitted: Sequence[Hashable] | None
) -> tuple[list[Any], Sequence[Hashable] | None, bool]:
    """Frames in one column order, the names in that order, and whether a frame had another order.

    The order is the `fitted` one of the metric, or else the last frame's: that of the centres.
    """
    frames = [table for table in tables if isinstance(table, Frame)]
    if not frames:
        return list(tables), fitted, False
    names, source = (frames[-1].names, frames[-1].name) if fitted is None else (fitted, "the fitted metric")
    ordered = [table.ordered(names, source) if isinstance(table, Frame) else table for table in tables]
    return ordered, names, any(frame.names != tuple(names) for frame in frames)


def as_numbers(table: Any, name: str) -> Table:
    """What `read` returned, as a table of real numbers."""
    if isinstance(table, Frame):
        return table.numbers()
    if isinstance(table, Sets):
        raise TypeError(f"{name} holds sets, which need a metric such as 'jaccard'")
    if isinstance(table, Words):
        raise TypeError(f"{name} holds strings, which need metric='hamming' or 'hamming_count'")
    if isinstance(table, np.ma.MaskedArray):
        return Masked(
            np.ma.array(
                real_array(np.asarray(table.filled(0)) if table.dtype.kind == "O" else table.data, name),
                mask=table.mask,
            )
        )
    return real_array(table, name)


def dense(block: Any) -> Array:
    if not is_sparse(block):
        return block
    return block.toarray(
        out=allocate(block.shape, block.dtype, "Use fewer columns, or a metric that takes sparse rows.")
    )


def take_rows(table: Table, rows: Array) -> Table:
    if isinstance(table, Columns):
        return table.taken(rows)
    if isinstance(table, np.ndarray):
        require_room(len(rows) * table[:1].nbytes, f"{len(rows):,} of the records, copied,", "Use a sample of them.")
    # take() would copy any other array whole.
    is_plain = isinstance(table, np.ndarray) and table.flags.c_contiguous and table.flags.aligned
    return table.take(rows, axis=0) if is_plain else table[rows]


def file_span(table: Table) -> tuple[Any, int, int] | None:
    """For a view of a memory map: the file's name, or None if it has none, and the range of the view's bytes in it."""
    whole = table
    while isinstance(whole, np.ndarray) and isinstance(whole.base, np.ndarray):
        whole = whole.base
    if not isinstance(whole, np.memmap) or whole.offset is None:
        return None
    low, high = (edge - whole.ctypes.data + whole.offset for edge in np.lib.array_utils.byte_bounds(table))
    return whole.filename, low, high


def buffers_of(table: Table) -> Sequence[Array]:
    """The arrays in which a table's cells lie."""
    if isinstance(table, Columns):
        return table.columns
    if isinstance(table, Masked):
        return [table.array.data]
    return [table.data] if is_sparse(table) else [table] if isinstance(table, np.ndarray) else []


def require_same_width(tables: Sequence[Any], names: Sequence[str]) -> None:
    if tables[0].shape[1] != tables[-1].shape[1]:
        raise ValueError(
            f"{names[0]} and {names[-1]} must have the same number of columns, but have "
            f"{tables[0].shape[1]} and {tables[-1].shape[1]}"
        )
