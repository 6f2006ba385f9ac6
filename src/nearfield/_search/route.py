"""The plain route, which measures every pair. The others are subclasses that skip some, and change no result."""

import copy
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from nearfield._engine.formula import BLUR_SHARE
from nearfield._engine.measure import Measure
from nearfield._engine.packing import in_panels
from nearfield._engine.preparation import Source
from nearfield._engine.reduction import Job, Reduction
from nearfield._engine.tiled import Tiled
from nearfield._inputs.tables import take_rows
from nearfield._runtime import tuning
from nearfield._runtime.once import cached_property
from nearfield._search.matrices import resident
from nearfield._types import Array, Rows, Table

WHOLE = slice(0, None)

UNIT_ROWS_BLUR = 5e-7
"""The distance between a unit row that was prepared in float32, and the same in float64."""


def spaced(measure: Measure, table: Table, count: int, first: int = 0) -> Array:
    """A sample of up to `count` working rows."""
    return measure.rows(table[first :: -(-table.shape[0] // count)])


def greatest_blur(measure: Tiled, rows: Any) -> float:
    """How far a result may lie from the fold's, on account of one of these working rows. See `Formula.carried`."""
    return BLUR_SHARE * float(rows[:, -1].max(initial=0)) if measure.formula.carried else 0


class Run:
    """Records that take one route: a table whose first has the number `first`, or else its rows of these `numbers`."""

    def __init__(self, route: "Route", table: Table, first: int = 0, numbers: Array | None = None) -> None:
        self.route, self.table, self.first, self.numbers = route, table, first, numbers
        self.count = table.shape[0] if numbers is None else len(numbers)

    def block(self, block: slice) -> tuple[slice | Array, Any]:
        """Which records these are, and their working rows."""
        if self.numbers is None:
            return block, self.route.measure.rows(self.table[block], True)
        return self.numbers[block], self.route.measure.rows(take_rows(self.table, self.numbers[block])[:], True)


class Route:
    """The rows that are searched, of which the first has the number `first`.

    They are working `rows`, or else a `source` from which kernels make those as they go.
    """

    can_be_cut = True
    panels: Array | None = None
    """The rows once more, along the lanes, so that a scan need not pack them."""

    def __init__(self, measure: Measure, rows: Rows | None, first: int = 0, source: Source | None = None) -> None:
        self.measure, self.rows, self.first = measure, rows, first
        self.source = Source(rows.view(np.uint8)) if isinstance(measure, Tiled) and rows is not None else source
        self.count = len(self.source.cells) if self.source else int(rows.shape[0])  # type: ignore[union-attr]

    def arrays(self) -> list[Array]:
        """All that it holds."""
        own = [self.source.cells] if self.source else self.measure.arrays(self.rows)
        return own if self.panels is None else [*own, self.panels]

    def packed(self, room: float) -> Self:
        """With its `panels`, if they fit in so many bytes and it would ever scan."""
        if self.source and self.rows is not None and self.count >= tuning.SCAN_ROWS and self.rows.nbytes * 1.1 <= room:
            self.panels = in_panels(self.rows)
        return self

    def time_ns(self, records: int) -> float:
        """About how long so many records take on one thread."""
        return records * (self.count + 8) * self.measure.pair_ns + self.count * self.measure.row_ns / 2

    def part(self, rows: slice) -> Self:
        """The route through a run of these rows, which starts on a whole panel."""
        same, numbers = copy.copy(self), range(self.count)[rows]
        same.rows = None if self.rows is None else self.rows[rows]
        same.source = self.source and self.source._replace(cells=self.source.cells[rows])
        same.panels = None if self.panels is None else self.panels[numbers.start :]
        same.first, same.count = self.first + numbers.start, len(numbers)
        return same

    def widened(self, measure: Tiled, table: Table) -> "Route | None":
        """The same route under a measure of a wider dtype, with no new copy of the rows."""
        return (source := measure.source(table)) and Route(measure, None, 0, source)

    def grouped(self, groups: Array) -> Self:
        """The route for a job in which the rows have these groups, and none matters to a record of its own."""
        return self

    def runs(self, records: Table, only: Array | None) -> Iterator[Run]:
        """The records, or `only` those of these ascending numbers, in the order in which it wants them."""
        yield Run(self, records, 0, only)

    def sweep(self, reduction: Reduction, records: Rows, job: Job, done: int = 0) -> int:
        """Run a reduction over working rows, but for the first `done`. Returns 1 if a distance may not be finite."""
        measure = self.measure
        if not (isinstance(measure, Tiled) and self.source):
            return measure.sweep(reduction, records, self.rows, job, self.first)
        fills_few_lanes = len(records) * measure.dtype.itemsize <= tuning.SCAN_BYTES and self.count >= tuning.SCAN_ROWS
        if self.rows is None or (fills_few_lanes and reduction.bound and not reduction.is_mutual):
            return measure.scan(reduction, records, self.source, self.panels, job, self.first, done)
        return measure.sweep(reduction, records, self.rows, job, self.first, done)


class Converted:
    """A table, and its working rows once they have been needed."""

    def __init__(self, table: Table, measure: Measure) -> None:
        self.table, self.measure = table, measure

    @cached_property
    def rows(self) -> Rows:
        return resident(self.table, self.measure)

    def route(self, part: slice = WHOLE, may_fetch: bool = True) -> Route:
        """The plain route. If it `may_fetch`, many narrow cells stay as they are, which suits only a scan."""
        measure, table = self.measure, self.table if part is WHOLE else self.table[part]
        is_narrow = table.dtype.itemsize <= 2 and table.shape[0] * measure.temporary_bytes(table) > tuning.BLOCK_BYTES
        if is_narrow and may_fetch and isinstance(measure, Tiled) and (source := measure.source(table)):
            return Route(measure, None, part.start, source)
        return Route(measure, self.rows if part is WHOLE else resident(table, measure), part.start)
