"""Objectives are fractions, so that starts can be compared even where a float would overflow or underflow."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from nearfield._engine.measure import Measure
from nearfield._inputs.tables import is_sparse
from nearfield._runtime.blocks import row_blocks
from nearfield._types import Array, Table

_INFINITE = Fraction(2) ** 4000  # beyond any sum of finite costs


def _scaled(values: Array) -> tuple[Array, int]:
    """The values over the power of two that brings them within 1, and its exponent."""
    exponent = math.frexp(max(values.max(initial=0), -values.min(initial=0)))[1]
    exponent = max(exponent, -1000)  # so that its inverse is finite
    return np.multiply(values, 2.0**-exponent, dtype=np.float64), exponent


@np.errstate(under="ignore")
def total_cost(distances: Array, weights: Array, squares: bool = False) -> Fraction:
    """The weighted sum of the distances, or of their squares. A record of weight 0 may be at any distance."""
    (costs, unit), (weights, weight_unit) = _scaled(np.where(weights > 0, distances, 0)), _scaled(weights)
    with np.errstate(over="ignore", invalid="ignore"):
        total = float((costs * costs * weights if squares else costs * weights).sum())
    return Fraction(total) * Fraction(2) ** (unit * (1 + squares) + weight_unit) if total < math.inf else _INFINITE


def as_float(objective: Fraction) -> float:
    try:
        return float(objective)
    except OverflowError:
        return math.inf


def present_shares(table: Table, measure: Measure, rows: slice) -> Any:
    """What to weigh these records' costs by.

    A metric that skips missing cells scales the rest up to all columns. The objective undoes that: it sums over
    the cells present, which is what their plain mean, median or mode minimises.
    """
    if not measure.skips_missing or is_sparse(table):
        return 1
    shares = np.empty(rows.stop - rows.start)
    for block in row_blocks(len(shares), 0, 8 * table.shape[1]):
        cells = table[rows.start + block.start : rows.start + block.stop]
        shares[block] = np.average(~np.isnan(cells), axis=1, weights=measure.geometry.column_weights)
    return shares
