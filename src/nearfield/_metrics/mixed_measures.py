"""Measuring under `mixed`. Records keep their codes, so neither time nor memory follows the number of levels."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearfield._codegen.control import Cell, Pointer, along_row, loop
from nearfield._codegen.staging import data, row_at, staged, step
from nearfield._codegen.symbolic import Value, greater, lesser
from nearfield._engine.formula import Formula, Given, Traits
from nearfield._engine.geometry import Geometry
from nearfield._engine.measure import Measure
from nearfield._engine.reduction import Job, Reduction
from nearfield._engine.tiled import Tiled
from nearfield._inputs.numbers import FLOAT64
from nearfield._metrics.incomplete import marks
from nearfield._metrics.minkowski import Euclidean, SquaredEuclidean
from nearfield._metrics.one_hot import INDICES, OneHot, slot_of
from nearfield._runtime.compiler import Kernel, Native, array_type, kernel
from nearfield._runtime.once import cached_property
from nearfield._types import Array, Rows, Table


@dataclass(frozen=True, kw_only=True)
class WithCodes(Formula):
    """Between two working rows of `OneHot`. A number adds its scaled square, and unequal codes their `cap`.

    A missing code is NaN and adds nothing. Its pair's cost lies in a column whose `gap` is -1, as the product of that
    cost and -1. Two costs, or two missing cells, have a product that is not negative, and add nothing there.
    """

    traits = Traits(grows=True)
    skips_missing = True
    extras = 1
    cost = 4
    per_column = "scale", "cap", "gap"

    def spreads(self, parameters: Array) -> tuple[Any, Any]:
        scale, cap, _ = parameters.reshape(3, -1)
        return scale, np.sqrt(cap)

    def term(self, x: Any, y: Any, given: Given) -> Any:
        difference = ((x - y) * given.scale).rounded
        return greater(lesser(given.cap, difference * difference), greater((x * given.gap).rounded * y, 0))

    def finish(self, total: Any, given: Given) -> Any:
        return total + marks(given)

    def root(self, key: Any, given: Given) -> Any:
        return np.sqrt(key)


def _coordinates(space: OneHot, block: Array) -> Array:
    return (space.blends(block) - space.mean) * space.scales


class BetweenRecords(Tiled):
    fills_missing = True

    def __init__(self, space: OneHot, dtype: np.dtype[Any]) -> None:
        formula: Formula = Euclidean(weighting="scale")
        parameters = space.number_scales
        if count := len(space.coded):
            numbers, coded = np.zeros(len(space.numbers)), np.zeros(count)
            scales = space.number_scales, coded + np.finfo(dtype).max, coded
            caps, gaps = (numbers + np.inf, 2 * space.level_weights, coded), (numbers, coded, coded - 1)
            formula, parameters = WithCodes(), np.concatenate([*scales, *caps, *gaps])
        geometry = Geometry("mean", squares=True, is_euclidean=True, one_hot=space)
        prepare = functools.partial(space.prepare, dtype)
        super().__init__(formula, dtype, space.working_width, parameters, prepare, geometry=geometry)
        self.space, self.skips_missing = space, False

    @cached_property
    def for_centers(self) -> Measure:
        return WithBlends(BetweenRecords(self.space, FLOAT64)) if len(self.space.coded) else self

    def against(self, records: Table, others: Table) -> Measure:
        return self.for_centers if self.space.are_blends(records) or self.space.are_blends(others) else self

    def coordinates(self, sample: Array | None = None) -> Callable[[Array], Array]:
        return functools.partial(_coordinates, self.space)


@functools.cache
def _levels_kernel(dtype: np.dtype[Any]) -> Kernel:
    @staged
    def finish_row(out: Pointer, count: Value, costs: Pointer, cost_step: Value, slots: Pointer, coded: Value) -> None:
        def finish(at: Value, valid: Value | None) -> None:
            total = Cell((out + at).load(out.register_lanes, valid))
            with loop(0, coded) as column:
                total.value = total.value + (costs + (slots[column] * cost_step + at)).load(out.register_lanes, valid)
            (out + at).store(np.sqrt(total.value), valid)

        along_row(count, out.register_lanes, finish)

    def add_levels(codes: Native, starts: Native, costs: Native, slots: Native, out: Native) -> None:
        for row in range(len(codes)):
            for column in range(len(slots)):
                slots[column] = slot_of(codes[row, column], starts, column)
            finish_row(row_at(out, row), out.shape[1], data(costs), step(costs), data(slots), len(slots))

    rows = array_type(dtype)
    return kernel(add_levels, (rows, INDICES, rows, array_type(np.dtype(np.intp), 1, writable=True), rows))


class _BlendRows:
    def __init__(self, space: OneHot, blends: Array, dtype: np.dtype[Any]) -> None:
        self._space, self._dtype, self.blends = space, dtype, np.ascontiguousarray(blends, dtype)
        self.numbers = (blends[:, : len(space.numbers)] - space.origin).astype(dtype)
        self.shape, self.arrays = blends.shape, (self.blends, self.numbers)

    def __getitem__(self, rows: slice) -> "_BlendRows":
        return _BlendRows(self._space, self.blends[rows], self._dtype)

    @cached_property
    def costs(self) -> Array:
        return self._space.costs(self.blends).astype(self._dtype, copy=False)


class WithBlends(Measure):
    """Either side may hold blends. A record's level looks its cost up, for all the blends at once."""

    fills_missing = True

    def __init__(self, records: BetweenRecords) -> None:
        self._records, self.space, dtype, count = records, records.space, records.dtype, len(records.space.numbers)
        super().__init__(dtype, count + 2 * len(self.space.coded) + 16)
        self.geometry = records.geometry
        self._numbers = Tiled(SquaredEuclidean(weighting="scale"), dtype, count, self.space.number_scales)
        self._blends = Tiled(Euclidean(weighting="scale"), dtype, self.space.width, self.space.scales)

    def rows(self, block: Any, packed: bool = False) -> Rows:
        return _BlendRows(self.space, block, self.dtype) if self.space.are_blends(block) else self._records.rows(block)

    def coordinates(self, sample: Array | None = None) -> Callable[[Array], Array]:
        return self._records.coordinates()

    def temporary_bytes(self, table: Table) -> int:
        return 16 * self.space.width if self.space.are_blends(table) else self._records.temporary_bytes(table)

    def fill(self, records: Rows, others: Rows, out: Array) -> int:
        if isinstance(records, _BlendRows):
            if isinstance(others, _BlendRows):
                return self._blends.fill(records.blends, others.blends, out)
            out.T[:], flag = self.block(others, records)
            return flag
        if not isinstance(others, _BlendRows):
            return self._records.fill(records, others, out)
        space = self.space
        flag = self._numbers.fill(records[:, : len(space.numbers)], others.numbers, out)
        _levels_kernel(self.dtype)(space.codes(records), space.starts, others.costs, np.empty_like(space.coded), out)
        return flag

    def zip(self, records: Rows, others: Rows, out: Array) -> None:
        if isinstance(records, _BlendRows) == isinstance(others, _BlendRows):
            both = (records.blends, others.blends) if isinstance(records, _BlendRows) else None
            return self._blends.zip(*both, out) if both else self._records.zip(records, others, out)
        for at in range(0, len(out), 32):
            out[at : at + 32] = self.block(records[at : at + 32], others[at : at + 32])[0].diagonal()
        return None

    def sweep(self, reduction: Reduction, records: Rows, others: Rows, job: Job, first: int = 0) -> int:
        if isinstance(records, _BlendRows) or isinstance(others, _BlendRows):
            return super().sweep(reduction, records, others, job, first)
        return self._records.sweep(reduction, records, others, job, first)
