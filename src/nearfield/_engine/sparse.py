"""A formula on sparse rows, in time that follows the stored cells.

Where term(0, 0) = 0, the total of a pair is

    sum term(x, 0) + sum term(y, 0) + sum over the columns in both of (term(x, y) - term(x, 0) - term(y, 0)).

That can cancel, so a pair whose total is small beside the first two sums is redone over the union of its
columns, as a dense pair would be. All arithmetic is in float64.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from nearfield._codegen.control import Cell, Pointer, along_row, each_set_bit, fold_row, loop, loop_while, when
from nearfield._codegen.elementary import is_finite
from nearfield._codegen.staging import advance, data, row_at, staged
from nearfield._codegen.symbolic import FLOATS, INT64, Value, any_lane, constant, integer, lane_bits, lesser, where
from nearfield._engine.folding import Evaluation
from nearfield._engine.formula import Formula
from nearfield._engine.preparation import Preparation
from nearfield._runtime.compiler import Kernel, Native, array_type, helper, kernel
from nearfield._runtime.tuning import CHUNK_COLUMNS

_RUN, _CELLS_AHEAD = 4, 12  # full columns added in one pass over the totals, and how far ahead they are fetched
REAL, INDEX = np.dtype(np.float64), np.dtype(np.intp)
_REALS, _INDICES = array_type(REAL, 1), array_type(INDEX, 1)
_ROWS = types.Tuple([_REALS, _INDICES, _INDICES, _INDICES, array_type(REAL)])
"""values, where each row's values start, columns, where each row's columns start, and the summaries."""
SUM, STORED, EXTRA = range(3)
"""The summaries: each row's sum of term(x, 0), its number of cells, and its extra if the formula has one."""


def _term(formula: Formula, parameters: Pointer, x: Value, y: Value) -> Value:
    return Evaluation(formula, parameters, integer(0)).terms(formula.term, x, y, {})[0].real.rounded


def _alone(formula: Formula, parameters: Pointer, x: Value) -> Value:
    return _term(formula, parameters, x, constant(0, x.element, x.count))


def _count_non_zero(row: Pointer, count: Value) -> Value:
    lanes = row.register_lanes
    return fold_row(
        count,
        constant(0, INT64, lanes),
        Value.__add__,
        lambda at, valid: ((row + at).load(lanes, valid) != 0).to(INT64),
    )


def _without_zeros(row: Pointer, count: Value, out: Pointer, prepare: Callable[[Pointer, Value], Any]) -> None:
    """Prepare the non-zero cells alone, so that a row gets the same bits however many zeros it stores."""
    has_zeros, end = _count_non_zero(row, count) < count, Cell(0)
    with when(~has_zeros):
        prepare(row, count)
    with when(has_zeros):
        with loop(0, count) as at:
            (out + end.value).store(row[at])
            end.value = end.value + (row[at] != 0).to(INT64)
        prepare(out, end.value)
        with loop(0, count) as back:
            at = count - 1 - back
            end.value = end.value - (row[at] != 0).to(INT64)
            (out + at).store(where(row[at] != 0, out[end.value], 0))


@functools.cache
def summary_kernel(formula: Formula, preparation: Preparation | None) -> Kernel:
    """`kernel(parameters, cells, bounds, values, summaries)`: prepare each row into `values`, and summarise it."""
    extras = formula.extras

    @staged
    def summarise(parameters: Pointer, row: Pointer, count: Value, out: Pointer) -> Value:
        if preparation and preparation.needs_a_cell:
            _without_zeros(row, count, out, lambda cells, stored: preparation.emit(cells, stored, parameters, out))
        elif preparation:
            preparation.emit(row, count, parameters, out)
        lanes, cells = row.register_lanes, out if preparation else row
        zero, total = constant(0, FLOATS[64], lanes), Cell(constant(0, FLOATS[64]))
        with loop(0, count, CHUNK_COLUMNS * lanes) as first:

            def alone(at: Value, valid: Value | None) -> Value:
                return _alone(formula, parameters, (cells + (first + at)).load(lanes, valid))

            total.value = total.value + fold_row(
                lesser(count - first, CHUNK_COLUMNS * lanes), zero, Value.__add__, alone
            )
        if preparation and preparation.needs_a_cell:
            return where(_count_non_zero(row, count) == 0, np.nan, total.value)
        return total.value

    def summarise_rows(parameters: Native, cells: Native, bounds: Native, values: Native, summaries: Native) -> None:
        for i in range(len(bounds) - 1):
            count, out = bounds[i + 1] - bounds[i], advance(data(values), bounds[i] + extras * i)
            summaries[SUM, i] = summarise(data(parameters), advance(data(cells), bounds[i]), count, out)
            summaries[STORED, i], summaries[EXTRA, i] = count, out[count] if extras else 0

    arguments = _REALS, _REALS, _INDICES, _REALS, array_type(REAL, writable=True)
    return kernel(summarise_rows, arguments)


