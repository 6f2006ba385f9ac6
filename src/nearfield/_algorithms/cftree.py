"""BIRCH's tree of cluster features (Zhang, Ramakrishnan and Livny, 1996).

A feature is a weight, a mean and a sum of squared deviations, as in BETULA (Lang and Schubert, 2020). The
original sum of squares cancels far from the origin. The tree is a dict of plain arrays, so it pickles as it is.

Memory follows the subclusters, however lopsided the splits are. A node's entries are a run of rows in one pool, and
move to a longer run when they outgrow it. An inner node with one entry would only repeat the entry above it, so it is
left out: a child may be several levels below its parent, and there are at most two inner entries for each leaf.
"""

import functools
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
from numba import types

from nearfield._codegen.staging import data, staged, step
from nearfield._engine.pairs import emit_pairs
from nearfield._inputs.numbers import FLOAT64
from nearfield._metrics.minkowski import SquaredEuclidean
from nearfield._runtime.compiler import Kernel, Native, array_type, helper, kernel
from nearfield._runtime.memory import allocate
from nearfield._types import Array

# A feature's row is its coordinates, the mean of the records as the user would see it, and then these two.
_WEIGHT, _SQUARES = -2, -1
# A node's row: where its run starts, its entries, the length of the run, its levels above the leaves, and for a leaf
# the next one. Node 0 is the first leaf.
_START, _SIZE, _ROOM, _HEIGHT, _NEXT_LEAF = range(5)
# The root, the nodes and the pool's rows in use, and the rows that the next record may take.
_ROOT, _NODES, _USED, _NEEDED = range(4)
_ROWS_PER_CALL = 1 << 14  # bounds the wait for Ctrl-C
_SPARE_BYTES = 1 << 20  # spares a small tree many small steps of growth
_ADVICE = "Raise Birch's threshold, for fewer subclusters."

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
def _new_node(nodes: Native, counts: Native, room: int, height: int) -> Native:
    node = counts[_NODES]
    nodes[node, _START], nodes[node, _ROOM], nodes[node, _HEIGHT] = counts[_USED], room, height
    counts[_NODES], counts[_USED] = node + 1, counts[_USED] + room
    return node


@helper
def _move(features: Native, children: Native, source: int, target: int) -> None:
    _copy(features[source], features[target])
    children[target] = children[source]


@helper
def _longer_run(size: int, branching: int) -> int:
    return min(2 * size, branching) + 1


@helper
def _new_entry(features: Native, children: Native, node: Native, counts: Native, branching: int) -> Native:
    """The row of one more entry. A full node first moves to a longer run."""
    size = node[_SIZE]
    if size == node[_ROOM]:
        for i in range(size):
            _move(features, children, node[_START] + i, counts[_USED] + i)
        node[_START], node[_ROOM] = counts[_USED], _longer_run(size, branching)
        counts[_USED] += node[_ROOM]
    node[_SIZE] += 1
    return node[_START] + size


@helper
def _split(features: Native, children: Native, node: Native, sibling: Native, columns: int, squares: Native) -> None:
    """The two entries farthest apart seed the halves. The second half moves to `sibling`."""
    entries, count = features[node[_START] :], node[_SIZE]
    first, second, widest = 0, 1, -1.0
    for i in range(count):
        _squares_to(entries[i], entries, count, columns, squares[0])
        for j in range(i + 1, count):
            if squares[0, j] > widest:
                first, second, widest = i, j, squares[0, j]
    _squares_to(entries[first], entries, count, columns, squares[0])
    _squares_to(entries[second], entries, count, columns, squares[1])
    node[_SIZE] = 0
    for i in range(count):
        home = node if i == first or squares[0, i] < squares[1, i] else sibling
        _move(features, children, node[_START] + i, home[_START] + home[_SIZE])
        home[_SIZE] += 1


@helper
def _summarise(
    features: Native, children: Native, nodes: Native, child: int, row: int, columns: int, squares: Native
) -> None:
    """Make the entry in `row` stand for `child`, or take its place if that is an inner node with one entry."""
    start, size, summary = nodes[child, _START], nodes[child, _SIZE], features[row]
    _move(features, children, start, row)
    for i in range(start + 1, start + size):
        _squares_to(summary, features[i:], 1, columns, squares[0])
        _absorb(summary, features[i], squares[0, 0])
    if size == 1 and nodes[child, _HEIGHT]:
        nodes[child, _SIZE] = 0
    else:
        children[row] = child


