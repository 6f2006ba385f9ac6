"""One block of a pass of Lloyd's iteration as a single call, so that threads seldom need the GIL.

It takes the steps of `Assignment.update` and of `Means`, through their own kernels, on runs of rows that stay in cache.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types

from nearfield._algorithms.assignment import MOST_DOUBTED, Assignment, bounds_kernels
from nearfield._algorithms.means import Means, hard_kernel
from nearfield._codegen.staging import call
from nearfield._engine.packing import pick_kernel
from nearfield._engine.scratch import SCRATCH, scratch
from nearfield._engine.sweep import sweep_kernel
from nearfield._engine.tiled import Tiled
from nearfield._inputs.numbers import FLOAT32, FLOAT64
from nearfield._reductions.nearest import Lists, empty_lists, nearest_reduction
from nearfield._runtime.compiler import Kernel, Native, address_of, array_type, kernel
from nearfield._runtime.tuning import L2_BYTES
from nearfield._types import Array

_INDEX, _LABEL = np.dtype(np.intp), np.dtype(np.int32)


class _Addresses(NamedTuple):
    in_doubt: int
    store: int
    pick: int
    sweep: int
    pack: int
    tile: int
    root: int
    add: int
    transfer: int


def _assign_and_sum(at: Native, shared: Native, block: Native, spare: Native, sums: Native) -> int:
    """Returns how many labels changed."""
    (parameters, centers, origins, shifts, state_rows, is_squared, is_running), changed = shared, 0
    (index, distance), listed, picked, moves, memory = spare
    for first in range(0, len(block[0]), len(listed)):
        run = slice(first, first + len(listed))
        rows, weights, labels, slack = block[0][run], block[1][run], block[2][run], block[3][run]
        count = call(at.in_doubt, labels, slack, shifts, listed) if len(shifts) else len(rows)
        if count < MOST_DOUBTED * len(rows):
            doubted, searched = listed[:count], picked[:count]
            call(at.pick, rows, doubted, searched)
        else:
            doubted, searched, count = listed[:0], rows, len(rows)
        lists = Lists(index[:, :count], distance[:, :count])
        call(at.sweep, at.pack, at.tile, at.root, parameters, searched, 0, centers, 0, lists, state_rows, memory)
        moved = call(at.store, lists.index, lists.distance, is_squared, doubted, labels, slack, moves)
        if is_running:
            call(at.transfer, rows[:, : origins[1]], weights, labels, origins[0], sums, moves[:moved])
        else:
            call(at.add, rows[:, : origins[1]], weights, labels, origins[0], sums)
        changed += moved
    return changed


@functools.cache
def _kernel(dtype: np.dtype[Any]) -> Kernel:
    size, rows, reals = types.intp, array_type(dtype), array_type(FLOAT64)
    shared = array_type(dtype, 1), rows, types.Tuple([reals, size]), array_type(FLOAT64, 1), size, size, size
    block = rows, array_type(FLOAT64, 1), array_type(_LABEL, 1), array_type(FLOAT32, 1)
    spare = nearest_reduction(1, dtype).numba_job, array_type(_INDEX, 1), rows, array_type(_LABEL), SCRATCH
    addresses = types.NamedUniTuple(size, len(_Addresses._fields), _Addresses)
    return kernel(_assign_and_sum, (addresses, *map(types.Tuple, (shared, block, spare)), reals))


def fused_pass(
    assignment: Assignment, means: Means, origins: Array, is_running: bool
) -> Callable[[slice], tuple[Array, int]]:
    """For an assignment that has `plain_centers`: the function that gives a block's sums, and how many moved."""
    records, measure, k = assignment.records, assignment.measure, 2 if len(assignment.shifts) else 1
    assert isinstance(measure, Tiled)
    dtype, reduction = measure.dtype, nearest_reduction(k, measure.dtype)
    kernels = *bounds_kernels(dtype), pick_kernel(dtype), reduction.compiled(sweep_kernel)
    sums = hard_kernel(False, dtype, _LABEL), hard_kernel(False, dtype, _LABEL, True)
    addresses = _Addresses(*map(address_of, kernels), *measure.sweeping, measure.root, *map(address_of, sums))  # type: ignore[call-arg]
    shared = measure.parameters, assignment.plain_centers, (origins, means.columns), assignment.shifts
    settings, run = (reduction.state_rows, int(assignment.is_squared), int(is_running)), _kernel(dtype)
    size = max(L2_BYTES // 2 // (measure.columns * dtype.itemsize + 48) // 64, 1) * 64

    def of_block(block: slice) -> tuple[Array, int]:
        own = records.rows(block), records.relative_weights(block), assignment.labels[block], assignment.slack[block]
        lists = empty_lists(k, size, dtype), np.empty(size, _INDEX), np.empty((size, measure.columns), dtype)
        spare = *lists, np.empty((size, 2), _LABEL), scratch(measure.columns + reduction.state_rows)
        return (sums := means.empty_sums(origins)), run(addresses, shared + settings, own, spare, sums)

    return of_block
