from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any, Literal, Self

import numpy as np

from nearfield._algorithms.centers import CenterFinder, require_room_for_centers
from nearfield._algorithms.counted import Counted
from nearfield._algorithms.lloyd import Fit, lloyd
from nearfield._algorithms.records import Records
from nearfield._dask.chunkwise import stand_in
from nearfield._dask.kmeans import OnWorkers, chunked_weights, chunks_of, drawn_sample
from nearfield._inputs.checks import random_source, whole_number
from nearfield._inputs.chunked import Chunked, whole_rows
from nearfield._inputs.tables import is_dask, is_sparse
from nearfield._metrics.base import MetricLike, Purpose
from nearfield._metrics.binding import bind
from nearfield._metrics.learning import learn_metric
from nearfield._metrics.precomputed import is_precomputed
from nearfield._metrics.registry import resolve
from nearfield._runtime import progress
from nearfield._runtime.memory import require_room
from nearfield._types import Array
from nearfield.cluster._base import cluster_count, non_negative, start_count, warn_if_fewer
from nearfield.cluster._centered import Centered

_AUTO_BUDGET = 1e8  # cells times clusters, over all starts
_SAMPLE, _SAMPLE_PER_CLUSTER = 20_000, 100  # of a Dask array, to start from
_MEANS_ONLY = "a Dask array needs a metric whose centre is a mean, as only sums can be merged across workers"


