"""Refusing at once what cannot fit in memory."""

import math
from typing import Any

import numpy as np
import psutil
from numpy.typing import NDArray

_SURE_TO_FIT = 1 << 27


class TooLargeError(MemoryError, ValueError):
    """A job is too large to run. The message gives its size and a way round."""

    __module__ = "nearfield"


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"


def fits_in_memory(size: float) -> bool:
    return bool(size <= _SURE_TO_FIT or size <= psutil.virtual_memory().available)


def require_room(size: float, what: str, advice: str) -> None:
    if not fits_in_memory(size):
        raise TooLargeError(f"{what} take {gigabytes(size)}, more than the free memory. {advice}")


def allocate(shape: tuple[int, ...], dtype: np.dtype[Any], advice: str) -> NDArray[Any]:
    """`np.empty`, which alone would succeed, and get the process killed later as the pages fill."""
    if (size := math.prod(shape) * dtype.itemsize) > _SURE_TO_FIT:
        require_room(size, f"{' x '.join(f'{length:,}' for length in shape)} values of {dtype}", advice)
    return np.empty(shape, dtype)
