"""Finding the k nearest in whole tables, and settling the rare records whose distances are not finite."""

import dataclasses
import functools
from typing import Any

import numpy as np
from numba import types

from nearfield._engine.measure import Measure
from nearfield._engine.ready import Ready
from nearfield._engine.tiled import Tiled
from nearfield._reductions.mutual import LOCK, mutual_reduction
from nearfield._reductions.nearest import Lists, empty_lists, merge_lists, nearest_reduction
from nearfield._runtime.blocks import row_blocks
from nearfield._runtime.compiler import Kernel, Native, array_type, kernel
from nearfield._runtime.memory import SURE_TO_FIT, require_room
from nearfield._runtime.options import thread_count
from nearfield._runtime.tuning import LONGEST_LIST
from nearfield._search.driver import STRETCH, Scope, Sweep, each_block, reduce, sweep_allowed
from nearfield._search.failures import require_usable, undefined
from nearfield._search.matrices import fill_paired, profile_of
from nearfield._search.route import Route
from nearfield._search.searched import Asked, Searched
from nearfield._types import Array, Rows, Table


def search_rows(records: Rows, others: Rows, measure: Measure, k: int) -> tuple[Lists, int]:
    """`search` in one piece, on working rows."""
    lists = empty_lists(k, records.shape[0], measure.dtype)
    return lists, measure.sweep(nearest_reduction(k, measure.dtype), records, others, lists)


def search(
    records: Table, others: Searched, k: int, allowed: Array | None = None, only: Array | None = None
) -> tuple[Lists, int]:
    """Each record's k nearest, and 1 if a distance may not have been finite. Infinity fills a list that is short.

    `allowed` and `only` are as in a `Scope`.
    """
    count, measure = records.shape[0], others.measure
    if (size := count * k * (8 + measure.dtype.itemsize)) > SURE_TO_FIT:
        require_room(size, "the lists of neighbours", "Search the records in parts.")
    lists, reduction = empty_lists(k, count, measure.dtype), nearest_reduction(k, measure.dtype)
    if route := others.short_route(count):
        return lists, sweep_allowed(route, reduction, measure.rows(records[:], True), allowed, lists)
    others = others.best_for(records, reduction)
    if k <= LONGEST_LIST and allowed is None and only is None and others.can_halve(records, reduction):
        return lists, _search_mutually(others, lists)
    return lists, reduce(records, others, reduction, lists, allowed=allowed, only=only)


