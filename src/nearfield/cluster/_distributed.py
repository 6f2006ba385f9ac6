"""Lloyd's passes over a Dask array. A pass sends out the centres, and brings back each chunk's sums."""

import copy
import functools
import math
import operator
from fractions import Fraction
from typing import Any

import numpy as np

from nearfield._algorithms.centres import Centres
from nearfield._algorithms.objective import as_float
from nearfield._algorithms.passes import InMemory, Outcome, added_outcomes, farthest_of
from nearfield._algorithms.records import Records
from nearfield._api.learning import read_records
from nearfield._engine.measure import Array
from nearfield._inputs.checks import sample_weights
from nearfield._inputs.chunked import reduced, row_chunks, rows_from
from nearfield._inputs.tables import is_dask
from nearfield._metrics.base import Purpose
from nearfield._metrics.binding import bind


def _local(metric: Any, chunk: Array, weights: Array | None, checked: bool = True) -> Records:
    (name, params), own = metric, sample_weights(None, len(chunk)) if weights is None else weights
    if not checked:
        return read_records(chunk, name, params, own)
    records = Records(chunk, bind((chunk,), ("X",), name, params, Purpose.RANK)[2], own)
    records.keeps_rows, records.heaviest = False, 1  # this task makes one pass, and all chunks share one unit
    return records


def _step(metric: Any, chunk: Array, weights: Array | None, first_row: int, moves: Any, state: Any) -> Any:
    """The state is the chunk's labels and bounds. It is copied, as Dask may run the task again."""
    local = InMemory(Centres(_local(metric, chunk, weights)), len(moves[0]), copy.copy(state))
    return local.assignment.state, local.sums(*moves)


def _outcome(metric: Any, chunk: Array, weights: Array | None, first_row: int, centers: Array) -> Outcome:
    with rows_from(X=first_row):
        return InMemory(Centres(_local(metric, chunk, weights)), len(centers)).outcome(centers)._replace(labels=None)


def _farthest(metric: Any, chunk: Array, weights: Array | None, first_row: int, centers: Array, count: int) -> Any:
    return InMemory(Centres(_local(metric, chunk, weights)), len(centers)).farthest(centers, count)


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


def _draw(
    metric: Any, chunk: Array, weights: Array | None, first_row: int, share: float, seed: int
) -> tuple[Array, Array]:
    with rows_from(X=first_row):
        own = _local(metric, chunk, weights, checked=False).weights
    rows = np.flatnonzero(own)
    rows = np.sort(
        np.random.default_rng(seed).choice(rows, min(len(rows), math.ceil(share * len(chunk))), replace=False)
    )
    return chunk[rows], own[rows]


def drawn_sample(X: Any, weights: Any, size: int, metric: Any, random: np.random.RandomState) -> tuple[Array, Array]:
    """About `size` records that have weight, and their weights. The same pass checks every record."""
    import dask

    chunks = _chunks_of(X, weights, metric)
    seeds = random.randint(1 << 31, size=len(chunks)).tolist()
    parts = dask.compute(
        *(dask.delayed(_draw)(*chunk, size / X.shape[0], seed) for chunk, seed in zip(chunks, seeds, strict=True))
    )
    return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])


def _chunks_of(X: Any, weights: Any, metric: Any) -> list[tuple[Any, ...]]:
    import dask

    own, metric = (
        [None] * X.numblocks[0] if weights is None else weights.to_delayed(),
        dask.delayed(metric, traverse=False),
    )
    return [(metric, chunk, each, first) for (chunk, first, size), each in zip(row_chunks(X), own, strict=True) if size]


class OnWorkers:
    """`centres` holds a sample, for what needs no pass. The weights are None, or chunked as `X` and at most 1."""

    def __init__(self, X: Any, weights: Any, metric: Any, centres: Centres) -> None:
        self._chunks = _chunks_of(X, weights, metric)
        self._centres, self._states = centres, [None] * len(self._chunks)
        self.count, self.labels, self.sizes = X.shape[0], None, np.empty(0)

    def sums(self, centers: Array, shifts: Array | None, origins: Array | None = None) -> tuple[Array, bool]:
        import dask

        moves = dask.delayed((centers, shifts, origins), traverse=False)
        states = self._states if shifts is not None else [None] * len(self._chunks)
        steps = [
            dask.delayed(_step, nout=2)(*chunk, moves, state) for chunk, state in zip(self._chunks, states, strict=True)
        ]
        total, *self._states = dask.persist(
            reduced(_added_steps, [step[1] for step in steps]), *(step[0] for step in steps)
        )
        return total.compute()

    def farthest(self, centers: Array, count: int) -> tuple[Array, Array]:
        import dask

        shipped = dask.delayed(centers, traverse=False)
        parts = [dask.delayed(_farthest)(*chunk, shipped, count) for chunk in self._chunks]
        return reduced(functools.partial(farthest_of, count), parts).compute()

    def outcome(self, centers: Array) -> Outcome:
        import dask

        shipped = dask.delayed(centers, traverse=False)
        outcome = reduced(added_outcomes, [dask.delayed(_outcome)(*chunk, shipped) for chunk in self._chunks]).compute()
        self.sizes = outcome.sizes
        return outcome

    def spread(self) -> float:
        """As `Centres.spread`, over all the records."""
        start = self._centres.overall
        overall = self._centres.means.centers(self.sums(start, None)[0], None, start)
        outcome, squares = self.outcome(overall), self._centres.measure.geometry.squares
        cost = outcome.objective / Fraction(outcome.sizes[0] * overall.shape[1])
        half = (cost.numerator.bit_length() - cost.denominator.bit_length()) // 2  # its root is in range if it is not
        return math.ldexp(math.sqrt(cost / Fraction(4) ** half), half) if squares else as_float(cost)
