import math
from collections.abc import Mapping
from typing import Any, Literal, Self, get_args

import numpy as np
from scipy.cluster.hierarchy import optimal_leaf_ordering
from scipy.spatial.distance import squareform

from nearfield._algorithms.centroid_linkage import centroid_merges
from nearfield._algorithms.chain import chain_merges
from nearfield._algorithms.dendrogram import cut, linkage_matrix
from nearfield._algorithms.diana import diana_merges
from nearfield._algorithms.records import Records, read_records
from nearfield._algorithms.spanning import single_merges
from nearfield._algorithms.ward import ward_merges
from nearfield._engine.ready import Lookup
from nearfield._inputs.checks import one_of, require_room_for_records, rounding_below_zero, sample_weights
from nearfield._inputs.decoding import count_records
from nearfield._inputs.numbers import FLOAT64
from nearfield._inputs.tables import as_numbers, dense, single_record
from nearfield._metrics.base import MetricLike
from nearfield._metrics.learning import learn_metric
from nearfield._metrics.precomputed import warn_if_distances
from nearfield._runtime import progress
from nearfield._runtime.memory import allocate, require_room
from nearfield._types import Array, Integers, Reals
from nearfield.cluster._base import Clusterer, cluster_count, non_negative

Method = Literal["single", "complete", "average", "weighted", "centroid", "median", "ward"]
Linkage = Literal["ward", "complete", "average", "single"]
_OF_POINTS = "ward", "centroid", "median"
_MOST_LEVELS = 256  # beyond them, centroids that hold each level's share cost more than the matrix
_LINEAR_INSTEAD = "On records, single and Ward linkage and Birch need no matrix."


def _tree(records: Records, method: str, overwrite: bool = False) -> Array:
    """With `overwrite`, ready distances are used up rather than copied."""
    ready = records.measure.matrix if isinstance(records.measure, Lookup) else None
    geometry = records.measure.geometry
    if method in _OF_POINTS and ready is None and not geometry.is_euclidean:
        raise ValueError(
            f"{method.title()} linkage needs precomputed distances, or a metric that is Euclidean after a preparation: "
            "euclidean, sqeuclidean, seuclidean, mahalanobis, mixed, cosine or correlation. Use average linkage."
        )
    require_room_for_records(records.count, 200)
    records.require_symmetric()
    with progress.bar(f"{method} linkage", records.count - 1, "merges") as on_step:
        has_many_levels = records.center_width > records.table.shape[1] + _MOST_LEVELS if ready is None else False
        if method == "ward" and ready is None and not has_many_levels:
            return linkage_matrix(ward_merges(records.all_coordinates(), on_step))
        if method == "single":
            return linkage_matrix(single_merges(records.for_many_passes(), on_step))
        matrix = ready if overwrite and ready is not None else records.matrix(_LINEAR_INSTEAD, symmetric=True)
        if method == "divisive":
            return linkage_matrix(diana_merges(matrix, on_step))
        if method in ("centroid", "median"):
            if ready is None and geometry.squares_factor:
                np.sqrt(np.multiply(matrix, geometry.squares_factor, out=matrix), out=matrix)
            return linkage_matrix(centroid_merges(matrix, method, on_step))
        return linkage_matrix(chain_merges(matrix, method, on_step))


