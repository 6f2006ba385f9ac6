"""Row i against row i. Each row is read once, so it is transposed in registers and never packed.

The lanes hold different pairs or, when the pairs are few and wide, different chunks of one pair.
"""

import functools
from typing import Any

import numpy as np
from numba import types

from nearfield._codegen.control import Cell, Pointer, loop, loop_while, when
from nearfield._codegen.elementary import is_finite
from nearfield._codegen.staging import data, row_at, staged, step
from nearfield._codegen.symbolic import BOOL, INT32, Value, any_lane, builder, constant, lesser, where
from nearfield._engine.folding import Evaluation, Read, clamp
from nearfield._engine.formula import Formula
from nearfield._engine.packing import transposed
from nearfield._runtime.compiler import Kernel, Native, array_type, kernel, pointer_type, routine
from nearfield._runtime.tuning import CHUNK_COLUMNS

_MOST_LANES = 8  # two squares of any more would not fit in the registers


def _spaced(start: Pointer, distance: Value, valid: Value) -> list[Pointer]:
    return [start + lesser(at, valid - 1) * distance for at in range(min(start.register_lanes, _MOST_LANES))]


def _gather(rows: list[Pointer]) -> Read:
    def read(at: Value) -> Value:
        vector = constant(0, rows[0].element, len(rows)).node
        for lane, row in enumerate(rows):
            vector = builder().insert_element(vector, row[at].node, INT32(lane))
        return Value(vector)

    return read


def _chunk_totals(
    evaluation: Evaluation, x: list[Pointer], y: list[Pointer], per_column: dict[str, list[Pointer]], length: Value
) -> list[Value]:
    formula, size = evaluation.formula, len(x)
    totals = [Cell(start) for start in evaluation.starts(formula.term, size)]

    def add(terms: list[Value]) -> None:
        for total, term in zip(totals, terms, strict=True):
            total.value = formula.combine(total.value, term)

    first = Cell(0)
    if not formula.split:
        with loop_while(lambda: first.value + size <= length):
            xs, ys, *rest = ([(row + first.value).load(size) for row in rows] for rows in (x, y, *per_column.values()))
            if formula.traits.of_differences:  # one square to transpose, not two
                squares = [transposed([*map(Value.__sub__, xs, ys)]), [xs[0].like(0)] * size]
            else:
                squares = [transposed(xs), transposed(ys)]
            squares += map(transposed, rest)
            for x_cell, y_cell, *parameters in zip(*squares, strict=True):
                add(evaluation.terms(formula.term, x_cell, y_cell, dict(zip(per_column, parameters, strict=True))))
            first.value = first.value + size
    with loop(first.value, length) as at:
        x_at, y_at = (evaluation.cell(_gather(rows), at) for rows in (x, y))
        add(evaluation.terms(formula.term, x_at, y_at, {name: _gather(rows)(at) for name, rows in per_column.items()}))
    return [total.value for total in totals]


def _results(evaluation: Evaluation, x: list[Pointer], y: list[Pointer], alone: Value) -> Value:
    """The distance of each row of `x` to the same row of `y`. If `alone`, all of them are one pair."""
    formula, size = evaluation.formula, len(x)
    starts = evaluation.starts(formula.term, size)
    totals, elements = [Cell(start.wide) for start in starts], 1 + formula.split
    first = Cell(0)
    with loop_while(lambda: first.value < evaluation.columns):
        left = evaluation.columns - first.value
        chunks = where(alone, clamp(left >> (CHUNK_COLUMNS.bit_length() - 1), 1, size), 1)
        offsets = [first.value + lesser(at, chunks - 1) * CHUNK_COLUMNS for at in range(size)]
        x_rows, y_rows = ([row + at * elements for row, at in zip(rows, offsets, strict=True)] for rows in (x, y))
        per_column = {name: [start + at for at in offsets] for name, start in evaluation.per_column.items()}
        parts = _chunk_totals(evaluation, x_rows, y_rows, per_column, lesser(left, CHUNK_COLUMNS))
        for total, part in zip(totals, parts, strict=True):
            with when(~alone):
                total.value = formula.combine(total.value, part.wide)
            with when(alone), loop(0, chunks) as chunk:
                total.value = formula.combine(total.value, part.wide.lane(chunk).spread(size))
        first.value = first.value + chunks * CHUNK_COLUMNS
    narrow = [total.value.to(start.element) for total, start in zip(totals, starts, strict=True)]
    return evaluation.rescued(evaluation.root(evaluation.key(narrow, _gather(x), _gather(y))), _gather(x), _gather(y))


