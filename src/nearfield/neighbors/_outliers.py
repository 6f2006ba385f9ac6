from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from nearfield._bases import OutlierMixin
from nearfield._inputs.checks import positive_number, whole_number
from nearfield._metrics.base import MetricLike
from nearfield._reductions.nearest import Lists
from nearfield._runtime.alerts import warn
from nearfield._search.failures import require_non_negative
from nearfield._types import Algorithm, Array, Integers, Reals
from nearfield.neighbors._base import ByCount

_LEAST_REACH = 1e-10  # scikit-learn's, which keeps the density of duplicates finite


def _only_if(novelty: bool, method: str) -> Any:
    def check(estimator: Any) -> bool:
        if bool(estimator.novelty) != novelty:
            raise AttributeError(f"{method} is not available when novelty={not novelty}")
        return True

    return available_if(check)


class LocalOutlierFactor(OutlierMixin, ByCount):
    """How much denser a record's neighbours lie than it does (Breunig and others, 2000).

    Parameters
    ----------
    contamination : "auto" or float
        The share of the training records that are outliers, up to 0.5. "auto" takes those with a factor over 1.5.
    novelty : bool
        If False, `fit_predict` judges the training records. If True, `predict`, `decision_function` and
        `score_samples` judge new ones. The other parameters are those of `NearestNeighbors`.

    Attributes
    ----------
    negative_outlier_factor_ : ndarray of shape (n,)
        About -1 for an ordinary training record, and lower for an outlier.
    offset_ : float
        A record that scores below it is an outlier.
    n_neighbors_ : int
        The number of neighbours used.

    Examples
    --------
    >>> from nearfield.neighbors import LocalOutlierFactor
    >>> LocalOutlierFactor(2).fit_predict([[0], [1], [2], [50]])
    array([ 1,  1,  1, -1])
    """

    __module__ = "nearfield.neighbors"
    negative_outlier_factor_: Reals
    offset_: float
    n_neighbors_: int

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        algorithm: Algorithm = "auto",
        leaf_size: int = 30,
        metric: MetricLike = "minkowski",
        p: float | None = 2,
        metric_params: Mapping[str, Any] | None = None,
        contamination: float | Literal["auto"] = "auto",
        novelty: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors, self.algorithm, self.leaf_size, self.n_jobs = n_neighbors, algorithm, leaf_size, n_jobs
        self.metric, self.p, self.metric_params = metric, p, metric_params
        self.contamination, self.novelty = contamination, novelty

    def _density(self, lists: Lists) -> Array:
        return 1 / (np.maximum(lists.distance, self._last_distances[lists.index]).mean(axis=0) + _LEAST_REACH)

    def _scores(self, lists: Lists, densities: Array) -> Array:
        return (-self._densities[lists.index].mean(axis=0) / densities).astype(lists.distance.dtype)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Score the training records. `y` is ignored."""
        k, is_auto = whole_number(self.n_neighbors, "n_neighbors"), self.contamination == "auto"
        if not is_auto and positive_number(self.contamination, "contamination, unless it is 'auto',") > 0.5:
            raise ValueError(f"contamination must be at most 0.5; got {self.contamination}")
        count = self._hold(X).n_samples_fit_
        require_non_negative(self._bound(None)[1].measure, "LocalOutlierFactor")
        if k > count:
            warn(f"n_neighbors ({k}) is greater than the total number of samples ({count}), so all the others are used")
        self.n_neighbors_ = max(min(k, count - 1), 1)
        lists = self._lists(None, self.n_neighbors_)
        self._last_distances: Array = lists.distance[-1].copy()
        self._densities: Array = self._density(lists)
        scores = self.negative_outlier_factor_ = self._scores(lists, self._densities)
        self.offset_ = -1.5 if is_auto else float(np.quantile(scores, float(self.contamination)))
        if scores.min() < -1e7 and not self.novelty:
            warn(f"Some records have {self.n_neighbors_} duplicates, so those near seem extreme. Raise n_neighbors.")
        return self

    @_only_if(False, "fit_predict")
    def fit_predict(self, X: Any, y: Any = None) -> Integers:
        """1 for each ordinary training record, and -1 for an outlier."""
        return self.fit(X)._predict()

    @_only_if(True, "score_samples")
    def score_samples(self, X: Any) -> Reals:
        """Minus the outlier factor of new records."""
        check_is_fitted(self)
        lists = self._lists(X, self.n_neighbors_)
        return self._scores(lists, self._density(lists))

    @_only_if(True, "decision_function")
    def decision_function(self, X: Any) -> Reals:
        """The same less `offset_`, so that an outlier is negative."""
        return self.score_samples(X) - self.offset_

    @_only_if(True, "predict")
    def predict(self, X: Any = None) -> Integers:
        """1 for each ordinary new record, and -1 for an outlier. Without `X`, for the training records."""
        return self._predict(X)

    def _predict(self, X: Any = None) -> Integers:
        check_is_fitted(self)
        return np.where((self.negative_outlier_factor_ if X is None else self.score_samples(X)) < self.offset_, -1, 1)
