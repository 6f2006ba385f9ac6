"""Estimating a covariance, and factoring it or its inverse into a whitening matrix."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from nearfield._inputs.numbers import exact_dtype, map_blocks
from nearfield._inputs.tables import dense
from nearfield._runtime.memory import require_room
from nearfield._types import Array, Table

_EPSILON = float(np.finfo(np.float64).eps)
_SQUARES_HELD = 6  # matrices of columns x columns, at the peak of an eigendecomposition


class Moments(NamedTuple):
    records: int
    """How many counted. With fewer than 2 there is no deviation, and it is 1."""
    mean: Array
    deviation: Array
    correlation: Array | None


def _counted(block: Any, weights: Array | None, exact: Any) -> tuple[Array, Array]:
    cells, weights = dense(block), np.ones(block.shape[0]) if weights is None else weights
    is_counted = np.isfinite(cells).all(axis=1) & (weights > 0)
    return np.asarray(cells[is_counted], exact, order="C"), weights[is_counted]


def _tally(block: Any, weights: Array | None, exact: Any) -> tuple[Array, int, float]:
    cells, weights = _counted(block, weights, exact)
    return cells[:1].copy(), len(cells), float(weights.max(initial=0))


@np.errstate(all="ignore")
def _offsets(block: Any, weights: Array | None, exact: Any, origin: Array, unit: float) -> tuple[Array, Array, float]:
    cells, weights = _counted(block, weights, exact)
    offsets, weights = (cells - origin).astype(np.float64), weights / unit
    return np.einsum("i,ij->j", weights, offsets), np.abs(offsets).max(axis=0, initial=0), float(weights.sum())


@np.errstate(all="ignore")
def _products(
    block: Any, weights: Array | None, exact: Any, about: Any, total: float, correlated: bool
) -> tuple[Array, float]:
    (cells, weights), (origin, shift, reach) = _counted(block, weights, exact), about
    shares = weights / total
    scaled = ((cells - origin).astype(np.float64) - shift) / reach * np.sqrt(shares)[:, None]
    return scaled.T @ scaled if correlated else np.einsum("ij,ij->j", scaled, scaled), float(
        (shares * (1 - shares)).sum()
    )


def require_room_for_covariance(columns: int) -> None:
    what = f"the covariances of {columns:,} columns, and their factors,"
    require_room(_SQUARES_HELD * 8 * columns**2, what, "Use fewer columns, or metric='seuclidean'.")


@np.errstate(all="ignore")
def moments(tables: Sequence[Table], weights: Any = None, *, correlated: bool = True) -> Moments:
    """Of the pooled rows that are complete, a block at a time, on columns scaled so that no square leaves the range.

    With weights the divisor is 1 - sum(share^2), which is NumPy's for `aweights` and gives ddof=1 for equal ones.
    """
    columns, exact = tables[0].shape[1], exact_dtype(tables)

    def over(function: Any, **settings: Any) -> Iterator[Any]:
        return map_blocks(functools.partial(function, exact=exact, **settings), tables, weights)

    firsts, counts, heaviest = zip((np.empty((0, columns), exact), 0, 0.0), *over(_tally), strict=True)
    origin, unit = np.vstack([*firsts, np.zeros((1, columns), exact)])[0], max(heaviest)  # so a constant column is 0
    if sum(counts) < 2:
        return Moments(sum(counts), origin.astype(np.float64), np.ones(columns), None)
    sums, reaches, totals = zip(*over(_offsets, origin=origin, unit=unit), strict=True)
    shift, reach = np.sum(sums, axis=0) / sum(totals), np.max(reaches, axis=0)
    reach[reach == 0] = 1
    require_room_for_covariance(columns if correlated else 0)
    products, divisor = np.zeros((columns,) * (1 + correlated)), 0.0
    for more, more_divisor in over(
        _products, about=(origin, shift, reach), total=sum(totals) * unit, correlated=correlated
    ):
        products, divisor = products + more, divisor + more_divisor
    spread = np.sqrt(np.diag(products) if correlated else products)
    deviation = spread * reach / np.sqrt(divisor)
    if not np.isfinite(deviation).all():
        raise ValueError(f"column {np.isfinite(deviation).argmin()} spans more than a float64 can hold; rescale it")
    spread[spread == 0] = 1
    correlation = products / np.outer(spread, spread) if correlated else None
    return Moments(sum(counts), (origin + shift).astype(np.float64), deviation, correlation)


def whitener_of_covariance(deviation: Array, correlation: Array, remedy: str) -> Array:
    """W with W' W = inverse covariance. Working on correlations tells singular from merely badly scaled."""
    if not deviation.all():
        raise ValueError(f"the covariance is singular: column {np.argmin(deviation)} is constant. Drop that column.")
    values, vectors = np.linalg.eigh(correlation)
    noise = 16 * len(values) * _EPSILON * values[-1]
    if values[0] < -np.sqrt(noise):
        raise ValueError("the covariance must be positive definite, but has a negative eigenvalue")
    if values[0] <= noise:
        raise ValueError(
            f"the covariance is singular: some columns are linear combinations of others. Drop them, or {remedy}."
        )
    return np.ascontiguousarray((vectors / np.sqrt(values)).T / deviation)


def whitener_of_inverse(inverse: Array, epsilon: float = _EPSILON) -> Array:
    """W with W' W = the symmetric part of `inverse`, which may be semidefinite up to rounding at `epsilon`."""
    require_room_for_covariance(len(inverse))
    inverse = inverse / 2 + inverse.T / 2
    try:
        return np.ascontiguousarray(np.linalg.cholesky(inverse).T)
    except np.linalg.LinAlgError:
        pass
    diagonal = np.diag(inverse)
    floor, slack = len(inverse) * epsilon * diagonal.max(), np.sqrt(epsilon)
    # A unit diagonal keeps small directions accurate. But it would magnify the noise that a pseudo-inverse
    # leaves for a constant column, so a second try drops such columns.
    is_noise = (np.abs(diagonal) <= floor) & (np.abs(inverse).max(axis=1) <= slack * diagonal.max())
    for kept in (np.ones_like(is_noise), ~is_noise):
        if (diagonal[kept] > 0).all():
            scale, whitener = np.sqrt(diagonal[kept]), np.zeros_like(inverse)
            values, vectors = np.linalg.eigh(inverse[np.ix_(kept, kept)] / scale / scale[:, None])
            if (values >= -slack * values.max(initial=0)).all():
                values[values < len(values) * _EPSILON * values.max(initial=0)] = 0
                whitener[: len(values), kept] = (vectors * np.sqrt(values)).T * scale
                return whitener
    raise ValueError("VI must be positive semidefinite, as an inverse covariance is, but has a negative eigenvalue")