def emit_pairs(formula: Formula, *arguments: Any) -> Value:
    x, x_step, y, y_step, count, width, parameters, out = arguments
    evaluation, size = Evaluation(formula, parameters, width), min(x.register_lanes, _MOST_LANES)
    not_finite, first = Cell(0), Cell(0)
    with loop_while(lambda: first.value < count):
        pairs = lesser(count - first.value, size)
        pairs = where((pairs < size) & (evaluation.columns >= pairs * 2 * CHUNK_COLUMNS), 1, pairs)
        x_first, y_first = x + first.value * x_step, y + first.value * y_step
        result = _results(evaluation, _spaced(x_first, x_step, pairs), _spaced(y_first, y_step, pairs), pairs == 1)
        (out + first.value).store(result, pairs)
        not_finite.value = not_finite.value | any_lane(~is_finite(result))
        first.value = first.value + pairs
    return not_finite.value


@functools.cache
def pairs_kernel(formula: Formula, dtype: np.dtype[Any]) -> Kernel:
    """`kernel(parameters, x, y, out, crossed)`, which returns 1 if a result is not finite.

    Row i of `out` gets row i of `x` against every row of `y` if `crossed`. Otherwise its only row gets
    each row of `x` against the same row of `y`.
    """
    emit = staged(functools.partial(emit_pairs, formula), types.intp)

    def pairs(parameters: Native, x: Native, y: Native, out: Native, crossed: bool) -> Native:
        not_finite = 0
        for i in range(len(out)):
            not_finite |= emit(
                row_at(x, i), 0 if crossed else step(x), data(y), step(y), len(y),
                y.shape[1], data(parameters), row_at(out, i),
            )  # fmt: skip
        return not_finite

    rows = array_type(dtype)
    return kernel(pairs, (array_type(dtype, 1), rows, rows, array_type(dtype, writable=True), types.boolean))


@functools.cache
def listed_routine(formula: Formula, dtype: np.dtype[Any], record_bits: int) -> int:
    """The address of the routine that measures listed pairs: each a row of `y`, then `record_bits` for one of `x`."""

    @staged
    def emit(parameters: Pointer, width: Value, pairs: Pointer, count: Value, tables: Any, out: Pointer) -> int:
        (x, x_step, y, y_step), evaluation = tables, Evaluation(formula, parameters, width)
        size = (
            x.register_lanes
            if formula.traits.of_differences and not formula.per_column
            else min(x.register_lanes, _MOST_LANES)
        )
        with loop(0, count, size) as first:
            own = [pairs[lesser(first + at, count - 1)] for at in range(size)]
            records = [x + (pair & ((1 << record_bits) - 1)) * x_step for pair in own]
            others = [y + (pair >> record_bits) * y_step for pair in own]
            (out + first).store(_results(evaluation, records, others, constant(0, BOOL)))
        return 0

    def listed(
        parameters: Native,
        width: int,
        pairs: Native,
        count: int,
        x: Native,
        x_step: int,
        y: Native,
        y_step: int,
        out: Native,
    ) -> Native:
        return emit(parameters, width, pairs, count, (x, x_step, y, y_step), out)

    real, size = pointer_type(dtype), types.intp
    arguments = real, size, pointer_type(np.dtype(np.int64)), size, real, size, real, size, real
    return routine(listed, arguments)
