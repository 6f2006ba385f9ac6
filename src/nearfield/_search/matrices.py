"""Keep everything: the full matrix, the condensed matrix, or one distance for each pair of rows."""

import itertools
import math
from collections.abc import Callable

import numpy as np

from nearfield._engine.filling import pairs_before
from nearfield._engine.measure import Measure
from nearfield._runtime import threads
from nearfield._runtime.blocks import row_blocks, splits_records
from nearfield._runtime.memory import allocate
from nearfield._runtime.tuning import HANDOFF_NS
from nearfield._types import Array, Rows, Table


def resident(table: Table, measure: Measure, packed: bool = False) -> Rows:
    """A whole table in working form, for the side of a job that every block reads."""
    count = table.shape[0]
    blocks = row_blocks(count, measure.row_ns) if measure.temporary_bytes(table) else []
    if len(blocks) < 2 or not isinstance(first := measure.rows(table[:1]), np.ndarray):
        return measure.rows(table[:], packed)
    rows = allocate((count, first.shape[1]), first.dtype)
    threads.run(lambda block: np.copyto(rows[block], measure.rows(table[block])), blocks)
    return rows


def _write(out: Array, measure: Measure, compute: Callable[[Array], int | None]) -> int | None:
    """Let `compute` write `out`, by way of the working dtype if `out` is narrower."""
    if out.dtype == measure.dtype:
        return compute(out)
    wide = np.empty(out.shape, measure.dtype)
    flag = compute(wide)
    with np.errstate(over="ignore"):
        out[...] = wide
    return flag


def fill_matrix(
    records: Table,
    others: Table,
    measure: Measure,
    out: Array,
    then: Callable[[Array], int] | None = None,
    ready: Rows | None = None,
) -> int:
    """Every distance into `out`, then `then(finished rows)` while they are in cache. Returns the flags, or-ed.

    `ready` is the others' working rows, if they are at hand.
    """
    count, other_count = out.shape
    if other_count == 1 and count > 1 and measure.symmetric:  # one other row would fill one lane
        return fill_matrix(others, records, measure, out.T) | (then(out) if then else 0)
    in_place = out.dtype == measure.dtype
    if in_place and measure.is_short(count, other_count):
        flag = measure.fill(measure.rows(records[:]), measure.rows(others[:], True) if ready is None else ready, out)
        return flag | then(out) if then else flag

    def fill(rows: Rows, other_rows: Rows, target: Array) -> int:
        return _write(target, measure, lambda block: measure.fill(rows, other_rows, block)) or 0

    def by_records(block: slice) -> int:
        flag = fill(measure.rows(records[block]), kept, out[block])
        return flag | then(out[block]) if then else flag

    cell_bytes = measure.dtype.itemsize if then or not in_place else 0
    if splits_records(count, other_count):
        kept = resident(others, measure, packed=True) if ready is None else ready
        row_bytes = measure.temporary_bytes(records) + other_count * cell_bytes
        blocks = row_blocks(count, other_count * measure.pair_ns + measure.row_ns, row_bytes)
        flags = threads.run(by_records, blocks, measure.parallel)
    else:
        kept = resident(records, measure)
        row_bytes = measure.temporary_bytes(others) + (0 if in_place else count * cell_bytes)
        blocks = row_blocks(other_count, count * measure.pair_ns + measure.row_ns, row_bytes)

        def by_others(block: slice) -> int:
            return fill(
                kept,
                ready[block] if isinstance(ready, np.ndarray) else measure.rows(others[block], True),
                out[:, block],
            )

        flags = threads.run(by_others, blocks, measure.parallel)
        if then:
            flags += threads.run(lambda block: then(out[block]), row_blocks(count, other_count))
    return int(any(flags))


def first_row_from(pair: int, count: int) -> int:
    """The first of `count` rows whose pairs start at or after position `pair` of the condensed matrix."""
    # The last r rows hold r (r - 1) / 2 pairs.
    left = pairs_before(count, count) - pair
    return count - (math.isqrt(8 * left + 1) + 1) // 2


def fill_condensed(records: Table, measure: Measure, out: Array) -> None:
    """The distance of each row to each later one. Blocks hold equal numbers of pairs, not of rows."""
    count, in_place = records.shape[0], out.dtype == measure.dtype
    if in_place and measure.is_short(count // 2, count):
        return measure.fill_condensed(measure.rows(records[:]), 0, count - 1, out)
    rows = resident(records, measure)
    shares = len(row_blocks(count // 2, count * measure.pair_ns, 0 if in_place else count * measure.dtype.itemsize))
    edges = sorted({first_row_from(len(out) * share // shares, count) for share in range(shares + 1)})

    def fill(edge: tuple[int, int]) -> None:
        first, stop = edge
        target = out[pairs_before(first, count) : pairs_before(stop, count)]
        _write(target, measure, lambda block: measure.fill_condensed(rows, first, stop, block))

    threads.run(fill, list(itertools.pairwise(edges)), measure.parallel)
    return None


def fill_paired(records: Table, others: Table, measure: Measure, out: Array) -> None:
    """The distance of each record to the same row of the others."""

    def fill(block: slice) -> None:
        measure.zip(measure.rows(records[block]), measure.rows(others[block]), out[block])

    row_ns = 2 * (measure.pair_ns + measure.row_ns)
    if len(out) * row_ns < HANDOFF_NS:
        return fill(slice(None))
    row_bytes = measure.temporary_bytes(records) + measure.temporary_bytes(others)
    threads.run(fill, row_blocks(len(out), row_ns, row_bytes), measure.parallel)
    return None


def profile_of(row: int, records: Table, others: Table, measure: Measure) -> Array:
    """One record's distance to each of the others."""
    profile = np.empty((1, others.shape[0]), measure.dtype)
    fill_matrix(records[row : row + 1], others, measure, profile)
    return profile[0]
