"""The screen's kernel: round a group of records, list the pairs that may matter, and measure those.

They are measured by the metric's own formula, so the screen only skips work, and cannot change a result.
"""

from typing import NamedTuple

import numpy as np
from numba import types

from nearfield._codegen.control import Pointer, along_row
from nearfield._codegen.staging import advance, call, data, panel_lanes, row_at, staged, step
from nearfield._codegen.symbolic import FLOATS, Value
from nearfield._engine.preparation import SOURCE, fetch
from nearfield._engine.reduction import Reduction
from nearfield._engine.scratch import SCRATCH, divide_scratch
from nearfield._reductions.masking import MASK
from nearfield._runtime.compiler import Kernel, Native, array_type, kernel
from nearfield._runtime.tuning import LINE_BYTES, SCREEN_GROUP, SCREEN_SPAN
from nearfield._search.screen.listing import HEAPS, LONGEST_SPAN, RECORD_BITS, RECORD_MASK, note_reach
from nearfield._search.screen.rounding import LANES, WORD

FEWEST_PAYING = 8
"""The plain route reads all the rows even for one record, and so takes about as long as for this many."""


class Budget(NamedTuple):
    """For one record, counted in the time that it takes to list a pair."""

    saved: int
    """By screening, if no pair were left."""
    most_listed: int
    measuring: int
    """One pair that is left."""


class Routines(NamedTuple):
    round_rows: int
    key_tile: int
    list_pairs: int
    choose: int
    measure_listed: int


@staged
def _as_words(start: Pointer) -> Pointer:
    return start.recast(FLOATS[32])


@staged
def _fetch_ahead(cells: Pointer, size: Value) -> None:
    along_row(size, LINE_BYTES, lambda at, valid: (cells + at).prefetch())


def screen_columns(width: int, rounded_width: int, k: int, state_rows: int) -> int:
    """The scratch for fetched rows and keys, and for each word panel of a group: its rows, notes and two states."""
    per_panel = rounded_width + HEAPS // SCREEN_GROUP + k + 1 + 2 * state_rows
    return width + 2 * SCREEN_SPAN + 2 * LANES + SCREEN_GROUP // LANES * per_panel


def screen_kernel(reduction: Reduction) -> Kernel:
    """Returns how many records it has done. It stops at a group that is over budget, before writing any of it."""
    start, take, finish = reduction.start, reduction.take, reduction.finish
    assert take

    def screen(
        routines: Native, parameters: Native, records: Native, others: Native, first: int, allowed: Native,
        other_bounds: Native, rounded: Native, budget: Native, job: Native, layout: Native, lists: Native,
        memory: Native,
    ) -> int:  # fmt: skip
        (frame, panels, extremes), (state_rows, bound_row, k), factor = rounded, layout, rounded[2][-1]
        given, width, words, room = data(parameters), records.shape[1], panels.shape[1], lists.shape[1]
        pairs, chosen, pair_keys = row_at(lists, 0), row_at(lists, 1), _as_words(row_at(lists, 2))
        results, fetched, _ = divide_scratch(memory, given)
        size = panel_lanes(given)
        spare, states, renumbered = advance(results, size), advance(fetched, size * width), advance(chosen, room - size)
        keys = advance(
            _as_words(advance(states, SCREEN_GROUP * state_rows)), LONGEST_SPAN
        )  # after the others' greatest
        notes = advance(keys, (SCREEN_SPAN + 2 * LANES) * LANES)
        rows = advance(notes, HEAPS + (k + 1) * SCREEN_GROUP)
        top, bounded = 0, len(other_bounds) // records.itemsize
        while top < len(records):
            count = min(max(top, LANES), SCREEN_GROUP, len(records) - top)  # the first groups are a trial
            group, share, listed, measured = row_at(records, top), max(count, FEWEST_PAYING), 0, 0
            call(routines.round_rows, group, step(records), count, frame.shape[1], data(frame), 0, rows)
            for lane in range(0, count, size):
                start(job, advance(states, lane * state_rows), top + lane, min(size, count - lane))
            for is_first in range(1 if k else 0, -1, -1):
                for lane in range(0, count, size):
                    note_reach(advance(notes, lane), advance(states, lane * state_rows + bound_row * size), factor)
                if is_first or not k:
                    listed = call(
                        routines.list_pairs, routines.key_tile, rows, count, data(panels), len(others.cells), words, k,
                        data(extremes), notes, keys, pairs, pair_keys, budget.most_listed * share,
                        advance(data(allowed), first), len(allowed), data(other_bounds), bounded,
                    )  # fmt: skip
                found = call(
                    routines.choose, is_first, count, data(panels), words, k, data(extremes), notes,
                    listed, pairs, pair_keys, chosen, data(other_bounds), bounded,
                )  # fmt: skip
                measured += found
                if listed < 0 or listed + measured * budget.measuring > budget.saved * share:
                    return top
                for batch in range(0, found, size):
                    own, lanes = advance(chosen, batch), min(size, found - batch)
                    numbers, (cells, cell_step) = own, fetch(others, 0, 0, fetched, width)
                    if others.prepare:
                        for at in range(lanes):
                            _fetch_ahead(row_at(others.cells, own[at] >> RECORD_BITS), others.cells.shape[1])
                        for at in range(lanes):
                            fetch(others, own[at] >> RECORD_BITS, 1, advance(fetched, at * width), width)
                            renumbered[at], numbers = at << RECORD_BITS | own[at] & RECORD_MASK, renumbered
                    call(
                        routines.measure_listed,
                        given,
                        width,
                        numbers,
                        lanes,
                        group,
                        step(records),
                        cells,
                        cell_step,
                        results,
                    )
                    for at in range(lanes):
                        panel, lane, other = own[at] & RECORD_MASK & -size, own[at] & (size - 1), own[at] >> RECORD_BITS
                        take(
                            job,
                            advance(states, panel * state_rows),
                            top + panel,
                            lane,
                            first + other,
                            results[at],
                            spare,
                        )
            for lane in range(0, count, size):
                state = advance(states, lane * state_rows)
                finish(job, state, top + lane, min(size, count - lane), (0, width, given), spare)
            top += count
        return top

    size, rows = types.intp, array_type(reduction.dtype)
    rounded = types.Tuple([rows, array_type(WORD, 3), array_type(WORD, 1)])
    inputs = (
        types.NamedUniTuple(size, 5, Routines),
        array_type(reduction.dtype, 1),
        rows,
        SOURCE,
        size,
        MASK,
        MASK,
        rounded,
    )
    budget, layout = types.NamedUniTuple(size, 3, Budget), types.UniTuple(size, 3)
    return kernel(screen, (*inputs, budget, reduction.numba_job, layout, array_type(np.int64), SCRATCH))
