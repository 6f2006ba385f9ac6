"""The route through a tree, and when one pays."""

import copy
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from nearfield._engine.measure import Measure
from nearfield._engine.packing import as_rows
from nearfield._engine.reduction import Job, Reduction
from nearfield._engine.scratch import scratch
from nearfield._engine.tiled import Tiled
from nearfield._inputs.checks import all_finite
from nearfield._inputs.numbers import Lazy
from nearfield._reductions.nearest import empty_lists, nearest_reduction
from nearfield._runtime import tuning
from nearfield._runtime.memory import fits_in_memory
from nearfield._runtime.once import cached_property
from nearfield._search.matrices import resident
from nearfield._search.route import Route, Run
from nearfield._search.tree.building import boxes_of, tree_order
from nearfield._search.tree.floors import box_floors_routine, lane_floors_routine
from nearfield._search.tree.walking import panel_walk_kernel, record_walk_columns, record_walk_kernel
from nearfield._types import Array, Table

_SAMPLE_ROWS, _SAMPLE_RECORDS = 2048, 32
_THINNING = 0.4  # the share of the rows that a walk measures falls with about this power of their number
_MOST_SHARE = 0.03  # beyond it a screen, or a plain sweep, is faster
_PROBE_NS = 2000  # for each row of the sample


def _has_floor(measure: Measure, count: int) -> bool:
    is_tiled = isinstance(measure, Tiled) and measure.formula.floor and not measure.formula.split and measure.folded
    return bool(is_tiled) and count <= tuning.MOST_OTHERS


def _is_deep(measure: Any, count: int) -> bool:
    """Whether the rows are so many for their columns that a tree pays however they lie."""
    return bool(measure.folded <= tuning.TREE_COLUMNS and count >= tuning.LEAF_ROWS << (measure.folded + 1))


