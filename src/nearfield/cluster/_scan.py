from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import clone

import nearfield as nf
from nearfield._api.tabular import Tabular
from nearfield._inputs.checks import sample_weights, whole_number
from nearfield._inputs.decoding import count_records, given_rows
from nearfield._inputs.tables import is_sparse
from nearfield._metrics.base import Purpose
from nearfield._metrics.binding import bind
from nearfield._metrics.learning import learn_metric
from nearfield._metrics.precomputed import is_precomputed, ready_columns
from nearfield._runtime import progress
from nearfield._types import Array
from nearfield.cluster._base import random_source
from nearfield.cluster._kmeans import KMeans
from nearfield.cluster._kmedoids import KMedoids

_MEDOID_SAMPLE = 20_000
_MOST_REPEATS = 10_000


@dataclass(frozen=True, repr=False, eq=False)
class Scan(Tabular):
    """What `scan_k` returns. It prints as a table, and `to_frame` converts it."""

    __module__ = "nearfield.cluster"

    k: Array
    """The numbers of clusters, in order."""
    objective: Array
    """Each fit's ``inertia_``."""
    silhouette: Array
    """Each fit's mean silhouette, in its own metric; NaN for one cluster."""
    smallest: Array
    """The number of records in each fit's smallest cluster."""
    elbow: int | None
    """The k at which the logarithm of the objective lies farthest below the line between its ends, if any does."""
    estimators: dict[int, Any] = field(default_factory=dict)
    """The fitted estimator for each k."""

    def _columns(self) -> dict[str, Any]:
        return {"k": self.k, "objective": self.objective, "silhouette": self.silhouette, "smallest": self.smallest}

    def _footer(self) -> str:
        return f"elbow at k={self.elbow}" if self.elbow else "no elbow"


def default_clusterer(X: Any, metric: Any, params: Any, weights: Array, random_state: Any) -> Any:
    """k-means where the metric has a centre, and else k-medoids, with the metric learned from `X`."""
    metric, params = learn_metric(X, metric, params, weights)
    center = None if is_precomputed(metric) else bind((X,), ("X",), metric, params, Purpose.RANK)[2].geometry.center
    settings = {"metric": metric, "metric_params": params, "random_state": random_state}
    if center in ("mean", "direction") or (center and not is_sparse(X)):
        return KMeans(**settings)
    return KMedoids(sample_size=_MEDOID_SAMPLE, **settings)


def _cluster_counts(ks: Iterable[int], count: int) -> list[int]:
    """Each is checked as it comes, since `ks` may have no end."""
    counts: set[int] = set()
    for taken, k in enumerate(ks if isinstance(ks, Iterable) else ()):
        if (clusters := whole_number(k, "each of ks")) > count:
            raise ValueError(f"ks goes up to {clusters} or more, but X has only {count} records")
        if taken - len(counts) > _MOST_REPEATS:
            raise ValueError("ks keeps repeating itself; list each number of clusters once, such as range(2, 11)")
        counts.add(clusters)
    if not counts:
        raise ValueError(f"ks must list the numbers of clusters to try, such as range(2, 11); got {ks!r}")
    return sorted(counts)


@np.errstate(under="ignore")
def _elbow(ks: Array, objectives: Array) -> int | None:
    if len(ks) < 3 or not 0 < objectives.max() < np.inf:
        return None
    heights = np.log(np.maximum(objectives / objectives.max(), 1e-12))
    below = np.interp(ks, ks[[0, -1]], heights[[0, -1]]) - heights
    return int(ks[below.argmax()]) if below.max() > 1e-9 else None


def scan_k(
    X: Any,
    ks: Iterable[int],
    *,
    metric: Any = "euclidean",
    metric_params: Mapping[str, Any] | None = None,
    sample_weight: Any = None,
    silhouette_size: int | None = 20_000,
    random_state: Any = None,
    verbose: bool = False,
) -> Scan:
    """Fit each number of clusters, with `KMeans` if the metric has a centre and else with `KMedoids`, sampling 20,000.

    Parameters
    ----------
    X : array_like, data frame or sparse array of shape (n, columns)
        Records, one per row.
    ks : iterable of int
        The numbers of clusters to try.
    metric, metric_params, sample_weight, random_state, verbose
        As for the estimators.
    silhouette_size : int or None
        Silhouettes take quadratic time, so of more records than this, one sample serves for every k.

    Examples
    --------
    >>> from nearfield.cluster import scan_k
    >>> scan_k([[0], [1], [10], [11], [20], [21]], range(1, 6), random_state=0)
    k  objective  silhouette  smallest
    1      401.5         nan         6
    2      101.5    0.626677         2
    3        1.5    0.898079         2
    4          1    0.597187         1
    5        0.5    0.298148         1
    elbow at k=3
    """
    count = count_records(X)
    counts = _cluster_counts(ks, count)
    weights = sample_weights(sample_weight, count)
    template = default_clusterer(X, metric, metric_params, weights, random_state)
    metric, params = template.metric, template.metric_params

    rows, sample = np.arange(count), X
    if silhouette_size is not None and np.count_nonzero(weights) > whole_number(silhouette_size, "silhouette_size", 2):
        rows = np.sort(random_source(random_state).choice(np.flatnonzero(weights), silhouette_size, replace=False))
        sample = ready_columns(given_rows(X, rows), rows) if is_precomputed(metric) else given_rows(X, rows)

    fits, scores = {}, []
    with progress.verbose(verbose), progress.bar("scan_k", len(counts), "fits") as on_step:
        for k in counts:
            fits[k] = clone(template).set_params(n_clusters=k).fit(X, sample_weight=weights)
            labels = fits[k].labels_[rows]
            has_two = np.count_nonzero(np.bincount(labels, weights[rows])) > 1
            scores.append(
                nf.silhouette_score(sample, labels, metric, sample_weight=weights[rows], **params)
                if has_two
                else np.nan
            )
            on_step(1)
    objectives = np.array([fit.inertia_ for fit in fits.values()])
    smallest = np.array([np.bincount(fit.labels_[weights > 0], minlength=k).min() for k, fit in fits.items()])
    return Scan(np.array(counts), objectives, np.array(scores), smallest, _elbow(np.array(counts), objectives), fits)
