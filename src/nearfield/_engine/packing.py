"""Rows into panels, and columns into rows, by transposing squares of elements in registers.

A panel holds one row per lane: its first column for all lanes, then its second, and so on.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from nearfield._codegen.control import Cell, Pointer, along_row, loop, loop_while, when
from nearfield._codegen.staging import advance, call, data, row_at, staged, step
from nearfield._codegen.symbolic import Value, greater, lesser
from nearfield._engine.scratch import aligned_empty
from nearfield._runtime.compiler import Kernel, Native, array_type, helper, kernel, pointer_type, routine
from nearfield._runtime.memory import allocate, require_room
from nearfield._runtime.tuning import PANEL_BYTES, PREFETCH_BYTES

_PICKS_AHEAD = 16
_NARROW = 4  # adjacent rows of up to this many columns are dealt out, which takes far fewer shuffles than a square


def transposed(square: list[Value]) -> list[Value]:
    """Swap the off-diagonal blocks of size 1, then 2, 4 and so on."""
    size, square = len(square), list(square)
    for block in (1 << level for level in range(size.bit_length() - 1)):
        low = [size + lane - block if lane & block else lane for lane in range(size)]
        for row in (row for row in range(size) if not row & block):
            a, b = square[row], square[row + block]
            square[row], square[row + block] = (a.shuffled(low, b), a.shuffled([lane + block for lane in low], b))
    return square


def transpose_strip(rows: list[Pointer], width: Value, put: Callable[[Value, Value], None]) -> None:
    """Call `put(k, column k of the rows)` for each column."""
    size = len(rows)
    first = Cell(0)
    with loop_while(lambda: first.value + size <= width):
        for at, column in enumerate(transposed([(row + first.value).load(size) for row in rows])):
            put(first.value + at, column)
        first.value = first.value + size
    left = width - first.value
    with when(left > 0):
        for at, column in enumerate(transposed([(row + first.value).load(size, left) for row in rows])[:-1]):
            with when(left > at):
                put(first.value + at, column)


def strip_of(rows: Pointer, row_step: Value, first: Value, count: Value) -> list[Pointer]:
    """A register's worth of rows. Past the end the last one repeats, so spare lanes hold ordinary numbers."""
    return [rows + lesser(first + at, count - 1) * row_step for at in range(rows.register_lanes)]


