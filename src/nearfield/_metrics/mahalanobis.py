"""Mahalanobis distance: Euclidean distance between whitened rows."""

import copy
import numbers
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nearfield._engine.formula import Formula, Given
from nearfield._engine.measure import Array, Measure, Table, Tiled
from nearfield._engine.packing import as_rows
from nearfield._engine.symbolic import Value
from nearfield._inputs.checks import real_values, require_finite, sample_weights
from nearfield._inputs.frames import labels_of
from nearfield._inputs.numbers import working_dtype
from nearfield._inputs.tables import as_numbers, dense, match_columns, read, single_record
from nearfield._metrics.base import Metric, Named, Purpose, Setting
from nearfield._metrics.covariance import moments, whitener_of_covariance, whitener_of_inverse
from nearfield._metrics.minkowski import Euclidean
from nearfield._metrics.storage import Stored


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
        super().__init__(Euclidean(), dtype, columns)
        self._whitener, self._has_origin = whitener.astype(dtype), origin is not None
        self._whitening = Tiled(Whitening(), dtype, columns)
        self._origin = np.zeros(columns, dtype) if origin is None else origin.astype(dtype)
        self.row_ns = 2 * self.row_ns + columns * self._whitening.pair_ns

    def against(self, records: Table, others: Table) -> Measure:
        """Without a stored mean, the origin is the first finite one of the others."""
        if self._has_origin:
            return self
        rows = (dense(others[at : at + 1])[0] for at in range(others.shape[0]))
        adapted = copy.copy(self)
        adapted._origin = next((row.astype(self.dtype) for row in rows if np.isfinite(row).all()), self._origin)
        return adapted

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


def _measure(whitener: Array, mean: Array | None, setting: Setting) -> Measure:
    if len(whitener) != setting.columns:
        raise ValueError(f"the Mahalanobis metric has {len(whitener)} columns, but the records have {setting.columns}")
    kind = _WhitenedDifferences if mean is None and setting.purpose is Purpose.PAIRED else Whitened
    return kind(whitener, mean, setting.dtype)


def _square(given: Any, name: str) -> Array:
    matrix = real_values(given, name)
    matrix = matrix.reshape(1, 1) if matrix.size == 1 else matrix
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
        raise ValueError(f"{name} must be a square matrix, but has shape {matrix.shape}")
    return matrix


def _rounding_of(given: Any) -> float:
    return float(np.finfo(np.float32 if getattr(given, "dtype", None) == np.float32 else np.float64).eps)


def _estimate(tables: list[Table], weights: Array | None, shrinkage: float) -> tuple[Array, Array]:
    """The whitener and the mean."""
    count = sum(table.shape[0] for table in tables) if weights is None else np.count_nonzero(weights)
    columns, remedy = tables[0].shape[1], "use Mahalanobis.fit(X, shrinkage=0.1)"
    if count < 2 or not columns or (count <= columns and not shrinkage):
        raise ValueError(
            f"the covariance is singular: {count} records are too few for {columns} columns. Add records, or {remedy}."
        )
    mean, deviation, correlation = moments(tables, weights)
    assert correlation is not None
    return whitener_of_covariance(deviation, (1 - shrinkage) * correlation + shrinkage * np.eye(columns), remedy), mean


