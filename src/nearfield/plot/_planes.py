"""Ways to lay records out in a plane."""

from typing import Any

import numpy as np
from sklearn.decomposition import PCA

from nearfield._algorithms.records import read_records
from nearfield._inputs.checks import has_bad_cell, sample_weights
from nearfield._inputs.decoding import count_records, given_rows
from nearfield._inputs.frames import labels_of
from nearfield._inputs.mixed import holds_numbers
from nearfield._inputs.tables import as_numbers, dense, match_columns, read
from nearfield._metrics.base import Purpose
from nearfield._metrics.binding import bind
from nearfield._metrics.learning import learn_metric
from nearfield._metrics.precomputed import is_precomputed
from nearfield._runtime.blocks import row_blocks
from nearfield._runtime.memory import require_room
from nearfield._search.matrices import fill_matrix
from nearfield._types import Array, Table

_LANDMARKS = 400


class Plane:
    points: Array
    titles: list[str]
    aspect: float | None = None
    """The height of one unit over its width, where that means something."""

    def project(self, given: Any, name: str) -> Array:
        raise NotImplementedError


class _OfNumbers(Plane):
    """The columns themselves if there are one or two, and else the first two principal components."""

    def __init__(self, X: Any, table: Table) -> None:
        self._names, self._columns = labels_of(X), table.shape[1]
        require_room(
            200 * self._columns + 24 * getattr(table, "size", 0), "the principal components", "Use fewer columns."
        )
        pca = PCA(2, random_state=0).set_output(transform="default")  # an array, whatever the host has configured
        self._pca = pca.fit(table[:].astype(np.float64)) if self._columns > 2 else None
        self.points = self.project(X, "X")
        self.titles = [*map(str, self._names or [f"column {at}" for at in range(self._columns)]), ""]
        if self._pca:
            self.titles = _components(self._pca.explained_variance_ratio_)

    def project(self, given: Any, name: str) -> Array:
        table = as_numbers(match_columns([read(given, name)], self._names)[0][0], name)[:].astype(np.float64)
        if table.shape[1] != self._columns:
            raise ValueError(f"{name} must have the {self._columns} columns of X; got {table.shape[1]}")
        return self._pca.transform(table) if self._pca else np.pad(dense(table), [(0, 0), (0, 2 - self._columns)])


def _components(shares: Array) -> list[str]:
    return [f"component {at + 1} ({share:.0%} of variance)" for at, share in enumerate(shares)]


class _OfPlaces(_OfNumbers):
    """Degrees, with longitude across. The map is cut where no record lies, so that the Pacific stays whole."""

    def __init__(self, X: Any, table: Table) -> None:
        latitudes, longitudes = np.degrees(dense(table[:])).T
        around = np.unique((longitudes + 180) % 360 - 180)
        gaps = np.diff(around, prepend=around[-1] - 360)
        self._west = around[gaps.argmax()] - gaps.max() / 2 if gaps.max() > max(gaps[0], 90) else -180
        super().__init__(X, table)
        self.titles = ["longitude (degrees)", "latitude (degrees)"]
        self.aspect = 1 / max(np.cos(np.radians(latitudes.min() + latitudes.max()) / 2), 0.2)

    def project(self, given: Any, name: str) -> Array:
        latitudes, longitudes = np.degrees(super().project(given, name)).T
        return np.column_stack([(longitudes - self._west) % 360 + self._west, latitudes])


class _OfDistances(Plane):
    """Classical scaling of a sample, against which the rest are placed (de Silva and Tenenbaum, 2004).

    Under a metric that is Euclidean after a preparation, that gives the sample's principal components.
    """

    def __init__(self, X: Any, metric: Any, params: dict[str, Any], records: Any) -> None:
        self._X, self._metric, self._params, count = X, metric, params, records.count
        self._rows = np.sort(np.random.default_rng(0).choice(count, min(count, _LANDMARKS), replace=False))
        sample = records.take(self._rows)
        squares = self._squares(sample, sample, records.measure)
        squares = (squares + squares.T) / 2
        self._means = squares.mean(axis=0)
        values, vectors = np.linalg.eigh((self._means + self._means[:, None] - self._means.mean() - squares) / 2)
        values, vectors = np.pad(values.clip(0)[::-1], (0, 1)), np.pad(vectors[:, ::-1], [(0, 0), (0, 1)])[:, :2]
        self._axes = vectors / -2 / np.sqrt(np.where(values[:2] > 1e-12 * values[0], values[:2], np.inf))
        self.titles = _components(values[:2] / (values.sum() or 1))
        self.points = self._placed(records.table, sample, records.measure)

    @staticmethod
    def _squares(records: Table, sample: Table, measure: Any) -> Array:
        """An undefined pair counts as a usual one."""
        fill_matrix(records, sample, measure, out := np.empty((records.shape[0], sample.shape[0])))
        is_squared = measure.geometry.is_euclidean and not measure.geometry.squares
        squares = out if is_squared else out * out
        is_known = np.isfinite(squares)
        return np.where(is_known, squares, squares.sum(where=is_known) / max(is_known.sum(), 1))

    def _placed(self, records: Table, sample: Table, measure: Any) -> Array:
        blocks = row_blocks(records.shape[0], 0, _LANDMARKS)
        return np.vstack(
            [(self._squares(records[block], sample, measure) - self._means) @ self._axes for block in blocks]
        )

    def project(self, given: Any, name: str) -> Array:
        if is_precomputed(self._metric):
            raise ValueError(f"with metric='precomputed' there are no {name} to draw")
        (given,), _, _ = match_columns([read(given, name)], labels_of(self._X))
        sides = given, given_rows(self._X, self._rows)
        return self._placed(*bind(sides, (name, "X"), self._metric, self._params, Purpose.RANK))


def plane_for(X: Any, metric: Any, params: dict[str, Any]) -> Plane:
    given = read(X, "X")
    if metric is None:
        is_plain = holds_numbers(given) and not has_bad_cell(table := as_numbers(given, "X"), False)
        if is_plain and not params:
            return _OfNumbers(X, table)
        metric = "euclidean" if is_plain else "mixed"
    weights = sample_weights(None, count_records(given))
    metric, params = learn_metric(given, metric, params, weights)
    records = read_records(given, metric, params, weights)
    if records.measure.geometry.center == "place":
        return _OfPlaces(X, records.table)
    return (
        _OfNumbers(X, records.table)
        if metric == "euclidean" and not params
        else _OfDistances(X, metric, params, records)
    )
