"""Folding columns into totals, in the one order that every path shares.

Columns are taken in order, in chunks of CHUNK_COLUMNS. Each chunk's total starts afresh in the working
type, and the chunks' totals are combined in order in float64. A plain float32 running sum would miss a
relative error of 1e-5 from about 1,500 columns.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from llvmlite import ir

from nearfield._codegen.control import Cell, Pointer, loop, loop_while, on_stack, only_where, when
from nearfield._codegen.symbolic import INT64, Value, constant, greater, integer, lesser, rehearsing, where
from nearfield._engine.formula import Formula, Given
from nearfield._runtime.tuning import CHUNK_COLUMNS

Read = Callable[[Value], Value]
"""The element of some rows at a position."""

Term = Callable[[Any, Any, Given], Any]
Combine = Callable[[Value, Value], Value]


@dataclass
class Split:
    """A number as high + low, for integers with more digits than a float64 has."""

    high: Value
    low: Value

    def __sub__(self, other: "Split") -> Any:
        return (self.high - other.high) + (self.low - other.low)

    def __mul__(self, factor: Value) -> Any:
        return self.high * factor

    def __ne__(self, other: Any) -> Any:
        return (self.high != other.high) | (self.low != other.low)


class Evaluation:
    """A formula at work on prepared rows of `width` elements, with its parameters at `parameters`.

    The parameters are the formula's scalars, then each per-column one in full.
    """

    def __init__(self, formula: Formula, parameters: Pointer, width: Value) -> None:
        self.formula, self.parameters, self.width = formula, parameters, width
        self.columns = formula.folded_columns(width)
        self._known = {name: parameters[at] for at, name in enumerate(formula.scalars)} | {"columns": self.columns}
        self.per_column = {
            name: parameters + (len(formula.scalars) + self.columns * at) for at, name in enumerate(formula.per_column)
        }
        self.trusted = formula.trusted(constant(0, parameters.element).limits, self.given())

    def given(self, **more: Any) -> Given:
        return Given((self._known | more).__getitem__)

    def cell(self, read: Read, column: Value) -> Value | Split:
        return Split(read(2 * column), read(2 * column + 1)) if self.formula.split else read(column)

    def terms(self, term: Term, x: Value | Split, y: Value | Split, per_column: dict[str, Value]) -> list[Value]:
        result = term(x, y, self.given(**per_column))
        return list(result) if isinstance(result, tuple) else [result]

    def starts(self, term: Term, count: int | None) -> list[Value]:
        """The totals before any column, in the types that `term` gives."""
        real = self.parameters.element
        with rehearsing(real):
            one = constant(1, real, count)
            cell = self.cell(lambda at: one, integer(0))
            terms = self.terms(term, cell, cell, dict.fromkeys(self.per_column, one))
        kinds = [
            each.element if isinstance(each.element, ir.IntType) and each.element.width > 1 else real for each in terms
        ]
        return [constant(self.formula.start, kind, count) for kind in kinds]

    def fold(
        self,
        term: Term,
        combine: Combine,
        pairs: Sequence[tuple[Read, Read]],
        count: int | None,
        ahead: Pointer | None = None,
    ) -> list[list[Value]]:
        """The totals of each pair of readers, which advance through the columns together.

        As many rows as there are pairs are prefetched from `ahead`.
        """
        starts = self.starts(term, count)
        totals = [[Cell(start) for start in starts] for _ in pairs]
        flat = [cell for cells in totals for cell in cells]
        # Earlier chunks' totals take turns between two places in memory. In a Cell, or in one place, LLVM would carry
        # them in registers round every outer loop, even where rows are too short to need them.
        earlier = [on_stack(cell.value.wide.element, 2 * (count or 1)) for cell in flat]
        first = Cell(0)
        with loop_while(lambda: first.value < self.columns):
            for cell, start in zip(flat, starts * len(pairs), strict=True):
                cell.value = start
            with loop(first.value, lesser(first.value + CHUNK_COLUMNS, self.columns)) as column:
                if ahead:
                    (ahead + column * len(pairs)).prefetch()
                per_column = {name: start[column] for name, start in self.per_column.items()}
                for cells, (x, y) in zip(totals, pairs, strict=True):
                    terms = self.terms(term, self.cell(x, column), self.cell(y, column), per_column)
                    for cell, value in zip(cells, terms, strict=True):
                        cell.value = combine(cell.value, value)
            with when(self.columns > CHUNK_COLUMNS, likely=False):
                turn = (first.value & CHUNK_COLUMNS != 0).to(INT64) * (count or 1)
                for cell, places in zip(flat, earlier, strict=True):
                    own = cell.value.wide
                    wide = where(first.value == 0, own, combine((places + turn).load(count), own))
                    (places + ((count or 1) - turn)).store(wide)
                    cell.value = wide.to(cell.value.element)
            first.value = first.value + CHUNK_COLUMNS
        return [[cell.value for cell in cells] for cells in totals]

    def key(self, totals: list[Value], x: Read, y: Read) -> Value:
        """The finished totals of one pair of readers: the distance but for its root."""
        places = [self.width - (self.formula.extras - at) for at in range(self.formula.extras)]
        given = self.given(x=[x(place) for place in places], y=[y(place) for place in places])
        return self.formula.finish(totals[0] if len(totals) == 1 else totals, given).real

    def root(self, key: Value) -> Value:
        return self.formula.root(key, self.given())

    def doubts(self, result: Value) -> Value:
        assert self.trusted
        low, high = self.trusted
        return (result < low) | (result > (float(result.limits.max) if high is None else high))

    def rescued(self, result: Value, x: Read, y: Read) -> Value:
        """`result`, redone in the lanes where it left the formula's trusted range."""
        if not self.trusted:
            return result

        def fold(term: Term, combine: Combine = Value.__add__) -> Value:
            return self.fold(term, combine, [(x, y)], result.count)[0][0]

        doubted = self.doubts(result)
        given = self.given(read_x=x, read_y=y, parameters=self.parameters, doubted=doubted)
        return only_where(doubted, lambda: self.formula.rescue(fold, result, given), result)

    def result(self, x: Read, y: Read) -> Value:
        """One pair's distance, in scalars."""
        (totals,) = self.fold(self.formula.term, self.formula.combine, [(x, y)], None)
        return self.rescued(self.root(self.key(totals, x, y)), x, y)


def clamp(value: Value, low: float, high: float) -> Value:
    return lesser(greater(value, low), high)
