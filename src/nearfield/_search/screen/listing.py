"""Listing the pairs that rounded rows cannot rule out.

Let d be the distance between two rows, r that between their rounded forms, and e a row's rounding error. Then

    |d - r|     <= e_x + e_y               by the triangle inequality, which is the tighter for close rows;
    |d^2 - r^2| <= 2 (e_x |y| + e_y |x|)   by Cauchy-Schwarz, as rounding keeps lengths.

So the k-th least r bounds the k-th least d, and a bound on d gives a greatest r that can matter.
"""

import functools
import math

import numpy as np
from numba import types

from nearfield._codegen.control import Cell, Pointer, loop, when
from nearfield._codegen.staging import advance, call, staged
from nearfield._codegen.symbolic import Value, any_lane, constant, greater, lane_numbers, lesser, where
from nearfield._engine.tile import UNCHECKED_KEYS, each_within
from nearfield._runtime.compiler import Native, pointer_type, routine
from nearfield._runtime.tuning import PANEL_BYTES, SCREEN_GROUP, SCREEN_SPAN
from nearfield._search.screen.rounding import ERROR, EXTRAS, KEY_ERROR, SMALLEST, SQUARES, WORD

LANES = PANEL_BYTES // WORD.itemsize
RECORD_MASK = SCREEN_GROUP - 1
RECORD_BITS = RECORD_MASK.bit_length()
"""A listed pair is its other row, and then this many bits for its record within the group."""

REACH, GREATEST, SETTLED, LEAST = range(4)
"""Rows of a group's notes, with a column for each record.

REACH is the reduction's bound as a Euclidean length, and GREATEST the last key that can matter. From LEAST on come the
k least keys seen, in order, and SETTLED repeats the k-th.
"""

_MARGIN = 1 + 1e-4  # for the rounding of the exact distances, and of the bounds here
_FLOOR = 10 * SMALLEST  # for all that underflows


def _extra(panel: Pointer, width: Value, which: int) -> Value:
    return (panel + (width - (EXTRAS - which)) * LANES).load(LANES)


def _note(notes: Pointer, row: Value | int) -> Pointer:
    return notes + row * SCREEN_GROUP


@staged
def note_reach(notes: Pointer, bounds: Pointer, factor: Value) -> None:
    """Take in one panel of a reduction's bounds. `factor` makes a bound a squared length, unless it is 0."""
    bound = bounds.load(bounds.panel_lanes)
    _note(notes, REACH).store(where(factor == 0, bound, np.sqrt(bound * factor)))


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


class _Leeway:
    """How far d and r may lie apart, for a record against others with at most such an e_y, e_y / |y| and |y|.

    `blur` is how far a result may lie from d itself, where the formula measures a pair again.
    """

    def __init__(
        self, squares: Value, error: Value, most: Value, share: Value, longest: Value, stretch: Value, blur: Value
    ) -> None:
        self.own, self.most, self.share, self.size = error + _FLOOR, most, share, np.sqrt(squares) * _MARGIN
        self.blur, products = blur, 2 * (self.own * longest + most * self.size)
        self.squared = (products + stretch * (squares + longest * longest)) * _MARGIN + _FLOOR**2

    def greatest_distance(self, r: Value) -> Value:
        """As |y| <= |x| + r, a few long others need not loosen the bound for the rest."""
        other = lesser(self.share * (self.size + r), self.most)
        return lesser(r + self.own + other, np.sqrt(r * r + self.squared)) + self.blur

    def greatest_key(self, distance: Value) -> Value:
        d = (distance + self.blur) * _MARGIN + _FLOOR
        r = lesser((d + self.own + self.share * self.size) / (1 - self.share), d + self.own + self.most)
        return lesser(r * r, d * d + self.squared) * _MARGIN


@staged
def _greatest_key(notes: Pointer, k: Value, panel: Pointer, width: Value, lanes: Value, extremes: Pointer) -> Value:
    squares, error = (_extra(panel, width, which) for which in (SQUARES, ERROR))
    leeway = _Leeway(squares, error, *(extremes[at] for at in range(5)))
    kth = np.sqrt(greater(_note(notes, SETTLED).load(LANES) + 7 * KEY_ERROR * squares, 0)) * _MARGIN
    bound = lesser(where(k > 0, leeway.greatest_distance(kth), math.inf), _note(notes, REACH).load(LANES))
    greatest = where(lane_numbers(LANES) < lanes, leeway.greatest_key(bound), math.nan)
    _note(notes, GREATEST).store(greatest)
    return greatest


