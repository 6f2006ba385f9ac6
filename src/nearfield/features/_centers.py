"""Getting centres, and their metric, out of any clusterer."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from nearfield._inputs.decoding import given_rows
from nearfield._inputs.tables import is_sparse
from nearfield._metrics.precomputed import is_precomputed
from nearfield._types import Array
from nearfield.cluster._scan import default_clusterer


def metric_of(clusterer: Any) -> tuple[Any, dict[str, Any]]:
    """What a clusterer says that it measures by; scikit-learn's that take no metric are Euclidean."""
    if hasattr(clusterer, "steps"):
        raise TypeError("centers must be a clusterer, not a pipeline: put the earlier steps before CentroidFeatures")
    metric, params = getattr(clusterer, "metric", "euclidean"), dict(getattr(clusterer, "metric_params", None) or {})
    if is_precomputed(metric) or is_precomputed(getattr(clusterer, "affinity", None)):
        raise ValueError("centers must cluster the records themselves, not precomputed distances")
    if metric == "minkowski" and getattr(clusterer, "p", None):
        params["p"] = clusterer.p
    return metric, params


def fitted(clusterer: Any, X: Any, weights: Array, is_weighted: bool, random_state: Any) -> Any:
    clusterer = clone(clusterer)
    if clusterer.get_params().get("random_state", 0) is None:
        clusterer.set_params(random_state=random_state)
    if not is_weighted:
        return clusterer.fit(X)
    if not has_fit_parameter(clusterer, "sample_weight"):
        raise TypeError(f"{type(clusterer).__name__} takes no sample_weight; use KMeans, KMedoids or FuzzyCMeans")
    return clusterer.fit(X, sample_weight=weights)


def centers_of(clusterer: Any, X: Any, metric: Any, params: dict[str, Any], weights: Array) -> Any:
    """Its own centres if it has any; else the metric's centre of each of its clusters, without the noise."""
    for name in ("cluster_centers_", "means_"):
        if getattr(clusterer, name, None) is not None:
            return getattr(clusterer, name)
    if not hasattr(clusterer, "labels_"):
        raise TypeError(
            f"centers must be a clusterer, and {type(clusterer).__name__} gives neither centres nor labels_"
        )
    labels = np.asarray(clusterer.labels_)
    groups = [
        np.flatnonzero((labels == label) & (weights > 0)) for label in np.unique(labels[(labels >= 0) & (weights > 0)])
    ]
    if not groups:
        raise ValueError(f"{type(clusterer).__name__} found no cluster, only noise")
    centers = []
    for rows in groups:
        members = given_rows(X, rows)
        centers.append(
            default_clusterer(members, metric, params, weights[rows], 0)
            .set_params(n_clusters=1)
            .fit(members, sample_weight=weights[rows])
            .cluster_centers_
        )
    if is_sparse(centers[0]):
        return np.vstack([center.toarray() for center in centers])
    return [center[0] for center in centers] if isinstance(centers[0], list) else np.vstack(centers)
