"""Choosing the records that start as centres."""

import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np

from nearfield._algorithms.records import Records
from nearfield._reductions.nearest import Lists
from nearfield._reductions.trials import trials_reduction
from nearfield._runtime import threads
from nearfield._runtime.blocks import row_blocks
from nearfield._runtime.tuning import PANEL_BYTES
from nearfield._search.nearest import search
from nearfield._types import Array

_SAMPLE, _SAMPLE_PER_CENTER = 4096, 16
_ONE_BY_ONE, _BATCHES = 256, 8  # after so many centres, a batch adds one in so many more
_RIVALS = 2  # candidates that a record counts for: its nearest
_DRAW_BYTES = 32  # for each record of a block that is drawn from
_STALE = 0.25  # once this share of a sample's cost is left, the rest of the cost may lie outside it


def random_rows(records: Records, count: int, random: np.random.RandomState) -> Array:
    """Distinct rows, drawn by weight. Rows of weight 0 come last."""
    rows, clocks = np.empty(0, np.intp), np.empty(0)
    for block in row_blocks(records.count, 0, _DRAW_BYTES):
        with np.errstate(divide="ignore"):
            more = random.standard_exponential(block.stop - block.start) / records.relative_weights(block)
        rows, clocks = np.append(rows, np.arange(block.start, block.stop)), np.append(clocks, more)
        first = np.argpartition(clocks, min(count, len(clocks)) - 1)[:count]
        rows, clocks = rows[first], clocks[first]
    return rows


def filled_up(rows: Array, count: int) -> Array:
    """These distinct rows, and then the first of the others, to make `count`."""
    return np.append(rows, np.setdiff1d(np.arange(count), rows)[: count - len(rows)])


def _drawn(ends: Array, shares: Array) -> Array:
    """The positions in which these shares of a cumulative sum fall."""
    return np.minimum(ends.searchsorted(shares * ends[-1], "right"), ends.searchsorted(ends[-1]))


def _drawn_by_block(records: Records, chances: Callable[[slice], Array], shares: Array) -> Array | None:
    """`_drawn` for sorted shares, and `chances(block)` that are never held whole. None if they are all 0."""
    blocks = row_blocks(records.count, 4, _DRAW_BYTES, threads=4)
    ends = np.cumsum([0, *threads.run(lambda block: chances(block).sum(), blocks)])
    if not ends[-1]:
        return None
    edges = _drawn(ends[1:], shares).searchsorted(np.arange(len(ends)))

    def draw(at: int) -> Array:
        own = (shares[edges[at] : edges[at + 1]] * ends[-1] - ends[at]) / (ends[at + 1] - ends[at])
        return _drawn(chances(blocks[at]).cumsum(), own) + blocks[at].start

    return np.concatenate(threads.run(draw, np.flatnonzero(np.diff(edges)).tolist()))


def unit_of(closest: Array) -> float:
    """A factor that keeps the squares of these distances in range."""
    return 1 / max(float(closest.max()), 1e-300)


def costs_of(closest: Array, unit: float, squared: bool) -> Array:
    sizes = np.multiply(closest, unit, dtype=np.float64)
    return np.square(sizes, out=sizes) if squared else sizes


def _greedy(
    records: Records, closest: Array, unit: float, squared: bool, tries: int, random: np.random.RandomState
) -> Iterator[int]:
    """Rows, each the best of `tries` drawn by cost, until the total cost has fallen to a _STALE share."""
    measure, weights, blocks = records.measure, records.weights, records.blocks(tries)
    reduction, lanes = trials_reduction(measure.dtype), PANEL_BYTES // measure.dtype.itemsize
    trials, spare = np.empty((2, tries, records.count), measure.dtype)

    def costs_in(block: slice) -> Array:
        totals = np.zeros((tries, lanes))
        own = {"closest": closest[block], "weights": weights[block], "trials": trials[:, block]}
        job = reduction.job(unit=unit, squared=squared, totals=totals, **own)
        measure.sweep(reduction, records.rows(block), others, job)
        return totals

    ends = (costs_of(closest, unit, squared) * weights).cumsum()
    least = ends[-1] * _STALE
    while ends[-1] > least:
        candidates = _drawn(ends, random.uniform(size=tries))
        others = measure.rows(records.take(candidates)[:])
        best = int(threads.total(costs_in, blocks).sum(axis=1).argmin())
        yield int(candidates[best])
        closest, trials, spare = trials[best], spare, trials
        closest[candidates[best]] = 0  # even if the metric puts a record at some distance from itself
        np.maximum(closest, 0, out=closest)
        ends = (costs_of(closest, unit, squared) * weights).cumsum()


