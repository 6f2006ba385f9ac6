"""Lloyd's passes over a Dask array. A pass sends out the centres, and brings back each chunk's sums."""

import copy
import functools
import math
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from nearfield._algorithms.centers import CenterFinder
from nearfield._algorithms.counted import Counted
from nearfield._algorithms.objective import as_float
from nearfield._algorithms.passes import InMemory, Outcome, added_outcomes, farthest_of
from nearfield._algorithms.records import Records, read_records
from nearfield._algorithms.sampling import importances, priority_sample
from nearfield._inputs.checks import sample_weights
from nearfield._inputs.chunked import delayed_chunks, reduced, row_chunks, rows_from
from nearfield._inputs.tables import is_dask
from nearfield._metrics.base import Purpose
from nearfield._metrics.binding import bind
from nearfield._types import Array

_LEAST_DRAWN, _LEAST_PER_CLUSTER = 256, 16  # from a chunk, however small its share


class Chunk(NamedTuple):
    """The metric and the cells are delayed, and so are the weights unless they are None."""

    metric: Any
    cells: Any
    weights: Any
    first_row: int
    counted: int
    """How many of its records have weight."""


def _local(metric: Any, cells: Array, weights: Array | None) -> Counted:
    """Of cells that have been checked."""
    (name, params), own = metric, sample_weights(None, len(cells)) if weights is None else weights
    table, _, measure = bind((cells,), ("X",), name, params, Purpose.RANK)
    counted = Counted(Records(table, measure, own))
    counted.records.keeps_rows, counted.records.heaviest = False, 1  # a task makes one pass; all chunks share one unit
    return counted


def _step(metric: Any, cells: Array, weights: Array | None, first_row: int, moves: Any, state: Any) -> Any:
    """The state is the chunk's labels and bounds. It is copied, as Dask may run the task again."""
    local = InMemory(CenterFinder(_local(metric, cells, weights).records), len(moves[0]), copy.copy(state))
    return local.assignment.state, local.sums(*moves)


def _outcome(metric: Any, cells: Array, weights: Array | None, first_row: int, centers: Array) -> Outcome:
    counted = _local(metric, cells, weights)
    with rows_from(X=first_row), counted.naming_rows():
        return InMemory(CenterFinder(counted.records), len(centers)).outcome(centers)._replace(labels=None)


def _farthest(metric: Any, cells: Array, weights: Array | None, first_row: int, centers: Array, count: int) -> Any:
    return InMemory(CenterFinder(_local(metric, cells, weights).records), len(centers)).farthest(centers, count)


def _added_steps(*steps: tuple[Array, bool]) -> tuple[Array, bool]:
    return functools.reduce(operator.add, (step[0] for step in steps)), any(step[1] for step in steps)


def chunked_weights(given: Any, X: Any) -> tuple[Any, float]:
    """The weights over their largest, chunked as `X`, and that largest."""
    if given is None:
        return None, 1.0
    import dask
    import dask.array as da

    weights = da.asarray(given if is_dask(given) else sample_weights(given, X.shape[0])).astype(np.float64)
    if weights.shape != X.shape[:1]:
        raise ValueError(f"sample_weight must have shape {X.shape[:1]}; got {weights.shape}")
    least, largest = dask.compute(weights.min(), weights.max())
    if not (least >= 0 and 0 < largest < np.inf):
        raise ValueError("sample_weight must be finite and not negative, with at least one value above zero")
    return weights.rechunk(X.chunks[:1]) / largest, float(largest)


def chunks_of(X: Any, weights: Any, metric: Any) -> list[Chunk]:
    """The weights are None, or chunked as `X` and at most 1."""
    import dask

    own, counts = [None] * X.numblocks[0], X.chunks[0]
    if weights is not None:
        own = delayed_chunks(weights)
        counts = dask.compute(*map(dask.delayed(np.count_nonzero), own))
    shipped = dask.delayed(metric, traverse=False)
    return [
        Chunk(shipped, cells, each, first, int(count))
        for (cells, first, size), each, count in zip(row_chunks(X), own, counts, strict=True)
        if size
    ]


def _task(function: Callable[..., Any], chunk: Chunk, *more: Any, nout: int | None = None) -> Any:
    import dask

    return dask.delayed(function, nout=nout)(chunk.metric, chunk.cells, chunk.weights, chunk.first_row, *more)


class _Sample(NamedTuple):
    """Weighted records that stand for `counted` of them."""

    cells: Array
    weights: Array
    counted: int
    seed: int
    """For the next draw from it, so that no draw depends on the order in which tasks run."""


