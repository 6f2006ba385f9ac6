"""Finding every pair within a radius in whole tables."""

import functools
import operator
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nearfield._engine.measure import Measure
from nearfield._engine.ready import Ready
from nearfield._engine.tiled import Tiled
from nearfield._reductions.radius import _reduction
from nearfield._runtime import threads
from nearfield._runtime.compiler import Kernel, Native, array_type, kernel
from nearfield._runtime.memory import fits_in_memory, free_memory, require_room
from nearfield._runtime.once import imported
from nearfield._search.driver import other_parts, record_blocks, sorted_runs, tree_blocks, tree_of
from nearfield._search.matrices import resident
from nearfield._search.tree.building import Tree
from nearfield._types import Array, Table

_HIT_BYTES = 36  # a pair in its block, with room to spare, and in the result
_MOST_GUESSED = 1 << 19  # pairs that a block makes room for before it has counted them
_ADVICE = "Lower the radius, or use kneighbors. DBSCAN needs no list of neighbours."
_INDEX, _PLACE = np.dtype(np.intp), np.dtype(np.int32)


def largest_within(radius: float, measure: Measure) -> float:
    """The greatest distance that does not exceed the radius. A ready one that is infinite is beyond any."""
    dtype = measure.dtype
    radius = min(radius, float(np.finfo(dtype).max)) if isinstance(measure, Ready) else radius
    with np.errstate(over="ignore"):
        rounded = dtype.type(radius)
    return float(rounded if float(rounded) <= radius else np.nextafter(rounded, dtype.type(-np.inf)))


def for_threshold(measure: Measure, radius: float) -> tuple[Measure, float]:
    """A measure and radius that admit just the same pairs, without a square root where that is safe."""
    real, bound, limits = measure.dtype.type, largest_within(radius, measure), np.finfo(measure.dtype)
    squared = measure.formula.squared if isinstance(measure, Tiled) else None
    if not (isinstance(measure, Tiled) and squared and limits.smallest_normal**0.25 < bound < limits.max**0.25):
        return measure, bound
    key = real(bound) ** 2 * (1 + 8 * limits.eps)
    while np.sqrt(key) > bound:
        key = np.nextafter(key, real(0))
    return measure.without_root(), float(key)


class Hits(NamedTuple):
    """One block's pairs. Records are numbered within the block, and `rows` says which they are."""

    rows: Array
    records: Array
    others: Array
    distances: Array


Pending = Callable[[], Hits]
"""Gives a block's pairs, by sweeping it again if they were only counted."""


class _Collector:
    """Counts every pair as it goes, so that too many are refused before they have taken much of the memory."""

    def __init__(self, radius: float, dtype: np.dtype[Any], skips_self: bool, index: np.dtype[Any]) -> None:
        self.radius, self.dtype, self.skips_self, self.index = radius, dtype, skips_self, index
        self.per_record, self.flagged = 16.0, False
        self._found, self._lock, self._free = 0, threading.Lock(), functools.cache(free_memory)

    def collect(self, rows: Array, index_of: Callable[[Array], Array], sweep: Callable[[Any], int]) -> Pending:
        def swept(room: int) -> tuple[list[Array], int]:
            arrays, counter = [np.empty(room, kind) for kind in (_PLACE, _PLACE, self.dtype)], np.zeros(1, _INDEX)
            if sweep((self.radius, *arrays, counter)):
                self.flagged = True
            return arrays, int(counter[0])

        def hits(arrays: list[Array], found: int) -> Hits:
            records, others, distances = (array[:found] for array in arrays)
            others = index_of(others).astype(self.index, copy=False)
            if self.skips_self or found < 0.6 * len(arrays[0]):
                kept = rows[records] != others if self.skips_self else np.ones(found, bool)
                records, others, distances = records[kept], others[kept], distances[kept]
            return Hits(rows if found else np.empty(0, _INDEX), records, others, distances)

        is_early = fits_in_memory(8 * self._found * _HIT_BYTES, self._free)
        room = min(int(len(rows) * self.per_record * 1.5) + 1024, _MOST_GUESSED) if is_early else 0
        arrays, found = swept(room)
        with self._lock:
            self._found += found
            self.per_record = max(self.per_record / 2, found / max(len(rows), 1))
        require_room(
            self._found * _HIT_BYTES, f"the first {self._found:,} pairs within the radius", _ADVICE, self._free
        )
        return functools.partial(Hits._make, hits(arrays, found)) if found <= room else lambda: hits(*swept(found))


