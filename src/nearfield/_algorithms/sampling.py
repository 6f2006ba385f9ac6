"""A weighted sample that stands for all the records in a clustering, small far groups included.

Records are drawn by their sensitivity (Feldman and Langberg, 2011), with priority sampling (Duffield, Lund and
Thorup, 2007), which gives an exact size and unbiased weights.
"""

import numpy as np

from nearfield._algorithms.records import Records
from nearfield._algorithms.seeding import costs_of, plus_plus, unit_of
from nearfield._types import Array


def importances(records: Records, clusters: int, squared: bool, random: np.random.RandomState) -> Array:
    """How much each record can matter, judged by a rough clustering around k-means++ picks.

    It is the record's share of the cost, plus its share of its own cluster's weight over the number of clusters. So a
    far group is seen whether it was picked or not. The picks themselves are infinitely important.
    """
    picks, weights = plus_plus(records, clusters, squared, random), records.relative_weights()
    (labels,), (distances,) = records.nearest(records.take(picks))
    distances = np.clip(distances, 0, np.finfo(distances.dtype).max)  # an undefined pair is the farthest
    costs, least = costs_of(distances, unit_of(distances), squared) * weights, np.finfo(np.float64).tiny
    shares = (
        costs / max(costs.sum(), least) + weights / np.maximum(np.bincount(labels, weights), least)[labels] / clusters
    )
    shares[picks] = np.inf
    return np.maximum(shares, least)


def priority_sample(importance: Array, size: int, random: np.random.RandomState) -> tuple[Array, Array]:
    """`size` rows in order, and for each the inverse of its chance, to multiply its weight by.

    Those of infinite importance are always drawn, even if they are more than `size`.
    """
    size = max(size, int(np.isinf(importance).sum()))
    # The threshold is the highest priority that is left out: the appended 0 if every row is drawn.
    priorities = np.append(importance / (1 - random.uniform(size=len(importance))), 0)
    order = np.argpartition(-priorities, size)
    rows, threshold = np.sort(order[:size]), priorities[order[size]]
    return rows, np.maximum(threshold / importance[rows], 1)
