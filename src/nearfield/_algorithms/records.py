"""The records of a fit, with their measure and weights."""

import copy
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from nearfield._algorithms.symmetry import least_symmetric
from nearfield._engine.measure import Measure
from nearfield._engine.ready import Graph, Lookup, row_numbers
from nearfield._inputs.tables import dense, file_span, take_rows
from nearfield._metrics.base import Purpose
from nearfield._metrics.binding import bind
from nearfield._metrics.precomputed import SIMILARITY_ADVICE, is_precomputed, ready_distances
from nearfield._reductions.nearest import Lists, nearest_reduction
from nearfield._runtime import threads
from nearfield._runtime.blocks import row_blocks
from nearfield._runtime.memory import allocate, require_room
from nearfield._runtime.once import cached_property, imported
from nearfield._runtime.tuning import KEPT_BYTES, SHORTEST_BLOCK_NS
from nearfield._search.failures import require_non_negative, require_usable
from nearfield._search.matrices import fill_condensed, fill_matrix
from nearfield._search.nearest import BlockSearch, search
from nearfield._search.searched import Searched
from nearfield._types import Array, Rows, Table

_Result = TypeVar("_Result")
_MOST_CACHED_CALLS = 3000  # records whose matrix is worth keeping
_MANY_CENTERS = 256  # beyond them, a search takes so long that joining other work to it saves nothing
_FOUND_BYTES = 32  # a record's nearest centres, and what is worked out from them


