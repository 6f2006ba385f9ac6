"""Mahalanobis distance: Euclidean distance between whitened rows."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearfield._engine.formula import Formula, Given
from nearfield._engine.geometry import Geometry
from nearfield._engine.measure import Array, Measure, Table, Tiled
from nearfield._engine.packing import as_rows
from nearfield._engine.symbolic import Value
from nearfield._inputs.checks import all_finite
from nearfield._inputs.tables import dense
from nearfield._metrics.base import Binder, Estimated, Named, Purpose, Setting
from nearfield._metrics.covariance import moments, whitener_of_covariance, whitener_of_inverse
from nearfield._metrics.minkowski import Euclidean


@dataclass(frozen=True, kw_only=True)
class Whitening(Formula):
    """(x - origin) . y for each row y of the whitener. Unlike BLAS, the tile's bits ignore a row's position."""

    symmetric = False
    per_column = ("origin",)

    def term(self, x: Value, y: Value, given: Given) -> Any:
        return (x - given.origin) * y


class Whitened(Tiled):
    """Rows are measured from an origin near them, so that their distance from zero costs no digits."""

    def __init__(self, whitener: Array, origin: Array | None, dtype: np.dtype[Any]) -> None:
        columns = len(whitener)
        super().__init__(Euclidean(), dtype, columns, geometry=Geometry("mean", squares=True, is_euclidean=True))
        self.is_plain = False
        if np.abs(whitener).max(initial=0) > np.finfo(dtype).max:
            raise ValueError(f"VI is beyond the range of {dtype}; rescale the columns, or use float64")
        self._whitener, self._has_origin = whitener.astype(dtype), origin is not None
        self._whitening = Tiled(Whitening(), dtype, columns)
        self._origin = np.zeros(columns, dtype) if origin is None else origin.astype(dtype)
        self.row_ns = 2 * self.row_ns + columns * self._whitening.pair_ns

    def _origin_among(self, others: Table) -> Array:
        """Without a stored mean, the origin is the first finite one of the others."""
        for at in range(0 if self._has_origin else others.shape[0]):
            row = dense(others[at : at + 1])[0].astype(self.dtype)
            if all_finite(row):
                return row
        return self._origin

    def against(self, records: Table, others: Table) -> Measure:
        return self if self._has_origin else self.changed(_origin=self._origin_among(others))

    def settled(self, records: Table, others: Table) -> Binder:
        return functools.partial(whitened_measure, self._whitener, self._origin_among(others))

    def temporary_bytes(self, table: Table) -> int:
        return self.columns * self.dtype.itemsize

    def rows(self, block: Array, packed: bool = False) -> Array:
        rows = np.empty(block.shape, self.dtype)
        self._whitening.fill(as_rows(block, self.dtype), self._whitener, rows, self._origin)
        return rows


class _WhitenedDifferences(Whitened):
    """For `paired`, where no row is a fit origin for the others: whiten x - y itself."""

    def against(self, records: Table, others: Table) -> Measure:
        return self

    def rows(self, block: Array, packed: bool = False) -> Array:
        return as_rows(block, self.dtype)

    def zip(self, records: Array, others: Array, out: Array) -> None:
        with np.errstate(invalid="ignore", over="ignore"):
            differences = super().rows(records - others)
        super().zip(differences, np.broadcast_to(self._origin, differences.shape), out)


def whitened_measure(whitener: Array, mean: Array | None, setting: Setting) -> Measure:
    kind = _WhitenedDifferences if mean is None and setting.purpose is Purpose.PAIRED else Whitened
    return kind(whitener, mean, setting.dtype)


def rounding_of(given: Any) -> float:
    return float(np.finfo(np.float32 if getattr(given, "dtype", None) == np.float32 else np.float64).eps)


def estimate(tables: list[Table], weights: Array | None, shrinkage: float) -> tuple[Array, Array]:
    """The whitener and the mean."""
    columns, remedy = tables[0].shape[1], "use Mahalanobis.fit(X, shrinkage=0.1)"
    count, mean, deviation, correlation = moments(tables, weights)
    if correlation is None or not columns or (count <= columns and not shrinkage):
        raise ValueError(
            f"the covariance is singular: {count} records are too few for {columns} columns. Add records, or {remedy}."
        )
    return whitener_of_covariance(deviation, (1 - shrinkage) * correlation + shrinkage * np.eye(columns), remedy), mean


def _estimated(tables: list[Table]) -> Binder:
    return functools.partial(whitened_measure, *estimate(tables, None, 0))


def _named_measure(setting: Setting, VI: Any = None) -> Measure:
    if VI is None:
        return Estimated(setting, "VI", "VI=, or metric=Mahalanobis.fit(training_records)", _estimated)
    return whitened_measure(whitener_of_inverse(setting.by_column(VI, "VI", 2), rounding_of(VI)), None, setting)


METRICS = (
    Named(
        "mahalanobis mahal mah",
        _named_measure,
        parameters="VI",
        formula=r"\sqrt{(x - y)^\top \mathit{VI}\, (x - y)}",
        good_for="correlated columns in different units",
    ),
)
