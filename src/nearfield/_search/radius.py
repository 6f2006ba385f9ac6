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
from nearfield._inputs.checks import require_room_for_records
from nearfield._reductions.radius import pairs_reduction
from nearfield._runtime import threads
from nearfield._runtime.compiler import Kernel, Native, array_type, kernel
from nearfield._runtime.memory import fits_in_memory, free_memory, require_room
from nearfield._runtime.once import imported
from nearfield._search.driver import Scope, Sweep, each_block
from nearfield._search.failures import require_usable
from nearfield._search.searched import Searched
from nearfield._types import Array, Table

_HIT_BYTES = 36  # a pair in its block, with room to spare, and in the result
_MOST_GUESSED = 1 << 19  # pairs that a block makes room for before it has counted them
_ADVICE = "Lower the radius, or use kneighbors. DBSCAN needs no list of neighbours."
_INDEX, _PLACE = np.dtype(np.intp), np.dtype(np.int32)


def largest_within(radius: float, measure: Measure) -> float:
    """The greatest distance that does not exceed the radius. A ready one that is infinite is beyond any."""
    real = measure.dtype.type
    radius = min(radius, float(np.finfo(real).max)) if isinstance(measure, Ready) else radius
    with np.errstate(over="ignore"):
        rounded = real(radius)
    return float(rounded if float(rounded) <= radius else np.nextafter(rounded, real(-np.inf)))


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


class _Hits(NamedTuple):
    """One block's pairs. Records are numbered within the block, and `rows` says which they are."""

    rows: Array
    records: Array
    others: Array
    distances: Array


class _Collector:
    """Counts every pair as it goes, so that too many are refused before they have taken much of the memory."""

    def __init__(self, measure: Measure, radius: float, skips_self: bool) -> None:
        self.reduction, self.radius = pairs_reduction(measure.dtype), largest_within(radius, measure)
        self.pending: list[Callable[[], _Hits]] = []
        """Each gives a block's pairs, by sweeping it again if they were only counted."""
        self._skips_self, self._per_record, self._found = skips_self, 16.0, 0
        self.half = False
        """Whether to keep just the pairs whose other row is no later than the record."""
        self._lock, self._free = threading.Lock(), functools.cache(free_memory)

    def visit(self, block: slice | Array, sweep: Sweep, is_whole: bool) -> int:
        rows = np.arange(block.start, block.stop) if isinstance(block, slice) else block

        def swept(room: int) -> tuple[Any, int]:
            lists = {"records": _PLACE, "others": _INDEX, "distances": self.reduction.dtype}
            empty = {name: np.empty(room, dtype) for name, dtype in lists.items()}
            job = self.reduction.job(radius=self.radius, found=np.zeros(1, _INDEX), **empty)
            return job, sweep(job)

        def hits(job: Any) -> _Hits:
            records, others, distances = (each[: job.found[0]] for each in (job.records, job.others, job.distances))
            kept = rows[records] != others if self._skips_self else np.ones(len(records), bool)
            kept &= rows[records] >= others if self.half else True
            return _Hits(rows if len(records) else np.empty(0, _INDEX), records[kept], others[kept], distances[kept])

        is_early = fits_in_memory(8 * self._found * _HIT_BYTES, self._free)
        room = min(int(len(rows) * self._per_record * 1.5) + 1024, _MOST_GUESSED) if is_early else 0
        job, flag = swept(room)
        found = int(job.found[0])
        with self._lock:
            self._found += found * (1 + self.half)
            self._per_record = max(self._per_record / 2, found / max(len(rows), 1))
        what = f"the first {self._found:,} pairs within the radius"
        require_room(self._found * _HIT_BYTES, what, _ADVICE, self._free)
        self.pending.append(
            functools.partial(_Hits._make, hits(job)) if found <= room else lambda: hits(swept(found)[0])
        )
        return flag


def _scatter(ends: Native, records: Native, others: Native, distances: Native, indices: Native, values: Native) -> None:
    for at in range(len(records)):
        end = ends[records[at]]
        indices[end], values[end] = others[at], distances[at]
        ends[records[at]] = end + 1


@functools.cache
def _scatter_kernel(dtype: np.dtype[Any], index: np.dtype[Any]) -> Kernel:
    kinds = _INDEX, _PLACE, _INDEX, dtype, index, dtype
    return kernel(_scatter, tuple(array_type(kind, 1, writable=True) for kind in kinds))


def _mirrored(blocks: list[_Hits], count: int) -> _Hits:
    """The same pairs the other way round, but for those of a row with itself."""
    later = np.concatenate([hits.rows[hits.records] for hits in blocks])
    earlier, distances = (np.concatenate([hits[at] for hits in blocks]) for at in (2, 3))
    kept = earlier != later
    return _Hits(np.arange(count), earlier[kept].astype(_PLACE), later[kept], distances[kept])


def within(records: Table, others: Searched, radius: float, skips_self: bool, allowed: Array | None = None) -> Any:
    """The pairs as a CSR array with sorted indices.

    Those have 32 bits where they fit, which SciPy's eigensolvers and scikit-learn's graph methods insist on.
    """
    sparse, count, measure = imported("scipy.sparse"), records.shape[0], others.measure
    require_room_for_records(count, 12)
    collector = _Collector(measure, radius, skips_self)
    others = others.best_for(records, collector.reduction)
    collector.half = (
        allowed is None and not measure.is_short(count, count) and others.can_halve(records, collector.reduction)
    )
    if each_block(
        records,
        others,
        collector.reduction,
        collector.visit,
        Scope(allowed, half=collector.half, radius=collector.radius),
        _HIT_BYTES,
    ):
        require_usable(records, others.table, measure, "Y", infinite_allowed=True)
    blocks = threads.run(operator.call, collector.pending, measure.parallel)
    blocks += [_mirrored(blocks, count)] if collector.half else []
    starts, offsets = np.zeros(count + 1, _INDEX), []
    totals = starts[1:]
    for hits in blocks:
        offsets.append(totals[hits.rows])
        totals[hits.rows] += np.bincount(hits.records, minlength=len(hits.rows))
    np.cumsum(totals, out=totals)
    index = np.dtype(sparse.get_index_dtype(maxval=max(count, others.count, int(starts[-1]))))
    indices, values = np.empty(starts[-1], index), np.empty(starts[-1], measure.dtype)

    def scatter(at: int) -> None:
        _scatter_kernel(measure.dtype, index)(starts[blocks[at].rows] + offsets[at], *blocks[at][1:], indices, values)

    threads.run(scatter, range(len(blocks)))
    graph = sparse.csr_array((values, indices, starts.astype(index)), shape=(count, others.count))
    graph.sort_indices()
    return graph
