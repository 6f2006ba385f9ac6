from collections.abc import Callable, Mapping
from typing import Any, Literal, Self

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from nearfield._algorithms.votes import class_shares, mean_of, neighbor_weights, winners
from nearfield._api import queries
from nearfield._bases import ClassifierMixin, RegressorMixin
from nearfield._inputs.checks import one_of, whole_number
from nearfield._inputs.chunked import rows_from
from nearfield._metrics.base import MetricLike
from nearfield._runtime.memory import allocate
from nearfield._search.failures import require_non_negative
from nearfield._types import Algorithm, Array, Reals
from nearfield.neighbors._base import ByCount

Weights = Literal["uniform", "distance"] | Callable[[Array], Any] | None
_BLOCK_CELLS = 1 << 21  # of lists and of results


def weights_rule(given: Any) -> Any:
    return given if given is None or callable(given) else one_of(given, "weights", "uniform", "distance")


class _Supervised(ByCount):
    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weights = "uniform",
        algorithm: Algorithm = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: MetricLike = "minkowski",
        metric_params: Mapping[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors, self.weights, self.algorithm, self.leaf_size = n_neighbors, weights, algorithm, leaf_size
        self.metric, self.p, self.metric_params, self.n_jobs = metric, p, metric_params, n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _targets(self, X: Any, y: Any, dtype: Any) -> Array:
        """Hold the records, and check `y`."""
        whole_number(self.n_neighbors, "n_neighbors")
        weights_rule(self.weights)
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        is_ready = type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "iub" and dtype is None
        y = y if is_ready else check_array(y, ensure_2d=False, dtype=dtype, copy=True, input_name="y", estimator=self)
        if len(y) != self._hold(X).n_samples_fit_:
            raise ValueError(f"X and y have inconsistent numbers of samples: {[self.n_samples_fit_, len(y)]}")
        return y

    def _from_neighbors(self, X: Any, use: Callable[[Array, Array | None], Array], width: int) -> Array:
        """`use(the neighbours' rows, their weights)`, which gives `width` cells a record, for a block at a time."""
        records, others = self._bound(X)
        k, rule, count = self._count(None, X), weights_rule(self.weights), records.shape[0]
        if rule == "distance":
            require_non_negative(others.measure, "weights='distance'")

        def of_lists(index: Array, distance: Array) -> Array:
            weights = neighbor_weights(rule, distance.T)
            if callable(rule) and weights is not None and not weights.any(axis=1).all():
                raise ValueError("the function in weights gave 0 to all of a record's neighbours")
            return use(index.T, weights)

        size, out = max(_BLOCK_CELLS // (k + width), 1), None
        with self._threads():
            if X is None or count <= size:
                return of_lists(*queries.nearest_rows(records, others, k, X is None, None, False))
            for first in range(0, count, size):
                with rows_from(X=first):
                    part = of_lists(*queries.nearest_rows(records[first : first + size], others, k, False, None, False))
                out = (
                    allocate((count, *part.shape[1:]), part.dtype, "Pass the records in parts.") if out is None else out
                )
                out[first : first + size] = part
        assert out is not None
        return out


class KNeighborsClassifier(ClassifierMixin, _Supervised):
    """The vote of a record's nearest training records. In a tie, the first class wins.

    Parameters
    ----------
    weights : {"uniform", "distance"} or callable
        "distance" is `nearfield.membership` with q=1, so neighbours at a distance of 0 share all the weight. A
        function takes the distances of some records, and gives their weights. The rest is as in `NearestNeighbors`.

    Attributes
    ----------
    classes_ : ndarray, or a list of them if `y` has several columns
        The classes, in order.

    Examples
    --------
    >>> from nearfield.neighbors import KNeighborsClassifier
    >>> model = KNeighborsClassifier(3, weights="distance").fit([[0], [3], [4]], ["a", "b", "b"])
    >>> model.predict([[1]]), model.predict_proba([[1]]).round(2)
    (array(['a'], dtype='<U1'), array([[0.55, 0.45]]))
    """

    __module__ = "nearfield.neighbors"
    classes_: Any
    outputs_2d_: bool

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Index the records, and keep their classes."""
        y = self._targets(X, y, None)
        self.outputs_2d_ = y.ndim == 2 and y.shape[1] > 1
        y = y if self.outputs_2d_ or y.ndim == 1 else column_or_1d(y, warn=True)
        if y.dtype.kind not in "iub":
            check_classification_targets(y)
        classes, self._codes = zip(*(np.unique(own, return_inverse=True) for own in np.atleast_2d(y.T)), strict=True)
        self.classes_ = list(classes) if self.outputs_2d_ else classes[0]
        return self

    def _tallied(self, tally: Any, index: Array, weights: Array | None) -> list[Array]:
        classes = self.classes_ if self.outputs_2d_ else [self.classes_]
        return [tally(codes[index], weights, len(own)) for codes, own in zip(self._codes, classes, strict=True)]

    def predict(self, X: Any) -> Array:
        """Each record's class. With None, each training record's, by the vote of the others."""

        def classes(index: Array, weights: Array | None) -> Array:
            found = self._tallied(winners, index, weights)
            return (
                np.column_stack(list(map(np.take, self.classes_, found)))
                if self.outputs_2d_
                else self.classes_[found[0]]
            )

        return self._from_neighbors(X, classes, 1)

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote; a list of such arrays if `y` had several columns."""
        counts = list(
            map(len, self.classes_ if getattr(self, "outputs_2d_", False) else [getattr(self, "classes_", ())])
        )
        shares = self._from_neighbors(X, lambda *found: np.hstack(self._tallied(class_shares, *found)), sum(counts))
        return np.split(shares, np.cumsum(counts)[:-1], axis=1) if self.outputs_2d_ else shares


class KNeighborsRegressor(RegressorMixin, _Supervised):
    """The mean outcome of a record's nearest training records. The parameters are those of `KNeighborsClassifier`.

    Examples
    --------
    >>> from nearfield.neighbors import KNeighborsRegressor
    >>> KNeighborsRegressor(2).fit([[0], [3], [4]], [10, 20, 40]).predict([[1], [5]])
    array([15., 30.])
    """

    __module__ = "nearfield.neighbors"

    def fit(self, X: Any, y: Any) -> Self:
        """Index the records, and keep their outcomes, which may have several columns."""
        self._outcomes = self._targets(X, y, [np.float64, np.float32])
        return self

    def predict(self, X: Any) -> Reals:
        """Each record's outcome. With None, each training record's, from the others."""
        width = np.size(getattr(self, "_outcomes", [0])[0])
        return self._from_neighbors(X, lambda index, weights: mean_of(self._outcomes[index], weights), 4 * width)
