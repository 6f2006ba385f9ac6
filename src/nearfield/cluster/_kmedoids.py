from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any, Literal, Self

import numpy as np

from nearfield._algorithms.counted import Counted
from nearfield._algorithms.lloyd import Fit
from nearfield._algorithms.medoids import faster_pam, medoid_fit
from nearfield._algorithms.objective import total_cost
from nearfield._algorithms.records import Records
from nearfield._algorithms.sampling import importances, priority_sample
from nearfield._algorithms.seeding import filled_up
from nearfield._api import queries
from nearfield._engine.ready import Lookup
from nearfield._inputs.checks import random_source, whole_number
from nearfield._inputs.chunked import renumbered
from nearfield._inputs.decoding import given_rows
from nearfield._metrics.base import MetricLike
from nearfield._metrics.precomputed import is_precomputed, ready_columns
from nearfield._metrics.ranking import against_centers
from nearfield._runtime import progress
from nearfield._runtime.memory import TooLargeError, fits_in_memory, gigabytes, require_room
from nearfield._runtime.tuning import LOOKUP_NS
from nearfield._search.searched import Searched
from nearfield._types import Array, Table
from nearfield.cluster._base import cluster_count, start_count, warn_if_fewer
from nearfield.cluster._centered import Centered

_AUTO_BUDGET = 2e8  # pairs, over all starts
_MOST_RECORDS = 100_000
_SAMPLE_INSTEAD = "Set sample_size, such as to 5000, to fit on samples."


def _both_ways(records: Records) -> tuple[Records, Records]:
    """The records measured to a medoid and from one, through a stored matrix where that is needed or faster."""
    measure = records.measure
    size = records.count**2 * measure.dtype.itemsize
    if records.count > _MOST_RECORDS:
        raise TooLargeError(
            f"each pass over {records.count:,} records takes {gigabytes(size)} of distances, and KMedoids stops at "
            f"{_MOST_RECORDS:,} records. {_SAMPLE_INSTEAD}"
        )
    if measure.symmetric and (measure.pair_ns < LOOKUP_NS or not fits_in_memory(2 * size)):
        return records, records
    if isinstance(measure, Lookup) and measure.matrix.shape[0] == records.count:
        return records, Records(
            records.table, Lookup(measure.matrix[:].T, measure.dtype, measure.least), records.weights
        )
    matrix = records.matrix(_SAMPLE_INSTEAD)
    forward = records.looked_up(matrix)
    if measure.for_dense.symmetric:
        return forward, forward
    require_room(size, f"the reverse distances between {records.count:,} records", _SAMPLE_INSTEAD)
    return forward, records.looked_up(matrix.T)


