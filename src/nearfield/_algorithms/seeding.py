"""Choosing the records that start as centres."""

import math
from collections.abc import Iterator

import numpy as np

from nearfield._algorithms.records import Records
from nearfield._engine.measure import Array
from nearfield._engine.tuning import PANEL_BYTES
from nearfield._reductions.seeding import seeding_reduction
from nearfield._runtime import threads

_SAMPLE, _SAMPLE_PER_CENTRE = 4096, 16
_STALE = 0.25  # once this share of a sample's cost is left, the rest of the cost may lie outside it


def random_rows(records: Records, count: int, random: np.random.RandomState) -> Array:
    """Distinct rows, drawn by weight. Rows of weight 0 come last."""
    with np.errstate(divide="ignore"):
        clocks = random.standard_exponential(records.count) / (records.weights / records.weights.max())
    return np.argpartition(clocks, count - 1)[:count]


def _drawn(ends: Array, shares: Array) -> Array:
    """The positions in which these shares of a cumulative sum fall."""
    return np.minimum(ends.searchsorted(shares * ends[-1], "right"), ends.searchsorted(ends[-1]))


def _costs(closest: Array, unit: float, squared: bool) -> Array:
    sizes = np.multiply(closest, unit, dtype=np.float64)
    return np.square(sizes, out=sizes) if squared else sizes


def _greedy(
    records: Records, closest: Array, unit: float, squared: bool, tries: int, random: np.random.RandomState
) -> Iterator[int]:
    """Rows, each the best of `tries` drawn by cost, until the total cost has fallen to a _STALE share."""
    measure, weights, blocks = records.measure, records.weights, records.blocks(tries)
    reduction, lanes = seeding_reduction(measure.dtype), PANEL_BYTES // measure.dtype.itemsize
    trials, spare = np.empty((2, tries, records.count), measure.dtype)

    def costs_in(block: slice) -> Array:
        totals = np.zeros((tries, lanes))
        job = closest[block], weights[block], unit, squared, trials[:, block], totals
        measure.sweep(reduction, records.rows(block), others, job)
        return totals

    ends = (_costs(closest, unit, squared) * weights).cumsum()
    least = ends[-1] * _STALE
    while ends[-1] > least:
        candidates = _drawn(ends, random.uniform(size=tries))
        others = measure.rows(records.take(candidates)[:])
        best = int(threads.total(costs_in, blocks).sum(axis=1).argmin())
        yield int(candidates[best])
        closest, trials, spare = trials[best], spare, trials
        closest[candidates[best]] = 0  # even if the metric puts a record at some distance from itself
        np.maximum(closest, 0, out=closest)
        ends = (_costs(closest, unit, squared) * weights).cumsum()


def plus_plus(records: Records, count: int, squared: bool, random: np.random.RandomState) -> Array:
    """Greedy k-means++ (Arthur and Vassilvitskii, 2007): of a few rows drawn by cost, keep the one that saves most.

    The cost is a record's weight times its distance to the nearest centre so far, `squared` or not. Many records are
    stood in for by a sample that is drawn by cost too, so it misses no distant group, and is weighted to be unbiased.
    """
    weights, tries = records.weights / records.weights.max(), 2 + int(math.log(count))
    size = max(_SAMPLE, _SAMPLE_PER_CENTRE * count)
    chosen, measured = _drawn(weights.cumsum(), random.uniform(size=1)).tolist(), 0
    closest = np.full(records.count, np.finfo(records.measure.dtype).max)  # it stays so where a pair is undefined
    while len(chosen) < count:
        np.minimum(closest, records.nearest(records.take(np.array(chosen[measured:])))[1][0], out=closest)
        closest[chosen], measured = 0, len(chosen)
        np.maximum(closest, 0, out=closest)
        unit = 1 / max(float(closest.max()), 1e-300)  # keeps squares in range
        costs = _costs(closest, unit, squared)
        ends = (costs * weights).cumsum()
        if not ends[-1]:  # every record lies on a centre
            return np.append(chosen, np.setdiff1d(np.arange(count), chosen)[: count - len(chosen)])
        if records.count > 2 * size:
            rows, repeats = np.unique(_drawn(ends, np.sort(random.uniform(size=size))), return_counts=True)
            sample = Records(records.take(rows), records.measure, repeats / costs[rows])
        else:
            rows, sample = np.arange(records.count), records.weighted(weights)
        for row in _greedy(sample, closest[rows], unit, squared, tries, random):
            chosen.append(int(rows[row]))
            if len(chosen) == count:
                break
    return np.array(chosen)
