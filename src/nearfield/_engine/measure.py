"""A metric bound to its parameters and a dtype: all that a reduction sees of it."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearfield._engine import tuning
from nearfield._engine.filling import condensed_kernel, fill_kernel, pairs_before
from nearfield._engine.formula import Formula
from nearfield._engine.packing import as_rows, pack_routine
from nearfield._engine.pairs import pairs_kernel
from nearfield._engine.scratch import scratch
from nearfield._engine.sweep import READY, STATE_ROWS
from nearfield._engine.tile import root_routine, tile_routine
from nearfield._runtime.compiler import Kernel

Array: TypeAlias = NDArray[Any]
Table: TypeAlias = Any
"""Records as given: anything with a `shape` and a `dtype` whose row slices are arrays, dense or sparse."""
Rows: TypeAlias = Any
"""A block of records in the form that one measure works on. It has a `shape`, and rows can be sliced."""


def sweep_ready(kernel: Kernel, distances: Array, job: tuple[Any, ...]) -> int:
    """Run a reduction over a block of ready distances. Returns 1 if one is negative or not finite."""
    pack = pack_routine(distances.dtype)
    return kernel(pack, READY, 0, np.empty(0, distances.dtype), distances, distances, job, scratch(0))


class Measure:
    """Subclasses give `rows`, `fill` and `zip`. Methods that return an int give 1 if a result may not be finite."""

    symmetric = True
    skips_missing = False
    undefined = "the metric is NaN for it"
    """Why a pair of finite rows may have no distance."""

    def __init__(self, dtype: np.dtype[Any], columns: int, cost: float = 1) -> None:
        self.dtype, self.columns = dtype, columns
        self.pair_ns = (columns * cost + tuning.PAIR_STEPS) * dtype.itemsize * tuning.STEP_NS
        self.row_ns = columns * dtype.itemsize * tuning.READ_NS
        self.adapts = type(self).against is not Measure.against

    def is_short(self, records: int, others: int) -> bool:
        """Whether a job is best done in one piece, on the calling thread."""
        return records * others * self.pair_ns + (records + others) * self.row_ns < tuning.HANDOFF_NS

    def against(self, records: Table, others: Table) -> "Measure":
        """This measure, or one adapted to the values in these tables."""
        return self

    def rows(self, block: Any, packed: bool = False) -> Rows:
        """A block in working form. It may stay column-major if it is only going to be `packed`."""
        raise NotImplementedError

    def temporary_bytes(self, table: Table) -> int:
        """The memory that `rows` takes for one row of `table`."""
        return self.columns * self.dtype.itemsize

    def fill(self, records: Rows, others: Rows, out: Array) -> int:
        """Each record against each of the (packed) others. The rows of `out` must be contiguous."""
        raise NotImplementedError

    def zip(self, records: Rows, others: Rows, out: Array) -> None:
        """Each record against the same row of the others."""
        raise NotImplementedError

    def fill_condensed(self, rows: Rows, leading: int, out: Array) -> None:
        """Each of the `leading` first rows against all that follow it."""
        count = rows.shape[0]
        for row in range(leading):
            self.fill(
                rows[row : row + 1], rows[row + 1 :], out[None, pairs_before(row, count) : pairs_before(row + 1, count)]
            )

    def fuses(self, records: int, others: int) -> bool:
        """Whether `sweep` works without a block of distances."""
        return False

    def sweep(self, kernel: Kernel, records: Rows, others: Rows, job: tuple[Any, ...], on_keys: bool) -> int:
        """Run a reduction over the (packed) records. If `on_keys`, the reduction can rank without roots."""
        distances = np.empty((records.shape[0], others.shape[0]), self.dtype)
        return self.fill(records, others, distances) | sweep_ready(kernel, distances, job)


class Tiled(Measure):
    """A formula on the vector engine. `prepare` turns a block as given into rows of `width` elements."""

    def __init__(
        self,
        formula: Formula,
        dtype: np.dtype[Any],
        width: int,
        parameters: ArrayLike = (),
        prepare: Callable[[Array], Array] | None = None,
        undefined: str = Measure.undefined,
    ) -> None:
        super().__init__(dtype, width, formula.cost)
        self.formula, self.prepare, self.undefined = formula, prepare, undefined
        self.symmetric = formula.symmetric
        self.parameters = np.ascontiguousarray(parameters, dtype)
        self._is_wide = width >= tuning.WIDE_COLUMNS
        # A few records fill few lanes of a sweep, which only a cheap term on narrow rows can afford.
        self._needs_many = self._is_wide or formula.cost > 2
        if prepare:
            self.row_ns = 2 * self.row_ns + tuning.PREPARE_NS

    @cached_property
    def _filling(self) -> tuple[Kernel, int, int]:
        return (fill_kernel(self.dtype), pack_routine(self.dtype), tile_routine(self.formula, self.dtype, False))

    @cached_property
    def _sweeping(self) -> tuple[int, int]:
        return pack_routine(self.dtype), tile_routine(self.formula, self.dtype, not self.symmetric)

    @cached_property
    def _pairs(self) -> Kernel:
        return pairs_kernel(self.formula, self.dtype)

    @cached_property
    def _root(self) -> int:
        worth_it = self.formula.has_root and self.columns < tuning.ROOT_HIDDEN_COLUMNS
        return root_routine(self.formula, self.dtype) if worth_it else 0

    def rows(self, block: Array, packed: bool = False) -> Array:
        if self.prepare:
            return self.prepare(block)
        return block if block.dtype is self.dtype and block.flags.carray else as_rows(block, self.dtype, packed)

    def temporary_bytes(self, table: Table) -> int:
        in_place = type(table) is np.ndarray and table.dtype == self.dtype and table.flags.aligned
        if in_place and table.strides[1] == table.itemsize and not self.prepare:
            return 0
        return int(max(self.columns, table.shape[1])) * self.dtype.itemsize

    def fill(self, records: Array, others: Array, out: Array, parameters: Array | None = None) -> int:
        parameters = self.parameters if parameters is None else parameters
        if self._is_wide and out.size <= tuning.FEW_PAIRS:
            return self._pairs(parameters, records, as_rows(others, self.dtype), out, True)
        kernel, pack, tile = self._filling
        return kernel(pack, tile, parameters, records, others, out, scratch(self.columns))

    def zip(self, records: Array, others: Array, out: Array) -> None:
        self._pairs(self.parameters, records, others, out[None], False)

    def fill_condensed(self, rows: Array, leading: int, out: Array) -> None:
        if self._is_wide and out.size <= tuning.FEW_PAIRS:
            return super().fill_condensed(rows, leading, out)
        pack, tile = pack_routine(self.dtype), tile_routine(self.formula, self.dtype, False)
        condensed_kernel(self.dtype)(pack, tile, self.parameters, rows, leading, out, scratch(self.columns))
        return None

    def fuses(self, records: int, others: int) -> bool:
        return records > tuning.FEW_RECORDS or not self._needs_many

    def sweep(self, kernel: Kernel, records: Array, others: Array, job: tuple[Any, ...], on_keys: bool) -> int:
        count = len(others)
        if self._needs_many and len(records) <= tuning.FEW_RECORDS:
            return super().sweep(kernel, as_rows(records, self.dtype), others, job, on_keys)
        pack, tile = self._sweeping
        root = self._root if on_keys and count * len(records) > tuning.FEW_ROOTS else 0
        return kernel(pack, tile, root, self.parameters, records, others, job, scratch(self.columns + STATE_ROWS))


class Ready(Measure):
    """`metric="precomputed"`: each record is its own row of distances, and the others are just a count."""

    symmetric = False

    def __init__(self, dtype: np.dtype[Any], columns: int) -> None:
        super().__init__(dtype, columns, cost=0)

    def rows(self, block: Array, packed: bool = False) -> Array:
        return as_rows(block, self.dtype, packed)

    def fuses(self, records: int, others: int) -> bool:
        return True

    def sweep(self, kernel: Kernel, records: Array, others: Rows, job: tuple[Any, ...], on_keys: bool) -> int:
        return sweep_ready(kernel, records, job)
