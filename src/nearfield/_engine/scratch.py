"""Working memory for kernels, which never allocate."""

import ctypes
import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearfield._codegen.control import Pointer, at_address
from nearfield._codegen.staging import data, staged
from nearfield._codegen.symbolic import INT64, Value, builder
from nearfield._runtime.compiler import Native, array_type, helper
from nearfield._runtime.memory import allocate
from nearfield._runtime.tuning import L2_BYTES, PANEL_BYTES, SWEEP_ROWS

SCRATCH = array_type(np.dtype(np.uint8), 1, writable=True)

_FLOAT64 = np.dtype(np.float64)
_TILE_BYTES = PANEL_BYTES * (SWEEP_ROWS + 1)  # one more row lets the start be aligned
_USUAL_COLUMNS = L2_BYTES // PANEL_BYTES


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.memory = np.empty(_TILE_BYTES + L2_BYTES, np.uint8)


_mine = _PerThread()


def scratch(columns: int) -> NDArray[Any]:
    """Room for a tile of results, then for panels: at least one of `columns` columns."""
    if columns <= _USUAL_COLUMNS:
        return _mine.memory
    return allocate((_TILE_BYTES + columns * PANEL_BYTES,), np.dtype(np.uint8), "Use fewer columns.")


def aligned_empty(rows: int, columns: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    """What is loaded and stored a register at a time must not straddle cache lines."""
    memory = allocate((rows * columns + PANEL_BYTES // dtype.itemsize,), dtype, "Use fewer clusters, rows or columns.")
    start = -ctypes.addressof(ctypes.c_char.from_buffer(memory.data)) % PANEL_BYTES // dtype.itemsize
    return memory[start : start + rows * columns].reshape(rows, columns)


def aligned_zeros(rows: int, columns: int) -> NDArray[np.float64]:
    sums = aligned_empty(rows, columns, _FLOAT64)
    sums.fill(0)
    return sums


@staged
def _aligned_as(like: Pointer, memory: Pointer) -> Pointer:
    return at_address((Value(builder().ptrtoint(memory.node, INT64)) + (PANEL_BYTES - 1)) & -PANEL_BYTES, like.element)


@staged
def _past_tile(tile: Pointer) -> Pointer:
    return tile + SWEEP_ROWS * tile.panel_lanes


@helper
def divide_scratch(memory: Native, like: Native) -> Native:
    """Pointers to the tile and the panels, and how many panel columns fit there."""
    tile = _aligned_as(like, data(memory))
    return tile, _past_tile(tile), (len(memory) - _TILE_BYTES) // PANEL_BYTES
