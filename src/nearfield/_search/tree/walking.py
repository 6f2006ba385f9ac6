"""The kernels that measure the rows which a descent hands over, and give them to a reduction.

The tree only skips work: every result still comes from the tile.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from nearfield._codegen.control import Pointer, along_row, loop
from nearfield._codegen.staging import advance, call, data, panel_lanes, row_at, staged
from nearfield._codegen.symbolic import INT32, Value
from nearfield._engine.packing import pack_rows
from nearfield._engine.preparation import SOURCE, fetch
from nearfield._engine.reduction import Reduction
from nearfield._engine.scan import taking_within
from nearfield._engine.scratch import SCRATCH, divide_scratch
from nearfield._engine.tile import rows_of, run_tile
from nearfield._reductions.masking import MASK
from nearfield._runtime.compiler import Kernel, Native, array_type, helper, kernel
from nearfield._runtime.tuning import LEAF_ROWS, PANEL_BYTES
from nearfield._search.tree.building import NUMBER
from nearfield._search.tree.descent import FOUND, IS_UNSURE, STATE_BYTES, STEPS, Settings

_FOUND_PANELS = -(-2 * LEAF_ROWS * 8 // PANEL_BYTES)  # hold the most rows that are handed over at once
_STATE_COLUMNS = -(-STATE_BYTES // PANEL_BYTES)


def walk_columns(width: int, sketch_length: int, state_rows: int) -> int:
    """The scratch that a walk needs."""
    return 2 * _FOUND_PANELS * width + sketch_length + 1 + state_rows + _STATE_COLUMNS


_as_numbers = staged(lambda start: start.recast(INT32))
_as_bytes = staged(lambda start: start.recast(ir.IntType(8)))


@staged
def _copy_rows(rows: Pointer, row_step: Value, numbers: Pointer, count: Value, width: Value, out: Pointer) -> None:
    lanes = rows.register_lanes
    with loop(0, count) as at:
        row, own = rows + numbers[at] * row_step, out + at * width
        along_row(width, lanes, lambda at, valid: (own + at).store((row + at).load(lanes, valid), valid))


@helper
def _gather(source: Native, numbers: Native, count: int, width: int, out: Native) -> None:
    if source.prepare:
        for at in range(count):
            fetch(source, numbers[at], 1, advance(out, at * width), width)
    else:
        rows, row_step = fetch(source, 0, 0, out, width)
        _copy_rows(rows, row_step, numbers, count, width, out)


@helper
def _more_rows(
    descend: int, tree: Native, given: Native, settings: Native, allowed: Native,
    own: Native, bounds: Native, begins: bool, descent: Native,
) -> Native:  # fmt: skip
    """`own` is the records' groups, their sketches and their number."""
    asked = settings.most_copies, settings.first_rows, settings.enough, data(allowed), len(allowed)
    return call(descend, *((data(tree), given) + asked + own + (bounds, begins, descent)))  # noqa: RUF005


def _compiled(walk: Kernel, reduction: Reduction, sketches: Any) -> Kernel:
    size, parameters, records = types.intp, array_type(reduction.dtype, 1), array_type(reduction.dtype)
    inputs = types.UniTuple(size, 3), parameters, records, sketches, SOURCE, array_type(np.int64, 1)
    settings = types.NamedUniTuple(size, len(Settings._fields), Settings)
    return kernel(walk, (*inputs, settings, MASK, array_type(NUMBER, 1), reduction.numba_job, SCRATCH))


def panel_walk_kernel(reduction: Reduction) -> Kernel:
    """A panel of neighbouring records descends together, and meets each row that is in reach of any.

    It returns whether a result may not be finite, the steps of the descents, and how many rows they handed over.
    """
    start, fold, finish = reduction.start, reduction.fold, reduction.finish

    def walk(
        routines: Native, parameters: Native, records: Native, sketches: Native, others: Native, tree: Native,
        settings: Native, allowed: Native, own_groups: Native, job: Native, memory: Native,
    ) -> Any:  # fmt: skip
        (pack, tile, descend), given, width = routines, data(parameters), records.shape[1]
        results, panel, _ = divide_scratch(memory, given)
        size, not_finite, steps, measured = panel_lanes(given), 0, 0, 0
        rows, state = advance(panel, width * size), advance(panel, (1 + _FOUND_PANELS) * width * size)
        bounds, descent = (
            advance(state, settings.bound_row * size),
            _as_numbers(advance(state, settings.state_rows * size)),
        )
        for record in range(0, len(records), size):
            lanes, begins = min(size, len(records) - record), True
            own = advance(data(own_groups), record), row_at(sketches, record), lanes
            pack_rows(pack, records, record, lanes, panel)
            start(job, state, record, lanes)
            while True:
                found = _more_rows(descend, tree, given, settings, allowed, own, bounds, begins, descent)
                if not found:
                    break
                _gather(others, advance(descent, FOUND), found, width, rows)
                not_finite |= run_tile(tile, given, (panel, lanes), (rows, width, found, width), results, size)
                fold(job, state, record, lanes, results, advance(descent, FOUND), found)
                begins, measured = False, measured + found
            finish(job, state, record, lanes, (0, width, given), results)
            not_finite, steps = not_finite | descent[IS_UNSURE], steps + descent[STEPS]
        return not_finite, steps, measured

    return _compiled(walk, reduction, array_type(np.uint8))


def record_walk_kernel(reduction: Reduction) -> Kernel:
    """The same for records that descend one by one, with the rows along the lanes. It sketches them from a `Source`."""
    start, take_within, finish = reduction.start, taking_within(reduction), reduction.finish

    def walk(
        routines: Native, parameters: Native, records: Native, sketching: Native, others: Native, tree: Native,
        settings: Native, allowed: Native, own_groups: Native, job: Native, memory: Native,
    ) -> Any:  # fmt: skip
        (pack, tile, descend), given, width = routines, data(parameters), records.shape[1]
        results, panels, _ = divide_scratch(memory, given)
        size, not_finite, steps, measured = panel_lanes(given), 0, 0, 0
        rows, spare = advance(panels, _FOUND_PANELS * width * size), advance(panels, 2 * _FOUND_PANELS * width * size)
        state, past_state = advance(spare, size), advance(spare, (1 + settings.state_rows) * size)
        descent, sketch = _as_numbers(past_state), advance(past_state, _STATE_COLUMNS * size)
        for record in range(0, len(records), size):
            lanes = min(size, len(records) - record)
            start(job, state, record, lanes)
            for lane in range(lanes):
                row, bound, begins = (
                    row_at(records, record + lane),
                    advance(state, settings.bound_row * size + lane),
                    True,
                )
                call(sketching[0], sketch, 0, row, 0, 1, sketching[1], data(sketching[2]))
                own = advance(data(own_groups), record + lane), _as_bytes(sketch), 1
                while True:
                    found = _more_rows(descend, tree, given, settings, allowed, own, bound, begins, descent)
                    if not found:
                        break
                    _gather(others, advance(descent, FOUND), found, width, rows)
                    call(pack, rows, width, 1, found, width, panels)
                    not_finite |= run_tile(tile, given, (panels, found), rows_of(records, record + lane, 1), results, 0)
                    take_within(
                        job, state, record, lane, settings.bound_row, results, advance(descent, FOUND), found, spare
                    )
                    begins, measured = False, measured + found
                not_finite, steps = not_finite | descent[IS_UNSURE], steps + descent[STEPS]
            finish(job, state, record, lanes, (0, width, given), spare)
        return not_finite, steps, measured

    return _compiled(walk, reduction, types.Tuple([types.intp, types.intp, array_type(np.float64, 1)]))
