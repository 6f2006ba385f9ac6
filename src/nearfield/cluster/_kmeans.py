from collections.abc import Mapping
from typing import Any, Self

from sklearn.utils import check_random_state

from nearfield._algorithms.centres import Centres
from nearfield._algorithms.lloyd import lloyd
from nearfield._inputs.checks import whole_number
from nearfield._runtime import progress
from nearfield.cluster._base import cluster_count, non_negative, start_count, warn_if_fewer
from nearfield.cluster._centred import Centred

_AUTO_BUDGET = 1e8  # cells times clusters, over all starts


class KMeans(Centred):
    """k-means with the centre that minimises the metric's own objective, which therefore never rises.

    ====================================================== ==================== ==============================
    Metric                                                 Objective            Centre
    ====================================================== ==================== ==============================
    euclidean, seuclidean, mahalanobis, nan_euclidean      sum of squares       mean
    sqeuclidean                                            sum                  mean
    cosine, correlation                                    sum                  mean of the unit rows
    cityblock                                              sum                  median
    hamming, hamming_count                                 sum                  mode
    gower                                                  sum                  median or mode, by column
    ====================================================== ==================== ==============================

    With missing cells, both the centre and the objective are taken over the cells present. Other metrics have
    no such centre: use `KMedoids`.

    Parameters
    ----------
    n_clusters : int
        No cluster is left empty, unless there are fewer distinct records, which gives a warning.
    metric : str or metric object
        An omitted `V`, `VI` or set of Gower ranges is learned in `fit`.
    metric_params : dict, optional
        The metric's parameters.
    init : {"k-means++", "random"} or array_like of shape (n_clusters, columns)
        How to start. Given centres make one start.
    n_init : int or "auto"
        The best of this many starts is kept. "auto" is 1e8 / (stored cells x clusters), from 1 to 10.
    max_iter : int
        The most iterations of one start.
    tol : float
        Stop once the centres move less than this, relative to the spread of one column, as in scikit-learn.
    verbose : bool
        Show a progress bar.
    random_state : int, RandomState or None
        A seeded fit gives the same result on any number of threads.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, columns)
        In the units of `X`, and of dtype object if it has categories.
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

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: Any = "euclidean",
        metric_params: Mapping[str, Any] | None = None,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        self.n_clusters, self.metric, self.metric_params, self.init = n_clusters, metric, metric_params, init
        self.n_init, self.max_iter, self.tol, self.verbose, self.random_state = (
            n_init,
            max_iter,
            tol,
            verbose,
            random_state,
        )

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the centres. `y` is ignored."""
        max_iter, tol = whole_number(self.max_iter, "max_iter"), non_negative(self.tol, "tol")
        X = self._checked(X, reset=True)
        records = self._records(X, sample_weight)
        if records.measure.geometry.centre is None:
            raise ValueError(
                f"metric {self.metric!r} has no centre for k-means to move to. Use KMedoids, which takes any metric."
            )
        clusters, random = cluster_count(self.n_clusters, records.count), check_random_state(self.random_state)
        cells = getattr(records.table, "nnz", records.count * records.table.shape[1])
        starts = start_count(self.n_init, cells * clusters, _AUTO_BUDGET)
        with progress.verbose(self.verbose), progress.bar("KMeans", None, "iterations") as on_step:
            centres = Centres(records)
            fits = (
                lloyd(centres, self._start(centres, clusters, random), max_iter, tol, on_step)
                for _ in range(starts if self._starts_at_random() else 1)
            )
            centers, self.labels_, self.inertia_, self.n_iter_ = min(fits, key=lambda fit: fit.objective)
        self._keep_centers(X, records, centers)
        warn_if_fewer(self.labels_, records.weights, clusters)
        return self