def _thinned(share: float, clusters: int, cells: Array, records: Records, counted: int, seed: int) -> _Sample:
    """The records if they are few, and else a sample for a `share` of those that they stand for."""
    size = max(math.ceil(share * counted), _LEAST_DRAWN, _LEAST_PER_CLUSTER * clusters)
    if records.count <= size:
        return _Sample(cells, records.weights, counted, seed)
    random = np.random.RandomState(seed)
    rows, factors = priority_sample(
        importances(records, clusters, records.measure.geometry.squares, random), size, random
    )
    return _Sample(cells[rows], records.weights[rows] * factors, counted, random.randint(1 << 31))


def _draw(metric: Any, cells: Array, weights: Array | None, first_row: int, thin: Any, seed: int) -> _Sample:
    with rows_from(X=first_row):
        whole = read_records(cells, metric[0], metric[1], sample_weights(None, len(cells)))
    if weights is not None and not weights.any():
        return _Sample(cells[:0], weights[:0], 0, seed)
    records = whole if weights is None else Counted(whole.weighted(weights)).records
    return thin(cells if weights is None else cells[weights > 0], records, records.count, seed)


def _pooled(metric: Any, thin: Any, *parts: _Sample) -> _Sample:
    cells, weights, counts, seeds = zip(*parts, strict=True)
    if not any(counts):
        return parts[0]
    joined = np.concatenate(cells)
    return thin(joined, read_records(joined, metric[0], metric[1], np.concatenate(weights)), sum(counts), seeds[0])


def drawn_sample(chunks: list[Chunk], size: int, clusters: int, random: np.random.RandomState) -> tuple[Array, Array]:
    """About `size` records that stand for all, and their weights. The same pass checks every record.

    Each chunk gives enough to show its own `clusters`. Of many chunks that is too much, so samples are pooled and
    drawn from again.
    """
    thin = functools.partial(_thinned, size / sum(chunk.counted for chunk in chunks), clusters)
    seeds = iter(random.randint(1 << 31, size=sum(chunk.counted > 0 for chunk in chunks)).tolist())
    parts = [_task(_draw, chunk, thin, next(seeds) if chunk.counted else 0) for chunk in chunks]
    return reduced(_pooled, parts, chunks[0].metric, thin).compute()[:2]


class OnWorkers:
    """`centres` holds a sample, for what needs no pass."""

    def __init__(self, chunks: list[Chunk], finder: CenterFinder) -> None:
        self._chunks = [chunk for chunk in chunks if chunk.counted]
        self._finder, self._states = finder, [None] * len(self._chunks)
        self.count, self.labels, self.sizes = sum(chunk.counted for chunk in chunks), None, np.empty(0)

    def sums(self, centers: Array, shifts: Array | None, origins: Array | None = None) -> tuple[Array, bool]:
        import dask

        moves = dask.delayed((centers, shifts, origins), traverse=False)
        states = self._states if shifts is not None else [None] * len(self._chunks)
        steps = [_task(_step, chunk, moves, state, nout=2) for chunk, state in zip(self._chunks, states, strict=True)]
        total, *self._states = dask.persist(
            reduced(_added_steps, [step[1] for step in steps]), *(step[0] for step in steps)
        )
        return total.compute()

    def farthest(self, centers: Array, count: int) -> tuple[Array, Array]:
        import dask

        shipped = dask.delayed(centers, traverse=False)
        parts = [_task(_farthest, chunk, shipped, count) for chunk in self._chunks]
        return reduced(functools.partial(farthest_of, count), parts).compute()

    def outcome(self, centers: Array) -> Outcome:
        import dask

        shipped = dask.delayed(centers, traverse=False)
        outcome = reduced(added_outcomes, [_task(_outcome, chunk, shipped) for chunk in self._chunks]).compute()
        self.sizes = outcome.sizes
        return outcome

    def spread(self) -> float:
        """As `Centres.spread`, over all the records."""
        start = self._finder.overall
        overall = self._finder.means.centers(self.sums(start, None)[0], None, start)
        outcome, squares = self.outcome(overall), self._finder.measure.geometry.squares
        cost = outcome.objective / Fraction(outcome.sizes[0] * overall.shape[1])
        half = (cost.numerator.bit_length() - cost.denominator.bit_length()) // 2  # its root is in range if it is not
        return math.ldexp(math.sqrt(cost / Fraction(4) ** half), half) if squares else as_float(cost)
