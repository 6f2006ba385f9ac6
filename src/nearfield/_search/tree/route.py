"""The route through a tree."""

import copy
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from nearfield._engine.packing import as_rows, picked
from nearfield._engine.reduction import Job, Reduction
from nearfield._engine.scratch import scratch
from nearfield._engine.tiled import Tiled
from nearfield._inputs.checks import has_bad_cell
from nearfield._reductions.masking import EVERY_ROW, Masked
from nearfield._runtime import tuning
from nearfield._search.matrices import resident
from nearfield._search.route import UNIT_ROWS_BLUR, Route, Run, greatest_blur
from nearfield._search.tree.arranging import Arranged, arrange, sorting_ns
from nearfield._search.tree.building import NUMBER, groups_in, tree_of
from nearfield._search.tree.descent import Layout, Settings, descent_routine
from nearfield._search.tree.kinds import OnAxes
from nearfield._search.tree.walking import panel_walk_kernel, record_walk_kernel, walk_columns
from nearfield._types import Array, Table

_NO_GROUPS = np.empty(0, NUMBER)
_ALL_COPIES = np.iinfo(NUMBER).max


class Effort(NamedTuple):
    """Of one record's walk: the fans and leaves that it meets, and the rows that it measures."""

    steps: float
    rows: float


class _Sketched(NamedTuple):
    rows: Array
    sketches: Array


class _Neighbouring(Run):
    """Records in an order in which each panel of them can descend together."""

    def __init__(self, route: Route, first: int, arranged: Arranged, order: Array) -> None:
        super().__init__(route, arranged.table, first, order)
        self._arranged = arranged

    def block(self, block: slice) -> tuple[Array, _Sketched]:
        numbers = self.numbers[block].astype(np.intp)  # type: ignore[index]
        rows, sketches = (picked(each, numbers) for each in (self._arranged.rows, self._arranged.sketches))  # type: ignore[arg-type]
        return numbers + self.first, _Sketched(rows, sketches)


