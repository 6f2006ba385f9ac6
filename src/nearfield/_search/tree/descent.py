"""The descent through a tree: for some records, the rows whose keys are within reach, from the nearest boxes first.

It hands over a few rows at a time and then resumes, so that measuring those can shorten the reach. Boxes and sketches
lie along the lanes, and a node is entered only by the records that it can matter to.
"""

import contextlib
import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numba import types

from nearfield._codegen.control import Cell, Pointer, at_address, each_set_bit, loop, loop_while, when
from nearfield._codegen.staging import staged
from nearfield._codegen.symbolic import (
    FLOATS,
    INT32,
    INT64,
    Value,
    across_lanes,
    any_lane,
    constant,
    greater,
    integer,
    intrinsic,
    lane_bits,
    lane_numbers,
    lesser,
    where,
)
from nearfield._engine.folding import Read
from nearfield._runtime.compiler import Native, pointer_type, routine
from nearfield._runtime.tuning import FAN, LEAF_ROWS, LINE_BYTES, PANEL_BYTES, TILE_ROWS
from nearfield._search.tree.kinds import OfCells, OnAxes, digit_keys, digit_reach

_LANES = max(PANEL_BYTES // 4, FAN)
_MOST_LEVELS = 8
_AT_ONCE = 4

# The state of a descent, in 32-bit words: the rows found, what it keeps for each record, and a frame for each level.
FOUND, _REACHES, _LEAF_REACHES, _MARGINS, _GROUPS, _KEYS = 0, *range(2 * LEAF_ROWS, 2 * LEAF_ROWS + 5 * _LANES, _LANES)
STEPS, IS_UNSURE, _DEPTH, _ROWS_LEFT = range(_KEYS + LEAF_ROWS, _KEYS + LEAF_ROWS + 4)
"""How many times a record has met a fan or a leaf; and whether one was undefined, or has ended without a bound."""
_FRAMES = STEPS + FAN
# A frame: its fan or leaf, the children yet to visit, and how many records are in it; the children's ranks for a visit;
# the records; and their keys to each child's box.
_NODE, _PENDING, _COUNT, _RANKS, _RECORDS, _BOX_KEYS = 0, 1, 2, FAN, 2 * FAN, 2 * FAN + _LANES
_FRAME = _BOX_KEYS + _LANES * FAN
STATE_BYTES = 4 * (_FRAMES + (_MOST_LEVELS + 1) * _FRAME)


class Layout(NamedTuple):
    """A `Tree` and the sizes of its sketches, as integers. A list is its address, or 0 if it is unused."""

    order: Any
    leaves: Any
    boxes: Any
    copies: Any
    children: Any
    row_groups: Any
    node_groups: Any
    scaling: Any
    """In float64: the sketch's unit, and what to add to every margin."""
    row_count: Any
    root: Any
    height: Any
    width: Any
    words: Any


class Settings(NamedTuple):
    """What a reduction asks of a walk."""

    state_rows: int
    bound_row: int
    most_copies: int
    first_rows: int
    """How many rows to hand over while a record has no bound."""
    enough: int
    """And how many later, if there are so many: up to LEAF_ROWS."""


class _Arguments(NamedTuple):
    layout: Pointer
    parameters: Pointer
    most_copies: Value
    first_rows: Value
    enough: Value
    allowed: Pointer
    is_masked: Value
    own_groups: Pointer
    records: Pointer
    """Their sketches."""
    count: Value  # type: ignore[assignment]
    bounds: Pointer
    begins: Value
    state: Pointer


def _tree_at(layout: Pointer, stored: Any) -> Layout:
    given = Layout(*(layout[at] for at in range(len(Layout._fields))))
    lists = dict.fromkeys(("order", "copies", "children", "row_groups", "node_groups"), INT32)
    lists |= {"leaves": stored, "boxes": stored, "scaling": FLOATS[64]}
    return given._replace(**{name: at_address(getattr(given, name), element) for name, element in lists.items()})


class _Descent:
    """Emits the routine. If `alone`, there is one record."""

    def __init__(self, kind: OnAxes | OfCells, stored_bits: int, alone: bool, given: _Arguments) -> None:
        self.kind, self.alone, self.given, self.state = kind, alone, given, given.state
        self.real = FLOATS[32] if isinstance(kind, OnAxes) else given.bounds.element
        self.tree = _tree_at(given.layout, FLOATS[stored_bits])
        self.has_groups = given.layout[Layout._fields.index("row_groups")] != 0
        self.records, self.reals = given.records.recast(self.real), given.state.recast(FLOATS[32])
        self.unit, self.found = self.tree.scaling[0].to(given.bounds.element), Cell(0)
        self.stride = self.tree.width + 1 + self.tree.words

    def frame(self, depth: Value | int) -> Pointer:
        return self.state + (integer(depth) * _FRAME + _FRAMES)

    @contextlib.contextmanager
    def each_record(self, frame: Pointer) -> Iterator[tuple[Value, Pointer]]:
        """A loop over the records in a frame, and their keys to its boxes."""
        with contextlib.nullcontext(integer(0)) if self.alone else loop(0, frame[_COUNT]) as at:
            record = at if self.alone else frame[at + _RECORDS].to(INT64)
            yield record, frame.recast(FLOATS[32]) + (at * FAN + _BOX_KEYS)

    def each_keys(
        self, frame: Pointer, lanes: int, other: Any, groups: Value, use: Any, of_digits: bool = False
    ) -> None:
        """`use(place in the frame, record, keys to other(own cell, column))`, which are NaN for the record's own group.

        A few records go at once, so that their sums overlap. The last one makes up their number.
        """
        given, height = (
            self.given,
            1 if self.alone else max(TILE_ROWS * PANEL_BYTES // 2 // (lanes * self.records.itemsize), 1),
        )
        height = min(height, _AT_ONCE)

        def pair(record: Value) -> tuple[Read, Read]:
            row = self.records + record * self.stride + (self.tree.width + 1 if of_digits else 0)
            return lambda at: row[at].spread(lanes), lambda at: other(row[at].spread(lanes), at)

        with contextlib.nullcontext(integer(0)) if self.alone else loop(0, frame[_COUNT], height) as first:
            places = [first if self.alone else lesser(first + at, frame[_COUNT] - 1) for at in range(height)]
            records = [place if self.alone else frame[place + _RECORDS].to(INT64) for place in places]
            pairs = [*map(pair, records)]
            keys = (
                digit_keys(pairs, self.tree.words, lanes)
                if of_digits
                else self.kind.keys(pairs, self.tree.width, given.parameters, self.unit, lanes)
            )
            for place, record, own in zip(places, records, keys, strict=True):
                use(place, record, where(groups == self.state[record + _GROUPS], math.nan, own))

    def groups_at(self, groups: Pointer, node: Value, lanes: int) -> Value:
        found = Cell(constant(-1, INT32, lanes))
        with when(self.has_groups):
            found.value = (groups + node * lanes).load(lanes)
        return found.value

    def count_steps(self, frame: Pointer) -> None:
        (self.state + STEPS).store(self.state[STEPS] + (1 if self.alone else frame[_COUNT]))

    def begin(self) -> None:
        given, top = self.given, self.frame(0)
        (self.state + STEPS).store(constant(0, INT32, 4))
        (top + _NODE).store(self.tree.root)
        (top + _COUNT).store(given.count)
        with loop(0, 1 if self.alone else given.count) as record:
            margin = self.records[record * self.stride + self.tree.width]
            (self.reals + (record + _MARGINS)).store(margin.wide + self.tree.scaling[1])
            (self.state + (record + _GROUPS)).store(given.own_groups.load_or(record, self.has_groups, 0))
            (top + (record + _RECORDS)).store(record)
            (self.state + IS_UNSURE).store(self.state[IS_UNSURE] | (margin != margin).to(INT32))

    def note_reaches(self) -> Value:
        """Returns whether a record has no bound."""
        given, lanes = self.given, None if self.alone else self.given.bounds.panel_lanes
        reaches = self.kind.reach(given.bounds.load(lanes), (self.reals + _MARGINS).load(lanes), self.unit)
        (self.reals + _REACHES).store(reaches)
        (self.reals + _LEAF_REACHES).store(digit_reach(reaches, self.tree.words) if self.kind.has_digits else reaches)
        return (
            reaches == math.inf
            if lanes is None
            else any_lane((reaches == math.inf) & (lane_numbers(lanes) < given.count))
        )

    def enter_fan(self, frame: Pointer) -> None:
        given, fan = self.given, frame[_NODE].to(INT64)
        boxes, folded = self.tree.boxes + fan * self.tree.width * (2 * FAN), self.tree.width - self.kind.extras

        def nearest_point(cell: Value, at: Value) -> Value:
            low, high = ((boxes + (first + at) * FAN).load(FAN).to(self.real) for first in (0, self.tree.width))
            nearest = lesser(greater(low, cell), high)
            extra = high if self.kind.formula.extras_lower_it else low
            return where(at < folded, nearest, extra) if self.kind.extras else nearest

        ranks, groups = Cell(constant(0, FLOATS[32], FAN)), self.groups_at(self.tree.node_groups, fan, FAN)

        def keep(place: Value, record: Value, keys: Value) -> None:
            (frame.recast(FLOATS[32]) + (place * FAN + _BOX_KEYS)).store(keys)
            ranks.value = keys if self.alone else ranks.value + greater(keys, 0)

        self.each_keys(frame, FAN, nearest_point, groups, keep)
        (frame.recast(FLOATS[32]) + _RANKS).store(ranks.value)
        (frame + _PENDING).store(lane_bits((self.tree.copies + fan * FAN).load(FAN) < given.most_copies))
        self.count_steps(frame)

    def pending_children(self, frame: Pointer) -> Value:
        wanted = Cell(0)
        with self.each_record(frame) as (record, box_keys):
            wanted.value = wanted.value | lane_bits(box_keys.load(FAN) <= self.reals[record + _REACHES])
        return wanted.value & frame[_PENDING]

    def step_down(self, frame: Pointer, pending: Value) -> None:
        """Ready the next frame for the nearest of these children."""
        is_pending = (pending.to(INT32).spread(FAN) >> lane_numbers(FAN)) & 1
        # Ranks are not negative, so they sort as their bits do, and the last bits can name the lane.
        ranks = where(is_pending, (frame + _RANKS).load(FAN) & (2**31 - FAN) | lane_numbers(FAN), 2**31 - 1)
        child, below, count = across_lanes(lesser, ranks).to(INT64) & (FAN - 1), frame + _FRAME, Cell(0)
        (frame + _PENDING).store(pending & ~(pending.like(1) << child))
        (below + _NODE).store(self.tree.children[frame[_NODE]] + child)
        if not self.alone:
            with self.each_record(frame) as (record, box_keys):
                (below + (count.value + _RECORDS)).store(record)
                count.value = count.value + (box_keys[child] <= self.reals[record + _REACHES]).to(INT64)
            (below + _COUNT).store(count.value)

    def nearest_of(self, rows: Value, ranks: Value) -> Value:
        """The `first_rows` of these rows, by counting those that rank before each."""
        lanes = lane_numbers(LEAF_ROWS)
        is_among = (rows.to(INT32).spread(LEAF_ROWS) >> lanes) & 1
        ranks, before = where(is_among, ranks.bits & (2**31 - LEAF_ROWS) | lanes, 2**31 - 1), lanes.like(0)
        (self.state + _KEYS).store(ranks)
        for at in range(LEAF_ROWS):
            before = before + (ranks > self.state[_KEYS + at]).to(INT32)
        return rows & lane_bits(before < self.given.first_rows)

    def take_from_leaf(self, frame: Pointer, left: Value, is_open: Value) -> Value:
        """List rows from among those `left`, and return those that may yet be listed."""
        given, leaf = self.given, frame[_NODE].to(INT64)
        width = self.tree.words if self.kind.has_digits else self.tree.width
        cells, numbers = self.tree.leaves + leaf * width * LEAF_ROWS, self.tree.order + leaf * LEAF_ROWS
        for line in range(0, LEAF_ROWS, LINE_BYTES // numbers.itemsize):
            (numbers + line).prefetch()
        within, ranks = Cell(0), Cell(constant(0, FLOATS[32], LEAF_ROWS))
        groups = self.groups_at(self.tree.row_groups, leaf, LEAF_ROWS)

        def column(own: Value, at: Value) -> Value:
            return (cells + at * LEAF_ROWS).load(LEAF_ROWS).to(self.real)

        def compare(place: Value, record: Value, keys: Value) -> None:
            within.value = within.value | lane_bits(keys <= self.reals[record + _LEAF_REACHES])
            ranks.value = keys if self.alone else ranks.value + greater(keys, 0)

        self.each_keys(frame, LEAF_ROWS, column, groups, compare, self.kind.has_digits)
        self.count_steps(frame)
        within.value = within.value & left
        with when(given.is_masked != 0), each_set_bit(within.value) as at:
            within.value = within.value & ~((given.allowed[numbers[at]] == 0).to(INT64) << at)
        taken = Cell(within.value)
        with when(is_open & (intrinsic("ctpop", within.value) > given.first_rows)):
            taken.value = self.nearest_of(within.value, ranks.value)
        with each_set_bit(taken.value) as at:
            (self.state + (self.found.value + FOUND)).store(numbers[at])
            self.found.value = self.found.value + 1
        return within.value & ~taken.value

    def emit(self) -> Value:
        given = self.given
        with when(given.begins != 0):
            self.begin()
        is_open, is_new = self.note_reaches(), Cell(given.begins != 0)
        depth, left = (Cell(self.state[at].to(INT64) & mask) for at, mask in ((_DEPTH, -1), (_ROWS_LEFT, 2**32 - 1)))
        enough = where(is_open, lesser(given.first_rows, given.enough), given.enough)
        with loop_while(lambda: (depth.value >= 0) & (self.found.value < enough)):
            frame = self.frame(depth.value)
            with when(is_new.value):
                self.enter_fan(frame)
                is_new.value = ~is_new.value
            with when(left.value == 0):
                pending, is_bottom = self.pending_children(frame), depth.value == self.tree.height - 1
                depth.value = depth.value - (pending == 0).to(INT64)
                with when(pending != 0):
                    self.step_down(frame, pending)
                    rows = lesser(self.tree.row_count - frame[_FRAME + _NODE].to(INT64) * LEAF_ROWS, LEAF_ROWS)
                    left.value = where(is_bottom, (rows.like(1) << rows) - 1, 0)
                    depth.value, is_new.value = depth.value + (~is_bottom).to(INT64), ~is_bottom
            with when(left.value != 0):
                left.value = self.take_from_leaf(frame + _FRAME, left.value, is_open)
        (self.state + _DEPTH).store(depth.value)
        (self.state + _ROWS_LEFT).store(left.value)
        (self.state + IS_UNSURE).store(self.state[IS_UNSURE] | (is_open & (self.found.value == 0)).to(INT32))
        return self.found.value


def _emit(kind: OnAxes | OfCells, stored_bits: int, alone: bool, arguments: Any) -> Value:
    return _Descent(kind, stored_bits, alone, _Arguments(*arguments)).emit()


@functools.cache
def descent_routine(kind: OnAxes | OfCells, stored: np.dtype[Any], dtype: np.dtype[Any], alone: bool) -> int:
    """The address of the routine that lists more rows at FOUND, and returns how many: 0 once there are no more."""
    emit = staged(functools.partial(_emit, kind, 8 * stored.itemsize, alone), types.intp)

    def descend(arguments: Native) -> Native:
        return emit(arguments)

    size, (layout, numbers, raw, real) = types.intp, map(pointer_type, (np.int64, np.int32, np.uint8, dtype))
    return routine(
        descend, (types.Tuple([layout, real, *[size] * 3, raw, size, numbers, raw, size, real, size, numbers]),)
    )
