"""`Index`: a table that is prepared once and searched many times."""

import functools
from typing import Any

import numpy as np

from nearfield._api import queries
from nearfield._api.queries import Nearest, NearestTwo, Neighbors
from nearfield._api.results import output
from nearfield._dask.chunkwise import by_chunk, lists_by_chunk
from nearfield._inputs.checks import positive_number, require_finite, sample_weights, whole_number
from nearfield._inputs.decoding import count_records
from nearfield._inputs.numbers import FLOAT64
from nearfield._inputs.tables import is_dask, match_columns, read
from nearfield._metrics.base import MetricLike, Purpose
from nearfield._metrics.holding import Held
from nearfield._metrics.learning import learn_metric
from nearfield._metrics.precomputed import is_precomputed
from nearfield._metrics.registry import resolve
from nearfield._metrics.storage import Stored
from nearfield._reductions.nearest import Lists
from nearfield._search.matrices import fill_matrix
from nearfield._types import Array, OnZero


class Index(Stored):
    """Rows that are prepared once, for exact searches that take microseconds. See :doc:`/index_search`.

    Each method gives the types and the bits of the function of the same name. `X` may also be one record: a flat
    sequence, a set, a string or a row of a frame. The result then has no axis for the records.

    An index never changes, and any number of threads may query it. It copies `Y`, unless that is a memory map. It
    pickles as its rows and its metric.

    Parameters
    ----------
    Y : array_like, data frame or sparse array of shape (m, columns)
        The rows to search. float16 and 8-bit rows stay as they are.
    metric : str, metric object or callable
        See :doc:`/metrics`. Whatever the metric estimates, such as `VI`, is learned from `Y`.
    **params
        The metric's parameters.

    Examples
    --------
    >>> import nearfield as nf
    >>> index = nf.Index([[0, 0], [3, 4], [6, 8]])
    >>> index.kneighbors([3, 0], k=2)
    Neighbors(index=array([0, 1]), distance=array([3., 4.]))
    >>> index.nearest([[3, 0]], where=[False, True, True]).index
    array([1])
    """

    __module__ = "nearfield"

    def __init__(self, Y: Any, metric: MetricLike = "euclidean", **params: Any) -> None:
        if is_precomputed(metric):
            raise ValueError("an Index holds records; for metric='precomputed', use the functions")
        (rows,), _, _ = match_columns([read(Y, "Y")], resolve(metric, params).column_names)
        self._held: Held = self._learned(rows, "Y", metric, params)._held

    @classmethod
    def _learned(cls, given: Any, name: str, metric: Any, params: Any) -> "Index":
        """Its columns keep the order that they have here, whatever order a fitted metric has."""
        rows = read(given, name)
        if not (count := count_records(rows)):
            raise ValueError(f"{name} must have at least one row")
        held = Held(rows, *learn_metric(rows, metric, params, sample_weights(None, count)))
        require_finite(held.table, name, missing_allowed=held.allows_missing)
        return cls._of(held)

    @classmethod
    def _of(cls, held: Held) -> "Index":
        index = cls.__new__(cls)
        index._held = held
        return index

    def __getstate__(self) -> dict[str, Any]:
        held = self._held
        parts = {"rows": held.rows(), "metric": held.metric, "params": held.params, "names": held.names}
        return {name: value for name, value in super().__getstate__().items() if name != "_held"} | parts

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._held = Held(*(vars(self).pop(name) for name in ("rows", "metric", "params", "names")))

    def __len__(self) -> int:
        return self._held.count

    def __repr__(self) -> str:
        return f"Index(<{len(self):,} rows>, {self.metric!r})"

    @property
    def nbytes(self) -> int:
        """The bytes of the rows, a memory map's too, and of all that is derived from them."""
        return self._held.nbytes

    @property
    def metric(self) -> Any:
        """The `metric` argument, with all that was learned, for use in the functions."""
        return self._held.metric

    @property
    def metric_params(self) -> dict[str, Any]:
        """The parameters that go with it."""
        return {
            name: np.array(value) if isinstance(value, np.ndarray) else value
            for name, value in self._held.params.items()
        }

    def kneighbors(self, X: Any = None, *, k: int, where: Any = None, include_self: bool = False) -> Neighbors:
        """Each record's `k` nearest rows. Without `X`, the rows are searched against themselves."""
        k = k if type(k) is int and k > 0 else whole_number(k, "k")
        if type(X) is not np.ndarray and is_dask(X):
            return Neighbors(*lists_by_chunk(functools.partial(self._lists, k, _copied(where), include_self), X, False))
        records, others, is_one = self._held.bind(X)
        lists = queries.nearest_rows(records, others, k, X is None, where, include_self)
        return Neighbors(lists.index[:, 0], lists.distance[:, 0]) if is_one else queries.as_neighbors(lists)

    def _lists(self, k: int, where: Any, include_self: bool, X: Array) -> Lists:
        return queries.nearest_rows(*self._held.bind(X)[:2], k, False, where, include_self)

    def radius_neighbors(self, X: Any = None, *, radius: float, where: Any = None, include_self: bool = False) -> Any:
        """For each record, all rows within `radius`, as a sparse array of distances."""
        records, others, is_one = self._held.bind(X)
        graph = queries.rows_within(records, others, radius, X is None, where, include_self)
        return type(graph)((graph.data, graph.indices, graph.indptr), shape=graph.shape[1:]) if is_one else graph

    def _ranks(self, k: int, where: Any, X: Any) -> Any:
        if type(X) is not np.ndarray and is_dask(X):
            return lists_by_chunk(functools.partial(self._ranks, k, _copied(where)), X, True)
        records, others, is_one = self._held.bind(_required(X))
        lists = queries.nearest_centers(records, others, k, where)
        return (lists.index[:, 0], lists.distance[:, 0]) if is_one else lists

    def nearest(self, X: Any, *, where: Any = None) -> Nearest:
        """Each record's nearest row."""
        index, distance = self._ranks(1, where, X)
        return Nearest(index[0], distance[0])

    def nearest_two(self, X: Any, *, where: Any = None) -> NearestTwo:
        """Each record's nearest and second-nearest row."""
        index, distance = self._ranks(2, where, X)
        return NearestTwo(index[0], distance[0], index[1], distance[1])

    def membership(self, X: Any, *, q: float = 2.0, on_zero: OnZero = "split") -> Array:
        """Inverse-distance weights of each record for each row."""
        q, on_zero = positive_number(q, "q"), queries.zero_rule(on_zero)
        if is_dask(X):
            return by_chunk(functools.partial(self.membership, q=q, on_zero=on_zero), X)
        records, others, is_one = self._held.bind(_required(X))
        weights = queries.membership_weights(records, others, q, on_zero)
        return weights[0] if is_one else weights

    def cdist(self, X: Any) -> Array:
        """The distance from each record to each row, in float64."""
        if is_dask(X):
            return by_chunk(self.cdist, X)
        records, others, is_one = self._held.bind(_required(X), Purpose.MATRIX, FLOAT64)
        matrix = output((records.shape[0], others.count), FLOAT64)
        fill_matrix(records, others.table, others.measure, matrix, None, others.ready_rows)
        return matrix[0] if is_one else matrix


def _required(X: Any) -> Any:
    if X is None:
        raise TypeError("X is required here; only kneighbors and radius_neighbors search the rows against themselves")
    return X


def _copied(where: Any) -> Any:
    """The caller may change a mask before a lazy result is computed."""
    return None if where is None else np.array(where)
