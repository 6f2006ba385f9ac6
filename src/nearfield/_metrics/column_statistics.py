"""Each column's mean, spread and levels' shares, from the cells that are present and have weight."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nearfield._inputs.numbers import exact_dtype, map_blocks
from nearfield._inputs.tables import dense, take_rows
from nearfield._types import Array, Table


class Statistics(NamedTuple):
    weights: Array
    means: Array
    """In the widest float; 0 for a column with no cell."""
    deviations: Array
    """With ddof=0."""
    tallies: dict[int, Array]
    """The weight of each level, by column."""


@np.errstate(all="ignore")
def _moments(columns: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Of each row of `columns`. Offsets from a cell keep a constant one at exactly 0, and scaled ones stay in range."""
    weights = np.where(np.isfinite(columns), weights, 0)
    is_counted, totals = weights > 0, weights.sum(axis=1)
    origins = np.where(totals > 0, columns[np.arange(len(columns)), is_counted.argmax(axis=1)], 0)
    offsets = np.where(is_counted, columns - origins[:, None], 0).astype(np.float64, copy=False)
    reach = np.maximum(np.maximum(offsets.max(axis=1), -offsets.min(axis=1)), np.finfo(np.float64).smallest_normal)
    offsets /= reach[:, None]
    weights /= np.where(totals > 0, totals, 1)[:, None]
    shifts = np.einsum("ij,ij->i", weights, offsets)
    offsets -= shifts[:, None]
    deviations = reach * np.sqrt(np.einsum("ij,ij,ij->i", weights, offsets, offsets))
    return totals, origins.astype(np.longdouble) + shifts * reach, deviations


def _of_block(block: Any, weights: Array | None, exact: Any, level_counts: dict[int, int]) -> Statistics:
    columns = np.ascontiguousarray(dense(block).T, exact)
    weights = np.ones(columns.shape[1]) if weights is None else weights
    tallies = {
        at: np.bincount(np.where(columns[at] >= 0, columns[at], count).astype(np.intp), weights, count + 1)[:count]
        for at, count in level_counts.items()
    }
    return Statistics(*_moments(columns, weights), tallies)


@np.errstate(all="ignore")
def column_statistics(
    tables: Sequence[Table], weights: Any = None, level_counts: dict[int, int] | None = None
) -> Statistics:
    """Of the pooled rows, a block at a time. The weights are at most 1. Columns in `level_counts` hold codes."""
    if isinstance(weights, np.ndarray) and not weights.all() and not hasattr(tables[0], "map_blocks"):
        tables, weights = [take_rows(tables[0], np.flatnonzero(weights))], weights[weights > 0]
    of_block = functools.partial(_of_block, exact=exact_dtype(tables), level_counts=level_counts or {})
    tallies = {at: np.zeros(count) for at, count in (level_counts or {}).items()}
    parts = [np.zeros((3, tables[0].shape[1]), np.longdouble)]
    for *moments, more in map_blocks(of_block, tables, weights):
        parts.append(np.array(moments))
        for at, tally in more.items():
            tallies[at] += tally
    sizes, means, deviations = np.stack(parts, axis=2)
    totals, means, between = _moments(means, sizes.astype(np.float64))
    largest = np.maximum(deviations.max(axis=1), np.finfo(np.float64).smallest_normal)
    within = largest * np.sqrt(
        (sizes * (deviations / largest[:, None]) ** 2).sum(axis=1) / np.where(totals > 0, totals, 1)
    )
    deviations = np.hypot(between, within).astype(np.float64)
    if not np.isfinite(deviations).all():
        raise ValueError(f"column {np.isfinite(deviations).argmin()} spans more than a float64 can hold; rescale it")
    return Statistics(totals, means, deviations, tallies)


def quantiles(cells: Array, weights: Array, shares: Sequence[float]) -> Array:
    """NumPy's default ones, as if the lightest cell stood once and each other as many times as it is heavier."""
    if weights.min() == weights.max():
        return np.quantile(cells, shares)
    order = np.argsort(cells)
    ends = weights[order].cumsum()
    # The first and the last place that each cell's repeats take up.
    places = np.maximum.accumulate(np.column_stack([ends - weights[order], ends - weights.min()]).ravel())
    return np.interp(np.multiply(shares, places[-1]), places, cells[order].repeat(2))


def quartile_spread(cells: Array, weights: Array) -> tuple[float, float]:
    """The median and the interquartile range of one column, or zeros if it has no cell."""
    if not (counted := (weights > 0) & ~np.isnan(cells)).any():
        return 0, 0
    low, median, high = quantiles(cells[counted].astype(np.float64), weights[counted], [0.25, 0.5, 0.75])
    return median, high - low
