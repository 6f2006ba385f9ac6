"""What sets a cluster apart from the whole table, and which of its records are typical.

A column's *strength* is the greatest difference that one plain statement shows, such as "at most 40", "is north" or
"is missing", between its share of the cluster and its share of the table. For numbers that is Kolmogorov's distance,
which neither units nor long tails affect.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nearfield._algorithms.records import Records
from nearfield._types import Array

_QUARTILES = np.array([0.25, 0.5, 0.75])
_MOST_LEVELS, _FAINT = 3, 0.2
_CANDIDATES, _FELLOWS = 2000, 250


class Contrast(NamedTuple):
    """One column in one cluster. Cells are named by a row that holds them."""

    strength: float
    """Negative if the cluster's numbers are lower, or if it lacks a level."""
    missing: float
    quartiles: Sequence[int] = ()
    levels: Sequence[tuple[int, float, float]] = ()
    """Those that differ most, from the most common here: a row, the share here, and the share of the table."""


class _Spread(NamedTuple):
    rows: Array
    """Those with a cell, in its order."""
    cells: Array
    below: Array
    """The share of the weight that lies before each, and then of all that have a cell."""
    missing: float

    @classmethod
    def of(cls, rows: Array, cells: Array, weights: Array) -> "_Spread":
        own, shares = cells[rows], weights[rows] / weights[rows].sum()
        count = np.count_nonzero(own == own)
        return cls(rows[:count], own[:count], np.append(0, shares[:count].cumsum()), float(shares[count:].sum()))

    def quartiles(self) -> list[int]:
        """Real cells: the first that brings the share to a quarter, a half and three quarters."""
        places = self.below[1:].searchsorted(_QUARTILES * self.below[-1] * (1 - 1e-12))
        return self.rows[places].tolist() if len(self.rows) else []

    def runs(self) -> tuple[Array, Array]:
        """Where each distinct value starts and stops."""
        edges = np.flatnonzero(np.concatenate([[True], self.cells[1:] != self.cells[:-1], [True]]))
        return (edges[:-1], edges[1:]) if len(self.cells) else (edges[:0], edges[:0])


def _strongest(*gaps: Array | float) -> float:
    every = np.hstack(gaps)
    return float(every[np.abs(every).argmax()])


def contrasts(cells: Array, has_levels: bool, codes: Array, weights: Array) -> Iterator[Contrast]:
    """The whole table's, and then each cluster's. `codes` number the clusters from 0, and every record has weight."""
    order = cells.argsort()
    whole = _Spread.of(order, cells, weights)
    starts, stops = whole.runs()
    values, before, upto = whole.cells[starts], whole.below[starts], whole.below[stops]
    overall, has_levels = upto - before, has_levels or len(starts) <= 2
    common = (-overall).argsort(kind="stable")
    top = [(int(whole.rows[starts[at]]), float(overall[at]), float(overall[at])) for at in common[:_MOST_LEVELS]]
    yield Contrast(0, whole.missing, *(((), top) if has_levels else (whole.quartiles(),)))

    by_cluster = order[codes[order].argsort(kind="stable")]
    for rows in np.split(by_cluster, np.bincount(codes).cumsum()[:-1]):
        own = _Spread.of(rows, cells, weights)
        first, last = own.runs()
        places, gap_missing = values.searchsorted(own.cells[first]), own.missing - whole.missing
        if not has_levels:
            # "At most v" leaves missing cells out on both sides.
            here, there = own.below[-1] or 1, whole.below[-1] or 1
            gaps = upto[places] / there - own.below[last] / here, before[places] / there - own.below[first] / here
            yield Contrast(
                _strongest(*(gap * own.below[-1] for gap in gaps), gap_missing), own.missing, own.quartiles()
            )
            continue
        # Of the levels that the cluster lacks, only the most common can matter.
        rivals = common[: len(places) + 1]
        places = np.append(places, rivals[~np.isin(rivals, places)][:1])
        shares = np.append(own.below[last] - own.below[first], 0)[: len(places)]
        gaps = shares - overall[places]
        chosen = np.lexsort((-gaps, -np.abs(gaps).round(12)))[:_MOST_LEVELS]
        chosen = chosen[np.abs(gaps[chosen]) >= _FAINT * np.abs(gaps).max(initial=0)]
        levels = [(int(whole.rows[starts[places[at]]]), float(shares[at]), float(overall[places[at]])) for at in chosen]
        yield Contrast(
            _strongest(gaps[chosen[:1]], gap_missing), own.missing, (), sorted(levels, key=lambda level: -level[1])
        )


def typical_rows(records: Records, rows: Array, gaps: Array, count: int) -> Array:
    """Up to `count` of these rows that lie nearest to the rest on average, and no two equal. Samples stand for many.

    `gaps` counts each record's missing cells. One with fewer than most is preferred, as a gap can only seem central.
    """
    random, weights = np.random.default_rng(0), records.weights[rows]
    fellows = rows if len(rows) <= _FELLOWS else random.choice(rows, _FELLOWS, p=weights / weights.sum())
    rows = rows[gaps[rows] <= np.median(gaps[rows])]
    rows = rows if len(rows) <= _CANDIDATES else np.sort(random.choice(rows, _CANDIDATES, replace=False))
    measure, own = records.measure, records.take(rows)
    distances, _ = measure.block(candidates := measure.rows(own[:]), measure.rows(records.take(fellows)[:]))
    means = np.ma.average(
        np.ma.masked_invalid(distances), axis=1, weights=weights if len(weights) <= _FELLOWS else None
    )
    left, chosen = np.ma.filled(means, np.inf).argsort(kind="stable"), list[int]()
    while len(left) and len(chosen) < count:
        chosen.append(left[0])
        left = left[1:][measure.block(measure.rows(own[left[0] : left[0] + 1]), candidates)[0][0, left[1:]] != 0]
    return rows[chosen]
