from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from nearfield._algorithms.centers import CenterFinder
from nearfield._algorithms.condensed import NOISE, condensed, in_order_of_appearance, select, strengths
from nearfield._algorithms.dendrogram import cut, linkage_matrix
from nearfield._algorithms.medoids import medoid_of
from nearfield._algorithms.records import Records, read_records
from nearfield._algorithms.spanning import reachability_merges
from nearfield._dask.chunkwise import chunkwise
from nearfield._inputs.checks import one_of, positive_number, whole_number
from nearfield._inputs.decoding import given_rows
from nearfield._inputs.tables import dense
from nearfield._metrics.base import MetricLike
from nearfield._metrics.precomputed import is_precomputed
from nearfield._runtime import progress
from nearfield._runtime.blocks import row_blocks
from nearfield._search.failures import require_usable
from nearfield._search.nearest import search
from nearfield._types import Algorithm, Array
from nearfield.cluster._base import Clusterer, non_negative
from nearfield.cluster._center_table import CenterTable, center_table


class HDBSCAN(Clusterer):
    """Clusters as dense regions of any density, with no `eps` to guess. For any symmetric metric, in linear memory.

    A record's core distance is that to the last of its `min_samples` nearest, itself included. Records are joined by
    single linkage, with no distance counting as less than either core distance. The clusters are the branches of
    that tree which last longest. The arguments and attributes are scikit-learn's.

    Parameters
    ----------
    min_cluster_size : int
        A smaller branch is not a cluster. At least 2.
    min_samples : int, optional
        `min_cluster_size` by default. A larger one leaves more records as noise.
    cluster_selection_epsilon : float
        Clusters that are nearer to each other than this stay together.
    max_cluster_size : int, optional
        For "eom", a larger cluster gives way to those within it.
    metric : str, metric object or callable
        With "precomputed", `X` is a square matrix or sparse graph, in which an absent or infinite cell is out of
        reach, and `predict` takes distances to the training records. Whatever the metric estimates, such as `VI`, is
        learned in `fit`.
    metric_params : dict, optional
        The metric's parameters.
    alpha : float
        Distances, but not core distances, are divided by it.
    algorithm, leaf_size, copy
        Accepted, and they change nothing: the route is chosen from the data, and `X` is never changed.
    n_jobs : int, optional
        The most threads. None follows `nearfield.set_options`.
    cluster_selection_method : {"eom", "leaf"}
        The most stable clusters ("excess of mass"), or the smallest.
    allow_single_cluster : bool
        Whether all the records but the noise may be one cluster.
    store_centers : {None, "centroid", "medoid", "both"}
        Which of `centroids_` and `medoids_` to find. Medoids take time in the square of each cluster's size.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    labels_ : ndarray of shape (n,)
        Clusters are numbered in the order of their first records, and noise is -1.
    probabilities_ : ndarray of shape (n,)
        How firmly each record is in its cluster, from 0 for noise to 1 at its core.
    centroids_, medoids_ : array of shape (clusters, columns)
        Weighted by `probabilities_`. A centroid is the mean; for places, categories or missing cells, it is the
        metric's own centre, as in `KMeans`.
    linkage_matrix_ : ndarray of shape (n - 1, 4)
        SciPy's linkage matrix of the whole tree, which `nearfield.plot.dendrogram` draws.

    Examples
    --------
    >>> from nearfield.cluster import HDBSCAN
    >>> model = HDBSCAN(3).fit([[0], [0.1], [0.2], [0.3], [10], [11], [12], [13], [50]])
    >>> model.labels_, model.predict([[0.4], [14], [-30]])
    (array([ 0,  0,  0,  0,  1,  1,  1,  1, -1]), array([ 0,  1, -1]))
    """

    __module__ = "nearfield.cluster"
    _record_bytes = 800
    centroids_: Any
    medoids_: Any
    _takes_graph = True

    def __init__(
        self,
        min_cluster_size: int = 5,
        min_samples: int | None = None,
        cluster_selection_epsilon: float = 0.0,
        max_cluster_size: int | None = None,
        metric: MetricLike = "euclidean",
        metric_params: Mapping[str, Any] | None = None,
        alpha: float = 1.0,
        algorithm: Algorithm = "auto",
        leaf_size: int = 40,
        n_jobs: int | None = None,
        cluster_selection_method: Literal["eom", "leaf"] = "eom",
        allow_single_cluster: bool = False,
        store_centers: Literal["centroid", "medoid", "both"] | None = None,
        copy: bool = True,
        *,
        verbose: bool = False,
    ) -> None:
        self.min_cluster_size, self.min_samples, self.max_cluster_size = min_cluster_size, min_samples, max_cluster_size
        self.metric, self.metric_params, self.alpha, self.verbose = metric, metric_params, alpha, verbose
        self.algorithm, self.leaf_size, self.n_jobs, self.copy = algorithm, leaf_size, n_jobs, copy
        self.cluster_selection_epsilon, self.store_centers = cluster_selection_epsilon, store_centers
        self.cluster_selection_method, self.allow_single_cluster = cluster_selection_method, allow_single_cluster

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the clusters. `y` is ignored."""
        least = whole_number(self.min_cluster_size, "min_cluster_size", 2)
        most = np.inf if self.max_cluster_size is None else whole_number(self.max_cluster_size, "max_cluster_size")
        self._min_samples = least if self.min_samples is None else whole_number(self.min_samples, "min_samples")
        self._alpha = positive_number(self.alpha, "alpha")
        epsilon = non_negative(self.cluster_selection_epsilon, "cluster_selection_epsilon")
        by_leaves = one_of(self.cluster_selection_method, "cluster_selection_method", "eom", "leaf") == "leaf"
        centers = self.store_centers and one_of(self.store_centers, "store_centers", "centroid", "medoid", "both")
        if centers and is_precomputed(self.metric):
            raise ValueError("Cannot store centers when using a precomputed distance matrix.")
        X = self._checked(X, reset=True)
        records = self._records(X).both_ways()
        if records.count == 1:
            raise ValueError("n_samples=1 while HDBSCAN requires more than one sample")
        if self._min_samples > records.count:
            raise ValueError(
                f"min_samples ({self._min_samples}) must be at most the number of samples in X ({records.count})"
            )
        with progress.verbose(self.verbose), progress.bar("HDBSCAN", records.count - 1, "merges") as on_step:
            merges, self._core_distances = reachability_merges(
                records.for_many_passes(), self._min_samples, self._alpha, on_step
            )
        self.linkage_matrix_ = linkage_matrix(merges)
        tree = condensed(self.linkage_matrix_, least)
        self.labels_, self._ceilings, cores = select(tree, by_leaves, epsilon, most, bool(self.allow_single_cluster))
        self.probabilities_, self._labels = strengths(self.labels_, tree.exits, cores), self.labels_.copy()
        self._training = None if is_precomputed(self.metric) else given_rows(X, np.arange(records.count))
        for name, find in (("centroid", self._centroids), ("medoid", self._medoids)):
            self.__dict__.pop(f"{name}s_", None)
            if centers in (name, "both"):
                setattr(self, f"{name}s_", find(X, records.weighted(self.probabilities_)))
        return self

    def _centroids(self, X: Any, records: Records) -> Any:
        members = records.subset(rows := np.flatnonzero(self.probabilities_))
        if not len(rows):
            return np.empty((0, records.table.shape[1]))
        if not (records.measure.allows_missing or records.measure.geometry.center in ("place", "mode")):
            members = read_records(given_rows(X, rows), "euclidean", {}, members.weights)
        finder, labels = CenterFinder(members), self.labels_[rows]
        return finder.written(X, finder.of_labels(labels, finder.at(np.unique(labels, return_index=True)[1])))

    def _medoids(self, X: Any, records: Records) -> Any:
        by_cluster = np.split(self.labels_.argsort(kind="stable"), np.bincount(self.labels_ + 1).cumsum())[1:-1]
        return dense(given_rows(X, np.array([rows[medoid_of(records.subset(rows))] for rows in by_cluster], np.intp)))

    def center_table(self) -> CenterTable:
        """The stored medoids, or else centroids, in the original units, with each cluster's size."""
        check_is_fitted(self)
        if (centers := getattr(self, "medoids_", getattr(self, "centroids_", None))) is None:
            raise ValueError("center_table needs a fit with store_centers='centroid' or 'medoid'")
        return center_table(centers, self._names(), cluster_size=np.bincount(self.labels_ + 1)[1:])

    @chunkwise()
    def predict(self, X: Any) -> Array:
        """The cluster that each record would join, were the tree to stay as it is; or -1. See :doc:`/clustering`."""
        records, training = self._against(self._checked(X), self._training)
        require_usable(records, records, training.measure, infinite_allowed=True)
        labels, k = np.empty(records.shape[0], np.intp), min(2 * self._min_samples, training.count)
        for block in row_blocks(len(labels), 0, k):
            with self._threads():
                (index, distance), _ = search(records[block], training, k)
            own_core = distance[self._min_samples - 2] if self._min_samples > 1 else 0
            heights = np.maximum(np.maximum(distance / self._alpha, self._core_distances[index]), own_core)
            is_known = distance[0] == 0
            best = np.where(is_known, 0, heights.argmin(axis=0)), np.arange(index.shape[1])
            found = self._labels[index[best]]
            labels[block] = np.where(is_known | (heights[best] <= np.append(self._ceilings, 0)[found]), found, NOISE)
        return labels

    def dbscan_clustering(self, cut_distance: float, min_cluster_size: int = 5) -> Array:
        """The labels from cutting the tree below this height: DBSCAN's with that `eps`, but with no border records."""
        check_is_fitted(self)
        groups = cut(self.linkage_matrix_, int(np.count_nonzero(self.linkage_matrix_[:, 2] >= cut_distance)) + 1)
        return in_order_of_appearance(np.where(np.bincount(groups)[groups] < min_cluster_size, NOISE, groups))[0]
