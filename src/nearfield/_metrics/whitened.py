"""Mahalanobis distance: the measure that prepares its rows."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from nearfield._engine.formula import DotProduct
from nearfield._engine.geometry import Geometry
from nearfield._engine.measure import Measure
from nearfield._engine.packing import as_rows
from nearfield._engine.preparation import Preparer
from nearfield._engine.tiled import Tiled
from nearfield._inputs.checks import all_finite
from nearfield._inputs.numbers import FLOAT64, exceeds_float64, may_exceed_float64, split_rows
from nearfield._inputs.tables import dense
from nearfield._metrics.base import Binder, Purpose, Setting
from nearfield._metrics.minkowski import Euclidean
from nearfield._metrics.whitening import ROWS_AT_ONCE, Offsets, WhitenedEuclidean, assembly_kernel
from nearfield._runtime.memory import allocate
from nearfield._runtime.once import cached_property
from nearfield._runtime.tuning import REGISTER_BYTES
from nearfield._types import Array, Table

_SAMPLE = 7  # rows whose median is the origin, so that a few far ones do not set it


def origin_among(table: Table) -> Array:
    sample = dense(table[:: max(-(-table.shape[0] // _SAMPLE), 1)]).astype(FLOAT64, "C")
    sample.sort(axis=0)
    middle = sample[(len(sample) - 1) // 2] if len(sample) else np.zeros(table.shape[1])
    return middle if all_finite(middle) else np.where(np.isfinite(middle), middle, 0)


class Whitened(Tiled):
    """See `whitening`. Without an `origin`, it takes one among the others of each call."""

    def __init__(self, whitener: Array, origin: Array | None, dtype: np.dtype[Any], parts: int = 1) -> None:
        columns, geometry = len(whitener), Geometry("mean", squares=True, is_euclidean=True)
        padded = np.pad(whitener, [(0, -columns % ROWS_AT_ONCE), (0, 0)]).ravel().view(dtype)
        super().__init__(WhitenedEuclidean(carried=parts), dtype, (1 + parts) * columns + 1, padded, geometry=geometry)
        self.is_plain, self._whitener, self._origin = False, np.ascontiguousarray(whitener), origin
        self.cells = slice(columns, 2 * columns) if parts == 1 else None
        self._gains, self._zeros = np.hypot.reduce(whitener, axis=0, initial=0), np.zeros(columns)
        self._whitening = Tiled(DotProduct(), FLOAT64, columns)
        self._registers = np.pad(
            self._whitener, [(0, -columns % (REGISTER_BYTES // 8)), (0, 0)]
        )  # whole ones are faster
        self._subtract = Preparer(Offsets(), columns, FLOAT64)
        self.row_ns = 2 * self.row_ns + columns * self._whitening.pair_ns

    def against(self, records: Table, others: Table) -> Measure:
        origin = origin_among(others) if self._origin is None else self._origin
        if exceeds_float64(others) or exceeds_float64(records):
            return type(self)(self._whitener, origin, self.dtype, parts=2)
        return self if origin is self._origin else self.changed(_origin=origin)

    def settled(self, records: Table, others: Table) -> Binder:
        origin = origin_among(others) if self._origin is None else self._origin
        return functools.partial(whitened_measure, self._whitener, origin)

    def temporary_bytes(self, table: Table) -> int:
        """The prepared row, and its offsets and whitened cells in float64."""
        return self.columns * self.dtype.itemsize + 16 * self.folded

    def _whitened(self, offsets: Array) -> Array:
        return self._whitening.block(offsets, self._registers)[0][:, : offsets.shape[1]]

    def rows(self, block: Array, packed: bool = False) -> Array:
        origin, is_split = self._zeros if self._origin is None else self._origin, self.formula.carried == 2
        cells, rows = as_rows(block, self.dtype), allocate((len(block), self.columns), self.dtype)
        offsets = _offsets(block, origin) if is_split else self._subtract(cells, origin)
        assembly_kernel(self.dtype)(offsets, self._whitened(offsets), cells, self._gains, rows)
        if is_split:
            rows[:, self.folded : -1] = split_rows(block)
        return rows

    def coordinates(self, sample: Array | None = None) -> Callable[[Array], Array]:
        origin = self._origin if sample is None else origin_among(sample)
        return lambda block: self._whitened(_offsets(block, origin))


@np.errstate(all="ignore")
def _offsets(block: Array, others: Any) -> Array:
    """`block - others` in float64, rounded only after the subtraction."""
    if not (may_exceed_float64(block.dtype) or may_exceed_float64(others.dtype)):
        return as_rows(np.subtract(block, others, dtype=FLOAT64), FLOAT64)
    parts = split_rows(block) - split_rows(np.atleast_2d(others))
    return parts[:, ::2] + parts[:, 1::2]


class _WhitenedDifferences(Whitened):
    """For `paired`, where whitening x - y itself is half the work."""

    def against(self, records: Table, others: Table) -> Measure:
        return self

    def rows(self, block: Array, packed: bool = False) -> Array:
        return block

    @cached_property
    def _lengths(self) -> Measure:
        return Tiled(Euclidean(), FLOAT64, len(self._zeros))

    @np.errstate(all="ignore")
    def zip(self, records: Array, others: Array, out: Array) -> None:
        whitened, lengths = self._whitened(_offsets(records, others)), np.empty(len(out))
        self._lengths.zip(whitened, np.broadcast_to(self._zeros, whitened.shape), lengths)
        out[:] = lengths
        if len(again := np.flatnonzero(~np.isfinite(lengths))):  # perhaps only the subtraction overflowed
            redone = np.empty(len(again), self.dtype)
            super().zip(super().rows(records[again]), super().rows(others[again]), redone)
            out[again] = redone


def whitened_measure(whitener: Array, origin: Array | None, setting: Setting) -> Measure:
    return (_WhitenedDifferences if setting.purpose is Purpose.PAIRED else Whitened)(whitener, origin, setting.dtype)
