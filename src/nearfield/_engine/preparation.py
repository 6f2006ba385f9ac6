"""Row preparations: what a metric does to each row once, such as scaling it to unit length."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearfield._codegen.control import Pointer
from nearfield._codegen.staging import data, row_at, staged
from nearfield._codegen.symbolic import Value
from nearfield._engine.packing import as_rows
from nearfield._runtime.compiler import Kernel, Native, array_type, kernel
from nearfield._runtime.memory import allocate

_FLOAT64 = np.dtype(np.float64)


@dataclass(frozen=True, kw_only=True)
class Preparation:
    """As for a formula, the repr names the compiled code."""

    needs_a_cell: ClassVar[bool] = False
    """Whether a row of zeros is undefined, which a sparse row with no cells could not show."""

    def width(self, columns: int, dtype: np.dtype[Any]) -> int:
        """The length of a prepared row, extras included."""
        return columns

    def readable(self, block: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
        """The block as `emit` reads it."""
        return as_rows(block, dtype)

    def emit(self, row: Pointer, columns: Value, parameters: Pointer, out: Pointer) -> None:
        """Write one prepared row. The parameters are in float64."""
        raise NotImplementedError


@functools.cache
def _prepare_kernel(preparation: Preparation, source: np.dtype[Any], dtype: np.dtype[Any]) -> Kernel:
    emit = staged(preparation.emit)

    def prepare(rows: Native, parameters: Native, out: Native) -> None:
        for i in range(len(rows)):
            emit(row_at(rows, i), rows.shape[1], data(parameters), row_at(out, i))

    return kernel(prepare, (array_type(source), array_type(_FLOAT64, 1), array_type(dtype, writable=True)))


def preparer(
    preparation: Preparation, columns: int, dtype: np.dtype[Any], parameters: ArrayLike = ()
) -> Callable[..., NDArray[Any]]:
    """The function that prepares a block of rows as given. A second argument replaces the parameters."""
    width, given = preparation.width(columns, dtype), np.ascontiguousarray(parameters, _FLOAT64)
    kernel_for = functools.cache(lambda source: _prepare_kernel(preparation, source, dtype))

    def prepare(block: NDArray[Any], given: NDArray[Any] = given) -> NDArray[Any]:
        rows, out = preparation.readable(block, dtype), allocate((len(block), width), dtype)
        kernel_for(rows.dtype)(rows, given, out)
        return out

    return prepare
