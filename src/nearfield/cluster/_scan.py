import copy
import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

import nearfield as nf
from nearfield._api.silhouette import mean_score, scores_of
from nearfield._api.tabular import Tabular
from nearfield._inputs.checks import random_source, sample_weights, whole_number
from nearfield._inputs.decoding import count_records, given_rows
from nearfield._inputs.tables import is_sparse
from nearfield._metrics.base import MetricLike, Purpose
from nearfield._metrics.binding import bind
from nearfield._metrics.learning import learn_metric
from nearfield._metrics.precomputed import is_precomputed, ready_columns
from nearfield._runtime import progress
from nearfield._types import Array
from nearfield.cluster._kmeans import KMeans
from nearfield.cluster._kmedoids import KMedoids

_MEDOID_SAMPLE = 20_000
_RESAMPLE, _MEDOID_RESAMPLE = 20_000, 2000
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
    estimators: dict[int, Any]
    """The fitted estimator for each k."""
    stability: Array
    """How well fits to resamples agree on the same records: the mean adjusted Rand index, 1 for the same clusters and
    about 0 for chance. Below about 0.8, another sample or seed would give other clusters. NaN for one cluster."""

    def _columns(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("k", "objective", "silhouette", "smallest", "stability")}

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


def _agreement(first: Array, second: Array, weights: Array) -> float:
    """The adjusted Rand index (Hubert and Arabie, 1985), over pairs of records drawn by weight with replacement."""
    both = np.unique(first * (second.max() + 1) + second, return_inverse=True)[1]
    in_first, in_second, in_both = (
        np.square(np.bincount(own, weights / weights.sum())).sum() for own in (first, second, both)
    )
    chance, best = in_first * in_second, (in_first + in_second) / 2
    return round(float((in_both - chance) / (best - chance)), 12) if best - chance > 1e-12 else 1.0


def scan_k(
    X: Any,
    ks: Iterable[int],
    *,
    metric: MetricLike = "euclidean",
    metric_params: Mapping[str, Any] | None = None,
    sample_weight: Any = None,
    silhouette_size: int | None = 20_000,
    resamples: int = 5,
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
    resamples : int
        How many more fits to make for each k's stability; 0 for none. Each is to records drawn with replacement: as
        many as `X` has, up to 20,000, or 2,000 for k-medoids.

    Examples
    --------
    >>> from nearfield.cluster import scan_k
    >>> X = [[group + step / 10] for group in (0, 10, 20) for step in range(10)]
    >>> scan = scan_k(X, range(1, 6), random_state=0)
    >>> scan.elbow, scan.silhouette[1:3].round(2), float(scan.stability[2])
    (3, array([0.72, 0.96]), 1.0)
    """
    counts = _cluster_counts(ks, count := count_records(X))
    if whole_number(resamples, "resamples", 0) == 1:
        raise ValueError("resamples must be 0, or at least 2, as stability compares them")
    most = count if silhouette_size is None else whole_number(silhouette_size, "silhouette_size", 2)
    weights, random = sample_weights(sample_weight, count), random_source(copy.deepcopy(random_state))
    template = default_clusterer(X, metric, metric_params, weights, random_state)
    records = template._records(X := template._checked(X, reset=True), weights)
    counted, is_kmeans = np.flatnonzero(weights), isinstance(template, KMeans)
    rows = np.sort(random.choice(counted, most, replace=False)) if len(counted) > most else counted
    sample = ready_columns(given_rows(X, rows), rows) if is_precomputed(metric) else None
    plain, records = records.subset(rows), records.for_centers if is_kmeans else records
    size = max(
        min(len(counted), _RESAMPLE if is_kmeans else _MEDOID_RESAMPLE), min(len(counted), 10 * counts[-1]), counts[-1]
    )
    judged, *drawn = (
        records.subset(own)
        for own in (rows[:: -(-len(rows) // _RESAMPLE)], *np.sort(random.choice(counted, (resamples, size))))
    )

    def silhouette(labels: Array) -> float:
        if np.count_nonzero(np.bincount(labels)) < 2:
            return np.nan
        if sample is not None:
            return nf.silhouette_score(sample, labels, metric, sample_weight=plain.weights)
        return mean_score(*scores_of(plain.table, plain.measure, labels, plain.weights, None))

    fits, scores, stabilities = {}, [], []
    with progress.verbose(verbose), progress.bar("scan_k", len(counts), "fits") as on_step, np.errstate(under="ignore"):
        for k in counts:
            model = copy.copy(template).set_params(n_clusters=k, random_state=copy.deepcopy(random_state))
            fits[k] = model._fit(X, records)
            scores.append(silhouette(model.labels_[rows]))
            like = copy.copy(model).set_params(n_init=model._starts_for(records))
            found = [judged.nearest(like._centers_of(each, random)).index[0] for each in drawn if k > 1]
            pairs = [_agreement(*pair, judged.relative_weights()) for pair in itertools.combinations(found, 2)]
            stabilities.append(np.mean(pairs) if pairs else np.nan)
            on_step(1)
    objectives = np.array([fit.inertia_ for fit in fits.values()])
    smallest = np.array([np.bincount(fit.labels_[counted], minlength=k).min() for k, fit in fits.items()])
    elbow = _elbow(np.array(counts), objectives)
    return Scan(np.array(counts), objectives, np.array(scores), smallest, elbow, fits, np.array(stabilities))
