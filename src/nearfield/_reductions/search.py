"""Running a k-nearest reduction over whole tables: split either side, merge, and settle the rare rows."""

import functools

import numpy as np

from nearfield._engine.blocks import row_blocks, splits_records
from nearfield._engine.measure import Array, Measure, Ready, Rows, Table
from nearfield._engine.tuning import BLOCK_BYTES, PANEL_BYTES, RESIDENT_BYTES
from nearfield._reductions.matrix import fill_matrix, resident
from nearfield._reductions.nearest import nearest_kernel
from nearfield._runtime import threads

Found = tuple[Array, Array, int]
"""Indices and distances, each k x records, and 1 if some distance may not have been finite."""

_INDEX = np.dtype(np.intp)
_MOST_OTHERS = 1 << 30  # beside float32 distances, lanes hold 32-bit indices


def search_rows(records: Rows, others: Rows, measure: Measure, k: int) -> Found:
    """`search` in one piece, on rows in working form."""
    shape = k, records.shape[0]
    index, distance = job = np.empty(shape, _INDEX), np.empty(shape, measure.dtype)
    return index, distance, measure.sweep(nearest_kernel(k, measure.dtype), records, others, job, True)


def search(records: Table, others: Table, measure: Measure, k: int) -> Found:
    """The k nearest others of each record. Where too few are at a finite distance, infinity stands."""
    count, other_count = records.shape[0], others.shape[0]
    if measure.is_short(count, other_count):
        return search_rows(measure.rows(records[:], True), measure.rows(others[:]), measure, k)
    if isinstance(measure, Ready):
        return _search_part(records, others, measure, k, slice(0, other_count))

    fused = measure.fuses(count, other_count)
    row_bytes = measure.temporary_bytes(others)
    search_part = functools.partial(_search_part, records, others, measure, k)
    if splits_records(count, other_count):
        size = min(RESIDENT_BYTES // row_bytes + 1 if row_bytes else _MOST_OTHERS, _MOST_OTHERS)
        size = size if fused else min(size, RESIDENT_BYTES // PANEL_BYTES)
        parts = (slice(start, start + size) for start in range(0, other_count, size))
        return functools.reduce(_merge, map(search_part, parts))
    row_bytes += 0 if fused else count * measure.dtype.itemsize
    blocks = row_blocks(other_count, max(count, 4) * measure.pair_ns + measure.row_ns, row_bytes)
    return _merge(*threads.run(functools.partial(search_part, parallel=False), blocks))


def _search_part(records: Table, others: Table, measure: Measure, k: int, part: slice, parallel: bool = True) -> Found:
    count, kernel = records.shape[0], nearest_kernel(k, measure.dtype)
    index, distance = np.empty((k, count), np.intp), np.empty((k, count), measure.dtype)
    kept = resident(others[part], measure) if parallel else measure.rows(others[part])

    def sweep(block: slice) -> int:
        return measure.sweep(
            kernel, measure.rows(records[block], True), kept, (index[:, block], distance[:, block]), True
        )

    blocks = [slice(None)]
    if parallel:
        other_count = kept.shape[0]
        row_bytes = measure.temporary_bytes(records)
        if not measure.fuses(count, other_count):
            row_bytes += min(other_count * measure.dtype.itemsize, BLOCK_BYTES // 16)
        blocks = row_blocks(count, (other_count + 8) * measure.pair_ns + measure.row_ns, row_bytes)
    flags = threads.run(sweep, blocks)
    if part.start:
        index += part.start
    return index, distance, int(any(flags))


def _merge(*parts: Found) -> Found:
    """Parts come in the order of their indices, so a stable sort keeps the tie rule."""
    indices, distances, flags = zip(*parts, strict=True)
    index, distance = np.concatenate(indices), np.concatenate(distances)
    order = distance.argsort(axis=0, kind="stable")[: len(indices[0])], np.arange(index.shape[1])
    return index[order], distance[order], int(any(flags))


def settle(records: Table, others: Table, measure: Measure, index: Array, distance: Array) -> int | None:
    """Rank overflowed distances, which a sweep cannot tell from none. Returns a row with too few defined."""
    profile = np.empty((1, others.shape[0]), measure.dtype)
    for row in np.flatnonzero(np.isinf(distance[-1])).tolist():
        fill_matrix(records[row : row + 1], others, measure, profile)
        index[:, row] = profile[0].argsort(kind="stable")[: len(index)]  # NaN sorts last
        distance[:, row] = profile[0, index[:, row]]
        if np.isnan(distance[-1, row]):
            return int(row)
    return None
