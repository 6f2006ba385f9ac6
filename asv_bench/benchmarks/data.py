"""Seeded records for the benchmarks."""

import numpy as np
from scipy import sparse

import nearfield as nf
from nearfield._metrics.registry import METRICS

from . import tables


def records(metric, count, columns, seed, options=()):
    """Options: float32; clustered; photo; a real table's name; text, for sparse TF-IDF rows; frame, for pandas."""
    for name in tables.TABLES.keys() & options:
        return tables.rows(name, count, columns, seed)
    rng = np.random.default_rng(seed)
    kind = METRICS[metric].data if metric in METRICS else "real"
    if kind == "bits":
        return rng.integers(256, size=(count, -(-columns // 8)), dtype=np.uint8)
    if "text" in options:
        return _text(rng, count, columns)
    values = _patches(rng, count, columns) if "photo" in options else rng.normal(size=(count, columns))
    if "clustered" in options:
        values += 3 * np.random.default_rng(99).normal(size=(20, columns))[rng.integers(20, size=count)]
    if kind == "incomplete":
        values[:, 1:][rng.uniform(size=(count, columns - 1)) < 0.1] = np.nan
    values = {"amounts": np.abs, "labels": np.round, "angles": np.arctan}.get(kind, np.asarray)(values)
    values = values > 0.5 if kind == "boolean" else values.astype(np.float32 if "float32" in options else np.float64)
    if "frame" in options:
        import pandas as pd

        return pd.DataFrame(values).add_prefix("c")
    return values


def _patches(rng, count, columns):
    """The colours of square patches of china.jpg, a photograph by danielbuechele (CC BY 2.0) in scikit-learn."""
    from sklearn.datasets import load_sample_image

    side = int(np.ceil(np.sqrt(columns / 3)))
    patches = np.lib.stride_tricks.sliding_window_view(load_sample_image("china.jpg"), (side, side, 3))[:, :, 0]
    top, left = (rng.integers(length, size=count) for length in patches.shape[:2])
    return patches[top, left].reshape(count, -1)[:, :columns] + rng.uniform(size=(count, columns))  # no ties


def _text(rng, count, columns, words=150):
    """Documents whose words follow Zipf's law."""
    from sklearn.feature_extraction.text import TfidfTransformer

    frequency = 1 / np.arange(10, columns + 10)
    chosen = rng.choice(columns, count * words, p=frequency / frequency.sum()).astype(np.int32)
    counts = sparse.csr_array(
        (np.ones(len(chosen)), (np.arange(len(chosen), dtype=np.int32) // words, chosen)), (count, columns)
    )
    return sparse.csr_array(TfidfTransformer().fit_transform(counts))


def parameters(metric, columns, options=()):
    """The metric argument and its parameters, with any given as an option such as p=3."""
    given = {name: float(value) for name, _, value in (option.partition("=") for option in options) if value}
    if metric == "mahalanobis":
        given["VI"] = np.linalg.inv(np.cov(records(metric, 4 * columns, columns, 2).T))
    if metric == "seuclidean":
        given["V"] = np.linspace(1, 2, columns)
    fitted = {"gower": nf.Gower, "mixed": nf.MixedEuclidean}.get(metric)
    return {"metric": fitted.fit(records(metric, 100, columns, 2)) if fitted else metric, **given}