class ThroughTree(Route):
    """Of rows that have been `arranged`."""

    measure: Tiled
    can_be_cut = False

    def __init__(self, plain: Route, arranged: Arranged) -> None:
        super().__init__(plain.measure, plain.rows, 0, plain.source)
        assert self.source
        measure, (table, _, sketch, sketches, order, defined) = self.measure, arranged
        self.sketch, self.tree = sketch, tree_of(sketches, sketch.width, order[:defined], self.source.cells)
        self.blur = sketch.unit * greatest_blur(measure, self.rows) if isinstance(sketch.kind, OnAxes) else 0
        self.expect(None, None)
        self.effort = Effort(3 * 1.5 ** min(sketch.width, tuning.TREE_COLUMNS), 10)
        key_ns = (sketch.words or sketch.width) * sketch.dtype.itemsize * tuning.STEP_NS
        self._step_ns = tuning.DESCENT_NS + tuning.LEAF_ROWS * (
            key_ns if isinstance(sketch.kind, OnAxes) else measure.pair_ns
        )
        self._lay_out(self.blur)
        self._flag = defined < self.count and has_bad_cell(table, measure.allows_missing)
        self._plans: dict[tuple[Reduction, bool], tuple[Any, ...]] = {}

    def expect(self, records: Table | None, arranged: Callable[[], Arranged] | None) -> None:
        """Name a table of records whose arrangement is kept elsewhere."""
        self._expected, self._arranged = records, arranged

    def _lay_out(self, blur: float, groups: tuple[Array, ...] = ()) -> None:
        """It holds on to the lists, as the layout has only their addresses."""
        tree, sketch = self.tree, self.sketch
        self._lists = *tree[:5], *(groups or (None, None)), np.array([sketch.unit, blur])
        addresses = [0 if each is None else each.ctypes.data for each in self._lists]
        sizes = len(tree.order), len(tree.children) - 1, tree.height, sketch.width, sketch.words
        self._layout = np.array(Layout(*addresses, *sizes), np.int64)  # type: ignore[call-arg]

    def widened(self, measure: Tiled, table: Table) -> Route | None:
        sketch = self.sketch.widened(measure)
        if not (sketch and (source := measure.source(table))):
            return None
        same = copy.copy(self)
        same.measure, same.sketch, same.rows, same.source = measure, sketch, None, source
        same._lay_out(self.blur + (not measure.is_plain) * UNIT_ROWS_BLUR * sketch.unit)
        same._plans = {}
        return same

    def arrays(self) -> list[Array]:
        return [*super().arrays(), *self.tree[:5]]

    @property
    def alone_ns(self) -> float:
        """About how long a record takes by itself. It mostly waits for memory."""
        (steps, rows), measure = self.effort, self.measure
        return (
            tuning.WALK_NS
            + tuning.LONE_STEP * steps * self._step_ns
            + rows * (tuning.TAKE_NS + tuning.LONE_PAIRS * measure.pair_ns)
        )

    def together_ns(self, count: int) -> float:
        """And as one of so many in panels. The closer they lie, the more steps and rows they share."""
        (steps, rows), measure, spacing = self.effort, self.measure, self.count / max(count, 1)
        waste = min(1 + 5 * spacing**0.5, tuning.PANEL_BYTES / measure.dtype.itemsize)
        walk_ns = steps * self._step_ns * min(1 + spacing * tuning.LEAF_ROWS / steps / 8, 4) * 0.7
        measured = min(
            rows * waste, steps * tuning.LEAF_ROWS * (1 + spacing / 8)
        )  # neighbours meet much the same leaves
        return tuning.PANEL_WALK_NS + 3 * measure.row_ns + walk_ns + measured * (1.5 * measure.pair_ns + 1)

    def time_ns(self, records: int) -> float:
        """Long jobs are cut into blocks that stay short enough for Ctrl-C even if they meet every row."""
        if records < 8 * tuning.FEWEST_ROWS:
            return records * self.alone_ns
        worst = self.count * self.measure.pair_ns * tuning.LONGEST_BLOCK_NS / tuning.PATIENCE_NS / 10
        usual = min(self.alone_ns, self.together_ns(records))
        return records * max(usual, min(worst, tuning.LONGEST_BLOCK_NS / 256))

    def part(self, rows: slice) -> Self:
        """A tree cannot be cut, and it skips more than a cut would."""
        return self

    def grouped(self, groups: Array) -> Self:
        same = copy.copy(self)
        same._lay_out(self.blur, groups_in(self.tree, groups))
        return same

    def runs(self, records: Table, only: Array | None) -> Iterator[Run]:
        """Many records are sorted, so that the neighbours in a panel can descend together. Few go one by one."""
        count, measure = records.shape[0] if only is None else len(only), self.measure
        is_arranged = self._arranged is not None and records is self._expected
        together = self.together_ns(count) + (0 if is_arranged else sorting_ns(measure, count)) < self.alone_ns
        if is_arranged and self._arranged and (known := self._arranged()).rows is not None:
            order = known.order
            if only is not None:
                is_asked = np.zeros(len(order), bool)
                is_asked[only] = True
                order = order[is_asked.take(order)]
            yield _Neighbouring(self, 0, known, order) if together else Run(self, records, 0, order)
        elif together and only is None:
            row_bytes = (measure.columns + self.sketch.length) * measure.dtype.itemsize
            for first in range(0, count, size := tuning.RESIDENT_BYTES // 2 // row_bytes + 1):
                run = records[first : first + size]
                arranged = arrange(run, resident(run, measure), measure, self.sketch)
                yield _Neighbouring(self, first, arranged, arranged.order)
        else:
            yield Run(self, records, 0, only)

    def _plan(self, reduction: Reduction, alone: bool) -> tuple[Any, ...]:
        measure, sketch = self.measure, self.sketch
        descend = descent_routine(sketch.kind, self.tree.leaves.dtype, measure.dtype, alone)
        first = min(max(reduction.k + 1, tuning.FIRST_ROWS), tuning.LEAF_ROWS)
        enough, copies = max(first, tuning.FIRST_ROWS * (1 if alone else 2)), reduction.copies or _ALL_COPIES
        self._plans[reduction, alone] = plan = (
            reduction.compiled(record_walk_kernel if alone else panel_walk_kernel),
            (*(measure.filling[1:] if alone else measure.sweeping), descend),
            sketch.prepare.for_kernels(measure.dtype),
            Settings(reduction.state_rows, reduction.bound_row, copies, first, enough),
            walk_columns(measure.columns, sketch.length, reduction.state_rows),
        )
        return plan

    def compile(self, reduction: Reduction) -> None:
        for alone in (False, True):
            self._plan(reduction, alone)
        for each in (self.tree.leaves[0], np.empty((1, 1), self.measure.dtype)):
            picked(each, np.empty(0, np.intp))

    def walk(self, reduction: Reduction, records: Any, job: Job) -> tuple[int, int, int]:
        """As the kernels of `walking`."""
        measure, alone = self.measure, type(records) is not _Sketched
        walk, routines, sketches, settings, columns = self._plans.get((reduction, alone)) or self._plan(
            reduction, alone
        )
        if not alone:
            records, sketches = records.rows, records.sketches.view(np.uint8)
        return walk(
            routines, measure.parameters, as_rows(records, measure.dtype), sketches, self.source, self._layout,
            settings, job[1] if type(reduction) is Masked else EVERY_ROW, getattr(job, "own_groups", _NO_GROUPS),
            job, scratch(columns),
        )  # fmt: skip

    def sweep(self, reduction: Reduction, records: Any, job: Job, done: int = 0) -> int:
        return self.walk(reduction, records, job)[0] | self._flag
