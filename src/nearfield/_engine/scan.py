"""The loop behind a search for few records: the others lie along the lanes, and a reduction takes single pairs.

A sweep would leave most of its lanes idle. Only pairs within a record's bound reach the reduction.
"""

from numba import types

from nearfield._codegen.control import Pointer
from nearfield._codegen.staging import advance, call, data, lowest_bit, panel_lanes, staged
from nearfield._codegen.symbolic import Value, lane_bits, lesser
from nearfield._engine.preparation import SOURCE, fetch
from nearfield._engine.reduction import Reduction, number_at
from nearfield._engine.scratch import SCRATCH, divide_scratch
from nearfield._engine.tile import rows_of, run_tile
from nearfield._runtime.compiler import Kernel, Native, array_type, helper, kernel
from nearfield._runtime.tuning import L1_BYTES, PANEL_BYTES, SCAN_PANELS, SWEEP_ROWS, TILE_ROWS

_number_at = staged(number_at)


@staged
def _lanes_within(distances: Pointer, count: Value, bound: Pointer) -> Value:
    size = distances.panel_lanes
    return lane_bits(distances.load(size) <= bound[0]) & ~(count.like(-1) << lesser(count, size))


def taking_within(reduction: Reduction) -> Kernel:
    """The helper that hands a reduction those of one record's `count` distances that are within its bound."""
    take = reduction.take
    assert take

    def take_within(
        job: Native, state: Native, record: int, lane: int, bound_row: int,
        distances: Native, numbers: Native, count: int, spare: Native,
    ) -> None:  # fmt: skip
        bound = advance(state, bound_row * panel_lanes(state) + lane)
        for first in range(0, count, panel_lanes(state)):
            lanes = _lanes_within(advance(distances, first), count - first, bound)
            while lanes:
                at, lanes = first + lowest_bit(lanes), lanes & (lanes - 1)
                take(job, state, record, lane, _number_at(numbers, at), distances[at], spare)

    return helper(take_within)


def scan_columns(width: int, state_rows: int) -> int:
    """The scratch that a scan needs."""
    return 2 * max(width, L1_BYTES // PANEL_BYTES) + 1 + SCAN_PANELS * state_rows


def scan_kernel(reduction: Reduction) -> Kernel:
    """As `sweep_kernel`, for the rows of a `Source`, or the same rows `packed` if that is not empty."""
    start, take_within, finish = reduction.start, taking_within(reduction), reduction.finish

    def scan(
        pack: int, tile: int, parameters: Native, records: Native, done: int, others: Native, packed: Native,
        first: int, job: Native, state_rows: int, bound_row: int, memory: Native,
    ) -> int:  # fmt: skip
        given, width, other_count = data(parameters), records.shape[1], len(others.cells)
        results, panels, _ = divide_scratch(memory, given)
        size, height = panel_lanes(given), max(min(len(records) - done, TILE_ROWS), 1)
        run = max(min(L1_BYTES // 2 // PANEL_BYTES // max(width, 1), SWEEP_ROWS // height), 1) * size
        fetched, spare = advance(panels, run * width), advance(panels, 2 * run * width)
        states, not_finite = advance(spare, size), 0
        for top in range(done, len(records), SCAN_PANELS * size):
            count = min(SCAN_PANELS * size, len(records) - top)
            for lane in range(0, count, size):
                start(job, advance(states, lane * state_rows), top + lane, min(size, count - lane))
            for other in range(0, other_count, run):
                lanes = min(run, other_count - other)
                if len(packed):
                    panels = advance(data(packed), other * width)
                else:
                    rows, row_step = fetch(others, other, lanes, fetched, width)
                    call(pack, rows, row_step, 1, lanes, width, panels)
                for at in range(count):
                    if at % TILE_ROWS == 0:
                        own = rows_of(records, top + at, min(TILE_ROWS, count - at))
                        not_finite |= run_tile(tile, given, (panels, lanes), own, results, run)
                    state, distances = (
                        advance(states, (at & -size) * state_rows),
                        advance(results, at % TILE_ROWS * run),
                    )
                    record, lane = top + (at & -size), at & (size - 1)
                    take_within(job, state, record, lane, bound_row, distances, first + other, lanes, spare)
            for lane in range(0, count, size):
                state = advance(states, lane * state_rows)
                finish(job, state, top + lane, min(size, count - lane), (0, width, given), spare)
        return not_finite

    size, rows, parameters = types.intp, array_type(reduction.dtype), array_type(reduction.dtype, 1)
    return kernel(
        scan, (size, size, parameters, rows, size, SOURCE, parameters, size, reduction.numba_job, size, size, SCRATCH)
    )
