"""Rows rounded to small integers.

A rounded row is `step * digits`, with the step that keeps the row's length. Its digits are packed into 32-bit words,
which travel as float32 so that packing and the tile serve them unchanged. The EXTRAS follow them.

Where the CPU adds products of bytes in 16 bits, the words come in *runs* of RUN_WORDS. Each half of a word has its own
sum in each run, and the step is so large that, by Cauchy-Schwarz, no sum passes 16 bits. A word for each run lies
before the EXTRAS, and holds what its two sums start from.

A table's *frame* is the shift and scale that its rows, and the records, get before they are rounded.
"""

import contextlib
import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from nearfield._codegen.control import Cell, Pointer, along_row, loop
from nearfield._codegen.staging import advance, call, data, row_at, staged, step
from nearfield._codegen.symbolic import FLOATS, Value, across_lanes, constant, greater, greater_size, lesser, where
from nearfield._engine.packing import pack_routine
from nearfield._engine.scratch import aligned_empty
from nearfield._runtime import threads
from nearfield._runtime.blocks import row_blocks
from nearfield._runtime.compiler import Kernel, Native, array_type, kernel, pointer_type, routine
from nearfield._runtime.tuning import BYTE_PRODUCTS, PANEL_BYTES, PREFETCH_BYTES, READ_NS, REGISTER_BYTES, ROUND_NS
from nearfield._types import Array, Table

WORD = np.dtype(np.float32)
LANES = PANEL_BYTES // WORD.itemsize
EXTRAS = 4
SQUARES, STEP, BIAS, ERROR = range(EXTRAS)
"""|row|^2 (1 - KEY_ERROR); the step; what unsigned digits add to a product with it; |row - rounded row| or more."""

KEY_ERROR = 1e-6
"""float32 takes |x|^2 + |y|^2 - 2 x.y to within 9 roundings of |x|^2 + |y|^2, which is about half of this."""

SMALLEST, LARGEST = 1e-15, 1e15
"""Squares stay in range between these. Smaller rows round coarsely, and a larger one has an infinite error."""

FAR = LARGEST / 2
"""Records must lie well within this. A key beyond them all is no upper bound, as its row may have been cut off."""

MOST_COLUMNS = 1 << 14
"""Up to here the sums over a row are within the margins that are allowed for them."""

_LANES = REGISTER_BYTES // 4
RUN_WORDS = 16
HAS_RUNS = {8: BYTE_PRODUCTS == "pairs", 16: False}
_LONGEST_HALF = 178  # the length of a run's half, to which rounding 32 digits adds under 3; 181^2 fits 16 bits
# x86 takes the bytes of one side as unsigned. Without VNNI, a pair of products must fit 16 bits: 2 x 181 x 90 does.
_GREATEST = {8: 90 if BYTE_PRODUCTS == "pairs" else 127, 16: 32767}
UNSIGNED = {8: 0 if BYTE_PRODUCTS == "sdot" else _GREATEST[8] + 1, 16: 0}
_SHIFTER = 1.5 * 2**23  # adding it rounds to an integer, which the low bits then hold


def words_of(digits: Any, bits: int) -> Any:
    return (digits * bits + 31) >> 5


