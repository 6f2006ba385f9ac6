"""The functions on Dask arrays: the same code on each chunk, once whatever depends on all the rows is fixed."""

import copy
import functools
import operator
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np

from nearfield._api.ranking import is_precomputed, require_usable, undefined
from nearfield._engine.measure import Array
from nearfield._inputs.chunked import Chunked, is_dask, reduced, row_chunks, rows_from, whole_rows
from nearfield._inputs.decoding import count_records
from nearfield._inputs.tables import as_numbers, read
from nearfield._metrics.base import Estimated, Purpose
from nearfield._metrics.binding import bind
from nearfield._metrics.mahalanobis import Whitened
from nearfield._metrics.settled import Settled
from nearfield._reductions.search import merge, search, settle, without_self


def _stand_in(given: Any) -> Any:
    """No rows of a Dask array: enough to check the arguments at once, and to learn the result's type."""
    return np.empty((0, given.shape[1]), given.dtype) if is_dask(given) else given


def _on_chunk(function: Callable[..., Any], chunk: Array, first_row: int) -> Any:
    with rows_from(X=first_row):
        return function(chunk)


def _picked(result: Any, path: tuple[Any, ...]) -> Any:
    """Searches give ranks x records."""
    return functools.reduce(operator.getitem, path, result).T if path else result


def _joined(parts: list[tuple[Any, int]], like: Array, *path: Any) -> Any:
    """One array of what lies at `path` in each delayed part. Dask's slices would take more tasks, and copy."""
    import dask.array as da
    from dask.highlevelgraph import HighLevelGraph

    name, pick = f"nearfield-{uuid.uuid4().hex}", functools.partial(_picked, path=path)
    layer = {(name, at, *[0] * (like.ndim - 1)): (pick, part.key) for at, (part, _) in enumerate(parts)}
    graph = HighLevelGraph.from_collections(name, layer, [part for part, _ in parts])
    return da.Array(graph, name, (tuple(size for _, size in parts), *zip(like.shape[1:])), meta=like)


def _each_chunk(function: Any, X: Any) -> list[tuple[Any, int]]:
    """The delayed result of a function, itself delayed or not, on each chunk, with the chunk's number of rows."""
    import dask

    shipped = dask.delayed(function, traverse=False)
    return [(dask.delayed(_on_chunk)(shipped, chunk, first), size) for chunk, first, size in row_chunks(X)]


def by_chunk(function: Any, X: Any, like: Array | None = None) -> Any:
    """`function` of each chunk's rows, lazily. Its result has the type and the trailing shape of `like`."""
    X = whole_rows(X, "X")
    return _joined(_each_chunk(function, X), function(_stand_in(X)) if like is None else like)


def chunkwise(width_of: Callable[[Any], int] | None = None) -> Callable[[Any], Any]:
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
            dtype = np.float32 if width_of and X.dtype == np.float32 and self._is_float32() else np.float64
            like = np.empty((0, width_of(self)), dtype) if width_of else np.empty(0, np.intp)
            return by_chunk(functools.partial(_call_method, light, method.__name__, like), X, like)

        return on_any_array

    return decorate


def _call_method(estimator: Any, name: str, like: Array, chunk: Array) -> Array:
    return np.asarray(getattr(estimator, name)(chunk), like.dtype) if len(chunk) else like


def settled(
    X: Any, Y: Any, names: tuple[str, str], metric: Any, params: dict[str, Any], purpose: Purpose, result: Any = None
) -> tuple[Any, dict[str, Any]]:
    """A metric that gives on any chunks what this one gives on the whole tables."""
    *_, measure = bind((_stand_in(X), _stand_in(Y)), names, metric, params, purpose, result, adapted=False)
    if not isinstance(measure, Estimated | Whitened):
        return metric, params
    tables = [
        Chunked(each, name) if is_dask(each) else as_numbers(read(each, name), name)
        for each, name in zip((X, Y), names, strict=True)
    ]
    return Settled(measure.settled(*tables)), {}


def lazy_cdist(
    cdist: Callable[..., Array], XA: Any, XB: Any, metric: Any, dtype: np.dtype[Any], params: dict[str, Any]
) -> Any:
    import dask.array as da

    A, B = (whole_rows(each, name) if is_dask(each) else each for each, name in ((XA, "XA"), (XB, "XB")))
    metric, params = settled(A, B, ("XA", "XB"), metric, params, Purpose.MATRIX, dtype)
    measure = functools.partial(cdist, metric=metric, dtype=dtype, **params)
    if not is_dask(B):
        return by_chunk(functools.partial(measure, XB=B), A)
    return da.blockwise(
        measure, "ij", whole_rows(A, "XA"), "ik", B, "jk", concatenate=True, meta=np.empty((0, 0), dtype)
    )


