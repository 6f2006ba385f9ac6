"""Searches among many records: the k nearest, and all within a radius."""

import numbers
from typing import Any, NamedTuple

import numpy as np

from nearfield._dask.search import lazy_search
from nearfield._engine.measure import Measure
from nearfield._inputs.checks import whole_number
from nearfield._inputs.tables import as_numbers, is_dask, read
from nearfield._metrics.base import Purpose
from nearfield._metrics.binding import bind, shortcut
from nearfield._metrics.precomputed import SQUARE_ADVICE, is_precomputed, ready_distances, warn_if_distances
from nearfield._search.nearest import ranked, require_defined, search_rows, without_self
from nearfield._search.radius import within
from nearfield._search.searched import Searched
from nearfield._types import Array, Table

_RANK = Purpose.RANK


class Neighbors(NamedTuple):
    """What `kneighbors` returns: a row for each record, nearest first."""

    index: Array  # type: ignore[assignment]
    """The neighbours' rows."""
    distance: Array
    """The distances to them."""


def _bind(X: Any, Y: Any, metric: Any, params: dict[str, Any]) -> tuple[Table, Table, Measure, bool]:
    """The two tables, their measure, and whether each record's own row is left out."""
    if not is_precomputed(metric):
        given = (X,) if Y is None else (X, Y)
        records, others, measure = bind(given, ("X", "Y")[: len(given)], metric, params, _RANK)
        if Y is None:
            warn_if_distances(records)
        return records, others, measure, Y is None
    if Y is not None:
        raise ValueError("with metric='precomputed', X holds the distances: leave Y out")
    matrix = as_numbers(read(X, "X"), "X")
    is_square = matrix.shape[0] == matrix.shape[1]
    return *ready_distances(matrix, params, square_advice=SQUARE_ADVICE if is_square else None), is_square


def kneighbors(X: Any, Y: Any = None, metric: Any = "euclidean", *, k: int, **params: Any) -> Neighbors:
    """Each record's `k` nearest rows of `Y`, exactly, and without a matrix of distances.

    Parameters
    ----------
    X : array_like, data frame or sparse array of shape (n, columns)
        Records, one per row. With ``metric="precomputed"``, distances of shape (n, m), in full or as a sparse
        graph. A square one is taken as records against themselves, and must have zeros on its diagonal.
    Y : array_like, data frame or sparse array of shape (m, columns), optional
        The records to search. If left out, `X` is searched, and each record's own row is skipped by
        position, so a duplicate of it is still found.
    metric : str, metric object or callable
        See :doc:`/metrics`.
    k : int
        How many neighbours. Among equal distances the lowest index comes first.
    **params
        The metric's parameters. `V` and `VI` are never estimated here.

    Returns
    -------
    Neighbors
        Two arrays of shape (n, k).

    Examples
    --------
    >>> import nearfield as nf
    >>> nf.kneighbors([[0], [1], [5]], k=1).index.ravel()
    array([1, 0, 1])
    """
    k = whole_number(k, "k")
    if (short := shortcut(X, Y, metric, params, _RANK)) and len(Y) >= k:
        (index, distance), flagged = search_rows(short[0], short[1], short[2], k)
        if not flagged:
            return Neighbors(np.ascontiguousarray(index.T), np.ascontiguousarray(distance.T))
    if (is_dask(X) or is_dask(Y)) and (Y is None or not is_precomputed(metric)):
        return Neighbors(*lazy_search(X, Y, "X" if Y is None else "Y", metric, params, k))
    records, others, measure, skips_self = _bind(X, Y, metric, params)
    if k > others.shape[0] - skips_self:
        raise ValueError(f"k is {k}, but there are only {max(others.shape[0] - skips_self, 0)} other records to search")
    lists = ranked(records, Searched(others, measure), k + skips_self, "Y", k)
    index, distance = require_defined(without_self(lists) if skips_self else lists, "Y", measure.undefined)
    return Neighbors(np.ascontiguousarray(index.T), np.ascontiguousarray(distance.T))


def radius_neighbors(X: Any, Y: Any = None, metric: Any = "euclidean", *, radius: float, **params: Any) -> Any:
    """For each record, all rows of `Y` within `radius`. The other arguments are those of `kneighbors`.

    Parameters
    ----------
    radius : float
        Inclusive, and not negative. A pair whose distance is undefined is never within it.

    Returns
    -------
    scipy.sparse.csr_array of shape (n, m)
        The distances, with each row's indices in order. A distance of zero is stored, so read the
        neighbours from ``indices`` and ``indptr``, not from ``nonzero()``.

    Examples
    --------
    >>> import nearfield as nf
    >>> found = nf.radius_neighbors([[0]], [[0], [2], [1]], radius=1)
    >>> found.indices.tolist(), found.data.tolist()
    ([0, 2], [0.0, 1.0])
    """
    if isinstance(radius, bool) or not isinstance(radius, numbers.Real):
        raise TypeError(f"radius must be a number; got {radius!r}")
    if not float(radius) >= 0:
        raise ValueError(f"radius must be 0 or more; got {radius!r}")
    records, others, measure, skips_self = _bind(X, Y, metric, params)
    return within(records, Searched(others, measure), float(radius), skips_self)
