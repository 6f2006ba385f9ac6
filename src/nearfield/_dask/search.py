"""Searches on Dask arrays: each chunk of records meets each chunk of the others, and the parts are merged."""

import copy
import functools
from typing import Any

import numpy as np

from nearfield._dask.chunkwise import joined, settled, stand_in
from nearfield._inputs.chunked import reduced, row_chunks, rows_from, whole_rows
from nearfield._metrics.base import Purpose
from nearfield._metrics.binding import bind
from nearfield._metrics.precomputed import SQUARE_ADVICE, is_precomputed, ready_distances, require_square
from nearfield._metrics.ranking import require_centers
from nearfield._reductions.nearest import Lists
from nearfield._search.nearest import ranked, require_defined, without_self
from nearfield._search.searched import Searched
from nearfield._types import Array


def _search_part(
    chunks: tuple[Array, Any], firsts: tuple[int, int], name: str, metric: Any, params: dict[str, Any], k: int
) -> Any:
    with rows_from(**{name: firsts[1], "X": firsts[0]}):
        records, others, measure = bind(chunks, ("X", name), metric, params, Purpose.RANK)
        index, distance = ranked(records, Searched(others, measure), min(k, others.shape[0]), name, 0)
    return Lists(index + firsts[1], distance)


def _merged(k: int, *parts: Lists) -> Lists:
    """Parts come in the order of their indices, so a stable sort keeps the tie rule. It puts NaN last."""
    index, distance = map(np.concatenate, zip(*parts, strict=True))
    order = distance.argsort(axis=0, kind="stable")[:k], np.arange(index.shape[1])
    return Lists(index[order], distance[order])


def _finished(lists: Lists, first_row: int, skips_self: bool, name: str, cause: str) -> Lists:
    """A task must leave its input as it is, as Dask may run it again."""
    lists = without_self(copy.deepcopy(lists), first_row) if skips_self else lists
    return require_defined(lists, name, cause, first_row)


def _require_enough(k: int, count: int, name: str) -> None:
    if count < k:
        raise ValueError(f"{k} nearest are asked for, but there are only {count} to choose from in {name}")


def _search_ready(k: int, is_square: bool, chunk: Array, first_row: int) -> tuple[Array, Array]:
    with rows_from(X=first_row):
        records, others, measure = ready_distances(chunk, {}, takes_graph=False)
        if is_square:
            require_square(measure.matrix[:][:, first_row : first_row + len(chunk)], SQUARE_ADVICE)
        lists = ranked(records, Searched(others, measure), k + is_square, "X", 0)
    return without_self(lists, first_row) if is_square else lists


def _search_ready_chunks(X: Any, params: dict[str, Any], k: int, skips_self: bool) -> tuple[Any, Any]:
    import dask

    X = whole_rows(X, "X")
    measure, is_square = ready_distances(stand_in(X), params)[2], skips_self and X.shape[0] == X.shape[1]
    _require_enough(k, X.shape[1] - is_square, "X")
    found = [(dask.delayed(_search_ready)(k, is_square, chunk, first), size) for chunk, first, size in row_chunks(X)]
    return found, (np.intp, measure.dtype)


def _search_chunks(X: Any, Y: Any, name: str, metric: Any, params: dict[str, Any], k: int) -> tuple[Any, Any]:
    """Each chunk's delayed k nearest, and their dtypes. It meets each chunk of `Y`, or of `X` if that is None."""
    import dask

    if is_precomputed(metric):
        return _search_ready_chunks(X, params, k, skips_self=name != "centers")
    X, skips_self = whole_rows(X, "X"), Y is None
    Y = X if skips_self else whole_rows(Y, name)
    metric, params = settled(X, Y, ("X", name), metric, params, Purpose.RANK)
    measure = bind((stand_in(X), stand_in(Y)), ("X", name), metric, params, Purpose.RANK)[2]
    chunks = row_chunks(Y)
    _require_enough(k, sum(size for *_, size in chunks) - skips_self, name)
    others = [(chunk, first) for chunk, first, size in chunks if size]
    how = dask.delayed(
        functools.partial(_search_part, name=name, metric=metric, params=params, k=k + skips_self), traverse=False
    )
    found = []
    for chunk, first, size in row_chunks(X):
        parts = [how((chunk, other), (first, other_first)) for other, other_first in others]
        merged = reduced(functools.partial(_merged, k + skips_self), parts)
        found.append((dask.delayed(_finished)(merged, first, skips_self, name, measure.undefined), size))
    return found, (np.intp, measure.dtype)


def lazy_search(X: Any, Y: Any, name: str, metric: Any, params: dict[str, Any], k: int) -> list[Any]:
    """The k nearest as two arrays, records x k."""
    found, dtypes = _search_chunks(X, Y, name, metric, params, k)
    return [joined(found, np.empty((0, k), dtype), at) for at, dtype in enumerate(dtypes)]


def lazy_ranks(X: Any, centers: Any, metric: Any, params: dict[str, Any], k: int) -> tuple[Any, Any]:
    """The indices and the distances of the k nearest centres, each as an array for each rank."""
    require_centers(centers, metric)
    found, dtypes = _search_chunks(X, centers, "centers", metric, params, k)
    index, distance = ([joined(found, np.empty(0, dtypes[at]), at, rank) for rank in range(k)] for at in (0, 1))
    return index, distance
