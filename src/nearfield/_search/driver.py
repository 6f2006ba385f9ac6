"""The one driver: it asks for the route, splits the work over threads and merges it, for any reduction."""

import functools
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nearfield._engine.reduction import Job, Reduction
from nearfield._reductions.masking import masked
from nearfield._runtime import threads
from nearfield._runtime.blocks import row_blocks
from nearfield._runtime.tuning import BLOCK_BYTES
from nearfield._search.route import WHOLE, Route, Run
from nearfield._search.searched import Asked, Searched
from nearfield._types import Array, Rows, Table

STRETCH = 256

Sweep = Callable[[Job], int]
"""Runs a job for one block of records against one part of the others. Returns 1 if a distance may not be finite."""

Visit = Callable[[slice | Array, Sweep, bool], int]
"""`visit(the block's records, sweep, whether the part is all the others)`, on any thread. Returns what `sweep` does."""


class Scope(NamedTuple):
    """Which pairs a job needs."""

    allowed: Array | None = None
    """A mask over the others."""
    only: Array | None = None
    """The ascending numbers of the records that take part."""
    half: bool = False
    """The records are the others, and each meets only the rows up to the end of its own stretch of STRETCH rows."""
    ahead: int = 0
    """And of so many stretches more."""
    radius: float = 0
    groups: Array | None = None
    """See `Route.grouped`."""


def sweep_allowed(route: Route, reduction: Reduction, rows: Rows, allowed: Array | None, job: Job) -> int:
    if allowed is None:
        return route.sweep(reduction, rows, job)
    return route.sweep(reduction.compiled(masked), rows, (job, allowed.view(np.uint8)))


def each_block(
    records: Table, others: Searched, reduction: Reduction, visit: Visit, scope: Scope, record_bytes: int = 0
) -> int:
    """Visit every pair in the scope once."""
    measure, half = others.measure, scope.half
    asked = Asked(records, records.shape[0] if scope.only is None else len(scope.only), reduction, scope.radius)
    parts, shares_parts = others.parts(asked)
    record_bytes += measure.temporary_bytes(records)

    def last_met(block: slice) -> int:
        return int(block.start // STRETCH + 1 + scope.ahead) * STRETCH

    def of_block(run: Run, block: slice) -> int:
        numbers, rows = run.block(block)
        route = run.route.part(slice(0, last_met(block) - run.route.first)) if half else run.route
        return visit(numbers, functools.partial(sweep_allowed, route, reduction, rows, scope.allowed), len(parts) == 1)

    def of_part(part: slice) -> bool:
        flags, route = [], others.route(asked, part)
        for run in (route if scope.groups is None else route.grouped(scope.groups)).runs(records, scope.only):
            count = run.count
            unfused = 0 if measure.fuses(count, route.count) else route.count * measure.dtype.itemsize
            row_bytes = record_bytes + min(unfused, BLOCK_BYTES // 16)
            row_ns = route.time_ns(count) / max(count, 1) + measure.row_ns
            blocks = [slice(0, count)] if shares_parts else row_blocks(count, row_ns, row_bytes)
            if half and blocks:  # they grow longer towards the end, so they are small, and threads finish together
                size = min(1 << blocks[0].stop.bit_length() - 1, STRETCH)
                blocks = [slice(at, min(at + size, count)) for at in range(0, count, size)]
                blocks = [block for block in blocks if last_met(block) > route.first]
            flags += threads.run(functools.partial(of_block, run), blocks, measure.parallel, spread=not half)
        return any(flags)

    return int(any(threads.run(of_part, parts or [WHOLE], shares_parts and measure.parallel)))


def reduce(records: Table, others: Searched, reduction: Reduction, job: Job, **scope: Any) -> int:
    """Do a job, in a `Scope`. Returns 1 if a distance may not have been finite."""
    lock, has_results = threading.Lock(), None

    def visit(rows: slice | Array, sweep: Sweep, is_whole: bool) -> int:
        nonlocal has_results
        own = reduction.of_records(job, rows, afresh=not is_whole)
        flag = sweep(own)
        if not is_whole and reduction.merge:
            with lock:
                has_results = np.zeros(records.shape[0], bool) if has_results is None else has_results
                reduction.merge(reduction.of_records(job, rows), own, has_results[rows])
                has_results[rows] = True
        elif not isinstance(rows, slice):
            reduction.put_back(job, rows, own)
        return flag

    declared = {name: getattr(job, name) for name in ("radius", "groups") if hasattr(job, name)}
    return each_block(records, others, reduction, visit, Scope(**declared, **scope))
