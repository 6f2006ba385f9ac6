"""BIRCH's tree of cluster features (Zhang, Ramakrishnan and Livny, 1996).

A feature is a weight, a mean and a sum of squared deviations, as in BETULA (Lang and Schubert, 2020). The
original sum of squares cancels far from the origin. The tree is a dict of plain arrays, so it pickles as it is.
"""

import functools
from typing import Any

import numpy as np
from numba import types

from nearfield._engine.lanes import data, staged, step
from nearfield._engine.measure import Array
from nearfield._engine.pairs import emit_pairs
from nearfield._inputs.numbers import FLOAT64
from nearfield._metrics.minkowski import SquaredEuclidean
from nearfield._runtime.compiler import Kernel, Native, array_type, helper, kernel

# A feature's row is its coordinates, the mean of the records as the user would see it, and then these two.
_WEIGHT, _SQUARES = -2, -1
# A node's row of links is its entries' children, and then these two. Node 0 is the first leaf.
_SIZE, _NEXT_LEAF = -2, -1
_ROOT, _NODES, _DEPTH = range(3)
_ROWS_PER_CALL = 1 << 14  # bounds the wait for Ctrl-C

_measure = staged(functools.partial(emit_pairs, SquaredEuclidean()), types.intp)


@helper
def _squares_to(feature: Native, entries: Native, count: int, columns: int, out: Native) -> None:
    _measure(data(feature), 0, data(entries), step(entries), count, columns, data(out), data(out))


@helper
def _copy(source: Native, target: Native) -> None:
    for at in range(len(source)):
        target[at] = source[at]


@helper
def _added_squares(entry: Native, feature: Native, apart: float) -> Native:
    return feature[_SQUARES] + apart * (entry[_WEIGHT] * feature[_WEIGHT] / (entry[_WEIGHT] + feature[_WEIGHT]))


@helper
def _absorb(entry: Native, feature: Native, apart: float) -> None:
    entry[_SQUARES] += _added_squares(entry, feature, apart)
    entry[_WEIGHT] += feature[_WEIGHT]
    share, own, theirs = feature[_WEIGHT] / entry[_WEIGHT], data(entry), data(feature)
    for at in range(len(entry) - 2):
        own[at] += (theirs[at] - own[at]) * share


@helper
def _split(features: Native, links: Native, node: int, sibling: int, columns: int, squares: Native) -> None:
    """The two entries farthest apart seed the halves. The second half moves to `sibling`."""
    entries, count = features[node], links[node, _SIZE]
    first, second, widest = 0, 1, -1.0
    for i in range(count):
        _squares_to(entries[i], entries, count, columns, squares[0])
        for j in range(i + 1, count):
            if squares[0, j] > widest:
                first, second, widest = i, j, squares[0, j]
    _squares_to(entries[first], entries, count, columns, squares[0])
    _squares_to(entries[second], entries, count, columns, squares[1])
    links[node, _SIZE] = links[sibling, _SIZE] = 0
    for i in range(count):
        home = node if i == first or squares[0, i] < squares[1, i] else sibling
        _copy(entries[i], features[home, links[home, _SIZE]])
        links[home, links[home, _SIZE]] = links[node, i]
        links[home, _SIZE] += 1
    links[sibling, _NEXT_LEAF], links[node, _NEXT_LEAF] = links[node, _NEXT_LEAF], sibling


@helper
def _summarise(
    features: Native, links: Native, child: int, parent: int, place: int, columns: int, squares: Native
) -> None:
    summary = features[parent, place]
    _copy(features[child, 0], summary)
    for i in range(1, links[child, _SIZE]):
        _squares_to(summary, features[child, i:], 1, columns, squares[0])
        _absorb(summary, features[child, i], squares[0, 0])
    links[parent, place] = child


