from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from nearfield._algorithms.dbscan import dbscan, labels_near
from nearfield._dask.chunkwise import chunkwise
from nearfield._inputs.checks import positive_number
from nearfield._inputs.decoding import count_records, given_rows
from nearfield._metrics.base import MetricLike
from nearfield._metrics.precomputed import is_precomputed, ready_distances
from nearfield._runtime import progress
from nearfield._search.failures import require_usable
from nearfield._search.nearest import search
from nearfield._search.radius import largest_within
from nearfield._search.searched import Searched
from nearfield._types import Algorithm, Array
from nearfield.cluster._base import Clusterer, non_negative


class DBSCAN(Clusterer):
    """Clusters as dense regions, for any metric, in memory that is linear whatever `eps` is.

    A core record has `min_samples` within `eps`, itself included. Core records within `eps` of each other share a
    cluster. Any other record joins its nearest core record if that is within `eps`, and is noise (-1) if not. So,
    exact ties aside, the order of the rows does not change the partition.

    Parameters
    ----------
    eps : float
        The radius, inclusive, in the metric's units.
    min_samples : int
        Sample weights count towards it. A record of weight 0 is never a core record.
    metric : str, metric object or callable
        With "precomputed", `X` is a square matrix or sparse graph, in which an absent or infinite cell is out of
        reach, and `predict` takes distances to the training records. Whatever the metric estimates, such as `VI`, is
        learned in `fit`.
    metric_params : dict, optional
        The metric's parameters.
    algorithm, leaf_size
        Accepted, and they change nothing: the route is chosen from the data.
    p : float, optional
        The power, if the metric is "minkowski".
    n_jobs : int, optional
        The most threads. None follows `nearfield.set_options`.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    labels_ : ndarray of shape (n,)
        Clusters are numbered in the order of their first core records.
    core_sample_indices_ : ndarray
        The core records' rows.
    components_ : array or list
        Those rows of `X`.

    Examples
    --------
    >>> from nearfield.cluster import DBSCAN
    >>> model = DBSCAN(eps=1, min_samples=2).fit([[0], [1], [5], [10], [11]])
    >>> model.labels_, model.predict([[9], [7]])
    (array([ 0,  0, -1,  1,  1]), array([ 1, -1]))
    """

    __module__ = "nearfield.cluster"
    _record_bytes = 96
    _takes_graph = True

    def __init__(
        self,
        eps: float = 0.5,
        *,
        min_samples: int = 5,
        metric: MetricLike = "euclidean",
        metric_params: Mapping[str, Any] | None = None,
        algorithm: Algorithm = "auto",
        leaf_size: int = 30,
        p: float | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.algorithm, self.leaf_size, self.p, self.n_jobs = algorithm, leaf_size, p, n_jobs
        self.eps, self.min_samples, self.metric, self.metric_params = eps, min_samples, metric, metric_params
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the clusters. `y` is ignored, and the weights are counts."""
        self._eps = np.inf if self.eps == np.inf else non_negative(self.eps, "eps")
        min_samples = positive_number(self.min_samples, "min_samples")
        X = self._checked(X, reset=True)
        records = self._records(X, sample_weight)
        with progress.verbose(self.verbose), progress.bar("DBSCAN", 3, "passes") as on_step:
            self.core_sample_indices_, self.labels_ = dbscan(records, self._eps, min_samples, on_step)
        self.components_ = given_rows(X, self.core_sample_indices_)
        self._core_labels = self.labels_[self.core_sample_indices_]
        return self

    @chunkwise()
    def predict(self, X: Any) -> Array:
        """The cluster of each record's nearest core record, or -1 if none is within `eps`."""
        X, cores = self._checked(X), self.core_sample_indices_
        if is_precomputed(self.effective_metric_):
            records, others, measure = ready_distances(X, {})
            require_usable(records, others, measure, infinite_allowed=True)
            if not len(cores):
                return np.full(len(records), -1)
            ((index,), (distance,)), _ = search(records, Searched(others[cores], measure), 1)
            return labels_near(index, distance, self._core_labels, largest_within(self._eps, measure))
        if not len(cores):
            self._records(X, learn=False)  # bad cells are still an error
            return np.full(count_records(X), -1)
        with self._threads():
            index, distance = self._index(self.components_, is_watched=False).nearest(X)
        return labels_near(index, distance, self._core_labels, self._eps)