class Mahalanobis(Stored, Metric):
    """Mahalanobis distance, ``sqrt((x - y) @ VI @ (x - y))``, with `VI` factored once.

    Parameters
    ----------
    VI : array_like of shape (columns, columns)
        The inverse covariance. It is symmetrised, and may be semidefinite, as ``np.linalg.pinv`` makes it.
        If it is a labelled frame, frames of records are matched to it by column name.
    mean : array_like of shape (columns,), optional
        The centre of the distribution, for `distance_to_mean`.

    Attributes
    ----------
    mean : ndarray or None
        As given or fitted.

    Examples
    --------
    >>> import nearfield as nf
    >>> metric = nf.Mahalanobis.from_covariance([[4, 0], [0, 1]])
    >>> nf.cdist([[0, 0]], [[2, 0], [0, 2]], metric)
    array([[1., 2.]])
    """

    __module__ = "nearfield"
    name = "mahalanobis"

    def __init__(self, VI: ArrayLike, *, mean: ArrayLike | None = None) -> None:
        self._keep(whitener_of_inverse(_square(VI, "VI"), _rounding_of(VI)), mean, labels_of(VI))

    def _keep(self, whitener: Array, mean: Any, column_names: tuple[Hashable, ...] | None) -> Self:
        super().__init__()
        self._whitener, self.column_names, self._mean = whitener, column_names, None
        if mean is not None:
            self._mean = Setting([whitener], whitener.dtype, Purpose.RANK, column_names).by_column(mean, "mean")
        return self

    @classmethod
    def from_covariance(cls, S: ArrayLike, *, mean: ArrayLike | None = None) -> Self:
        """The metric of the covariance matrix `S`, which may be badly scaled but not singular."""
        covariance = _square(S, "S")
        if (np.diag(covariance) < 0).any():
            raise ValueError("the covariance S must be positive definite, but has a negative variance")
        deviation = np.sqrt(np.diag(covariance))
        scale = np.where(deviation > 0, deviation, 1)
        correlation = (covariance / 2 + covariance.T / 2) / scale / scale[:, None]
        whitener = whitener_of_covariance(deviation, correlation, "pass Mahalanobis(np.linalg.pinv(S))")
        return cls.__new__(cls)._keep(whitener, mean, labels_of(S))

    @classmethod
    def fit(cls, X: Any, *, sample_weight: ArrayLike | None = None, shrinkage: float = 0.0) -> Self:
        """The metric of the records' covariance (ddof=1), which also keeps their mean and column names.

        Parameters
        ----------
        X : array_like or data frame of shape (records, columns)
            Finite numbers.
        sample_weight : array_like of shape (records,), optional
            Non-negative and relative, as NumPy's ``aweights`` are.
        shrinkage : float from 0 to 1
            Multiplies every correlation by ``1 - shrinkage`` and keeps the variances, so the result does not
            depend on the columns' units. Above 0, collinear columns and few records are no longer singular.
        """
        if isinstance(shrinkage, bool) or not isinstance(shrinkage, numbers.Real) or not 0 <= float(shrinkage) <= 1:
            raise ValueError(f"shrinkage must be a number from 0 to 1; got {shrinkage!r}")
        table = as_numbers(read(X, "X"), "X")
        weights = None if sample_weight is None else sample_weights(sample_weight, table.shape[0])
        require_finite(table, "X")
        return cls.__new__(cls)._keep(*_estimate([table], weights, float(shrinkage)), labels_of(X))

    @property
    def VI(self) -> Array:
        """The inverse covariance."""
        return self._whitener.T @ self._whitener

    @property
    def mean(self) -> Array | None:
        return None if self._mean is None else self._mean.copy()

    def distance_to_mean(self, X: Any) -> Any:
        """Each record's distance to the distribution; a float for a single record. Missing cells give NaN.

        Examples
        --------
        >>> import nearfield as nf
        >>> nf.Mahalanobis.fit([[0], [2], [4]]).distance_to_mean([[2], [6]])
        array([0., 2.])
        """
        from nearfield import cdist

        if self._mean is None:
            raise ValueError("this metric has no mean: make it with Mahalanobis.fit(X), or pass mean=")
        single = single_record(X, "X")
        if single is not None and labels_of(X) and self.column_names:
            single = X.to_frame().T
        (table,), _, _ = match_columns([read(X if single is None else single, "X")], self.column_names)
        table = as_numbers(table, "X")
        dtype = working_dtype(table, table, None)
        distances = cdist(table, self._mean[None].astype(dtype), self, dtype=dtype)[:, 0]
        return distances if single is None else float(distances[0])

    def _bind(self, setting: Setting, **parameters: Any) -> Measure:
        if setting.reordered and self.column_names is None:
            raise ValueError(
                "the frames list their columns in different orders, so the order of the metric's columns is "
                "unclear. Put them in one order, or fit the metric on a frame."
            )
        return _measure(self._whitener, self._mean, setting)

    def __repr__(self) -> str:
        return f"Mahalanobis(<{len(self._whitener)} columns>)"


class _Estimated(Measure):
    """Mahalanobis without VI: as SciPy does, estimate it from the rows of each call."""

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting.dtype, setting.columns)
        self._sides = len(setting.pooled("VI", "VI=, or metric=Mahalanobis.fit(training_records)"))

    def against(self, records: Table, others: Table) -> Measure:
        tables = [records, others][: self._sides]
        for table in tables:
            require_finite(table, "the records from which VI is estimated")
        return Whitened(*_estimate(tables, None, 0), self.dtype)


def _named_measure(setting: Setting, VI: Any = None) -> Measure:
    if VI is None:
        return _Estimated(setting)
    return _measure(whitener_of_inverse(setting.by_column(VI, "VI", 2), _rounding_of(VI)), None, setting)


METRICS = (
    Named(
        "mahalanobis mahal mah",
        _named_measure,
        parameters="VI",
        formula=r"\sqrt{(x - y)^\top \mathit{VI}\, (x - y)}",
        good_for="correlated columns in different units",
    ),
)
