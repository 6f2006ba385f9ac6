"""The loop behind a plain search: records lie along the lanes, and a reduction folds tile after tile.

A tile's row j holds the results of one panel of records against other row j, so a reduction keeps its
state per lane and needs no step across lanes. It is compiled once, and meets any metric by address.
"""

import math
from typing import Any

import numpy as np
from numba import types

from nearfield._codegen.control import Pointer
from nearfield._codegen.staging import advance, call, data, panel_lanes, register_lanes, row_at, staged, step
from nearfield._codegen.symbolic import Value, greater, lane_bits
from nearfield._engine.packing import pack_routine, pack_rows
from nearfield._engine.reduction import Job, Reduction
from nearfield._engine.scratch import SCRATCH, divide_scratch, scratch
from nearfield._engine.tile import DISTANCES, KEYS, UNCHECKED_KEYS, rows_of, run_tile
from nearfield._runtime.compiler import Kernel, Native, array_type, helper, kernel
from nearfield._runtime.tuning import L1_BYTES, L2_BYTES, PANEL_BYTES, SWEEP_ROWS, TILE_ROWS
from nearfield._types import Array

_READY = 0  # in place of a tile's address: the records are rows of ready distances, and the parameter is their floor
_PATIENCE = 2  # redone panels after which a sweep may give up on keys


@staged
def _raise_to(row: Pointer, least: Pointer) -> Value:
    """Returns the lanes that were negative or not finite."""
    cells = row.load(row.panel_lanes)
    row.store(greater(least[0], cells))
    return lane_bits(~((cells >= 0) & (cells < math.inf)))


@helper
def _read_ready(pack: int, cells: Native, steps: Native, lanes: int, count: int, least: Native, tile: Native) -> int:
    """Packing ready distances gives just the layout of a tile. Returns 1 if one is negative or not finite."""
    call(pack, cells, steps[0], steps[1], lanes, count, tile)
    bad = 0
    for row in range(count):
        bad |= _raise_to(advance(tile, row * panel_lanes(tile)), least)
    return 1 if bad & ((1 << lanes) - 1) else 0


def sweep_kernel(reduction: Reduction) -> Kernel:
    """Returns 1 if a result may not be finite.

    It skips the first `done` records, and numbers the others from `first`. With a `root` it may rank on keys.
    """
    start, fold, finish = reduction.start, reduction.fold, reduction.finish

    def sweep(
        pack: int, tile: int, root: int, parameters: Native, records: Native, done: int, others: Native, first: int,
        job: Native, state_rows: int, memory: Native,
    ) -> int:  # fmt: skip
        given, ready = data(parameters), tile == _READY
        width, other_count = (0, records.shape[1]) if ready else (records.shape[1], len(others))
        results, panels, room = divide_scratch(memory, given)
        size, half = panel_lanes(given), register_lanes(given)
        others_stay = other_count * width * records.itemsize <= L2_BYTES  # in cache, by themselves
        if others_stay:
            room = L1_BYTES // 4 // PANEL_BYTES
        group = max(room // (width + state_rows), 1) * size
        states = advance(panels, group * width)
        not_finite = redone = 0
        top = done
        while top < len(records):
            # A distance of 0 leaves its panel in doubt, so where the records are among the others, keys fail at once.
            is_trial = root and top == done and len(records) - done > 2 * _PATIENCE * size
            count = min(_PATIENCE * size if is_trial else group, group, len(records) - top)
            if not ready:
                pack_rows(pack, records, top, count, panels)
            group_root = pending_root = root if redone < _PATIENCE + (top - done) // size // 8 else 0
            low, high = 0, count  # the lanes at work: all, and then each panel that its keys left in doubt
            while low < count:
                # One group is enough to find a bad other row, and a bad record has no winner, so it is redone.
                mode = DISTANCES if not pending_root else UNCHECKED_KEYS if top > done else KEYS
                for lane in range(low, high, size):
                    start(job, advance(states, lane * state_rows), top + lane, min(size, count - lane))
                for other in range(0, other_count, SWEEP_ROWS):
                    rows = min(SWEEP_ROWS, other_count - other)
                    for lane in range(low, high, size):
                        lanes = min(size, count - lane)
                        if ready:
                            steps = step(records), step(records, 1)
                            cells = advance(row_at(records, top + lane), other * steps[1])
                            not_finite |= _read_ready(pack, cells, steps, lanes, rows, given, results)
                        else:
                            ahead = row_at(others, other)
                            if others_stay and other == 0 and step(records, 1) == 1:
                                ahead = row_at(records, top + count + lane - TILE_ROWS)
                            panel = advance(panels, lane * width), half if lanes <= half else size
                            own = rows_of(others, other, rows)
                            not_finite |= run_tile(tile, given, panel, own, results, size, mode, ahead)
                        fold(job, advance(states, lane * state_rows), top + lane, lanes, results, first + other, rows)
                while low < count:
                    state, lanes = advance(states, low * state_rows), min(size, count - low)
                    if not finish(job, state, top + low, lanes, (pending_root, width, given), results):
                        high, pending_root, redone = low + lanes, 0, redone + 1
                        break
                    low, pending_root = low + size, group_root
            top += count
        return not_finite

    size, rows, parameters = types.intp, array_type(reduction.dtype), array_type(reduction.dtype, 1)
    return kernel(sweep, (size, size, size, parameters, rows, size, rows, size, reduction.numba_job, size, SCRATCH))


def sweep_ready(reduction: Reduction, distances: Array, job: Job, first: int = 0, least: float = -math.inf) -> Any:
    """Run a reduction over a block of distances, raised to `least`. Returns 1 if one was negative or not finite."""
    pack, floor, state_rows = pack_routine(distances.dtype), np.array([least], distances.dtype), reduction.state_rows
    sweep = reduction.compiled(sweep_kernel)
    return sweep(pack, _READY, 0, floor, distances, 0, distances, first, job, state_rows, scratch(state_rows))