def _expanded(condensed: Array, params: dict[str, Any]) -> Records:
    """Records that look their distances up in a new square matrix."""
    count = (1 + math.isqrt(1 + 8 * len(condensed))) // 2
    if count < 2 or count * (count - 1) // 2 != len(condensed):
        raise ValueError(
            f"a flat X is read as condensed distances, of which n records have n(n-1)/2, for n of at least 2; got "
            f"{len(condensed)}. Use reshape(-1, 1) for records with one column."
        )
    if condensed.dtype == np.float32 and condensed.min() < 0:  # float64 would forgive less
        condensed = np.where(
            condensed >= -rounding_below_zero(condensed.dtype) * max(condensed.max(), 1),
            np.maximum(condensed, 0),
            condensed,
        )
    square, start = allocate((count, count), FLOAT64, _LINEAR_INSTEAD), 0
    for row in range(count):
        stop = start + count - row - 1
        square[row, row] = 0
        square[row, row + 1 :] = square[row + 1 :, row] = condensed[start:stop]
        start = stop
    try:
        records = read_records(square, "precomputed", params, np.ones(count))
    except ValueError as error:
        raise ValueError(f"a flat X is read as condensed distances. In their square form, {error}") from None
    np.maximum(square, 0, out=square)  # rounding errors, as the square is used up in place
    return records


def linkage(
    X: Any, method: Method = "single", metric: MetricLike = "euclidean", optimal_ordering: bool = False, **params: Any
) -> Array:
    """Agglomerative clustering, as SciPy's linkage matrix.

    On records, single and Ward linkage take linear memory. The rest holds the square matrix of distances.

    Of equally near pairs of clusters, the one with the lowest records merges first. For single linkage those are the
    two records that are nearest; for the others, the first record of each cluster.

    Parameters
    ----------
    X : array_like, data frame or sparse array of shape (n, columns)
        Records; or condensed distances, as `nearfield.pdist` gives, in any flat sequence of numbers; or a square
        matrix with ``metric="precomputed"``.
    method : {"single", "complete", "average", "weighted", "centroid", "median", "ward"}
        The last three need a metric that is Euclidean after a row preparation, and take ready distances to be so, as
        SciPy does. Their heights are those of the prepared rows: for cosine, of the unit rows. Under "centroid" and
        "median", a merge may be lower than the one before.
    metric : str, metric object or callable
        It must be symmetric. Whatever the metric estimates, such as `VI`, is learned from `X`.
    optimal_ordering : bool
        Turn the branches so that neighbouring leaves are as near as can be, by SciPy's slow search.
    **params
        The metric's parameters.

    Returns
    -------
    ndarray of shape (n - 1, 4)
        For each merge, in order: the two nodes, the height and the size.

    Examples
    --------
    >>> from nearfield.cluster import linkage
    >>> linkage([[0], [1], [5]], "average")
    array([[0. , 1. , 1. , 2. ],
           [2. , 3. , 4.5, 3. ]])
    """
    chosen = one_of(method, "method", *get_args(Method))
    if is_flat := isinstance(flat := dense(single_record(X, "X")), np.ndarray):
        records = _expanded(as_numbers(flat, "X")[:][0], params)
    else:
        weights = sample_weights(None, count_records(X))
        if len(weights) < 2:
            raise ValueError(f"X must have at least 2 records; got {len(weights)}")
        records = read_records(X, *learn_metric(X, metric, params, weights), weights)
        warn_if_distances(records.table)
    tree = _tree(records, chosen, overwrite=is_flat and not optimal_ordering)
    if not optimal_ordering:
        return tree
    matrix = records.matrix("Leave optimal_ordering out.", symmetric=True)
    require_room(4 * matrix.size * FLOAT64.itemsize, "SciPy's tables for the order", "Leave optimal_ordering out.")
    return optimal_leaf_ordering(tree, squareform(matrix, checks=False))


class _Hierarchy(Clusterer):
    n_clusters: int | None
    distance_threshold: float | None
    verbose: bool
    linkage_matrix_: Reals
    children_: Integers
    distances_: Reals
    n_clusters_: int
    n_leaves_: int

    def _fit(self, X: Any, method: str) -> Self:
        if (self.n_clusters is None) == (self.distance_threshold is None):
            raise ValueError("Exactly one of n_clusters and distance_threshold has to be set, and the other None.")
        threshold = (
            None if self.distance_threshold is None else non_negative(self.distance_threshold, "distance_threshold")
        )
        records = self._records(self._checked(X, reset=True))
        clusters = cluster_count(self.n_clusters, records.count) if threshold is None else 0
        with progress.verbose(self.verbose):
            matrix = self.linkage_matrix_ = _tree(records, method)
        self.children_, self.distances_, self.n_leaves_ = (
            matrix[:, :2].astype(np.intp),
            matrix[:, 2].copy(),
            records.count,
        )
        self.n_clusters_ = clusters or int(np.count_nonzero(self.distances_ >= (threshold or 0))) + 1
        self.labels_ = cut(matrix, self.n_clusters_)
        return self


