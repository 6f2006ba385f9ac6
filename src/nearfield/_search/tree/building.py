"""Rows sorted so that near ones are adjacent, with the bounding boxes of a balanced k-d tree.

The tree is implicit. Node 1 is the root, and the children of node i are 2i and 2i + 1. The nodes of one
level share the leaves evenly, so at the last level each has one leaf of LEAF_ROWS rows, or none.

Boxes are stored in panels, a node to a lane: the least of each column, and then the greatest.
"""

import functools
from typing import Any

import numpy as np
from numba import types

from nearfield._codegen.staging import data, highest_bit, panel_lanes
from nearfield._engine.scratch import aligned_zeros
from nearfield._reductions.selection import select
from nearfield._runtime import threads
from nearfield._runtime.blocks import row_blocks
from nearfield._runtime.compiler import Kernel, Native, array_type, helper, kernel
from nearfield._runtime.tuning import LEAF_ROWS, PANEL_BYTES
from nearfield._types import Array

_INDEX = np.dtype(np.int32)
_SAMPLE = 16  # rows that choose a node's widest column
_SERIAL_LEVELS = 4  # above this level each node is a task; from it on, each subtree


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


def _bound(rows: Native, columns: int, boxes: Native, first: int, stop: int) -> None:
    """The boxes of the nodes from `first` to `stop`, downwards. After `columns` columns come the rows' last ones."""
    edges, size = boxes.shape[1] // 2, panel_lanes(data(boxes))
    for node in range(stop - 1, first - 1, -1):
        start, end = node_rows(node, len(rows))
        own, children, lane = (
            boxes[node // size, :, node % size],
            boxes[min(2 * node // size, len(boxes) - 1)],
            2 * node % size,
        )
        for edge in range(edges):
            low, high, column = np.inf, -np.inf, edge if edge < columns else rows.shape[1] - edges + edge
            if 2 * node >= len(boxes) * size:
                for at in range(start, end):
                    low, high = min(low, rows[at, column]), max(high, rows[at, column])
            else:
                low = min(children[edge, lane], children[edge, lane + 1])
                high = max(children[edges + edge, lane], children[edges + edge, lane + 1])
            own[edge], own[edges + edge] = low, high


@functools.cache
def _kernels(dtype: np.dtype[Any]) -> tuple[Kernel, Kernel]:
    rows, size, boxes = array_type(dtype), types.intp, array_type(dtype, 3, writable=True)
    order, keys = (array_type(kind, 1, writable=True) for kind in (_INDEX, dtype))
    return kernel(_split, (rows, size, order, keys, size, size)), kernel(_bound, (rows, size, boxes, size, size))


def _depth(rows: Array) -> int:
    """The leaves fill at least one panel."""
    return max((len(rows) - 1) // LEAF_ROWS, PANEL_BYTES // rows.itemsize - 1).bit_length()


def tree_order(rows: Array, columns: int) -> Array:
    """The order of finite rows in a tree that is split on their first `columns` columns."""
    order, keys, depth = np.arange(len(rows), dtype=_INDEX), np.empty(len(rows), rows.dtype), _depth(rows)
    split = functools.partial(_kernels(rows.dtype)[0], rows, columns, order, keys)
    for level in range(min(depth, _SERIAL_LEVELS + 1)):
        levels = depth - level if level == _SERIAL_LEVELS else 1
        threads.run(lambda node: split(node, levels), range(1 << level, 2 << level), parallel=depth > 9)  # noqa: B023
    return order


def boxes_of(rows: Array, columns: int, extras: int) -> Array:
    """Of rows that are in that order, as panels x edges x lanes."""
    size, leaves = PANEL_BYTES // rows.itemsize, 1 << _depth(rows)
    boxes = aligned_zeros(2 * leaves // size, 2 * (columns + extras) * PANEL_BYTES // 8).view(rows.dtype)
    boxes = boxes.reshape(len(boxes), -1, size)
    bound = functools.partial(_kernels(rows.dtype)[1], rows, columns, boxes)
    blocks = row_blocks(leaves, 2 * LEAF_ROWS * columns)
    threads.run(lambda block: bound(leaves + block.start, leaves + block.stop), blocks)
    bound(1, leaves)
    return boxes
