import datetime
import inspect
import itertools
from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np
from sklearn.impute import MissingIndicator

from nearfield._algorithms.votes import mean_of, neighbor_weights, winners
from nearfield._api.index import Index
from nearfield._api.matrices import cdist
from nearfield._api.tabular import frame_of
from nearfield._bases import TransformerMixin
from nearfield._engine.ready import Lookup, row_numbers
from nearfield._estimator import Measuring
from nearfield._inputs.checks import require_finite, whole_number
from nearfield._inputs.columns import as_written, object_array
from nearfield._inputs.frames import Frame, is_numbering
from nearfield._inputs.mixed import codings_of, holds_numbers
from nearfield._inputs.numbers import FLOAT64, is_missing, working_dtype
from nearfield._inputs.tables import as_numbers, is_sparse, read, take_rows
from nearfield._metrics.base import Metric, MetricLike, Purpose
from nearfield._metrics.binding import measure_for
from nearfield._reductions.nearest import Lists
from nearfield._search.nearest import search
from nearfield._search.searched import Searched
from nearfield._types import Array, Table
from nearfield.neighbors._supervised import Weights, weights_rule

_BLOCK_ROWS = 1 << 16


def _objects(given: Any, rows: Array) -> Array:
    if isinstance(given, Frame):
        return given.objects(rows)
    cells = given[:][rows]
    return cells.astype(f"{cells.dtype.kind}8[us]" if cells.dtype.kind in "Mm" else object).astype(object)


def _like(cells: Array, known: Any) -> Array:
    """In the type and the time zone of a cell that the column had."""
    if isinstance(known, bool | np.bool_):
        return cells.astype(bool)
    if not isinstance(known, datetime.date):
        return cells
    times = np.array(cells.tolist(), "M8[us]").tolist()
    if not isinstance(known, datetime.datetime):
        return object_array([time.date() for time in times])
    return object_array(
        [time.replace(tzinfo=datetime.UTC).astimezone(known.tzinfo) if known.tzinfo else time for time in times]
    )