def _insert(
    records: Native,
    columns: int,
    limit: float,
    branching: int,
    features: Native,
    children: Native,
    nodes: Native,
    counts: Native,
    path: Native,
    squares: Native,
) -> int:
    """Insert records while the pool has rows for every move and split that one could cause. Returns how many.

    `path` takes the node and the nearest entry's place at each level, and `squares[2]` the squares to those entries.
    """
    for done in range(len(records)):
        record, node, level, needed = records[done], counts[_ROOT], 0, 0
        while True:
            start, size, place = nodes[node, _START], nodes[node, _SIZE], 0
            _squares_to(record, features[start:], size, columns, squares[0])
            for i in range(1, size):
                place = i if squares[0, i] < squares[0, place] else place
            path[level, 0], path[level, 1], squares[2, level] = node, place, squares[0, place]
            needed += _longer_run(size, branching) if size == nodes[node, _ROOM] else 0
            needed += size + 3 if size == branching else 0  # for a sibling and a new parent
            if not nodes[node, _HEIGHT]:
                break
            node, level = children[start + place], level + 1
        if counts[_USED] + needed > len(features):
            counts[_NEEDED] = needed
            return done
        for above in range(level):
            _absorb(features[nodes[path[above, 0], _START] + path[above, 1]], record, squares[2, above])
        entry, apart = features[start + place], squares[2, level]
        if size and entry[_SQUARES] + _added_squares(entry, record, apart) <= limit * (
            entry[_WEIGHT] + record[_WEIGHT]
        ):
            _absorb(entry, record, apart)
        else:
            _copy(record, features[_new_entry(features, children, nodes[node], counts, branching)])
        while nodes[node, _SIZE] > branching:
            height, level = nodes[node, _HEIGHT], level - 1
            sibling = _new_node(nodes, counts, branching + 1, height)
            _split(features, children, nodes[node], nodes[sibling], columns, squares)
            if not height:
                nodes[sibling, _NEXT_LEAF], nodes[node, _NEXT_LEAF] = nodes[node, _NEXT_LEAF], sibling
            parent, place = path[max(level, 0), 0], path[max(level, 0), 1]
            if level < 0 or nodes[parent, _HEIGHT] > height + 1:  # the node has no parent, or that was left out
                between = _new_node(nodes, counts, 2, height + 1)
                if level < 0:
                    counts[_ROOT] = between
                else:
                    children[nodes[parent, _START] + place] = between
                parent, place, nodes[between, _SIZE] = between, 0, 1
            last = _new_entry(features, children, nodes[parent], counts, branching)
            for child, row in ((node, nodes[parent, _START] + place), (sibling, last)):
                _summarise(features, children, nodes, child, row, columns, squares)
            node = parent
    return len(records)


@functools.cache
def _insert_kernel() -> Kernel:
    reals = array_type(FLOAT64, writable=True)
    numbers, table = (array_type(np.dtype(np.intp), dimensions, writable=True) for dimensions in (1, 2))
    return kernel(_insert, (reals, types.intp, types.float64, types.intp, reals, numbers, table, numbers, table, reals))


def _rows_of(nodes: Array, lengths: Array) -> Array:
    """The rows of each node's entries in turn. Where a length exceeds the size, the last entry is repeated."""
    places = np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)
    return np.repeat(nodes[:, _START], lengths) + np.minimum(places, np.repeat(nodes[:, _SIZE] - 1, lengths))


