"""Searches on Dask arrays: each chunk of records meets each chunk of the others, and the parts are merged."""

import copy
import functools
from typing import Any, NamedTuple

import numpy as np

from nearfield._dask.chunkwise import lists_of, settled, stand_in
from nearfield._engine.measure import Measure
from nearfield._engine.ready import Ready
from nearfield._inputs.checks import row_mask
from nearfield._inputs.chunked import reduced, row_chunks, rows_from, whole_rows
from nearfield._metrics.base import Purpose
from nearfield._metrics.binding import bind
from nearfield._metrics.precomputed import SQUARE_ADVICE, is_precomputed, ready_distances, require_square
from nearfield._reductions.nearest import Lists
from nearfield._search.nearest import own_distances, ranked, require_defined, with_self_first, without_self
from nearfield._search.searched import Searched
from nearfield._types import Array, Table


class Asked(NamedTuple):
    name: str
    """Of the searched table."""
    k: int
    is_own: bool = False
    """Whether the records are the searched rows."""
    skips_self: bool = False
    where: Any = None


def _bound(chunk: Array, others: Any, name: str, metric: Any, params: dict[str, Any]) -> tuple[Table, Table, Measure]:
    if is_precomputed(metric):
        return ready_distances(chunk, params, takes_graph=False)
    return bind((chunk, others), ("X", name), metric, params, Purpose.RANK)


def _search_part(metric: Any, asked: Asked, chunks: tuple[Array, Any], firsts: tuple[int, int]) -> Lists:
    with rows_from(**{asked.name: firsts[1], "X": firsts[0]}):
        records, others, measure = _bound(*chunks, asked.name, *metric)
        if isinstance(measure, Ready) and asked.is_own:
            require_square(measure.matrix[:][:, firsts[0] : firsts[0] + len(records)], SQUARE_ADVICE)
        allowed = None if asked.where is None else asked.where[firsts[1] : firsts[1] + others.shape[0]]
        k = min(asked.k + asked.skips_self, others.shape[0] if allowed is None else int(allowed.sum()))
        (index, distance), _ = ranked(records, Searched(others, measure), k, asked.name, 0, allowed)
    return Lists(index + firsts[1], distance)


def _merged(k: int, *parts: Lists) -> Lists:
    """Parts come in the order of their indices, so a stable sort keeps the tie rule. It puts NaN last."""
    index, distance = map(np.concatenate, zip(*parts, strict=True))
    order = distance.argsort(axis=0, kind="stable")[:k], np.arange(index.shape[1])
    return Lists(index[order], distance[order])


def _finished(metric: Any, asked: Asked, lists: Lists, chunk: Array | None, first_row: int, cause: str) -> Lists:
    """It works on a copy, as Dask may run it again."""
    if asked.skips_self:
        lists = without_self(copy.deepcopy(lists), first_row)
    elif chunk is not None:
        records, _, measure = _bound(chunk, chunk, asked.name, *metric)
        lists = with_self_first(copy.deepcopy(lists), own_distances(records, measure), asked.where, first_row)
    return require_defined(lists, asked.name, cause, first_row)


def lazy_search(X: Any, Y: Any, metric: Any, params: dict[str, Any], asked: Asked, by_rank: bool) -> tuple[Any, Any]:
    """Each chunk meets each chunk of `Y`, or of `X` if that is None. The result is as `lists_of` gives it."""
    import dask

    X = whole_rows(X, "X")
    if is_precomputed(metric):
        chunks = [(None, 0, X.shape[1])]
    else:
        Y = X if Y is None else whole_rows(Y, asked.name)
        (metric, params), chunks = settled(X, Y, ("X", asked.name), metric, params, Purpose.RANK), row_chunks(Y)
    measure, count = _bound(stand_in(X), stand_in(Y), asked.name, metric, params)[2], sum(size for *_, size in chunks)
    allowed, count = (None, count) if asked.where is None else row_mask(np.array(asked.where), count)
    if (count := count - asked.skips_self) < asked.k:
        raise ValueError(f"{asked.k} nearest are asked for, but there are only {count} to choose from in {asked.name}")
    others = [
        (chunk, first) for chunk, first, size in chunks if (size if allowed is None else allowed[first:][:size].any())
    ]
    search, finish = (
        dask.delayed(functools.partial(step, (metric, params), asked._replace(where=allowed)), traverse=False)
        for step in (_search_part, _finished)
    )
    found = []
    for chunk, first, size in row_chunks(X):
        parts = [search((chunk, other), (first, other_first)) for other, other_first in others]
        merged = reduced(functools.partial(_merged, asked.k + asked.skips_self), parts)
        found.append(
            (finish(merged, chunk if asked.is_own and not asked.skips_self else None, first, measure.undefined), size)
        )
    return lists_of(found, asked.k, measure.dtype, by_rank)
