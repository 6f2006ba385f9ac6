"""Keep the k nearest, as a sorted list in each lane. Among equal distances the lowest index wins.

The state of a panel is k values in order, the last value that they beat, and the bits of their k indices.
"""

import contextlib
import functools
import math
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import numpy as np
from numba import types

from nearfield._codegen.control import Cell, Pointer, each_set_bit, loop, on_stack, when
from nearfield._codegen.staging import advance, call, data, panel_lanes, staged, step
from nearfield._codegen.symbolic import (
    INT64,
    Value,
    any_lane,
    constant,
    greater,
    lane_bits,
    lane_numbers,
    lesser,
    where,
)
from nearfield._engine.reduction import Field, Numbers, Reduction, number_at
from nearfield._engine.tile import rows_within
from nearfield._reductions import reservoir
from nearfield._reductions.selection import precedes
from nearfield._runtime.compiler import Kernel, Native, array_type, helper, kernel
from nearfield._runtime.tuning import LINE_BYTES, LONGEST_LIST, PREFETCH_BYTES
from nearfield._types import Array

_MOST_ON_KEYS = 16  # a longer list has a near-tie too often
_MOST_IN_REGISTERS = 2
_INDEX = np.dtype(np.intp)

Indices = Annotated[Array, Field(np.intp, 2, "result")]
Distances = Annotated[Array, Field(None, 2, "result")]


class Lists(NamedTuple):
    """The nearest rows of some records, as k x records with like strides. An empty place is at infinity."""

    index: Indices  # type: ignore[assignment]
    distance: Distances


def empty_lists(k: int, count: int, dtype: np.dtype[Any]) -> Lists:
    """Callers take one or two ranks as separate arrays, and more as the columns of one."""
    order: Any = "C" if k <= 2 else "F"
    return tuple.__new__(Lists, (np.empty((k, count), _INDEX, order), np.empty((k, count), dtype, order)))


class _State:
    """The state at `start`. A constant `k` unrolls the loops over the ranks."""

    def __init__(self, start: Pointer, k: Value | int, one_lane: bool = False) -> None:
        self.start, self.k, self.lanes = start, k, start.panel_lanes
        self._count = None if one_lane else self.lanes

    def __getitem__(self, row: Value | int) -> Value:
        return (self.start + row * self.lanes).load(self._count)

    def __setitem__(self, row: Value | int, value: Value) -> None:
        (self.start + row * self.lanes).store(value)

    def each(self, first: int, stop: Value | int, visit: Callable[[Any], None]) -> None:
        if isinstance(stop, int):
            for row in range(first, stop):
                visit(row)
        else:
            with loop(first, stop) as at:
                visit(at)

    def copy_to(self, other: "_State") -> None:
        self.each(0, 2 * self.k + 1, lambda row: other.__setitem__(row, self[row]))

    def empty(self, valid: Value) -> None:
        nothing = constant(math.inf, self.start.element, self.lanes)
        admits_none = where(lane_numbers(self.lanes) < valid, nothing, -math.inf)
        self.each(0, self.k, lambda rank: self.__setitem__(rank, admits_none))
        self[self.k] = nothing
        self.each(0, self.k, lambda rank: self.__setitem__(self.k + 1 + rank, constant(0, nothing.element, self.lanes)))

    def admit(self, value: Value, place: Value, in_order: bool) -> None:
        """Insert a value in each lane. If rows come `in_order` of index, a tie needs no look at the index."""
        places, last = self.k + 1, self[self.k - 1]

        def goes_before(rank: Any) -> Any:
            if in_order:
                return value < self[rank]
            return (value < self[rank]) | ((value == self[rank]) & (place < self[places + rank].bits))

        # What the next rank takes if it gives way: the row that this one lost, or else the new row.
        before, pushed = Cell(self[0]), Cell(place.as_float)

        def settle(rank: Any) -> None:
            gives_way, kept, kept_place = goes_before(rank), self[rank], self[places + rank]
            is_first = isinstance(rank, int) and rank == 0
            self[rank] = lesser(value if is_first else greater(before.value, value), kept)
            self[places + rank] = where(gives_way, pushed.value, kept_place)
            before.value, pushed.value = kept, where(gives_way, kept_place, place.as_float)

        settle(0)
        self.each(1, self.k, settle)
        self[self.k] = where(self[self.k - 1] < last, last, self[self.k])

    def admit_together(self, rows: Value, row: Callable[[Value], tuple[Value, Value]], in_order: bool) -> None:
        """A row seldom enters more than one lane, so rows that enter different lanes share one pass over the list."""
        nothing = constant(math.inf, self.start.element, self.lanes)
        held, held_place = Cell(nothing), Cell(nothing.bits.like(np.iinfo(np.int32).max))
        with each_set_bit(rows) as at:
            value, place = row(at)
            enters = value < self[self.k - 1] if in_order else value <= self[self.k - 1]
            with when(any_lane(enters & (held.value < nothing))):
                self.admit(held.value, held_place.value, in_order)
                held.value = nothing
            held.value, held_place.value = where(enters, value, held.value), where(enters, place, held_place.value)
        with when(rows != 0):
            self.admit(held.value, held_place.value, in_order)

    def unsure_lanes(self, roots: "_State", ulps: Value) -> Value:
        """Where a root needs a rescue, or may have made a tie of keys that differ."""
        unsure, margin = Cell(0), 1 + ulps * float(self[0].limits.eps)

        def check(rank: Any) -> None:
            merged = (self[rank] < self[rank + 1]) & (roots[rank + 1] <= roots[rank] * margin)
            unsure.value = unsure.value | lane_bits((roots[rank] != roots[rank]) | merged)

        self.each(0, self.k, check)
        return unsure.value


