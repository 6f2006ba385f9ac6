"""The centre that minimises a metric's objective, and that objective."""

from fractions import Fraction
from typing import Any

import numpy as np

from nearfield._algorithms.level_means import means_of
from nearfield._algorithms.means import SparseMeans
from nearfield._algorithms.medians import Medians
from nearfield._algorithms.objective import present_shares, total_cost
from nearfield._algorithms.records import Records
from nearfield._algorithms.rules import Rule
from nearfield._inputs.checks import require_finite
from nearfield._inputs.decoding import decoded, encoded_like
from nearfield._inputs.numbers import FLOAT64
from nearfield._inputs.tables import dense, is_sparse, match_columns, read
from nearfield._metrics.base import Purpose
from nearfield._metrics.binding import bind
from nearfield._runtime import threads
from nearfield._runtime.memory import require_room
from nearfield._runtime.once import cached_property
from nearfield._search.matrices import fill_matrix
from nearfield._types import Array, Table

_COPIES = 8  # of the centres at once: the old, the new, their sums, and the forms in which they are measured


def require_room_for_centers(records: Records, clusters: int) -> None:
    """Centres are dense, so they can be far larger than a sparse table, or one with many levels."""
    require_room(
        _COPIES * clusters * records.center_width * FLOAT64.itemsize,
        f"{clusters:,} dense centres of {records.center_width:,} columns, with their working copies,",
        "Use fewer clusters, drop the empty columns, or use KMedoids, whose centres stay sparse.",
    )


class CenterFinder:
    """Finds and moves centres for records that are `Counted`, and whose measure has a `centre` rule."""

    is_summed = False
    """Whether the rule's sums are plain ones of whole records, with each cluster's weight."""

    def __init__(self, records: Records) -> None:
        records = records.for_centers
        self.records, self.measure, table = records, records.measure, records.table
        self.dtype = table.dtype if self.measure.geometry.center == "mode" else self.measure.dtype
        if self.measure.geometry.is_summed:
            self.means = means_of(records)
            self.rule: Rule = self._sparse_means() or self.means
            self.is_summed = self.rule is self.means and not self.measure.skips_missing
        elif is_sparse(table):
            raise TypeError("sparse X needs a metric whose centre is a mean; use KMedoids, or X.toarray()")
        else:
            is_mode = {"mode": True, "median": False}.get(
                self.measure.geometry.center or "", self.measure.geometry.categories
            )
            self.rule = Medians(records, np.broadcast_to(is_mode, table.shape[1]))

    def _sparse_means(self) -> Rule | None:
        table, measure = self.records.table, self.measure
        if not is_sparse(table) or measure.allows_missing or measure.geometry.center == "place":
            return None
        lengths = np.ones((table.shape[0], 1))
        if measure.geometry.center == "direction":
            if not getattr(measure.for_dense, "sparse", None):
                return None
            origin = np.zeros((1, table.shape[1]))
            fill_matrix(*bind((table, origin), ("X", ""), "euclidean", {}, Purpose.MATRIX, FLOAT64), lengths)
        return SparseMeans(self.means, lengths[:, 0])

    def of_labels(self, labels: Array, old: Array) -> Array:
        origins, rule = self.rule.origins(old), self.rule
        blocks = self.records.search_blocks(len(old))
        return rule.centers(threads.total(lambda block: rule.partial(block, labels, origins), blocks), labels, old)

    @cached_property
    def overall(self) -> Array:
        """The centre of all the records, as one row."""
        start = self.as_given(np.zeros(1, np.intp))
        return self.of_labels(np.broadcast_to(np.int32(0), self.records.count), start)

    def at(self, rows: Array) -> Array:
        return self.completed(self.as_given(rows))

    def as_given(self, rows: Array) -> Array:
        return self.as_centers(self.records.take(rows))

    def as_centers(self, records: Table) -> Array:
        cells, space = dense(records[:]), self.measure.geometry.one_hot
        return (space.blends(cells) if space else cells).astype(self.dtype)

    def written(self, X: Any, centers: Array) -> Any:
        """Centres in the units of `X`, from which the records were read."""
        space = self.measure.geometry.one_hot
        return space.written(centers) if space else decoded(X, self.records.table, centers)

    def read(self, given: Any, name: str, column_names: Any) -> Array:
        """The reverse."""
        (centers,), _, _ = match_columns([read(given, name)], column_names)
        table, space = self.records.table, self.measure.geometry.one_hot
        if space and (blends := space.read_blends(centers, name)):
            return blends[:].astype(self.dtype)
        if (centers := encoded_like(table, centers, name)).shape[1] != table.shape[1]:
            raise ValueError(f"{name} must have shape (n_clusters, {table.shape[1]}); got {centers.shape}")
        require_finite(centers, name, missing_allowed=self.measure.allows_missing)
        return self.completed(self.as_centers(centers))

    def completed(self, centers: Array) -> Array:
        """A centre has every cell, so gaps take the overall centre's."""
        return np.where(np.isnan(centers), self.overall, centers) if self.measure.skips_missing else centers

    def objective(self, block: slice, distances: Array, factors: Any = 1) -> Fraction:
        shares = present_shares(self.records.table, self.measure, block) * factors
        geometry = self.measure.geometry
        return total_cost(geometry.lengths(distances), self.records.weights[block] * shares, geometry.squares)

    @cached_property
    def spread(self) -> float:
        """The typical distance to the overall centre, per column: for Euclidean, the root of the mean variance."""

        def of_block(block: slice, labels: Array, distances: Array) -> tuple[float, float]:
            weights = self.records.relative_weights(block)
            return self.norm(distances, weights / self.records.count), float(weights.sum())

        norms, weights = np.transpose(self.records.over_nearest(self.overall, of_block))
        return self.norm(norms, self.records.count / weights.sum() / self.overall.shape[1])

    def norm(self, distances: Array, weights: Array | float = 1) -> float:
        """The weighted sum, or for a metric that squares, the root of the sum of squares."""
        if not self.measure.geometry.squares:
            return float((distances * weights).sum(dtype=np.float64))
        largest = float(distances.max())
        return largest and largest * float(np.sqrt(((distances / largest) ** 2 * weights).sum(dtype=np.float64)))

    def shifts(self, old: Array, new: Array) -> Array:
        shifts, measure = np.empty(len(old), self.measure.dtype), self.measure.for_dense
        measure.zip(measure.rows(old), measure.rows(new), shifts)
        return shifts

    def have_settled(self, shifts: Array, tol: float) -> bool:
        """scikit-learn's rule, for any metric: the centres' total cost of moving is within `tol` of a column's."""
        return not shifts.any() or (
            tol > 0 and self.norm(shifts) <= tol ** (0.5 if self.measure.geometry.squares else 1) * self.spread
        )
