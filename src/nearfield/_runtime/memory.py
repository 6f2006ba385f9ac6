"""Refusing at once what cannot fit in memory."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

_SURE_TO_FIT = 1 << 27


class TooLargeError(MemoryError, ValueError):
    """A job is too large to run. The message gives its size and a way round."""

    __module__ = "nearfield"


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"


def fits_in_memory(size: float) -> bool:
    if size <= _SURE_TO_FIT:
        return True
    import psutil

    return bool(size <= psutil.virtual_memory().available)


def allocate(shape: tuple[int, ...], dtype: np.dtype[Any], advice: str, order: Any = "C") -> NDArray[Any]:
    """`np.empty`, which alone would succeed, and get the process killed later as the pages fill."""
    size = math.prod(shape) * dtype.itemsize
    if not fits_in_memory(size):
        cells = " x ".join(f"{length:,}" for length in shape)
        raise TooLargeError(f"{cells} values of {dtype} take {gigabytes(size)}, more than the free memory. {advice}")
    return np.empty(shape, dtype, order)
