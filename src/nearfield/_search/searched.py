"""The table that is searched, all that is derived from it, and the choice of route."""

import math
from typing import NamedTuple

import numpy as np

from nearfield._engine.measure import Measure
from nearfield._engine.reduction import Reduction
from nearfield._engine.tiled import Tiled
from nearfield._runtime import tuning
from nearfield._runtime.blocks import row_blocks, splits_records
from nearfield._runtime.once import cached_property
from nearfield._runtime.options import thread_count
from nearfield._search.matrices import resident
from nearfield._search.route import WHOLE, Converted, Route
from nearfield._search.screen import route as screen
from nearfield._search.tree.choice import TreeChoice, has_floor
from nearfield._types import Array, Rows, Table


class Asked(NamedTuple):
    """What the choice of route needs to know of a job: `count` of these records take part."""

    records: Table
    count: int  # type: ignore[assignment]
    reduction: Reduction
    radius: float = 0
    in_any_order: bool = True
    """Whether the route may choose the order of the records."""


class Searched:
    """For one job, or for the jobs of one fit. What a route needs is made when a job first repays it.

    If the same records are searched for in table after table, passing them as `asking` spares preparing them anew.
    """

    def __init__(self, table: Table, measure: Measure, asking: "Searched | None" = None) -> None:
        self.table, self.measure, self.count, self._asking = table, measure, int(table.shape[0]), asking
        self._converted = Converted(table, measure)

    @property
    def rows(self) -> Rows:
        return self._converted.rows

    @property
    def ready_rows(self) -> Rows | None:
        """The working rows in their order, if they are at hand."""
        return None

    @cached_property
    def _trees(self) -> TreeChoice:
        return TreeChoice(
            self.table, self.measure, self._converted.route, self._asking._trees if self._asking else None
        )

    def _tree_for(self, asked: Asked) -> Route | None:
        (records, count, reduction, _, in_any_order), measure = asked, self.measure
        if not (count and reduction.bound and not reduction.is_mutual and has_floor(measure, self.count)):
            return None
        rival_ns = self.count * measure.pair_ns - screen.saved_ns(measure, count, self.count, reduction)
        # Rows that come in no order change the k nearest about k times, each time the rows seen grow e-fold.
        rival_ns += reduction.k * math.log1p(self.count / max(reduction.k, 1)) * tuning.ADMIT_NS
        return self._trees.for_job(records, count, reduction.k, rival_ns, in_any_order)

    def measures_most_pairs(self, records: Table, reduction: Reduction) -> bool:
        """Whether a job on these records takes time in proportion to the pairs."""
        return self._tree_for(Asked(records, records.shape[0], reduction)) is None

    def best_for(self, records: Table, reduction: Reduction) -> "Searched":
        """The same rows, in the form that serves this job best."""
        return self

    def can_halve(self, records: Table, reduction: Reduction) -> bool:
        """Whether it would pay to meet each pair of these records once, rather than from both sides."""
        if records is not self.table or not (isinstance(self.measure, Tiled) and self.measure.symmetric):
            return False
        rank_ns = tuning.MUTUAL_NS[screen.may_pay(self.measure, self.count, self.count, reduction)]
        return self.count * self.measure.pair_ns > reduction.k * rank_ns and self.measures_most_pairs(
            records, reduction
        )

    def short_route(self, count: int) -> Route | None:
        """The route for a job that is best done in one piece, on the calling thread."""
        return Route(self.measure, self._converted.rows) if self.measure.is_short(count, self.count) else None

    def parts(self, asked: Asked) -> tuple[list[slice], bool]:
        """Runs of rows to search one by one, and whether threads share those out rather than the records."""
        count, reduction, measure = asked.count, asked.reduction, self.measure
        if not reduction.splits_others or self._tree_for(asked):
            return [WHOLE], False
        fused, row_bytes = measure.fuses(count, self.count), measure.temporary_bytes(self.table)
        # Rounded rows are small enough for each thread to read them all for a panel of records.
        is_screened = count >= tuning.PANEL_BYTES // 4 * thread_count() and screen.may_pay(
            measure, count, self.count, reduction
        )
        if not (is_screened or splits_records(count, self.count)):
            row_bytes += 0 if fused else count * measure.dtype.itemsize
            return row_blocks(self.count, max(count, 4) * measure.pair_ns + measure.row_ns, row_bytes), True
        row_bytes += is_screened * measure.columns * tuning.DIGIT_BITS[-1] // 8
        return self._in_turn(max(row_bytes, 0 if fused else tuning.PANEL_BYTES)), False

    def _in_turn(self, row_bytes: int) -> list[slice]:
        """Parts that are small enough to convert, and short enough for Ctrl-C."""
        panel = tuning.PANEL_BYTES // 4
        patient = tuning.PATIENCE_NS / (panel * self.measure.pair_ns)
        size = (int(min(tuning.RESIDENT_BYTES / (row_bytes or 1e-9), patient, tuning.MOST_OTHERS)) // panel + 1) * panel
        return [WHOLE] if size >= self.count else [slice(at, at + size) for at in range(0, self.count, size)]

    def route(self, asked: Asked, part: slice = WHOLE) -> Route:
        """The fastest way through one of the `parts`."""
        if part is WHOLE and (through_tree := self._tree_for(asked)):
            return through_tree
        records, count, reduction, radius, _ = asked
        plain = self._converted.route(part, may_fetch=bool(reduction.bound) and not reduction.is_mutual)
        if not screen.may_pay(self.measure, count, plain.count, reduction):
            return plain
        return (
            screen.build(plain, self.table if part is WHOLE else self.table[part], records, reduction.k, radius)
            or plain
        )


class Kept(Searched):
    """For any number of jobs that have a bound, on any threads. It has one route, made now, and never changes."""

    def __init__(self, table: Table, route: Route) -> None:
        super().__init__(table, route.measure)
        self._route = route

    @classmethod
    def of(
        cls, table: Table, measure: Measure, room: float, *, searches: bool = True, owns: bool = False
    ) -> "Kept | None":
        """With what fits in `room` bytes beside the table; None if no route does.

        If it `owns` the table, it may hold that in another form. Unless it is for `searches`, it keeps only rows.
        """
        count, working = table.shape[0], table.shape[0] * measure.temporary_bytes(table)
        if not isinstance(measure, Tiled):
            return cls(table, Route(measure, resident(table, measure))) if working <= room else None
        # Working rows that hold the very cells can stand in for the table.
        cells = measure.cells if owns and isinstance(table, np.ndarray) and table.dtype == measure.dtype else None
        freed = table.nbytes if cells else 0
        source, working = measure.source(table), working and count * measure.columns * measure.dtype.itemsize - freed
        bits = screen.digits_to_keep(measure, table, room - (0 if source else working)) if searches else 0
        if working + count * screen.row_bytes(measure, bits) > room or (source and table.itemsize <= 2 < working >> 20):
            plain, working = source and Route(measure, None, 0, source), 0
        else:
            plain = Route(measure, resident(table, measure))
            table = plain.rows[:, cells] if cells else table  # type: ignore[index]
        if plain is None:
            return None
        if not searches:
            return cls(table, plain)
        # One record reads all the rounded rows, and many records compute with them. Take the mean of the two.
        rival_ns = count * (screen.row_bytes(measure, bits) * tuning.READ_NS / 4 or measure.pair_ns)
        trees = TreeChoice(table, measure, lambda: plain, None)
        route: Route | None = trees.to_keep(room - working, rival_ns) if has_floor(measure, count) else None
        route = route or (screen.of_digits(plain, table, bits) if bits else None)
        return cls(table, route or plain.packed(room - working))

    def under(self, measure: Measure) -> "Kept | None":
        """The same for a measure that differs only in its wider dtype. It shares all that it can."""
        route = self._route.widened(measure, self.table) if isinstance(measure, Tiled) else None
        return Kept(self.table, route) if route else None

    def measures_most_pairs(self, records: Table, reduction: Reduction) -> bool:
        return self._route.can_be_cut

    def best_for(self, records: Table, reduction: Reduction) -> Searched:
        """A long job may repay a tree that was not worth keeping, or is too large to keep."""
        if self._route.can_be_cut and self._route.time_ns(records.shape[0]) > tuning.LONGEST_BLOCK_NS:
            afresh = Searched(self.table, self.measure)
            return self if afresh.measures_most_pairs(records, reduction) else afresh
        return self

    def can_halve(self, records: Table, reduction: Reduction) -> bool:
        return self._route.rows is not None and super().can_halve(records, reduction)

    def arrays(self) -> list[Array]:
        return self._route.arrays()

    @property
    def ready_rows(self) -> Rows | None:
        return self._route.rows

    def short_route(self, count: int) -> Route | None:
        return self._route if self._route.time_ns(count) < 2 * tuning.HANDOFF_NS else None

    def parts(self, asked: Asked) -> tuple[list[slice], bool]:
        count, route, panel = asked.count, self._route, tuning.PANEL_BYTES // 4
        if not (route.can_be_cut and route.source):
            return [WHOLE], False
        if count >= min(panel * thread_count(), self.count):
            return self._in_turn(0), False
        # Each part finds its own k nearest, so there are only as many as the threads need.
        number = max(thread_count(), route.time_ns(count) / tuning.PATIENCE_NS) if not self.short_route(count) else 1
        size = (int(min(self.count / number, tuning.MOST_OTHERS)) // panel + 1) * panel
        return [slice(at, at + size) for at in range(0, self.count, size)], True

    def route(self, asked: Asked, part: slice = WHOLE) -> Route:
        route = self._route
        is_small = self.count * self.measure.temporary_bytes(self.table) <= tuning.BLOCK_BYTES
        if route.rows is None and route.can_be_cut and is_small and asked.count >= tuning.FEWEST_ROWS:
            return Searched(self.table, self.measure).route(asked, part)  # soon converted, and then faster
        return route if part is WHOLE else route.part(part)
