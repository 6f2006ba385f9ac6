"""The arrays that results go into."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from nearfield._inputs.numbers import FLOAT32, FLOAT64
from nearfield._inputs.tables import buffers_of, file_span
from nearfield._runtime.memory import allocate
from nearfield._types import Array, Table

_NO_MATRIX = "nearest, kneighbors and radius_neighbors hold no matrix, and out= can be a memory map."


def result_dtype(out: Any, dtype: Any) -> np.dtype[Any]:
    if out is not None and not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array; got {type(out).__name__}")
    try:
        wanted = np.dtype(out.dtype if out is not None and dtype is None else dtype)
    except TypeError as error:
        raise TypeError(f"dtype must be float64 or float32; got {dtype!r}") from error
    if wanted not in (FLOAT64, FLOAT32):
        raise ValueError(f"{'out' if dtype is None else 'dtype'} must be float64 or float32; got {wanted}")
    if out is not None and out.dtype != wanted:
        raise ValueError(f"out is {out.dtype}, but dtype must be {wanted} here")
    return FLOAT32 if wanted == FLOAT32 else FLOAT64


def refuse_lazy_out(out: Any) -> None:
    if out is not None:
        raise ValueError("with a Dask array the result is lazy: leave out= out, and use dask.array.store")


def _share_a_file(first: Array, second: Array) -> bool:
    """Two maps of the same bytes lie at different addresses."""
    a, b = file_span(first), file_span(second)
    if not (a and b and a[1] < b[2] and b[1] < a[2]):
        return False
    return all(name and os.path.exists(name) for name in (a[0], b[0])) and os.path.samefile(a[0], b[0])


def output(
    shape: tuple[int, ...], dtype: np.dtype[Any], out: Array | None = None, inputs: Sequence[Table] = ()
) -> Array:
    """A new array, or `out` once it is known to be fit."""
    if out is None:
        return allocate(shape, dtype, _NO_MATRIX)
    if out.shape != shape:
        raise ValueError(f"out must have shape {shape}, but has shape {out.shape}")
    if not (out.flags.c_contiguous and out.flags.aligned and out.flags.writeable):
        raise ValueError("out must be C-contiguous, aligned and writable")
    for table in inputs:
        if any(np.may_share_memory(out, part) or _share_a_file(out, part) for part in buffers_of(table)):
            raise ValueError("out overlaps an input, which would be overwritten while it is read")
    return np.asarray(out)
