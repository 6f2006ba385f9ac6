"""Records against centres: the nearest, the two nearest, and membership weights."""

import functools
from typing import Any, NamedTuple, NoReturn

import numpy as np

from nearfield._api.results import output, refuse_lazy_out, result_dtype
from nearfield._dask.chunkwise import lazy_membership
from nearfield._dask.search import lazy_ranks
from nearfield._engine.measure import Measure
from nearfield._engine.ready import Ready
from nearfield._inputs.checks import positive_number
from nearfield._inputs.tables import is_dask
from nearfield._metrics.base import Purpose
from nearfield._metrics.binding import shortcut
from nearfield._metrics.ranking import against_centers
from nearfield._reductions.weights import ON_ZERO, weigh
from nearfield._search.failures import require_usable, undefined
from nearfield._search.matrices import fill_matrix, profile_of
from nearfield._search.nearest import ranked, require_defined, search_rows
from nearfield._search.searched import Searched
from nearfield._types import Array

_RANK = Purpose.RANK


class Nearest(NamedTuple):
    """What `nearest` returns."""

    index: Array  # type: ignore[assignment]
    """The row of each record's nearest centre."""
    distance: Array
    """The distance to it."""


class NearestTwo(NamedTuple):
    """What `nearest_two` returns."""

    index: Array  # type: ignore[assignment]
    """The row of each record's nearest centre."""
    distance: Array
    """The distance to it."""
    second_index: Array
    """The row of the second-nearest centre."""
    second_distance: Array
    """The distance to that."""

    @property
    def gap(self) -> Array:
        """``second_distance - distance``: 0 for a record that is as near to two centres."""
        return self.second_distance - self.distance


def _search(X: Any, centers: Any, metric: Any, params: dict[str, Any], k: int) -> tuple[Array, Array]:
    if (short := shortcut(X, centers, metric, params, _RANK)) and len(centers) >= k:
        lists, flagged = search_rows(short[0], short[1], short[2], k)
        if not flagged:
            return lists
    if is_dask(X) or is_dask(centers):
        return lazy_ranks(X, centers, metric, params, k)
    records, others, measure, single = against_centers(X, centers, metric, params, k)
    lists = ranked(records, Searched(others, measure), k, "centers", k)
    index, distance = require_defined(lists, "centers", measure.undefined)
    return (index[:, 0], distance[:, 0]) if single else (index, distance)


def nearest(X: Any, centers: Any = None, metric: Any = "euclidean", **params: Any) -> Nearest:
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


def nearest_two(X: Any, centers: Any = None, metric: Any = "euclidean", **params: Any) -> NearestTwo:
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


def zero_rule(on_zero: Any) -> str:
    if not isinstance(on_zero, str) or on_zero not in ON_ZERO:
        raise ValueError(f"on_zero must be 'split', 'first' or 'raise'; got {on_zero!r}")
    return on_zero


def membership(
    X: Any,
    centers: Any = None,
    metric: Any = "euclidean",
    *,
    q: float = 2.0,
    on_zero: str = "split",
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
    zero_rule(on_zero)
    if out is None and (short := shortcut(X, centers, metric, params, _RANK)) and len(centers):
        weights = np.empty((len(X), len(centers)), short[2].dtype)
        if not (short[2].fill(short[0], short[1], weights) or weigh(q, on_zero, weights)):
            return weights
    if is_dask(X) or is_dask(centers):
        refuse_lazy_out(out)
        return lazy_membership(functools.partial(membership, q=q, on_zero=on_zero), X, centers, metric, params)
    records, others, measure, single = against_centers(X, centers, metric, params, 1)
    if out is not None:
        result_dtype(out, measure.dtype)
    inputs = (measure.matrix,) if isinstance(measure, Ready) else (records, others)
    weights = output((records.shape[0], others.shape[0]), measure.dtype, out, inputs)
    if fill_matrix(records, others, measure, weights, functools.partial(weigh, q, on_zero)):
        require_usable(records, others, measure)
        failed = np.isnan(weights[:, 0])
        if failed.any():
            row = int(failed.argmax())
            explain_failed_weights(profile_of(row, records, others, measure), row, measure)
    return out if out is not None else weights[0] if single else weights


def explain_failed_weights(profile: Array, row: int, measure: Measure) -> NoReturn:
    if np.isnan(profile).all():
        raise undefined(row, "any centre", measure.undefined)
    if (profile < 0).any():
        raise ValueError(f"row {row} of X has a negative distance, which cannot be weighed")
    if (profile == 0).any():
        raise ValueError(
            f"row {row} of X is at zero distance from centre {np.argmax(profile == 0)}, and on_zero='raise'"
        )
    raise ValueError(f"the distances of row {row} of X are too large for {measure.dtype}; rescale the columns")