def _insert(
    records: Native,
    columns: int,
    limit: float,
    features: Native,
    links: Native,
    counts: Native,
    path: Native,
    squares: Native,
) -> int:
    """Insert records while there are nodes for a split of every level. Returns how many."""
    branching = features.shape[1] - 1
    for done in range(len(records)):
        if counts[_NODES] + counts[_DEPTH] + 2 > len(features) or counts[_DEPTH] > len(path):
            return done
        record, node = records[done], counts[_ROOT]
        for level in range(counts[_DEPTH] + 1):
            size, place = links[node, _SIZE], 0
            _squares_to(record, features[node], size, columns, squares[0])
            for i in range(1, size):
                place = i if squares[0, i] < squares[0, place] else place
            entry, apart = features[node, place], squares[0, place]
            if level < counts[_DEPTH]:
                _absorb(entry, record, apart)
                path[level, 0], path[level, 1], node = node, place, links[node, place]
            elif size and entry[_SQUARES] + _added_squares(entry, record, apart) <= limit * (
                entry[_WEIGHT] + record[_WEIGHT]
            ):
                _absorb(entry, record, apart)
            else:
                _copy(record, features[node, size])
                links[node, _SIZE] += 1
        level = counts[_DEPTH]
        while links[node, _SIZE] > branching:
            sibling, level = counts[_NODES], level - 1
            _split(features, links, node, sibling, columns, squares)
            counts[_NODES] += 1 if level >= 0 else 2
            parent, place = (path[level, 0], path[level, 1]) if level >= 0 else (sibling + 1, 0)
            if level < 0:
                counts[_ROOT], counts[_DEPTH], links[parent, _SIZE] = parent, counts[_DEPTH] + 1, 1
            for child, at in ((node, place), (sibling, links[parent, _SIZE])):
                _summarise(features, links, child, parent, at, columns, squares)
            links[parent, _SIZE] += 1
            node = parent
    return len(records)


@functools.cache
def _insert_kernel() -> Kernel:
    index = np.dtype(np.intp)
    reals, links = array_type(FLOAT64, writable=True), array_type(index, writable=True)
    tree = array_type(FLOAT64, 3, writable=True), links, array_type(index, 1, writable=True)
    return kernel(_insert, (reals, types.intp, types.float64, *tree, links, reals))


def new_tree(columns: int, branching: int, threshold: float) -> dict[str, Any]:
    unit = 2.0 ** np.frexp(threshold)[1]  # in which squares stay in range
    features, links = np.zeros((4, branching + 1, 2 * columns + 2)), np.zeros((4, branching + 3), np.intp)
    return {"features": features, "links": links, "counts": np.array([0, 1, 0], np.intp), "unit": unit}


def insert(tree: dict[str, Any], points: Array, as_seen: Array, threshold: float) -> None:
    """Add records with these Euclidean coordinates. A subcluster's radius stays within `threshold`."""
    records = np.column_stack([points / tree["unit"], as_seen, np.ones(len(points)), np.zeros(len(points))])
    squares = np.empty((2, tree["features"].shape[1]))
    while len(records):
        counts = tree["counts"] = np.array(tree["counts"])
        needed = counts[_NODES] + counts[_DEPTH] + 2
        for name in ("features", "links"):
            array = tree[name]
            if len(array) < needed or not array.flags.writeable:
                tree[name] = np.concatenate([array, np.zeros((needed, *array.shape[1:]), array.dtype)])
        path = np.empty((counts[_DEPTH] + 1, 2), np.intp)
        arrays = tree["features"], tree["links"], counts, path, squares
        records = records[
            _insert_kernel()(records[:_ROWS_PER_CALL], points.shape[1], (threshold / tree["unit"]) ** 2, *arrays) :
        ]


def subclusters(tree: dict[str, Any]) -> Array:
    """The leaves' means, as the user would see them."""
    features, links, leaves = tree["features"], tree["links"], [0]
    while following := links[leaves[-1], _NEXT_LEAF]:
        leaves.append(following)
    entries = np.concatenate([features[leaf, : links[leaf, _SIZE]] for leaf in leaves])
    return entries[:, entries.shape[1] // 2 - 1 : _WEIGHT]
