"""Silhouettes (Rousseeuw, 1987) from each record's sums of distances to each cluster."""

import itertools
from typing import Any

import numpy as np

from nearfield._engine.measure import Measure
from nearfield._engine.tiled import Tiled
from nearfield._reductions.sums import sums_reduction
from nearfield._runtime import threads
from nearfield._runtime.blocks import row_blocks
from nearfield._runtime.tuning import BLOCK_BYTES, FEWEST_ROWS, PANEL_BYTES, PATIENCE_NS, RESIDENT_BYTES
from nearfield._search.driver import Scope, Sweep, each_block
from nearfield._search.searched import Searched
from nearfield._types import Array, Table

_SEGMENT_ROWS = 256  # fixed, so that the order of summation does not depend on the threads


class Clusters:
    """Labels from 0, and weights. Records with a weight of 0 do not count, and every cluster has others."""

    def __init__(self, labels: Array, weights: Array) -> None:
        self.labels, self.weights = labels, weights
        self.totals = np.bincount(labels, weights)
        self.count = len(self.totals)
        # The weight of a record's fellows. The subtraction would cancel where the record is most of its cluster.
        dominates = weights > self.totals[labels] / 2
        rest = np.bincount(labels, weights * ~dominates)
        self.fellows = np.where(dominates, rest[labels], self.totals[labels] - weights)

    def from_row(self, first: int) -> dict[str, Array]:
        return {"labels": self.labels[first:], "weights": self.weights[first:]}

    def scores(self, sums: Array, block: slice) -> Array:
        """(b - a) / max(a, b), from the block's sums, which it overwrites. A singleton scores 0."""
        own, fellows = (self.labels[block], np.arange(sums.shape[1])), self.fellows[block]
        with np.errstate(invalid="ignore", divide="ignore"):
            inside = np.where(fellows > 0, sums[own] / fellows, 0)
            sums[own] = np.inf
            sums /= self.totals[:, None]
            outside = sums.min(axis=0)
            spread = np.maximum(inside, outside)
            return np.where((spread == 0) | ((fellows == 0) & ~np.isnan(outside)), 0, (outside - inside) / spread)


def silhouettes(records: Table, measure: Measure, clusters: Clusters) -> tuple[Array, int]:
    """Each record's score, and 1 if a distance may not have been finite. Unless ready, records are sorted by label."""
    count = records.shape[0]
    others = Searched(records, measure)
    rows, reduction = others.rows, sums_reduction(measure.dtype)
    if isinstance(measure, Tiled) and measure.formula.traits.squares_factor and clusters.count * 4 < count:
        return _from_means(rows, measure, clusters)
    has_large_clusters = clusters.count * FEWEST_ROWS <= count and clusters.count * count * 8 <= RESIDENT_BYTES
    if has_large_clusters and isinstance(measure, Tiled) and measure.symmetric:
        return _from_half_the_pairs(rows, measure, clusters)

    scores = np.empty(count)

    def score(block: Any, sweep: Sweep, is_whole: bool) -> int:
        sums, numbers = np.zeros((clusters.count, block.stop - block.start)), np.arange(block.start, block.stop)
        flag = sweep(reduction.job(**clusters.from_row(0), numbers=numbers, sums=sums, mirrored=np.empty(0)))
        scores[block] = clusters.scores(sums, block)
        return flag

    record_bytes = min(8 * clusters.count, BLOCK_BYTES // (PANEL_BYTES // 4))
    return scores, each_block(records, others, reduction, score, Scope(), record_bytes)


def _pieces(block: slice, size: int) -> list[slice]:
    return [slice(start, min(start + size, block.stop)) for start in range(block.start, block.stop, size)]


def _cluster_blocks(clusters: Clusters) -> list[slice]:
    return [slice(*edges) for edges in itertools.pairwise([0, *np.bincount(clusters.labels).cumsum().tolist()])]


def _from_half_the_pairs(rows: Array, measure: Tiled, clusters: Clusters) -> tuple[Array, int]:
    """Each segment of a cluster meets itself and the later rows, and hands those their share."""
    sums, flagged, reduction = np.zeros((clusters.count, len(rows))), 0, sums_reduction(measure.dtype)
    size = max(min(_SEGMENT_ROWS, int(PATIENCE_NS / (len(rows) * measure.pair_ns))), 1)
    segments = [piece for block in _cluster_blocks(clusters) for piece in _pieces(block, size)]

    def sweep(segment: slice) -> tuple[Array, int]:
        mirrored, numbers = np.zeros(len(rows) - segment.start), np.arange(segment.stop - segment.start)
        job = reduction.job(
            **clusters.from_row(segment.start), numbers=numbers, sums=sums[:, segment], mirrored=mirrored
        )
        return mirrored, measure.sweep(reduction, rows[segment], rows[segment.start :], job)

    for start in range(0, len(segments), threads.WAVE):
        wave = segments[start : start + threads.WAVE]
        for segment, (mirrored, flag) in zip(wave, threads.run(sweep, wave), strict=True):
            sums[clusters.labels[segment.start], segment.stop :] += mirrored[segment.stop - segment.start :]
            flagged |= flag
    return clusters.scores(sums, slice(None)), flagged


def _from_means(rows: Array, measure: Tiled, clusters: Clusters) -> tuple[Array, int]:
    """For squared distances, sum_j w_j d(x, x_j) = W d(x, mean) + sum_j w_j d(x_j, mean), so no pairs are needed.

    A mean is held as one of its records plus an offset, or its rounding would matter far from the origin.
    """
    in_two_parts, (count, columns) = measure.in_two_parts(), rows.shape
    means, spreads = np.empty((clusters.count, columns, 2)), np.empty(clusters.count)

    def as_parts(block: slice) -> Array:
        parts = np.zeros((block.stop - block.start, columns, 2))
        parts[..., 0] = rows[block]
        return parts.reshape(len(parts), -1)

    def describe(block: slice) -> None:
        label, pivot, weights = (
            clusters.labels[block.start],
            rows[block.start].astype(np.float64),
            clusters.weights[block],
        )
        with np.errstate(invalid="ignore", over="ignore"):
            offset = np.einsum("i,ij->j", weights / clusters.totals[label], rows[block] - pivot)
            means[label] = np.stack([pivot, offset], axis=1)
            own = np.empty((1, len(weights)))
            in_two_parts.fill(means[label].reshape(1, -1), as_parts(block), own)
            spreads[label] = (weights * own).sum()

    scores = np.empty(count)

    def score(block: slice) -> int:
        sums = np.empty((clusters.count, block.stop - block.start))
        flag = in_two_parts.fill(means.reshape(clusters.count, -1), as_parts(block), sums)
        with np.errstate(invalid="ignore", over="ignore"):
            scores[block] = clusters.scores(sums * clusters.totals[:, None] + spreads[:, None], block)
        return flag

    threads.run(describe, _cluster_blocks(clusters), parallel=count > 1000 * clusters.count)
    blocks = row_blocks(
        count, clusters.count * (in_two_parts.pair_ns + 4) + 2 * columns, 16 * (columns + clusters.count)
    )
    return scores, int(any(threads.run(score, blocks)))
