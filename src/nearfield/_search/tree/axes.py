"""The directions in which rows vary most. They decide only how much a tree skips, so a rough estimate serves."""

from typing import Any

import numpy as np

from nearfield._engine.formula import DotProduct
from nearfield._engine.tiled import Tiled
from nearfield._runtime.once import imported
from nearfield._types import Array

_GAIN = 10  # how much less of the variance half the axes must leave than half the columns do


def _centered(offsets: Array) -> Array:
    """With far rows pulled in, so that a few cannot set the axes."""
    sizes = np.abs(offsets).max(axis=1, keepdims=True)
    offsets = offsets / np.maximum(sizes, max(np.sort(sizes[:, 0])[len(sizes) * 9 // 10], 1e-300))
    return offsets - offsets.mean(axis=0)


def _products(a: Array, b: Array) -> Array:
    """`a @ b.T` on this thread. BLAS would wake its own, which spin on our cores for longer than some jobs last."""
    tiled = Tiled(DotProduct(), a.dtype, a.shape[1])
    return tiled.block(tiled.rows(a), tiled.rows(b, packed=True))[0]


def _eigh(matrix: Array) -> Any:
    """NumPy's method would wake them too."""
    return imported("scipy.linalg").eigh(matrix, driver="ev")


def _orthonormal(rows: Array) -> Array:
    """A basis for the directions that these rows clearly span. The second turn removes the rounding of the first."""
    rows = rows / np.maximum(np.abs(rows).max(axis=1, keepdims=True), 1e-300)
    for _ in range(2):
        squares, turns = _eigh(_products(rows, rows))
        is_clear = squares > 1e-9 * squares.max(initial=0)
        rows = _products((turns[:, is_clear] / np.sqrt(squares[is_clear])).T, rows.T)
    return rows


def _by_variance(basis: Array, rows: Array) -> Array:
    turned = _products(basis, rows)
    return _products(_eigh(_products(turned, turned))[1].T[::-1], basis.T)


def principal_axes(offsets: Array, count: int) -> Array:
    """So many rows, by falling variance, from a sample that has more. They are orthonormal, but the last may be 0."""
    rows = _centered(offsets)
    basis = np.eye(rows.shape[1])
    if rows.shape[1] > count + 1:  # one step of subspace iteration, from some of the rows themselves
        basis = _by_variance(_orthonormal(rows[:: len(rows) // count][:count]), rows)
        basis = _orthonormal(_products(_products(basis, rows), rows.T))
    axes = _by_variance(basis, rows)[:count]
    return np.pad(axes, ((0, count - len(axes)), (0, 0)))


def lies_aslant(offsets: Array) -> bool:
    """Whether boxes along the axes would be much thinner than boxes along the columns."""
    products = _products(columns := _centered(offsets).T, columns)
    half = len(products) // 2
    return bool(_GAIN * _eigh(products)[0][:half].sum() < np.sort(products.diagonal())[:half].sum())
