from collections.abc import Mapping
from typing import Any

import numpy as np

from nearfield._algorithms.counted import Counted
from nearfield._algorithms.seeding import filled_up, plus_plus
from nearfield._inputs.checks import random_source, whole_number
from nearfield._metrics.base import MetricLike
from nearfield._types import Array
from nearfield.cluster._base import cluster_count
from nearfield.cluster._kmeans import KMeans


def kmeans_plusplus(
    X: Any,
    n_clusters: int,
    *,
    metric: MetricLike = "euclidean",
    metric_params: Mapping[str, Any] | None = None,
    sample_weight: Any = None,
    x_squared_norms: Any = None,
    random_state: Any = None,
    n_local_trials: int | None = None,
) -> tuple[Any, Array]:
    """The records from which `KMeans` with these arguments makes its first start, as scikit-learn's function.

    Each centre is the best of `n_local_trials` candidates, by default 2 + log(n_clusters). `x_squared_norms` is
    accepted, and changes nothing.

    Returns
    -------
    centers : ndarray of shape (n_clusters, columns)
        In the form of `KMeans.cluster_centers_`.
    indices : ndarray of shape (n_clusters,)
        Their rows in `X`.

    Examples
    --------
    >>> from nearfield.cluster import kmeans_plusplus
    >>> sorted(kmeans_plusplus([[0], [0], [0], [9]], 2)[0].ravel().tolist())
    [0.0, 9.0]
    """
    model = KMeans(n_clusters, metric=metric, metric_params=metric_params)
    X = model._checked(X, reset=True)
    records = model._records(X, sample_weight)
    clusters = cluster_count(n_clusters, records.count)
    tries = 0 if n_local_trials is None else whole_number(n_local_trials, "n_local_trials")
    counted = Counted(records, clusters)
    with np.errstate(under="ignore"):
        finder, squares = model._finder(counted.records, clusters), records.measure.geometry.squares
        drawn = counted.in_whole(plus_plus(counted.records, clusters, squares, random_source(random_state), tries))
        rows = filled_up(np.array(list(dict.fromkeys(drawn))), clusters)  # they repeat if too few have weight
        model._keep_centers(X, finder, finder.completed(finder.as_centers(records.take(rows))))
    return model.cluster_centers_, rows
