"""What the neighbour estimators share: the training records, and scikit-learn's ways to ask about them."""

import math
from typing import Any, Literal, Self, overload

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.utils.validation import check_is_fitted

from nearfield._api import queries
from nearfield._api.index import Index
from nearfield._estimator import Measuring, with_power
from nearfield._inputs.checks import one_of, real_values, require_distances, whole_number
from nearfield._inputs.columns import object_array
from nearfield._inputs.tables import is_sparse
from nearfield._metrics.precomputed import SIMILARITY_ADVICE, is_precomputed, ready_distances, require_square
from nearfield._reductions.nearest import Lists
from nearfield._search.searched import Searched
from nearfield._types import Array, Integers, Reals, Table

Mode = Literal["connectivity", "distance"]
_SKLEARN_NAMES = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}


def _are_equal(records: Table, rows: Table) -> bool:
    if records.shape != rows.shape or is_sparse(records) != is_sparse(rows):
        return False
    if is_sparse(records):
        return not (records != rows).nnz
    is_real = records.dtype.kind == rows.dtype.kind == "f"
    return all(np.array_equal(records[:stop], rows[:stop], equal_nan=is_real) for stop in (1, None))


def _graph(distances: Array, indices: Array, starts: Array, columns: int, mode: str) -> Any:
    """Rows keep their order and their zeros. Graph methods need 32-bit indices."""
    kind = sparse.csr_array if get_config().get("sparse_interface") == "sparray" else sparse.csr_matrix
    index = sparse.get_index_dtype(maxval=max(len(indices), columns))
    values = distances if one_of(mode, "mode", "connectivity", "distance") == "distance" else np.ones(len(indices))
    return kind((values, indices.astype(index), starts.astype(index)), shape=(len(starts) - 1, columns))


class Fitted(Measuring):
    """Its fit holds the training records in an `Index`."""

    p: float | None
    n_samples_fit_: int
    _training: Any

    def _hold(self, X: Any) -> Self:
        X = self._checked(X, reset=True)
        metric, params = with_power(self.metric, self.metric_params, self.p)
        if params.keys() == {"p"} and isinstance(metric, str) and metric.lower() == "minkowski":
            metric, params = (_SKLEARN_NAMES[params["p"]], {}) if params["p"] in _SKLEARN_NAMES else (metric, params)
        if is_precomputed(metric):
            self._training = ready_distances(X, params)[2].matrix
            require_distances(self._training, infinite_allowed=is_sparse(X))
            require_square(self._training, SIMILARITY_ADVICE)
            self.effective_metric_, self.effective_metric_params_ = "precomputed", {}
            self.n_samples_fit_ = self._training.shape[0]
            return self
        index = self._training = Index._learned(X, "X", metric, params)
        self.effective_metric_ = metric if isinstance(index.metric, str) and isinstance(metric, str) else index.metric
        self.effective_metric_params_, self.n_samples_fit_ = index.metric_params, len(index)
        return self

    def _bound(self, X: Any) -> tuple[Table, Searched]:
        """None stands for the training records."""
        check_is_fitted(self) if X is None else (X := self._checked(X))
        if isinstance(self._training, Index):
            return self._training._held.bind(X)[:2]
        records, others, measure = ready_distances(self._training if X is None else X, {})
        return records, Searched(others, measure)


class ByCount(Fitted):
    n_neighbors: int

    def _count(self, n_neighbors: Any, X: Any) -> int:
        k = whole_number(self.n_neighbors if n_neighbors is None else n_neighbors, "n_neighbors")
        if k > self.n_samples_fit_ - (X is None):
            rows = self.n_samples_fit_ if X is None else np.shape(X)[0]
            raise ValueError(
                f"Expected n_neighbors {'<' if X is None else '<='} n_samples_fit, but n_neighbors = {k}, "
                f"n_samples_fit = {self.n_samples_fit_}, n_samples = {rows}"
            )
        return k

    def _lists(self, X: Any, n_neighbors: Any) -> Lists:
        """If `X` equals the training records, each comes first in its own list, also among duplicates."""
        with self._threads():
            records, others = self._bound(X)
            k = self._count(n_neighbors, X)
            if X is not None and isinstance(self._training, Index) and _are_equal(records, others.table):
                lists = queries.nearest_rows(others.table, others, k, True, None, True)
                if not (lists.distance[0].any() or others.measure.signed_name or lists.distance.min() < 0):
                    return lists
            return queries.nearest_rows(records, others, k, X is None, None, False)

    @overload
    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: Literal[True] = True
    ) -> tuple[Reals, Integers]: ...
    @overload
    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, *, return_distance: Literal[False]
    ) -> Integers: ...
    @overload
    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any: ...

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """The distances to each record's nearest training records, and then their rows.

        Without `X` the training records are asked about, and each leaves itself out.
        """
        index, distance = queries.as_neighbors(self._lists(X, n_neighbors))
        return (distance, index) if return_distance else index

    def kneighbors_graph(self, X: Any = None, n_neighbors: int | None = None, mode: Mode = "connectivity") -> Any:
        """The same as a sparse matrix of ones or of distances, with each row in order of distance."""
        index, distance = self._lists(X, n_neighbors)
        starts = np.arange(0, index.size + 1, len(index))
        return _graph(distance.ravel("F"), index.ravel("F"), starts, self.n_samples_fit_, mode)


class ByRadius(Fitted):
    radius: float

    def _within(self, X: Any, radius: Any, sort_results: bool) -> tuple[Array, Array, Array]:
        """The distances, their rows, and where each record's start. Each record may have a radius of its own."""
        radius = self.radius if radius is None else radius
        with self._threads():
            records, others = self._bound(X)
            radii = np.broadcast_to(real_values(radius, "radius"), records.shape[:1]) if np.ndim(radius) else None
            graph = queries.rows_within(
                records, others, radius if radii is None else radii.max(), X is None, None, False
            )
        if radii is None and not sort_results:
            return graph.data, graph.indices, graph.indptr
        owners = np.arange(graph.shape[0]).repeat(np.diff(graph.indptr))
        order = np.lexsort((graph.data, owners)) if sort_results else np.arange(graph.nnz)
        order = order if radii is None else order[graph.data[order] <= radii[owners]]
        return graph.data[order], graph.indices[order], owners[order].searchsorted(np.arange(graph.shape[0] + 1))

    def radius_neighbors(
        self, X: Any = None, radius: Any = None, return_distance: bool = True, sort_results: bool = False
    ) -> Any:
        """For each record, an array of the distances to the training records within `radius`; then the same of rows."""
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        distances, rows, starts = self._within(X, radius, sort_results)
        edges = list(map(slice, starts[:-1].tolist(), starts[1:].tolist()))
        lists = [
            object_array(list(map(each.__getitem__, edges)))
            for each in (distances, rows.astype(np.intp))[not return_distance :]
        ]
        return tuple(lists) if return_distance else lists[0]

    def radius_neighbors_graph(
        self, X: Any = None, radius: Any = None, mode: Mode = "connectivity", sort_results: bool = False
    ) -> Any:
        """The same as a sparse matrix of ones or of distances."""
        return _graph(*self._within(X, radius, sort_results and mode == "distance"), self.n_samples_fit_, mode)
