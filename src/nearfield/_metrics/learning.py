"""For whatever fits: the metric with its parameters learned once."""

from collections.abc import Mapping
from typing import Any

from nearfield._inputs.frames import names_of
from nearfield._inputs.tables import match_columns, read
from nearfield._metrics.precomputed import is_precomputed
from nearfield._metrics.registry import resolve
from nearfield._types import Array


def checked_params(params: Any) -> dict[str, Any]:
    if params is not None and not isinstance(params, Mapping):
        raise TypeError(f"metric_params must be a dict or None; got {params!r}")
    return dict(params or {})


def learn_metric(X: Any, metric: Any, params: Mapping[str, Any] | None, weights: Array) -> tuple[Any, dict[str, Any]]:
    """A metric and parameters that give the same distances whatever batch they meet later."""
    params = checked_params(params)
    if is_precomputed(metric):
        return "precomputed", params
    resolved, names = resolve(metric, params), names_of(X)
    if names and (fitted := resolved.column_names) and fitted != names:
        match_columns([read(X, "X")], fitted)  # raises if the names differ
        resolved = resolved._reordered(list(map(fitted.index, names)))
    return resolved._learned(X, params, weights)
