"""What the estimators with `cluster_centers_` share."""

from fractions import Fraction
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from nearfield._algorithms.centers import CenterFinder
from nearfield._algorithms.lloyd import Fit
from nearfield._algorithms.objective import as_float, present_shares, total_cost
from nearfield._algorithms.records import Records
from nearfield._algorithms.seeding import plus_plus, random_rows
from nearfield._api import queries
from nearfield._bases import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from nearfield._dask.chunkwise import chunkwise
from nearfield._inputs.checks import sample_weights
from nearfield._inputs.decoding import count_records
from nearfield._search.searched import Searched
from nearfield._types import Array, Integers, Reals, Table
from nearfield.cluster._base import Clusterer
from nearfield.cluster._center_table import CenterTable, center_table


class Centered(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Clusterer):
    cluster_centers_: Any
    inertia_: float
    n_iter_: int
    _n_features_out: int
    init: Any
    _takes_distances = False
    _cluster_weights: Array | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the columns that `transform` gives, such as "kmeans0"."""
        self._check_input_features(input_features)
        return super().get_feature_names_out()

    def _centers(self) -> Any:
        return self.cluster_centers_

    def _against_centers(self, X: Any) -> tuple[Table, Searched]:
        X = self._checked(X)
        return self._index(self._centers())._held.bind(X)[:2]

    def _is_float32(self) -> bool:
        return getattr(self._centers(), "dtype", np.float32) in (np.float16, np.float32)

    @chunkwise()
    def predict(self, X: Any) -> Integers:
        """The nearest centre of each record. On the training records it is `labels_`."""
        return queries.nearest_centers(*self._against_centers(X), 1).index[0]

    @chunkwise(lambda self: self._n_features_out)
    def transform(self, X: Any) -> Reals:
        """Each record's distance to each centre, in the fitted metric."""
        return queries.distance_profiles(*self._against_centers(X))

    def _objective(self, X: Any, weights: Array) -> Fraction:
        records, centers = self._against_centers(X)
        weights = weights * present_shares(records, centers.measure, slice(0, len(weights)))
        geometry, distances = centers.measure.geometry, queries.nearest_centers(records, centers, 1).distance[0]
        return total_cost(geometry.lengths(distances), weights, geometry.squares)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the objective of these records under the fitted centres, so that higher is better."""
        return -as_float(self._objective(X, sample_weights(sample_weight, count_records(self._checked(X)))))

    def center_table(self) -> CenterTable:
        """The centres in the original units, with the number and the weight of the training records in each cluster."""
        check_is_fitted(self)
        count, centers = self._n_features_out, self._centers()
        labels = getattr(self, "labels_", None)  # a fit on Dask is stored without them
        sizes = None if labels is None else np.asarray(np.bincount(labels, minlength=count))
        medoids = getattr(self, "medoid_indices_", None)
        centers = np.empty((count, 0)) if centers is None else centers
        return center_table(
            centers,
            None if self._centers() is None else self._names(),
            cluster_size=sizes,
            cluster_weight=self._cluster_weights,
            medoid_row=medoids,
        )

    def _keep(self, fit: Fit, weights: Array, unit: float) -> None:
        """`weights` are those of the clusters, in that `unit`."""
        self.labels_, self.inertia_, self.n_iter_ = fit.labels, as_float(fit.objective), fit.iterations
        with np.errstate(over="ignore"):
            self._cluster_weights = weights * unit

    def _centers_of(self, records: Records, random: np.random.RandomState) -> Table:
        """Those that a fit to these records would find, as the kernels hold them."""
        raise NotImplementedError

    def _starts_at_random(self) -> bool:
        if isinstance(self.init, str) and self.init not in ("k-means++", "random"):
            raise ValueError(f"init must be 'k-means++', 'random' or an array; got {self.init!r}")
        return isinstance(self.init, str) or callable(self.init)

    def _drawn_rows(self, records: Records, clusters: int, squared: bool, random: np.random.RandomState) -> Array:
        return (
            random_rows(records, clusters, random)
            if self.init == "random"
            else plus_plus(records, clusters, squared, random)
        )

    def _start(self, X: Any, finder: CenterFinder, clusters: int, random: np.random.RandomState) -> Array:
        records = finder.records
        if self._starts_at_random() and not callable(self.init):
            return finder.at(self._drawn_rows(records, clusters, records.measure.geometry.squares, random))
        centers = self.init(X, clusters, random_state=random) if callable(self.init) else self.init
        if len(given := finder.read(centers, "init", self._names())) != clusters:
            shape = clusters, records.table.shape[1]
            raise ValueError(f"init must have shape {shape}: n_clusters by columns; got {len(given)} rows")
        return given

    def _keep_centers(self, X: Any, finder: CenterFinder, centers: Array) -> None:
        self.cluster_centers_, self._n_features_out = finder.written(X, centers), len(centers)
