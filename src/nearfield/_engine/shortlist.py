"""Listing the pairs that rounded rows cannot rule out.

Let e be a row's rounding error, d the distance between two rows, and r that between their rounded forms. By the
triangle inequality |d - r| <= e_x + e_y. So a pair cannot matter if r - e_x - e_y exceeds either the reduction's own
bound, or the k-th least r + e_x + e_y.
"""

import functools
import math
from typing import Any

import numpy as np
from numba import types

from nearfield._engine.lanes import advance, call, staged
from nearfield._engine.rounding import ERROR, EXTRAS, KEY_ERROR, SMALLEST, SQUARES, WORD
from nearfield._engine.staging import Cell, Pointer, first_set_bit, loop, loop_while, when
from nearfield._engine.symbolic import (
    INT32,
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
from nearfield._engine.tile import UNCHECKED_KEYS
from nearfield._engine.tuning import PANEL_BYTES, SCREEN_GROUP, SCREEN_SPAN
from nearfield._runtime.compiler import Native, pointer_type, routine

LANES = PANEL_BYTES // WORD.itemsize
RECORD_BITS = SCREEN_GROUP.bit_length()
"""A listed pair is its other row, and then this many bits for its record within the group."""

REACH, SETTLED, LEAST = range(3)
"""Rows of a group's notes, with a column for each record.

REACH is the reduction's bound as a Euclidean length, plus e_x. Pairs up to the key SETTLED are measured first. From
LEAST on come the k least keys seen, in order.
"""

_MARGIN = 1 + 1e-4  # for the rounding of the exact distances, and of the bounds here
_FLOOR = 10 * SMALLEST  # for all that underflows


def _extra(panel: Pointer, width: Value, which: int) -> Value:
    return (panel + (width - (EXTRAS - which)) * LANES).load(LANES)


def _note(notes: Pointer, row: Value | int) -> Pointer:
    return notes + row * SCREEN_GROUP


@staged
def note_reach(notes: Pointer, panels: Pointer, width: Value, record: Value, bounds: Pointer, factor: Value) -> None:
    """Take in one panel of a reduction's bounds. `factor` makes a bound a squared length, unless it is 0."""
    bound = bounds.load(bounds.panel_lanes)
    length = where(factor == 0, bound, np.sqrt(bound * factor)).to(notes.element)
    own = panels + ((record & -LANES) * width + (record & (LANES - 1)))
    error = (own + (width - (EXTRAS - ERROR)) * LANES).load(bounds.panel_lanes)
    (_note(notes, REACH) + record).store(length * _MARGIN + error + _FLOOR)


@staged
def _begin(notes: Pointer, k: Value, panel: Pointer, width: Value, lanes: Value) -> Value:
    """Returns whether every record could be rounded."""
    with loop(0, k) as rank:
        _note(notes, LEAST + rank).store(constant(math.inf, notes.element, LANES))
    _note(notes, SETTLED).store(constant(-math.inf, notes.element, LANES))
    return ~any_lane(~(_extra(panel, width, ERROR) < math.inf) & (lane_numbers(LANES) < lanes))


@staged
def _note_least(notes: Pointer, k: Value, keys: Pointer, count: Value) -> None:
    """Only the two least of every (k - 1)-th row are tried, which needs no branch. A miss just loosens the bound."""
    nothing, stride = constant(math.inf, keys.element, LANES), greater(k - 1, 1)
    with loop(0, stride) as first:
        least, second = Cell(nothing), Cell(nothing)
        with loop(first, count, stride) as at:
            key = (keys + at * LANES).load(LANES)
            second.value, least.value = lesser(greater(least.value, key), second.value), lesser(key, least.value)
        with when(any_lane(least.value < _note(notes, LEAST + k - 1).load(LANES))), loop(0, k) as rank:
            kept = _note(notes, LEAST + rank).load(LANES)
            _note(notes, LEAST + rank).store(lesser(least.value, kept))
            lost = greater(least.value, kept)
            least.value, second.value = lesser(lost, second.value), greater(lost, second.value)
    _note(notes, SETTLED).store(_note(notes, LEAST + k - 1).load(LANES))


@staged
def _greatest_key(notes: Pointer, k: Value, panel: Pointer, width: Value, lanes: Value, errors: Pointer) -> Value:
    """Each e_y is at most errors[0], and at most errors[1] |y|, where |y| <= |x| + r."""
    squares, own = _extra(panel, width, SQUARES), _extra(panel, width, ERROR) + _FLOOR
    most, share, size = errors[0], errors[1], np.sqrt(squares) * _MARGIN
    kth = np.sqrt(greater(_note(notes, SETTLED).load(LANES) + 7 * KEY_ERROR * squares, 0)) * _MARGIN
    kth = where(k > 0, kth + own + lesser(share * (size + kth), most), math.inf)
    reach = lesser(kth * _MARGIN + own, _note(notes, REACH).load(LANES))
    reach = lesser((reach + share * size) / (1 - share), reach + most)
    return where(lane_numbers(LANES) < lanes, reach * reach * _MARGIN, math.nan)


@staged
def _append(keys: Pointer, count: Value, greatest: Value, first_pair: Value, listed: Value, *lists: Any) -> Value:
    """A row with hits joins a queue. At its turn it lists one, and joins again if it has more. So nothing branches."""
    pairs, pair_keys, queue = lists
    head, tail = Cell(0), Cell(0)

    def join(entry: Value) -> None:
        (queue + tail.value).store(entry)
        tail.value = tail.value + (entry.to(INT32) != 0).to(INT64)

    with loop(0, count) as row:
        join((row << 32) | lane_bits((keys + row * LANES).load(LANES) <= greatest))
    with loop_while(lambda: head.value < tail.value):
        entry = queue[head.value]
        row, lane = entry >> 32, first_set_bit(entry)
        (pairs + (listed + head.value)).store(first_pair + (row << RECORD_BITS) + lane)
        (pair_keys + (listed + head.value)).store(keys[row * LANES + lane])
        join(entry & (entry - 1))
        head.value = head.value + 1
    return listed + head.value


def _shortlist(
    tile: int, panels: Native, count: int, others: Native, other_count: int, width: int, k: int,
    errors: Native, notes: Native, keys: Native, pairs: Native, pair_keys: Native, queue: Native, most: int,
) -> int:  # fmt: skip
    for record in range(0, count, LANES):
        if not _begin(advance(notes, record), k, advance(panels, record * width), width, count - record):
            return -1
    listed = 0
    for first in range(0, other_count, SCREEN_SPAN):
        rows, span = min(SCREEN_SPAN, other_count - first), advance(others, first * width)
        # A list that fills too fast is given up early. The k nearest fill it fastest at the start.
        allowed = min(most, most // 8 + 8 * k * count + most * (first + rows) // other_count)
        for record in range(0, count, LANES):
            panel, own = advance(panels, record * width), advance(notes, record)
            call(tile, panel, LANES, span, width, rows, width, errors, keys, LANES, 0, UNCHECKED_KEYS)
            if k:
                _note_least(own, k, keys, rows)
            greatest = _greatest_key(own, k, panel, width, count - record, errors)
            listed = _append(keys, rows, greatest, first << RECORD_BITS | record, listed, pairs, pair_keys, queue)
            if listed > allowed:
                return -1
    return listed


def _choose(
    is_first: int, listed: int, pairs: Native, keys: Native, notes: Native, others: Native, width: int, chosen: Native
) -> int:
    count = 0
    for at in range(listed):
        pair, key = pairs[at], keys[at]
        chosen[count], record = pair, pair & ((1 << RECORD_BITS) - 1)
        is_early = key <= notes[SETTLED * SCREEN_GROUP + record]
        if is_first:
            count += is_early
        else:
            reach = notes[REACH * SCREEN_GROUP + record] + others[((pair >> RECORD_BITS) + 1) * width + ERROR - EXTRAS]
            count += (not is_early) & (key <= reach * reach * np.float32(_MARGIN))
    return count


@functools.cache
def shortlist_routines() -> tuple[int, int]:
    """The addresses of two routines.

    The first lists a group's pairs with their keys, and returns how many. It returns -1 if they pass `most`, beyond
    which it may write SCREEN_SPAN * LANES more, or if a record could not be rounded.

    The second chooses those still in reach: first the likely k nearest, whose exact distances shorten the reach for
    the rest.
    """
    real, pair, size = pointer_type(WORD), pointer_type(np.dtype(np.int64)), types.intp
    return (
        routine(_shortlist, (size, real, size, real, size, size, size, real, real, real, pair, real, pair, size)),
        routine(_choose, (size, size, pair, real, real, real, size, pair)),
    )