def _in_batches(
    records: Records, closest: Array, unit: float, squared: bool, tries: int, done: int, random: np.random.RandomState
) -> Iterator[int]:
    """As `_greedy`, once there are `done` centres: so many that a small share more will seldom meet each other."""

    def costs(distances: Array) -> Array:
        return costs_of(np.clip(distances, 0, closest), unit, squared) * records.weights

    def among(rows: Array, k: int) -> Lists:
        return search(records.table, records.searched_for(records.take(rows)), min(k, len(rows)))[0]

    least = (own := costs(closest)).sum() * _STALE
    while own.sum() > least:
        candidates, groups = np.unique(
            _drawn(own.cumsum(), random.uniform(size=done // _BATCHES * tries)), return_inverse=True
        )
        index, distance = among(candidates, _RIVALS)
        savings = np.bincount(index.ravel(), (own - costs(distance)).ravel(), len(candidates))
        groups = groups.reshape(-1, tries)
        best = np.unique(np.take_along_axis(groups, savings[groups].argmax(axis=1)[:, None], 1))
        rows = candidates[best[(-savings[best]).argsort(kind="stable")]]
        # Of two that are nearer to each other than to any centre, the second would save less than it seems to.
        index, distance = records.subset(rows).nearest(records.take(rows), min(_RIVALS, len(rows)))
        rows = rows[~((index < np.arange(len(rows))) & (distance < closest[rows])).any(axis=0)]
        yield from rows.tolist()
        closest, done = np.clip(among(rows, 1).distance[0], 0, closest), done + len(rows)
        closest[rows] = 0
        own = costs(closest)


def plus_plus(records: Records, count: int, squared: bool, random: np.random.RandomState, tries: int = 0) -> Array:
    """Greedy k-means++ (Arthur and Vassilvitskii, 2007): of a few rows drawn by cost, keep the one that saves most.

    The cost is a record's weight times its distance to the nearest centre so far, `squared` or not. Many records are
    stood in for by a sample that is drawn by cost too, so it misses no distant group, and is weighted to be unbiased.
    """
    tries = tries or 2 + int(math.log(count))
    first = _drawn_by_block(records, records.relative_weights, random.uniform(size=1))
    assert first is not None
    chosen, measured = first.tolist(), 0
    closest = np.full(records.count, np.finfo(records.measure.dtype).max)  # it stays so where a pair is undefined

    def lower(block: slice, index: Array, distances: Array) -> None:
        np.maximum(np.minimum(closest[block], distances, out=distances), 0, out=closest[block])

    def chances(block: slice) -> Array:
        costs = costs_of(closest[block], unit, squared)
        return np.multiply(costs, records.relative_weights(block), out=costs)

    while len(chosen) < count:
        records.over_nearest(records.take(np.array(chosen[measured:])), lower)
        closest[chosen], measured = 0, len(chosen)
        is_early = len(chosen) < _ONE_BY_ONE
        due = min(count, _ONE_BY_ONE if is_early else 4 * len(chosen))
        unit, size = unit_of(closest), max(_SAMPLE, _SAMPLE_PER_CENTER * due)
        is_sampled = records.count > 2 * size
        drawn = _drawn_by_block(records, chances, np.sort(random.uniform(size=size)) if is_sampled else np.zeros(1))
        if drawn is None:  # every record lies on a centre
            return filled_up(np.array(chosen), count)
        if is_sampled:
            rows, repeats = np.unique(drawn, return_counts=True)
            sample = Records(records.take(rows), records.measure, repeats / costs_of(closest[rows], unit, squared))
        else:
            rows, sample = np.arange(records.count), records.weighted(np.ascontiguousarray(records.relative_weights()))
        state = sample, closest[rows], unit, squared, tries
        more = _greedy(*state, random) if is_early else _in_batches(*state, len(chosen), random)
        chosen += rows[list(itertools.islice(more, due - len(chosen)))].tolist()
    return np.array(chosen)
