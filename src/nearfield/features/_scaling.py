"""Learning and applying a shift and a scale for each column."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearfield._engine.measure import Array, Table
from nearfield._engine.preparation import Preparation, preparer
from nearfield._engine.staging import Pointer, along_row
from nearfield._engine.symbolic import Value
from nearfield._inputs.numbers import FLOAT64, Lazy, working_dtype
from nearfield._inputs.tables import dense, is_sparse


def _standard(cells: Array, weights: Array) -> tuple[Any, Any]:
    shares, offsets = weights / weights.sum(), cells - cells[0]  # so a constant column is exactly 0
    shift = (shares * offsets).sum()
    reach = np.abs(offsets).max() or 1
    return cells[0] + shift, reach * np.sqrt((shares * ((offsets - shift) / reach) ** 2).sum())


def _robust(cells: Array, weights: Array) -> tuple[Any, Any]:
    """Each cell stands at the middle of its weight, which for equal weights gives NumPy's default quantiles."""
    order = np.lexsort((weights, cells))
    middles = weights[order].cumsum() - weights[order] / 2
    low, median, high = np.interp(np.linspace(middles[0], middles[-1], 5)[1:4], middles, cells[order])
    return median, high - low


def learn_scaling(table: Table, weights: Array, kind: str) -> tuple[Array, Array]:
    """From the cells that are present and have weight. A column with no spread keeps its unit."""
    weights, columns = weights / weights.max(), table.shape[1]
    shift, scale = np.zeros(columns), np.ones(columns)
    if is_sparse(table):  # a shift would fill it
        if kind == "robust":
            raise ValueError("scale='robust' needs dense X: the quartiles of a sparse column are nearly always 0")
        from sklearn.utils.sparsefuncs import mean_variance_axis

        scale = np.sqrt(mean_variance_axis(table.astype(np.float64), 0, weights)[1])
    else:
        whole = table[:]
        for at in range(columns):
            cells = whole[:, at].astype(np.float64)
            counted = (weights > 0) & ~np.isnan(cells)
            if counted.any():
                shift[at], scale[at] = (_robust if kind == "robust" else _standard)(cells[counted], weights[counted])
    return shift, np.where(scale > 0, scale, 1)


@dataclass(frozen=True, kw_only=True)
class _Scaling(Preparation):
    def readable(self, block: Array, dtype: np.dtype[Any]) -> Array:
        return super().readable(block, dtype if block.dtype == dtype else FLOAT64)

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
        self._scale = preparer(_Scaling(), table.shape[1], self.dtype, np.concatenate([shift, scale]))

    def __getitem__(self, rows: Any) -> Array:
        return self._scale(dense(self.table[rows]))


def scaled(table: Table, shift: Array, scale: Array) -> Table:
    """A table whose blocks come scaled."""
    if not is_sparse(table) or shift.any():
        return _Scaled(table, shift, scale)
    rows = table.astype(working_dtype(table, table, None))
    rows.data /= scale[rows.indices]
    return rows
