"""`mixed`: the Euclidean distance after standardising each number and one-hot coding each category."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Literal, Self

import numpy as np

from nearfield._engine.measure import Measure
from nearfield._inputs.checks import one_of, require_finite, sample_weights
from nearfield._inputs.chunked import Chunked, Coded
from nearfield._inputs.columns import CATEGORY, is_period, is_time
from nearfield._inputs.frames import column_positions, names_of
from nearfield._inputs.mixed import Coding, as_mixed, codings_of, read_training
from nearfield._inputs.numbers import FLOAT64
from nearfield._inputs.tables import dense, is_dask, read
from nearfield._metrics.base import Binder, Estimated, Named, Setting
from nearfield._metrics.column_statistics import column_statistics, quartile_spread
from nearfield._metrics.for_tables import ForTables
from nearfield._metrics.mixed_measures import BetweenRecords
from nearfield._metrics.one_hot import OneHot
from nearfield._runtime.once import cached_property
from nearfield._types import Array, Table

_DAY = 86_400


class MixedEuclidean(ForTables):
    """The metric "mixed", for numbers, dates and categories together. Make one with `MixedEuclidean.fit`.

    It is the Euclidean distance after standardising each number, time and rank, and one-hot coding each category. So
    a mismatch adds 2 to the squared distance, as a number does on average. A missing cell counts as its column's
    mean, or as its levels' shares. A category may also be a dict of levels' shares, as it is in a centre.

    Examples
    --------
    >>> import nearfield as nf, pandas as pd
    >>> drivers = pd.DataFrame({"age": [20, 20, 60, 60], "region": ["north", "south", "south", "north"]})
    >>> metric = nf.MixedEuclidean.fit(drivers)
    >>> (nf.cdist(drivers[:1], drivers, metric) ** 2).round(9)
    array([[0., 2., 6., 4.]])
    >>> nf.cdist([[40, "north"]], [[40, {"north": 0.5, "south": 0.5}]], metric).round(3)
    array([[0.707]])
    """

    __module__ = "nearfield"
    name = "mixed"
    _by_column = "_means", "_scales", "_shares"

    def __init__(
        self,
        codings: Sequence[Coding],
        means: Array,
        scales: Array,
        shares: list[Array | None],
        column_names: tuple[Hashable, ...] | None,
    ) -> None:
        self._codings, self._scales, self._shares, self.column_names = list(codings), scales, shares, column_names
        # A long double differs between machines, so it is stored as two float64s.
        self._means = np.column_stack([nearest := means.astype(FLOAT64), (means - nearest).astype(FLOAT64)])

    @classmethod
    def fit(
        cls,
        X: Any,
        *,
        categorical: Any = None,
        w: Any = None,
        scale: Literal["standard", "robust"] | None = "standard",
        sample_weight: Any = None,
    ) -> Self:
        """Learn each column's mean and spread, or its levels' shares, from training records.

        Parameters
        ----------
        X : data frame, array_like or Dask array of shape (records, columns)
            :doc:`/metrics` lists the types. A number with no spread keeps its unit, and such a time counts in days. One
            with no cell counts for nothing.
        categorical : column names, positions or a boolean mask, optional
            More columns to one-hot code, such as integer codes.
        w : array_like, dict or Series, optional
            Each column's weight in the squared distance. Columns that it does not name weigh 1.
        scale : {"standard", "robust"} or None
            Divide each number by its standard deviation (ddof=0), by its interquartile range, or by nothing.
        sample_weight : array_like of shape (records,), optional
            For the means, spreads and shares.
        """
        spread = scale and one_of(scale, "scale", "standard", "robust")
        names, given = names_of(X), Chunked(X, "X") if is_dask(X) else read(X, "X")
        if not getattr(given, "shape", (0,))[0]:
            raise ValueError("X must be a table with at least one record")
        declared = dict.fromkeys(column_positions(categorical, names, given.shape[1], "categorical"), CATEGORY)
        if isinstance(given, Chunked):
            if spread == "robust":
                raise ValueError("scale='robust' needs the records in memory; fit the metric on a sample of them")
            table: Table = Coded(given, declared)
        else:
            require_finite(table := read_training(given, declared), "X", missing_allowed=True)
        weights = sample_weight if is_dask(sample_weight) else sample_weights(sample_weight, table.shape[0])
        return cls._of([table], None if sample_weight is None else weights / weights.max(), spread, names)._weighted(w)

    @classmethod
    def _of(cls, tables: Sequence[Table], weights: Any, scale: str | None, names: Any) -> Self:
        codings = codings_of(tables[0])
        counts = {at: len(levels) for at, (_, levels) in enumerate(codings) if levels is not None}
        present, means, scales, tallies = column_statistics(tables, weights, counts)
        if scale == "robust":
            whole, own = dense(tables[0][:]), sample_weights(weights, tables[0].shape[0])
            scales = np.array([quartile_spread(column, own)[1] for column in whole.T], FLOAT64)
        shares = [tallies[at] / (tallies[at].sum() or 1) if at in tallies else None for at in range(len(codings))]
        units = [_DAY if is_time(kind) and not is_period(kind) and scale else 1 for kind, _ in codings]
        return cls(
            codings,
            means,
            np.where(present > 0, np.where((scales > 0) & bool(scale), scales, units), np.inf),
            shares,
            names,
        )

    def _space_for(self, weights: Array) -> OneHot:
        return OneHot(self._codings, self._means.sum(axis=1, dtype=np.longdouble), self._scales, weights, self._shares)

    @cached_property
    def _space(self) -> OneHot:
        return self._space_for(self.w)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_space"}

    def _read_like(self, tables: Sequence[Any], names: Sequence[str], codings: Sequence[Coding]) -> list[Table]:
        blends = list(map(self._space.read_blends, tables, names))
        if not any(blends):
            return as_mixed(tables, names, codings)
        return [
            own or as_mixed([table], [name], codings)[0] for own, table, name in zip(blends, tables, names, strict=True)
        ]

    def _read(self, tables: Sequence[Any], names: Sequence[str]) -> list[Table]:
        return self._read_like(tables, names, self._codings)

    def _bind(self, setting: Setting, w: Any = None, **none: Any) -> Measure:
        weights = self._weights_for(setting, w)
        return BetweenRecords(self._space if w is None else self._space_for(weights), setting.dtype)

    def column_shares(self, X: Any) -> dict[Hashable, float]:
        """Each column's share of the mean squared distance between these records, by its name or else its position."""
        table, space = self._records_of(X), self._space
        rows = space.prepare(FLOAT64, dense(table[:]))
        # The mean squared distance is twice the variance.
        parts = np.bincount(
            space.numbers, ((rows[:, : len(space.numbers)] * space.number_scales).var(axis=0)), space.columns
        )
        for column, codes in enumerate(space.codes(rows).T):
            usual, present = space.mean[0, space.slots(column)], codes[codes >= 0].astype(np.intp)
            shares, missing = np.bincount(present, minlength=len(usual)) / len(codes), 1 - len(present) / len(codes)
            shares[: len(usual)] += missing * usual
            variance = 1 - missing + missing * (usual @ usual) - shares @ shares
            parts[space.coded[column]] += space.level_weights[column] * max(variance, 0)
        return self._as_shares(parts)


def _named_mixed(setting: Setting, w: Any = None) -> Measure:
    def estimate(tables: list[Table]) -> Binder:
        metric = MixedEuclidean._of(tables, None, "standard", None)
        return functools.partial(_settled, metric._space_for, w)

    return Estimated(setting, "the columns' scales", "metric=MixedEuclidean.fit(training_records)", estimate)


def _settled(space_for: Callable[[Array], OneHot], w: Any, setting: Setting) -> Measure:
    return BetweenRecords(space_for(np.ones(setting.columns) if w is None else setting.weights(w)), setting.dtype)


METRICS = (
    Named(
        "mixed",
        _named_mixed,
        parameters="w",
        reader=as_mixed,
        learn=lambda X, params, weights: (MixedEuclidean.fit(X, sample_weight=weights, **params), {}),
        data="incomplete",
        formula=r"\sqrt{\sum w \{(x - y)^2 / \text{variance, or } 2 [x \ne y]\}}",
        good_for="numbers, dates and categories together, as a model would be given them",
    ),
)