def _hits_of_all(
    records: Table, others: Table, measure: Measure, collector: _Collector, offset: int = 0
) -> list[Pending]:
    parts, shares_parts = other_parts(records, others, measure)
    reduction, count = _reduction(measure.dtype), records.shape[0]

    def of_part(part: slice) -> list[Pending]:
        kept = measure.rows(others[part]) if shares_parts else resident(others[part], measure)
        if not shares_parts:
            kept = measure.screened(records, kept, radius=collector.radius)

        def of_block(block: slice) -> Pending:
            sweep = functools.partial(measure.sweep, reduction, measure.rows(records[block], True), kept)
            return collector.collect(
                np.arange(block.start, block.stop) + offset, lambda at: at + np.intp(part.start), sweep
            )

        blocks = (
            [slice(0, count)]
            if shares_parts
            else record_blocks(records, kept.shape[0], measure, result_bytes=_HIT_BYTES)
        )
        return threads.run(of_block, blocks, measure.parallel)

    return [hits for part in threads.run(of_part, parts, shares_parts and measure.parallel) for hits in part]


def _hits_of_tree(records: Table, others: Table, tree: Tree, measure: Measure, collector: _Collector) -> list[Pending]:
    def of_block(run: slice, near: Tree, block: slice) -> Pending:
        sweep = functools.partial(measure.sweep_tree, _reduction(measure.dtype), near.rows[block], tree)
        return collector.collect(near.order[block] + run.start, tree.order.take, sweep)

    found = []
    for run, near in sorted_runs(records, others, tree, measure):
        if near is None:
            found += _hits_of_all(records[run], others, measure, collector, run.start)
        else:
            found += threads.run(functools.partial(of_block, run, near), tree_blocks(len(near.rows), tree, measure))
    return found


def _scatter(ends: Native, records: Native, others: Native, distances: Native, indices: Native, values: Native) -> None:
    for at in range(len(records)):
        end = ends[records[at]]
        indices[end], values[end] = others[at], distances[at]
        ends[records[at]] = end + 1


@functools.cache
def _scatter_kernel(dtype: np.dtype[Any], index: np.dtype[Any]) -> Kernel:
    kinds = _INDEX, _PLACE, index, dtype, index, dtype
    return kernel(_scatter, tuple(array_type(kind, 1, writable=True) for kind in kinds))


def within(records: Table, others: Table, measure: Measure, radius: float, skips_self: bool) -> tuple[Any, bool]:
    """The pairs as a CSR array with sorted indices, and whether some distance may not have been finite.

    Its indices have 32 bits where they fit, which SciPy's eigensolvers and scikit-learn's graph methods insist on.
    """
    sparse, count = imported("scipy.sparse"), records.shape[0]
    index = np.dtype(sparse.get_index_dtype(maxval=max(count, others.shape[0])))
    collector = _Collector(largest_within(radius, measure), measure.dtype, skips_self, index)
    tree = tree_of(others, count, measure)
    if tree is None:
        pending = _hits_of_all(records, others, measure, collector)
    else:
        pending = _hits_of_tree(records, others, tree, measure, collector)
    blocks = threads.run(operator.call, pending, measure.parallel)
    starts, offsets = np.zeros(count + 1, _INDEX), []
    totals = starts[1:]
    for hits in blocks:
        offsets.append(totals[hits.rows])
        totals[hits.rows] += np.bincount(hits.records, minlength=len(hits.rows))
    np.cumsum(totals, out=totals)
    indices, values = np.empty(starts[-1], index), np.empty(starts[-1], measure.dtype)

    def scatter(at: int) -> None:
        hits = blocks[at]
        _scatter_kernel(measure.dtype, index)(starts[hits.rows] + offsets[at], *hits[1:], indices, values)

    threads.run(scatter, range(len(blocks)))
    starts = starts.astype(sparse.get_index_dtype(indices, int(starts[-1])))
    graph = sparse.csr_array((values, indices, starts), shape=(count, others.shape[0]))
    graph.sort_indices()
    return graph, collector.flagged
