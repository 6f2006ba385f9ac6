"""Any reduction that has a bound, over only the rows that a mask allows."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import types

from nearfield._codegen.control import Pointer, loop
from nearfield._codegen.staging import data, staged
from nearfield._codegen.symbolic import Value, where
from nearfield._engine.reduction import Numbers, Reduction, number_at
from nearfield._runtime.compiler import Native, array_type, helper

MASK = array_type(np.dtype(np.uint8), 1)
EVERY_ROW = np.empty(0, np.uint8)
"""In place of a mask, for kernels that take one."""


@dataclass(frozen=True, eq=False)
class Masked(Reduction):
    """Its job is the pair of the plain one's job and the mask, as contiguous bytes."""

    @property
    def numba_job(self) -> Any:
        return types.Tuple([super().numba_job, MASK])


@staged
def _hide(tile: Pointer, numbers: Numbers, count: Value, allowed: Pointer) -> None:
    with loop(0, count) as at:
        row = tile + at * tile.panel_lanes
        row.store(where(allowed[number_at(numbers, at)] != 0, row.load(tile.panel_lanes), math.nan))


def masked(plain: Reduction) -> Any:
    start_plain, fold_plain, take_plain, finish_plain = plain.start, plain.fold, plain.take, plain.finish
    assert take_plain

    def start(job: Native, state: Native, record: int, lanes: int) -> None:
        start_plain(job[0], state, record, lanes)

    def fold(job: Native, state: Native, record: int, lanes: int, tile: Native, numbers: Native, count: int) -> None:
        _hide(tile, numbers, count, data(job[1]))
        fold_plain(job[0], state, record, lanes, tile, numbers, count)

    def take(job: Native, state: Native, record: int, lane: int, other: int, distance: float, spare: Native) -> None:
        if job[1][other]:
            take_plain(job[0], state, record, lane, other, distance, spare)

    def finish(job: Native, state: Native, record: int, lanes: int, root: Native, spare: Native) -> Native:
        return finish_plain(job[0], state, record, lanes, root, spare)

    # A hidden row's NaN could leave an unchecked bad record unseen, so it never ranks on keys.
    changed = {each.__name__: helper(each) for each in (start, fold, take, finish)} | {"on_keys": False, "copies": 0}
    return Masked(**{name: getattr(plain, name) for name in plain.__dataclass_fields__} | changed)  # type: ignore[arg-type]
