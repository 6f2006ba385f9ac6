"""The passes over the records that Lloyd's iteration makes. They are apart from it, so a cluster can run them too."""

from fractions import Fraction
from typing import Any, NamedTuple, Protocol

import numpy as np

from nearfield._algorithms.assignment import Assignment
from nearfield._algorithms.centers import CenterFinder
from nearfield._algorithms.fused_pass import fused_pass
from nearfield._runtime import threads
from nearfield._types import Array


class Outcome(NamedTuple):
    """Of an exact pass with some centres."""

    labels: Any
    objective: Fraction
    sizes: Array
    """The relative weight in each cluster."""


def added_outcomes(*parts: Outcome) -> Outcome:
    objective = sum((part.objective for part in parts), Fraction())
    return Outcome(parts[0].labels, objective, np.sum([part.sizes for part in parts], axis=0))


def farthest_of(count: int, *parts: tuple[Array, Array]) -> tuple[Array, Array]:
    """Of (distances, records), one at each of the `count` greatest distances above 0, and so never two copies."""
    distances, records = map(np.concatenate, zip(*parts, strict=True))
    values, firsts = np.unique(distances, return_index=True)
    chosen = firsts[values > 0][::-1][:count]
    return distances[chosen], records[chosen]


class Passes(Protocol):
    count: int
    labels: Any

    def sums(self, centers: Array, shifts: Array | None, origins: Array | None = None) -> tuple[Array, bool]:
        """Assign the records to centres that have moved by `shifts`. Returns the sums, and whether a label changed.

        Given the `origins` of earlier sums, it returns only what those gain.
        """

    def farthest(self, centers: Array, count: int) -> tuple[Array, Array]:
        """`farthest_of` the records, by the distance to their nearest centre."""

    def outcome(self, centers: Array) -> Outcome: ...


class InMemory:
    def __init__(self, finder: CenterFinder, clusters: int, state: Array | None = None) -> None:
        self.finder, self.records = finder, finder.records
        self.assignment, self.blocks = (
            Assignment(finder.records, clusters, state),
            finder.records.search_blocks(clusters),
        )
        self.count, self.labels = self.records.count, self.assignment.labels

    def sums(self, centers: Array, shifts: Array | None, origins: Array | None = None) -> tuple[Array, bool]:
        rule, changes = self.finder.rule, []
        padded = rule.origins(centers if origins is None else origins)
        self.assignment.move_to(centers, shifts)

        can_fuse = self.finder.is_summed and self.finder.means.are_of_rows and len(self.blocks) > 1
        is_fused = can_fuse and self.assignment.plain_centers is not None
        fused = is_fused and fused_pass(self.assignment, self.finder.means, padded, origins is not None)

        def assign_and_sum(block: slice) -> Array:
            if fused:
                sums, moved = fused(block)
                changes.append(moved)
                return sums
            rows = self.records.rows(block)
            moves = self.assignment.update(block, rows)
            changes.append(len(moves))
            if origins is None:
                return rule.partial(block, self.labels, padded, rows)
            return self.finder.means.changes(block, self.labels, padded, rows, moves)

        return threads.total(assign_and_sum, self.blocks), any(changes)

    def farthest(self, centers: Array, count: int) -> tuple[Array, Array]:
        def of_block(block: slice, labels: Array, distances: Array) -> tuple[Array, Array]:
            rows = np.flatnonzero(distances >= np.unique(distances)[-count:][0])
            return farthest_of(count, (distances[rows], rows + block.start))

        distances, rows = farthest_of(count, *self.records.over_nearest(centers, of_block))
        return distances, self.finder.as_given(rows)

    def outcome(self, centers: Array) -> Outcome:
        """The labels take the place of their state, so any later `sums` must start anew."""
        records, labels = self.records, self.assignment.state

        def of_block(block: slice, own: Array, distances: Array) -> Outcome | int:
            if distances.max() == np.inf:
                return block.start + int(distances.argmax())
            labels[block], sizes = own, np.bincount(own, records.relative_weights(block), len(centers))
            return Outcome(labels, self.finder.objective(block, distances), sizes)

        parts: list[Any] = records.over_nearest(centers, of_block)
        if undefined := [part for part in parts if isinstance(part, int)]:
            raise records.undefined(undefined[0])
        return added_outcomes(*parts)
