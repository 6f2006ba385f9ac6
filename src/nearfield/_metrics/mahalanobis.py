"""The Mahalanobis metric: as an object, by name, and how it learns."""

import functools
import numbers
from collections.abc import Hashable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nearfield._engine.measure import Measure
from nearfield._engine.sparse_measure import for_tables
from nearfield._inputs.checks import real_values, require_finite, sample_weights
from nearfield._inputs.chunked import Chunked
from nearfield._inputs.frames import labels_of, names_of
from nearfield._inputs.numbers import FLOAT64, working_dtype
from nearfield._inputs.tables import as_numbers, match_columns, read, single_record
from nearfield._metrics.base import Binder, Estimated, Metric, Named, Purpose, Setting, training_numbers
from nearfield._metrics.covariance import moments, whitener_of_covariance, whitener_of_inverse
from nearfield._metrics.storage import Stored
from nearfield._metrics.whitened import origin_among, whitened_measure
from nearfield._search.matrices import fill_matrix
from nearfield._types import Array, Table


def _rounding_of(given: Any) -> float:
    return float(np.finfo(np.float32 if getattr(given, "dtype", None) == np.float32 else np.float64).eps)


def _estimate(tables: list[Table], weights: Array | None, shrinkage: float) -> tuple[Array, Array]:
    """The whitener and the mean."""
    columns, remedy = tables[0].shape[1], "use Mahalanobis.fit(X, shrinkage=0.1)"
    count, correlation = sum(table.shape[0] for table in tables), None
    if count > columns or shrinkage:  # or the answer is known before any work
        count, mean, deviation, correlation = moments(tables, weights)
    if correlation is None or not columns or (count <= columns and not shrinkage):
        raise ValueError(
            f"the covariance is singular: {count} records are too few for {columns} columns. Add records, or {remedy}."
        )
    return whitener_of_covariance(deviation, (1 - shrinkage) * correlation + shrinkage * np.eye(columns), remedy), mean


def _square(given: Any, name: str) -> Array:
    matrix = real_values(given, name)
    matrix = matrix.reshape(1, 1) if matrix.size == 1 else matrix
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
        raise ValueError(f"{name} must be a square matrix, but has shape {matrix.shape}")
    return matrix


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
    _origin: Array | None = None
    """What rows are whitened about, if not the mean."""

    def __init__(self, VI: ArrayLike, *, mean: ArrayLike | None = None) -> None:
        self._keep(whitener_of_inverse(_square(VI, "VI"), _rounding_of(VI)), mean, labels_of(VI))

    def _keep(self, whitener: Array, mean: Any, column_names: tuple[Hashable, ...] | None) -> Self:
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
        table, weights = as_numbers(read(X, "X"), "X"), sample_weight
        if not isinstance(table, Chunked):  # from KMeans, which checks it on the workers
            weights = None if sample_weight is None else sample_weights(sample_weight, table.shape[0])
            require_finite(table, "X")
        return cls.__new__(cls)._keep(*_estimate([table], weights, float(shrinkage)), names_of(X))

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
        if self._mean is None:
            raise ValueError("this metric has no mean: make it with Mahalanobis.fit(X), or pass mean=")
        single = single_record(X, "X", self.column_names is not None)
        (table,), _, _ = match_columns([read(X if single is None else single, "X")], self.column_names)
        table = as_numbers(table, "X")
        mean, distances = self._mean[None], np.empty(table.shape[0], working_dtype(table, table, None))
        measure = self._bind(Setting([table, mean], FLOAT64, Purpose.MATRIX))
        fill_matrix(table, mean, for_tables(measure, table, mean), distances[:, None])
        return distances if single is None else float(distances[0])

    def _learned(self, X: Any, params: dict[str, Any], weights: Array) -> tuple[Any, dict[str, Any]]:
        if self._mean is not None:
            return self, params
        table = training_numbers(X)
        mean = moments([table], weights, correlated=False).mean
        same = type(self).__new__(type(self))._keep(self._whitener, mean, self.column_names)
        same._origin = origin_among(table)  # a far row would drag the mean away from the rest
        return same, params

    def _reordered(self, order: list[int]) -> Self:
        mean, names = None if self._mean is None else self._mean[order], self.column_names or ()
        same = (
            type(self).__new__(type(self))._keep(self._whitener.take(order, 1), mean, tuple(names[at] for at in order))
        )
        same._origin = None if self._origin is None else self._origin[order]
        return same

    def _bind(self, setting: Setting, **parameters: Any) -> Measure:
        setting.require_fitted_order(self, len(self._whitener))
        return whitened_measure(self._whitener, self._mean if self._origin is None else self._origin, setting)

    def __repr__(self) -> str:
        return f"Mahalanobis(<{len(self._whitener)} columns>)"


def _estimated(tables: list[Table]) -> Binder:
    return functools.partial(whitened_measure, *_estimate(tables, None, 0))


def _named_measure(setting: Setting, VI: Any = None) -> Measure:
    if VI is None:
        return Estimated(setting, "VI", "VI=, or metric=Mahalanobis.fit(training_records)", _estimated)
    return whitened_measure(whitener_of_inverse(setting.by_column(VI, "VI", 2), _rounding_of(VI)), None, setting)


def _learn(X: Any, params: dict[str, Any], weights: Array) -> tuple[Any, dict[str, Any]]:
    inverse = params.pop("VI", None)
    metric = Mahalanobis.fit(X, sample_weight=weights) if inverse is None else Mahalanobis(inverse)
    return metric._learned(X, params, weights)


METRICS = (
    Named(
        "mahalanobis mahal mah",
        _named_measure,
        parameters="VI",
        learn=_learn,
        formula=r"\sqrt{(x - y)^\top \mathit{VI}\, (x - y)}",
        good_for="correlated columns in different units",
    ),
)
