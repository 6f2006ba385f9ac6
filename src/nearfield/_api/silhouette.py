"""How well each record sits in its cluster."""

from typing import Any

import numpy as np

from nearfield._algorithms.silhouette import Clusters, silhouettes
from nearfield._engine.measure import Measure
from nearfield._engine.ready import Ready
from nearfield._inputs.checks import random_source, require_room_for_records, sample_weights, whole_number
from nearfield._inputs.labels import cluster_codes
from nearfield._inputs.tables import dense, is_sparse, read, take_rows
from nearfield._metrics.base import MetricLike, Purpose
from nearfield._metrics.binding import bind
from nearfield._metrics.precomputed import SIMILARITY_ADVICE, is_precomputed, ready_distances, warn_if_distances
from nearfield._runtime.blocks import row_blocks
from nearfield._search.failures import require_non_negative, require_usable, undefined
from nearfield._search.matrices import profile_of
from nearfield._types import Array, Table


def _filled(graph: Any) -> Array:
    """A sparse matrix may leave out its zeros, as between equal records, but no other distance."""
    matrix = dense(read(graph, "X"))
    for block in row_blocks(len(matrix), 0, matrix[:1].nbytes) if matrix.shape[0] == matrix.shape[1] else ():
        if not np.allclose(matrix[block], matrix[(matrix[block] == 0).argmax(axis=1)]):
            raise ValueError(
                "a silhouette needs every distance, but this sparse graph leaves out some that cannot be 0"
            )
    return matrix


def _bound(X: Any, metric: Any, params: dict[str, Any]) -> tuple[Table, Measure]:
    if is_precomputed(metric):
        return ready_distances(
            _filled(X) if is_sparse(X) else X, params, takes_graph=False, square_advice=SIMILARITY_ADVICE
        )[1:]
    records, _, measure = bind((X,), ("X",), metric, params, Purpose.RANK)
    require_usable(records, records, measure)
    require_non_negative(measure, "a silhouette")
    warn_if_distances(records)
    return records, measure


def scores_of(records: Table, measure: Measure, labels: Any, sample_weight: Any, noise: Any) -> tuple[Array, Array]:
    """The scores in float64, NaN for noise and for a weight of 0; and the relative weights."""
    require_room_for_records(count := records.shape[0], 112)
    codes, weights = cluster_codes(labels, count, noise), sample_weights(sample_weight, count)
    shares = weights / weights.max(initial=0)
    weights = np.where(codes >= 0, shares, 0)
    kept = np.flatnonzero(weights)
    is_used = np.bincount(codes[kept]) > 0
    if is_used.sum() < 2:
        raise ValueError(
            f"labels must name at least 2 clusters, apart from noise and zero weights; got {is_used.sum()}"
        )
    codes[kept] = (is_used.cumsum() - 1)[codes[kept]]

    scores = np.full(count, np.nan)
    if isinstance(measure, Ready):
        everyone, flagged = silhouettes(records, measure, Clusters(np.where(weights > 0, codes, 0), weights))
        scores[kept] = everyone[kept]
        if flagged:
            require_usable(records, records, measure)
    else:
        kept = kept[codes[kept].astype(np.min_scalar_type(len(is_used))).argsort(kind="stable")]
        scores[kept], _ = silhouettes(take_rows(records, kept), measure, Clusters(codes[kept], weights[kept]))
    if np.isnan(scores[kept]).any():
        row = int(kept[np.isnan(scores[kept])].min())
        is_undefined = np.isnan(profile_of(row, records, records, measure)[kept])
        if not is_undefined.any():
            raise ValueError(f"the distances of row {row} of X are too large for {measure.dtype}; rescale the columns")
        raise undefined(row, f"row {kept[is_undefined].min()}", measure.undefined)
    return scores, shares


def mean_score(scores: Array, weights: Array) -> float:
    return float(np.average(np.nan_to_num(scores), weights=weights))


def silhouette_samples(
    X: Any, labels: Any, metric: MetricLike = "euclidean", *, noise: Any = -1, **params: Any
) -> Array:
    """Each record's silhouette, ``(b - a) / max(a, b)``, without a matrix of distances.

    `a` is its mean distance to the rest of its cluster, and `b` that to the nearest other cluster. A record
    alone in its cluster scores 0.

    Parameters
    ----------
    X : array_like, data frame or sparse array of shape (n, columns)
        Records, one per row. With ``metric="precomputed"``, a square matrix with zeros on its diagonal.
    labels : array_like of shape (n,)
        Each record's cluster, as numbers or strings. There must be at least two clusters.
    metric : str, metric object or callable
        See :doc:`/metrics`.
    noise : label or None
        Records with this label belong to no cluster. With None, every label is a cluster.
    **params
        The metric's parameters. `V` and `VI` are never estimated here.

    Returns
    -------
    ndarray of shape (n,)
        From -1 to 1, and NaN for noise.

    Examples
    --------
    >>> import nearfield as nf
    >>> nf.silhouette_samples([[0], [1], [5], [90]], [0, 0, 1, -1])
    array([0.8 , 0.75, 0.  ,  nan])
    """
    records, measure = _bound(X, metric, params)
    return scores_of(records, measure, labels, None, noise)[0].astype(measure.dtype, copy=False)


def silhouette_score(
    X: Any,
    labels: Any,
    metric: MetricLike = "euclidean",
    *,
    sample_weight: Any = None,
    noise: Any = -1,
    sample_size: int | None = None,
    random_state: Any = None,
    **params: Any,
) -> float:
    """The mean silhouette. See `silhouette_samples` for the other arguments.

    A noise record counts as 0, like one alone in its cluster, so calling the hard records noise gains nothing.

    Parameters
    ----------
    sample_weight : array_like of shape (n,), optional
        Non-negative and relative. All three means are weighted: `a`, `b` and the score. A record with a
        weight of 0 is left out.
    sample_size : int, optional
        Score only a sample of so many records, among themselves.
    random_state : int, RandomState or None
        For that sample. A seed draws the one that scikit-learn draws.

    Examples
    --------
    >>> import nearfield as nf
    >>> round(nf.silhouette_score([[0], [1], [10], [11]], [0, 0, 1, 1]), 4)
    0.8997
    """
    records, measure = _bound(X, metric, params)
    if sample_size is not None:
        count, weights = records.shape[0], sample_weights(sample_weight, records.shape[0])
        rows = random_source(random_state).permutation(count)[: whole_number(sample_size, "sample_size")]
        sample_weight = np.bincount(rows, weights[rows], count)
    return mean_score(*scores_of(records, measure, labels, sample_weight, noise))