@helper
def _row(rows: Native, i: int) -> Native:
    values, starts, columns, column_starts, summaries = rows
    return advance(data(values), starts[i]), advance(data(columns), column_starts[i]), np.intp(summaries[STORED, i])


@functools.cache
def _exact(formula: Formula) -> Callable[..., Native]:
    def emit(parameters: Pointer, x: Any, y: Any, x_union: Pointer, y_union: Pointer) -> Value:
        width, places = Cell(0), (Cell(0), Cell(0))
        with loop_while(lambda: (places[0].value < x[2]) | (places[1].value < y[2])):
            heads = [
                row[1].load_or(at.value, at.value < row[2], 1 << 62) for row, at in zip((x, y), places, strict=True)
            ]
            column = lesser(*heads)
            for row, at, head, union in zip((x, y), places, heads, (x_union, y_union), strict=True):
                (union + width.value).store(row[0].load_or(at.value, head == column, 0))
                at.value = at.value + (head == column).to(INT64)
            width.value = width.value + 1
        if formula.extras:
            (x_union + width.value).store(x[0][x[2]])
            (y_union + width.value).store(y[0][y[2]])
        return Evaluation(formula, parameters, width.value + formula.extras).result(
            x_union.__getitem__, y_union.__getitem__
        )

    return staged(emit, types.float64)


@functools.cache
def sparse_pairs_kernel(formula: Formula, dtype: np.dtype[Any]) -> Kernel:
    """`kernel(parameters, records, others, out, unions)`: row i against row i."""
    exact = _exact(formula)

    def sparse_pairs(parameters: Native, records: Native, others: Native, out: Native, unions: Native) -> None:
        for i in range(len(out)):
            out[i] = exact(data(parameters), _row(records, i), _row(others, i), data(unions[0]), data(unions[1]))
            if np.isnan(records[4][SUM, i] + others[4][SUM, i]):
                out[i] = np.nan

    arguments = _REALS, _ROWS, _ROWS, array_type(dtype, 1, writable=True), array_type(REAL, writable=True)
    return kernel(sparse_pairs, arguments)


