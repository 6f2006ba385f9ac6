"""For whatever fits: the metric with its parameters learned once, and the checked records."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nearfield._inputs.checks import require_finite
from nearfield._inputs.chunked import Chunked
from nearfield._inputs.frames import names_of
from nearfield._inputs.numbers import FLOAT64
from nearfield._inputs.tables import as_numbers, match_columns, read
from nearfield._metrics.base import Named, Purpose, Setting
from nearfield._metrics.covariance import moments
from nearfield._metrics.gower import Gower
from nearfield._metrics.mahalanobis import Mahalanobis
from nearfield._metrics.precomputed import is_precomputed
from nearfield._metrics.registry import resolve
from nearfield._metrics.whitened import origin_among
from nearfield._types import Array


def _numbers(X: Any) -> Any:
    table = as_numbers(read(X, "X"), "X")
    if not isinstance(table, Chunked):  # whose bad cells the first pass will find
        require_finite(table, "X")
    return table


def by_position(params: dict[str, Any], names: Any) -> dict[str, Any]:
    """With copies of the per-column parameters, in the order of `names`, as later input may be a plain array."""
    params = dict(params)
    for name, dimensions in (("w", 1), ("V", 1), ("VI", 2)):
        if params.get(name) is not None:
            shaped = np.empty((0, len(names) if names else len(np.atleast_1d(params[name]))))
            params[name] = Setting([shaped], FLOAT64, Purpose.RANK, names).by_column(params[name], name, dimensions)
    return params


def learn_metric(X: Any, metric: Any, params: Mapping[str, Any] | None, weights: Array) -> tuple[Any, dict[str, Any]]:
    """A metric and parameters that give the same distances whatever batch they meet later."""
    if params is not None and not isinstance(params, Mapping):
        raise TypeError(f"metric_params must be a dict or None; got {params!r}")
    params = dict(params or {})
    if is_precomputed(metric):
        return "precomputed", params
    resolved, names = resolve(metric, params), names_of(X)
    if isinstance(resolved, Mahalanobis | Gower) and names and resolved.column_names not in (None, names):
        match_columns([read(X, "X")], resolved.column_names)  # raises if the names differ
        metric = resolved = resolved._reordered([(resolved.column_names or ()).index(name) for name in names])
    if isinstance(resolved, Mahalanobis) and resolved.mean is None:
        table = _numbers(X)  # a far row would drag the mean, and with it the origin, away from the rest
        return resolved._about(moments([table], weights, correlated=False).mean, origin_among(table)), params
    if not isinstance(resolved, Named):
        return metric, params

    params = by_position(params, names)
    if resolved.name == "mahalanobis":
        inverse = params.pop("VI", None)
        if inverse is None:
            return Mahalanobis.fit(X, sample_weight=weights), params
        return learn_metric(X, Mahalanobis(inverse), params, weights)
    if resolved.name == "seuclidean" and params.get("V") is None:
        deviations = moments([_numbers(X)], weights, correlated=False).deviation
        params["V"] = np.where(deviations > 0, deviations, 1) ** 2  # a constant column keeps its unit
    if resolved.name == "gower":
        return Gower.fit(X, sample_weight=weights), params
    return resolved.name, params
