"""Row preparations: what a metric does to each row once, such as scaling it to unit length."""

import functools
import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import ArrayLike

from nearfield._codegen.control import Cell, Pointer, along_row, loop
from nearfield._codegen.staging import call, data, row_at, staged, step
from nearfield._codegen.symbolic import FLOATS, INT32, INT64, Operand, Value, where
from nearfield._engine.packing import as_rows
from nearfield._runtime.compiler import Kernel, Native, array_type, helper, kernel, pointer_type, routine
from nearfield._runtime.memory import allocate
from nearfield._types import Array, Table

_BYTE, _FLOAT64 = np.dtype(np.uint8), np.dtype(np.float64)
_WIDENED = {np.dtype(name) for name in ("i1", "u1", "f2", "f4")}
_NO_PARAMETERS = np.empty(0)


@dataclass(frozen=True, kw_only=True)
class Preparation:
    """This one copies the row. As for a formula, the repr names the compiled code."""

    needs_a_cell: ClassVar[bool] = False
    """Whether a row of zeros is undefined, which a sparse row with no cells could not show."""
    widens: ClassVar[bool] = True
    """Whether `emit` reads the working dtype, to which narrower cells are widened as they are loaded."""
    refusal: ClassVar[str] = ""

    def width(self, columns: int, dtype: np.dtype[Any]) -> int:
        """The length of a prepared row, extras included."""
        return columns

    def readable(self, block: Array, dtype: np.dtype[Any]) -> Array:
        """The block as `emit` reads it. NumPy is slow to convert float16."""
        return as_rows(block, block.dtype if block.dtype == np.float16 else dtype)

    def emit(self, row: Pointer, columns: Value, parameters: Pointer, out: Pointer) -> Value | None:
        """Write one prepared row. The parameters are in float64. It may return whether to raise the `refusal`."""
        lanes = row.register_lanes
        along_row(columns, lanes, lambda at, valid: (out + at).store((row + at).load(lanes, valid), valid))
        return None


def _from_half(bits: Value) -> Value:
    """float16 to float32 in integer steps, as not every CPU has an instruction for it."""
    size, sign = bits.to(INT32) & 0x7FFF, bits.to(INT32) & -(1 << 31)
    normal = (size << 13) + where(size < 0x7C00, size.like(112 << 23), size.like(224 << 23))  # rebiased, or not finite
    return (where(size < 0x400, (size.to(FLOATS[32]) * 2.0**-24).bits, normal) | sign).as_float


class _Widening(Pointer):
    """Cells of the `stored` dtype, which load as `real`."""

    def __init__(self, cells: Pointer, stored: np.dtype[Any], real: Any) -> None:
        super().__init__(cells.node, real)
        self._cells, self._stored = cells, stored

    def __add__(self, offset: Value | int) -> Pointer:
        return _Widening(self._cells + offset, self._stored, self.element)

    def load(self, count: int | None, valid: Value | None = None, fill: Operand = 0) -> Value:
        cells = self._cells.load(count, valid)
        if self._stored == np.float16:
            cells = _from_half(cells)
        return (cells.to(INT32) & 0xFF if self._stored == np.uint8 else cells).to(self.element)


@functools.cache
def _prepare_routine(preparation: Preparation, stored: np.dtype[Any], dtype: np.dtype[Any]) -> int:
    @staged
    def emit(out: Pointer, width: Value, cells: Pointer, byte_step: Value, count: Value, *rest: Any) -> Value:
        refused, bits = Cell(0), 8 * stored.itemsize
        with loop(0, count) as at:
            row = (cells + at * byte_step).recast(
                FLOATS[bits] if stored.kind == "f" and bits > 16 else ir.IntType(bits)
            )
            row = _Widening(row, stored, out.element) if preparation.widens and stored != dtype else row
            if (is_refused := preparation.emit(row, *rest, out + at * width)) is not None:  # type: ignore[call-arg]
                refused.value = refused.value | is_refused.to(INT64)
        return refused.value

    def prepare(out: Native, width: int, cells: Native, byte_step: int, count: int, columns: int, given: Native) -> Any:
        return emit(out, width, cells, byte_step, count, columns, given)

    size = types.intp
    return routine(prepare, (pointer_type(dtype), size, pointer_type(_BYTE), size, size, size, pointer_type(_FLOAT64)))


class Source(NamedTuple):
    """Rows as they are stored, from which a kernel makes the working rows that it needs, a few at a time."""

    cells: Array
    """As bytes."""
    prepare: int = 0
    """The address of the routine that makes them, or 0 if they are working rows already."""
    columns: int = 0
    parameters: Array = _NO_PARAMETERS


SOURCE = types.NamedTuple([array_type(_BYTE), types.intp, types.intp, array_type(_FLOAT64, 1)], Source)


@staged
def _recast_as(like: Pointer, cells: Pointer, byte_step: Value) -> Any:
    return cells.recast(like.element), byte_step >> int(math.log2(like.itemsize))


@helper
def fetch(source: Native, first: int, count: int, room: Native, width: int) -> Native:
    """The address of these working rows, and the step between them. They are made in `room` if need be."""
    cells = row_at(source.cells, first)
    if not source.prepare:
        return _recast_as(room, cells, step(source.cells))
    call(source.prepare, room, width, cells, step(source.cells), count, source.columns, data(source.parameters))
    return room, width


def _prepare(address: int, cells: Native, columns: int, parameters: Native, out: Native) -> Native:
    return call(address, data(out), out.shape[1], data(cells), step(cells), len(out), columns, data(parameters))


@functools.cache
def _prepare_kernel(dtype: np.dtype[Any]) -> Kernel:
    given, out = array_type(_FLOAT64, 1), array_type(dtype, writable=True)
    return kernel(_prepare, (types.intp, array_type(_BYTE), types.intp, given, out))


class Preparer:
    """A preparation, bound to its parameters and a dtype."""

    def __init__(
        self, preparation: Preparation, columns: int, dtype: np.dtype[Any], parameters: ArrayLike = (), width: int = 0
    ) -> None:
        self._preparation, self._columns, self.dtype = preparation, columns, dtype
        self._width = width or preparation.width(columns, dtype)
        self._parameters = np.ascontiguousarray(parameters, _FLOAT64)
        self._routine_for = functools.cache(lambda stored: _prepare_routine(preparation, stored, dtype))

    def __call__(self, block: Array, parameters: Array | None = None, out: Array | None = None) -> Array:
        is_ready = block.dtype is self.dtype and self._preparation.widens and block.flags.carray
        cells = block if is_ready else self._preparation.readable(block, self.dtype)
        out = allocate((len(block), self._width), self.dtype) if out is None else out
        address, given = self._routine_for(cells.dtype), self._parameters if parameters is None else parameters
        if _prepare_kernel(self.dtype)(address, cells.view(_BYTE), self._columns, given, out):
            raise ValueError(self._preparation.refusal)
        return out

    def source(self, table: Table) -> Source | None:
        """If kernels can read this table as it is."""
        is_array = type(table) is np.ndarray and table.flags.aligned and table.strides[1] == table.itemsize
        if not (is_array and self._preparation.widens and (table.dtype in _WIDENED or table.dtype == self.dtype)):
            return None
        return Source(table.view(_BYTE), *self.for_kernels(table.dtype))

    def for_kernels(self, stored: np.dtype[Any]) -> tuple[int, int, Array]:
        """The last fields of a `Source`."""
        return self._routine_for(stored), self._columns, self._parameters
