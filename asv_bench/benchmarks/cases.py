"""The jobs that asv and the scoreboard both run. Shapes are records x others x columns."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.spatial import distance

import nearfield as nf
from nearfield._metrics.registry import METRICS


@dataclass
class Race:
    """One job, done by nearfield and by each peer. `answer` brings a result into a form that can be compared."""

    ours: Callable
    peers: dict[str, Callable]
    answer: Callable = np.asarray


def records(metric, count, columns, dtype, seed):
    values = np.random.default_rng(seed).normal(size=(count, columns)).astype(dtype)
    kind = METRICS[metric].data
    return values > 0.5 if kind == "boolean" else values.round() if kind == "labels" else values


def parameters(metric, columns):
    if metric == "mahalanobis":
        return {"VI": np.linalg.inv(np.cov(records(metric, 4 * columns, columns, float, 2).T))}
    return {}


def _scipy_matrix(X, Y, metric, params):
    if metric == "hamming_count":
        return distance.cdist(X, Y, "hamming") * X.shape[1]
    return distance.cdist(X, Y, metric, **params)


def _cdist(X, Y, metric, params):
    dtype = np.result_type(X, np.float32) if X.dtype.kind == "f" else None
    return Race(
        lambda: nf.cdist(X, Y, metric, dtype=dtype, **params), {"SciPy": lambda: _scipy_matrix(X, Y, metric, params)}
    )


def _pdist(X, Y, metric, params):
    return Race(lambda: nf.pdist(X, metric, **params), {"SciPy": lambda: distance.pdist(X, metric, **params)})


def _paired(X, Y, metric, params):
    return Race(lambda: nf.paired(X, Y), {"NumPy": lambda: np.sqrt(np.einsum("ij,ij->i", *[X - Y] * 2))})


def _similarity(X, Y, metric, params):
    return Race(lambda: nf.similarity(X, Y, metric), {"SciPy": lambda: 1 - distance.cdist(X, Y, metric)})


def _nearest(X, Y, metric, params):
    peers = {"SciPy": lambda: _scipy_matrix(X, Y, metric, params).argmin(axis=1)}
    return Race(lambda: nf.nearest(X, Y, metric, **params).index, peers)


def _nearest_two(X, Y, metric, params):
    peers = {"SciPy": lambda: _scipy_matrix(X, Y, metric, params).argpartition(1, axis=1)[:, 1]}
    return Race(lambda: nf.nearest_two(X, Y, metric, **params).second_index, peers)


def _membership(X, Y, metric, params):
    def with_scipy():
        weights = 1 / _scipy_matrix(X, Y, metric, params) ** 2
        weights /= weights.sum(axis=1, keepdims=True)
        return weights

    return Race(lambda: nf.membership(X, Y, metric, **params), {"SciPy": with_scipy})


FUNCTIONS = {
    "cdist": _cdist,
    "pdist": _pdist,
    "paired": _paired,
    "similarity": _similarity,
    "nearest": _nearest,
    "nearest_two": _nearest_two,
    "membership": _membership,
}


def race(case):
    """The race for a case written as "function metric shape [dtype]"."""
    function, metric, shape, *rest = case.split()
    count, other_count, columns = map(int, shape.split("x"))
    dtype = rest[0] if rest else "float64"
    X, Y = records(metric, count, columns, dtype, 0), records(metric, other_count, columns, dtype, 1)
    return FUNCTIONS[function](X, Y, metric, parameters(metric, columns))


def seconds(call, budget=0.3):
    """The lower quartile of the time per call, after a warm-up and a pause for other libraries' threads to rest."""
    time.sleep(0.05)
    call()
    start = time.perf_counter()
    call()
    once = time.perf_counter() - start
    number, samples = max(1, int(1e-3 / once)), [once]
    while time.perf_counter() - start < budget:
        begin = time.perf_counter()
        for _ in range(number):
            call()
        samples.append((time.perf_counter() - begin) / number)
    return float(np.quantile(samples, 0.25))


def _grid(function):
    shapes = [(min(200_000, 400_000_000 // (k * (d + 40))), k, d) for d in (3, 16, 64, 768) for k in (8, 100, 2000)]
    return [f"{function} euclidean {n}x{k}x{d}" for n, k, d in shapes]


GROUPS = {
    "cdist": _grid("cdist"),
    "pdist": [f"pdist euclidean {n}x{n}x{d}" for d in (3, 16, 64, 768) for n in (700, 2000)],
    "nearest": _grid("nearest"),
    "nearest_two": _grid("nearest_two"),
    "membership": _grid("membership"),
    "metrics": [f"cdist {metric} 1000x1000x64" for metric in METRICS],
    "float32": [f"{function} euclidean 20000x64x32 float32" for function in ("cdist", "nearest_two", "membership")],
    "other": [
        "cdist jaccard 2000x2000x1024",
        "similarity cosine 2000x2000x64",
        "paired euclidean 500000x500000x16",
        "cdist euclidean 1x1000000x16",
        "nearest_two euclidean 1x1000000x16",
    ],
    "one record": [f"{function} euclidean 1x8x16" for function in ("cdist", "nearest", "nearest_two", "membership")],
}