class KMedoids(Centered):
    """k-medoids by FasterPAM: the centres are records, chosen to minimise the sum of distances. Any metric works.

    Time grows with the square of the number of records. Cheap, symmetric metrics need no matrix; others store one.
    The other parameters and attributes are those of `KMeans`.

    Parameters
    ----------
    metric : str, metric object or callable
        With "precomputed", `X` is a square matrix, and `predict` takes distances to all the training records.
    init : {"k-means++", "random"} or array_like of shape (n_clusters,)
        How to start, or the rows to start from. Any of weight 0 are replaced.
    n_init : int or "auto"
        The best of this many starts is kept. "auto" is 2e8 / records², from 1 to 10.
    sample_size : int, optional
        Run each start on a sample of this many records, and judge it on them all (CLARA). The sample is drawn by
        cost and weighted, so it misses no small, far group. It is required above 100,000 records.
    max_iter : int
        The most passes over the records in one start.

    Attributes
    ----------
    medoid_indices_ : ndarray of shape (n_clusters,)
        The medoids' rows, in order.
    cluster_centers_ : array, list or None
        Those rows of `X`; None if the metric is "precomputed".

    Examples
    --------
    >>> from nearfield.cluster import KMedoids
    >>> baskets = [{"tea", "milk"}, {"tea", "milk", "jam"}, {"tea", "jam", "milk", "egg"}, {"nails"}]
    >>> KMedoids(2, metric="jaccard", random_state=0).fit(baskets).medoid_indices_
    array([1, 3])
    """

    __module__ = "nearfield.cluster"
    _record_bytes = 96
    _takes_distances = True

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: MetricLike = "euclidean",
        metric_params: Mapping[str, Any] | None = None,
        init: Any = "k-means++",
        n_init: int | Literal["auto"] = "auto",
        sample_size: int | None = None,
        max_iter: int = 100,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        self.n_clusters, self.metric, self.metric_params, self.init = n_clusters, metric, metric_params, init
        self.n_init, self.sample_size, self.max_iter = n_init, sample_size, max_iter
        self.verbose, self.random_state = verbose, random_state

    def _given_rows(self, clusters: int, count: int) -> Array | None:
        if self._starts_at_random() and not callable(self.init):
            return None
        rows = np.asarray(self.init)
        if rows.shape != (clusters,) or rows.dtype.kind not in "iu" or len(set(rows) & set(range(count))) < clusters:
            raise ValueError(f"init must be 'k-means++', 'random', or {clusters} different row numbers below {count}")
        return rows.astype(np.intp)

    def _best(
        self,
        records: Records,
        clusters: int,
        given: Array | None,
        random: np.random.RandomState,
        on_step: Callable[[int], Any],
    ) -> Fit:
        size = records.count if self.sample_size is None else whole_number(self.sample_size, "sample_size", clusters)
        starts = self._starts_for(records)

        def run(forward: Records, reverse: Records, start: Array | None) -> Fit:
            start = self._drawn_rows(forward, clusters, False, random) if start is None else start
            return faster_pam(forward, reverse, start, self.max_iter, random, on_step)

        if size >= records.count:
            ways = _both_ways(records)
            fits = (run(*ways, given) for _ in range(starts if given is None else 1))
            return min(fits, key=lambda fit: fit.objective)
        best, importance = None, importances(records, clusters, False, random)
        for _ in range(starts):
            kept, own = given if best is None else best.centers, importance.copy()
            if kept is not None:  # each sample holds the best medoids so far
                own[kept] = np.inf
            rows, factors = priority_sample(own, size, random)
            sample = Records(records.take(rows), records.measure, records.relative_weights()[rows] * factors)
            start = rows.searchsorted(given) if best is None and given is not None else None
            with renumbered(X=rows.item):
                found = run(*_both_ways(sample), start)
            fit = medoid_fit(records, rows[found.centers], found.iterations)
            best = fit if best is None or fit.objective < best.objective else best
        assert best is not None
        return best

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the medoids. `y` is ignored."""
        whole_number(self.max_iter, "max_iter")
        X = self._checked(X, reset=True)
        return self._fit(X, self._records(X, sample_weight))

    def _starts_for(self, records: Records) -> int:
        return start_count(self.n_init, min(self.sample_size or records.count, records.count) ** 2, _AUTO_BUDGET)

    def _centers_of(self, records: Records, random: np.random.RandomState) -> Table:
        return records.take(self._best(records, self.n_clusters, None, random, int).centers)

    def _fit(self, X: Any, records: Records) -> Self:
        clusters = cluster_count(self.n_clusters, records.count)
        counted, given = Counted(records, clusters), self._given_rows(clusters, records.count)
        start = None if given is None else filled_up(counted.in_records(given), clusters)
        with (
            progress.verbose(self.verbose),
            progress.bar("KMedoids", None, "candidates") as on_step,
            counted.naming_rows(),
        ):
            best = self._best(counted.records, clusters, start, random_source(self.random_state), on_step)
        # Rows of weight 0 make up the number if too few have weight.
        rows = self.medoid_indices_ = np.sort(filled_up(np.unique(counted.in_whole(best.centers)), clusters))
        labels = counted.labels(best.labels, records.take(rows))
        self._keep(best._replace(labels=labels), sizes := records.cluster_weights(labels, clusters), records.heaviest)
        self.cluster_centers_ = None if is_precomputed(self.metric) else given_rows(X, rows)
        self._n_features_out = clusters
        warn_if_fewer(sizes, clusters)
        return self

    def _against_centers(self, X: Any) -> tuple[Table, Searched]:
        if not is_precomputed(self.metric):
            return super()._against_centers(X)
        return against_centers(ready_columns(self._checked(X), self.medoid_indices_), None, "precomputed", {})[:2]

    def _objective(self, X: Any, weights: Array) -> Fraction:
        return total_cost(queries.nearest_centers(*self._against_centers(X), 1).distance[0], weights)
