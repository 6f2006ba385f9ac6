"""Finding the k nearest in whole tables: split either side, merge, and settle the rare rows."""

import functools
from typing import Any

import numpy as np
from numba import types

from nearfield._engine.measure import Measure
from nearfield._reductions.nearest import MOST_KEPT, nearest_reduction
from nearfield._runtime import threads
from nearfield._runtime.compiler import Kernel, Native, array_type, kernel
from nearfield._runtime.memory import require_room
from nearfield._search.driver import other_parts, record_blocks, sorted_runs, tree_blocks, tree_of
from nearfield._search.matrices import fill_matrix, resident
from nearfield._search.tree.building import Tree
from nearfield._types import Array, Rows, Table

Found = tuple[Array, Array, int]
"""Indices and distances, each k x records, and 1 if some distance may not have been finite."""

_INDEX = np.dtype(np.intp)


def _empty(k: int, count: int, dtype: np.dtype[Any]) -> tuple[Array, Array]:
    """Callers take one or two ranks as separate arrays, and more as the columns of one."""
    order: Any = "C" if k <= 2 else "F"
    return np.empty((k, count), _INDEX, order), np.empty((k, count), dtype, order)


def _require_room_for(k: int, count: int, measure: Measure) -> None:
    size = count * k * (_INDEX.itemsize + measure.dtype.itemsize)
    require_room(size, "the lists of neighbours", "Lower k, or search the records in parts.")


def search_rows(records: Rows, others: Rows, measure: Measure, k: int) -> Found:
    """`search` in one piece, on rows in working form."""
    index, distance = job = _empty(k, records.shape[0], measure.dtype)
    return index, distance, _search_block(records, others, measure, job)


def search(records: Table, others: Table, measure: Measure, k: int) -> Found:
    """The k nearest others of each record. Where too few are at a finite distance, infinity stands."""
    count = records.shape[0]
    _require_room_for(k, count, measure)
    if measure.is_short(count, others.shape[0]):
        return search_rows(measure.rows(records[:], k <= MOST_KEPT), measure.rows(others[:]), measure, k)
    tree = tree_of(others, count, measure) if k <= MOST_KEPT else None
    return _search_all(records, others, measure, k) if tree is None else _search_tree(records, others, tree, measure, k)


def _search_block(records: Rows, others: Rows, measure: Measure, job: tuple[Array, Array]) -> int:
    k = len(job[0])
    if k <= MOST_KEPT:
        return measure.sweep(nearest_reduction(k, measure.dtype), records, others, job)
    distances, flag = measure.block(records, others)
    _select(np.where(np.isnan(distances), np.inf, distances) if flag else distances, *job)
    return flag


def _select(distances: Array, index: Array, distance: Array) -> None:
    """The k least of each row: all below the k-th, and as many equal to it as fit, from the left."""
    k = min(len(index), distances.shape[1])
    last = np.partition(distances, k - 1, axis=1)[:, k - 1, None]
    chosen = distances <= last
    for row in np.flatnonzero(np.count_nonzero(chosen, axis=1) > k):
        surplus = np.count_nonzero(chosen[row]) - k
        chosen[row, np.flatnonzero(distances[row] == last[row])[-surplus:]] = False
    columns = np.flatnonzero(chosen).reshape(-1, k) % distances.shape[1]
    values = np.take_along_axis(distances, columns, axis=1)
    order = values.argsort(axis=1, kind="stable")
    index[:k], distance[:k] = (np.take_along_axis(each, order, axis=1).T for each in (columns, values))
    index[k:], distance[k:] = 0, np.inf


