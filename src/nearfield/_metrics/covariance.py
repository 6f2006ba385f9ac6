"""Estimating a covariance, and factoring it or its inverse into a whitening matrix."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nearfield._engine.blocks import row_blocks
from nearfield._engine.measure import Array, Table
from nearfield._inputs.numbers import exact_dtype
from nearfield._inputs.tables import dense

_EPSILON = float(np.finfo(np.float64).eps)


class Moments(NamedTuple):
    mean: Array
    deviation: Array
    correlation: Array | None


def complete_rows(tables: Sequence[Table]) -> Array:
    """Weights for the pooled rows: 1 where every cell is finite, and else 0."""
    blocks = (dense(table[rows]) for table in tables for rows in row_blocks(table.shape[0], 0, 8 * table.shape[1]))
    return np.concatenate([np.empty(0), *(np.isfinite(block).all(axis=1) for block in blocks)])


@np.errstate(over="ignore", invalid="ignore")
def moments(tables: Sequence[Table], weights: Array | None = None, *, correlated: bool = True) -> Moments:
    """Two passes over the pooled rows, a block at a time, on columns scaled so that no square leaves the range.

    With weights the divisor is 1 - sum(share^2), which is NumPy's for `aweights` and gives ddof=1 for equal ones.
    """
    count, columns = sum(table.shape[0] for table in tables), tables[0].shape[1]
    shares = np.full(count, 1 / count) if weights is None else weights / weights.max() / (weights / weights.max()).sum()

    exact = exact_dtype(tables)

    def blocks() -> Iterator[tuple[Array, Array]]:
        offset = 0
        for table in tables:
            for rows in row_blocks(table.shape[0], 0, 8 * columns):
                share = shares[offset + rows.start : offset + rows.stop]
                yield dense(table[rows])[share > 0].astype(exact), share[share > 0]
            offset += table.shape[0]

    # Measured from a record, a constant column is exactly 0.
    origin = next(block[0] for block, _ in blocks() if len(block))
    shift, reach = np.zeros(columns), np.zeros(columns)
    for block, share in blocks():
        block = (block - origin).astype(np.float64, copy=False)
        shift += share @ block
        reach = np.maximum(reach, np.abs(block).max(axis=0, initial=0))
    reach[reach == 0] = 1
    products = np.zeros((columns, columns) if correlated else columns)
    for block, share in blocks():
        scaled = ((block - origin).astype(np.float64, copy=False) - shift) / reach * np.sqrt(share)[:, None]
        products += scaled.T @ scaled if correlated else np.einsum("ij,ij->j", scaled, scaled)
    spread = np.sqrt(np.diag(products) if correlated else products)
    deviation = spread * reach / np.sqrt(shares @ (1 - shares))
    if not np.isfinite(deviation).all():
        raise ValueError(f"column {np.isfinite(deviation).argmin()} spans more than a float64 can hold; rescale it")
    spread[spread == 0] = 1
    return Moments(
        (origin + shift).astype(np.float64), deviation, products / np.outer(spread, spread) if correlated else None
    )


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