def _emit_pack(rows: Pointer, row_step: Value, column_step: Value, count: Value, width: Value, panels: Pointer) -> int:
    size = rows.panel_lanes
    with loop(0, count, rows.register_lanes) as first:
        target = panels + ((first & -size) * width + (first & (size - 1)))
        is_narrow = (
            (column_step == 1) & (row_step == width) & (width <= _NARROW) & (first + rows.register_lanes <= count)
        )
        for columns in range(1, _NARROW + 1):
            with when(is_narrow & (width == columns)):
                cells = (rows + first * columns).load(columns * rows.register_lanes)
                for own in range(columns):
                    (rows + (first * columns + own * rows.register_lanes + PREFETCH_BYTES // rows.itemsize)).prefetch()
                    (target + own * size).store(cells.shuffled([*range(own, columns * rows.register_lanes, columns)]))
        with when((column_step == 1) & ~is_narrow):
            strip = strip_of(rows, row_step, first, count)
            ahead = rows + (first * row_step + greater(PREFETCH_BYTES // rows.itemsize, size * row_step))

            def put(at: Value, column: Value) -> None:
                # The CPU's own prefetcher loses track of rows read side by side, so walk ahead in order.
                (ahead + at * rows.register_lanes).prefetch(level=2)
                (target + at * size).store(column)

            transpose_strip(strip, width, put)
        with when(column_step != 1), loop(0, width) as at:
            column = rows + (first + at * column_step)
            (column + 4 * size).prefetch()
            (target + at * size).store(column.load(rows.register_lanes, count - first, column[0]))
    return 0


_pack_panels = staged(_emit_pack, types.intp)


def _pack(rows: Native, row_step: int, column_step: int, count: int, width: int, panels: Native) -> Native:
    return _pack_panels(rows, row_step, column_step, count, width, panels)


@functools.cache
def pack_routine(dtype: np.dtype[Any]) -> int:
    """The address of the routine that packs `count` rows into panels. One of the two steps must be 1."""
    real, size = pointer_type(dtype), types.intp
    return routine(_pack, (real, size, size, size, size, real))


@helper
def pack_rows(pack: int, rows: Native, first: int, count: int, panels: Native) -> None:
    call(pack, row_at(rows, first), step(rows), step(rows, 1), count, rows.shape[1], panels)


def _pack_all(pack: int, rows: Native, panels: Native) -> None:
    pack_rows(pack, rows, 0, len(rows), data(panels))


def in_panels(rows: NDArray[Any]) -> NDArray[Any]:
    """Working rows, packed. A run of whole panels lies where its rows would."""
    lanes, kinds = PANEL_BYTES // rows.itemsize, (array_type(rows.dtype), array_type(rows.dtype, writable=True))
    panels = aligned_empty(-(-len(rows) // lanes) * lanes, rows.shape[1], rows.dtype)
    kernel(_pack_all, (types.intp, *kinds))(pack_routine(rows.dtype), rows, panels)
    return panels


def _emit_transpose(rows: Pointer, row_step: Value, count: Value, width: Value, out: Pointer) -> int:
    with loop(0, count, rows.register_lanes) as first:
        strip = strip_of(rows, row_step, first, count)
        transpose_strip(strip, width, lambda at, column: (out + (at * count + first)).store(column, count - first))
    return 0


_transpose_rows = staged(_emit_transpose, types.intp)


def _columns_to_rows(block: Native, out: Native) -> None:
    _transpose_rows(data(block), step(block, 1), block.shape[1], block.shape[0], data(out))


@functools.cache
def _transposer(dtype: np.dtype[Any]) -> Kernel:
    return kernel(_columns_to_rows, (array_type(dtype), array_type(dtype, writable=True)))


@staged
def _copy_row(row: Pointer, width: Value, later: Pointer, out: Pointer) -> None:
    def copy(at: Value, valid: Value | None) -> None:
        (later + at).prefetch()
        (out + at).store((row + at).load(row.register_lanes, valid), valid)

    along_row(width, row.register_lanes, copy)


def _pick(rows: Native, picks: Native, out: Native) -> None:
    for at in range(len(picks)):
        later = advance(data(rows), picks[min(at + _PICKS_AHEAD, len(picks) - 1)] * step(rows))
        _copy_row(advance(data(rows), picks[at] * step(rows)), rows.shape[1], later, row_at(out, at))


@functools.cache
def pick_kernel(dtype: np.dtype[Any]) -> Kernel:
    return kernel(_pick, (array_type(dtype), array_type(np.dtype(np.intp), 1), array_type(dtype, writable=True)))


def picked(rows: NDArray[Any], picks: NDArray[np.intp]) -> NDArray[Any]:
    """`rows[picks]` of working rows, without waiting for each to come from memory."""
    out = np.empty((len(picks), rows.shape[1]), rows.dtype)
    pick_kernel(rows.dtype)(rows, picks, out)
    return out


def as_rows(block: NDArray[Any], dtype: np.dtype[Any], packed: bool = False) -> NDArray[Any]:
    """`block` in `dtype`, aligned, with each row contiguous; or each column, if it will only be `packed`."""
    if block.dtype != dtype or not block.flags.aligned:
        require_room(block.size * dtype.itemsize, "the converted records", "Pass them in parts.")
        block = block.astype(dtype)
    row_step, column_step = block.strides
    if column_step == dtype.itemsize:
        return block
    has_whole_columns = row_step == dtype.itemsize and dtype.kind == "f" and dtype.itemsize >= 4
    if packed and has_whole_columns:
        return block
    rows = allocate(block.shape, dtype)
    if has_whole_columns:
        _transposer(dtype)(block, rows)
    else:
        rows[:] = block
    return rows