@functools.cache
def sparse_fill_kernel(formula: Formula, dtype: np.dtype[Any]) -> Kernel:
    """`kernel(parameters, records, keys, others, by_column, out, totals, unions)`; 1 if a result is not finite.

    `keys` are the records' columns as `by_column` numbers them. That holds a column either as a row of a
    dense table, if its slot is not negative, or as a list of (row, value).
    """
    exact = _exact(formula)
    # The error of a total is below (shared columns + CHUNK_COLUMNS) * eps * (the two sums).
    allowance = float(np.finfo(REAL).eps) / (1e-12 if dtype == REAL else 1e-6)

    def shared(parameters: Pointer, x: Value, y: Value) -> Any:
        x = x.spread(y.count)
        return _term(formula, parameters, x, y) - (_alone(formula, parameters, x) + _alone(formula, parameters, y))

    def emit_add(
        parameters: Pointer, record: Any, keys: Pointer, keys_left: Value, by_column: Any, count: Value, totals: Pointer
    ) -> None:
        """Add the shared terms of each of the record's cells, in order, to the totals of the others."""
        (cells, _, stored), (slots, table, bounds, rows, values) = record, by_column
        at = Cell(0)

        def add_full(run: int) -> None:
            columns = [(cells[at.value + i], table + slots[keys[at.value + i]] * count) for i in range(run)]
            coming = [
                table + slots[keys[lesser(at.value + (i + _CELLS_AHEAD), keys_left - 1)]] * count for i in range(run)
            ]

            def add(first: Value, valid: Value | None) -> None:
                total = (totals + first).load(totals.register_lanes)
                for (x, column), ahead in zip(columns, coming, strict=True):
                    if run > 1:
                        (ahead + first).prefetch()
                    total = total + shared(parameters, x, (column + first).load(total.count, valid))
                (totals + first).store(total)

            along_row(count, totals.register_lanes, add)
            at.value = at.value + run

        with loop_while(lambda: at.value < stored):
            key, last = keys[at.value], stored - 1
            signs = functools.reduce(operator.or_, (slots[keys[lesser(at.value + i, last)]] for i in range(_RUN)))
            is_run = (at.value + _RUN <= stored) & (signs >= 0)
            with when(is_run):
                add_full(_RUN)
            with when(~is_run & (slots[key] >= 0)):
                add_full(1)
            with when(slots[key] < 0):
                x = cells[at.value]
                with loop(bounds[key], bounds[key + 1]) as place:
                    total = totals + rows[place].to(INT64)
                    total.store(total[0] + shared(parameters, x, values[place]))
                at.value = at.value + 1

    add_shared = staged(emit_add, types.none)

    def emit_finish(
        parameters: Pointer, own: Any, others: Any, count: Value, totals: Pointer, out: Pointer, redo: Pointer
    ) -> Any:
        """Write the results, clear the totals, and list in `redo` the others that need the exact route."""
        evaluation, lanes = Evaluation(formula, parameters, integer(formula.extras)), totals.register_lanes
        doubted, not_finite = Cell(0), Cell(0)

        def finish(at: Value, valid: Value | None) -> None:
            sums, stored, extra = ((summary + at).load(lanes, valid) for summary in others)
            sums = own[SUM] + sums
            total = sums + (totals + at).load(lanes)
            (totals + at).store(constant(0, FLOATS[64], lanes))
            result = evaluation.root(evaluation.key([total], lambda _: own[EXTRA].spread(lanes), lambda _: extra))
            (out + at).store(result, valid)
            share = (lesser(own[STORED], stored) + CHUNK_COLUMNS) * allowance
            doubt = ((sums > 0) & ~(total > sums * share)) | (sums == np.inf)
            doubt = doubt | evaluation.doubts(result) if evaluation.trusted else doubt
            counted = integer(-1) if valid is None else (integer(1) << valid) - 1
            not_finite.value = not_finite.value | (lane_bits(~is_finite(result.to(out.element))) & counted)
            with when(any_lane(doubt), likely=False), each_set_bit(lane_bits(doubt) & counted) as lane:
                (redo + doubted.value).store(at + lane)
                doubted.value = doubted.value + 1

        along_row(count, lanes, finish)
        return doubted.value, where(not_finite.value == 0, integer(0), 1)

    finish_row = staged(emit_finish, types.UniTuple(types.intp, 2))

    def sparse_fill(
        parameters: Native,
        records: Native,
        keys: Native,
        others: Native,
        by_column: Native,
        out: Native,
        totals: Native,
        redo: Native,
        unions: Native,
    ) -> int:
        slots, table, bounds, rows, values = by_column
        given, total, count, summaries = (data(parameters), data(totals), out.shape[1], others[4])
        columns = data(slots), data(table), data(bounds), data(rows), data(values)
        theirs = data(summaries[SUM]), data(summaries[STORED]), data(summaries[EXTRA])
        not_finite = 0
        for i in range(len(out)):
            record, first = _row(records, i), records[3][i]
            add_shared(given, record, advance(data(keys), first), len(keys) - first, columns, count, total)
            own, target = ((records[4][SUM, i], records[4][STORED, i], records[4][EXTRA, i]), row_at(out, i))
            doubted, flag = finish_row(given, own, theirs, count, total, target, data(redo))
            not_finite |= flag
            for j in redo[:doubted]:
                target[j] = exact(given, record, _row(others, j), data(unions[0]), data(unions[1]))
        return not_finite

    by_column = types.Tuple([_INDICES, array_type(REAL), _INDICES, array_type(np.dtype(np.int32), 1), _REALS])
    out, unions = array_type(dtype, writable=True), array_type(REAL, writable=True)
    arguments = _REALS, _ROWS, _INDICES, _ROWS, by_column, out, _REALS, _INDICES, unions
    return kernel(sparse_fill, arguments)
