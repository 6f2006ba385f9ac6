"""The sweep for few columns: a panel of neighbouring records visits only the leaves that could matter to it.

A record's floor for a box is the formula's own value at the box's nearest point. Rounding is monotonic, so
no row in the box can measure less. A floor reads a box's extras at their greatest. The tree thus only
skips work: every result still comes from the tile.
"""

import functools
import math
from typing import Any

import numpy as np
from numba import types

from nearfield._codegen.control import Pointer
from nearfield._codegen.staging import advance, call, data, panel_lanes, row_at, staged
from nearfield._codegen.symbolic import FLOATS, INT64, Value, across_lanes, any_lane, greater, lesser, where
from nearfield._engine.folding import Evaluation
from nearfield._engine.formula import Formula
from nearfield._engine.packing import pack_rows
from nearfield._engine.reduction import Reduction
from nearfield._engine.scratch import SCRATCH, divide_scratch
from nearfield._engine.tile import rows_of, run_tile
from nearfield._runtime.compiler import Kernel, Native, array_type, helper, kernel, pointer_type, routine
from nearfield._search.tree.building import node_rows

_SLACK = 1 - 1e-4  # for a power or a root that is not quite monotonic
_NODE_BITS = 32


@functools.cache
def floor_routine(formula: Formula, dtype: np.dtype[Any]) -> int:
    """The routine that gives -1 if a box is beyond the bound of every lane, and else its rank for a visit."""

    @staged
    def emit(panel: Pointer, box: Pointer, width: Value, parameters: Pointer, bound: Pointer) -> Value:
        evaluation, size = Evaluation(formula, parameters, width), panel.panel_lanes

        def record(at: Value) -> Value:
            return (panel + at * size).load(size)

        def nearest_point(at: Value) -> Value:
            return lesser(greater(record(at), box[at]), box[width + at])

        (totals,) = evaluation.fold(formula.term, formula.combine, [(record, nearest_point)], size)
        floor = evaluation.root(evaluation.key(totals, record, lambda at: box[width + at].spread(size)))
        floor = where(evaluation.doubts(floor), 0, floor) if evaluation.trusted else floor
        floor = greater(floor * _SLACK, 0)
        may_matter = floor <= bound.load(size)
        least = across_lanes(lesser, where(may_matter, floor, math.inf))
        return where(any_lane(may_matter), least.to(FLOATS[32]).bits.to(INT64), -1)

    def floor(panel: Native, box: Native, width: int, parameters: Native, bound: Native) -> Native:
        return emit(panel, box, width, parameters, bound)

    real = pointer_type(dtype)
    return routine(floor, (real, real, types.intp, real, real))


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


def panel_walk_kernel(reduction: Reduction) -> Kernel:
    """Returns 1 if a result may not be finite. `queue` has room for every node."""
    start, fold, finish = reduction.start, reduction.fold, reduction.finish

    def walk(
        routines: Native, parameters: Native, records: Native, tree: Native, queue: Native, job: Native,
        bound_row: int, memory: Native,
    ) -> int:  # fmt: skip
        (pack, tile, floor), (others, order, boxes) = routines, tree
        given, width, heap = data(parameters), records.shape[1], data(queue)
        results, panel, _ = divide_scratch(memory, given)
        size = panel_lanes(given)
        state = advance(panel, width * size)
        bound = advance(state, bound_row * size)
        not_finite = 0
        for record in range(0, len(records), size):
            lanes = min(size, len(records) - record)
            pack_rows(pack, records, record, lanes, panel)
            start(job, state, record, lanes)
            # The nearest box goes first, so that bounds fall early even for records that lie apart.
            heap[0] = waiting = 1
            while waiting:
                waiting -= 1
                node = _pop(heap, waiting) & ((1 << _NODE_BITS) - 1)
                if node < len(boxes) // 2:
                    for child in range(2 * node, 2 * node + 2):
                        box = row_at(boxes, child)
                        rank = call(floor, panel, box, width, given, bound) if box[0] <= box[width] else -1
                        if rank >= 0:
                            _push(heap, waiting, rank << _NODE_BITS | child)
                            waiting += 1
                elif call(floor, panel, row_at(boxes, node), width, given, bound) >= 0:
                    first, stop = node_rows(node, len(others))
                    leaf = rows_of(others, first, stop - first)
                    not_finite |= run_tile(tile, given, (panel, lanes), leaf, results, size)
                    fold(job, state, record, lanes, results, advance(data(order), first), stop - first)
            finish(job, state, record, lanes, (0, width, given), results)
        return not_finite

    size, rows, numbers = types.intp, array_type(reduction.dtype), array_type(np.dtype(np.intp), 1, writable=True)
    inputs = types.UniTuple(size, 3), array_type(reduction.dtype, 1), rows, types.Tuple([rows, numbers, rows])
    return kernel(walk, (*inputs, numbers, reduction.numba_job, size, SCRATCH))
