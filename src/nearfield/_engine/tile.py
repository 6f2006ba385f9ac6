"""The register tile: a few rows, one broadcast element at a time, against a panel of rows in lanes."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numba import types

from nearfield._codegen.control import Cell, Pointer, first_set_bit, loop, loop_while, on_stack, unpredictably, when
from nearfield._codegen.elementary import is_finite
from nearfield._codegen.staging import call, row_at, staged, step
from nearfield._codegen.symbolic import INT32, INT64, Value, any_lane, constant, greater, lane_bits, lesser, where
from nearfield._engine.folding import Evaluation, Read
from nearfield._engine.formula import Formula
from nearfield._runtime.compiler import Native, helper, pointer_type, routine
from nearfield._runtime.tuning import LINE_BYTES, PREFETCH_BYTES, SCREEN_SPAN, SWEEP_ROWS, TILE_ROWS

UNCHECKED_KEYS, KEYS, DISTANCES = range(3)
"""What a tile writes. Keys lack the root and the rescue; unchecked ones are not even watched for NaN."""


def rows_within(tile: Pointer, count: Value, bound: Value, strictly: bool) -> Value:
    """A word with bit j set if row j of the tile is within `bound` in any lane. It never branches on data."""
    word = Cell(0)
    with loop(0, count) as back:
        row = (tile + (count - 1 - back) * tile.panel_lanes).load(tile.panel_lanes)
        word.value = word.value + word.value + any_lane(row < bound if strictly else row <= bound).to(INT64)
    return word.value


@contextlib.contextmanager
def each_within(tile: Pointer, count: Value, bound: Value | Callable[[Value], Value]) -> Iterator[tuple[Value, Value]]:
    """A loop over the (row, lane) of each cell within `bound`, or within `bound(row)`, in order.

    It is one flat loop over a list of the rows that have such cells, as nested loops would mispredict on every row.
    """
    entries, end, at = on_stack(INT64, max(SWEEP_ROWS, SCREEN_SPAN) + 1), Cell(0), Cell(0)
    with loop(0, count) as row:
        lanes = lane_bits(
            (tile + row * tile.panel_lanes).load(tile.panel_lanes) <= (bound(row) if callable(bound) else bound)
        )
        (entries + end.value).store((row << 32) | lanes)
        end.value = end.value + (lanes != 0).to(INT64)
    (entries + end.value).store(end.value)
    entry = Cell(entries[0])
    with loop_while(lambda: at.value < end.value):
        rest, following = entry.value & (entry.value - 1), entries[at.value + 1]
        yield entry.value >> 32, first_set_bit(entry.value)
        is_done = rest.to(INT32) == 0
        entry.value, at.value = unpredictably(where(is_done, following, rest)), at.value + is_done.to(INT64)


class _Tiles:
    """Emits the loops of `tile_routine`."""

    def __init__(self, evaluation: Evaluation, lanes_are_x: bool, panels: Pointer, lanes: Value) -> None:
        self.evaluation, self.lanes_are_x, self.panels, self.lanes = evaluation, lanes_are_x, panels, lanes
        self.ahead: Pointer | None = None
        self.next_out: Value | int = 0
        # Summaries of all results cost less than a test of each. LLVM drops those that nothing reads.
        self.sum, self.least, self.greatest = (
            Cell(constant(start, panels.element, panels.register_lanes)) for start in (0, np.inf, -np.inf)
        )

    def readers(self, row: Pointer, lane: Value, count: int) -> tuple[Read, Read]:
        size = self.panels.panel_lanes
        panel = self.panels + ((lane & -size) * self.evaluation.width + (lane & (size - 1)))

        def in_lanes(at: Value) -> Value:
            return (panel + at * size).load(count)

        def broadcast(at: Value) -> Value:
            return row[at].spread(count)

        return (in_lanes, broadcast) if self.lanes_are_x else (broadcast, in_lanes)

    def tile(
        self, rows: list[Pointer], outs: list[Pointer], lane: Value, count: int, valid: Value | None, mode: Value
    ) -> None:
        evaluation, formula = self.evaluation, self.evaluation.formula
        pairs = [self.readers(row, lane, count) for row in rows]
        totals = evaluation.fold(formula.term, formula.combine, pairs, count, self.ahead)
        results = [Cell(evaluation.key(total, *pair)) for total, pair in zip(totals, pairs, strict=True)]
        with when(mode != UNCHECKED_KEYS):
            with when(mode == DISTANCES):
                for out, result in zip(outs, results, strict=True):
                    result.value = evaluation.root(result.value)
                    for line in range(0, count, LINE_BYTES // out.itemsize):
                        (out + (lane + line + self.next_out)).prefetch()
                self.watch(self.least, lesser, results)
                self.watch(self.greatest, greater, results)
            self.watch(self.sum, lambda a, b: a + b, results)
        for out, result in zip(outs, results, strict=True):
            (out + lane).store(result.value, valid)

    def watch(self, summary: Cell, combine: Callable[[Value, Value], Value], results: list[Cell]) -> None:
        values = [result.value for result in results]
        while len(values) > 1:
            values = [*map(combine, values[::2], values[1::2])]
        size = self.panels.register_lanes
        registers = [values[0].shuffled([*range(at, at + size)]) for at in range(0, values[0].count or 0, size)]
        summary.value = combine(summary.value, functools.reduce(combine, registers))

    def sweep(self, rows: list[Pointer], outs: list[Pointer], mode: Value) -> None:
        """Whole panels, then what is left a register at a time."""
        lane = Cell(0)
        with loop_while(lambda: lane.value + self.panels.panel_lanes <= self.lanes):
            self.tile(rows, outs, lane.value, self.panels.panel_lanes, None, mode)
            lane.value = lane.value + self.panels.panel_lanes
        with loop(lane.value, self.lanes, self.panels.register_lanes) as rest:
            self.tile(rows, outs, rest, self.panels.register_lanes, self.lanes - rest, mode)

    def rescue(self, row: Pointer, out: Pointer) -> None:
        count = self.panels.register_lanes
        with loop(0, self.lanes, count) as lane:
            valid = self.lanes - lane
            result = (out + lane).load(count, valid, np.nan)
            with when(any_lane(self.evaluation.doubts(result))):
                (out + lane).store(self.evaluation.rescued(result, *self.readers(row, lane, count)), valid)


def _emit(formula: Formula, lanes_are_x: bool, kind: type[Evaluation], *arguments: Any) -> Value:
    panels, lanes, rows, row_step, row_count, width, parameters, out, out_step, shrink, mode, ahead = arguments
    tiles = _Tiles(kind(formula, parameters, width), lanes_are_x, panels, lanes)

    def outs(first: Value, height: int) -> list[Pointer]:
        pointers = [out + (first * out_step - shrink * ((first * (first - 1)) >> 1))]
        distance = out_step - shrink * first
        for _ in range(height - 1):
            pointers.append(pointers[-1] + distance)
            distance = distance - shrink
        return pointers

    # Several totals, or a costly term, need more registers for each row.
    height = (
        max(1, TILE_ROWS >> (formula.totals - 1).bit_length())
        if formula.cost < 8
        else TILE_ROWS // 2
        if formula.cost < 40
        else TILE_ROWS // 4
    )
    first = Cell(0)
    while height:
        with loop_while(lambda: first.value + height <= row_count):  # noqa: B023
            starts = [rows + (first.value + at) * row_step for at in range(height)]
            tiles.ahead = ahead + (first.value * row_step + greater(PREFETCH_BYTES // rows.itemsize, height * row_step))
            # Long rows are fetched along themselves, and short ones a few tiles down.
            is_long = lanes * out.itemsize > PREFETCH_BYTES // 2
            tiles.next_out = where(
                is_long, PREFETCH_BYTES // 8 // out.itemsize, greater(height * out_step, PREFETCH_BYTES // out.itemsize)
            )
            tiles.sweep(starts, outs(first.value, height), mode)
            first.value = first.value + height
        height //= 2

    not_finite = any_lane(~is_finite(tiles.sum.value))
    if trusted := tiles.evaluation.trusted:
        too_high = not_finite if trusted[1] is None else any_lane(tiles.greatest.value > trusted[1])
        too_low = any_lane(tiles.least.value < trusted[0])
        with when((too_low | too_high) & (mode == DISTANCES)), loop(0, row_count) as row:
            tiles.rescue(rows + row * row_step, outs(row, 1)[0])
    return not_finite.to(INT64)


@functools.cache
def tile_routine(formula: Formula, dtype: np.dtype[Any], lanes_are_x: bool, kind: type[Evaluation] = Evaluation) -> int:
    """The address of the routine that measures `row_count` rows against `lanes` packed rows.

    Row i's results go to consecutive cells of `out`. The step to the next row's starts at `out_step` and
    falls by `shrink` each row, which is 1 in a condensed matrix. It returns 1 if a result may not be finite.

    As it works it prefetches as much memory as the rows take, from a few rows past `ahead`. That is `rows`, unless
    they are in cache and something else is needed next.
    """
    emit = staged(functools.partial(_emit, formula, lanes_are_x, kind), types.intp)

    def tile(
        panels: Native, lanes: int, rows: Native, row_step: int, row_count: int, width: int,
        parameters: Native, out: Native, out_step: int, shrink: int, mode: int, ahead: Native,
    ) -> Native:  # fmt: skip
        return emit(panels, lanes, rows, row_step, row_count, width, parameters, out, out_step, shrink, mode, ahead)

    real, size = pointer_type(dtype), types.intp
    arguments = real, size, real, size, size, size, real, real, size, size, size, real
    return routine(tile, arguments)


@helper
def rows_of(array: Native, first: int, count: int) -> Native:
    """Some rows as the tile takes them: the address of the first, the step to the next, how many, and their width."""
    return row_at(array, first), step(array), count, array.shape[1]


@helper
def run_tile(
    tile: int, parameters: Native, panels: Native, rows: Native, out: Native, out_step: int,
    mode: int = DISTANCES, ahead: Native = None, shrink: int = 0,
) -> Native:  # fmt: skip
    """Call the routine at the address `tile`. `panels` is their address and how many lanes they hold."""
    upcoming = rows[0] if ahead is None else ahead
    return call(tile, *(panels + rows + (parameters, out, out_step, shrink, mode, upcoming)))


@functools.cache
def root_routine(formula: Formula, dtype: np.dtype[Any]) -> int:
    """The address of the routine that turns `count` keys into distances, or NaN where they need a second look.

    The count is rounded up to whole registers. It returns the formula's `root_ulps`.
    """

    @staged
    def emit(keys: Pointer, count: Value, width: Value, parameters: Pointer, out: Pointer) -> int:
        evaluation = Evaluation(formula, parameters, width)
        with loop(0, count, keys.register_lanes) as at:
            result = evaluation.root((keys + at).load(keys.register_lanes))
            (out + at).store(
                where(evaluation.doubts(result) if evaluation.trusted else ~is_finite(result), np.nan, result)
            )
        return formula.root_ulps

    def root(keys: Native, count: int, width: int, parameters: Native, out: Native) -> Native:
        return emit(keys, count, width, parameters, out)

    real = pointer_type(dtype)
    return routine(root, (real, types.intp, types.intp, real, real))
