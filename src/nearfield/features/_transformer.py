import numbers
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

import nearfield as nf
from nearfield._api.queries import zero_rule
from nearfield._bases import TransformerMixin
from nearfield._dask.chunkwise import chunkwise
from nearfield._estimator import Estimator
from nearfield._inputs.checks import positive_number, require_finite, require_room_for_records, sample_weights
from nearfield._inputs.decoding import count_records, given_rows
from nearfield._inputs.frames import names_of
from nearfield._inputs.mixed import as_mixed, is_all_numbers
from nearfield._inputs.tables import as_numbers, dense, is_sparse, match_columns, read
from nearfield._metrics.base import MetricLike, Named, by_position
from nearfield._metrics.learning import learn_metric
from nearfield._metrics.registry import METRICS, kind_of, resolve
from nearfield._reductions.layout import FEATURES
from nearfield._types import Array, OnZero
from nearfield.cluster._center_table import CenterTable, center_table
from nearfield.cluster._scan import default_clusterer
from nearfield.features._centers import centers_of, fitted, metric_of
from nearfield.features._profiles import Layout, feature_rows, walls_between
from nearfield.features._scaling import learn_scaling, scaled

Feature = Literal["label", "nearest", "second", "gap", "distances", "membership", "boundary"]


class CentroidFeatures(TransformerMixin, Estimator):
    """Features that say where a record lies among cluster centres. It owns the scaling, the metric and the centres.

    Parameters
    ----------
    n_clusters : int
        How many centres to find, unless `centers` says.
    centers : array_like, data frame or clusterer, optional
        Centres in the units of `X`; or a clusterer, ours or scikit-learn's, that is cloned and fitted to the scaled
        records, and whose metric the features then use. One with no centres of its own gets the metric's centre of
        each cluster. By default it is k-means, or k-medoids for a metric that has no centre.
    metric : "auto", str, metric object or callable
        "auto" goes by the columns' types alone: "mixed" if any holds categories or dates, and else Euclidean,
        with a row that has missing cells measured as by "nan_euclidean".
    metric_params : dict, optional
        The metric's parameters.
    scale : {"auto", "standard", "robust"} or None
        By mean and standard deviation, or by median and interquartile range. "auto" standardises for Euclidean,
        Manhattan and the other Minkowski metrics, and else does nothing. Sparse rows are scaled but not shifted.
        Under "mixed" it is that metric's own `scale`, and under Gower it is refused.
        Under those metrics, a column whose mean a few far records have dragged away is shifted by its median.
    features : sequence of str, or "all"
        Any of "label" (one-hot), "nearest", "second", "gap", "distances", "membership" and "boundary", in the order
        wanted. See :doc:`/features`.
    q, on_zero
        As in `nearfield.membership`.
    drop : {None, "first"}
        "first" leaves out one label and one membership column, as each set sums to 1, like an intercept.
    random_state : int, RandomState or None
        For the clustering.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (K, columns)
        In the units of `X`.
    cluster_sizes_, cluster_weights_ : ndarray of shape (K,)
        The number, and the weight, of the training records nearest to each centre.
    shift_, scale_ : ndarray of shape (columns,), or None
        A record is scaled as ``(x - shift_) / scale_``.
    clusterer_ : estimator or None
        The fitted clusterer, which works in the scaled space.
    effective_metric_, effective_metric_params_
        The metric between scaled records, with all that was learned.

    Examples
    --------
    >>> from nearfield.features import CentroidFeatures
    >>> wanted = ["label", "gap", "boundary"]
    >>> features = CentroidFeatures(centers=[[0], [10]], scale=None, features=wanted, drop="first")
    >>> features.fit_transform([[1], [8]])
    array([[0., 8., 4.],
           [1., 6., 3.]])
    >>> features.get_feature_names_out().tolist()
    ['label_1', 'gap', 'boundary']
    """

    __module__ = "nearfield.features"
    cluster_centers_: Any
    clusterer_: Any
    _centers: Any

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        centers: Any = None,
        metric: MetricLike = "auto",
        metric_params: Mapping[str, Any] | None = None,
        scale: Literal["auto", "standard", "robust"] | None = "auto",
        features: Sequence[Feature] | Feature | Literal["all"] = ("distances",),
        q: float = 2.0,
        on_zero: OnZero = "split",
        drop: Literal["first"] | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_clusters, self.centers, self.metric, self.metric_params = n_clusters, centers, metric, metric_params
        self.scale, self.features, self.q, self.on_zero = scale, features, q, on_zero
        self.drop, self.random_state = drop, random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.scale != "robust"
        tags.input_tags.string = self._kind() in ("labels", "mixed")
        tags.input_tags.allow_nan = self._kind() in ("incomplete", "mixed")
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _is_auto(self) -> bool:
        return isinstance(self.metric, str) and self.metric.lower() == "auto"

    def _kind(self) -> str:
        if hasattr(self.centers, "fit"):
            return kind_of(getattr(self.centers, "metric", "euclidean"))
        return "mixed" if self._is_auto() else kind_of(self.metric)

    def _chosen_features(self) -> tuple[str, ...]:
        chosen: Any = FEATURES if isinstance(self.features, str) and self.features == "all" else self.features
        chosen = tuple(dict.fromkeys([chosen] if isinstance(chosen, str) else chosen or ()))
        if not chosen or set(chosen) - set(FEATURES):
            raise ValueError(f"features must be 'all', or list some of {', '.join(FEATURES)}; got {self.features!r}")
        return chosen

    def _chosen_metric(self, X: Any) -> tuple[Any, dict[str, Any]]:
        if hasattr(self.centers, "fit"):
            metric, params = metric_of(self.centers)
            if (
                not (self._is_auto() or resolve(self.metric) is resolve(metric) or self.metric is metric)
                or self.metric_params
            ):
                raise ValueError(
                    "the features use the metric of the clusterer in centers: set metric and its parameters there"
                )
            return metric, params
        if not self._is_auto():
            return self.metric, dict(self.metric_params or {})
        (table,) = as_mixed([read(X, "X")], ["X"])
        for at, (_, levels) in enumerate(getattr(table, "codings", ())):
            words = [level for level in levels or () if isinstance(level, str)]
            if words and any(isinstance(level, numbers.Number) for level in levels or ()):
                raise TypeError(
                    f"column {(names_of(X) or range(at + 1))[at]!r} of X mixes numbers with text such as {words[0]!r}, "
                    "so its type would depend on the rows. Make it all text, or all numbers and missing cells."
                )
        return "euclidean" if is_all_numbers(table) else "mixed", dict(self.metric_params or {})

    def _chosen_scale(self, metric: Any, params: dict[str, Any]) -> str | None:
        if self.scale not in ("auto", "standard", "robust", None):
            raise ValueError(f"scale must be 'auto', 'standard', 'robust' or None; got {self.scale!r}")
        resolved = resolve(metric, params)
        if resolved.is_for_mixed_tables:
            if resolved is METRICS["mixed"] and self.scale != "auto" and not hasattr(self.centers, "fit"):
                params["scale"] = self.scale
            elif self.scale not in ("auto", None):
                raise ValueError(
                    f"scale={self.scale!r} would change nothing: metric {metric!r} scales the columns itself"
                )
            return None
        if self.scale == "auto":
            return "standard" if isinstance(resolved, Named) and resolved.wants_scaling else None
        is_in_units = isinstance(resolved, nf.Mahalanobis) or any(params.get(name) is not None for name in ("V", "VI"))
        if self.scale and (is_in_units or getattr(resolved, "data", "real") not in ("real", "incomplete")):
            raise ValueError(f"metric {metric!r} applies to the columns in their own units; use scale='auto' or None")
        return self.scale

    def _in_scaled_space(self, X: Any, name: str = "X") -> Any:
        if self.scale_ is None or self.shift_ is None:
            return X
        table = as_numbers(read(X, name), name)
        if table.shape[1] != len(self.scale_):
            raise ValueError(f"{name} must have the {len(self.scale_)} columns of X; got {table.shape[1]}")
        return scaled(table, self.shift_, self.scale_)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the scaling, the metric and the centres, all with `sample_weight`. `y` is never looked at."""
        if self.drop not in (None, "first"):
            raise ValueError(f"drop must be 'first' or None; got {self.drop!r}")
        features, weighing = self._chosen_features(), (positive_number(self.q, "q"), zero_rule(self.on_zero))
        X = self._checked(X, reset=True)
        weights, (metric, params) = sample_weights(sample_weight, count_records(X)), self._chosen_metric(X)
        require_room_for_records(len(weights), 80)
        self._fills_gaps = self._is_auto() and metric == "euclidean" and not (params or hasattr(self.centers, "fit"))
        self.shift_: Array | None = None
        self.scale_: Array | None = None
        records = X
        if (kind := self._chosen_scale(metric, params)) or self._fills_gaps:
            table = as_numbers(read(X, "X"), "X")
            require_finite(table, "X", missing_allowed=True)
            if kind:
                any_shift = getattr(resolve(metric, params), "wants_scaling", False)  # the Minkowski family
                self.shift_, self.scale_ = learn_scaling(table, weights, kind, any_shift)
            records, params = self._in_scaled_space(table)[:], by_position(params, names_of(X))
            if kind and not (weights.all() or is_sparse(records)):  # scaling may take a weightless row out of range
                records = records.clip(*np.finfo(records.dtype).max * np.array([-0.25, 0.25], records.dtype))
        has_gaps = self._fills_gaps and np.isnan(records.data if is_sparse(records) else records).any()
        self._find_centers(
            X, records, "nan_euclidean" if has_gaps else metric, params, weights, sample_weight is not None
        )

        whole = "nan_euclidean" if self._fills_gaps else self.effective_metric_
        labels = nf.nearest(records, self._centers, whole, **self.effective_metric_params_).index
        count = count_records(self._centers)
        self.cluster_sizes_, self.cluster_weights_ = (np.bincount(labels, each, count) for each in (None, weights))
        self.effective_metric_ = "euclidean" if self._fills_gaps else self.effective_metric_
        self._layout: tuple[Any, ...] = tuple(Layout.of(features, count, self.drop == "first", *weighing))
        self._walls = (
            walls_between(self._centers, whole, self.effective_metric_params_) if "boundary" in features else None
        )
        return self

    def _find_centers(
        self, X: Any, records: Any, metric: Any, params: dict[str, Any], weights: Array, is_weighted: bool
    ) -> None:
        if self.centers is not None and not hasattr(self.centers, "fit"):
            (centers,), _, _ = match_columns([read(self.centers, "centers")], names_of(X))
            self.clusterer_, self.cluster_centers_ = None, given_rows(centers, np.arange(count_records(centers)))
            self._centers = self._in_scaled_space(self.cluster_centers_, "centers")[:]
            self.effective_metric_, self.effective_metric_params_ = learn_metric(records, metric, params, weights)
            return
        clusterer = self.centers
        if clusterer is None:
            clusterer = default_clusterer(records, metric, params, weights, self.random_state).set_params(
                n_clusters=self.n_clusters
            )
        clusterer = self.clusterer_ = fitted(clusterer, records, weights, is_weighted, self.random_state)
        if hasattr(clusterer, "effective_metric_params_"):
            metric, params = clusterer.effective_metric_, clusterer.effective_metric_params_
        self.effective_metric_, self.effective_metric_params_ = learn_metric(records, metric, params, weights)
        centers = self._centers = centers_of(
            clusterer, records, self.effective_metric_, self.effective_metric_params_, weights
        )
        self.cluster_centers_ = (
            centers if self.scale_ is None else (dense(centers) * self.scale_ + self.shift_).astype(centers.dtype)
        )

    def _is_float32(self) -> bool:
        return getattr(self._centers, "dtype", None) in (np.float16, np.float32)

    @chunkwise(lambda self: Layout(*self._layout).width)
    def transform(self, X: Any) -> Any:
        """The features, from one pass over the records. A record gets the same bits alone as in any batch."""
        given = self._in_scaled_space(self._checked(X))
        records, centers, _ = self._index(self._centers)._held.bind(given)
        rows = feature_rows(records, centers, Layout(*self._layout), self._walls, self._fills_gaps)
        if self._output_library() != "pandas":
            return rows
        import pandas as pd  # scikit-learn's own wrapping would copy the result

        return pd.DataFrame(rows, index=X.index if isinstance(X, pd.DataFrame | pd.Series) else None, copy=False)

    def _by_feature(self, X: Any) -> dict[str, Array]:
        layout, rows = Layout(*self._layout), self.transform(X)
        widths = [len(layout.names_of(feature)) for feature in layout.features]
        return dict(zip(layout.features, np.split(rows, np.cumsum(widths)[:-1], axis=1), strict=True))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The output's column names, such as "label_1", "gap" and "distance_0"."""
        self._check_input_features(input_features)
        return np.array(Layout(*self._layout).names(), object)

    def center_table(self) -> CenterTable:
        """The centres in the original units, with the number and the weight of the training records nearest each."""
        check_is_fitted(self)
        sizes = {"cluster_size": self.cluster_sizes_, "cluster_weight": self.cluster_weights_}
        return center_table(self.cluster_centers_, self._names(), **sizes)
