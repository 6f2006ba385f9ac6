import numbers
from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from nearfield._algorithms import cftree
from nearfield._algorithms.centers import CenterFinder
from nearfield._algorithms.dendrogram import cut
from nearfield._dask.chunkwise import chunkwise
from nearfield._inputs.checks import positive_number, whole_number
from nearfield._metrics.base import MetricLike
from nearfield._runtime import progress
from nearfield._runtime.alerts import warn
from nearfield._runtime.blocks import row_blocks
from nearfield._types import Array
from nearfield.cluster._center_table import CenterTable, center_table
from nearfield.cluster._centered import Centered
from nearfield.cluster._hierarchy import linkage


class Birch(Centered):
    """BIRCH: one pass sums the records up in small subclusters, which are then clustered.

    Parameters
    ----------
    threshold : float
        The greatest radius of a subcluster: the root mean square distance to its mean. It is measured between the
        prepared rows, so for cosine and correlation between unit rows.
    branching_factor : int
        The most entries in a node of the tree.
    n_clusters : int, clusterer or None
        Ward linkage groups the subclusters into this many. A clusterer is cloned and fitted to their centres
        instead, and None keeps them as they are.
    metric : str or metric object
        One that is Euclidean after a row preparation: euclidean, sqeuclidean, seuclidean, mahalanobis, mixed,
        cosine or correlation. An omitted `V` or `VI` is learned from the first batch.
    metric_params : dict, optional
        The metric's parameters.
    compute_labels : bool
        Whether fitting also sets `labels_`.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    subcluster_centers_ : ndarray of shape (subclusters, columns)
        In the units of `X`. `transform` gives the distances to them.
    subcluster_labels_ : ndarray of shape (subclusters,)
        Each subcluster's cluster.
    labels_ : ndarray of shape (n,)
        The cluster of each record's nearest subcluster, for the last batch.

    Examples
    --------
    >>> from nearfield.cluster import Birch
    >>> Birch(threshold=1, n_clusters=None).partial_fit([[0], [10]]).partial_fit([[1], [11]]).subcluster_centers_
    array([[ 0.5],
           [10.5]])
    """

    __module__ = "nearfield.cluster"

    def __init__(
        self,
        *,
        threshold: float = 0.5,
        branching_factor: int = 50,
        n_clusters: Any = 3,
        metric: MetricLike = "euclidean",
        metric_params: Mapping[str, Any] | None = None,
        compute_labels: bool = True,
        verbose: bool = False,
    ) -> None:
        self.threshold, self.branching_factor, self.n_clusters = threshold, branching_factor, n_clusters
        self.metric, self.metric_params, self.compute_labels, self.verbose = (
            metric,
            metric_params,
            compute_labels,
            verbose,
        )

    def fit(self, X: Any, y: Any = None) -> Self:
        """Build the tree afresh. `y` is ignored."""
        self._tree: dict[str, Any] = {}
        return self._fit(self._insert(X))

    def partial_fit(self, X: Any = None, y: Any = None) -> Self:
        """Add a batch to the tree, and cluster the subclusters again. Without `X`, do only the latter."""
        if X is None:
            check_is_fitted(self)
        return self._fit(None if X is None else self._insert(X))

    def _fit(self, X: Any) -> Self:
        with progress.verbose(self.verbose):
            self.subcluster_labels_ = self._grouped(self.subcluster_centers_)
        if not self.compute_labels:
            self.__dict__.pop("labels_", None)
        elif X is not None:
            self.labels_ = self._labels_of(X)
        return self

    def _insert(self, X: Any) -> Any:
        if self.n_clusters is not None and not hasattr(self.n_clusters, "fit_predict"):
            whole_number(self.n_clusters, "n_clusters, unless it is None or a clusterer,")
        threshold, is_first = positive_number(self.threshold, "threshold"), not getattr(self, "_tree", None)
        branching = whole_number(self.branching_factor, "branching_factor", 2)
        X = self._checked(X, reset=is_first)
        records = self._records(X, learn=is_first)
        if not records.measure.geometry.is_euclidean:
            raise ValueError(
                "Birch needs a metric that is Euclidean after a row preparation: euclidean, sqeuclidean, seuclidean, "
                f"mahalanobis, mixed, cosine or correlation; got {self.metric!r}. Use KMedoids or a hierarchy."
            )
        finder = CenterFinder(records)
        means = finder.means
        tree = cftree.new_tree(means.width, branching, threshold) if is_first else self._tree

        def batches() -> Iterator[tuple[Array, Array]]:
            for block in row_blocks(records.count, 0, 24 * means.width):
                points = records.coordinates(block)
                yield points, means.points(block)
                on_step(len(points))

        with progress.verbose(self.verbose), progress.bar("Birch", records.count, "records") as on_step:
            self._tree = cftree.grown(tree, batches(), threshold)
        self.subcluster_centers_ = finder.written(X, cftree.subclusters(self._tree)[0].astype(records.measure.dtype))
        self._n_features_out = len(self.subcluster_centers_)
        return X

    def _grouped(self, centers: Array) -> Array:
        if isinstance(self.n_clusters, numbers.Integral) and len(centers) < int(self.n_clusters):
            message = f"BIRCH found {len(centers)} subclusters for {self.n_clusters} clusters. Decrease the threshold."
            warn(message, ConvergenceWarning)
        elif hasattr(self.n_clusters, "fit_predict"):
            return np.asarray(clone(self.n_clusters).fit_predict(centers))
        elif self.n_clusters is not None and len(centers) > 1:
            return cut(
                linkage(centers, "ward", self.effective_metric_, **self.effective_metric_params_), self.n_clusters
            )
        return np.arange(len(centers))

    def _from_format_1(self) -> None:
        super()._from_format_1()
        if getattr(self, "_tree", None):
            self._tree = cftree.from_format_1(self._tree)

    def _centers(self) -> Any:
        return self.subcluster_centers_

    def center_table(self) -> CenterTable:
        """The subclusters' centres in the original units, with each one's cluster and number of records."""
        check_is_fitted(self)
        sizes = cftree.subclusters(self._tree)[1].astype(np.intp)
        return center_table(
            self.subcluster_centers_, self._names(), cluster=self.subcluster_labels_, subcluster_size=sizes
        )

    def _labels_of(self, X: Any) -> Array:
        return self.subcluster_labels_[self._index(self.subcluster_centers_).nearest(X).index]

    @chunkwise()
    def predict(self, X: Any) -> Array:
        """The cluster of each record's nearest subcluster."""
        return self._labels_of(self._checked(X))
