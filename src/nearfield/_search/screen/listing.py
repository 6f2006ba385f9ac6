"""Listing the pairs that their keys cannot rule out. The rounded others lie along the lanes, so one record fills them.

A group of records shares one list. Its *notes* have a column for each record, and these rows:

    REACH     the reduction's bound, as a Euclidean length or a negative dot product
    KTH       a key that k of the others do not exceed
    GREATEST  the last key that can matter, which follows from those two

Then come the record's SQUARES and ERROR, and a heap of the k least keys of each record.
"""

import functools
import math
from typing import Any

import numpy as np
from numba import types

from nearfield._codegen.control import Cell, Pointer, loop
from nearfield._codegen.staging import advance, staged
from nearfield._codegen.symbolic import FLOATS, Value, across_lanes, constant, greater, lesser, where
from nearfield._engine.tile import UNCHECKED_KEYS, each_within, run_tile
from nearfield._runtime.compiler import Native, helper, pointer_type, routine
from nearfield._runtime.tuning import L1_BYTES, PANEL_BYTES, SCREEN_GROUP, SCREEN_SPAN
from nearfield._search.screen import rounding
from nearfield._search.screen.leeway import MARGIN, DistanceLeeway, DotLeeway, Extremes
from nearfield._search.screen.rounding import EXTRAS, FAR, LANES, WORD

RECORD_MASK = SCREEN_GROUP - 1
RECORD_BITS = RECORD_MASK.bit_length()
"""A listed pair is its other row, and then this many bits for its record within the group."""

REACH, KTH, GREATEST, SQUARES, ERROR, HEAPS = range(0, 6 * SCREEN_GROUP, SCREEN_GROUP)
LONGEST_SPAN = SCREEN_SPAN * LANES
"""Keys that are held at once: for few records, a longer run of others."""
_FACTOR = len(Extremes._fields)  # the formula's `squares_factor` follows the extremes
_OWN_SQUARES, _OWN_ERROR = rounding.SQUARES - EXTRAS, rounding.ERROR - EXTRAS


@staged
def note_reach(notes: Pointer, bounds: Pointer, factor: Value) -> None:
    """Take in one panel of a reduction's bounds. `factor` makes a bound a squared length, unless it is 0."""
    bound = bounds.load(bounds.panel_lanes)
    (notes + REACH).store(where(factor == 0, bound, np.sqrt(bound * factor)))


@staged
def _pad(keys: Pointer) -> None:
    keys.store(constant(math.nan, keys.element, LANES))


@staged
def _kth_of_lanes(keys: Pointer, count: Value, k: Value) -> Value:
    """A KTH, without a branch on the data: the k-th least of the lanes' least keys."""
    least, kth = Cell(constant(math.inf, keys.element, LANES)), Cell(constant(math.inf, keys.element))
    with loop(0, count, LANES) as at:
        least.value = lesser((keys + at).load(LANES), least.value)
    with loop(0, k):
        kth.value = across_lanes(lesser, least.value)
        least.value = where(least.value == kth.value, math.inf, least.value)
    return kth.value


