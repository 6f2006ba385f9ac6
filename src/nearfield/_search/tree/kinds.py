"""What a tree holds of each row, and compares in its place: the row's *sketch*.

The *key* of two sketches grows with each difference between them, so its least value in a box is at the box's nearest
point. A record's *reach* is the greatest key at which a row can still be within the record's bound. After its columns
a sketch has a *margin* for rounding, which is NaN if the row is undefined.

`OnAxes` is short and in float32, and serves the metrics that grow with a Euclidean length. `OfCells` keeps every digit,
and serves any formula that has a floor.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from llvmlite import ir

from nearfield._codegen.control import Cell, Pointer, along_row, fold_row, loop, on_stack
from nearfield._codegen.elementary import is_finite
from nearfield._codegen.symbolic import (
    FLOATS,
    INT32,
    Value,
    across_lanes,
    constant,
    greater,
    intrinsic,
    lane_bits,
    where,
)
from nearfield._engine.folding import Evaluation, Read, clamp
from nearfield._engine.formula import Formula
from nearfield._engine.packing import as_rows
from nearfield._engine.preparation import Preparation
from nearfield._runtime.tuning import REGISTER_BYTES
from nearfield._search.screen.keys import add_products
from nearfield._types import Array

MOST_COLUMNS, MOST_AXES = 1 << 11, 63
"""Of a row that is turned onto axes. Up to here its sums are within _TURNING_ERROR."""

AXES_AT_ONCE = 16
"""Axes are stored in groups of so many, column by column."""

RADIUS = 23_000
"""The greatest length of a row of digits, so that a squared distance fits 31 bits. It stands for a length of 1."""

_SLACK = 1 + 1e-4  # for the rounding of a key and of a result, and for a power or a root that is not quite monotonic
_TINY = 1e-36  # for keys that underflow
_FARTHEST = 1e15  # offsets are cut off here, which keeps keys in range and brings no two rows farther apart
# Of a row's distance from the origin, for it and for a row near it: float32's rounding, and then that of the length
# that some axes leave, which is the root of a difference of float64 sums.
_ROUNDING_ERROR, _TURNING_ERROR = 1.3e-7, 4.5e-6
_LANES = REGISTER_BYTES // 8

Pairs = Sequence[tuple[Read, Read]]


def _squared_length(cells: Pointer, count: Value) -> Value:
    return fold_row(
        count, constant(0, FLOATS[64], _LANES), Value.__add__, lambda at, valid: (cells + at).load(_LANES, valid) ** 2
    )


def _copy(cells: Pointer, count: Value, out: Pointer) -> None:
    along_row(count, _LANES, lambda at, valid: (out + at).store((cells + at).load(_LANES, valid), valid))


@dataclass(frozen=True, kw_only=True)
class OnAxes(Preparation):
    """Offsets from an origin; or, if it `turns`, their coordinates on some axes and the length of what those leave.

    Either way, two sketches are no farther apart than their rows. One that `has_digits` ends in the same for many more
    axes, as 16-bit integers, and then their squared length. Leaves hold only those.

    The parameters are the origin, the scales, the share of a row's blur that goes into its margin, the number of axes
    in the columns and in all, and the axes.
    """

    formula: Formula
    turns: bool
    has_digits: bool
    widens = False
    extras: ClassVar[int] = 0

    def readable(self, block: Array, dtype: np.dtype[Any]) -> Array:
        return as_rows(block, block.dtype)

    def emit(self, row: Pointer, columns: Value, parameters: Pointer, out: Pointer) -> None:
        offsets = on_stack(FLOATS[64], MOST_COLUMNS) if self.turns else out
        squares, bad, numbers = Cell(constant(0, FLOATS[64], _LANES)), Cell(0), parameters + 2 * columns

        def offset(at: Value, valid: Value | None) -> None:
            cell, origin, scale = (
                (start + at).load(_LANES, valid) for start in (row, parameters, parameters + columns)
            )
            own = clamp(clamp(cell.wide - origin, -1e308, 1e308) * scale, -_FARTHEST, _FARTHEST)
            (offsets + at).store(own, valid)
            squares.value, bad.value = squares.value + own * own, bad.value | lane_bits(~is_finite(cell))

        along_row(columns, _LANES, offset)
        total, width = across_lanes(Value.__add__, squares.value), columns
        if self.turns:
            few, many = (numbers[at].to(columns.element) for at in (1, 2))
            turned, width = self._turned(offsets, columns, numbers + 3, many), few + 1
            _copy(turned, few, out)
            for count, target in [(few, out), (many, turned)][: 1 + self.has_digits]:
                (target + count).store(np.sqrt(greater(total - _squared_length(turned, count), 0)))
            if self.has_digits:
                self._round(turned, many + 1, np.sqrt(total), out + width + 1)
        margin = np.sqrt(total) * (_TURNING_ERROR if self.turns else _ROUNDING_ERROR)
        if self.formula.carried:
            margin = margin + row[columns * (1 + self.formula.carried)].wide * numbers[0]
        (out + width).store(where(bad.value == 0, margin, math.nan))

    @staticmethod
    def _turned(offsets: Pointer, columns: Value, axes: Pointer, count: Value) -> Pointer:
        turned = on_stack(FLOATS[64], MOST_AXES + 1)
        with loop(0, count, AXES_AT_ONCE) as first:
            sums = [Cell(constant(0, FLOATS[64], AXES_AT_ONCE)) for _ in range(2)]  # two, so that they overlap
            with loop(0, columns) as at:
                term = offsets[at] * (axes + (first * columns + at * AXES_AT_ONCE)).load(AXES_AT_ONCE)
                sums[0].value, sums[1].value = sums[1].value, sums[0].value + term
            (turned + first).store(sums[0].value + sums[1].value)
        return turned

    @staticmethod
    def _round(cells: Pointer, count: Value, length: Value, out: Pointer) -> None:
        """A row that is too long is pulled in to the sphere, which brings no two farther apart."""
        factor, digits, squares = (
            RADIUS / greater(length, 1),
            out.recast(ir.IntType(16)),
            Cell(constant(0, INT32, _LANES)),
        )

        def put(at: Value, valid: Value | None) -> None:
            own = intrinsic("rint", ((cells + at).load(_LANES, valid) * factor).rounded).to(INT32)
            (digits + at).store(own, None if valid is None else valid + (valid & 1))
            squares.value = squares.value + own * own

        along_row(count, _LANES, put)
        (out + ((count + 1) >> 1)).store(across_lanes(Value.__add__, squares.value).as_float)

    def keys(self, pairs: Pairs, width: Value, parameters: Pointer, unit: Value, lanes: int) -> list[Value]:
        totals = [Cell(constant(0, FLOATS[32], lanes)) for _ in pairs]
        with loop(0, width) as at:
            for total, (x, y) in zip(totals, pairs, strict=True):
                total.value = total.value + (x(at) - y(at)) ** 2
        return [total.value for total in totals]

    def reach(self, bound: Value, margin: Value, unit: Value) -> Value:
        length = (self.formula.length(bound) * unit).to(FLOATS[32]) * _SLACK + margin
        return length * length * _SLACK + _TINY


def digit_keys(pairs: Pairs, words: Value, lanes: int) -> list[Value]:
    """The squared distances between rows of digits. Integers do not cancel, so products serve."""
    totals = [Cell(constant(0, INT32, lanes)) for _ in pairs]
    with loop(0, words - 1) as at:
        for total, (x, y) in zip(totals, pairs, strict=True):
            total.value = add_products(16, total.value, x(at), y(at))
    keys = (
        x(words - 1).bits + y(words - 1).bits - 2 * total.value for total, (x, y) in zip(totals, pairs, strict=True)
    )
    return [key.to(FLOATS[32]) for key in keys]


def digit_reach(reach: Value, words: Value) -> Value:
    """Rounding moves each digit of each row by at most a half."""
    return (np.sqrt(reach) * RADIUS + np.sqrt(2 * words.to(FLOATS[32]))) ** 2 * _SLACK


@dataclass(frozen=True, kw_only=True)
class OfCells(Preparation):
    """The folded columns, and the floor's extras. The parameter is the place of those in a working row."""

    formula: Formula
    """The floor, without carried columns."""
    has_digits: ClassVar[bool] = False

    @property
    def extras(self) -> int:
        """The last columns, for which the end of a box that gives the lower floor stands."""
        return self.formula.extras

    def emit(self, row: Pointer, columns: Value, parameters: Pointer, out: Pointer) -> None:
        lanes, bad = row.register_lanes, Cell(0)

        def copy(at: Value, valid: Value | None) -> None:
            cells = (row + at).load(lanes, valid)
            (out + at).store(cells, valid)
            bad.value = bad.value | lane_bits(
                abs(cells) == math.inf if self.formula.skips_missing else ~is_finite(cells)
            )

        along_row(columns, lanes, copy)
        for at in range(self.formula.extras):
            (out + columns + at).store(row[parameters[0].to(columns.element) + at])
        (out + columns + self.formula.extras).store(where(bad.value == 0, constant(0, out.element), math.nan))

    def keys(self, pairs: Pairs, width: Value, parameters: Pointer, unit: Value, lanes: int) -> list[Value]:
        """The floors themselves. Rounding is monotonic, so no row in a box can measure less than its nearest point."""
        evaluation, formula = Evaluation(self.formula, parameters, width), self.formula
        totals = evaluation.fold(formula.term, formula.combine, pairs, lanes)
        floors = [evaluation.root(evaluation.key(total, *pair)) for total, pair in zip(totals, pairs, strict=True)]
        floors = [where(evaluation.doubts(floor), 0, floor) for floor in floors] if evaluation.trusted else floors
        return [(floor * unit).to(FLOATS[32]) for floor in floors]

    def reach(self, bound: Value, margin: Value, unit: Value) -> Value:
        return (bound * unit).to(FLOATS[32]) * _SLACK + margin + _TINY