class Records:
    """The table must be free of bad cells."""

    def __init__(self, table: Table, measure: Measure, weights: Array) -> None:
        self.table, self.measure, self.weights, self.count = table, measure, weights, int(table.shape[0])

    @cached_property
    def searched(self) -> Searched:
        return Searched(self.table, self.measure)

    @property
    def for_centers(self) -> "Records":
        """The same records, with a measure that takes their means too."""
        if self.measure.for_centers is self.measure:
            return self
        same = copy.copy(self)
        same.measure, same.searched = self.measure.for_centers, Searched(self.table, self.measure.for_centers)
        return same

    @property
    def center_width(self) -> int:
        return int(space.width if (space := self.measure.geometry.one_hot) else self.table.shape[1])

    @property
    def all_rows(self) -> Rows:
        return self.searched.rows

    @cached_property
    def keeps_rows(self) -> bool:
        most = 0 if file_span(self.table) else KEPT_BYTES
        return self.count * self.measure.temporary_bytes(self.table) <= most

    @cached_property
    def heaviest(self) -> float:
        return float(self.weights.max() if self.weights.strides[0] else self.weights[0])

    def relative_weights(self, block: slice = slice(None)) -> Array:
        """At most 1, so that their sums stay in range."""
        return self.weights[block] if self.heaviest == 1 else self.weights[block] / self.heaviest

    def cluster_weights(self, labels: Array, clusters: int) -> Array:
        """The relative weight in each cluster, among the first records: as many as there are labels."""
        blocks = row_blocks(len(labels), 2, _FOUND_BYTES, threads=4)
        return threads.total(lambda block: np.bincount(labels[block], self.relative_weights(block), clusters), blocks)

    def rows(self, block: slice) -> Rows:
        """Converted once if that is small, and else afresh on each pass."""
        return self.all_rows[block] if self.keeps_rows else self.measure.rows(self.table[block])

    def take(self, rows: Array) -> Table:
        return take_rows(self.table, rows)

    def weighted(self, weights: Array) -> "Records":
        """The same records, and their converted rows, with other weights."""
        same = copy.copy(self)
        same.weights, same.heaviest = weights, float(weights.max())
        return same

    def subset(self, rows: Array) -> "Records":
        return Records(self.take(rows), self.measure, self.weights[rows])

    def blocks(self, other_count: int, result_bytes: int = _FOUND_BYTES) -> list[slice]:
        """Blocks that do not depend on the thread count, so that sums over them do not either."""
        measure = self.measure
        row_bytes = result_bytes if self.keeps_rows else result_bytes + measure.temporary_bytes(self.table)
        if self.keeps_rows:
            self.all_rows  # noqa: B018  (once, here, rather than on each thread)
        if not measure.fuses(self.count, other_count):
            row_bytes += min(other_count, 1 << 14) * measure.dtype.itemsize
        row_ns = (other_count + 8) * measure.pair_ns + measure.row_ns
        blocks = row_blocks(self.count, row_ns, row_bytes, threads=4, shortest_ns=3 * SHORTEST_BLOCK_NS)
        # A block's sums are as large as the centres. With many levels, it takes a long block to repay them.
        if (size := self.center_width) > blocks[0].stop and measure.geometry.one_hot:
            return [slice(at, min(at + size, self.count)) for at in range(0, self.count, size)]
        return blocks

    def run(self, task: Any, blocks: list[Any]) -> list[Any]:
        return threads.run(task, blocks, self.measure.parallel)

    def nearest(self, others: Table, k: int = 1) -> Lists:
        return search(self.table, Searched(others, self.measure), k)[0]

    def searched_for(self, centers: Table) -> Searched:
        """One of many tables in which these records are looked up."""
        return Searched(centers, self.measure, self.searched if self._is_in_memory else None)

    @property
    def _is_in_memory(self) -> bool:
        return self.keeps_rows and not file_span(self.table)

    def search_blocks(self, other_count: int) -> list[slice]:
        """For a pass that uses each record's nearest among so many."""
        return self.blocks(0 if other_count > _MANY_CENTERS and self._is_in_memory else other_count)

    def searches_first(self, centers: Searched, k: int) -> bool:
        """Whether such a pass must search for all the records first, rather than for each block as it comes to it."""
        reduction = nearest_reduction(k, self.measure.dtype)
        return self._is_in_memory and (
            centers.count > _MANY_CENTERS or not centers.measures_most_pairs(self.table, reduction)
        )

    def over_nearest(self, centers: Table, use: Callable[[slice, Array, Array], _Result]) -> list[_Result]:
        """`use(block, nearest centres, distances to them)` for each block."""
        searched, blocks = self.searched_for(centers), self.search_blocks(centers.shape[0])
        if self.searches_first(searched, 1):
            ((index,), (distance,)), _ = search(self.table, searched, 1)
            return self.run(lambda block: use(block, index[block], distance[block]), blocks)
        nearest_in = BlockSearch(self.table, searched, 1)
        return self.run(lambda block: use(block, *(ranks[0] for ranks in nearest_in(self.rows(block)))), blocks)

    def require_defined(self) -> None:
        """Raise for a record with no distance even to itself, such as a row of zeros under cosine."""
        if self.measure.undefined is Measure.undefined or not self.measure.parallel:
            return

        def undefined_rows(block: slice) -> Array:
            rows, own = self.rows(block), np.empty(block.stop - block.start, self.measure.dtype)
            self.measure.zip(rows, rows, own)
            return np.flatnonzero(np.isnan(own))[:1] + block.start

        if (found := np.concatenate(self.run(undefined_rows, self.blocks(1)))).size:
            raise self.undefined(int(found[0]))

    def undefined(self, row: int) -> ValueError:
        return ValueError(f"row {row} of X has an undefined or infinite distance: {self.measure.undefined}")

    def matrix(self, advice: str, symmetric: bool = False) -> Array:
        """All the distances, which must be finite. If `symmetric`, the upper triangle stands for both."""
        matrix = allocate((self.count, self.count), self.measure.dtype, advice)
        if symmetric and not self.measure.parallel:  # spare a slow function half its calls
            require_room(1.5 * matrix.nbytes, "the distances, condensed and square,", advice)
            squareform = imported("scipy.spatial.distance").squareform
            condensed = np.empty(self.count * (self.count - 1) // 2, matrix.dtype)
            fill_condensed(self.table, self.measure, condensed)
            matrix, flagged = squareform(condensed), 1
        else:
            flagged = fill_matrix(self.table, self.table, self.measure, matrix)
        for block in row_blocks(self.count, 0, matrix[:1].nbytes) if flagged else ():
            if not (finite := np.isfinite(matrix[block]).all(axis=1)).all():
                raise self.undefined(block.start + int(finite.argmin()))
        return matrix

    def require_symmetric(self) -> None:
        """Where the metric does not declare it, try it on a sample, or on the whole of a ready matrix."""
        if self.measure.for_dense.symmetric:
            return
        if isinstance(self.measure, Lookup):
            rows, matrix = np.arange(self.count), self.measure.converted
        else:
            rows = np.unique(np.linspace(0, self.count - 1, 256 if self.measure.parallel else 16).astype(np.intp))
            matrix = self.subset(rows).matrix("")
        if pair := least_symmetric(matrix):
            i, j = pair
            raise ValueError(
                f"the metric must be symmetric, but d({rows[i]}, {rows[j]}) = {matrix[i, j]:g} and "
                f"d({rows[j]}, {rows[i]}) = {matrix[j, i]:g}. Average the two, or use KMedoids."
            )

    def coordinates(self, block: slice) -> Array:
        """Float64 points between which the metric is Euclidean, the same in every batch."""
        return self.measure.for_dense.coordinates()(dense(self.table[block]))

    def all_coordinates(self) -> Array:
        """The same from an origin among the records, so that their distance from zero costs no digits."""
        sample = self.take(np.unique(np.linspace(0, self.count - 1, 15).astype(np.intp)))
        points_of = self.measure.for_dense.coordinates(dense(sample[:]))
        points = allocate(
            (self.count, self.center_width),
            np.dtype(np.float64),
            "Ward linkage needs dense rows; average linkage does not.",
        )
        for block in row_blocks(self.count, 0, points[:1].nbytes):
            points[block] = points_of(dense(self.table[block]))
        return points

    def both_ways(self) -> "Records":
        """The records, once their metric is known to be symmetric. A sparse graph is made so."""
        if isinstance(self.measure, Graph):
            return Records(self.table, self.measure.both_ways(), self.weights)
        self.require_symmetric()
        return self

    def for_many_passes(self) -> "Records":
        """Of a symmetric metric. If they are few, and it is a Python function, it is called once for each pair."""
        if self.measure.parallel or self.count > _MOST_CACHED_CALLS:
            return self
        return self.looked_up(self.matrix("Use a built-in metric.", symmetric=True))

    def looked_up(self, matrix: Array) -> "Records":
        return Records(row_numbers(self.count), Lookup(matrix, self.measure.dtype), self.weights)


def read_records(X: Any, metric: Any, params: dict[str, Any], weights: Array, by_radius: bool = False) -> Records:
    """A method that goes `by_radius` can take ready distances that are absent or infinite."""
    if is_precomputed(metric):
        numbers, _, ready = ready_distances(X, params, takes_graph=by_radius, square_advice=SIMILARITY_ADVICE)
        require_usable(numbers, numbers, ready, infinite_allowed=by_radius)
        return Records(numbers, ready, weights)
    table, _, measure = bind((X,), ("X",), metric, params, Purpose.RANK)
    require_non_negative(measure, "clustering")
    require_usable(table, table, measure)
    records = Records(table, measure, weights)
    records.require_defined()
    return records
