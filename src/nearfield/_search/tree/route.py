"""The route through a tree, and when one pays."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from nearfield._engine.measure import Measure
from nearfield._engine.reduction import Job, Reduction
from nearfield._engine.scratch import scratch
from nearfield._engine.tiled import Tiled
from nearfield._inputs.checks import all_finite
from nearfield._runtime import tuning
from nearfield._runtime.memory import fits_in_memory
from nearfield._search.matrices import resident
from nearfield._search.route import Route, Run
from nearfield._search.tree.building import Tree, build_tree
from nearfield._search.tree.walking import floor_routine, panel_walk_kernel
from nearfield._types import Array, Table


def pays(measure: Measure, count: int, other_count: int) -> bool:
    """Whether `count` records would repay the building."""
    if not (isinstance(measure, Tiled) and measure.formula.floor and not measure.formula.split):
        return False
    fewer, more = sorted((count, other_count))
    is_deep = 0 < measure.folded <= tuning.TREE_COLUMNS and other_count >= tuning.LEAF_ROWS << (measure.folded + 1)
    return (
        is_deep
        and other_count <= tuning.MOST_OTHERS
        and fewer * measure.pair_ns >= tuning.TREE_ROW_NS * (1 + fewer / more)
    )


def _tree_of(measure: Tiled, table: Table) -> Tree | None:
    if not fits_in_memory(table.shape[0] * (3 * measure.columns * measure.dtype.itemsize + 16)):
        return None
    rows = resident(table, measure)
    return build_tree(rows, measure.folded) if all_finite(rows) else None


def build(measure: Measure, table: Table) -> Route | None:
    """None if a row is not finite, or the tree would not fit."""
    assert isinstance(measure, Tiled)
    tree = _tree_of(measure, table)
    return tree and ThroughTree(measure, table, tree)


class ThroughTree(Route):
    measure: Tiled

    def __init__(self, measure: Tiled, table: Table, tree: Tree) -> None:
        super().__init__(measure, tree.rows)
        self._table, self._tree = table, tree

    @property
    def record_ns(self) -> float:
        """The share of the rows that a record meets is unknown, so it is taken to grow with the columns.

        Blocks stay short enough for Ctrl-C even if it is all of them.
        """
        met = min(self.count, tuning.LEAF_ROWS << (self.measure.folded + 4))
        worst_ns = self.count * self.measure.pair_ns * tuning.LONGEST_BLOCK_NS / tuning.PATIENCE_NS
        return max(4 * met * self.measure.pair_ns, min(worst_ns, tuning.LONGEST_BLOCK_NS / 32))

    def part(self, rows: slice) -> Self:
        """A tree cannot be cut, and it skips more than a cut would."""
        return self

    def runs(self, records: Table) -> Iterator[Run]:
        """Each is sorted so that a panel holds neighbours. One that is not finite takes the plain route."""
        size = records.shape[0] if records is self._table else tuning.RESIDENT_BYTES // 4 // self.rows[0].nbytes
        for first in range(0, records.shape[0], size):
            run = records if records is self._table else records[first : first + size]
            if near := self._tree if run is self._table else _tree_of(self.measure, run):
                yield Run(self, first, near.rows, near.order)
            else:
                yield Run(Route(self.measure, resident(self._table, self.measure)), first, run)

    def sweep(self, reduction: Reduction, records: Array, job: Job) -> int:
        measure, queue = self.measure, np.empty(len(self._tree.boxes), np.int64)
        routines = *measure.sweeping, floor_routine(measure.formula.floor, measure.dtype)
        memory, walk = scratch(measure.columns + reduction.state_rows), reduction.compiled(panel_walk_kernel)
        return walk(routines, measure.parameters, records, self._tree, queue, job, reduction.bound_row, memory)
