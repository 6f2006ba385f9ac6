"""The table that is searched, all that is derived from it, and the choice of route."""

import numpy as np

from nearfield._engine.measure import Measure
from nearfield._engine.reduction import Reduction
from nearfield._engine.tiled import Tiled
from nearfield._runtime import tuning
from nearfield._runtime.blocks import row_blocks, splits_records
from nearfield._runtime.once import cached_property
from nearfield._runtime.options import thread_count
from nearfield._search.matrices import resident
from nearfield._search.route import Route
from nearfield._search.screen import route as screen
from nearfield._search.tree import route as tree
from nearfield._types import Array, Rows, Table

WHOLE = slice(0, None)


class Searched:
    """For one job, or for the jobs of one fit. What a route needs is made when a job first repays it."""

    def __init__(self, table: Table, measure: Measure) -> None:
        self.table, self.measure, self.count = table, measure, int(table.shape[0])

    @cached_property
    def rows(self) -> Rows:
        return resident(self.table, self.measure)

    @property
    def ready_rows(self) -> Rows | None:
        """The working rows in their order, if they are at hand."""
        return None

    @cached_property
    def _tree(self) -> Route | None:
        return tree.build(self.measure, self.table)

    @cached_property
    def _tree_share(self) -> float:
        return tree.share_measured(self.measure, self.table)

    def _tree_for(self, count: int, reduction: Reduction) -> Route | None:
        pays = reduction.bound and tree.pays(self.measure, count, self.count, reduction, lambda: self._tree_share)
        return self._tree if pays else None

    def measures_most_pairs(self, count: int, reduction: Reduction) -> bool:
        """Whether a job on `count` records takes time in proportion to the pairs."""
        return self._tree_for(count, reduction) is None

    def short_route(self, count: int) -> Route | None:
        """The route for a job that is best done in one piece, on the calling thread."""
        return Route(self.measure, self.rows) if self.measure.is_short(count, self.count) else None

    def parts(self, records: Table, reduction: Reduction) -> tuple[list[slice], bool]:
        """Runs of rows to search one by one, and whether threads share those out rather than the records."""
        count, measure = records.shape[0], self.measure
        if not reduction.splits_others or self._tree_for(count, reduction):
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

    def route(self, records: Table, reduction: Reduction, radius: float = 0, part: slice = WHOLE) -> Route:
        """The fastest way for these records through one of the `parts`."""
        if part is WHOLE and (through_tree := self._tree_for(records.shape[0], reduction)):
            return through_tree
        measure, table = self.measure, self.table if part is WHOLE else self.table[part]
        is_narrow = table.dtype.itemsize <= 2 and table.shape[0] * measure.temporary_bytes(table) > tuning.BLOCK_BYTES
        if is_narrow and reduction.bound and isinstance(measure, Tiled) and (source := measure.source(table)):
            plain = Route(measure, None, part.start, source)
        else:
            plain = Route(measure, self.rows if part is WHOLE else resident(table, measure), part.start)
        if not screen.may_pay(measure, records.shape[0], plain.count, reduction):
            return plain
        return screen.build(plain, table, records, reduction.k, radius) or plain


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
        fits_tree = searches and tree.size_of(measure, count) - freed <= room
        if fits_tree and tree.pays_to_keep(measure, table) and (through := tree.build(measure, table)):
            return cls(through.holding(cells) if owns and isinstance(table, np.ndarray) else table, through)
        source, working = measure.source(table), working and working - freed
        bits = screen.digits_to_keep(measure, table, room - (0 if source else working)) if searches else 0
        if working + count * screen.row_bytes(measure, bits) > room or (source and table.itemsize <= 2 < working >> 20):
            plain = source and Route(measure, None, 0, source)
        else:
            plain = Route(measure, resident(table, measure))
            table = plain.rows[:, cells] if cells else table  # type: ignore[index]
        return cls(table, (bits and screen.of_digits(plain, table, bits)) or plain) if plain else None

    def under(self, measure: Measure) -> "Kept | None":
        """The same for a measure that differs only in its wider dtype. It shares all that it can."""
        route = self._route.widened(measure, self.table) if isinstance(measure, Tiled) else None
        return Kept(self.table, route) if route else None

    def arrays(self) -> list[Array]:
        return self._route.arrays()

    @property
    def ready_rows(self) -> Rows | None:
        return self._route.rows if self._route.can_be_cut else None

    def short_route(self, count: int) -> Route | None:
        return self._route if self._route.time_ns(count) < tuning.HANDOFF_NS else None

    def parts(self, records: Table, reduction: Reduction) -> tuple[list[slice], bool]:
        count, route, panel = records.shape[0], self._route, tuning.PANEL_BYTES // 4
        if not (route.can_be_cut and route.source):
            return [WHOLE], False
        if count >= min(panel * thread_count(), self.count):
            return self._in_turn(0), False
        # Each part finds its own k nearest, so there are only as many as the threads need.
        number = max(thread_count(), route.time_ns(count) / tuning.PATIENCE_NS) if not self.short_route(count) else 1
        size = (int(min(self.count / number, tuning.MOST_OTHERS)) // panel + 1) * panel
        return [slice(at, at + size) for at in range(0, self.count, size)], True

    def route(self, records: Table, reduction: Reduction, radius: float = 0, part: slice = WHOLE) -> Route:
        route = self._route
        is_small = self.count * self.measure.temporary_bytes(self.table) <= tuning.BLOCK_BYTES
        if (
            route.rows is None and is_small and records.shape[0] >= tuning.FEWEST_ROWS
        ):  # soon converted, and then faster
            return Searched(self.table, self.measure).route(records, reduction, radius, part)
        return route if part is WHOLE else route.part(part)
