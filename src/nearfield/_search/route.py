"""The plain route, which measures every pair. The others are subclasses that skip some, and change no result."""

import copy
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from nearfield._engine.measure import Measure
from nearfield._engine.preparation import Source
from nearfield._engine.reduction import Job, Reduction
from nearfield._engine.tiled import Tiled
from nearfield._runtime import tuning
from nearfield._types import Array, Rows, Table


class Run(NamedTuple):
    """Consecutive records, from number `first` on, in the order in which a route wants them."""

    route: "Route"
    first: int
    table: Table
    order: Array | None = None
    """If they were sorted: where each came from in the run. The table then holds working rows."""


class Route:
    """The rows that are searched, of which the first has the number `first`.

    They are working `rows`, or else a `source` from which kernels make those as they go.
    """

    can_be_cut = True

    def __init__(self, measure: Measure, rows: Rows | None, first: int = 0, source: Source | None = None) -> None:
        self.measure, self.rows, self.first = measure, rows, first
        self.source = Source(rows.view(np.uint8)) if isinstance(measure, Tiled) and rows is not None else source
        self.count = len(self.source.cells) if self.source else int(rows.shape[0])  # type: ignore[union-attr]

    def arrays(self) -> list[Array]:
        """All that it holds."""
        return [self.source.cells] if self.source else self.measure.arrays(self.rows)

    def time_ns(self, records: int) -> float:
        """About how long so many records take on one thread."""
        return records * (self.count + 8) * self.measure.pair_ns + self.count * self.measure.row_ns / 2

    def part(self, rows: slice) -> Self:
        """The route through a run of these rows, which starts on a whole panel."""
        same, numbers = copy.copy(self), range(self.count)[rows]
        same.rows = None if self.rows is None else self.rows[rows]
        same.source = self.source and self.source._replace(cells=self.source.cells[rows])
        same.first, same.count = self.first + numbers.start, len(numbers)
        return same

    def widened(self, measure: Tiled, table: Table) -> "Route | None":
        """The same route under a measure of a wider dtype, with no new copy of the rows."""
        return (source := measure.source(table)) and Route(measure, None, 0, source)

    def runs(self, records: Table) -> Iterator[Run]:
        yield Run(self, 0, records)

    def sweep(self, reduction: Reduction, records: Rows, job: Job, done: int = 0) -> int:
        """Run a reduction over working rows, but for the first `done`. Returns 1 if a distance may not be finite."""
        measure = self.measure
        if not (isinstance(measure, Tiled) and self.source):
            return measure.sweep(reduction, records, self.rows, job, self.first)
        fills_few_lanes = len(records) * measure.dtype.itemsize <= tuning.SCAN_BYTES and self.count >= tuning.SCAN_ROWS
        if self.rows is None or (fills_few_lanes and reduction.bound):
            return measure.scan(reduction, records, self.source, job, self.first, done)
        return measure.sweep(reduction, records, self.rows, job, self.first, done)
