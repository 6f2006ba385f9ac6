from collections.abc import Mapping
from typing import Any

from nearfield._algorithms.seeding import plus_plus
from nearfield._engine.measure import Array
from nearfield.cluster._base import cluster_count, random_source
from nearfield.cluster._kmeans import KMeans


def kmeans_plusplus(
    X: Any,
    n_clusters: int,
    *,
    metric: Any = "euclidean",
    metric_params: Mapping[str, Any] | None = None,
    sample_weight: Any = None,
    random_state: Any = None,
) -> tuple[Any, Array]:
    """The records from which `KMeans` with these arguments makes its first start, as scikit-learn's function.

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
    centres, clusters = model._centres(records), cluster_count(n_clusters, records.count)
    rows = plus_plus(records, clusters, records.measure.geometry.squares, random_source(random_state))
    model._keep_centers(X, records, centres.at(rows))
    return model.cluster_centers_, rows
