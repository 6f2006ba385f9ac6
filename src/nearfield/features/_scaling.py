"""Learning and applying a shift and a scale for each column."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearfield._codegen.control import Pointer, along_row
from nearfield._codegen.symbolic import Value
from nearfield._engine.preparation import Preparation, Preparer
from nearfield._inputs.numbers import Lazy, working_dtype
from nearfield._inputs.tables import dense, is_sparse
from nearfield._metrics.column_statistics import column_statistics, quartile_spread
from nearfield._runtime import threads
from nearfield._runtime.memory import require_room
from nearfield._types import Array, Table

_COLUMN_BYTES = 80  # ten sums and results, even for a column of a sparse table that holds nothing
_SAMPLE = 4096
_MOST_DRAG = 100  # typical distances from the median; a float32 shifted by more keeps under five digits of them


def _undragged(mean: float, cells: Array) -> float:
    """The median if far cells have dragged the mean so far from the rest that, shifted by it, they would merge."""
    if len(cells) > 2 * _SAMPLE:
        low, middle, high = np.quantile(cells[:: len(cells) // _SAMPLE], [0.25, 0.5, 0.75])
        if abs(mean - middle) < high - low:
            return mean
    median = np.quantile(cells, 0.5)
    apart = np.abs(cells[cells != median] - median)
    return (
        float(median)
        if len(apart) and abs(mean - median) / _MOST_DRAG > np.quantile(apart, 0.5, method="lower")
        else mean
    )


def _sparse_deviations(table: Table, weights: Array) -> Array:
    """The standard deviation of every column at once, with its absent cells as one cell of 0."""
    stored, weights, width = table[np.flatnonzero(weights)].tocoo(), weights[weights > 0], table.shape[1]
    columns, cells, own = stored.col, stored.data.astype(np.float64), weights[stored.row]
    is_full = np.bincount(columns, minlength=width) == len(weights)
    absent = np.where(is_full, 0, np.maximum(weights.sum() - np.bincount(columns, own, width), 0))
    columns, cells, own = (each[~np.isnan(cells)] for each in (columns, cells, own))
    origin, reach = np.zeros((2, width))
    origin[columns] = cells
    offsets = cells - (origin * is_full)[columns]
    np.maximum.at(reach, columns, np.abs(offsets))
    with np.errstate(invalid="ignore"):  # a column with no spread gives NaN
        offsets, total = offsets / reach[columns], np.bincount(columns, own, width) + absent
        mean = np.bincount(columns, own * offsets, width) / total
        squares = np.bincount(columns, own * (offsets - mean[columns]) ** 2, width) + absent * mean**2
        return reach * np.sqrt(squares / total)


@np.errstate(under="ignore")
def learn_scaling(table: Table, weights: Array, kind: str, any_shift: bool = False) -> tuple[Array, Array]:
    """From the cells that are present and have weight. A column with no spread keeps its unit.

    `any_shift` says that the metric gives the same distances whatever the shift.
    """
    weights, columns = weights / weights.max(), table.shape[1]
    require_room(
        _COLUMN_BYTES * columns, f"the statistics of {columns:,} columns", "Drop the empty ones, or use scale=None."
    )
    shift, scale = np.zeros(columns), np.ones(columns)
    if is_sparse(table):  # a shift would fill it
        if kind == "robust":
            raise ValueError("scale='robust' needs dense X: the quartiles of a sparse column are nearly always 0")
        scale = _sparse_deviations(table, weights)
    else:
        whole = table[:]
        if kind == "standard":
            _, means, scale, _ = column_statistics([whole], weights)
            shift = means.astype(np.float64)

        def settle(at: int) -> None:
            cells = np.ascontiguousarray(whole[:, at])
            if kind == "robust":
                shift[at], scale[at] = quartile_spread(cells, weights)
            elif (counted := (weights > 0) & ~np.isnan(cells)).any():
                shift[at] = _undragged(shift[at], cells[counted].astype(np.float64))

        if kind == "robust" or any_shift:
            threads.run(settle, range(columns), whole.shape[0] > _SAMPLE)
    return shift, np.where(scale > 0, scale, 1)


@dataclass(frozen=True, kw_only=True)
class _Scaling(Preparation):
    def emit(self, row: Pointer, columns: Value, parameters: Pointer, out: Pointer) -> None:
        def scale(at: Value, valid: Value | None) -> None:
            cells, shift, scale = (
                (start + at).load(row.register_lanes, valid) for start in (row, parameters, parameters + columns)
            )
            (out + at).store((cells.wide - shift) / scale, valid)

        along_row(columns, row.register_lanes, scale)


class _Scaled(Lazy):
    def __init__(self, table: Table, shift: Array, scale: Array) -> None:
        self.table, self.shape, self.dtype = table, table.shape, working_dtype(table, table, None)
        self._scale = Preparer(_Scaling(), table.shape[1], self.dtype, np.concatenate([shift, scale]))

    def __getitem__(self, rows: Any) -> Array:
        return self._scale(dense(self.table[rows]))


@np.errstate(under="ignore")
def scaled(table: Table, shift: Array, scale: Array) -> Table:
    """A table whose blocks come scaled."""
    if not is_sparse(table) or shift.any():
        return _Scaled(table, shift, scale)
    rows = table.astype(working_dtype(table, table, None))
    rows.data /= scale[rows.indices]
    return rows
