"""The least time that arithmetic and memory allow a job, from rates measured in this run."""

import functools
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from nearfield._runtime.options import thread_count

from .timing import seconds

_BYTES = 256 << 20


@functools.cache
def _multiply_adds_per_second(dtype, threads):
    """BLAS's, on a large square product."""
    square = np.ones((1500, 1500), dtype)
    return len(square) ** 3 / seconds(lambda: square @ square)


@functools.cache
def _bytes_per_second(threads):
    """Of reading, and of writing to new pages as a result does."""
    parts = np.array_split(np.ones(_BYTES // 8, np.int64), threads)
    with ThreadPoolExecutor(threads) as pool:
        reading = seconds(lambda: list(pool.map(np.max, parts)))
        writing = seconds(lambda: list(pool.map(np.ones_like, parts)))
    return _BYTES / reading, _BYTES / writing


def least_seconds(multiply_adds, dtype, read, written):
    """The time, and which limit sets it."""
    reading, writing = _bytes_per_second(thread_count())
    return max(
        (multiply_adds / _multiply_adds_per_second(dtype, thread_count()), "arithmetic"),
        (read / reading + written / writing, "memory"),
    )
