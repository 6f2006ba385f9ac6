"""Lloyd's iteration."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from nearfield._algorithms.centers import CenterFinder
from nearfield._algorithms.passes import InMemory, Passes
from nearfield._algorithms.short_fits import hard_iterations
from nearfield._runtime.tuning import HANDOFF_NS
from nearfield._types import Array

_CANCELLED = 1e-3  # of what they have held, at which running sums are taken afresh


class Fit(NamedTuple):
    centers: Array
    labels: Array
    objective: Fraction
    iterations: int


class _Steps:
    """Means follow from running sums, which only the records that change cluster touch.

    Those sums keep the rounding errors of all that has passed through them. So they are taken afresh once a cluster's
    weight, or the centres' movement, is small against what it has been.
    """

    def __init__(self, finder: CenterFinder, passes: Passes) -> None:
        self._finder, self._passes, measure = finder, passes, finder.measure
        is_long = passes.count * measure.row_ns > HANDOFF_NS / 8
        self._may_run = is_long and finder.is_summed
        self._origins: Array | None = None
        self._refills: set[int] = set()

    def _empty(self, clusters: int) -> Array:
        if self._finder.is_summed or self._passes.labels is None:
            return np.flatnonzero(self._finder.means.weights_in(self._sums) == 0)
        for rows in (slice(64 * clusters), slice(None)):  # the first few nearly always show that none is empty
            if (weights := self._finder.records.cluster_weights(self._passes.labels[rows], clusters)).all():
                break
        return np.flatnonzero(weights == 0)

    def assign(self, centers: Array, shifts: Array | None) -> tuple[Array, bool]:
        """Sum afresh. Empty clusters move onto the farthest records; returns the centres after that."""
        given, (self._sums, changed) = centers, self._passes.sums(centers, shifts)
        for _ in range(len(centers)):
            empty = self._empty(len(centers))
            if not (len(empty) and len(records := self._passes.farthest(centers, len(empty))[1])):
                break
            centers = centers.copy()
            centers[empty[: len(records)]] = self._finder.completed(records)
            self._sums, _ = self._passes.sums(centers, None)
        self._origins, self._travel = centers if self._may_run else None, 0.0
        if self._may_run:
            self._weights = self._finder.means.weights_in(self._sums)
        if centers is given:
            return centers, changed or shifts is None
        # With too few distinct records, a mean's rounding can pass the same copies from cluster to cluster for ever.
        seen = len(self._refills)
        self._refills.add(hash(frozenset(center.tobytes() for center in centers)))
        return centers, len(self._refills) > seen

    def next(self, centers: Array, shifts: Array | None) -> tuple[Array, Array, bool]:
        """The centres that the records were assigned to, the next centres, and whether a label changed."""
        changed = False
        if self._origins is not None and shifts is not None and shifts.max() >= _CANCELLED * self._travel:
            more, changed = self._passes.sums(centers, shifts, self._origins)
            self._sums, self._travel = self._sums + more, self._travel + float(shifts.max())
            weights, shifts = self._finder.means.weights_in(self._sums), np.zeros_like(shifts)
            if (weights > _CANCELLED * self._weights).all():
                self._weights = np.maximum(self._weights, weights)
                return centers, self._finder.means.centers(self._sums, None, self._origins), changed
        centers, changed_again = self.assign(centers, shifts)
        return centers, self._finder.rule.centers(self._sums, self._passes.labels, centers), changed or changed_again


def lloyd(
    finder: CenterFinder,
    centers: Array,
    max_iter: int,
    tol: float,
    on_step: Callable[[int], Any] = int,
    passes: Passes | None = None,
) -> Fit:
    """The labels are those that `predict` will give, and leave no cluster empty that a further step would fill."""
    centers, iteration, has_ended = (centers, 0, False) if passes else hard_iterations(finder, centers, max_iter, tol)
    on_step(iteration)
    passes, shifts = passes or InMemory(finder, len(centers)), None
    steps = _Steps(finder, passes)
    while not has_ended and iteration < max_iter:
        old, centers, changed = steps.next(centers, shifts)
        shifts = finder.shifts(old, centers)
        on_step(1)
        iteration, has_ended = iteration + 1, not changed or finder.have_settled(shifts, tol)
    if finder.is_summed and shifts is not None:
        # The same labels, summed about their own centres, so that no earlier move costs digits.
        centers = finder.means.centers(passes.sums(centers, np.zeros(len(centers)))[0], None, centers)
    outcome = passes.outcome(centers)
    if not outcome.sizes.all():
        centers, _ = steps.assign(centers, None)
        outcome = passes.outcome(centers)
    return Fit(centers, outcome.labels, outcome.objective, iteration)
