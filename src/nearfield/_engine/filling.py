"""Kernels that write every result: a full block of the matrix, or rows of a condensed one."""

import functools
from typing import Any

import numpy as np
from numba import types

from nearfield._codegen.staging import advance, data, panel_lanes, step
from nearfield._engine.packing import pack_rows
from nearfield._engine.scratch import SCRATCH, divide_scratch
from nearfield._engine.tile import DISTANCES, rows_of, run_tile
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
        pack_rows(pack, others, first, lanes, panels)
        not_finite |= run_tile(
            tile, given, (panels, lanes), rows_of(rows, 0, len(rows)), advance(data(out), first), step(out)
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
        pack_rows(pack, rows, first, stop - first, panels)
        # Rows above this block meet all its panels; then each panel's own rows meet the panels to its right.
        top = 0
        for lane in range(first, stop + size, size):
            height = min(lane, leading) - top
            above, panel = rows_of(rows, top, height), advance(panels, (lane - first) * width)
            if height > 0 and lane < stop:
                target = advance(data(out), pairs_before(top, count) + lane - top - 1)
                run_tile(tile, given, (panel, stop - lane), above, target, count - top - 2, DISTANCES, above[0], 1)
            if height > 0 and lane > first:
                lanes = min(size, stop - top)
                run_tile(tile, given, (advance(panel, -size * width), lanes), above, corner, size)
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
