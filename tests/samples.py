"""Seeded records and parameters for each row of the metric table."""

import numpy as np
import pytest

from nearfield._metrics.registry import METRICS

each_metric = pytest.mark.parametrize("metric", METRICS)
each_dtype = pytest.mark.parametrize("dtype", [np.float64, np.float32])


def tolerance(dtype):
    return 1e-12 if dtype == np.float64 else 1e-5


def records(metric, rng, count, columns, dtype=np.float64):
    values = rng.normal(size=(count, width(metric, columns)))
    kind = METRICS[metric].data
    return {"real": values, "boolean": values > 0.3, "labels": values.round()}[kind].astype(dtype)


def width(metric, columns):
    """The nearest width at which the metric means something."""
    return max(columns, 3) if metric == "correlation" else columns


def required(metric, rng, columns):
    """The parameters that a search cannot go without."""
    columns = width(metric, columns)
    if metric == "mahalanobis":
        factor = rng.normal(size=(columns, columns)) / (4 * np.sqrt(columns)) + np.eye(columns)
        return {"VI": factor @ factor.T}
    return {}


def problem(metric, seed, count, other_count, columns, dtype=np.float64):
    rng = np.random.default_rng(seed)
    X, Y = (records(metric, rng, rows, columns, dtype) for rows in (count, other_count))
    return X, Y, required(metric, rng, columns)


def ragged_shapes(seed, number):
    """Sizes on and beside the edges of registers, panels, tiles and chunks."""
    rng = np.random.default_rng(seed)
    rows = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 47, 65, 70]
    columns = [1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 31, 33, 63, 64, 65, 127, 128, 129, 257, 520]
    return [(int(rng.choice(rows)), int(rng.choice(rows[1:])), int(rng.choice(columns))) for _ in range(number)]
