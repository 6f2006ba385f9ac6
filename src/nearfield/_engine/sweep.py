"""The loop behind every search: records lie along the lanes, and a reduction folds tile after tile.

A tile's row j holds the results of one panel of records against other row j, so a reduction keeps its
state per lane and needs no step across lanes. It is compiled once, and meets any metric by address.
"""

import math

from numba import types

from nearfield._codegen.control import Pointer
from nearfield._codegen.staging import advance, call, data, panel_lanes, register_lanes, staged, step
from nearfield._codegen.symbolic import Value, greater, lane_bits
from nearfield._engine.reduction import Reduction
from nearfield._engine.scratch import SCRATCH, divide_scratch
from nearfield._engine.tile import DISTANCES, KEYS, UNCHECKED_KEYS
from nearfield._runtime.compiler import Kernel, Native, array_type, helper, kernel
from nearfield._runtime.tuning import L1_BYTES, L2_BYTES, PANEL_BYTES, SWEEP_ROWS, TILE_ROWS

READY = 0
"""In place of a tile routine's address: the records are rows of ready distances, and the parameter is their floor."""

_PATIENCE = 8  # redone groups after which a sweep may give up on keys


@staged
def _raise_to(row: Pointer, least: Pointer) -> Value:
    """Returns the lanes that were negative or not finite."""
    cells = row.load(row.panel_lanes)
    row.store(greater(least[0], cells))
    return lane_bits(~((cells >= 0) & (cells < math.inf)))


@helper
def _read_ready(
    pack: int, records: Native, record: int, lanes: int, first: int, count: int, least: Native, tile: Native
) -> int:
    """Packing ready distances gives just the layout of a tile. Returns 1 if one is negative or not finite."""
    source = advance(data(records), record * step(records) + first * step(records, 1))
    call(pack, source, step(records), step(records, 1), lanes, count, tile)
    bad = 0
    for row in range(count):
        bad |= _raise_to(advance(tile, row * panel_lanes(tile)), least)
    return 1 if bad & ((1 << lanes) - 1) else 0


def sweep_kernel(reduction: Reduction) -> Kernel:
    """`kernel(pack, tile, root, parameters, records, others, job, state_rows, memory, done)`.

    It skips the first `done` records, and returns 1 if a result may not be finite. Given a `root` routine it ranks on
    keys where it can.
    """
    start, fold, finish = reduction.start, reduction.fold, reduction.finish

    def sweep(
        pack: int,
        tile: int,
        root: int,
        parameters: Native,
        records: Native,
        others: Native,
        job: Native,
        state_rows: int,
        memory: Native,
        done: int,
    ) -> int:
        given, ready = data(parameters), tile == READY
        width, other_count = (0, records.shape[1]) if ready else (records.shape[1], len(others))
        results, panels, room = divide_scratch(memory, given)
        size, half = panel_lanes(given), register_lanes(given)
        others_stay = other_count * width * records.itemsize <= L2_BYTES  # in cache, by themselves
        if others_stay:
            room = L1_BYTES // 4 // PANEL_BYTES
        group = max(room // (width + state_rows), 1) * size
        states = advance(panels, group * width)
        not_finite = redone = 0
        for top in range(done, len(records), group):
            count = min(group, len(records) - top)
            if not ready:
                call(
                    pack,
                    advance(data(records), top * step(records)),
                    step(records),
                    step(records, 1),
                    count,
                    width,
                    panels,
                )
            pending_root = root if redone < _PATIENCE + (top - done) // group // 4 else 0
            while True:
                # One group is enough to find a bad other row, and a bad record has no winner, so it is redone.
                mode = DISTANCES if not pending_root else UNCHECKED_KEYS if top > done else KEYS
                for lane in range(0, count, size):
                    start(job, advance(states, lane * state_rows), top + lane, min(size, count - lane))
                for first in range(0, other_count, SWEEP_ROWS):
                    rows = min(SWEEP_ROWS, other_count - first)
                    for lane in range(0, count, size):
                        lanes = min(size, count - lane)
                        if ready:
                            not_finite |= _read_ready(pack, records, top + lane, lanes, first, rows, given, results)
                        else:
                            own = ahead = advance(data(others), first * step(others))
                            if others_stay and first == 0 and step(records, 1) == 1:
                                ahead = advance(data(records), (top + count + lane - TILE_ROWS) * step(records))
                            not_finite |= call(
                                tile, advance(panels, lane * width), half if lanes <= half else size,
                                own, step(others), rows, width, given, results, size, 0, mode, ahead,
                            )  # fmt: skip
                        fold(job, advance(states, lane * state_rows), top + lane, lanes, results, first, rows)
                sure = True
                for lane in range(0, count, size):
                    state, lanes = advance(states, lane * state_rows), min(size, count - lane)
                    sure &= finish(job, state, top + lane, lanes, pending_root, width, given, results)
                if sure:
                    break
                pending_root, redone = 0, redone + 1
        return not_finite

    address, rows = types.intp, array_type(reduction.dtype)
    arguments = (
        address,
        address,
        address,
        array_type(reduction.dtype, 1),
        rows,
        rows,
        reduction.job,
        types.intp,
        SCRATCH,
        types.intp,
    )
    return kernel(sweep, arguments, reduction.name)
