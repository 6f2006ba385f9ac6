"""The functions on Dask arrays: the same code on each chunk, once whatever depends on all the rows is fixed."""

import copy
import functools
import operator
import uuid
from collections import UserDict
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from nearfield._dask.settled import Settled
from nearfield._inputs.chunked import Chunked, delayed_chunks, row_chunks, rows_from, whole_rows
from nearfield._inputs.tables import as_numbers, is_dask, read
from nearfield._metrics.base import Estimated, Purpose
from nearfield._metrics.binding import bind
from nearfield._metrics.ranking import require_centers
from nearfield._metrics.whitened import Whitened
from nearfield._types import Array

_Method = TypeVar("_Method", bound=Callable[..., Any])


def stand_in(given: Any) -> Any:
    """No rows of a Dask array: enough to check the arguments at once, and to learn the result's type."""
    return np.empty((0, given.shape[1]), given.dtype) if is_dask(given) else given


def _on_chunk(function: Callable[..., Any], chunk: Array, first_row: int) -> Any:
    with rows_from(X=first_row):
        return function(chunk)


def _picked(result: Any, path: tuple[Any, ...]) -> Any:
    """Searches give ranks x records."""
    return functools.reduce(operator.getitem, path, result).T if path else result


class _NamedGraph(UserDict[Any, Any]):
    """A graph that Dask knows by its name, and not by hashing all the data in it."""

    def __init__(self, graph: Any, name: str) -> None:
        super().__init__(graph)
        self._name = name

    def __dask_tokenize__(self) -> str:
        return self._name


def joined(parts: list[tuple[Any, int]], like: Array, *path: Any) -> Any:
    """One array of what lies at `path` in each delayed part. Dask's slices would take more tasks, and copy."""
    import dask.array as da
    from dask.highlevelgraph import HighLevelGraph

    name, pick = f"nearfield-{uuid.uuid4().hex}", functools.partial(_picked, path=path)
    layer = {(name, at, *[0] * (like.ndim - 1)): (pick, part.key) for at, (part, _) in enumerate(parts)}
    graph = HighLevelGraph.from_collections(name, layer, [part for part, _ in parts])
    chunks = tuple(size for _, size in parts), *zip(like.shape[1:])
    if hasattr(da.Array, "to_delayed"):
        return da.Array(graph, name, chunks, meta=like)
    # Under `array.query-planning` there is no constructor from a graph, and no `from_delayed`. But any collection can
    # be rebuilt on another graph that has its keys, as `persist` does.
    blank, axes = da.empty(tuple(map(sum, chunks)), chunks=chunks, dtype=like.dtype), range(like.ndim)
    rebuild, settings = da.blockwise(
        np.asarray, tuple(axes), blank, tuple(axes), name=name, meta=like
    ).__dask_postpersist__()
    return rebuild(_NamedGraph(graph, name), *settings)


def lists_of(parts: list[tuple[Any, int]], k: int, dtype: Any, by_rank: bool) -> tuple[Any, Any]:
    """The indices and the distances of delayed lists: each as an array of records x k, or as an array for each rank."""

    def of(at: int, dtype: Any) -> Any:
        if by_rank:
            return [joined(parts, np.empty(0, dtype), at, rank) for rank in range(k)]
        return joined(parts, np.empty((0, k), dtype), at)

    return of(0, np.intp), of(1, dtype)


def _parts(function: Any, X: Any) -> list[tuple[Any, int]]:
    import dask

    shipped = dask.delayed(function, traverse=False)
    return [(dask.delayed(_on_chunk)(shipped, chunk, first), size) for chunk, first, size in row_chunks(X)]


def by_chunk(function: Any, X: Any, like: Array | None = None) -> Any:
    """`function`, itself delayed or not, of each chunk's rows. Its result has the type and trailing shape of `like`."""
    X = whole_rows(X, "X")
    return joined(_parts(function, X), function(stand_in(X)) if like is None else like)


