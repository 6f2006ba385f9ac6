"""Lloyd's iteration, with Hamerly's (2010) bounds to skip records that cannot change cluster."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types

from nearfield._algorithms.centres import Centres
from nearfield._engine.measure import Array, Rows
from nearfield._engine.tuning import BOUNDS_NS
from nearfield._reductions.search import search_rows
from nearfield._runtime import threads
from nearfield._runtime.compiler import Kernel, Native, array_type, kernel

_MARGIN = 1e-4  # beyond any rounding error, so that the bounds never change a label


class Fit(NamedTuple):
    centers: Array
    labels: Array
    objective: float
    iterations: int


def _in_doubt(labels: Native, slack: Native, shifts: Native, largest: float, rows: Native) -> int:
    """`slack` is at most how much farther any other centre is than a record's own. List where it runs out."""
    count = 0
    for row in range(len(labels)):
        slack[row] -= shifts[np.uintp(labels[row])] + largest
        rows[np.uintp(count)] = row
        count += not slack[row] > 0
    return count


@functools.cache
def _doubt_kernel() -> Kernel:
    numbers, reals = (array_type(np.dtype(kind), 1, writable=True) for kind in (np.intp, np.float64))
    return kernel(_in_doubt, (numbers, reals, reals, types.float64, numbers))


class _Assignment:
    """The labels, kept up to date as the centres move."""

    def __init__(self, centres: Centres, clusters: int) -> None:
        self.records, self.measure = centres.records, centres.measure
        self.labels = np.full(self.records.count, -1)
        is_metric = not self.measure.skips_missing and self.measure is self.measure.for_dense
        self.slack = (
            np.zeros(self.records.count)
            if is_metric and clusters > 1 and clusters * self.measure.pair_ns > BOUNDS_NS
            else None
        )
        self.shifts: Array | None = None

    def _lengths(self, distances: Array) -> Array:
        """Distances that obey the triangle inequality."""
        is_squared = self.measure.geometry.centre in ("mean", "direction") and not self.measure.geometry.squares
        return np.sqrt(distances, dtype=np.float64) if is_squared else distances.astype(np.float64)

    def moved(self, shifts: Array | None) -> None:
        """None forgets the bounds."""
        self.shifts = None if shifts is None or self.slack is None else self._lengths(shifts) * (1 + _MARGIN)

    def update(self, block: slice, centers: Rows) -> bool:
        """Whether any label in the block changed."""
        labels, rows, chosen = self.labels[block], self.records.rows(block), slice(None)
        if self.shifts is not None and self.slack is not None:
            listed = np.empty(len(labels), np.intp)
            count = _doubt_kernel()(labels, self.slack[block], self.shifts, float(self.shifts.max()), listed)
            if count < 0.9 * len(labels):
                chosen, rows = listed[:count], rows.take(listed[:count], axis=0)  # type: ignore[assignment]
        index, distance, _ = search_rows(rows, centers, self.measure, 1 if self.slack is None else 2)
        if self.slack is not None:
            nearest, second = self._lengths(distance)
            with np.errstate(invalid="ignore"):
                self.slack[block][chosen] = np.where(
                    second < np.inf, second * (1 - _MARGIN) - nearest * (1 + _MARGIN), 0
                )
        changed = not np.array_equal(labels[chosen], index[0])
        labels[chosen] = index[0]
        return changed


def _empty_clusters(labels: Array, weights: Array, clusters: int) -> Array:
    # The first few records nearly always show that there is none.
    for rows in (slice(64 * clusters), slice(None)):
        empty = np.flatnonzero(np.bincount(labels[rows], weights[rows], clusters) == 0)
        if not empty.size:
            break
    return empty


def _refill(centres: Centres, centers: Array, labels: Array, empty: Array) -> bool:
    """Give each empty cluster the record farthest from its centre, unless that would empty another."""
    weights = centres.records.weights
    distances = np.where(weights > 0, centres.records.nearest(centers)[1][0], 0)
    sizes, waiting = np.bincount(labels[weights > 0], minlength=len(centers)), empty.tolist()
    for row in np.argsort(-distances, kind="stable")[: len(centers) + len(empty)].tolist():
        if waiting and distances[row] > 0 and sizes[labels[row]] > 1:
            sizes[labels[row]] -= 1
            labels[row] = waiting.pop(0)
            centers[labels[row]] = centres.at(np.array([row]))[0]
    return len(waiting) < len(empty)


def lloyd(centres: Centres, centers: Array, max_iter: int, tol: float, on_step: Callable[[int], Any] = int) -> Fit:
    records, rule, clusters = centres.records, centres.rule, len(centers)
    assignment, blocks, centers = _Assignment(centres, clusters), records.blocks(clusters), centers.copy()
    changes: list[bool] = []

    def assign_and_sum(block: slice) -> Array:
        changes.append(assignment.update(block, rows))
        return rule.partial(block, assignment.labels, origins)

    for iteration in range(1, max_iter + 1):  # noqa: B007
        changes.clear()
        rows, origins = centres.measure.rows(centers), rule.origins(centers)
        sums = threads.total(assign_and_sum, blocks)
        on_step(1)
        empty = _empty_clusters(assignment.labels, records.weights, clusters)
        if empty.size and _refill(centres, centers, assignment.labels, empty):
            centers = centres.of_labels(assignment.labels, centers)
            assignment.moved(None)
            continue
        old, centers = centers, rule.centers(sums, assignment.labels, centers)
        shifts = centres.shifts(old, centers)
        if not any(changes) or centres.have_settled(shifts, tol):
            break
        assignment.moved(shifts)
    return _final(centres, centers, iteration)


def _final(centres: Centres, centers: Array, iterations: int) -> Fit:
    """The labels that `predict` will give. A centre that they leave empty moves onto the farthest record."""
    records = centres.records
    for _ in range(len(centers) + 1):
        (labels,), (distances,) = records.nearest(centers)
        if np.isinf(distances).any():
            raise records.undefined(int(np.isinf(distances).argmax()))
        empty, farthest = (
            _empty_clusters(labels, records.weights, len(centers)),
            np.where(records.weights > 0, distances, 0),
        )
        fit = Fit(centers.copy(), labels, centres.objective(distances), iterations)
        if not (empty.size and farthest.any()):
            break
        centers[empty[0]] = centres.at(farthest.argmax(keepdims=True))[0]
    return fit
