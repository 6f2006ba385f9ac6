"""The least time that arithmetic and memory allow a job, from rates measured in this run."""

import functools
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from nearfield._runtime.options import thread_count

from .timing import seconds

_LEAST_BYTES = 8 << 20  # below this, the time is that of waking the threads


@functools.cache
def _multiply_adds_per_second(dtype, threads):
    """BLAS's, on a large square product."""
    square = np.ones((1500, 1500), dtype)
    return len(square) ** 3 / seconds(lambda: square @ square)


def _memory_seconds(read, written):
    """Of one pass over as many bytes, on as many threads."""
    sources, targets = (np.array_split(np.ones(size // 8, np.int64), thread_count()) for size in (read, written))

    def move(source, target):
        source.max(initial=0)
        target.view(np.uint8).fill(1)

    with ThreadPoolExecutor(thread_count()) as pool:
        return seconds(lambda: list(pool.map(move, sources, targets)), 0.05) if read + written > _LEAST_BYTES else 0


def least_seconds(multiply_adds, dtype, read, written):
    """The time, and which limit sets it."""
    arithmetic = multiply_adds / _multiply_adds_per_second(dtype, thread_count())
    return max((arithmetic, "arithmetic"), (_memory_seconds(read, written), "memory"))
