from collections.abc import Mapping
from typing import Any, Self

from nearfield._bases import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from nearfield._inputs.checks import one_of, whole_number
from nearfield._metrics.base import MetricLike
from nearfield._types import Algorithm
from nearfield.neighbors._base import ByCount, ByRadius, Fitted, Mode


class NearestNeighbors(ByCount, ByRadius):
    """Exact searches by count and by radius. The other estimators here take these parameters too.

    Parameters
    ----------
    n_neighbors : int
        The default of `kneighbors`. Among equal distances the lowest row comes first.
    radius : float
        The default of `radius_neighbors`. It is inclusive.
    algorithm, leaf_size
        Accepted, and they change nothing: the route is chosen from the data.
    metric : str, metric object or callable
        See :doc:`/metrics`. With "precomputed", `X` is a matrix or a sparse graph of distances to the training records.
        Whatever a metric estimates is learned in `fit`.
    p : float
        The power, if the metric is "minkowski".
    metric_params : dict, optional
        The metric's parameters.
    n_jobs : int, optional
        The most threads. None follows `nearfield.set_options`, and so is all cores by default.

    Attributes
    ----------
    effective_metric_, effective_metric_params_
        The metric with all that was learned.
    n_samples_fit_ : int
        The number of training records.

    Examples
    --------
    >>> from nearfield.neighbors import NearestNeighbors
    >>> NearestNeighbors(n_neighbors=2).fit([[0], [3], [7]]).kneighbors([[2]])
    (array([[1., 2.]]), array([[1, 0]]))
    """

    __module__ = "nearfield.neighbors"

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: Algorithm = "auto",
        leaf_size: int = 30,
        metric: MetricLike = "minkowski",
        p: float | None = 2,
        metric_params: Mapping[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors, self.radius, self.algorithm, self.leaf_size = n_neighbors, radius, algorithm, leaf_size
        self.metric, self.p, self.metric_params, self.n_jobs = metric, p, metric_params, n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index the records. `y` is ignored."""
        return self._hold(X)


class _ToGraph(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Fitted):
    mode: Mode

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index the records. `y` is ignored."""
        one_of(self.mode, "mode", "connectivity", "distance")
        self._n_features_out = self._hold(X).n_samples_fit_
        return self


class KNeighborsTransformer(ByCount, _ToGraph):
    """Records to a sparse graph of their nearest training records, for scanpy and for ``metric="precomputed"``.

    With ``mode="distance"`` a row has ``n_neighbors + 1`` entries, as a training record is its own first neighbour. The
    other parameters are those of `NearestNeighbors`.

    Examples
    --------
    >>> from nearfield.neighbors import KNeighborsTransformer
    >>> KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [3], [7]]).data
    array([0., 3., 0., 3., 0., 4.])
    """

    __module__ = "nearfield.neighbors"

    def __init__(
        self,
        *,
        mode: Mode = "distance",
        n_neighbors: int = 5,
        algorithm: Algorithm = "auto",
        leaf_size: int = 30,
        metric: MetricLike = "minkowski",
        p: float | None = 2,
        metric_params: Mapping[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.mode, self.n_neighbors, self.algorithm, self.leaf_size = mode, n_neighbors, algorithm, leaf_size
        self.metric, self.p, self.metric_params, self.n_jobs = metric, p, metric_params, n_jobs

    def transform(self, X: Any) -> Any:
        """The graph, with each row in order of distance."""
        count = whole_number(self.n_neighbors, "n_neighbors") + (self.mode.lower() == "distance")
        return self.kneighbors_graph(X, count, self.mode)


class RadiusNeighborsTransformer(ByRadius, _ToGraph):
    """Records to a sparse graph of the training records within a radius. See `NearestNeighbors`.

    Examples
    --------
    >>> from nearfield.neighbors import RadiusNeighborsTransformer
    >>> RadiusNeighborsTransformer(radius=3).fit_transform([[0], [3], [7]]).indices
    array([0, 1, 1, 0, 2], dtype=int32)
    """

    __module__ = "nearfield.neighbors"

    def __init__(
        self,
        *,
        mode: Mode = "distance",
        radius: float = 1.0,
        algorithm: Algorithm = "auto",
        leaf_size: int = 30,
        metric: MetricLike = "minkowski",
        p: float | None = 2,
        metric_params: Mapping[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.mode, self.radius, self.algorithm, self.leaf_size = mode, radius, algorithm, leaf_size
        self.metric, self.p, self.metric_params, self.n_jobs = metric, p, metric_params, n_jobs

    def transform(self, X: Any) -> Any:
        """The graph, with each row in order of distance."""
        return self.radius_neighbors_graph(X, mode=self.mode, sort_results=True)
