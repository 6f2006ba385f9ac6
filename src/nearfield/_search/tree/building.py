"""Rows sorted so that near ones are adjacent, with the bounding boxes of a balanced k-d tree.

The tree is implicit. Node 1 is the root, and the children of node i are 2i and 2i + 1. The nodes of one
level share the leaves evenly, so at the last level each has one leaf of LEAF_ROWS rows, or none.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from nearfield._codegen.staging import data, highest_bit
from nearfield._reductions.selection import select
from nearfield._runtime import threads
from nearfield._runtime.compiler import Kernel, Native, array_type, helper, kernel
from nearfield._runtime.tuning import LEAF_ROWS

_INDEX = np.dtype(np.intp)
_SAMPLE = 16  # rows that choose a node's widest column
_SERIAL_LEVELS = 4  # above this level each node is a task; from it on, each subtree


class Tree(NamedTuple):
    rows: NDArray[Any]
    order: NDArray[np.intp]
    """Where each sorted row came from."""
    boxes: NDArray[Any]
    """For each node, the least and then the greatest value of each column."""


@helper
def node_rows(node: int, count: int) -> tuple[int, int]:
    """The range of the `count` sorted rows under a node."""
    level, leaves = highest_bit(node), (count + LEAF_ROWS - 1) // LEAF_ROWS
    rank = node - (1 << level)
    return ((rank * leaves) >> level) * LEAF_ROWS, min((((rank + 1) * leaves) >> level) * LEAF_ROWS, count)


def _split(rows: Native, columns: int, order: Native, keys: Native, top: int, levels: int) -> None:
    """Halve the nodes on `levels` levels from `top` down, each along its widest column."""
    places, values = data(order), data(keys)
    for level in range(levels):
        for node in range(top << level, (top + 1) << level):
            start, stop = node_rows(node, len(rows))
            middle = node_rows(2 * node + 1, len(rows))[0]
            if not start < middle < stop:
                continue
            widest, axis = -1.0, 0
            for column in range(columns):
                low = high = rows[places[start], column]
                for at in range(start, stop, (stop - start) // _SAMPLE + 1):
                    low, high = min(low, rows[places[at], column]), max(high, rows[places[at], column])
                if high - low > widest:
                    widest, axis = high - low, column
            for at in range(start, stop):
                values[at] = rows[np.uintp(places[at]), np.uintp(axis)]
            select(values, places, start, stop, middle)


def _bound(rows: Native, boxes: Native) -> None:
    width, first_leaf = rows.shape[1], len(boxes) // 2
    for node in range(len(boxes) - 1, 0, -1):
        start, stop = node_rows(node, len(rows))
        for column in range(width):
            low, high = np.inf, -np.inf
            if node >= first_leaf:
                for at in range(start, stop):
                    low, high = min(low, rows[at, column]), max(high, rows[at, column])
            else:
                low = min(boxes[2 * node, column], boxes[2 * node + 1, column])
                high = max(boxes[2 * node, width + column], boxes[2 * node + 1, width + column])
            boxes[node, column], boxes[node, width + column] = low, high


@functools.cache
def _kernels(dtype: np.dtype[Any]) -> tuple[Kernel, Kernel]:
    rows, size = array_type(dtype), types.intp
    order, keys = (array_type(kind, 1, writable=True) for kind in (_INDEX, dtype))
    return kernel(_split, (rows, size, order, keys, size, size)), kernel(
        _bound, (rows, array_type(dtype, writable=True))
    )


def build_tree(rows: NDArray[Any], columns: int) -> Tree:
    """The tree of finite rows, split on their first `columns` columns."""
    split, bound = _kernels(rows.dtype)
    order, keys = np.arange(len(rows)), np.empty(len(rows), rows.dtype)
    depth = ((len(rows) - 1) // LEAF_ROWS).bit_length()
    for level in range(min(depth, _SERIAL_LEVELS + 1)):
        task = functools.partial(split, rows, columns, order, keys)
        levels = depth - level if level == _SERIAL_LEVELS else 1
        threads.run(lambda node: task(node, levels), range(1 << level, 2 << level), parallel=depth > 9)  # noqa: B023
    rows, boxes = rows.take(order, axis=0), np.empty((2 << depth, 2 * rows.shape[1]), rows.dtype)
    bound(rows, boxes)
    return Tree(rows, order, boxes)