def width_of(columns: Any, bits: int) -> Any:
    """The words of a rounded row."""
    words = words_of(columns, bits)
    return words + ((words + (RUN_WORDS - 1)) // RUN_WORDS if HAS_RUNS[bits] else 0) + EXTRAS


def greatest_digit(columns: Any, bits: int) -> Any:
    """No sum of products may pass 2^31."""
    return np.minimum(np.floor(np.sqrt(2e9 / columns)), float(_GREATEST[bits]))


def rounding_ns(columns: int, dtype: np.dtype[Any]) -> float:
    return ROUND_NS + columns * dtype.itemsize * READ_NS


def length_error(columns: Any) -> Any:
    """The relative error of a rounded row's squared length: that of one lane's sum, and a few roundings more."""
    return (columns * (1 / _LANES) + 48) * 2.0**-24


@contextlib.contextmanager
def _each_run(bits: int, columns: Value) -> Iterator[tuple[Any, Value]]:
    """A loop over each run's first column and how many it has. Without runs, all the columns are one."""
    if not HAS_RUNS[bits]:
        yield 0, columns
        return
    with loop(0, columns, 4 * RUN_WORDS) as first:
        yield first, lesser(columns - first, 4 * RUN_WORDS)


def _by_half(cells: Value) -> Value:
    """Of cells that will be bytes: the sum of those in the low half of a word, and of those in the high half."""
    while cells.count and (half := cells.count // 2) > 2:
        cells = cells.shuffled([*range(half)]) + cells.shuffled([*range(half, 2 * half)])
    return cells.shuffled([0, 2]) + cells.shuffled([1, 3])


def _round_row(
    bits: int, row: Pointer, columns: Value, frame: Pointer, levels: Value, offset: Value, out: Pointer
) -> None:
    def cells(at: Value, valid: Value | None) -> Value:
        cell, origin, scale = ((start + at).load(_LANES, valid) for start in (row, frame, frame + columns))
        return ((cell * 4 - origin) * scale).rounded.to(FLOATS[32])

    zero = constant(0, FLOATS[32], _LANES)
    sizes, halves = Cell(zero), Cell(_by_half(zero))
    errors, lengths, sums, squares = Cell(zero), Cell(zero), Cell(zero.bits), Cell(zero.bits)

    def survey(at: Value, valid: Value | None) -> None:
        cell = cells(at, valid)
        sizes.value, in_run.value = greater_size(sizes.value, abs(cell)), in_run.value + cell * cell

    with _each_run(bits, columns) as (first, count):
        in_run = Cell(zero)
        along_row(count, _LANES, lambda at, valid: survey(at + first, valid))
        lengths.value, halves.value = lengths.value + in_run.value, greater(halves.value, _by_half(in_run.value))
    largest = across_lanes(greater_size, sizes.value)
    span = greater(largest, SMALLEST)
    if HAS_RUNS[bits]:
        span = greater(span, np.sqrt(across_lanes(greater, halves.value)) * (_GREATEST[bits] / _LONGEST_HALF))
    unit, per_unit = (span / levels).rounded, levels / span

    def put(at: Value, valid: Value | None) -> None:
        (row + at + PREFETCH_BYTES // row.itemsize).prefetch()
        cell = cells(at, valid)
        shifted = cell * per_unit + _SHIFTER
        digits, error = shifted.bits - zero.like(_SHIFTER).bits, cell - (shifted - _SHIFTER) * unit
        errors.value, squares.value = errors.value + error * error, squares.value + digits * digits
        sums.value = sums.value + digits
        words = (digits.to(ir.IntType(bits)) + offset).recast(FLOATS[32])
        (out + words_of(at, bits)).store(words, None if valid is None else words_of(valid, bits))

    with _each_run(bits, columns) as (first, count):
        along_row(count, _LANES, lambda at, valid: put(at + first, valid))
        if HAS_RUNS[bits]:
            starts = (_by_half(sums.value) * -UNSIGNED[bits]).to(ir.IntType(16)).recast(FLOATS[32])
            (out + (words_of(columns, bits) + first // (4 * RUN_WORDS))).store(starts)
            sums.value = zero.bits
    digits_squared = across_lanes(Value.__add__, squares.value).to(FLOATS[32])
    length_squared, error_squared = (across_lanes(Value.__add__, each.value) for each in (lengths, errors))
    own_step = np.sqrt(length_squared / greater(digits_squared, 1))
    squared = (digits_squared * own_step * own_step).rounded
    # Stretching the digits by a factor, to the row's length, multiplies the squared error by at most that.
    error = np.sqrt(error_squared * (own_step * per_unit)) * 1.002
    error = error + np.sqrt(length_squared) * length_error(columns.to(FLOATS[32]))
    extras = out + (width_of(columns, bits) - EXTRAS)
    (extras + SQUARES).store(squared * (1 - KEY_ERROR))
    (extras + STEP).store(own_step)
    (extras + BIAS).store((across_lanes(Value.__add__, sums.value) * UNSIGNED[bits]).as_float)
    (extras + ERROR).store(where(largest < LARGEST, error, math.inf))


def _emit_rows(bits: int, *arguments: Any) -> int:
    rows, row_step, count, columns, frame, in_lanes, out = arguments
    levels = greatest_digit(columns.to(FLOATS[32]), bits)
    with loop(0, count) as at:
        own = out + at * width_of(columns, bits)
        _round_row(bits, rows + at * row_step, columns, frame, levels, in_lanes * UNSIGNED[bits], own)
    return 0


@functools.cache
def round_routine(dtype: np.dtype[Any], bits: int) -> int:
    """The address of the routine that rounds rows, either to lie `in_lanes` or to be broadcast."""
    emit = staged(functools.partial(_emit_rows, bits), types.intp)

    def round_rows(
        rows: Native, row_step: int, count: int, columns: int, frame: Native, in_lanes: int, out: Native
    ) -> Native:
        return emit(rows, row_step, count, columns, frame, in_lanes, out)

    real, size = pointer_type(dtype), types.intp
    return routine(round_rows, (real, size, size, size, real, size, pointer_type(WORD)))


def _round_block(address: int, pack: int, rows: Native, frame: Native, out: Native, spare: Native) -> None:
    """With a `pack` routine, into panels, by way of one `spare` panel's room."""
    width = spare.shape[1]
    for first in range(0, len(rows), LANES):
        count, own = min(LANES, len(rows) - first), advance(data(out), first * width)
        target = data(spare) if pack else own
        call(address, row_at(rows, first), step(rows), count, frame.shape[1], data(frame), pack != 0, target)
        if pack:
            call(pack, target, width, 1, count, width, own)


@functools.cache
def _round_kernel(dtype: np.dtype[Any]) -> Kernel:
    rows, words = array_type(dtype), array_type(WORD, writable=True)
    return kernel(_round_block, (types.intp, types.intp, rows, rows, words, words))


def frame_of(rows: NDArray[Any], scales: Any) -> NDArray[Any]:
    """What to take from four times a row, and to multiply the rest by, to centre it among these and scale it.

    With the factor of 4, a row overflows here before its difference from another row could.
    """
    sample, frame = np.sort(rows, axis=0), np.empty((2, rows.shape[1]), rows.dtype)
    with np.errstate(over="ignore", under="ignore"):
        frame[0], frame[1] = sample[len(sample) // 2] * 4, scales / 4
    return frame


def rounded(table: Table, frame: Array, bits: int, in_lanes: bool = False, prepare: Any = None) -> Array:
    """Rows x words; or if `in_lanes`, panels x words x lanes. `prepare` makes working rows of a block of the table."""
    count, columns, dtype = table.shape[0], frame.shape[1], frame.dtype
    width, address, pack = width_of(columns, bits), round_routine(dtype, bits), in_lanes and pack_routine(WORD)
    out = aligned_empty(-(-count // LANES) * LANES, width, WORD)

    def round_block(block: slice) -> None:
        block = slice(block.start * LANES, block.stop * LANES)
        rows = prepare(table[block]) if prepare else table[block]
        _round_kernel(dtype)(address, pack, rows, frame, out[block], np.empty((LANES, width), WORD))

    panel_bytes = LANES * columns * dtype.itemsize if prepare else 0
    threads.run(round_block, row_blocks(len(out) // LANES, LANES * rounding_ns(columns, dtype), 4 * panel_bytes))
    return out.reshape(-1, width, LANES) if in_lanes else out[:count]


def odd_rows(rows: Array, frame: Array, bits: int) -> Array:
    """For the lanes: working rows that are undefined, whose keys are then NaN, or beyond the range.

    Those are cut off at FAR, which brings them no farther from a record that is within it.
    """
    cells = rows[:, : frame.shape[1]].astype(np.float64)
    framed = np.clip(np.nan_to_num((cells - frame[0] / 4) * (frame[1] * 4.0)), -FAR, FAR).astype(WORD)
    panels = rounded(framed, np.array([np.zeros(frame.shape[1]), np.full(frame.shape[1], 0.25)], WORD), bits, True)
    words = panels.swapaxes(1, 2).reshape(-1, panels.shape[1])[: len(rows)]
    words[~np.isfinite(cells).all(axis=1), SQUARES - EXTRAS] = np.nan
    return words
