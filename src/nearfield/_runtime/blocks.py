"""Cutting a job into blocks of rows: enough to share out, short enough to interrupt, small enough to convert."""

import math

from nearfield._runtime import tuning
from nearfield._runtime.options import thread_count

_ALIGNMENT = tuning.PANEL_BYTES // 4  # whole panels, in either dtype


def row_blocks(
    count: int,
    row_ns: float,
    row_bytes: int = 0,
    threads: int | None = None,
    shortest_ns: float = tuning.SHORTEST_BLOCK_NS,
) -> list[slice]:
    """Slices of `count` rows that each take `row_ns`, and `row_bytes` of temporary memory.

    Naming a number of `threads` makes the slices independent of the real one.
    """
    total_ns = count * row_ns
    threads = (threads or thread_count()) if total_ns > tuning.HANDOFF_NS else 1
    turns = min(total_ns / shortest_ns, count / tuning.FEWEST_ROWS) // threads
    number = max(
        threads * min(max(turns, 1), tuning.BLOCKS_PER_THREAD) if threads > 1 else 1,
        min(total_ns / tuning.LONGEST_BLOCK_NS, count / _ALIGNMENT),
        total_ns / tuning.PATIENCE_NS,
        count * row_bytes / tuning.BLOCK_BYTES,
    )
    size = max(1, math.ceil(count / (math.ceil(number / threads) * threads)))
    if size > _ALIGNMENT // 2:
        size = math.ceil(size / _ALIGNMENT) * _ALIGNMENT
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def splits_records(records: int, others: int) -> bool:
    """Whether to share a job out by its records, rather than by the rows that they are measured against."""
    return records >= min(others, tuning.FEWEST_ROWS * thread_count())
