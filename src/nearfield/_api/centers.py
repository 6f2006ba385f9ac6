"""Records against centres: the nearest, the two nearest, and membership weights."""

import functools
from typing import Any

import numpy as np

from nearfield._api import queries
from nearfield._api.queries import Nearest, NearestTwo
from nearfield._api.results import refuse_lazy_out
from nearfield._dask.chunkwise import lazy_membership
from nearfield._dask.search import Asked, lazy_search
from nearfield._inputs.checks import positive_number
from nearfield._inputs.tables import is_dask
from nearfield._metrics.base import MetricLike, Purpose
from nearfield._metrics.binding import shortcut
from nearfield._metrics.ranking import against_centers, require_centers
from nearfield._reductions.weights import weigh
from nearfield._search.nearest import search_rows
from nearfield._types import Array, OnZero

_RANK = Purpose.RANK


def _search(X: Any, centers: Any, metric: Any, params: dict[str, Any], k: int) -> tuple[Array, Array]:
    if (short := shortcut(X, centers, metric, params, _RANK)) and len(centers) >= k:
        lists, flagged = search_rows(short[0], short[1], short[2], k)
        if not flagged:
            return lists
    if is_dask(X) or is_dask(centers):
        require_centers(centers, metric)
        return lazy_search(X, centers, metric, params, Asked("centers", k), by_rank=True)
    records, others, single = against_centers(X, centers, metric, params)
    index, distance = queries.nearest_centers(records, others, k)
    return (index[:, 0], distance[:, 0]) if single else (index, distance)


def nearest(X: Any, centers: Any = None, metric: MetricLike = "euclidean", **params: Any) -> Nearest:
    """Each record's nearest centre, without a matrix of distances. Among equals the lowest index wins.

    Parameters
    ----------
    X : array_like, data frame or sparse array of shape (n, columns)
        Records, one per row. With ``metric="precomputed"``, distances of shape (n, K) or (K,).
    centers : array_like, data frame or sparse array of shape (K, columns)
        Left out with ``metric="precomputed"``.
    metric : str, metric object or callable
        See :doc:`/metrics`.
    **params
        The metric's parameters. `V` and `VI` are never estimated here.

    Returns
    -------
    Nearest
        Two arrays of shape (n,), or two scalars for a single precomputed profile.

    Raises
    ------
    ValueError
        Naming the row, if a cell is missing or infinite, or a record has no defined distance.

    Examples
    --------
    >>> import nearfield as nf
    >>> nf.nearest([[0, 1], [9, 0]], [[0, 0], [5, 0]])
    Nearest(index=array([0, 1]), distance=array([1., 4.]))
    """
    index, distance = _search(X, centers, metric, params, 1)
    return Nearest(index[0], distance[0])


def nearest_two(X: Any, centers: Any = None, metric: MetricLike = "euclidean", **params: Any) -> NearestTwo:
    """Each record's nearest and second-nearest centre. The arguments and errors are those of `nearest`.

    Returns
    -------
    NearestTwo
        Four arrays of shape (n,), and their `gap`.

    Examples
    --------
    >>> import nearfield as nf
    >>> found = nf.nearest_two([[-1, 0]], [[2, 0], [0, 0], [2, 1]])
    >>> found.index, found.second_index, found.gap
    (array([1]), array([0]), array([2.]))
    """
    index, distance = _search(X, centers, metric, params, 2)
    return NearestTwo(index[0], distance[0], index[1], distance[1])


def membership(
    X: Any,
    centers: Any = None,
    metric: MetricLike = "euclidean",
    *,
    q: float = 2.0,
    on_zero: OnZero = "split",
    out: Array | None = None,
    **params: Any,
) -> Array:
    """Inverse-distance weights of each record for each centre: ``d_k**-q / sum(d**-q)``.

    They are weights, not probabilities, and do not change when all distances are scaled. `X`, `centers`,
    `metric` and the errors are those of `nearest`. A centre at an undefined distance weighs 0.

    Parameters
    ----------
    q : float
        Greater than 0. The larger it is, the more the nearest centre takes.
    on_zero : {"split", "first", "raise"}
        For a record that lies on centres: share the weight equally among them, give it to the one with
        the lowest index, or raise ValueError.
    out : ndarray of shape (n, K), optional
        A C-contiguous array of the result's dtype to write into, such as a memory map.

    Returns
    -------
    ndarray of shape (n, K)
        Each row sums to 1. The shape is (K,) for a single precomputed profile.

    Examples
    --------
    >>> import nearfield as nf
    >>> nf.membership([[1], [0]], [[0], [4]])
    array([[0.9, 0.1],
           [1. , 0. ]])
    """
    q = positive_number(q, "q")
    queries.zero_rule(on_zero)
    if (
        out is None
        and (short := shortcut(X, centers, metric, params, _RANK))
        and len(centers)
        and not short[2].signed_name
    ):
        weights = np.empty((len(X), len(centers)), short[2].dtype)
        if not (short[2].fill(short[0], short[1], weights) or weigh(q, on_zero, weights)):
            return weights
    if is_dask(X) or is_dask(centers):
        refuse_lazy_out(out)
        return lazy_membership(functools.partial(membership, q=q, on_zero=on_zero), X, centers, metric, params)
    records, others, single = against_centers(X, centers, metric, params)
    weights = queries.membership_weights(records, others, q, on_zero, out)
    return out if out is not None else weights[0] if single else weights
