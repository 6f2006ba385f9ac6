"""The passes over the records that Lloyd's iteration makes. They are apart from it, so a cluster can run them too."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from nearfield._algorithms.assignment import Assignment
from nearfield._algorithms.centres import Centres
from nearfield._engine.measure import Array
from nearfield._runtime import threads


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
    count: int
    labels: Any

    def sums(self, centers: Array, shifts: Array | None, origins: Array | None = None) -> tuple[Array, bool]:
        """Assign the records to centres that have moved by `shifts`. Returns the sums, and whether a label changed.

        Given the `origins` of earlier sums, it returns only what those gain.
        """

    def refilled(self, sums: Array, centers: Array) -> Array | None:
        """The next centres, if a cluster was empty and has been given a record."""

    def outcome(self, centers: Array) -> Outcome: ...


class InMemory:
    def __init__(self, centres: Centres, clusters: int, state: Array | None = None) -> None:
        self.centres, self.records, self.clusters = centres, centres.records, clusters
        self.assignment, self.blocks = Assignment(centres.records, clusters, state), centres.records.blocks(clusters)
        self.count, self.labels = self.records.count, self.assignment.labels

    def sums(self, centers: Array, shifts: Array | None, origins: Array | None = None) -> tuple[Array, bool]:
        rule, changes = self.centres.rule, []
        padded = rule.origins(centers if origins is None else origins)
        self.assignment.move_to(centers, shifts)

        def assign_and_sum(block: slice) -> Array:
            rows = self.records.rows(block)
            moves = self.assignment.update(block, rows)
            changes.append(len(moves))
            if origins is None:
                return rule.partial(block, self.labels, padded, rows)
            return self.centres.means.changes(block, self.labels, padded, rows, moves)

        return threads.total(assign_and_sum, self.blocks), any(changes)

    def refilled(self, sums: Array, centers: Array) -> Array | None:
        if self.centres.is_summed and self.centres.means.weights_in(sums).all():
            return None
        # The first few records nearly always show that no cluster is empty.
        for rows in (slice(64 * self.clusters), slice(None)):
            if (weights := self.records.cluster_weights(self.labels[rows], self.clusters)).all():
                return None
        if (refilled := self._refilled(centers, self.labels, np.flatnonzero(weights == 0))) is None:
            return None
        self.assignment.forget()
        return self.centres.of_labels(self.labels, refilled)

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
