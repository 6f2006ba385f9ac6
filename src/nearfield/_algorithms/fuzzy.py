"""Fuzzy c-means (Bezdek, 1981): centres are means weighted by membership to the power m."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nearfield._algorithms.centers import CenterFinder
from nearfield._algorithms.lloyd import Fit
from nearfield._algorithms.short_fits import soft_iterations
from nearfield._engine.measure import Measure
from nearfield._reductions.weights import weigh
from nearfield._runtime import threads
from nearfield._runtime.blocks import row_blocks
from nearfield._types import Array

_MERGED = 0.25


def membership_power(measure: Measure, m: float) -> float:
    """Memberships go by cost^(-1 / (m - 1)), and the cost is the distance or its square."""
    return (2 if measure.geometry.squares else 1) / (m - 1)


def fuzzy_means(
    finder: CenterFinder,
    centers: Array,
    m: float,
    on_zero: str,
    max_iter: int,
    tol: float,
    on_step: Callable[[int], Any],
) -> Fit:
    records, measure, means = finder.records, finder.measure, finder.means
    q, blocks = membership_power(measure, m), records.blocks(4 * len(centers), len(centers) * measure.dtype.itemsize)

    def shares_of(block: slice) -> tuple[Array, Array]:
        distances, _ = measure.block(records.rows(block), rows)
        shares = np.empty_like(distances)
        if weigh(q, on_zero, distances, shares):
            row = int(np.isnan(shares[:, 0]).argmax())
            if (distances[row] == 0).any():
                raise ValueError(f"row {block.start + row} of X is at zero distance from a centre, and on_zero='raise'")
            raise records.undefined(block.start + row)
        return distances, shares

    @np.errstate(all="ignore")
    def log_shares_of(block: slice) -> Array:
        """log u = log (the greatest u) + q (log (the least d) - log d), which cannot underflow."""
        lengths, shares = (np.log(each, dtype=np.float64) for each in shares_of(block))
        least = lengths.min(axis=1, keepdims=True)
        return np.where(least > -np.inf, shares.max(axis=1, keepdims=True) + q * (least - lengths), shares)

    def summed(shares: Callable[[slice], Array]) -> Array:
        return threads.total(lambda block: means.soft_partial(block, shares(block), m, origins), blocks)

    def rescaled_sums() -> Array:
        """A mean is the same whatever its weights' scale, so each cluster's greatest share can be brought to 1."""
        greatest = np.nan_to_num(np.max(records.run(lambda block: log_shares_of(block).max(axis=0), blocks), axis=0))
        with np.errstate(under="ignore"):
            return summed(lambda block: np.exp(log_shares_of(block) - greatest).astype(measure.dtype))

    centers, iteration, has_ended = soft_iterations(finder, centers, max_iter, tol, q, on_zero, m)
    on_step(iteration)
    while not has_ended and iteration < max_iter:
        rows, origins = measure.rows(centers), means.origins(centers)
        sums = summed(lambda block: shares_of(block)[1])
        if (means.weights_in(sums) <= means.least_soft_weight).any():
            sums = rescaled_sums()
        old, centers = centers, means.centers(sums, None, centers)
        on_step(1)
        iteration, has_ended = iteration + 1, finder.have_settled(finder.shifts(old, centers), tol)

    # sum_k u_k^m cost_k = least cost * (its u)^(m - 1)
    rows, ((labels,), (distances,)) = measure.rows(centers), records.nearest(centers)
    largest = np.concatenate(
        records.run(lambda block: shares_of(block)[1][np.arange(block.stop - block.start), labels[block]], blocks)
    ).astype(np.float64)
    return Fit(centers, labels, finder.objective(slice(0, records.count), distances, largest ** (m - 1)), iteration)


def has_collapsed(finder: CenterFinder, fit: Fit) -> bool:
    """Whether two centres lie far closer together than the means of the records nearest to each."""
    if len(fit.centers) == 1:
        return False
    if not np.bincount(fit.labels, finder.records.weights, len(fit.centers)).all():
        return True
    measure, hard = finder.measure.for_dense, finder.of_labels(fit.labels, fit.centers)
    both, least = (measure.rows(fit.centers), measure.rows(hard)), _MERGED ** (1 if measure.geometry.squares else 2)

    def has_merged(block: slice) -> bool:
        soft_apart, hard_apart = (measure.block(rows[block], rows)[0] for rows in both)
        return bool((soft_apart < hard_apart * least).any())

    return any(map(has_merged, row_blocks(len(hard), 0, len(hard) * measure.dtype.itemsize)))
