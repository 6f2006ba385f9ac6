"""Searches among many records: the k nearest, and all within a radius."""

from typing import Any

from nearfield._api import queries
from nearfield._api.queries import Neighbors
from nearfield._dask.search import Asked, lazy_search
from nearfield._inputs.checks import whole_number
from nearfield._inputs.tables import as_numbers, is_dask, read
from nearfield._metrics.base import MetricLike, Purpose
from nearfield._metrics.binding import bind, shortcut
from nearfield._metrics.precomputed import SQUARE_ADVICE, is_precomputed, ready_distances, warn_if_distances
from nearfield._search.nearest import search_rows
from nearfield._search.searched import Searched
from nearfield._types import Table

_RANK = Purpose.RANK


def _bind(X: Any, Y: Any, metric: Any, params: dict[str, Any]) -> tuple[Table, Searched, bool]:
    """The records, the rows to search, and whether they are the same."""
    if not is_precomputed(metric):
        given = (X,) if Y is None else (X, Y)
        records, others, measure = bind(given, ("X", "Y")[: len(given)], metric, params, _RANK)
        if Y is None:
            warn_if_distances(records)
        return records, Searched(others, measure), Y is None
    if Y is not None:
        raise ValueError("with metric='precomputed', X holds the distances: leave Y out")
    matrix = as_numbers(read(X, "X"), "X")
    is_square = matrix.shape[0] == matrix.shape[1]
    records, others, measure = ready_distances(matrix, params, square_advice=SQUARE_ADVICE if is_square else None)
    return records, Searched(others, measure), is_square


def kneighbors(
    X: Any,
    Y: Any = None,
    metric: MetricLike = "euclidean",
    *,
    k: int,
    where: Any = None,
    include_self: bool = False,
    **params: Any,
) -> Neighbors:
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
    where : array_like of bool, of shape (m,), optional
        Only these rows are searched. Indices stay those of the whole table.
    include_self : bool
        With one table: each record's own row comes first, also among duplicates, and counts in `k`.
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
    if where is None and include_self is False and (short := shortcut(X, Y, metric, params, _RANK)) and len(Y) >= k:
        lists, flagged = search_rows(short[0], short[1], short[2], k)
        if not flagged:
            return queries.as_neighbors(lists)
    if (is_dask(X) or is_dask(Y)) and (Y is None or not is_precomputed(metric)):
        is_own = Y is None and (not is_precomputed(metric) or X.shape[0] == X.shape[-1])
        asked = Asked("X" if Y is None else "Y", k, is_own, queries.skips_self(is_own, include_self), where)
        return Neighbors(*lazy_search(X, Y, metric, params, asked, by_rank=False))
    records, others, is_own = _bind(X, Y, metric, params)
    return queries.as_neighbors(queries.nearest_rows(records, others, k, is_own, where, include_self))


def radius_neighbors(
    X: Any,
    Y: Any = None,
    metric: MetricLike = "euclidean",
    *,
    radius: float,
    where: Any = None,
    include_self: bool = False,
    **params: Any,
) -> Any:
    """For each record, all rows of `Y` within `radius`. The other arguments are those of `kneighbors`.

    Parameters
    ----------
    radius : float
        Inclusive, and negative only under "negative_dot". A pair whose distance is undefined is never within it.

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
    records, others, is_own = _bind(X, Y, metric, params)
    return queries.rows_within(records, others, radius, is_own, where, include_self)