class AgglomerativeClustering(_Hierarchy):
    """Merge the two nearest clusters, over and over. See `linkage` for the methods and their memory.

    Parameters
    ----------
    n_clusters : int or None
        Exactly this many clusters come out, even where heights tie.
    metric : str, metric object or callable
        It must be symmetric. Whatever the metric estimates, such as `VI`, is learned in `fit`.
    metric_params : dict, optional
        The metric's parameters.
    memory, compute_full_tree, compute_distances
        Accepted, and they change nothing: the whole tree and its heights are always found.
    connectivity : None
        Any other value is refused.
    linkage : {"ward", "complete", "average", "single"}
        The distance between clusters.
    distance_threshold : float, optional
        In place of `n_clusters`: make no merge at or above this height.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    labels_ : ndarray of shape (n,)
        Clusters are numbered in the order of their first records.
    linkage_matrix_ : ndarray of shape (n - 1, 4)
        SciPy's linkage matrix of the whole tree.
    children_, distances_, n_clusters_, n_leaves_, n_connected_components_
        As in scikit-learn.

    Examples
    --------
    >>> from nearfield.cluster import AgglomerativeClustering
    >>> AgglomerativeClustering(2, metric="cosine").fit_predict([[1, 0], [0, 1], [9, 1]])
    array([0, 1, 0])
    """

    __module__ = "nearfield.cluster"

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        metric: MetricLike = "euclidean",
        metric_params: Mapping[str, Any] | None = None,
        memory: Any = None,
        connectivity: None = None,
        compute_full_tree: bool | Literal["auto"] = "auto",
        linkage: Linkage = "ward",
        distance_threshold: float | None = None,
        compute_distances: bool = False,
        verbose: bool = False,
    ) -> None:
        self.memory, self.connectivity = memory, connectivity
        self.compute_full_tree, self.compute_distances = compute_full_tree, compute_distances
        self.n_clusters, self.metric, self.metric_params = n_clusters, metric, metric_params
        self.linkage, self.distance_threshold, self.verbose = linkage, distance_threshold, verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Build the tree and cut it. `y` is ignored."""
        if self.connectivity is not None:
            raise ValueError("connectivity is not supported: any two clusters may merge. Use scikit-learn's for that.")
        self.n_connected_components_: int = 1
        return self._fit(X, one_of(self.linkage, "linkage", *get_args(Linkage)))


class DivisiveClustering(_Hierarchy):
    """DIANA: split the widest cluster, over and over. It holds the square matrix of distances.

    The parameters and attributes are those of `AgglomerativeClustering`, without `linkage`. A height is the
    diameter of the cluster that is split. Of equally wide clusters, the one with the lowest record splits first.

    Examples
    --------
    >>> from nearfield.cluster import DivisiveClustering
    >>> DivisiveClustering(2).fit([[0], [1], [10], [12]]).distances_
    array([ 1.,  2., 12.])
    """

    __module__ = "nearfield.cluster"

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        metric: MetricLike = "euclidean",
        metric_params: Mapping[str, Any] | None = None,
        distance_threshold: float | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_clusters, self.metric, self.metric_params = n_clusters, metric, metric_params
        self.distance_threshold, self.verbose = distance_threshold, verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Build the tree and cut it. `y` is ignored."""
        return self._fit(X, "divisive")