def _append(
    is_mutual: bool, keys: Pointer, count: Value, greatest: Any, first_pair: Value, listed: Value, *lists: Pointer
) -> Value:
    """`greatest` is the record's last key that can matter, and the address of the others' own."""
    (pairs, pair_keys), end, own = lists, Cell(listed), greatest[0].spread(LANES)
    bound = (lambda row: greater((greatest[1] + row * LANES).load(LANES), own)) if is_mutual else own
    with each_within(keys, (count + (LANES - 1)) // LANES, bound) as (row, lane):
        (pairs + end.value).store(first_pair + ((row * LANES + lane) << RECORD_BITS))
        (pair_keys + end.value).store(keys[row * LANES + lane])
        end.value = end.value + 1
    return end.value


@helper
def _replace_greatest(heap: Native, k: int, key: Native) -> None:
    at = 0
    while 2 * at + 1 < k:
        child = 2 * at + 1
        child += (child + 1 < k) & (heap[child + 1] > heap[child])
        if key >= heap[child]:
            break
        heap[at], at = heap[child], child
    heap[at] = key


@functools.cache
def listing_routines(of_dots: bool, mutual_bits: int) -> tuple[int, int]:
    """The addresses of two routines: one that lists a group's pairs, and one that chooses those to measure.

    For a mutual reduction, `mutual_bits` is the size of its bounds. The first `bounded` others then have one.
    """
    append = staged(functools.partial(_append, mutual_bits > 0))
    leeway_of: Any = DotLeeway if of_dots else DistanceLeeway

    def extremes_at(extremes: Pointer) -> Extremes:
        return Extremes(*(extremes[at] for at in range(len(Extremes._fields))))

    @staged
    def note_greatest(notes: Pointer, k: Value, extremes: Pointer) -> None:
        reach, kth, squares, error = ((notes + row).load(LANES) for row in (REACH, KTH, SQUARES, ERROR))
        leeway = leeway_of(squares, error, extremes_at(extremes))
        (notes + GREATEST).store(
            leeway.greatest_key(lesser(where(k > 0, leeway.greatest_result(kth), math.inf), reach))
        )

    @staged
    def is_in_reach(key: Value, notes: Pointer, extremes: Pointer, extras: Pointer) -> Any:
        """By the pair's own leeway. `extras` are the other's, in its panel."""
        error, length = extras[_OWN_ERROR * LANES], np.sqrt(extras[_OWN_SQUARES * LANES]) * MARGIN
        other = extremes_at(extremes)._replace(error=error, length=length)
        return key <= leeway_of(notes[SQUARES], notes[ERROR], other).greatest_key(notes[REACH])

    def their_greatest(
        lanes: int | None, valid: Value | None, extras: Pointer, bounds: Pointer, extremes: Extremes, factor: Value
    ) -> Any:
        """The last key that can matter to these others."""
        bound = bounds.recast(FLOATS[mutual_bits or 32]).load(lanes, valid, math.nan)
        reach = where(factor == 0, bound, np.sqrt(bound * factor)).to(FLOATS[32])
        squares, error = ((extras + at * LANES).load(lanes) for at in (_OWN_SQUARES, _OWN_ERROR))
        return leeway_of(squares, error, extremes).greatest_key(reach)

    @staged
    def note_their_greatest(
        panels: Pointer, width: Value, counts: Any, bounds: Pointer, extremes: Pointer, out: Pointer
    ) -> None:
        count, bounded = counts
        with loop(0, count, LANES) as at:
            own = panels + (at + LANES) * width, bounds + at * (mutual_bits // 8)
            (out + at).store(
                their_greatest(LANES, lesser(count, bounded) - at, *own, extremes_at(extremes), extremes[_FACTOR])
            )

    @staged
    def is_in_their_reach(key: Value, notes: Pointer, extremes: Pointer, extras: Pointer, bound: Pointer) -> Any:
        record = extremes_at(extremes)._replace(error=notes[ERROR], length=np.sqrt(notes[SQUARES]) * MARGIN)
        return key <= their_greatest(None, None, extras, bound, record, extremes[_FACTOR])

    def list_pairs(
        tile: int, rows: Native, count: int, others: Native, other_count: int, width: int, k: int, extremes: Native,
        notes: Native, keys: Native, pairs: Native, pair_keys: Native, most: int, allowed: Native, is_masked: int,
        bounds: Native, bounded: int,
    ) -> int:  # fmt: skip
        """Returns how many; or -1 if a record could not be rounded, or they pass `most` by up to LONGEST_SPAN."""
        for record in range(count):
            end = advance(rows, (record + 1) * width)
            notes[SQUARES + record], notes[ERROR + record] = end[_OWN_SQUARES], end[_OWN_ERROR]
            notes[KTH + record] = np.inf if k else -np.inf
            if not (end[_OWN_ERROR] < np.inf and end[_OWN_SQUARES] < (FAR / 4) ** 2):
                return -1
        for at in range(count * k):
            notes[HEAPS + at] = np.inf
        in_cache = max(L1_BYTES // 2 // PANEL_BYTES // width, 1) * LANES if count > 1 else LONGEST_SPAN
        listed = first = 0
        while first < other_count:
            # Spans grow no faster than what has been seen, as each is judged by the bound from before it.
            span = min(max(first, SCREEN_SPAN), SCREEN_SPAN // min(count, LANES) * LANES, other_count - first)
            # The k nearest fill the list fastest at the start. One that would end too long is given up early.
            due, key_step = (
                min(most, most // 4 + 2 * most * (first + span) // other_count),
                (span + 2 * LANES - 1) & -LANES,
            )
            theirs = advance(keys, -LONGEST_SPAN)
            is_early = first == 0 or (k <= 2 and first * k <= 4 * span)  # then the span is likely to lower KTH
            if mutual_bits:
                own_bounds = advance(bounds, first * mutual_bits // 8)
                note_their_greatest(
                    advance(others, first * width), width, (span, bounded - first), own_bounds, extremes, theirs
                )
            for top in range(0, count, LANES):
                height = min(LANES, count - top)
                for lane in range(0, span, in_cache):
                    panels = advance(others, (first + lane) * width), min(in_cache, span - lane)
                    own = advance(rows, top * width), width, height, width
                    run_tile(tile, extremes, panels, own, advance(keys, lane), key_step, UNCHECKED_KEYS)
                for at in range(height):
                    _pad(advance(keys, at * key_step + span))
                    if is_early and 0 < k <= LANES // 2 and not is_masked:
                        own_kth = _kth_of_lanes(advance(keys, at * key_step), span, k)
                        notes[KTH + top + at] = min(notes[KTH + top + at], own_kth)
                note_greatest(advance(notes, top), k, extremes)
                for record in range(top, top + height):
                    heap, own_keys = advance(notes, HEAPS + record * k), advance(keys, (record - top) * key_step)
                    first_pair = first << RECORD_BITS | record
                    greatest = notes[GREATEST + record], theirs
                    end_of_new = append(own_keys, span, greatest, first_pair, listed, pairs, pair_keys)
                    for at in range(listed, end_of_new):
                        pair, key = pairs[listed], pair_keys[listed] = pairs[at], pair_keys[at]
                        if not is_masked or allowed[pair >> RECORD_BITS]:
                            listed += 1
                            if k and key < heap[0]:
                                _replace_greatest(heap, k, key)
                                notes[KTH + record] = min(notes[KTH + record], heap[0])
                    if listed > due:
                        return -1
            first += span
        return listed

    def choose(
        is_first: int, count: int, others: Native, width: int, k: int, extremes: Native, notes: Native,
        listed: int, pairs: Native, keys: Native, chosen: Native, bounds: Native, bounded: int,
    ) -> int:  # fmt: skip
        """First the likely k nearest, whose results shorten the reach; the next time, all the rest still within it."""
        found = left = 0
        if is_first:
            for at in range(listed):
                chosen[found] = pairs[at]
                found += keys[at] <= notes[KTH + (pairs[at] & RECORD_MASK)]
            return found
        for top in range(0, count, LANES):
            note_greatest(advance(notes, top), k, extremes)
        for at in range(listed):
            pair, key = pairs[left], keys[left] = pairs[at], keys[at]
            own = advance(notes, pair & RECORD_MASK)
            left += (key > own[KTH]) & ((key <= own[GREATEST]) | (mutual_bits > 0))
        for at in range(left):
            chosen[found], other = pairs[at], pairs[at] >> RECORD_BITS
            extras = advance(others, ((other & -LANES) + LANES) * width + (other & (LANES - 1)))
            own, bound = advance(notes, pairs[at] & RECORD_MASK), advance(bounds, other * mutual_bits // 8)
            matters = is_in_reach(keys[at], own, extremes, extras)
            found += matters or (
                mutual_bits > 0 and other < bounded and is_in_their_reach(keys[at], own, extremes, extras, bound)
            )
        return found

    real, pair, mask, size = *map(pointer_type, (WORD, np.int64, np.uint8)), types.intp
    return (
        routine(
            list_pairs,
            (size, real, size, real, size, size, size, real, real, real, pair, real, size, mask, size, mask, size),
        ),
        routine(choose, (size, size, real, size, size, real, real, size, pair, real, pair, mask, size)),
    )
