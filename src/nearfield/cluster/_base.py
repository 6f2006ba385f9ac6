"""What the clusterers share: learning the metric, and checking their arguments."""

import math
import numbers
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from nearfield._algorithms.records import Records, read_records
from nearfield._bases import ClusterMixin
from nearfield._estimator import Measuring, with_power
from nearfield._inputs.checks import require_room_for_records, sample_weights, whole_number
from nearfield._metrics.learning import learn_metric
from nearfield._metrics.precomputed import warn_if_distances
from nearfield._runtime.alerts import warn
from nearfield._types import Integers


class Clusterer(ClusterMixin, Measuring):
    """Fitting sets `effective_metric_` and `effective_metric_params_`: the metric with all that was learned."""

    labels_: Integers
    _takes_distances = True
    _takes_graph = False
    _record_bytes = 16
    """What a fit holds for each record, at its peak."""

    def _records(self, X: Any, sample_weight: Any = None, learn: bool = True) -> Records:
        """The records of a fit, from an `X` that has been `_checked`."""
        weights = sample_weights(sample_weight, X.shape[0] if hasattr(X, "shape") else len(X))
        require_room_for_records(len(weights), self._record_bytes)
        if learn:
            self.effective_metric_, self.effective_metric_params_ = learn_metric(
                X, *with_power(self.metric, self.metric_params, getattr(self, "p", None)), weights
            )
        records = read_records(X, self.effective_metric_, self.effective_metric_params_, weights, self._takes_graph)
        if learn and self._takes_distances:
            warn_if_distances(records.table)
        return records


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
