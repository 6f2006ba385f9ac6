from collections.abc import Mapping
from fractions import Fraction
from typing import Any, Literal, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from nearfield._algorithms.centers import CenterFinder, require_room_for_centers
from nearfield._algorithms.counted import Counted
from nearfield._algorithms.fuzzy import fuzzy_means, has_collapsed, membership_power
from nearfield._algorithms.lloyd import Fit, lloyd
from nearfield._api import queries
from nearfield._api.queries import zero_rule
from nearfield._dask.chunkwise import chunkwise
from nearfield._inputs.checks import positive_number, random_source, whole_number
from nearfield._metrics.base import MetricLike
from nearfield._runtime import progress
from nearfield._runtime.alerts import warn
from nearfield._types import Array, OnZero
from nearfield.cluster._base import cluster_count, non_negative
from nearfield.cluster._centered import Centered

_AUTO_FUZZIFIERS = 2, 1.5, 1.25, 1.125, 1.0625, 1.03125, 1.015625
_HARD_STEPS = 3  # from single records as centres, wide data would pull every centre to the overall mean


class FuzzyCMeans(Centered):
    """Fuzzy c-means: each record belongs to every cluster, by inverse-distance weights.

    It minimises ``sum(membership**m * cost)``, where the cost is that of `KMeans`, and takes the metrics whose
    centre is a mean. The other parameters and attributes are those of `KMeans`.

    Parameters
    ----------
    m : float or "auto"
        The fuzzifier, above 1. On wide data the usual 2 draws the centres together until they merge. "auto" tries
        2, and halves ``m - 1`` until no two centres are closer than a quarter of the distance between the means
        of the records nearest to each. A fit that still ends so gives a ConvergenceWarning.
    on_zero : {"split", "first", "raise"}
        As in `nearfield.membership`.
    n_init : int
        The best of this many starts is kept. A drawn start first takes three steps of k-means.

    Attributes
    ----------
    m_ : float
        The fuzzifier used.
    q_ : float
        The power of the distances in the memberships.
    inertia_ : float
        The weighted fuzzy objective.

    Examples
    --------
    >>> from nearfield.cluster import FuzzyCMeans
    >>> model = FuzzyCMeans(2, init=[[0], [9]]).fit([[0], [1], [10], [11]])
    >>> model.membership([[3], [5.5]]).round(2)
    array([[0.9, 0.1],
           [0.5, 0.5]])
    """

    __module__ = "nearfield.cluster"
    _record_bytes = 96

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        m: float | Literal["auto"] = "auto",
        on_zero: OnZero = "split",
        metric: MetricLike = "euclidean",
        metric_params: Mapping[str, Any] | None = None,
        init: Any = "k-means++",
        n_init: int = 1,
        max_iter: int = 300,
        tol: float = 1e-6,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        self.n_clusters, self.m, self.on_zero, self.metric, self.metric_params = (
            n_clusters,
            m,
            on_zero,
            metric,
            metric_params,
        )
        self.init, self.n_init, self.max_iter, self.tol = init, n_init, max_iter, tol
        self.verbose, self.random_state = verbose, random_state

    def _fuzzifiers(self) -> tuple[float, ...]:
        if isinstance(self.m, str) and self.m == "auto":
            return _AUTO_FUZZIFIERS
        if positive_number(self.m, "m, unless it is 'auto',") <= 1:
            raise ValueError(f"m must be greater than 1; got {self.m}")
        return (float(self.m),)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the centres. `y` is ignored."""
        max_iter, tol = whole_number(self.max_iter, "max_iter"), non_negative(self.tol, "tol")
        fuzzifiers, starts, on_zero = self._fuzzifiers(), whole_number(self.n_init, "n_init"), zero_rule(self.on_zero)
        X = self._checked(X, reset=True)
        records = self._records(X, sample_weight)
        if records.measure.geometry.center not in ("mean", "direction"):
            raise ValueError(
                f"the centre of metric {self.metric!r} is not a mean. Use KMedoids, and then nearfield.membership."
            )
        clusters, random = cluster_count(self.n_clusters, records.count), random_source(self.random_state)
        require_room_for_centers(records, clusters)
        counted = Counted(records, clusters)
        with (
            progress.verbose(self.verbose),
            progress.bar("FuzzyCMeans", None, "iterations") as on_step,
            counted.naming_rows(),
        ):
            finder = CenterFinder(counted.records)
            centers = [
                self._start(X, finder, clusters, random) for _ in range(starts if self._starts_at_random() else 1)
            ]
            if self._starts_at_random():
                centers = [lloyd(finder, start, _HARD_STEPS, 0).centers for start in centers]
            for m in fuzzifiers:
                fits = (fuzzy_means(finder, start, m, on_zero, max_iter, tol, on_step) for start in centers)
                fit: Fit = min(fits, key=lambda fit: fit.objective)
                if not (collapsed := has_collapsed(finder, fit)):
                    break
        labels = counted.labels(fit.labels, fit.centers)
        self._keep(fit._replace(labels=labels), records.cluster_weights(labels, clusters), records.heaviest)
        self.m_, self.q_ = float(m), membership_power(records.measure, m)
        self._keep_centers(X, finder, fit.centers)
        if collapsed:
            advice = "Use fewer clusters" if len(fuzzifiers) > 1 else "Lower m, or use m='auto'"
            warn(f"The fit collapsed: with m={m:g} some centres merged. {advice}.", ConvergenceWarning)
        return self

    @chunkwise(lambda self: self._n_features_out)
    def membership(self, X: Any) -> Array:
        """Each record's weight for each cluster. Rows sum to 1, but are not probabilities."""
        return queries.membership_weights(*self._against_centers(X), self.q_, zero_rule(self.on_zero))

    @np.errstate(under="ignore")
    def _objective(self, X: Any, weights: Array) -> Fraction:
        return super()._objective(X, weights * self.membership(X).max(axis=1).astype(float) ** (self.m_ - 1))