def _search_all(records: Table, others: Table, measure: Measure, k: int) -> Found:
    fused = k <= MOST_KEPT
    parts, shares_parts = other_parts(records, others, measure, fused, k)
    if len(parts) > 1:  # their lists are held side by side, joined, and sorted
        _require_room_for(k * 4 * (min(len(parts), threads.WAVE) if shares_parts else 2), records.shape[0], measure)

    def search_part(part: slice) -> Found:
        index, distance = _empty(k, records.shape[0], measure.dtype)
        kept = measure.rows(others[part]) if shares_parts else resident(others[part], measure)
        if fused and not shares_parts:
            kept = measure.screened(records, kept, k)

        def search_block(block: slice) -> int:
            rows = measure.rows(records[block], fused)
            return _search_block(rows, kept, measure, (index[:, block], distance[:, block]))

        blocks = [slice(None)] if shares_parts else record_blocks(records, kept.shape[0], measure, fused)
        flags = threads.run(search_block, blocks, measure.parallel)
        if part.start:
            index += part.start
        return index, distance, int(any(flags))

    if not shares_parts:
        return functools.reduce(merge, map(search_part, parts))
    waves = (parts[start : start + threads.WAVE] for start in range(0, len(parts), threads.WAVE))
    return functools.reduce(merge, (merge(*threads.run(search_part, wave, measure.parallel)) for wave in waves))


def merge(*parts: Found, k: int | None = None) -> Found:
    """Parts come in the order of their indices, so a stable sort keeps the tie rule."""
    indices, distances, flags = zip(*parts, strict=True)
    index, distance = np.concatenate(indices), np.concatenate(distances)
    order = distance.argsort(axis=0, kind="stable")[: k or len(indices[0])], np.arange(index.shape[1])
    return index[order], distance[order], int(any(flags))


def _search_tree(records: Table, others: Table, tree: Tree, measure: Measure, k: int) -> Found:
    index, distance = _empty(k, records.shape[0], measure.dtype)
    reduction, flags = nearest_reduction(k, measure.dtype, in_order=False), []

    def search_block(run: slice, near: Tree, block: slice) -> int:
        found = _empty(k, block.stop - block.start, measure.dtype)
        flag = measure.sweep_tree(reduction, near.rows[block], tree, (*found, tree.order))
        places = near.order[block] + run.start
        index.T[places], distance.T[places] = found[0].T, found[1].T
        return flag

    for run, near in sorted_runs(records, others, tree, measure):
        if near is None:
            index[:, run], distance[:, run], flag = _search_all(records[run], others, measure, k)
            flags.append(flag)
        else:
            flags += threads.run(functools.partial(search_block, run, near), tree_blocks(len(near.rows), tree, measure))
    return index, distance, int(any(flags))


def profile_of(row: int, records: Table, others: Table, measure: Measure) -> Array:
    """One record's distance to each of the others."""
    profile = np.empty((1, others.shape[0]), measure.dtype)
    fill_matrix(records[row : row + 1], others, measure, profile)
    return profile[0]


def settle(records: Table, others: Table, measure: Measure, index: Array, distance: Array, needed: int) -> int | None:
    """Rank overflowed distances, which a sweep cannot tell from none; an undefined one comes last, as NaN.

    Stops at, and returns, the first row that has fewer than `needed` defined distances.
    """
    for row in np.flatnonzero(distance[-1] == np.inf).tolist():
        profile = profile_of(row, records, others, measure)
        index[:, row] = profile.argsort(kind="stable")[: len(index)]
        distance[:, row] = profile[index[:, row]]
        if needed and np.isnan(distance[needed - 1, row]):
            return int(row)
    return None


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
    return kernel(
        _drop_self, (*(array_type(each, 1, writable=True) for each in (_INDEX, dtype)), types.intp, types.intp)
    )


def without_self(index: Array, distance: Array, first_row: int = 0) -> tuple[Array, Array]:
    """Drop each record's own row from its list, or the last place if duplicates crowded it out. It overwrites both."""
    k, count, lists = len(index) - 1, index.shape[1], [each.ravel("F") for each in (index, distance)]
    _drop_kernel(distance.dtype)(*lists, k, first_row)
    index, distance = (each[: count * k].reshape(count, k).T for each in lists)
    return index, distance