def share_measured(measure: Measure, table: Table) -> float:
    """The share of the rows that a search would measure, going by a tree of a sample: low if the data are thin."""
    spacing = table.shape[0] // _SAMPLE_ROWS
    if spacing < 4 or not (sample := build(measure, table[::spacing])):
        return 1
    records = measure.rows(table[spacing // 2 :: table.shape[0] // _SAMPLE_RECORDS // spacing * spacing])
    _, met = sample.walk(nearest_reduction(1, measure.dtype), records, empty_lists(1, len(records), measure.dtype))
    return float(met / (len(records) * sample.count) / spacing**_THINNING)


def pays(measure: Measure, count: int, other_count: int, reduction: Reduction, share: Callable[[], float]) -> bool:
    """Whether `count` records would repay the building. `share` gives `share_measured`."""
    fewer, more = sorted((count, other_count))
    if not _has_floor(measure, other_count) or fewer * measure.pair_ns < tuning.TREE_ROW_NS * (1 + fewer / (more or 1)):
        return False
    # The sample stands for a search for a few nearest only. A wide row takes longer to sort into the tree.
    is_long = fewer * measure.pair_ns > 10 * tuning.TREE_ROW_NS + 100 * measure.row_ns
    may_probe = is_long and 0 < reduction.k <= 4 * tuning.LEAF_ROWS and reduction.bound == "k-th nearest"
    may_probe &= count * other_count * measure.pair_ns > 100 * _PROBE_NS * _SAMPLE_ROWS
    return _is_deep(measure, other_count) or (may_probe and share() < _MOST_SHARE)


def pays_to_keep(measure: Measure, table: Table) -> bool:
    count = table.shape[0]
    if not _has_floor(measure, count) or count * measure.pair_ns < tuning.WALK_NS:
        return False
    return _is_deep(measure, count) or share_measured(measure, table) < _MOST_SHARE


def size_of(measure: Measure, count: int) -> float:
    """The sorted rows, their numbers both ways, and at most four boxes, each of two rows, for a leaf."""
    return count * (measure.columns * measure.dtype.itemsize * (1 + 8 / tuning.LEAF_ROWS) + 8)


def _sorted(measure: Any, table: Table) -> tuple[Array, Array] | None:
    if not fits_in_memory(3 * size_of(measure, table.shape[0])) or not all_finite(rows := resident(table, measure)):
        return None
    order = tree_order(rows, measure.folded)
    return rows.take(order, axis=0), order


def build(measure: Measure, table: Table) -> "ThroughTree | None":
    """None if a row is not finite, or the tree would not fit."""
    assert isinstance(measure, Tiled)
    return (found := _sorted(measure, table)) and ThroughTree(measure, table, *found)


class _Unsorted(Lazy):
    """A table that is held in a tree's order."""

    def __init__(self, cells: Array, order: Array) -> None:
        self.cells, self._order, self.shape, self.dtype = cells, order, cells.shape, cells.dtype

    def __getitem__(self, rows: Any) -> Array:
        return self.cells[self._places[rows]]

    @cached_property
    def _places(self) -> Array:
        places = np.empty(len(self._order), np.int32)
        places[self._order] = np.arange(len(places))
        return places


class ThroughTree(Route):
    """`rows` are sorted, and `order` says where each came from."""

    measure: Tiled
    can_be_cut = False

    def __init__(self, measure: Tiled, table: Table, rows: Array, order: Array) -> None:
        super().__init__(measure, rows)
        self._table, self._order, self._by_panels = table, order, False
        self._boxes = boxes_of(rows, measure.folded, measure.formula.floor.extras)  # type: ignore[union-attr]

    def holding(self, cells: slice | None) -> Table:
        """The table, from now on in the tree's order: as these `cells` of the working rows, or else as a copy."""
        self._table = _Unsorted(self.rows[:, cells] if cells else self._table[self._order], self._order)  # type: ignore[index]
        return self._table

    def widened(self, measure: Tiled, table: Table) -> Route | None:
        if not (isinstance(table, _Unsorted) and (source := measure.source(table.cells))):
            return None
        same = ThroughTree(measure, table, resident(table.cells, measure), self._order)
        same.rows, same.source = None, source
        return same

    def arrays(self) -> list[Array]:
        return [
            *super().arrays(),
            self._order,
            self._boxes,
            *([self._table.cells] if isinstance(self._table, _Unsorted) else []),
        ]

    def time_ns(self, records: int) -> float:
        """The share of the rows that a record meets is unknown, so it is taken to grow with the columns.

        Long jobs are cut into blocks that stay short enough for Ctrl-C even if it is all of them.
        """
        met = min(self.count * _MOST_SHARE, tuning.LEAF_ROWS << min(self.measure.folded, 20))
        usual = tuning.WALK_NS + 4 * met * self.measure.pair_ns
        worst = self.count * self.measure.pair_ns * tuning.LONGEST_BLOCK_NS / tuning.PATIENCE_NS
        return records * (usual if records < 1000 else max(usual, min(worst, tuning.LONGEST_BLOCK_NS / 32)))

    def part(self, rows: slice) -> Self:
        """A tree cannot be cut, and it skips more than a cut would."""
        return self

    def runs(self, records: Table) -> Iterator[Run]:
        """Many records are sorted, so that the neighbours in a panel can walk together. Few walk one by one."""
        by_panels = copy.copy(self)
        by_panels._by_panels, size = (
            True,
            tuning.RESIDENT_BYTES // 4 // (self.measure.columns * self.measure.dtype.itemsize),
        )
        if self.rows is None or records.shape[0] < self.count * tuning.PANEL_WALK_SHARE:
            yield Run(self, 0, records)
        elif records is self._table:
            yield Run(by_panels, 0, self.rows, self._order)
        else:
            for first in range(0, records.shape[0], size):
                near = _sorted(self.measure, run := records[first : first + size])
                yield Run(by_panels, first, *near) if near else Run(self, first, run)

    @cached_property
    def _record_routines(self) -> tuple[int, ...]:
        return *self.measure.filling[1:], box_floors_routine(self.measure.formula.floor, self.measure.dtype)

    def walk(self, reduction: Reduction, records: Array, job: Job) -> tuple[int, int]:
        """Each record by itself. Returns 1 if a distance may not be finite, and how many pairs it measured."""
        measure, walk = self.measure, reduction.compiled(record_walk_kernel)
        memory = scratch(record_walk_columns(measure.columns, reduction.state_rows))
        tree, layout = (self.source, self._order, self._boxes), (reduction.state_rows, reduction.bound_row)
        return walk(
            self._record_routines, measure.parameters, as_rows(records, measure.dtype), tree, job, layout, memory
        )

    def sweep(self, reduction: Reduction, records: Array, job: Job, done: int = 0) -> int:
        if not self._by_panels:
            return self.walk(reduction, records, job)[0]
        measure, queue = self.measure, np.empty(self._boxes[:, 0].size, np.int64)
        routines = *measure.sweeping, lane_floors_routine(measure.formula.floor, measure.dtype)
        memory, walk = scratch(measure.columns + reduction.state_rows), reduction.compiled(panel_walk_kernel)
        tree = self.rows, self._order, self._boxes
        return walk(routines, measure.parameters, records, tree, queue, job, reduction.bound_row, memory)
