"""The arrays that results go into."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nearfield._engine.measure import Array, Table
from nearfield._inputs.numbers import FLOAT32, FLOAT64
from nearfield._inputs.tables import buffers_of
from nearfield._runtime.memory import allocate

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
        if any(np.may_share_memory(out, part) for part in buffers_of(table)):
            raise ValueError("out overlaps an input, which would be overwritten while it is read")
    return np.asarray(out)
