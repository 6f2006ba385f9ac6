"""Filling the disk cache ahead of time."""

import contextlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from nearfield._api.centers import membership, nearest, nearest_two
from nearfield._api.index import Index
from nearfield._api.matrices import cdist, paired, pdist, similarity
from nearfield._api.neighbors import kneighbors, radius_neighbors
from nearfield._api.silhouette import silhouette_score
from nearfield._metrics.base import Purpose
from nearfield._metrics.binding import bind
from nearfield._metrics.learning import learn_metric
from nearfield._metrics.registry import METRICS, SIMILARITIES, kind_of, resolve
from nearfield._search.warming import compile_routes
from nearfield._types import Array

_WIDTHS = 3, 8, 32  # one for each kind of sketch


def precompile(metrics: Iterable[Any] | None = None, dtypes: Iterable[Any] = ("float64", "float32")) -> None:
    """Compile the kernels of the functions on dense arrays and frames now, and store them in the disk cache.

    For anything else, such as an estimator, sparse rows or column weights, run a small job of that kind once.

    Parameters
    ----------
    metrics : iterable of names or metric objects, optional
        Every built-in metric by default.
    dtypes : iterable of dtypes
        Those of the records.

    Examples
    --------
    >>> import nearfield as nf
    >>> nf.precompile(["euclidean"], ["float64"])
    """
    random = np.random.default_rng(0)
    dtypes = [dtypes] if isinstance(dtypes, str) else list(dtypes)
    for given in METRICS if metrics is None else [metrics] if isinstance(metrics, str) else metrics:
        name, is_packed = resolve(given).name, kind_of(given) == "bits"
        fixed = 2 if name == "haversine" else len(getattr(given, "VI", getattr(given, "ranges", ())))
        for dtype in [np.uint8] if is_packed else dtypes:
            for columns in [fixed] if fixed else _WIDTHS:
                many = _records(random, columns, dtype)
                metric, params = learn_metric(many, given, None, np.ones(len(many)))
                for X in (many[:40], np.asfortranarray(many[:40]), many[:300]):
                    with contextlib.suppress(ValueError):  # an undefined pair is found after its kernel has run
                        _run_all(X, metric, params)
                records, _, measure = bind((many,), ("X",), metric, params, Purpose.RANK)
                compile_routes(records, measure)
            if name.replace("correlation", "pearson") in SIMILARITIES:
                for rows in (many[:2], many[:2].repeat(30, axis=1)):  # a few wide pairs have their own kernel
                    similarity(rows, measure=name)  # type: ignore[arg-type]


def _records(random: np.random.Generator, columns: int, dtype: Any) -> Array:
    """Near a line, so that a tree turns them onto their axes."""
    cells = random.uniform(0.1, 0.2, size=(600, columns)) + random.uniform(0, 1.3, size=(600, 1))
    return (cells > 0.5 if np.dtype(dtype).kind == "b" else cells).astype(dtype)


def _run_all(X: Any, metric: Any, params: dict[str, Any]) -> None:
    for dtype in {np.dtype(np.float64), np.result_type(X, np.float32)}:
        cdist(X[:40], X, metric, dtype=dtype, **params)
        pdist(X[:40], metric, dtype=dtype, **params)
    paired(X, X, metric, **params)
    for function in (nearest, nearest_two):
        function(X, X, metric, **params)
        function(X, X[:40], metric, **params)
    for k in (1, 5):
        kneighbors(X, None, metric, k=k, **params)
    radius_neighbors(X, None, metric, radius=0, **params)
    Index(X, metric, **params).nearest(X[0])
    for q in (1, 2, 3):
        membership(X, X[:3], metric, q=q, **params)
    silhouette_score(X[:40], np.arange(40) % 2, metric, **params)
