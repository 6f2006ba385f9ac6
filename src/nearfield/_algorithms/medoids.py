"""FasterPAM (Schubert and Rousseeuw, 2021): swap a medoid for a record whenever that lowers the loss.

Candidates are weighed a batch at a time, side by side in the lanes, and need no stored matrix.
"""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from nearfield._algorithms.lloyd import Fit
from nearfield._algorithms.objective import total_cost
from nearfield._algorithms.records import Records
from nearfield._engine.scratch import aligned_zeros
from nearfield._engine.tiled import Tiled
from nearfield._reductions.swaps import swaps_reduction
from nearfield._runtime import threads
from nearfield._runtime.blocks import row_blocks
from nearfield._runtime.memory import require_room
from nearfield._runtime.tuning import HANDOFF_NS
from nearfield._types import Array

# Fixed, so that the swaps taken depend neither on the threads nor on the CPU.
_BATCH, _SHARE, _RETRIED = 256, 64, 16
_PARTS, _FEWEST_PARTED = 2, 4096
_LEAST_GAIN = 1e-12  # of the loss; less is rounding


def _summable(weights: Array) -> Array:
    """Scaled to a total under 1/2, so that no weighted sum of distances overflows."""
    return np.ldexp(weights / weights.max(), -1 - len(weights).bit_length())


class _Medoids:
    """`records` measure from a record to a medoid, and `reverse` from a medoid to a record."""

    def __init__(self, records: Records, reverse: Records, rows: Array) -> None:
        self.records, self.reverse, self.rows = records, reverse, rows.copy()
        require_room(
            2 * 8 * _BATCH * len(rows), f"the tables of swaps for {len(rows):,} medoids", "Use fewer clusters."
        )
        self.weights = _summable(records.weights)
        self.index, self.distance = records.nearest(records.take(rows), 2)
        self.is_free = self.weights > 0
        self.is_free[rows] = False

    def best_swaps(self, candidates: Array) -> tuple[Array, Array]:
        """For each candidate, the change in loss from its best swap, and the place of the medoid that would go."""
        measure, (nearest, second) = self.reverse.measure, self.distance
        reduction = swaps_reduction(measure.dtype)

        def weigh(task: tuple[Array, slice]) -> Array:
            (share, part), changes = task, aligned_zeros(len(self.rows) + 1, _SHARE)
            job = reduction.job(
                changes=changes, labels=self.index[0], nearest=nearest, second=second, weights=self.weights
            )
            rows, others = measure.rows(self.reverse.take(share)[:]), self.reverse.all_rows
            if measure.sweep(reduction, rows, others[part] if len(parts) > 1 else others, job, part.start):
                is_finite = np.isfinite(measure.block(rows, others)[0]).all(axis=1)
                if not is_finite.all():
                    raise self.records.undefined(int(share[is_finite.argmin()]))
            return (changes[:-1] + changes[-1])[:, : len(share)]

        shares = [candidates[start : start + _SHARE] for start in range(0, len(candidates), _SHARE)]
        count = self.records.count
        is_long = len(candidates) * count * measure.pair_ns > HANDOFF_NS
        # One share alone could not keep two threads busy, so many records come in parts.
        is_parted = len(shares) == 1 and count > _FEWEST_PARTED and isinstance(measure, Tiled)
        size = -(-count // _PARTS) if is_parted else count
        parts = [slice(first, first + size) for first in range(0, count, size)]
        found = threads.run(weigh, list(itertools.product(shares, parts)), is_long)
        changes = np.hstack(found) if len(parts) == 1 else np.sum(found, axis=0)
        return changes.min(axis=0), changes.argmin(axis=0)

    def swap(self, place: int, row: int) -> None:
        """Only the records that the newcomer is near, or that lose one of their two, need a new search."""
        self.is_free[self.rows[place]], self.is_free[row], self.rows[place] = True, False, row
        records = self.records
        newcomer = records.measure.rows(records.take(np.array([row]))[:])
        distances = records.measure.block(records.all_rows, newcomer)[0][:, 0]
        affected = np.flatnonzero((distances < self.distance[1]) | (self.index[0] == place) | (self.index[1] == place))
        self.index[:, affected], self.distance[:, affected] = records.subset(affected).nearest(
            records.take(self.rows), 2
        )

    def improve(self, candidates: Array) -> bool:
        """Take the best swap of the batch; then weigh the runners-up again, and so on."""
        swapped, candidates = False, candidates[self.is_free[candidates]]
        while len(candidates):
            changes, places = self.best_swaps(candidates)
            order = changes.argsort(kind="stable")[: _RETRIED + 1]
            order = order[changes[order] < -_LEAST_GAIN * abs(float((self.distance[0] * self.weights).sum()))]
            if len(order):
                self.swap(int(places[order[0]]), int(candidates[order[0]]))
                swapped = True
            candidates = candidates[order[1:]]
        return swapped


def faster_pam(
    records: Records,
    reverse: Records,
    start: Array,
    max_iter: int,
    random: np.random.RandomState,
    on_step: Callable[[int], Any],
) -> Fit:
    """The `centers` of the result are row numbers, in order. An iteration tries every record once."""
    medoids, order = _Medoids(records, reverse, start), random.permutation(records.count)
    batches = [order[first : first + _BATCH] for first in range(0, len(order), _BATCH)]
    turn = idle = 0
    while idle < len(batches) and turn < max_iter * len(batches):
        batch = batches[turn % len(batches)]
        idle = 0 if medoids.improve(batch) else idle + 1
        turn += 1
        on_step(len(batch))
    return medoid_fit(records, medoids.rows, -(-turn // len(batches)))


def medoid_fit(records: Records, rows: Array, iterations: int) -> Fit:
    rows = np.sort(rows)
    (labels,), (distances,) = records.nearest(records.take(rows))
    if np.isinf(distances).any():
        raise records.undefined(int(np.isinf(distances).argmax()))
    return Fit(rows, labels, total_cost(distances, records.weights), iterations)


def medoid_of(records: Records) -> int:
    """The record with the least weighted sum of distances to all."""
    weights = _summable(records.weights)

    def costs(block: slice) -> Array:
        return np.nansum(records.measure.block(records.rows(block), records.all_rows)[0] * weights, axis=1)

    blocks = row_blocks(records.count, records.count * records.measure.pair_ns, 24 * records.count)
    return int(np.concatenate(records.run(costs, blocks)).argmin())