def lists_by_chunk(search: Callable[[Array], Any], X: Any, by_rank: bool) -> tuple[Any, Any]:
    _, like = search(stand_in(X := whole_rows(X, "X")))
    return lists_of(_parts(search, X), len(like), like.dtype, by_rank)


def chunkwise(width_of: Callable[[Any], int] | None = None) -> Callable[[_Method], _Method]:
    """Let an estimator's method take a Dask array. It gives labels, or with `width_of` that many real columns."""

    def decorate(method: Any) -> Any:
        @functools.wraps(method)
        def on_any_array(self: Any, X: Any) -> Any:
            if not is_dask(X):
                return method(self, X)
            X = whole_rows(X, "X")
            self._checked(np.ones((1, X.shape[1]), X.dtype))
            light = copy.copy(self)
            for heavy in ("labels_", "clusterer_", "_tree"):
                vars(light).pop(heavy, None)
            dtype = (
                np.float32 if width_of and X.dtype in (np.float16, np.float32) and self._is_float32() else np.float64
            )
            like = np.empty((0, width_of(self)), dtype) if width_of else np.empty(0, np.intp)
            return by_chunk(functools.partial(_call_method, copy.deepcopy(light), method.__name__, like), X, like)

        return on_any_array

    return decorate


def _call_method(estimator: Any, name: str, like: Array, chunk: Array) -> Array:
    return np.asarray(getattr(estimator, name)(chunk), like.dtype) if len(chunk) else like


def settled(
    X: Any, Y: Any, names: tuple[str, str], metric: Any, params: dict[str, Any], purpose: Purpose, result: Any = None
) -> tuple[Any, dict[str, Any]]:
    """A metric that gives on any chunks what this one gives on the whole tables."""
    *_, measure = bind((stand_in(X), stand_in(Y)), names, metric, params, purpose, result, adapted=False)
    if not (isinstance(measure, Estimated) or (isinstance(measure, Whitened) and is_dask(Y))):
        return metric, copy.deepcopy(params)
    tables = [
        Chunked(each, name) if is_dask(each) else as_numbers(read(each, name), name)
        for each, name in zip((X, Y), names, strict=True)
    ]
    return Settled(measure.settled(*tables), getattr(metric, "column_names", None)), {}


def lazy_cdist(
    cdist: Callable[..., Array], XA: Any, XB: Any, metric: Any, dtype: np.dtype[Any], params: dict[str, Any]
) -> Any:
    import dask.array as da

    A, B = whole_rows(XA, "XA"), whole_rows(XB, "XB")
    metric, params = settled(A, B, ("XA", "XB"), metric, params, Purpose.MATRIX, dtype)
    measure = functools.partial(cdist, metric=metric, dtype=dtype, **params)
    if not is_dask(B):
        return by_chunk(functools.partial(measure, XB=B), A)
    if not is_dask(A):
        return by_chunk(functools.partial(_against_chunk, measure, A), B).T
    return da.blockwise(measure, "ij", A, "ik", B, "jk", concatenate=True, meta=np.empty((0, 0), dtype))


def _against_chunk(measure: Callable[..., Array], XA: Any, chunk: Array) -> Array:
    return measure(XA, chunk).T


def lazy_membership(membership: Callable[..., Array], X: Any, centers: Any, metric: Any, params: dict[str, Any]) -> Any:
    """Every chunk needs all the centres."""
    import dask

    require_centers(centers, metric)
    weigh, centers = (
        functools.partial(membership, metric=metric, **copy.deepcopy(params)),
        whole_rows(centers, "centers"),
    )
    if not is_dask(centers):
        return by_chunk(functools.partial(weigh, centers=centers), X)
    stand_ins = stand_in(whole_rows(X, "X") if is_dask(X) else X), stand_in(centers)
    like = np.empty((0, centers.shape[0]), bind(stand_ins, ("X", "centers"), metric, params, Purpose.RANK)[2].dtype)
    return by_chunk(dask.delayed(functools.partial)(weigh, centers=delayed_chunks(centers.rechunk(-1))[0]), X, like)