class KNNImputer(TransformerMixin, Measuring):
    """Fills each missing cell from the nearest training records that have that column.

    A number or a time gets their mean, and a category, a rank or a flag their vote. A record that shares no cell with
    any of them gets the column's mean, or its most common level.

    Parameters
    ----------
    missing_values : scalar
        What stands for a missing cell, beside None, NaN and the like.
    n_neighbors, weights
        As in `KNeighborsClassifier`.
    metric : "nan_euclidean", "mixed", "gower", a fitted one of those, or callable
        Under "mixed", the column that is being filled is left out of the distance.
    copy : bool
        If False, a writable array of floats is filled in place.
    add_indicator : bool
        Append a column of 0 and 1 for each one that had missing cells in training.
    keep_empty_features : bool
        Fill a column that was missing throughout with 0, rather than dropping it.
    metric_params, n_jobs
        As in `NearestNeighbors`.

    Attributes
    ----------
    indicator_ : sklearn.impute.MissingIndicator or None
        For `add_indicator`.

    Examples
    --------
    >>> from nearfield.neighbors import KNNImputer
    >>> KNNImputer(n_neighbors=1, metric="mixed").fit_transform([[20, "city"], [60, "farm"], [55, None]])[2]
    array([55, 'farm'], dtype=object)
    """

    __module__ = "nearfield.neighbors"
    indicator_: Any

    def __init__(
        self,
        *,
        missing_values: Any = np.nan,
        n_neighbors: int = 5,
        weights: Weights = "uniform",
        metric: MetricLike = "nan_euclidean",
        copy: bool = True,
        add_indicator: bool = False,
        keep_empty_features: bool = False,
        metric_params: Mapping[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.missing_values, self.n_neighbors, self.weights, self.metric = missing_values, n_neighbors, weights, metric
        self.copy, self.add_indicator, self.keep_empty_features = copy, add_indicator, keep_empty_features
        self.metric_params, self.n_jobs = metric_params, n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = False, is_missing(self.missing_values)
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _is_function(self) -> bool:
        return callable(self.metric) and not isinstance(self.metric, Metric)

    def _given(self, X: Any, reset: bool) -> Any:
        """With `missing_values` as missing cells."""
        if is_sparse(X):
            raise TypeError("KNNImputer needs dense X: in sparse data, a cell that is not stored is 0")
        given = read(self._checked(X, reset), "X")
        if is_missing(self.missing_values):
            return given
        if not holds_numbers(given):
            raise ValueError(
                "for a table with categories or dates, write missing cells as None, and leave missing_values"
            )
        cells = as_numbers(given, "X")[:]
        require_finite(cells, "X")
        return np.where(cells == self.missing_values, np.nan, cells)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index the records. `y` is ignored."""
        whole_number(self.n_neighbors, "n_neighbors")
        weights_rule(self.weights)
        if self._kind() not in ("incomplete", "mixed"):
            raise ValueError(f"metric {self.metric!r} takes no missing cells. Use 'nan_euclidean', 'mixed' or 'gower'.")
        metric, params = ("nan_euclidean", {}) if self._is_function() else (self.metric, self.metric_params)
        index = self._training = Index._learned(self._given(X, reset=True), "X", metric, params)
        self.effective_metric_, self.effective_metric_params_ = index.metric, index.metric_params
        self._has_cell: Array = np.ascontiguousarray(~np.isnan(index._held.table[:]).T)
        self._is_kept: Any = self._has_cell.any(axis=1) | bool(self.keep_empty_features)
        self.indicator_ = None
        if self.add_indicator:
            indicator = MissingIndicator(missing_values=1, error_on_new=False).set_output(transform="default")
            self.indicator_ = indicator.fit(np.atleast_2d(~self._has_cell.all(axis=1)).astype(int))
        return self

    def _donors(self, records: Table, others: Searched, is_gap: Array) -> Iterator[tuple[int, Array, Lists]]:
        """Columns, records that lack them, and those records' nearest that have them. Infinity fills a short list."""
        k, measure = min(self.n_neighbors, others.count), others.measure
        if self._is_function():
            extra: dict[str, Any] = (
                {"missing_values": np.nan} if "missing_values" in inspect.signature(self.metric).parameters else {}
            )
            matrix = cdist(records[:], others.table[:], self.metric, **extra, **self.metric_params or {})
            records, others = row_numbers(len(matrix)), Searched(row_numbers(others.count), Lookup(matrix, FLOAT64))
        # One search serves all of a record's columns, unless too few of what it finds have one.
        shared = None if measure.fills_missing else search(records, others, min(2 * k + 2, others.count))[0]
        for column in np.flatnonzero(is_gap.any(axis=0)).tolist():
            rows, has_cell, searched = np.flatnonzero(is_gap[:, column]), self._has_cell[column], others
            if shared is None:  # a gap counts as the mean, which would draw donors whose cell is near the mean
                weights = {"w": np.where(np.arange(len(self._has_cell)) == column, 0, self.effective_metric_.w)}
                own = measure_for([records, others.table], self.effective_metric_, weights, Purpose.RANK, None)
                searched = Searched(others.table, own)
            else:
                index, distance = (ranks[:, rows] for ranks in shared)
                is_donor = (distance < np.inf) & has_cell[np.where(distance < np.inf, index, 0)]
                order, is_full = (~is_donor).argsort(axis=0, kind="stable")[:k], is_donor.sum(axis=0) >= k
                yield (
                    column,
                    rows[is_full],
                    Lists(*(np.take_along_axis(ranks, order, 0)[:, is_full] for ranks in (index, distance))),
                )
                rows = rows[~is_full]
            yield column, rows, search(take_rows(records, rows), searched, k, has_cell)[0]

    def _filling(self, column: int, cells: Array, lists: Lists) -> Array:
        """From the donors' `cells` in one column."""
        distances, has_cell = lists.distance.T, self._has_cell[column]
        values = cells[np.where(distances < np.inf, lists.index.T, has_cell.argmax())]
        # A record with no donor is weighed like the rest, and then filled otherwise.
        is_alone = distances[:, 0] == np.inf
        distances = np.where(is_alone[:, None], 1, distances)
        weights = neighbor_weights(weights_rule(self.weights), distances)
        weights = np.where(distances < np.inf, 1.0 if weights is None else weights, 0)
        geometry = self._training._held.bind(None)[1].measure.geometry
        is_category = geometry.categories is not None and geometry.categories[column]
        is_category |= self._kind() == "mixed" and not self._is_function() and np.isin(cells[has_cell], (0, 1)).all()
        if codings_of(self._training._held.table)[column][1] is None and not is_category:
            origin = values[:, :1]
            filling = origin[:, 0] + mean_of(values - origin, weights)
            return np.where(is_alone, cells[has_cell].mean(), filling) if is_alone.any() else filling
        levels, counts = np.unique(cells[has_cell], return_counts=True)
        return levels[np.where(is_alone, counts.argmax(), winners(levels.searchsorted(values), weights, len(levels)))]

    def transform(self, X: Any) -> Any:
        """The records with no missing cell: floats if all are numbers, and else objects."""
        given = self._given(X, reset=False)
        records, others, _ = self._training._held.bind(given)
        require_finite(records, "X", missing_allowed=True)
        if is_numeric := holds_numbers(given) and holds_numbers(read(self._training._held.rows(), "X")):
            cells = as_numbers(given, "X")[:]
            out = cells.astype(working_dtype(cells, cells, None), copy=bool(self.copy) or not cells.flags.writeable)
        else:
            out = _objects(given, np.arange(records.shape[0]))
        is_gap, is_empty = np.isnan(records[:]), ~self._has_cell.any(axis=1)
        wanted, codings, training = is_gap & ~is_empty, codings_of(others.table), others.table[:]
        lacking, fillings = np.flatnonzero(wanted.any(axis=1)), []
        with self._threads():
            for block in np.split(lacking, range(_BLOCK_ROWS, len(lacking), _BLOCK_ROWS)) if len(lacking) else ():
                for column, rows, lists in self._donors(take_rows(records, block), others, wanted[block]):
                    if len(rows):
                        fillings.append((block[rows], column, self._filling(column, training[:, column], lists)))
        for rows, column, values in fillings:
            cells = as_written(values.astype(values.dtype if is_numeric else FLOAT64), *codings[column])
            if not is_numeric:
                known = _objects(read(self._training._held.rows(), "X"), self._has_cell[column].argmax()[None])
                cells = _like(cells, known[0, column])
            out[rows, column] = cells
        out[:, is_empty & self._is_kept] = 0
        out = out if self._is_kept.all() else out[:, self._is_kept]
        if self.indicator_ is not None:
            out = np.hstack([out, is_gap[:, self.indicator_.features_].astype(np.int8)])
        if is_numeric or (library := self._output_library()) == "default":
            return out
        frame = frame_of(dict(zip(self.get_feature_names_out(), out.T, strict=True)), library)  # with a type each
        return frame.set_axis(X.index) if library == "pandas" and hasattr(X, "iloc") else frame

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the columns that are kept, and then of the indicators."""
        self._check_input_features(input_features)
        names = self._names() if input_features is None else tuple(input_features)
        own = [f"x{at}" for at in range(len(self._is_kept))] if not names or is_numbering(names) else map(str, names)
        listed, flagged = list(own), self.indicator_.features_ if self.indicator_ else []
        return object_array(
            [*itertools.compress(listed, self._is_kept), *(f"missingindicator_{listed[at]}" for at in flagged)]
        )