class KMeans(Centered):
    """k-means with the centre that minimises the metric's own objective, which therefore never rises.

    ====================================================== ==================== ==============================
    Metric                                                 Objective            Centre
    ====================================================== ==================== ==============================
    euclidean, seuclidean, mahalanobis, nan_euclidean      sum of squares       mean
    mixed                                                  sum of squares       mean, and levels' shares
    sqeuclidean                                            sum                  mean
    cosine, correlation                                    sum                  mean of the unit rows
    haversine                                              sum of chords²       mean of the unit vectors
    cityblock                                              sum                  median
    hamming, hamming_count                                 sum                  mode
    gower                                                  sum                  median or mode, by column
    ====================================================== ==================== ==============================

    A chord is 2 sin(angle / 2), which is within 1% of the angle up to 3,000 km. Those centres lie on the sphere.

    With missing cells, both the centre and the objective are taken over the cells present. Other metrics have
    no such centre: use `KMedoids`.

    Parameters
    ----------
    n_clusters : int
        No cluster is left empty, unless there are fewer distinct records, which gives a warning.
    metric : str or metric object
        Whatever the metric estimates, such as `VI`, is learned in `fit`.
    metric_params : dict, optional
        The metric's parameters.
    init : {"k-means++", "random"}, callable or array_like of shape (n_clusters, columns)
        How to start. ``init(X, n_clusters, random_state=...)`` returns centres. Given centres make one start.
    n_init : int or "auto"
        The best of this many starts is kept. "auto" is 1e8 / (stored cells x clusters), from 1 to 10.
    max_iter : int
        The most iterations of one start.
    tol : float
        Stop once the centres move less than this, relative to the spread of one column, as in scikit-learn.
    verbose : bool
        Show a progress bar.
    random_state : int, RandomState or None
        A seeded fit gives the same result on any number of threads. None leaves NumPy's global state alone.
    copy_x, algorithm
        Accepted, and they change nothing: `X` is never changed, and bounds are used wherever they pay.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, columns)
        In the units of `X`, and of dtype object if it has categories. Under "mixed", each is a dict of shares.
    labels_ : ndarray of shape (n,)
        Each record's cluster.
    inertia_ : float
        The weighted objective.
    n_iter_ : int
        The iterations of the best start.
    effective_metric_, effective_metric_params_
        The metric with all that was learned, for use in nearfield's functions.

    Examples
    --------
    >>> from nearfield.cluster import KMeans
    >>> KMeans(2, metric="manhattan", init=[[0], [9]]).fit([[0], [1], [2], [10], [11], [30]]).cluster_centers_
    array([[ 1.],
           [11.]])
    """

    __module__ = "nearfield.cluster"
    _record_bytes = 24

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: MetricLike = "euclidean",
        metric_params: Mapping[str, Any] | None = None,
        init: Any = "k-means++",
        n_init: int | Literal["auto"] = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: bool = False,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: Literal["lloyd", "elkan"] = "lloyd",
    ) -> None:
        self.copy_x, self.algorithm = copy_x, algorithm
        self.n_clusters, self.metric, self.metric_params, self.init = n_clusters, metric, metric_params, init
        self.n_init, self.max_iter, self.tol, self.verbose, self.random_state = (
            n_init,
            max_iter,
            tol,
            verbose,
            random_state,
        )

    def _finder(self, records: Records, clusters: int) -> CenterFinder:
        if records.measure.geometry.center is None:
            raise ValueError(
                f"metric {self.metric!r} has no centre for k-means to move to. Use KMedoids, which takes any metric."
            )
        require_room_for_centers(records, clusters)
        return CenterFinder(records)

    def _best(
        self, X: Any, finder: CenterFinder, clusters: int, random: np.random.RandomState, on_step: Callable[[int], Any]
    ) -> Fit:
        starts = self._starts_for(finder.records)
        fits = (
            lloyd(finder, self._start(X, finder, clusters, random), self.max_iter, self.tol, on_step)
            for _ in range(starts)
        )
        return min(fits, key=lambda fit: fit.objective)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the centres. `y` is ignored. For a Dask array, see :doc:`/scaling`."""
        whole_number(self.max_iter, "max_iter")
        non_negative(self.tol, "tol")
        with progress.verbose(self.verbose), progress.bar("KMeans", None, "iterations") as on_step:
            if is_dask(X):
                return self._fit_on_workers(whole_rows(X, "X"), sample_weight, on_step)
            X = self._checked(X, reset=True)
            return self._fit(X, self._records(X, sample_weight), on_step)

    def _fit(self, X: Any, records: Records, on_step: Callable[[int], Any] = int) -> Self:
        clusters = cluster_count(self.n_clusters, records.count)
        counted = Counted(records, clusters)
        with counted.naming_rows():
            finder = self._finder(counted.records, clusters)
            fit = self._best(X, finder, clusters, random_source(self.random_state), on_step)
        fit = fit._replace(labels=counted.labels(fit.labels, fit.centers))
        sizes = records.cluster_weights(fit.labels, clusters)
        self._keep(fit, sizes, records.heaviest)
        self._keep_centers(X, finder, fit.centers)
        warn_if_fewer(sizes, clusters)
        return self

    def _starts_for(self, records: Records) -> int:
        cells = getattr(records.table, "nnz", records.count * records.table.shape[1])
        return start_count(self.n_init, cells * self.n_clusters, _AUTO_BUDGET) if self._starts_at_random() else 1

    def _centers_of(self, records: Records, random: np.random.RandomState) -> Array:
        return self._best(None, self._finder(records, self.n_clusters), self.n_clusters, random, int).centers

    def _fit_on_workers(self, X: Any, sample_weight: Any, on_step: Callable[[int], Any]) -> Self:
        count, random = X.shape[0], random_source(self.random_state)
        clusters, (weights, unit) = cluster_count(self.n_clusters, count), chunked_weights(sample_weight, X)
        if is_precomputed(self.metric) or resolve(self.metric, self.metric_params or ()).name == "gower":
            raise ValueError(_MEANS_ONLY)
        if is_sparse(X._meta):
            raise TypeError("KMeans.fit needs a Dask array of dense chunks; a sparse array in memory works")
        learned = learn_metric(Chunked(X, "X"), self.metric, self.metric_params, weights)
        if not bind((stand_in(X),), ("X",), *learned, Purpose.RANK)[2].geometry.is_summed:
            raise ValueError(_MEANS_ONLY)
        self.effective_metric_, self.effective_metric_params_ = learned
        chunks = chunks_of(X, weights, learned)
        size = max(_SAMPLE, _SAMPLE_PER_CLUSTER * clusters)
        drawn = min(size, count)
        require_room(
            2 * drawn * X.shape[1] * X.dtype.itemsize,  # in parts, and joined
            f"the {drawn:,} records that the fit starts from",
            "Use fewer clusters or fewer columns.",
        )
        # With given centres the sample need show no clusters, and is quicker to draw.
        sample, sample_weight = drawn_sample(chunks, size, clusters if self._starts_at_random() else 1, random)
        rows = np.arange(max(len(sample), clusters)) % len(sample)  # too few have weight: repeat them
        sample, sample_weight = self._checked(sample[rows], reset=True), sample_weight[rows]
        finder = self._finder(self._records(sample, sample_weight, learn=False), clusters)
        start = (
            self._best(sample, finder, clusters, random, int).centers
            if self._starts_at_random()
            else self._start(sample, finder, clusters, random)
        )
        passes = OnWorkers(chunks, finder)
        if self.tol:
            finder.spread = passes.spread()
        fit = lloyd(finder, start, self.max_iter, self.tol, on_step, passes)
        self._keep_centers(sample, finder, fit.centers)
        self._keep(fit._replace(labels=self.predict(X), objective=fit.objective * Fraction(unit)), passes.sizes, unit)
        warn_if_fewer(passes.sizes, clusters)
        return self

    def __getstate__(self) -> dict[str, Any]:
        """Lazy labels are left out, as they would bring the whole Dask array along."""
        return {name: value for name, value in super().__getstate__().items() if not is_dask(value)}
