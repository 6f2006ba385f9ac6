"""A formula on the vector engine, as a measure."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nearfield._engine.filling import condensed_kernel, fill_kernel
from nearfield._engine.formula import Formula
from nearfield._engine.geometry import Geometry
from nearfield._engine.measure import Measure
from nearfield._engine.packing import as_rows, pack_routine
from nearfield._engine.pairs import pairs_kernel
from nearfield._engine.preparation import Preparation, Preparer, Source
from nearfield._engine.reduction import Job, Reduction
from nearfield._engine.scan import scan_columns, scan_kernel
from nearfield._engine.scratch import scratch
from nearfield._engine.sweep import sweep_kernel
from nearfield._engine.tile import root_routine, tile_routine
from nearfield._runtime import tuning
from nearfield._runtime.compiler import Kernel
from nearfield._runtime.once import cached_property
from nearfield._types import Array, Table


class Tiled(Measure):
    """A formula on the vector engine. `prepare` turns a block as given into rows of `width` elements.

    `sparse` is the formula and preparation for stored cells alone. It needs one total, and term(0, 0) = 0.
    """

    def __init__(
        self,
        formula: Formula,
        dtype: np.dtype[Any],
        width: int,
        parameters: ArrayLike = (),
        prepare: Callable[[Array], Array] | None = None,
        undefined: str = Measure.undefined,
        sparse: tuple[Formula, Preparation | None] | None = None,
        geometry: Geometry = Measure.geometry,
    ) -> None:
        super().__init__(dtype, width, formula.cost / (1 + formula.carried))
        self.folded = formula.folded_columns(width)
        self.formula, self.prepare, self.undefined = formula, prepare, undefined
        self.symmetric, self.sparse, self.geometry, self.is_plain = formula.symmetric, sparse, geometry, not prepare
        self.skips_missing = formula.skips_missing
        self.cells = None if prepare else slice(0, width)
        """Where a working row holds the record's own cells, if it does."""
        self.parameters = np.ascontiguousarray(parameters, dtype)
        self._is_wide = width >= tuning.WIDE_COLUMNS
        # A few records fill few lanes of a sweep, which only a cheap term on narrow rows can afford.
        self._needs_many = self._is_wide or formula.cost > 2
        if prepare:
            self.row_ns = 2 * self.row_ns + tuning.PREPARE_NS

    @cached_property
    def filling(self) -> tuple[Kernel, int, int]:
        return (fill_kernel(self.dtype), pack_routine(self.dtype), tile_routine(self.formula, self.dtype, False))

    @cached_property
    def sweeping(self) -> tuple[int, int]:
        return pack_routine(self.dtype), tile_routine(self.formula, self.dtype, not self.symmetric)

    @cached_property
    def _pairs(self) -> Kernel:
        return pairs_kernel(self.formula, self.dtype)

    @cached_property
    def root(self) -> int:
        worth_it = self.formula.has_root and self.columns < tuning.ROOT_HIDDEN_COLUMNS
        return root_routine(self.formula, self.dtype) if worth_it else 0

    def rows(self, block: Array, packed: bool = False) -> Array:
        if self.prepare:
            return self.prepare(block)
        if block.dtype is self.dtype and block.flags.carray:
            return block
        return self._widen(block) if block.dtype == np.float16 else as_rows(block, self.dtype, packed)

    @cached_property
    def _widen(self) -> Preparer:
        return Preparer(Preparation(), self.columns, self.dtype)

    def source(self, table: Table) -> Source | None:
        """The table as it is, if kernels can make working rows from it themselves."""
        prepare = self._widen if self.is_plain else self.prepare
        return prepare.source(table) if isinstance(prepare, Preparer) else None

    def temporary_bytes(self, table: Table) -> int:
        in_place = type(table) is np.ndarray and table.dtype == self.dtype and table.flags.aligned
        if in_place and table.strides[1] == table.itemsize and not self.prepare:
            return 0
        return int(max(self.columns, table.shape[1])) * self.dtype.itemsize

    def fill(self, records: Array, others: Array, out: Array, parameters: Array | None = None) -> int:
        parameters = self.parameters if parameters is None else parameters
        if self._is_wide and out.size <= tuning.FEW_PAIRS:
            return self._pairs(parameters, records, as_rows(others, self.dtype), out, True)
        kernel, pack, tile = self.filling
        return kernel(pack, tile, parameters, records, others, out, scratch(self.columns))

    def zip(self, records: Array, others: Array, out: Array) -> None:
        self._pairs(self.parameters, records, others, out[None], False)

    def fill_condensed(self, rows: Array, first: int, stop: int, out: Array) -> None:
        if self._is_wide and len(rows) ** 2 <= tuning.FEW_PAIRS:
            return super().fill_condensed(rows, first, stop, out)
        pack, tile = pack_routine(self.dtype), tile_routine(self.formula, self.dtype, False)
        condensed_kernel(self.dtype)(
            pack, tile, self.parameters, rows[first:], stop - first, out, scratch(self.columns)
        )
        return None

    def fuses(self, records: int, others: int) -> bool:
        return records > tuning.FEW_RECORDS or others >= tuning.SCAN_ROWS or not self._needs_many

    def sweep(
        self, reduction: Reduction, records: Array, others: Array, job: Job, first: int = 0, done: int = 0
    ) -> int:
        """The first `done` records are left as they are."""
        if self._needs_many and len(records) <= tuning.FEW_RECORDS and not done:
            return super().sweep(reduction, as_rows(records, self.dtype), others, job, first)
        (pack, tile), state_rows = self.sweeping, reduction.state_rows
        root = self.root if reduction.on_keys and len(others) * len(records) > tuning.FEW_ROOTS else 0
        sweep, memory = reduction.compiled(sweep_kernel), scratch(self.columns + state_rows)
        return sweep(pack, tile, root, self.parameters, records, done, others, first, job, state_rows, memory)

    def scan(
        self,
        reduction: Reduction,
        records: Array,
        others: Source,
        panels: Array | None,
        job: Job,
        first: int,
        done: int,
    ) -> int:
        """`sweep`, for a reduction that has a bound, with the others along the lanes, as they may be in `panels`."""
        panels = self.parameters[:0] if panels is None else panels.ravel()
        (_, pack, tile), layout = self.filling, (reduction.state_rows, reduction.bound_row)
        scan, memory = reduction.compiled(scan_kernel), scratch(scan_columns(self.columns, reduction.state_rows))
        return scan(
            pack, tile, self.parameters, as_rows(records, self.dtype), done, others, panels, first, job, *layout, memory
        )

    def changed(self, **attributes: Any) -> Self:
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), for_dense=copy, **attributes)
        return copy

    def without_root(self) -> Self:
        """The measure of the formula's `squared`."""
        copy = self.changed(formula=self.formula.squared, geometry=dataclasses.replace(self.geometry, squares=False))
        for compiled in ("filling", "sweeping", "_pairs", "root"):
            vars(copy).pop(compiled, None)
        return copy

    def in_two_parts(self) -> "Tiled":
        """The same formula in float64, on prepared rows whose cells each come as two parts to be added."""
        formula = dataclasses.replace(self.formula, split=True)
        return Tiled(formula, np.dtype(np.float64), 2 * self.columns - formula.extras, self.parameters)
