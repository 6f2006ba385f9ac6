"""The plain route, which measures every pair. The others are subclasses that skip some, and change no result."""

import copy
from collections.abc import Iterator
from typing import NamedTuple, Self

from nearfield._engine.measure import Measure
from nearfield._engine.reduction import Job, Reduction
from nearfield._types import Array, Rows, Table


class Run(NamedTuple):
    """Consecutive records, from number `first` on, in the order in which a route wants them."""

    route: "Route"
    first: int
    table: Table
    order: Array | None = None
    """If they were sorted: where each came from in the run. The table then holds working rows."""


class Route:
    """Working rows that are searched, of which the first has the number `first`."""

    def __init__(self, measure: Measure, rows: Rows, first: int = 0) -> None:
        self.measure, self.rows, self.first, self.count = measure, rows, first, int(rows.shape[0])

    @property
    def record_ns(self) -> float:
        """About how long one record takes."""
        return (self.count + 8) * self.measure.pair_ns

    def part(self, rows: slice) -> Self:
        """The route through a run of these rows."""
        same = copy.copy(self)
        same.rows, same.first = self.rows[rows], self.first + rows.start
        same.count = same.rows.shape[0]
        return same

    def runs(self, records: Table) -> Iterator[Run]:
        yield Run(self, 0, records)

    def sweep(self, reduction: Reduction, records: Rows, job: Job) -> int:
        """Run a reduction over a block of working rows. Returns 1 if a distance may not have been finite."""
        return self.measure.sweep(reduction, records, self.rows, job, self.first)
