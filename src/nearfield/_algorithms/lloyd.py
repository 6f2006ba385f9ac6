"""Lloyd's iteration. The passes over the records are apart from the loop, so that they can also run on a cluster."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from nearfield._algorithms.assignment import Assignment
from nearfield._algorithms.centres import Centres
from nearfield._engine.measure import Array
from nearfield._runtime import threads


class Fit(NamedTuple):
    centers: Array
    labels: Array
    objective: float
    iterations: int


class Outcome(NamedTuple):
    """Of an exact pass with some centres."""

    labels: Any
    objective: float
    sizes: Array
    """The weight in each cluster."""
    farthest: float
    farthest_record: Array


class Passes(Protocol):
    def step(self, centers: Array, shifts: Array | None) -> tuple[Array, bool]:
        """The next centres, and whether a label changed. `shifts` is how far the centres moved since the last."""

    def outcome(self, centers: Array) -> Outcome: ...


class InMemory:
    def __init__(self, centres: Centres, clusters: int) -> None:
        self.centres, self.records, self.clusters = centres, centres.records, clusters
        self.assignment, self.blocks = Assignment(centres.records, clusters), centres.records.blocks(clusters)

    def sums(self, centers: Array, shifts: Array | None) -> tuple[Array, bool]:
        """Assign each block and add it to its clusters while it is in cache."""
        assignment, rule, changes = self.assignment, self.centres.rule, []
        rows, origins = self.centres.measure.rows(centers), rule.origins(centers)
        assignment.moved(shifts)

        def assign_and_sum(block: slice) -> Array:
            changes.append(assignment.update(block, rows))
            return rule.partial(block, assignment.labels, origins)

        return threads.total(assign_and_sum, self.blocks), any(changes)

    def step(self, centers: Array, shifts: Array | None) -> tuple[Array, bool]:
        (sums, changed), labels = self.sums(centers, shifts), self.assignment.labels
        # The first few records nearly always show that no cluster is empty.
        for rows in (slice(64 * self.clusters), slice(None)):
            empty = np.flatnonzero(np.bincount(labels[rows], self.records.weights[rows], self.clusters) == 0)
            if not empty.size:
                break
        if empty.size and (refilled := self._refilled(centers, labels, empty)) is not None:
            self.assignment.forget()
            return self.centres.of_labels(labels, refilled), True
        return self.centres.rule.centers(sums, labels, centers), changed

    def _refilled(self, centers: Array, labels: Array, empty: Array) -> Array | None:
        """Give each empty cluster the record farthest from its centre, unless that would empty another."""
        weights, centers, waiting = self.records.weights, centers.copy(), empty.tolist()
        distances = np.where(weights > 0, self.records.nearest(centers)[1][0], 0)
        sizes = np.bincount(labels[weights > 0], minlength=len(centers))
        for row in np.argsort(-distances, kind="stable")[: len(centers) + len(empty)].tolist():
            if waiting and distances[row] > 0 and sizes[labels[row]] > 1:
                sizes[labels[row]] -= 1
                labels[row] = waiting.pop(0)
                centers[labels[row]] = self.centres.at(np.array([row]))[0]
        return centers if len(waiting) < len(empty) else None

    def outcome(self, centers: Array) -> Outcome:
        records, ((labels,), (distances,)) = self.records, self.records.nearest(centers)
        if distances.max() == np.inf:
            raise records.undefined(int(distances.argmax()))
        counted, sizes = np.where(records.weights > 0, distances, 0), np.bincount(labels, records.weights, len(centers))
        farthest = self.centres.as_given(np.array([counted.argmax()]))
        return Outcome(labels, self.centres.objective(distances), sizes, float(counted.max()), farthest)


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
    for iteration in range(1, max_iter + 1):  # noqa: B007
        old, (centers, changed) = centers, passes.step(centers, shifts)
        shifts = centres.shifts(old, centers)
        on_step(1)
        if not changed or centres.have_settled(shifts, tol):
            break
    outcome = passes.outcome(centers)
    for _ in range(len(centers)):
        if outcome.sizes.all() or not outcome.farthest:
            break
        centers[outcome.sizes.argmin()] = centres.completed(outcome.farthest_record)[0]
        outcome = passes.outcome(centers)
    return Fit(centers, outcome.labels, outcome.objective, iteration)
