"""Walks that visit only the leaves whose floor is within a record's bound, nearest first, so that bounds fall early.

The tree only skips work: every result still comes from the tile.
"""

import math
from typing import Any

import numpy as np
from numba import types

from nearfield._codegen.control import Pointer, first_set_bit
from nearfield._codegen.staging import advance, call, data, highest_bit, panel_lanes, row_at, staged
from nearfield._codegen.symbolic import Value, across_lanes, lane_bits, lane_numbers, lesser, where
from nearfield._engine.packing import pack_rows
from nearfield._engine.preparation import SOURCE, fetch
from nearfield._engine.reduction import Reduction
from nearfield._engine.scan import taking_within
from nearfield._engine.scratch import SCRATCH, divide_scratch
from nearfield._engine.tile import rows_of, run_tile
from nearfield._runtime.compiler import Kernel, Native, array_type, helper, kernel
from nearfield._runtime.tuning import LEAF_ROWS, PANEL_BYTES
from nearfield._search.tree.building import node_rows

_NODE_BITS = 32
_MOST_STEPS = 16  # from the root to a leaf, by whole panels of boxes
_LEAF_PANELS = -(-LEAF_ROWS * 8 // PANEL_BYTES)
_ORDER = array_type(np.dtype(np.int32), 1)


@helper
def _push(heap: Native, size: int, entry: int) -> None:
    at = size
    while at and entry < heap[(at - 1) >> 1]:
        heap[at], at = heap[(at - 1) >> 1], (at - 1) >> 1
    heap[at] = entry


@helper
def _pop(heap: Native, size: int) -> Native:
    """The least entry of a heap that is left with `size`."""
    least, entry, at = heap[0], heap[size], 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += heap[child + 1] < heap[child]
        if entry <= heap[child]:
            break
        heap[at], at = heap[child], child
    heap[at] = entry
    return least


@helper
def _box(boxes: Native, node: int) -> Native:
    size = panel_lanes(data(boxes))
    return advance(row_at(boxes, node // size), node & (size - 1))


def panel_walk_kernel(reduction: Reduction) -> Kernel:
    """A panel of neighbouring records visits each leaf that matters to any. `queue` has room for every node."""
    start, fold, finish = reduction.start, reduction.fold, reduction.finish

    def walk(
        routines: Native, parameters: Native, records: Native, tree: Native, queue: Native, job: Native,
        bound_row: int, memory: Native,
    ) -> int:  # fmt: skip
        (pack, tile, floor), (others, order, boxes) = routines, tree
        given, width, heap = data(parameters), records.shape[1], data(queue)
        results, panel, _ = divide_scratch(memory, given)
        size, first_leaf = panel_lanes(given), len(queue) // 2
        state = advance(panel, width * size)
        bound = advance(state, bound_row * size)
        not_finite = 0
        for record in range(0, len(records), size):
            lanes = min(size, len(records) - record)
            pack_rows(pack, records, record, lanes, panel)
            start(job, state, record, lanes)
            heap[0] = waiting = 1
            while waiting:
                waiting -= 1
                node = _pop(heap, waiting) & ((1 << _NODE_BITS) - 1)
                if node < first_leaf:
                    for child in range(2 * node, 2 * node + 2):
                        rank = call(floor, panel, _box(boxes, child), width, given, bound)
                        if rank >= 0:
                            _push(heap, waiting, rank << _NODE_BITS | child)
                            waiting += 1
                elif call(floor, panel, _box(boxes, node), width, given, bound) >= 0:
                    first, stop = node_rows(node, len(others))
                    leaf = rows_of(others, first, stop - first)
                    not_finite |= run_tile(tile, given, (panel, lanes), leaf, results, size)
                    fold(job, state, record, lanes, results, advance(data(order), first), stop - first)
            finish(job, state, record, lanes, (0, width, given), results)
        return not_finite

    size, rows = types.intp, array_type(reduction.dtype)
    tree, queue = types.Tuple([rows, _ORDER, array_type(reduction.dtype, 3)]), array_type(np.int64, 1, writable=True)
    inputs = types.UniTuple(size, 3), array_type(reduction.dtype, 1), rows, tree
    return kernel(walk, (*inputs, queue, reduction.numba_job, size, SCRATCH))


@staged
def _next_box(floors: Pointer, bound: Pointer) -> Value:
    """The lane of the least floor, which is struck off; -1 if that is beyond the bound."""
    own = floors.load(floors.panel_lanes)
    least = across_lanes(lesser, own)
    lane = first_set_bit(lane_bits(own == least))
    floors.store(where(lane_numbers(floors.panel_lanes) == lane, math.inf, own))
    return where((least <= bound[0]) & (least < math.inf), lane, -1)


@staged
def _keep_lanes(floors: Pointer, first: Value, stop: Value) -> None:
    lanes = lane_numbers(floors.panel_lanes)
    floors.store(where((lanes >= first) & (lanes < stop), floors.load(floors.panel_lanes), math.inf))


@staged
def _fetch_ahead(start: Pointer) -> None:
    for line in range(0, LEAF_ROWS * start.itemsize, 64):
        (start + line // start.itemsize).prefetch()


def record_walk_columns(width: int, state_rows: int) -> int:
    """The scratch that such a walk needs."""
    return 2 * _LEAF_PANELS * width + _MOST_STEPS + 1 + state_rows


def record_walk_kernel(reduction: Reduction) -> Kernel:
    """Each record walks alone. A step takes a whole panel of a node's descendants, and so several levels at once.

    It returns whether a result may not be finite, and how many pairs it measured.
    """
    start, take_within, finish = reduction.start, taking_within(reduction), reduction.finish

    def walk(
        routines: Native, parameters: Native, records: Native, tree: Native, job: Native, layout: Native, memory: Native
    ) -> Any:
        (pack, tile, floor), (others, order, boxes), (_, bound_row) = routines, tree, layout
        given, width, not_finite, measured = data(parameters), records.shape[1], 0, 0
        results, panels, _ = divide_scratch(memory, given)
        size, first_leaf = panel_lanes(given), len(boxes) * panel_lanes(given) // 2
        fetched, floors = advance(panels, _LEAF_PANELS * size * width), advance(panels, 2 * _LEAF_PANELS * size * width)
        spare, state = advance(floors, _MOST_STEPS * size), advance(floors, (_MOST_STEPS + 1) * size)
        top = 1 << highest_bit(first_leaf) % highest_bit(size)  # the level from which whole steps end at the leaves
        for record in range(0, len(records), size):
            lanes = min(size, len(records) - record)
            start(job, state, record, lanes)
            for lane in range(lanes):
                row, bound = row_at(records, record + lane), advance(state, bound_row * size + lane)
                for column in range(width):
                    not_finite |= not np.isfinite(row[column])
                # Panel p holds the descendants of node p, and panel 0 the top of the tree.
                panel, depth = 1 if top == 1 else 0, 0
                call(floor, row, row_at(boxes, panel), width, given, floors)
                _keep_lanes(floors, 0 if panel else top, size if panel else 2 * top)
                while depth >= 0:
                    chosen = _next_box(advance(floors, depth * size), bound)
                    node = panel * size + chosen
                    if chosen < 0:
                        panel, depth = panel // size, depth - 1
                    elif node < first_leaf:
                        panel, depth = node, depth + 1
                        call(floor, row, row_at(boxes, panel), width, given, advance(floors, depth * size))
                    else:
                        first, stop = node_rows(node, len(order))
                        numbers, count = advance(data(order), first), stop - first
                        _fetch_ahead(numbers)
                        rows, row_step = fetch(others, first, count, fetched, width)
                        call(pack, rows, row_step, 1, count, width, panels)
                        own = rows_of(records, record + lane, 1)
                        not_finite |= run_tile(tile, given, (panels, count), own, results, 0)
                        take_within(job, state, record, lane, bound_row, results, numbers, count, spare)
                        measured += count
            finish(job, state, record, lanes, (0, width, given), spare)
        return not_finite, measured

    size, tree = types.intp, types.Tuple([SOURCE, _ORDER, array_type(reduction.dtype, 3)])
    inputs = types.UniTuple(size, 3), array_type(reduction.dtype, 1), array_type(reduction.dtype), tree
    return kernel(walk, (*inputs, reduction.numba_job, types.UniTuple(size, 2), SCRATCH))
