"""The sweep for many columns: screen on rounded rows, and measure only the pairs that are left.

Those are measured by the metric's own formula. So the screen only skips work, and cannot change a result.
"""

from typing import Any

import numpy as np
from numba import types

from nearfield._codegen.control import Pointer
from nearfield._codegen.staging import advance, call, data, panel_lanes, row_at, staged, step
from nearfield._codegen.symbolic import FLOATS
from nearfield._engine.scratch import SCRATCH, divide_scratch
from nearfield._runtime.compiler import Kernel, Native, array_type, kernel
from nearfield._runtime.tuning import SCREEN_GROUP, SCREEN_SPAN
from nearfield._search.screen.listing import LANES, LEAST, RECORD_BITS, RECORD_MASK, note_reach
from nearfield._search.screen.rounding import WORD


@staged
def _as_words(start: Pointer) -> Pointer:
    return start.recast(FLOATS[32])


def scratch_columns(rounded_width: int, k: int, state_rows: int) -> int:
    """The keys, and for each word panel of a group: its rows, itself, notes and two states."""
    return SCREEN_SPAN + SCREEN_GROUP // LANES * (2 * rounded_width + LEAST + k + 2 * state_rows)


def screened_kernel(reduction: Any) -> Kernel:
    """`kernel(routines, parameters, records, others, screen, budget, job, layout, lists, memory)`.

    It returns how many records it has done. It stops at a group that it cannot do within the budget, before anything
    of that group is written.
    """
    start, take, finish = reduction.start, reduction.take, reduction.finish

    def screened(
        routines: Native, parameters: Native, records: Native, others: Native, offset: int, screen: Native,
        budget: Native, job: Native, layout: Native, lists: Native, memory: Native,
    ) -> int:  # fmt: skip
        round_rows, pack, word_tile, shortlist, choose, measure_listed = routines
        (frame, rounded, extremes, factor), (saved, most_listed, measuring) = screen, budget
        (state_rows, bound_row, k), pairs, chosen, pair_keys = layout, data(lists[0]), data(lists[1]), data(lists[2])
        given, width, words = data(parameters), records.shape[1], rounded.shape[1]
        results, states, _ = divide_scratch(memory, given)
        size = panel_lanes(given)
        row = advance(results, size)
        keys = _as_words(advance(states, SCREEN_GROUP * state_rows))
        notes = advance(keys, SCREEN_SPAN * LANES)
        panels = advance(notes, (LEAST + k) * SCREEN_GROUP)
        rows = advance(panels, words * SCREEN_GROUP)
        top = 0
        while top < len(records):
            count = min(max(top, LANES), SCREEN_GROUP, len(records) - top)  # the first groups are a trial
            group, listed, measured = row_at(records, top), 0, 0
            call(round_rows, group, step(records), count, frame.shape[1], data(frame), 1, rows)
            call(pack, rows, words, 1, count, words, panels)
            for lane in range(0, count, size):
                start(job, advance(states, lane * state_rows), top + lane, min(size, count - lane))
            for is_first in range(1 if k else 0, -1, -1):
                for lane in range(0, count, size):
                    note_reach(advance(notes, lane), advance(states, lane * state_rows + bound_row * size), factor)
                if is_first or not k:
                    listed = call(
                        shortlist, word_tile, panels, count, data(rounded), len(rounded), words, k,
                        data(extremes), notes, keys, pairs, pair_keys, most_listed * max(count, LANES),
                        _as_words(advance(group, count * step(records))), records.strides[0] // 4,
                    )  # fmt: skip
                found = call(
                    choose, is_first, rows, panels, count, data(rounded), words, k,
                    data(extremes), notes, listed, pairs, pair_keys, chosen,
                )  # fmt: skip
                measured += found
                if listed < 0 or listed + measured * measuring > saved * max(count, LANES):
                    return top
                for first in range(0, found, size):
                    batch, lanes = advance(chosen, first), min(size, found - first)
                    call(
                        measure_listed,
                        given,
                        width,
                        batch,
                        lanes,
                        group,
                        step(records),
                        data(others),
                        step(others),
                        results,
                    )
                    for at in range(lanes):
                        lane, own, other = (
                            batch[at] & RECORD_MASK & -size,
                            batch[at] & (size - 1),
                            batch[at] >> RECORD_BITS,
                        )
                        take(job, advance(states, lane * state_rows), top + lane, own, offset + other, results[at], row)
            for lane in range(0, count, size):
                state = advance(states, lane * state_rows)
                finish(job, state, top + lane, min(size, count - lane), (0, width, given), row)
            top += count
        return top

    size, rows, reals = types.intp, array_type(reduction.dtype), array_type(reduction.dtype, 1)
    screen = types.Tuple([rows, array_type(WORD), array_type(WORD, 1), types.float64])
    lists = types.Tuple([array_type(np.dtype(kind), 1) for kind in (np.int64, np.int64, WORD)])
    routines, budget, layout = (types.UniTuple(size, length) for length in (6, 3, 3))
    arguments = routines, reals, rows, rows, size, screen, budget, reduction.numba_job, layout, lists, SCRATCH
    return kernel(screened, arguments)
