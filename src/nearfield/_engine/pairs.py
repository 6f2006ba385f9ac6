"""Row i against row i. Each row is read once, so it is transposed in registers and never packed.

The lanes hold different pairs or, when the pairs are few and wide, different chunks of one pair.
"""

import functools
from typing import Any

import numpy as np
from numba import types

from nearfield._engine.elementary import is_finite
from nearfield._engine.folding import Evaluation, Read, clamp
from nearfield._engine.formula import Formula
from nearfield._engine.lanes import advance, data, staged, step
from nearfield._engine.packing import transposed
from nearfield._engine.staging import Cell, Pointer, loop, loop_while, when
from nearfield._engine.symbolic import INT32, INT64, Value, any_lane, builder, constant, lesser, where
from nearfield._engine.tuning import CHUNK_COLUMNS
from nearfield._runtime.compiler import Kernel, Native, array_type, kernel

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
            sources = x, y, *per_column.values()
            squares = [transposed([(row + first.value).load(size) for row in rows]) for rows in sources]
            for x_cell, y_cell, *parameters in zip(*squares, strict=True):
                add(evaluation.terms(formula.term, x_cell, y_cell, dict(zip(per_column, parameters, strict=True))))
            first.value = first.value + size
    with loop(first.value, length) as at:
        x_at, y_at = (evaluation.cell(_gather(rows), at) for rows in (x, y))
        add(evaluation.terms(formula.term, x_at, y_at, {name: _gather(rows)(at) for name, rows in per_column.items()}))
    return [total.value for total in totals]


def _totals(evaluation: Evaluation, x: Pointer, x_step: Value, y: Pointer, y_step: Value, pairs: Value) -> list[Value]:
    formula, size = evaluation.formula, min(x.register_lanes, _MOST_LANES)
    starts = evaluation.starts(formula.term, size)
    totals = [Cell(start.wide) for start in starts]
    alone, elements = pairs == 1, 1 + formula.split
    first = Cell(0)
    with loop_while(lambda: first.value < evaluation.columns):
        left = evaluation.columns - first.value
        chunks = where(alone, clamp(left >> (CHUNK_COLUMNS.bit_length() - 1), 1, size), 1)
        valid = where(alone, chunks, pairs)
        x_rows, y_rows = (
            _spaced(start + first.value * elements, where(alone, CHUNK_COLUMNS * elements, distance), valid)
            for start, distance in ((x, x_step), (y, y_step))
        )
        per_column = {
            name: _spaced(start + first.value, constant(CHUNK_COLUMNS, INT64), chunks)
            for name, start in evaluation.per_column.items()
        }
        parts = _chunk_totals(evaluation, x_rows, y_rows, per_column, lesser(left, CHUNK_COLUMNS))
        for total, part in zip(totals, parts, strict=True):
            with when(~alone):
                total.value = formula.combine(total.value, part.wide)
            with when(alone), loop(0, chunks) as chunk:
                total.value = formula.combine(total.value, part.wide.lane(chunk).spread(size))
        first.value = first.value + chunks * CHUNK_COLUMNS
    return [total.value.to(start.element) for total, start in zip(totals, starts, strict=True)]


def emit_pairs(formula: Formula, *arguments: Any) -> Value:
    x, x_step, y, y_step, count, width, parameters, out = arguments
    evaluation, size = Evaluation(formula, parameters, width), min(x.register_lanes, _MOST_LANES)
    not_finite, first = Cell(0), Cell(0)
    with loop_while(lambda: first.value < count):
        pairs = lesser(count - first.value, size)
        pairs = where((pairs < size) & (evaluation.columns >= pairs * 2 * CHUNK_COLUMNS), 1, pairs)
        x_first, y_first = x + first.value * x_step, y + first.value * y_step
        totals = _totals(evaluation, x_first, x_step, y_first, y_step, pairs)
        readers = _gather(_spaced(x_first, x_step, pairs)), _gather(_spaced(y_first, y_step, pairs))
        result = evaluation.rescued(evaluation.root(evaluation.key(totals, *readers)), *readers)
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
                advance(data(x), i * step(x)), 0 if crossed else step(x), data(y), step(y), len(y),
                y.shape[1], data(parameters), advance(data(out), i * step(out)),
            )  # fmt: skip
        return not_finite

    rows = array_type(dtype)
    return kernel(pairs, (array_type(dtype, 1), rows, rows, array_type(dtype, writable=True), types.boolean), formula)
