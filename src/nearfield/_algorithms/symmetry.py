"""Finding where a square matrix differs from its transpose by more than rounding."""

import functools
from typing import Any

import numpy as np
from numba import types

from nearfield._runtime import threads
from nearfield._runtime.compiler import Kernel, Native, array_type, kernel
from nearfield._types import Array

_STRIP = 64  # rows whose mirror image is read together, so that each of its cache lines is fetched once
_ROUNDING = 1e-5  # of the largest distance


def _scan_strip(matrix: Native, top: int) -> Native:
    """The widest gap between a cell of these rows and its mirror image, where that is, and the largest cell."""
    widest, row, column, largest = 0.0, 0, 0, 0.0
    for j in range(top, len(matrix)):
        for i in range(top, min(top + _STRIP, j)):
            largest = max(largest, abs(matrix[j, i]))
            if abs(matrix[i, j] - matrix[j, i]) > widest:
                widest, row, column = abs(matrix[i, j] - matrix[j, i]), i, j
    return widest, row, column, largest


@functools.cache
def _kernel(dtype: np.dtype[Any]) -> Kernel:
    return kernel(_scan_strip, (array_type(dtype), types.intp))


def least_symmetric(matrix: Array) -> tuple[int, int] | None:
    """The pair whose two directions differ most, unless only by rounding."""
    strips = threads.run(functools.partial(_kernel(matrix.dtype), matrix), range(0, len(matrix), _STRIP))
    widest, row, column, _ = max(strips)
    return (row, column) if widest > _ROUNDING * max(strip[-1] for strip in strips) else None
