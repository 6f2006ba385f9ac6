"""What the clusterers share: learning the metric, and checking their arguments."""

import math
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from nearfield._algorithms.records import Records, read_records
from nearfield._estimator import Estimator
from nearfield._inputs.checks import require_room_for_records, sample_weights, whole_number
from nearfield._metrics.learning import learn_metric
from nearfield._metrics.precomputed import is_precomputed, warn_if_distances
from nearfield._metrics.registry import kind_of
from nearfield._runtime.alerts import warn


class Clusterer(ClusterMixin, Estimator):  # type: ignore[misc]
    """Fitting sets `effective_metric_` and `effective_metric_params_`: the metric with all that was learned."""

    metric: Any
    metric_params: Mapping[str, Any] | None
    _takes_distances = True
    _goes_by_radius = False
    _record_bytes = 16
    """What a fit holds for each record, at its peak."""

    def __sklearn_tags__(self) -> Any:
        tags, kind = super().__sklearn_tags__(), kind_of(self.metric)
        tags.input_tags.pairwise = tags.input_tags.positive_only = is_precomputed(self.metric)
        tags.input_tags.sparse = self._goes_by_radius or not tags.input_tags.pairwise
        tags.input_tags.allow_nan = kind in ("incomplete", "mixed") and not callable(self.metric)
        return tags

    def _kind(self) -> str:
        return kind_of(self.metric)

    def _records(self, X: Any, sample_weight: Any = None, learn: bool = True) -> Records:
        """The records of a fit, from an `X` that has been `_checked`."""
        weights = sample_weights(sample_weight, X.shape[0] if hasattr(X, "shape") else len(X))
        require_room_for_records(len(weights), self._record_bytes)
        if learn:
            self.effective_metric_, self.effective_metric_params_ = learn_metric(
                X, self.metric, self.metric_params, weights
            )
        records = read_records(X, self.effective_metric_, self.effective_metric_params_, weights, self._goes_by_radius)
        if learn and self._takes_distances:
            warn_if_distances(records.table)
        return records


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
        warn(
            f"Number of distinct clusters ({found}) found smaller than n_clusters ({clusters}). "
            "Possibly due to duplicate points in X.",
            ConvergenceWarning,
        )
