"""Kernels that write every result: a full block of the matrix, or rows of a condensed one."""

import functools
from typing import Any

import numpy as np
from numba import types

from nearfield._codegen.staging import advance, call, data, panel_lanes, step
from nearfield._engine.scratch import SCRATCH, divide_scratch
from nearfield._engine.tile import DISTANCES
from nearfield._runtime.compiler import Kernel, Native, array_type, helper, kernel
from nearfield._runtime.tuning import L1_BYTES, PANEL_BYTES, TILE_ROWS


def _fill(
    pack: int, tile: int, parameters: Native, rows: Native, others: Native, out: Native, memory: Native
) -> Native:
    """The others lie along the lanes, so each vector of results is one contiguous store."""
    given, count, width = data(parameters), len(others), max(others.shape[1], 1)
    _, panels, room = divide_scratch(memory, given)
    if len(rows) <= TILE_ROWS:  # each panel is used once
        room = L1_BYTES // 4 // PANEL_BYTES
    block = max(room // width, 1) * panel_lanes(given)
    not_finite = 0
    for first in range(0, count, block):
        lanes = min(block, count - first)
        source = advance(data(others), first * step(others))
        call(pack, source, step(others), step(others, 1), lanes, others.shape[1], panels)
        target = advance(data(out), first)
        not_finite |= call(
            tile,
            panels,
            lanes,
            data(rows),
            step(rows),
            len(rows),
            rows.shape[1],
            given,
            target,
            step(out),
            0,
            DISTANCES,
            data(rows),
        )
    return not_finite


@helper
def pairs_before(row: int, count: int) -> int:
    """Where the pairs (row, later rows) start in the condensed matrix of `count` rows."""
    return row * (2 * count - row - 1) // 2


def _fill_condensed(
    pack: int, tile: int, parameters: Native, rows: Native, leading: int, out: Native, memory: Native
) -> None:
    """Each of the `leading` first rows against all that follow it."""
    given, count, width = data(parameters), len(rows), rows.shape[1]
    corner, panels, room = divide_scratch(memory, given)
    size = panel_lanes(given)
    block = room // max(width, 1) * size
    for first in range(0, count, block):
        stop = min(first + block, count)
        call(pack, advance(data(rows), first * step(rows)), step(rows), 1, stop - first, width, panels)
        # Rows above this block meet all its panels; then each panel's own rows meet the panels to its right.
        top = 0
        for lane in range(first, stop + size, size):
            height = min(lane, leading) - top
            above, panel = advance(data(rows), top * step(rows)), advance(panels, (lane - first) * width)
            if height > 0 and lane < stop:
                target = advance(data(out), pairs_before(top, count) + lane - top - 1)
                call(
                    tile,
                    panel,
                    stop - lane,
                    above,
                    step(rows),
                    height,
                    width,
                    given,
                    target,
                    count - top - 2,
                    1,
                    DISTANCES,
                    above,
                )
            if height > 0 and lane > first:
                lanes, own = min(size, stop - top), advance(panel, -size * width)
                call(tile, own, lanes, above, step(rows), height, width, given, corner, size, 0, DISTANCES, above)
                for i in range(height):
                    target = advance(data(out), pairs_before(top + i, count) - i - 1)
                    for j in range(i + 1, lanes):
                        target[j] = corner[i * size + j]
            top = lane


@functools.cache
def fill_kernel(dtype: np.dtype[Any]) -> Kernel:
    rows, out = array_type(dtype), array_type(dtype, writable=True)
    return kernel(_fill, (types.intp, types.intp, array_type(dtype, 1), rows, rows, out, SCRATCH))


@functools.cache
def condensed_kernel(dtype: np.dtype[Any]) -> Kernel:
    parameters, out = array_type(dtype, 1), array_type(dtype, 1, writable=True)
    return kernel(_fill_condensed, (types.intp, types.intp, parameters, array_type(dtype), types.intp, out, SCRATCH))