def _repacked(tree: dict[str, Any], growing: bool) -> dict[str, Any]:
    """A copy without the runs and nodes that were abandoned. It has no spare rows, unless it is `growing`."""
    counts, width = tree["counts"], tree["features"].shape[1]
    nodes = tree["nodes"][: counts[_NODES]]
    is_live = (nodes[:, _SIZE] > 0) | (nodes[:, _HEIGHT] == 0)
    nodes, new_numbers = nodes[is_live], is_live.cumsum() - 1
    rooms = (2 * nodes[:, _SIZE] - 1).clip(0, nodes[:, _ROOM]) if growing else nodes[:, _SIZE]
    rows = _rows_of(nodes, rooms)
    spare = int(len(rows) // 2 + counts[_NEEDED] + _SPARE_BYTES // (8 * width) + 1) if growing else 0
    features = allocate((len(rows) + spare, width), FLOAT64, _ADVICE)
    tree["features"].take(rows, axis=0, out=features[: len(rows)], mode="clip")  # "raise" would buffer a copy
    children, table = np.zeros(len(features), np.intp), np.zeros((len(nodes) + spare, nodes.shape[1]), np.intp)
    children[: len(rows)] = new_numbers[tree["children"][rows]]
    nodes[:, _START], nodes[:, _ROOM] = rooms.cumsum() - rooms, rooms
    nodes[:, _NEXT_LEAF] = new_numbers[nodes[:, _NEXT_LEAF]]
    table[: len(nodes)] = nodes  # a new node takes at least one row, so the pool runs out before the table does
    counts = np.array([new_numbers[counts[_ROOT]], len(nodes), len(rows), 0], np.intp)
    return tree | {"features": features, "children": children, "nodes": table, "counts": counts}


def new_tree(columns: int, branching: int, threshold: float) -> dict[str, Any]:
    return {
        "features": np.empty((0, 2 * columns + 2)),
        "children": np.empty(0, np.intp),  # the node below each row of the pool
        "nodes": np.zeros((1, 5), np.intp),
        "counts": np.array([0, 1, 0, 0], np.intp),
        "branching": min(branching, sys.maxsize),
        "unit": 2.0 ** np.frexp(threshold)[1],  # in which squares stay in range
    }


def grown(tree: dict[str, Any], batches: Iterable[tuple[Array, Array]], threshold: float) -> dict[str, Any]:
    """A new tree that also holds these records. A subcluster's radius stays within `threshold`.

    A batch is the records' Euclidean coordinates, and the same records as the user would see them.
    """
    tree, limit = _repacked(tree, growing=True), (threshold / tree["unit"]) ** 2
    for points, as_seen in batches:
        records = np.column_stack([points / tree["unit"], as_seen, np.ones(len(points)), np.zeros(len(points))])
        while len(records):
            if tree["counts"][_NEEDED]:
                tree = _repacked(tree, growing=True)
            done = _insert_kernel()(
                records[:_ROWS_PER_CALL], points.shape[1], limit, tree["branching"],
                tree["features"], tree["children"], tree["nodes"], tree["counts"],
                np.empty((len(tree["nodes"]), 2), np.intp), np.empty((3, len(tree["features"]))),
            )  # fmt: skip
            records = records[done:]
    return _repacked(tree, growing=False)


def subclusters(tree: dict[str, Any]) -> tuple[Array, Array]:
    """The leaves' means, as the user would see them, and their sizes."""
    features, nodes, leaves = tree["features"], tree["nodes"], [0]
    while following := nodes[leaves[-1], _NEXT_LEAF]:
        leaves.append(following)
    rows = _rows_of(nodes[leaves], nodes[leaves, _SIZE])
    return features[rows, features.shape[1] // 2 - 1 : _WEIGHT], features[rows, _WEIGHT]


def from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """There each node had `branching + 1` slots, and a row of links: the children, the size and the next leaf."""
    (root, count, depth), (_, slots, width) = stored["counts"], stored["features"].shape
    links, nodes, level = stored["links"][:count], np.zeros((count, 5), np.intp), [root]
    nodes[:, _START], nodes[:, _SIZE], nodes[:, _NEXT_LEAF] = np.arange(count) * slots, links[:, -2], links[:, -1]
    children = links[:, :slots].ravel()
    for height in range(depth, 0, -1):
        nodes[level, _HEIGHT] = height
        level = children[_rows_of(nodes[level], nodes[level, _SIZE])]
    tree = {"features": stored["features"].reshape(-1, width), "children": children, "nodes": nodes}
    tree |= {"counts": np.array([root, count, 0, 0]), "branching": slots - 1, "unit": stored["unit"]}
    return _repacked(tree, growing=False)
