"""The table that is searched, all that is derived from it, and the choice of route."""

from nearfield._engine.measure import Measure
from nearfield._engine.reduction import Reduction
from nearfield._runtime import tuning
from nearfield._runtime.blocks import row_blocks, splits_records
from nearfield._runtime.once import cached_property
from nearfield._runtime.options import thread_count
from nearfield._search.matrices import resident
from nearfield._search.route import Route
from nearfield._search.screen import route as screen
from nearfield._search.tree import route as tree
from nearfield._types import Rows, Table

WHOLE = slice(0, None)


class Searched:
    """Whatever a route needs is made when a job first repays it, and kept for the next job."""

    def __init__(self, table: Table, measure: Measure) -> None:
        self.table, self.measure, self.count = table, measure, int(table.shape[0])

    @cached_property
    def rows(self) -> Rows:
        return resident(self.table, self.measure)

    @cached_property
    def _tree(self) -> Route | None:
        return tree.build(self.measure, self.table)

    def _tree_for(self, count: int, reduction: Reduction) -> Route | None:
        return self._tree if reduction.bound and tree.pays(self.measure, count, self.count) else None

    def measures_most_pairs(self, count: int, reduction: Reduction) -> bool:
        """Whether a job on `count` records takes time in proportion to the pairs."""
        return self._tree_for(count, reduction) is None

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
        row_bytes = max(row_bytes, 0 if fused else tuning.PANEL_BYTES)
        patient = tuning.PATIENCE_NS / (tuning.PANEL_BYTES // 4 * measure.pair_ns)
        size = int(min(tuning.RESIDENT_BYTES / (row_bytes or 1e-9), patient, tuning.MOST_OTHERS)) + 1
        return [WHOLE] if size >= self.count else [slice(at, at + size) for at in range(0, self.count, size)], False

    def route(self, records: Table, reduction: Reduction, radius: float = 0, part: slice = WHOLE) -> Route:
        """The fastest way for these records through one of the `parts`."""
        if part is WHOLE and (through_tree := self._tree_for(records.shape[0], reduction)):
            return through_tree
        rows = self.rows if part is WHOLE else resident(self.table[part], self.measure)
        plain = Route(self.measure, rows, part.start)
        return screen.build(plain, records, reduction, radius) or plain