@staged
def _is_in_reach(key: Value, pair: Value, notes: Pointer, extremes: Pointer, width: Value, *tables: Pointer) -> Value:
    """By the pair's own leeway."""
    record, (rows, others) = pair & RECORD_MASK, tables
    x, y = rows + ((record + 1) * width - EXTRAS), others + (((pair >> RECORD_BITS) + 1) * width - EXTRAS)
    leeway = _Leeway(
        x[SQUARES], x[ERROR], y[ERROR], extremes[1], np.sqrt(y[SQUARES]) * _MARGIN, extremes[3], extremes[4]
    )
    return key <= leeway.greatest_key(_note(notes, REACH)[record])


@staged
def _append(keys: Pointer, count: Value, greatest: Value, first_pair: Value, listed: Value, *lists: Pointer) -> Value:
    (pairs, pair_keys), end = lists, Cell(listed)
    with each_within(keys, count, greatest) as (row, lane):
        (pairs + end.value).store(first_pair + (row << RECORD_BITS) + lane)
        (pair_keys + end.value).store(keys[row * LANES + lane])
        end.value = end.value + 1
    return end.value


def _shortlist(
    tile: int, panels: Native, count: int, others: Native, other_count: int, width: int, k: int,
    extremes: Native, notes: Native, keys: Native, pairs: Native, pair_keys: Native, most: int,
    upcoming: Native, upcoming_step: int,
) -> int:  # fmt: skip
    for record in range(0, count, LANES):
        if not _begin(advance(notes, record), k, advance(panels, record * width), width, count - record):
            return -1
    listed = 0
    for first in range(0, other_count, SCREEN_SPAN):
        rows, span = min(SCREEN_SPAN, other_count - first), advance(others, first * width)
        # A list that fills too fast is given up early. The k nearest fill it fastest at the start.
        allowed = min(most, most // 4 + 2 * most * (first + rows) // other_count)
        for record in range(0, count, LANES):
            panel, own = advance(panels, record * width), advance(notes, record)
            is_last = first + SCREEN_SPAN >= other_count
            ahead = advance(upcoming, record * upcoming_step) if is_last else span
            call(tile, panel, LANES, span, width, rows, width, extremes, keys, LANES, 0, UNCHECKED_KEYS, ahead)
            if k:
                _note_least(own, k, keys, rows)
            greatest = _greatest_key(own, k, panel, width, count - record, extremes)
            listed = _append(keys, rows, greatest, first << RECORD_BITS | record, listed, pairs, pair_keys)
            if listed > allowed:
                return -1
    return listed


def _choose(
    is_first: int, rows: Native, panels: Native, count: int, others: Native, width: int, k: int,
    extremes: Native, notes: Native, listed: int, pairs: Native, keys: Native, chosen: Native,
) -> int:  # fmt: skip
    found, settled, greatest = 0, advance(notes, SETTLED * SCREEN_GROUP), advance(notes, GREATEST * SCREEN_GROUP)
    if is_first:
        for at in range(listed):
            chosen[found] = pairs[at]
            found += keys[at] <= settled[pairs[at] & RECORD_MASK]
        return found
    for record in range(0, count, LANES):
        _greatest_key(advance(notes, record), k, advance(panels, record * width), width, count - record, extremes)
    left = 0
    for at in range(listed):
        pair, key = pairs[left], keys[left] = pairs[at], keys[at]
        left += (key > settled[pair & RECORD_MASK]) & (key <= greatest[pair & RECORD_MASK])
    for at in range(left):
        chosen[found] = pairs[at]
        found += _is_in_reach(keys[at], pairs[at], notes, extremes, width, rows, others)
    return found


@functools.cache
def shortlist_routines() -> tuple[int, int]:
    """The addresses of two routines.

    The first lists a group's pairs with their keys, and returns how many. It returns -1 if they pass `most`, beyond
    which it may write SCREEN_SPAN * LANES more, or if a record could not be rounded. The `upcoming` records
    are prefetched.

    The second chooses those still in reach: first the likely k nearest, whose exact distances shorten the reach for
    the rest.
    """
    real, pair, size = pointer_type(WORD), pointer_type(np.dtype(np.int64)), types.intp
    return (
        routine(_shortlist, (size, real, size, real, size, size, size, real, real, real, pair, real, size, real, size)),
        routine(_choose, (size, real, real, size, real, size, size, real, real, size, pair, real, pair)),
    )
