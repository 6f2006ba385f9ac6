"""A table's sketches, and the order of a k-d tree on them. It serves the rows of a tree, and records that walk one."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numba import types

from nearfield._codegen.staging import data, highest_bit, row_at
from nearfield._engine.tiled import Tiled
from nearfield._reductions.selection import select
from nearfield._runtime import threads, tuning
from nearfield._runtime.blocks import row_blocks
from nearfield._runtime.compiler import Kernel, Native, array_type, helper, kernel
from nearfield._runtime.memory import allocate
from nearfield._runtime.tuning import LEAF_ROWS
from nearfield._search.tree.building import NUMBER
from nearfield._search.tree.sketching import Sketch, usual_shape
from nearfield._types import Array, Table

_SAMPLE = 16  # rows that choose a node's widest column
_TASK_ROWS = 1 << 13  # a larger node is halved as a task of its own


@helper
def _widest_column(sketches: Native, spreads: Native, order: Native, start: int, stop: int) -> int:
    """By the mean gap between rows of a sample, which a few far ones sway less than they do the range."""
    widest, axis, stride = -1.0, 0, (stop - start) // _SAMPLE
    for column in range(spreads.shape[1]):
        spread, last = 0.0, sketches[order[stop - 1], column]
        for at in range(_SAMPLE):
            cell = row_at(sketches, order[start + (at * 7 & _SAMPLE - 1) * stride])[column]
            gap, last = min(abs(cell - last) * spreads[0, column], spreads[1, column]), cell
            spread += gap if gap == gap else 0
        if spread > widest:
            widest, axis = spread, column
    return axis


def _split(sketches: Native, spreads: Native, order: Native, keys: Native, first: int, end: int, least: int) -> None:
    """Halve a node, and then its parts while they are larger than `least`. A first half is a power of two."""
    places, values, size = data(order), data(keys), 2 << highest_bit(end - first - 1)
    while size > least:
        for start in range(first, end - size // 2, size):
            stop = min(start + size, end)
            column = sketches[:, _widest_column(sketches, spreads, places, start, stop)]
            for at in range(start, stop):
                value = column[np.uintp(places[at])]
                values[at] = value if value == value else np.inf
            select(values, places, start, stop, start + size // 2)
        size //= 2


@functools.cache
def _split_kernel(dtype: np.dtype[Any]) -> Kernel:
    order, keys = (array_type(kind, 1, writable=True) for kind in (NUMBER, dtype))
    return kernel(_split, (array_type(dtype), array_type(np.float64), order, keys, *[types.intp] * 3))


def _sort(order: Array, sketches: Array, spreads: Array) -> None:
    """Bring these row numbers into the order of a k-d tree."""
    split = functools.partial(
        _split_kernel(sketches.dtype), sketches, spreads, order, np.empty(len(order), sketches.dtype)
    )
    size = 1 << max(len(order) - 1, 0).bit_length()
    while size > LEAF_ROWS:
        least = size // 2 if size > _TASK_ROWS else LEAF_ROWS
        nodes = [(at, min(at + size, len(order))) for at in range(0, len(order) - least, size)]
        threads.run(lambda node: split(*node, least), nodes)  # noqa: B023
        size = least


class Arranged(NamedTuple):
    """A table's sketches, and an order in which near rows are adjacent. After the `defined` rows come the others."""

    table: Table
    rows: Array | None
    """The working rows, if they are at hand."""
    sketch: Sketch
    sketches: Array
    order: Array
    defined: int


def _sketching_ns(measure: Tiled) -> float:
    """For one row."""
    return measure.row_ns + tuning.PREPARE_NS + measure.folded * usual_shape(measure)[1] * 24 * tuning.STEP_NS


def sorting_ns(measure: Tiled, count: int) -> float:
    """To sketch and arrange one row of so many."""
    return _sketching_ns(measure) + (tuning.SPLIT_NS + usual_shape(measure)[0] / 8) * math.log2(count / 4 + 1)


def arrange(table: Table, rows: Array | None, measure: Tiled, sketch: Sketch) -> Arranged:
    count = table.shape[0]
    sketches = allocate((count, sketch.length), sketch.dtype)

    def fill(block: slice) -> None:
        sketch.prepare(measure.rows(table[block]) if rows is None else rows[block], out=sketches[block])

    threads.run(fill, row_blocks(count, _sketching_ns(measure), measure.temporary_bytes(table) if rows is None else 0))
    # Rows with a missing cell keep apart, so that they leave few boxes open.
    is_defined = ~np.isnan(sketches[:, sketch.width])
    is_whole = ~np.isnan(sketches).any(axis=1) if measure.formula.skips_missing else is_defined
    order, whole, defined = np.arange(count, dtype=NUMBER), int(is_whole.sum()), int(is_defined.sum())
    if whole < count:
        order = np.lexsort((~is_whole, ~is_defined)).astype(NUMBER)
    edge = whole if whole == defined else whole - whole % tuning.LEAF_ROWS
    for part in (order[:edge], order[edge:defined]):
        _sort(part, sketches, sketch.spreads)
    return Arranged(table, rows, sketch, sketches, order, defined)
