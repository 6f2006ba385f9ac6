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
    farthest_record: Any


def added_outcomes(*parts: Outcome) -> Outcome:
    farthest, sizes = max(parts, key=lambda part: part.farthest), np.sum([part.sizes for part in parts], axis=0)
    return farthest._replace(objective=sum(part.objective for part in parts), sizes=sizes)


class Passes(Protocol):
    def step(self, centers: Array, shifts: Array | None) -> tuple[Array, bool]:
        """The next centres, and whether a label changed. `shifts` is how far the centres moved since the last."""

    def outcome(self, centers: Array) -> Outcome: ...


class InMemory:
    def __init__(self, centres: Centres, clusters: int, state: Array | None = None) -> None:
        self.centres, self.records, self.clusters = centres, centres.records, clusters
        self.assignment, self.blocks = Assignment(centres.records, clusters, state), centres.records.blocks(clusters)

    def sums(self, centers: Array, shifts: Array | None) -> tuple[Array, bool]:
        """Assign each block and add it to its clusters while it is in cache."""
        assignment, rule, changes = self.assignment, self.centres.rule, []
        measure, origins = self.centres.measure, rule.origins(centers)
        others = measure.screened(measure.rows(centers), self.records.count, 2)
        assignment.moved(shifts)

        def assign_and_sum(block: slice) -> Array:
            rows = self.records.rows(block)
            changes.append(assignment.update(block, rows, others))
            return rule.partial(block, assignment.labels, origins, rows)

        return threads.total(assign_and_sum, self.blocks), any(changes)

    def step(self, centers: Array, shifts: Array | None) -> tuple[Array, bool]:
        (sums, changed), labels = self.sums(centers, shifts), self.assignment.labels
        # The first few records nearly always show that no cluster is empty.
        for rows in (slice(64 * self.clusters), slice(None)):
            empty = np.flatnonzero(self.records.cluster_weights(labels[rows], self.clusters) == 0)
            if not empty.size:
                break
        if empty.size and (refilled := self._refilled(centers, labels, empty)) is not None:
            self.assignment.forget()
            return self.centres.of_labels(labels, refilled), True
        return self.centres.rule.centers(sums, labels, centers), changed

    def _refilled(self, centers: Array, labels: Array, empty: Array) -> Array | None:
        """Give each empty cluster the record farthest from its centre, unless that would empty another."""
        weights, centers, waiting, most = (
            self.records.weights,
            centers.copy(),
            empty.tolist(),
            len(centers) + len(empty),
        )
        sizes = self.records.weighted(weights > 0).cluster_weights(labels, len(centers))

        def farthest_in(block: slice, own: Array, distances: Array) -> tuple[Array, Array]:
            distances = np.where(weights[block] > 0, distances, 0)
            far = np.flatnonzero(distances >= np.sort(distances)[-most:][0])
            far = far[np.argsort(-distances[far], kind="stable")[:most]]
            return far + block.start, distances[far]

        rows, distances = map(np.concatenate, zip(*self.records.over_nearest(centers, farthest_in), strict=True))
        for row in rows[np.argsort(-distances, kind="stable")[: min(most, np.count_nonzero(distances))]].tolist():
            if waiting and sizes[labels[row]] > 1:
                sizes[labels[row]] -= 1
                labels[row] = waiting.pop(0)
                centers[labels[row]] = self.centres.at(np.array([row]))[0]
        return centers if len(waiting) < len(empty) else None

    def outcome(self, centers: Array) -> Outcome:
        """It ends the steps: the labels take the place of their state."""
        records, labels = self.records, self.assignment.state

        def of_block(block: slice, own: Array, distances: Array) -> Outcome:
            labels[block], weights = own, records.weights[block]
            counted = np.where((weights > 0) | (distances == np.inf), distances, 0)
            sizes, row = np.bincount(own, weights, len(centers)), int(counted.argmax())
            objective = self.centres.objective(block, distances)
            return Outcome(labels, objective, sizes, float(counted[row]), block.start + row)

        outcome = added_outcomes(*records.over_nearest(centers, of_block))
        if outcome.farthest == np.inf:
            raise records.undefined(outcome.farthest_record)
        return outcome._replace(farthest_record=self.centres.as_given(np.array([outcome.farthest_record])))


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