def _search_mutually(rows: Searched, lists: Lists) -> int:
    (k, count), dtype = lists.index.shape, lists.distance.dtype
    reduction, later = mutual_reduction(k, dtype), empty_lists(k, count, dtype)
    later.index[:], later.distance[:] = 0, np.inf
    # A record is offered only to rows that no thread is still at work on, as those have no bound yet.
    numbers, ahead = np.arange(count), 2 * thread_count() - 2
    own = {"numbers": numbers, "earlier": np.maximum(numbers // STRETCH - ahead, 0) * STRETCH}
    shared = {"later_index": later.index, "later_distance": later.distance, "locks": np.zeros(count, LOCK)}
    job = reduction.job(**lists._asdict(), **own, **shared, other_bounds=np.full(count, np.inf, dtype))
    flag = reduce(rows.table, rows, reduction, job, half=True, ahead=ahead)
    merge_lists(lists, later, np.ones(count, bool))
    return flag


def kth_distances(rows: Searched, k: int) -> Array:
    """Each row's distance to the last of its k nearest, itself included, without holding all the lists."""
    dtype, distances = rows.measure.dtype, np.empty(rows.count, rows.measure.dtype)

    def visit(block: slice | Array, sweep: Sweep, is_whole: bool) -> int:
        flag = sweep(lists := empty_lists(k, len(distances[block]), dtype))
        distances[block] = lists.distance[-1]
        return flag

    reduction = dataclasses.replace(nearest_reduction(k, dtype), splits_others=False)
    each_block(rows.table, rows, reduction, visit, Scope(), k * (8 + dtype.itemsize))
    return distances


class BlockSearch:
    """For a pass that does more with each block of these records. Call it to search one, as working rows."""

    def __init__(self, records: Table, others: Searched, k: int) -> None:
        self._reduction = nearest_reduction(k, others.measure.dtype)
        asked = Asked(records, records.shape[0], self._reduction, in_any_order=False)
        route = self._route = others.short_route(asked.count) or others.route(asked)
        self.plain_rows = route.rows if type(route) is Route and isinstance(route.measure, Tiled) else None
        """The others' working rows, if it just sweeps those."""

    def __call__(self, rows: Rows) -> Lists:
        lists = empty_lists(self._reduction.k, rows.shape[0], self._reduction.dtype)
        self._route.sweep(self._reduction, rows, lists)
        return lists


def ranked(
    records: Table, others: Searched, k: int, name: str, needed: int, allowed: Array | None = None
) -> tuple[Lists, int]:
    """`search`, with bad cells refused, overflowed distances in their place, and undefined ones last, as NaN.

    It stops at the first record that has fewer than `needed` defined distances. `name` is that of the others.
    """
    lists, flagged = search(records, others, k, allowed)
    if flagged:
        require_usable(records, others.table, others.measure, name)
    for row in np.flatnonzero(lists.distance[-1] == np.inf).tolist() if flagged else ():
        profile = profile_of(row, records, others.table, others.measure)
        order = profile.argsort(kind="stable")
        order = (order if allowed is None else order[allowed[order]])[:k]
        lists.index[:, row], lists.distance[:, row] = order, profile[order]
        if needed and np.isnan(lists.distance[needed - 1, row]):
            break
    return lists, flagged


def require_defined(lists: Lists, name: str, cause: str, first_row: int = 0) -> Lists:
    """Raise for the first record whose list ends in an undefined distance."""
    if np.isnan(lists.distance[-1].max(initial=0)):
        k = len(lists.index)
        to = ("any centre" if k == 1 else "two centres") if name == "centers" else f"{k} other record{'s' * (k > 1)}"
        raise undefined(first_row + int(np.isnan(lists.distance[-1]).argmax()), to, cause)
    return lists


def _drop_self(index: Native, distance: Native, k: int, first_row: int) -> None:
    """Close the gaps in flat lists of k + 1. No cell moves to a later place, so this works in place."""
    for row in range(len(index) // (k + 1)):
        source = row * (k + 1)
        for target in range(row * k, row * k + k):
            source += source == target + row and index[source] == row + first_row
            index[target], distance[target] = index[source], distance[source]
            source += 1


@functools.cache
def _drop_kernel(dtype: np.dtype[Any]) -> Kernel:
    lists = (array_type(each, 1, writable=True) for each in (np.dtype(np.intp), dtype))
    return kernel(_drop_self, (*lists, types.intp, types.intp))


def without_self(lists: Lists, first_row: int = 0) -> Lists:
    """Drop each record's own row from its list, or the last place if duplicates crowded it out. It uses them up."""
    (k, count), flat = lists.index.shape, [each.ravel("F") for each in lists]
    _drop_kernel(lists.distance.dtype)(*flat, k - 1, first_row)
    return Lists(*(each[: count * (k - 1)].reshape(count, k - 1).T for each in flat))


def own_distances(records: Table, measure: Measure) -> Array:
    """Each record's distance to itself, which not every metric puts at 0."""
    distances = np.zeros(records.shape[0], measure.dtype)
    if not isinstance(measure, Ready):
        fill_paired(records, records, measure, distances)
    return distances


def with_self_first(lists: Lists, own: Array, allowed: Array | None, first_row: int = 0) -> Lists:
    """Move each record's own row to the front of its list, in place, unless it is not `allowed`."""
    rows = np.arange(first_row, first_row + len(own))
    moves = np.ones(len(own), bool) if allowed is None else allowed[rows]
    behind = np.flatnonzero(moves & (lists.index[0] != rows))  # few, unless many rows are equal
    for block in row_blocks(len(behind), 0, 32 * len(lists.index)):
        records = behind[block]
        gives_way = np.cumsum(lists.index[:-1, records] == rows[records], axis=0) == 0
        for ranks in lists:
            ranks[1:, records] = np.where(gives_way, ranks[:-1, records], ranks[1:, records])
    for ranks, first in zip(lists, (rows, own), strict=True):
        np.copyto(ranks[0], first, where=moves)
    return lists
