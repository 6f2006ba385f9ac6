"""The leaves and boxes of a tree, from sketches that have been arranged.

A leaf is a run of LEAF_ROWS sketches, and each node above it a run of FAN nodes. The children of a node make a *fan*,
which is stored a child to a lane, as a leaf is a sketch to a lane. Fans are numbered from the bottom level up.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numba import types

from nearfield._codegen.control import Pointer
from nearfield._codegen.staging import row_at, staged
from nearfield._codegen.symbolic import across_lanes, greater, lesser, where
from nearfield._engine.scratch import aligned_empty
from nearfield._runtime import threads
from nearfield._runtime.blocks import row_blocks
from nearfield._runtime.compiler import Kernel, Native, array_type, kernel
from nearfield._runtime.tuning import FAN, LEAF_ROWS
from nearfield._types import Array

NUMBER = np.dtype(np.int32)
MIXED = -1
"""The group of a node whose rows are not all in one."""

_NEVER = np.iinfo(NUMBER).max


@staged
def _extent(cells: Pointer) -> Any:
    own = cells.load(LEAF_ROWS)
    low, high = (where(own == own, own, open_end) for open_end in (-math.inf, math.inf))
    return across_lanes(lesser, low), across_lanes(greater, high)


def _fill(sketches: Native, order: Native, first: int, leaves: Native, boxes: Native) -> None:
    """Some leaves and their boxes, from leaf number `first` on. A missing cell leaves its box open in that column."""
    width = leaves.shape[1]
    for leaf in range(len(leaves)):
        start = (first + leaf) * LEAF_ROWS
        for lane in range(LEAF_ROWS):
            row = row_at(sketches, order[min(start + lane, len(order) - 1)])
            for column in range(width):
                leaves[leaf, column, lane] = row[column]
        for column in range(width):
            boxes[leaf, column], boxes[leaf, width + column] = _extent(row_at(leaves[leaf], column))


@functools.cache
def _fill_kernel(dtype: np.dtype[Any]) -> Kernel:
    leaves, boxes = (array_type(dtype, dimensions, writable=True) for dimensions in (3, 2))
    return kernel(_fill, (array_type(dtype), array_type(NUMBER, 1), types.intp, leaves, boxes))


def _in_fans(values: Array, combine: Any, spare: Any) -> Array:
    """A value, or a row of them, for each leaf; and so for each node, as fans x ... x lanes."""
    levels: list[Array] = []
    while not levels or len(levels[-1]) > 1:
        padded = np.concatenate([values, np.repeat(values[-1:] if spare is None else [spare], -len(values) % FAN, 0)])
        levels.append(padded.reshape(-1, FAN, *values.shape[1:]))
        values = combine(levels[-1], axis=1)
    return np.moveaxis(np.concatenate(levels), 1, -1)


class Tree(NamedTuple):
    order: Array
    """The numbers of the rows, leaf by leaf."""
    leaves: Array
    """Leaves x columns x lanes."""
    boxes: Array
    """Fans x edges x lanes: the least of each column, and then the greatest."""
    copies: Array
    """Fans x lanes: each row under the node has at least so many equal rows of lower numbers."""
    children: Array
    """For each fan, the first of the fans below it; or at the bottom, the first of its leaves."""
    height: int
    is_one_row: Array
    """For each leaf, whether its rows are all equal."""


def _leaves(sketches: Array, order: Array) -> tuple[Array, Array]:
    count, width = -(-len(order) // LEAF_ROWS), sketches.shape[1]
    leaves = aligned_empty(count, width * LEAF_ROWS, sketches.dtype).reshape(count, width, LEAF_ROWS)
    edges, fill = np.empty((count, 2 * width), sketches.dtype), _fill_kernel(sketches.dtype)
    blocks = row_blocks(count, LEAF_ROWS * (width + 4))
    threads.run(lambda block: fill(sketches, order, block.start, leaves[block], edges[block]), blocks)
    return leaves, edges


def tree_of(sketches: Array, width: int, order: Array, rows: Array) -> Tree:
    """Of sketches with so many columns. `order` lists the sorted rows, and `rows` are their bytes."""
    (leaves, edges), digits = _leaves(sketches[:, :width], order), sketches[:, width + 1 :]
    leaves, count = _leaves(digits, order)[0] if digits.size else leaves, len(leaves)
    lows, highs = _in_fans(edges[:, :width], np.min, None), _in_fans(edges[:, width:], np.max, None)
    boxes = aligned_empty(len(lows), 2 * width * FAN, sketches.dtype).reshape(len(lows), 2 * width, FAN)
    boxes[:, :width], boxes[:, width:] = lows, highs
    copies = _earlier_copies(np.flatnonzero((edges[:, :width] == edges[:, width:]).all(axis=1)), order, rows, count)
    is_one_row, copies = copies >= 0, np.maximum(copies, 0)
    children, below, height = [], 0, 0
    while not height or count > 1:
        count, height = -(-count // FAN), height + 1
        children.append(below + FAN * np.arange(count, dtype=NUMBER))
        below = sum(map(len, children[:-1]))
    copies = np.ascontiguousarray(_in_fans(copies, np.min, _NEVER), NUMBER)
    return Tree(order, leaves, boxes, copies, np.concatenate(children), height, is_one_row)


def _earlier_copies(points: Array, order: Array, rows: Array, count: int) -> Array:
    """For each of `count` leaves; -1 unless its rows are all equal, as only `points` can be. It puts those in order."""
    copies, by_leaf = np.full(count, -1, NUMBER), order[: len(order) // LEAF_ROWS * LEAF_ROWS].reshape(-1, LEAF_ROWS)
    points = points[points < len(by_leaf)]
    is_one_row = np.empty(len(points), bool)
    for block in row_blocks(len(points), 0, LEAF_ROWS * rows[:1].nbytes):
        cells = rows[by_leaf[points[block]]]
        is_one_row[block] = (cells == cells[:, :1]).all(axis=(1, 2))
    if len(points := points[is_one_row]):
        kinds = np.unique(rows[by_leaf[points, 0]].view(f"V{rows.shape[1]}")[:, 0], return_inverse=True)[1]
        points, kinds = points[kinds.argsort(kind="stable")], np.sort(kinds)
        # Leaves of one kind have the same sketches, so they can exchange their rows.
        by_leaf[points] = (np.sort(kinds[:, None] << 32 | by_leaf[points], axis=None) & _NEVER).reshape(-1, LEAF_ROWS)
        copies[points] = (np.arange(len(points)) - kinds.searchsorted(kinds)) * LEAF_ROWS
    return copies


def groups_in(tree: Tree, groups: Array) -> tuple[Array, Array]:
    """The group of each row, as leaves x lanes, and of each node, as fans x lanes."""

    def common(members: Array, axis: int = 1) -> Array:
        return np.where((members == members[:, :1]).all(axis), members[:, 0], NUMBER.type(MIXED))

    of_rows = np.empty((len(tree.leaves), LEAF_ROWS), NUMBER)
    groups.take(tree.order, out=of_rows.ravel()[: len(tree.order)], mode="clip")
    of_rows.ravel()[len(tree.order) :] = groups[tree.order[-1]]
    return of_rows, np.ascontiguousarray(_in_fans(common(of_rows), common, None))
