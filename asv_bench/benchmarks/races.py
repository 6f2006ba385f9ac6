"""Each job, as nearfield does it and as its peers do."""

import importlib.util
from collections.abc import Callable
from dataclasses import dataclass

import numba
import numpy as np
from scipy import sparse
from scipy.spatial import KDTree, distance
from sklearn import metrics, neighbors

import nearfield as nf
from nearfield import jit


@dataclass
class Race:
    """`answer` brings a result into a form that can be compared."""

    ours: Callable
    peers: dict[str, Callable]
    answer: Callable = np.asarray
    tolerance: float = 1e-4


def installed(**makers):
    """The peers whose modules are there. Each maker takes its module, and returns the call to time."""
    return {
        name: make(importlib.import_module(name)) for name, make in makers.items() if importlib.util.find_spec(name)
    }


def _gower_in_numpy(X, Y, ranges):
    return np.array([np.nanmean(np.abs(row - Y) / ranges, axis=1) for row in X])


def peer_matrix(X, Y, metric, **params):
    """The name of the usual way to the matrix, and a call of it."""
    if isinstance(metric, nf.Gower):
        return "NumPy", lambda: _gower_in_numpy(X, Y, metric.ranges)
    if metric in ("haversine", "nan_euclidean") or sparse.issparse(X):
        return "scikit-learn", lambda: metrics.pairwise_distances(X, Y, metric)
    if metric == "hamming_count":
        return "SciPy", lambda: distance.cdist(X, Y, "hamming") * X.shape[1]
    return "SciPy", lambda: distance.cdist(X, Y, metric, **params)


def _then(X, Y, params, finish):
    name, matrix = peer_matrix(X, Y, **params)
    return {name: lambda: finish(matrix())}


def cdist(X, Y, params):
    dtype = np.float32 if getattr(X, "dtype", None) == np.float32 else None
    return Race(lambda: nf.cdist(X, Y, dtype=dtype, **params), _then(X, Y, params, lambda matrix: matrix))


def pdist(X, Y, params):
    return Race(lambda: nf.pdist(X, **params), {"SciPy": lambda: distance.pdist(X, **params)})


def paired(X, Y, params):
    return Race(lambda: nf.paired(X, Y), {"NumPy": lambda: np.sqrt(np.einsum("ij,ij->i", *[X - Y] * 2))})


def similarity(X, Y, params):
    return Race(lambda: nf.similarity(X, Y, params["metric"]), _then(X, Y, params, lambda matrix: 1 - matrix))


def nearest(X, Y, params):
    peers = _then(X, Y, params, lambda matrix: matrix.argmin(axis=1))
    return Race(lambda: nf.nearest(X, Y, **params).index, peers)


def nearest_two(X, Y, params):
    peers = _then(X, Y, params, lambda matrix: matrix.argpartition(1, axis=1)[:, 1])
    return Race(lambda: nf.nearest_two(X, Y, **params).second_index, peers)


def membership(X, Y, params):
    def weigh(matrix):
        weights = 1 / matrix**2
        weights /= weights.sum(axis=1, keepdims=True)
        return weights

    return Race(lambda: nf.membership(X, Y, **params), _then(X, Y, params, weigh))


def _sklearn_index(Y, params):
    return neighbors.NearestNeighbors(metric=params["metric"], n_jobs=-1).fit(Y)


def kneighbors(X, Y, params):
    k = int(params.pop("k", 10))
    peers = {"scikit-learn": lambda: _sklearn_index(Y, params).kneighbors(X, k)[0]}
    if X.shape[1] <= 16 and params["metric"] == "euclidean":
        peers["SciPy KDTree"] = lambda: KDTree(Y).query(X, k, workers=-1)[0]
    return Race(lambda: nf.kneighbors(X, Y, k=k, **params).distance, peers)


def radius_neighbors(X, Y, params):
    radius = float(np.median(nf.kneighbors(X[:200], Y, k=20, **params).distance[:, -1]))
    peers = {"scikit-learn": lambda: _sklearn_index(Y, params).radius_neighbors_graph(X, radius, "distance")}
    return Race(lambda: nf.radius_neighbors(X, Y, radius=radius, **params), peers, lambda graph: np.diff(graph.indptr))


def silhouette(X, Y, params):
    labels = nf.nearest(X, Y).index
    peers = {"scikit-learn": lambda: metrics.silhouette_samples(X, labels, **params)}
    return Race(lambda: nf.silhouette_samples(X, labels, **params), peers)


LINES = {
    "euclidean": nf.elementwise_metric(lambda x, y: (x - y) ** 2, finish=np.sqrt),
    "cityblock": nf.elementwise_metric(lambda x, y: abs(x - y)),
    "chebyshev": nf.elementwise_metric(lambda x, y: abs(x - y), combine="max"),
    "canberra": nf.elementwise_metric(lambda x, y: abs(x - y) / (abs(x) + abs(y)) if x or y else 0),
}


def elementwise(X, Y, params):
    line = LINES[params["metric"]]
    return Race(lambda: nf.nearest(X, Y, line).distance, {"built in": lambda: nf.nearest(X, Y, **params).distance})


@numba.njit
def _plain_loop(u, v):
    total = 0.0
    for k in range(len(u)):
        total += (u[k] - v[k]) ** 2
    return np.sqrt(total)


def njit_function(X, Y, params):
    return Race(lambda: nf.cdist(X, Y, _plain_loop), _then(X, Y, params, lambda matrix: matrix))


@numba.njit
def _inline_search(X, Y):
    return np.array([jit.nearest_two(x, Y, jit.euclidean).second_index for x in X])


@numba.njit
def _plain_search(X, Y):
    return np.array([jit.nearest_two(x, Y, _plain_loop).second_index for x in X])


def jit_nearest_two(X, Y, params):
    return Race(lambda: _inline_search(X, Y), {"plain Numba loop": lambda: _plain_search(X, Y)})
