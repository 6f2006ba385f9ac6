"""HDBSCAN's clusters (Campello, Moulavi and Sander, 2013), from a linkage matrix of mutual reachability.

Going down the tree, a cluster sheds the branches that are too small, until it splits into two that are not. One over a
height is a *density*. A cluster's stability is the sum, over its records, of the range of density for which each stays.
"""

import functools
from typing import NamedTuple

import numpy as np
from numba import types

from nearfield._runtime.compiler import Kernel, Native, array_type, kernel
from nearfield._types import Array

NOISE = -1
_ROOT = 0


class Condensed(NamedTuple):
    """The clusters, each after its parent, with the root first; and where each record leaves the last of them."""

    parents: Array
    sizes: Array
    births: Array
    """The height at which each splits from its parent."""
    homes: Array
    """For each record, the last cluster that it is in."""
    exits: Array
    """And the height at which it leaves."""


def _condense(
    matrix: Native, least: int, parents: Native, sizes: Native, births: Native, homes: Native, exits: Native
) -> int:
    """`homes` and `exits` cover all the nodes. An exit is negative for a node that is still a cluster."""
    count, clusters = len(matrix) + 1, 1
    for merge in range(count - 2, -1, -1):
        home, height, has_left = homes[count + merge], matrix[merge, 2], exits[count + merge] >= 0
        a, b = int(matrix[merge, 0]), int(matrix[merge, 1])
        size_a, size_b = matrix[a - count, 3] if a >= count else 1, matrix[b - count, 3] if b >= count else 1
        for child, size in ((a, size_a), (b, size_b)):
            homes[child], exits[child] = home, exits[count + merge] if has_left else height if size < least else -1
            if min(size_a, size_b) >= least and height > 0:  # equal records never split
                parents[clusters], sizes[clusters], births[clusters], homes[child] = home, size, height, clusters
                clusters += 1
    return clusters


def _excess_of_mass(parents: Native, stabilities: Native, may_stand: Native, below: Native, is_chosen: Native) -> None:
    """Choose each cluster that is at least as stable as the best choice below it."""
    for cluster in range(len(parents) - 1, -1, -1):
        is_chosen[cluster] = may_stand[cluster] and stabilities[cluster] >= below[cluster]
        below[parents[cluster]] += stabilities[cluster] if is_chosen[cluster] else below[cluster]


def _owners(parents: Native, is_chosen: Native, owners: Native) -> None:
    """The highest chosen cluster at or above each."""
    for cluster in range(len(parents)):
        above = owners[parents[cluster]]
        owners[cluster] = cluster if above == NOISE and is_chosen[cluster] else above


@functools.cache
def _kernels() -> tuple[Kernel, Kernel, Kernel]:
    numbers, reals, marks = (array_type(kind, 1, writable=True) for kind in (np.intp, np.float64, np.bool_))
    return (
        kernel(_condense, (array_type(np.float64), types.intp, numbers, reals, reals, numbers, reals)),
        kernel(_excess_of_mass, (numbers, reals, marks, reals, marks)),
        kernel(_owners, (numbers, marks, numbers)),
    )


def condensed(matrix: Array, min_cluster_size: int) -> Condensed:
    count, most = len(matrix) + 1, 2 * (len(matrix) + 1) // min_cluster_size + 1
    clusters = np.full(most, _ROOT, np.intp), np.full(most, float(count)), np.full(most, np.inf)
    nodes = np.full(2 * count - 1, _ROOT, np.intp), np.full(2 * count - 1, -1.0)
    found = _kernels()[0](matrix, min_cluster_size, *clusters, *nodes)
    return Condensed(*(each[:found] for each in clusters), *(each[:count].copy() for each in nodes))


def _stabilities(tree: Condensed) -> Array:
    parents, sizes, births, homes, exits = tree
    unit = exits.max(initial=0, where=exits < np.inf) or 1  # keeps the densities in range
    born = unit / births
    shed = np.bincount(homes, unit / exits - born[homes], len(parents))
    return shed + np.bincount(parents[1:], sizes[1:] * (born[1:] - born[parents[1:]]), len(parents))


def _highest(tree: Condensed, is_chosen: Array) -> Array:
    owners = np.full(len(is_chosen), NOISE, np.intp)
    _kernels()[2](tree.parents, is_chosen, owners)
    return owners


class Selection(NamedTuple):
    labels: Array
    """Clusters are numbered in the order of their first records."""
    ceilings: Array
    """For each cluster, the greatest height at which a record can join it."""
    cores: Array
    """And the height at which it ends: a record that stays so long is fully a member."""


@np.errstate(divide="ignore", over="ignore", invalid="ignore")
def select(tree: Condensed, by_leaves: bool, epsilon: float, most_size: float, may_be_one: bool) -> Selection:
    """The leaves, or else the most stable clusters. One that is born below `epsilon` gives way to its parent."""
    parents, numbers = tree.parents, np.arange(len(tree.parents))
    is_chosen, may_stand = np.bincount(parents[1:], minlength=len(parents)) == 0, (numbers != _ROOT) | may_be_one
    if not by_leaves:
        _kernels()[1](
            parents, _stabilities(tree), may_stand & (tree.sizes <= most_size), np.zeros(len(parents)), is_chosen
        )
    is_chosen &= may_stand
    if epsilon:
        is_chosen = _highest(tree, is_chosen) == numbers
        is_low = (tree.births < epsilon) & may_stand[parents]
        for cluster in numbers[is_low][::-1].tolist():
            is_chosen[parents[cluster]] |= is_chosen[cluster]
    owners, cores = _highest(tree, is_chosen)[tree.homes], np.full(len(parents), np.inf)
    np.minimum.at(cores, tree.homes, tree.exits)
    np.minimum.at(cores, parents[1:], tree.births[1:])
    # The root holds every record, so only those that stay long enough count as its members.
    ceilings = np.append(epsilon or cores[_ROOT], np.nextafter(tree.births[1:], 0))
    owners[(owners == _ROOT) & (tree.exits > ceilings[_ROOT])] = NOISE
    labels, chosen = in_order_of_appearance(owners)
    return Selection(labels, ceilings[chosen], cores[chosen])


def in_order_of_appearance(owners: Array) -> tuple[Array, Array]:
    """Labels from 0, with noise as it is; and the owner that each stands for."""
    firsts = np.full(owners.max() + 2, len(owners))  # the last place is that of noise
    np.minimum.at(firsts, owners, np.arange(len(owners)))
    chosen = firsts[:-1].argsort()[: np.count_nonzero(firsts[:-1] < len(owners))]
    labels = np.full(len(firsts), NOISE)
    labels[chosen] = np.arange(len(chosen))
    return labels[owners], chosen


@np.errstate(divide="ignore", invalid="ignore")
def strengths(labels: Array, heights: Array, cores: Array) -> Array:
    """The density at which each record joins its cluster, as a share of that at the cluster's core."""
    own = np.append(cores, 0)[labels]
    return np.where(labels == NOISE, 0, np.where(heights <= own, 1, own / heights))
