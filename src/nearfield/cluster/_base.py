"""What the estimators share: reading X as scikit-learn does, learning the metric, and pickling."""

import math
import numbers
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from nearfield._algorithms.records import Records
from nearfield._api.learning import learn_metric, read_records
from nearfield._api.ranking import is_precomputed
from nearfield._inputs.checks import sample_weights, whole_number
from nearfield._inputs.tables import is_dask
from nearfield._inputs.frames import is_frame
from nearfield._inputs.tables import Sets, Words, is_sparse, read
from nearfield._metrics.registry import BY_NAME
from nearfield._metrics.storage import Stored


def kind_of(metric: Any) -> str:
    """What the metric's cells may hold, in the registry's terms."""
    name = metric.lower() if isinstance(metric, str) else getattr(metric, "name", None)
    named = BY_NAME.get(name) if isinstance(name, str) else None
    return "mixed" if name == "gower" or callable(metric) else getattr(named, "data", "real")


def checked(estimator: BaseEstimator, X: Any, reset: bool, takes_labels: bool) -> Any:
    """`X`, once its shape and column names have passed scikit-learn's checks. Its cells are left to the kernels."""
    if not reset:
        is_plain = type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "fiub" and len(X) > 0
        if (
            is_plain
            and X.shape[1] == getattr(estimator, "n_features_in_", -1)
            and not hasattr(estimator, "feature_names_in_")
        ):
            return X
        check_is_fitted(estimator)
    if is_dask(X):
        raise TypeError("X is a Dask array, which only predict, transform and KMeans.fit take; compute a sample of it")
    if is_frame(X) or np.ma.is_masked(X):
        if 0 in X.shape:
            raise ValueError(f"X must have at least one record and one column; got shape {X.shape}")
    else:
        cells = X if is_sparse(X) or isinstance(X, np.ndarray) else np.asarray(X, object if takes_labels else None)
        if (
            cells.ndim == 1
            and cells.dtype.kind in "OUS"
            and len(cells)
            and isinstance(cells[0], set | frozenset | str | bytes)
        ):
            records = read(X, "X")
            if isinstance(records, Sets | Words):
                return records
        dtype = None if takes_labels else np.float64 if cells.dtype.kind == "O" else "numeric"
        is_matrix = isinstance(cells, np.matrix)
        X = check_array(
            np.asarray(cells) if is_matrix else cells,
            accept_sparse="csr",
            dtype=dtype,
            ensure_all_finite=False,
            estimator=estimator,
            input_name="X",
        )
    return validate_data(estimator, X, reset=reset, skip_check_array=True)


class Clusterer(Stored, ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """Fitting sets `effective_metric_` and `effective_metric_params_`: the metric with all that was learned."""

    metric: Any
    metric_params: Mapping[str, Any] | None

    def __sklearn_tags__(self) -> Any:
        tags, kind = super().__sklearn_tags__(), kind_of(self.metric)
        tags.input_tags.pairwise = tags.input_tags.positive_only = is_precomputed(self.metric)
        tags.input_tags.sparse = not tags.input_tags.pairwise
        tags.input_tags.allow_nan = kind in ("incomplete", "mixed") and not callable(self.metric)
        return tags

    def _checked(self, X: Any, reset: bool = False) -> Any:
        return checked(self, X, reset, kind_of(self.metric) in ("labels", "mixed"))

    def _records(self, X: Any, sample_weight: Any = None, learn: bool = True) -> Records:
        """The records of a fit, from an `X` that has been `_checked`."""
        weights = sample_weights(sample_weight, X.shape[0] if hasattr(X, "shape") else len(X))
        if learn:
            self.effective_metric_, self.effective_metric_params_ = learn_metric(
                X, self.metric, self.metric_params, weights
            )
        return read_records(X, self.effective_metric_, self.effective_metric_params_, weights)

    def _with_metric(self, function: Any, *tables: Any, **more: Any) -> Any:
        return function(*tables, self.effective_metric_, **more, **self.effective_metric_params_)


def random_source(random_state: Any) -> np.random.RandomState:
    """For None a fresh one, where scikit-learn would draw from, and so change, NumPy's global state."""
    return np.random.RandomState(np.random.PCG64()) if random_state is None else check_random_state(random_state)


def cluster_count(n_clusters: Any, count: int) -> int:
    clusters = whole_number(n_clusters, "n_clusters")
    if clusters > count:
        raise ValueError(f"n_samples={count} should be >= n_clusters={clusters}.")
    return clusters


def non_negative(given: Any, name: str) -> float:
    if isinstance(given, bool) or not isinstance(given, numbers.Real):
        raise TypeError(f"{name} must be a number; got {given!r}")
    if not 0 <= float(given) < math.inf:
        raise ValueError(f"{name} must be finite and not negative; got {given!r}")
    return float(given)


def start_count(n_init: Any, work: float, budget: float) -> int:
    """For "auto": as many starts of this much work as the budget holds, from 1 to 10."""
    if isinstance(n_init, str) and n_init == "auto":
        return int(min(max(budget // max(work, 1), 1), 10))
    return whole_number(n_init, "n_init, unless it is 'auto',")


def warn_if_fewer(sizes: Any, clusters: int) -> None:
    found = np.count_nonzero(sizes)
    if found < clusters:
        warnings.warn(
            f"Number of distinct clusters ({found}) found smaller than n_clusters ({clusters}). "
            "Possibly due to duplicate points in X.",
            ConvergenceWarning,
            stacklevel=3,
        )