def _search_part(
    chunks: tuple[Array, Any], firsts: tuple[int, int], name: str, metric: Any, params: dict[str, Any], k: int
) -> Any:
    with rows_from(**{name: firsts[1], "X": firsts[0]}):
        records, others, measure = bind(chunks, ("X", name), metric, params, Purpose.RANK)
        index, distance, flagged = search(records, others, measure, min(k, others.shape[0]))
        if flagged:
            require_usable(records, others, measure, name)
            settle(records, others, measure, index, distance, 0)
    return index + firsts[1], distance, 0


def _finished(found: Any, first_row: int, skips_self: bool, why: Callable[[int], ValueError]) -> tuple[Array, Array]:
    index, distance = without_self(found[0], found[1], first_row) if skips_self else found[:2]
    if np.isnan(distance[-1]).any():
        raise why(first_row + int(np.isnan(distance[-1]).argmax()))
    return index, distance


def _search_chunks(X: Any, Y: Any, name: str, metric: Any, params: dict[str, Any], k: int) -> tuple[Any, Any]:
    """Each chunk's delayed k nearest, and their dtypes. It meets each chunk of `Y`, or of `X` if that is None."""
    import dask

    X, skips_self = whole_rows(X, "X"), Y is None
    Y = X if skips_self else whole_rows(Y, name) if is_dask(Y) else Y
    if (count := (Y.shape[0] if is_dask(Y) else count_records(Y)) - skips_self) < k:
        raise ValueError(f"{k} nearest are asked for, but there are only {count} to choose from in {name}")
    metric, params = settled(X, Y, ("X", name), metric, params, Purpose.RANK)
    measure = bind((_stand_in(X), _stand_in(Y)), ("X", name), metric, params, Purpose.RANK)[2]
    why = functools.partial(undefined, to=f"{k} of {name}", cause=measure.undefined)
    others = [each[:2] for each in row_chunks(Y) if each[2]] if is_dask(Y) else [(dask.delayed(Y, traverse=False), 0)]
    how = dask.delayed(
        functools.partial(_search_part, name=name, metric=metric, params=params, k=k + skips_self), traverse=False
    )
    found = []
    for chunk, first, size in row_chunks(X):
        parts = [how((chunk, other), (first, other_first)) for other, other_first in others]
        merged = reduced(functools.partial(merge, k=k + skips_self), parts)
        found.append((dask.delayed(_finished)(merged, first, skips_self, why), size))
    return found, (np.intp, measure.dtype)


def lazy_search(X: Any, Y: Any, name: str, metric: Any, params: dict[str, Any], k: int) -> list[Any]:
    """The k nearest as two arrays, records x k."""
    found, dtypes = _search_chunks(X, Y, name, metric, params, k)
    return [_joined(found, np.empty((0, k), dtype), at) for at, dtype in enumerate(dtypes)]


def lazy_ranks(
    search_chunk: Callable[..., Any], X: Any, centers: Any, metric: Any, params: dict[str, Any], k: int
) -> tuple[Any, Any]:
    """The indices and the distances of the k nearest centres, each as an array for each rank."""
    if is_precomputed(metric) or centers is None:
        X, search_ready = (
            whole_rows(X, "X"),
            functools.partial(search_chunk, centers=centers, metric=metric, params=params, k=k),
        )
        found, dtypes = _each_chunk(search_ready, X), [each.dtype for each in search_ready(_stand_in(X))]
    else:
        found, dtypes = _search_chunks(X, centers, "centers", metric, params, k)
    index, distance = ([_joined(found, np.empty(0, dtypes[at]), at, rank) for rank in range(k)] for at in (0, 1))
    return index, distance


def lazy_membership(membership: Callable[..., Array], X: Any, centers: Any) -> Any:
    """`membership` lacks only its two tables. Every chunk needs all the centres."""
    if not is_dask(centers):
        return by_chunk(functools.partial(membership, centers=centers), X)
    import dask

    X, centers = whole_rows(X, "X"), whole_rows(centers, "centers").rechunk(-1)
    like = membership(_stand_in(X), np.ones((1, centers.shape[1]), centers.dtype))
    bound = dask.delayed(functools.partial)(membership, centers=centers.to_delayed().item())
    return by_chunk(bound, X, np.empty((0, centers.shape[0]), like.dtype))
