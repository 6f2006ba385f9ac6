"""Seeded records and parameters for each row of the metric table."""

import numpy as np
import oracle
import pytest

import nearfield as nf
from nearfield._metrics.registry import METRICS

OF_NUMBERS = [name for name in METRICS if METRICS[name].data != "bits"]
NON_NEGATIVE = [name for name in OF_NUMBERS if METRICS[name].axioms.non_negative]
each_search_metric = pytest.mark.parametrize("metric", OF_NUMBERS)
each_metric = pytest.mark.parametrize("metric", NON_NEGATIVE)
each_dtype = pytest.mark.parametrize("dtype", [np.float64, np.float32])


def tolerance(dtype):
    return 1e-12 if dtype == np.float64 else 1e-5


def records(name, rng, count, columns, dtype=np.float64):
    values = rng.normal(size=(count, width(name, columns)))
    kind = METRICS[name].data
    if kind in ("amounts", "incomplete"):  # any column but the first may hold a zero, or a gap
        values = np.abs(values) + 0.01 if kind == "amounts" else values
        values[:, 1:][rng.uniform(size=values[:, 1:].shape) < 0.2] = 0 if kind == "amounts" else np.nan
    elif kind == "angles":
        values = np.arctan(values) * [1, 2]
    return (values > 0.3 if kind == "boolean" else values.round() if kind == "labels" else values).astype(dtype)


def width(name, columns):
    """The nearest width at which the metric means something."""
    return 2 if name == "haversine" else max(columns, 3) if name == "correlation" else columns


def required(name, rng, columns):
    """The `metric` argument, with the parameters that a search cannot go without."""
    columns = width(name, columns)
    if name == "mahalanobis":
        factor = rng.normal(size=(columns, columns)) / (4 * np.sqrt(columns)) + np.eye(columns)
        return {"metric": name, "VI": factor @ factor.T}
    if name == "gower":
        return {"metric": nf.Gower.fit(records(name, rng, 9, columns), categorical=range(2, columns, 5))}
    if name == "mixed":
        metric = nf.MixedEuclidean.fit(training := records(name, rng, 9, columns), categorical=range(2, columns, 5))
        oracle.TRAINING[metric] = training, range(2, columns, 5)
        return {"metric": metric}
    return {"metric": name} | {"seuclidean": {"V": rng.uniform(0.5, 2, columns)}, "minkowski": {"p": 2.7}}.get(name, {})


def problem(name, seed, count, other_count, columns, dtype=np.float64):
    """Two tables, and the keyword arguments that choose the metric."""
    rng = np.random.default_rng(seed)
    X, Y = (records(name, rng, rows, columns, dtype) for rows in (count, other_count))
    return X, Y, required(name, rng, columns)


def ragged_shapes(seed, number):
    """Sizes on and beside the edges of registers, panels, tiles and chunks."""
    rng = np.random.default_rng(seed)
    rows = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 47, 65, 70]
    columns = [1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 31, 33, 63, 64, 65, 127, 128, 129, 257, 520]
    return [(int(rng.choice(rows)), int(rng.choice(rows[1:])), int(rng.choice(columns))) for _ in range(number)]
