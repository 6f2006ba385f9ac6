"""Choosing the records that start as centres."""

import math

import numpy as np

from nearfield._algorithms.records import Records
from nearfield._engine.measure import Array
from nearfield._engine.tuning import PANEL_BYTES
from nearfield._reductions.seeding import seeding_reduction

_COARSE = 256


def random_rows(records: Records, count: int, random: np.random.RandomState) -> Array:
    """Distinct rows, drawn by weight. Rows of weight 0 come last."""
    with np.errstate(divide="ignore"):
        clocks = random.standard_exponential(records.count) / (records.weights / records.weights.max())
    return np.argpartition(clocks, count - 1)[:count]


def _draw(masses: Array, share: float) -> tuple[int, float]:
    """The position in which `share` of the total falls, and how far through that position."""
    ends = masses.cumsum()
    at = int(min(ends.searchsorted(share * ends[-1], "right"), ends.searchsorted(ends[-1])))
    return at, min(max(1 - (ends[at] - share * ends[-1]) / masses[at], 0), 1) if masses[at] else 0


def _draw_row(sizes: Array, weights: Array, share: float) -> int:
    """As `_draw` on sizes times weights, which it sums in coarse steps first: a cumulative sum is slow."""
    whole = len(sizes) // _COARSE * _COARSE
    coarse = np.einsum("ij,ij->i", sizes[:whole].reshape(-1, _COARSE), weights[:whole].reshape(-1, _COARSE))
    at, share = _draw(np.append(coarse, (sizes[whole:] * weights[whole:]).sum()), share)
    piece = slice(at * _COARSE, (at + 1) * _COARSE)
    return piece.start + _draw(sizes[piece] * weights[piece], share)[0]


def plus_plus(records: Records, count: int, squared: bool, random: np.random.RandomState) -> Array:
    """Greedy k-means++ (Arthur and Vassilvitskii, 2007): of a few rows drawn by cost, keep the one that saves most.

    The cost is a record's weight times its distance to the nearest centre so far, `squared` or not.
    """
    measure, tries = records.measure, 2 + int(math.log(count))
    weights, blocks = records.weights / records.weights.max(), records.blocks(tries)
    reduction, lanes = seeding_reduction(measure.dtype), PANEL_BYTES // measure.dtype.itemsize
    trials, spare = np.empty((2, tries, records.count), measure.dtype)
    closest = np.full(records.count, np.finfo(measure.dtype).max)  # where a pair is undefined, too

    def costs_with(candidates: Array, unit: float) -> Array:
        others = measure.rows(records.take(candidates)[:])

        def of_block(block: slice) -> Array:
            totals = np.zeros((len(candidates), lanes))
            job = closest[block], weights[block], unit, squared, trials[:, block], totals
            measure.sweep(reduction, records.rows(block), others, job)
            return totals

        with np.errstate(over="ignore"):
            return np.sum(records.run(of_block, blocks), axis=2)

    chosen = [_draw_row(weights, np.ones(records.count), random.uniform())]
    costs_with(np.array(chosen), 0.0)
    unit = 1 / max(float(trials[0].max()), 1e-300)  # keeps squares in range
    costs, best = costs_with(np.array(chosen), unit)[:, 0], 0
    while len(chosen) < count:
        closest, trials, spare = trials[best], spare, trials
        if not costs.any():  # every record lies on a centre
            return np.append(chosen, np.setdiff1d(np.arange(count), chosen)[: count - len(chosen)])
        candidates = np.empty(tries, np.intp)
        for attempt, drawn in enumerate(random.uniform(size=tries)):
            at, share = _draw(costs, drawn)
            sizes = np.multiply(closest[blocks[at]], unit, dtype=np.float64)
            candidates[attempt] = blocks[at].start + _draw_row(
                sizes, sizes * weights[blocks[at]] if squared else weights[blocks[at]], share
            )
        tried = costs_with(candidates, unit)
        best = int(tried.sum(axis=0).argmin())
        costs = tried[:, best]
        chosen.append(int(candidates[best]))
    return np.array(chosen)
