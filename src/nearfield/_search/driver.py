"""The one driver: it asks for the route, splits the work over threads and merges it, for any reduction."""

import functools
import threading
from collections.abc import Callable

import numpy as np

from nearfield._engine.reduction import Job, Reduction
from nearfield._reductions.masking import masked
from nearfield._runtime import threads
from nearfield._runtime.blocks import row_blocks
from nearfield._runtime.tuning import BLOCK_BYTES
from nearfield._search.route import Route, Run
from nearfield._search.searched import WHOLE, Searched
from nearfield._types import Array, Rows, Table

Sweep = Callable[[Job], int]
"""Runs a job for one block of records against one part of the others. Returns 1 if a distance may not be finite."""

Visit = Callable[[slice | Array, Sweep, bool], int]
"""`visit(the block's records, sweep, whether the part is all the others)`, on any thread. Returns what `sweep` does."""


def sweep_allowed(route: Route, reduction: Reduction, rows: Rows, allowed: Array | None, job: Job) -> int:
    if allowed is None:
        return route.sweep(reduction, rows, job)
    return route.sweep(reduction.compiled(masked), rows, (job, allowed.view(np.uint8)))


def each_block(
    records: Table, others: Searched, reduction: Reduction, visit: Visit,
    radius: float = 0, record_bytes: int = 0, half: bool = False, allowed: Array | None = None,
) -> int:  # fmt: skip
    """Visit every pair once, with only the `allowed` others if there is such a mask.

    If `half`, the records are the others, and a pair may come in one direction only.
    """
    measure = others.measure
    parts, shares_parts = others.parts(records, reduction)
    record_bytes += measure.temporary_bytes(records)

    def of_block(run: Run, block: slice) -> int:
        is_sorted = run.order is not None
        numbers = slice(run.first + block.start, run.first + block.stop)
        rows = run.table[block] if is_sorted else measure.rows(run.table[block], True)
        route = run.route.part(slice(0, numbers.stop)) if half else run.route
        sweep = functools.partial(sweep_allowed, route, reduction, rows, allowed)
        return visit(numbers if run.order is None else run.order[block] + run.first, sweep, len(parts) == 1)

    def of_part(part: slice) -> bool:
        flags = []
        for run in others.route(records, reduction, radius, part).runs(records):
            count, route = run.table.shape[0], run.route
            unfused = 0 if measure.fuses(count, route.count) else route.count * measure.dtype.itemsize
            # Where blocks grow longer towards the end, they are small, so that the threads finish together.
            row_bytes = max(record_bytes + min(unfused, BLOCK_BYTES // 16), half * BLOCK_BYTES // 256)
            blocks = (
                [slice(0, count)]
                if shares_parts
                else row_blocks(count, route.time_ns(count) / max(count, 1) + measure.row_ns, row_bytes)
            )
            flags += threads.run(functools.partial(of_block, run), blocks, measure.parallel)
        return any(flags)

    return int(any(threads.run(of_part, parts or [WHOLE], shares_parts and measure.parallel)))


def reduce(
    records: Table, others: Searched, reduction: Reduction, job: Job, half: bool = False, allowed: Array | None = None
) -> int:
    """Do a job for all the records. Returns 1 if a distance may not have been finite."""
    lock, has_results = threading.Lock(), np.zeros(records.shape[0] * bool(reduction.merge), bool)

    def visit(rows: slice | Array, sweep: Sweep, is_whole: bool) -> int:
        own = reduction.of_records(job, rows, afresh=not is_whole)
        flag = sweep(own)
        if not is_whole and reduction.merge:
            with lock:
                reduction.merge(reduction.of_records(job, rows), own, has_results[rows])
                has_results[rows] = True
        elif not isinstance(rows, slice):
            reduction.put_back(job, rows, own)
        return flag

    return each_block(records, others, reduction, visit, getattr(job, "radius", 0), 0, half, allowed)
