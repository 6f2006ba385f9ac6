"""The table of built-in metrics. It drives lookup by name, the test sweeps, the benchmarks and the docs."""

import difflib
import sys
from collections.abc import Collection
from typing import Any

from nearfield._metrics import (
    angular,
    bits,
    boolean,
    gower,
    hamming,
    incomplete,
    inner,
    mahalanobis,
    minkowski,
    mixed,
    ratios,
    sphere,
)
from nearfield._metrics.base import Metric, Named
from nearfield._metrics.callables import FunctionMetric

METRICS: dict[str, Named] = {
    metric.name: metric
    for family in (
        minkowski,
        mahalanobis,
        angular,
        inner,
        ratios,
        sphere,
        incomplete,
        mixed,
        gower,
        hamming,
        boolean,
        bits,
    )
    for metric in family.METRICS
}
BY_NAME: dict[Any, Metric] = {name: metric for metric in METRICS.values() for name in (metric.name, *metric.aliases)}
SIMILARITIES = angular.SIMILARITIES | boolean.SIMILARITIES | hamming.SIMILARITIES


def unknown(kind: str, name: str, known: Collection[str]) -> ValueError:
    close = difflib.get_close_matches(name.lower(), known, n=1)
    advice = (
        f"Did you mean {close[0]!r}?" if close else f"Choose from {', '.join(sorted(k for k in known if len(k) > 3))}."
    )
    return ValueError(f"Unknown {kind} {name!r}. {advice}")


def _scipy_metric(function: Any) -> Named | None:
    """SciPy's own functions, such as distance.cosine, mean the metric of that name.

    A wrapper made with `functools.wraps` has the same name and module, but is another function.
    """
    module, name = "scipy.spatial.distance", getattr(function, "__name__", "")
    is_scipys = getattr(function, "__module__", "") == module and getattr(sys.modules.get(module), name, 0) is function
    return METRICS.get(name) if is_scipys else None


def resolve(metric: Any, parameters: Collection[str] = ()) -> Metric:
    if isinstance(metric, Metric):
        return metric
    if callable(metric) and not isinstance(metric, type):
        named = _scipy_metric(metric)
        return named if named and set(parameters) <= set(named.parameters or ()) else FunctionMetric(metric)
    if not isinstance(metric, str):
        raise TypeError(f"metric must be a name, a metric object or a function of two rows; got {metric!r}")
    if metric.lower() == "precomputed":
        raise ValueError("metric='precomputed' is for functions that rank or weigh ready distances, such as nearest")
    if metric.lower() not in BY_NAME:
        raise unknown("metric", metric, [*BY_NAME, "precomputed"])
    return BY_NAME[metric.lower()]


def kind_of(metric: Any) -> str:
    """What the cells may hold under a `metric` argument, valid or not: the registry's `data`, or "mixed"."""
    known = BY_NAME.get(metric.lower()) if isinstance(metric, str) else metric
    is_function = callable(known) and not isinstance(known, Metric)
    return "mixed" if is_function or getattr(known, "is_for_mixed_tables", False) else getattr(known, "data", "real")