@functools.cache
def _helpers(fixed: int | None) -> tuple[Kernel, Kernel, Kernel, Kernel]:
    def lists(start: Pointer, k: Value) -> _State:
        return _State(start, fixed or k)

    empty = staged(lambda state, k, lanes: lists(state, k).empty(lanes))
    unsure_lanes = staged(lambda state, k, roots, ulps: lists(state, k).unsure_lanes(lists(roots, k), ulps))

    def emit_fold(state: Pointer, k: Value, lanes: Value, tile: Pointer, numbers: Numbers, count: Value) -> None:
        in_order = isinstance(numbers, Value)
        stored = own = lists(state, k)
        if fixed:  # a copy that nothing else can touch, which LLVM turns into registers
            own = lists(on_stack(state.element, (2 * fixed + 1) * stored.lanes), k)
            stored.copy_to(own)

        def row(at: Value) -> tuple[Value, Value]:
            value = (tile + at * own.lanes).load(own.lanes)
            return value, number_at(numbers, at).to(value.bits.element).spread(own.lanes)

        # At first most rows change some lane.
        is_early = numbers < lanes * (4 * k if fixed else 1) if isinstance(numbers, Value) else count < 0
        with when(is_early), loop(0, count) as at:
            own.admit(*row(at), in_order)
        with when(~is_early):
            rows = rows_within(tile, count, own[own.k - 1], strictly=in_order)
            if fixed:
                with each_set_bit(rows) as at:
                    own.admit(*row(at), in_order)
            else:
                own.admit_together(rows, row, in_order)
        if fixed:
            own.copy_to(stored)

    fold_tile = staged(emit_fold, types.none)

    @staged
    def take_pair(state: Pointer, k: Value, lane: Value, other: Value, distance: Value) -> None:
        own = _State(state + lane, fixed or k, one_lane=True)
        with contextlib.nullcontext() if fixed else when(distance <= own[k - 1]):
            own.admit(distance, other.to(distance.bits.element), in_order=False)

    @staged
    def write(
        values: Pointer, state: Pointer, k: Value, lanes: Value, index: Pointer, distance: Pointer, steps: Any
    ) -> None:
        kept, found = lists(values, k), lists(state, k)

        def by_rank(rank: Any) -> None:
            for start in (index, distance):  # a store to a line that is not in cache holds up those behind it
                for line in range(0, kept.lanes, LINE_BYTES // start.itemsize):
                    (start + (rank * steps[0] + line + PREFETCH_BYTES // 8)).prefetch()
            (index + rank * steps[0]).store(found[found.k + 1 + rank].bits.to(INT64), lanes)
            (distance + rank * steps[0]).store(kept[rank], lanes)

        with when(steps[1] == 1):
            kept.each(0, kept.k, by_rank)
        with when(steps[1] != 1), loop(0, lanes) as lane, loop(0, k) as rank:
            target = lane * steps[1] + rank * steps[0]
            (index + target).store(state[(k + 1 + rank) * kept.lanes + lane].bits)
            (distance + target).store(values[rank * kept.lanes + lane])

    @helper
    def start(job: Native, state: Native, record: int, lanes: int) -> None:
        empty(state, len(job.index), lanes)

    @helper
    def fold(job: Native, state: Native, record: int, lanes: int, tile: Native, numbers: Native, count: int) -> None:
        fold_tile(state, len(job.index), lanes, tile, numbers, count)

    @helper
    def take(job: Native, state: Native, record: int, lane: int, other: int, distance: float, spare: Native) -> None:
        take_pair(state, len(job.index), lane, other, distance)

    @helper
    def finish(job: Native, state: Native, record: int, lanes: int, rooting: Native, spare: Native) -> bool:
        index, distance, k, (root, width, parameters) = job.index, job.distance, len(job.index), rooting
        if root:
            ulps = call(root, state, (k + 1) * panel_lanes(state), width, parameters, spare)
            if unsure_lanes(state, k, spare, ulps) & ((1 << lanes) - 1):
                return False
        steps = step(index), step(index, 1)
        index_at, distance_at = advance(data(index), record * steps[1]), advance(data(distance), record * steps[1])
        write(spare if root else state, state, k, lanes, index_at, distance_at, steps)
        return True

    return fold, start, finish, take


def _merge(index: Native, distance: Native, more_index: Native, more: Native, has_results: Native) -> None:
    """Count how many of the best k each list gives, and then merge from the back, which needs no spare room."""
    k = len(index)
    for row in range(index.shape[1]):
        own = 0
        for rank in range(k if has_results[row] else 0):
            own += precedes(distance[own, row], index[own, row], more[rank - own, row], more_index[rank - own, row])
        new = k - own
        while new:
            if own and precedes(
                more[new - 1, row], more_index[new - 1, row], distance[own - 1, row], index[own - 1, row]
            ):
                own -= 1
                index[own + new, row], distance[own + new, row] = index[own, row], distance[own, row]
            else:
                new -= 1
                index[own + new, row], distance[own + new, row] = more_index[new, row], more[new, row]


@functools.cache
def _merge_kernel(dtype: np.dtype[Any]) -> Kernel:
    lists = [array_type(each, writable=True) for each in (np.dtype(np.intp), dtype)]
    return kernel(_merge, (*lists, *lists, array_type(np.dtype(bool), 1)))


def merge_lists(lists: Lists, more: Lists, has_results: Array) -> None:
    _merge_kernel(lists.distance.dtype)(*lists[:2], *more[:2], has_results)


@functools.lru_cache(maxsize=256)
def nearest_reduction(k: int, dtype: np.dtype[Any]) -> Reduction:
    declared: dict[str, Any] = {
        "bound": "k-th nearest",
        "k": k,
        "copies": k,
        "splits_others": True,
        "merge": merge_lists,
    }
    if k > LONGEST_LIST:
        helpers = reservoir.fold, reservoir.start, reservoir.finish, reservoir.take
        return Reduction(Lists, dtype, *helpers, state_rows=reservoir.state_rows(k), **declared)
    helpers = _helpers(k if k <= _MOST_IN_REGISTERS else None)
    return Reduction(
        Lists, dtype, *helpers, bound_row=k - 1, state_rows=2 * k + 1, on_keys=k <= _MOST_ON_KEYS, **declared
    )
