"""Lloyd's iteration."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nearfield._algorithms.centres import Centres
from nearfield._algorithms.passes import InMemory, Passes
from nearfield._engine.measure import Array
from nearfield._engine.tuning import HANDOFF_NS

_CANCELLED = 1e-3  # of what they have held, at which running sums are taken afresh


class Fit(NamedTuple):
    centers: Array
    labels: Array
    objective: float
    iterations: int


class _Steps:
    """Means follow from running sums, which only the records that change cluster touch.

    Those sums keep the rounding errors of all that has passed through them. So they are taken afresh once a cluster's
    weight, or the centres' movement, is small against what it has been.
    """

    def __init__(self, centres: Centres, passes: Passes) -> None:
        self._centres, self._passes, measure = centres, passes, centres.measure
        is_long = passes.count * measure.row_ns > HANDOFF_NS / 8
        self._may_run = is_long and centres.is_summed
        self._origins: Array | None = None

    def afresh(self, centers: Array, shifts: Array | None) -> tuple[Array, bool]:
        self._sums, changed = self._passes.sums(centers, shifts)
        self._origins, self._travel = centers if self._may_run else None, 0.0
        if (refilled := self._passes.refilled(self._sums, centers)) is not None:
            self._origins = None
            return refilled, True
        if self._may_run:
            self._weights = self._centres.means.weights_in(self._sums)
        return self._centres.rule.centers(self._sums, self._passes.labels, centers), changed or shifts is None

    def next(self, centers: Array, shifts: Array | None) -> tuple[Array, bool]:
        """The next centres, and whether a label changed."""
        if self._origins is None or shifts is None or shifts.max() < _CANCELLED * self._travel:
            return self.afresh(centers, shifts)
        more, changed = self._passes.sums(centers, shifts, self._origins)
        self._sums, self._travel = self._sums + more, self._travel + float(shifts.max())
        weights = self._centres.means.weights_in(self._sums)
        if (weights <= _CANCELLED * self._weights).any():
            centers, was_refilled = self.afresh(centers, np.zeros_like(shifts))
            return centers, changed or was_refilled
        self._weights = np.maximum(self._weights, weights)
        return self._centres.means.centers(self._sums, None, self._origins), changed


def lloyd(
    centres: Centres,
    centers: Array,
    max_iter: int,
    tol: float,
    on_step: Callable[[int], Any] = int,
    passes: Passes | None = None,
) -> Fit:
    """The labels are those that `predict` will give. A centre that they leave empty moves onto the farthest record."""
    passes, shifts = passes or InMemory(centres, len(centers)), None
    steps = _Steps(centres, passes)
    for iteration in range(1, max_iter + 1):  # noqa: B007
        old, (centers, changed) = centers, steps.next(centers, shifts)
        shifts = centres.shifts(old, centers)
        on_step(1)
        if not changed or centres.have_settled(shifts, tol):
            break
    if centres.is_summed:  # the same labels, summed about their own centres, so that no earlier move costs digits
        centers, _ = steps.afresh(centers, np.zeros(len(centers)))
    outcome = passes.outcome(centers)
    for _ in range(len(centers)):
        if outcome.sizes.all() or not outcome.farthest:
            break
        centers[outcome.sizes.argmin()] = centres.completed(outcome.farthest_record)[0]
        outcome = passes.outcome(centers)
    return Fit(centers, outcome.labels, outcome.objective, iteration)
