"""Each job, as nearfield does it and as its peers do."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field

import numba
import numpy as np
from scipy import sparse
from scipy.spatial import KDTree, distance
from sklearn import metrics

import nearfield as nf
from nearfield import jit
from nearfield._runtime.options import thread_count

from .peers import from_matrix, installed, kth_nearest, matrices, sklearn_index


@dataclass
class Race:
    ours: Callable
    peers: dict[str, Callable]
    answer: Callable = np.asarray
    """Brings a result into a form that can be compared."""
    tolerance: float = 1e-4
    slack: np.ndarray | float = 0
    """An absolute tolerance for each cell of the answer."""
    references: dict[str, Callable] = field(default_factory=dict)
    """Timed, but with no answer to compare."""
    work: tuple | None = None
    """The multiply-adds, their dtype, and the bytes read and written."""
    approximate: dict[str, Callable] = field(default_factory=dict)
    """Peers whose answers need not agree. They count as peers all the same."""
    grade: Callable | None = None
    """`grade(their result, our result)` says how good theirs is."""


def _work(X, Y, params, cells, indices=0):
    """For a result of so many cells and indices a record."""
    if (
        params["metric"] not in ("euclidean", "cosine")
        or sparse.issparse(X)
        or (X.shape[1] <= 12 and indices and len(Y) > 200)
    ):
        return None  # there is no plain count of the arithmetic, or a tree may skip most of it
    X, Y = np.asarray(X), np.asarray(Y)
    return X.size * len(Y), X.dtype, X.nbytes + Y.nbytes, len(X) * (cells * X.itemsize + 8 * indices)


def cdist(X, Y, params):
    dtype = np.float32 if np.asarray(X[:1]).dtype == np.float32 else None
    race = Race(lambda: nf.cdist(X, Y, dtype=dtype, **params), matrices(X, Y, params), work=_work(X, Y, params, len(Y)))
    if params["metric"] == "euclidean" and X.shape[1] >= 128 and isinstance(X, np.ndarray):
        race.references["X @ Y.T*"] = lambda: X @ Y.T
    return race


def pdist(X, Y, params):
    return Race(lambda: nf.pdist(X, **params), {"SciPy": lambda: distance.pdist(X, **params)})


def paired(X, Y, params):
    return Race(lambda: nf.paired(X, Y), {"NumPy": lambda: np.sqrt(np.einsum("ij,ij->i", *[X - Y] * 2))})


def similarity(X, Y, params):
    return Race(lambda: nf.similarity(X, Y, params["metric"]), from_matrix(X, Y, params, lambda matrix: 1 - matrix))


def by_distance(X, Y, metric):
    """A race's answer, tolerance and slack. Ties may go either way, so rows are compared by their squared distance, to
    within a dot product's rounding."""
    cells, others = (each if sparse.issparse(each) else np.asarray(each) for each in (X, Y))

    def answer(index):
        return nf.paired(cells, others[index], metric) ** (2 if metric == "euclidean" else 1)

    sizes = (cells * cells).sum(axis=1) if metric == "euclidean" else 1
    return answer, Race.tolerance, 32 * np.finfo(np.result_type(cells.dtype, np.float32)).eps * sizes


def _search(X, Y, params, k, ours):
    peers, metric = kth_nearest(X, Y, params["metric"], k), params["metric"]
    if k <= 2:
        peers |= from_matrix(X, Y, params, lambda d: d.argmin(axis=1) if k == 1 else d.argpartition(1, axis=1)[:, 1])
    if sparse.issparse(X) and not sparse.issparse(Y):
        return Race(ours, peers)
    return Race(ours, peers, *by_distance(X, Y, metric), work=_work(X, Y, params, k, k))


def nearest(X, Y, params):
    return _search(X, Y, params, 1, lambda: nf.nearest(X, Y, **params).index)


def nearest_two(X, Y, params):
    return _search(X, Y, params, 2, lambda: nf.nearest_two(X, Y, **params).second_index)


def kneighbors(X, Y, params):
    k = int(params.pop("k", 10))
    return _search(X, Y, params, k, lambda: nf.kneighbors(X, Y, k=k, **params).index[:, -1])


def panorama(faiss, Y):
    columns = Y.shape[1]
    index = faiss.IndexPreTransform(faiss.PCAMatrix(columns, columns), faiss.IndexFlatL2Panorama(columns, 8, 512))
    index.train(Y[:: len(Y) // 20_000 + 1])
    index.add(Y)
    return index


def graph(X, Y, params):
    """Each record's nearest in its own table, itself first. Peers that measure every pair race on small ones only."""
    k, metric = int(params.pop("k", 15)) + 1, params["metric"]
    peers = kth_nearest(X, X, metric, k) if len(X) <= 60_000 or X.shape[1] <= 8 else {}
    if metric == "euclidean" and X.shape[1] <= 16:
        peers |= installed("pykdtree.kdtree", pykdtree=lambda peer: peer.KDTree(X).query(X, k)[1][:, -1])
    if metric == "euclidean" and X.dtype == np.float32 and X.shape[1] > 16 and len(X) <= 60_000:
        peers |= installed("faiss", Panorama=lambda peer: panorama(peer, X).search(X, k)[1][:, -1])
    search = functools.partial(nf.kneighbors, X, k=k, include_self=True, **params)
    race = Race(lambda: search().index[:, -1], peers, *by_distance(X, X, metric))

    def recall(index, last):
        reach = nf.paired(X, X[last], metric)
        return f"recall {np.mean([nf.paired(X, X[column], metric) <= reach for column in index.T[1:]]):.1%}"

    settings = {"metric": metric, "n_neighbors": k, "n_jobs": thread_count(), "random_state": 0}
    race.approximate = installed(
        "pynndescent", PyNNDescent=lambda peer: peer.NNDescent(X, **settings).neighbor_graph[0]
    )
    race.grade = recall
    return race


def membership(X, Y, params):
    q = params.pop("q", 2)

    def weigh(matrix):
        weights = 1 / matrix**q
        weights /= weights.sum(axis=1, keepdims=True)
        return weights

    return Race(
        lambda: nf.membership(X, Y, q=q, **params), from_matrix(X, Y, params, weigh), work=_work(X, Y, params, len(Y))
    )


def _faiss_radius(faiss, X, Y, radius):
    index = faiss.IndexFlatL2(X.shape[1])
    index.add(Y)
    return np.diff(index.range_search(X, radius**2)[0])


def radius_neighbors(X, Y, params):
    metric, radius = (
        params["metric"],
        1.0001 * float(np.median(nf.kneighbors(X[:200], Y, k=20, **params).distance[:, -1])),
    )
    peers = {
        "scikit-learn": lambda: np.diff(sklearn_index(Y, metric).radius_neighbors_graph(X, radius, "distance").indptr)
    }
    if metric == "euclidean" and np.asarray(X).dtype == np.float32 and X.shape[1] > 8 and isinstance(X, np.ndarray):
        peers |= installed("faiss", faiss=lambda peer: _faiss_radius(peer, X, Y, radius))
    if metric == "euclidean" and X.shape[1] <= 8:
        peers["SciPy KDTree"] = lambda: list(map(len, KDTree(Y).query_ball_point(X, radius, workers=thread_count())))
    return Race(lambda: np.diff(nf.radius_neighbors(X, Y, radius=radius, **params).indptr), peers, tolerance=0.05)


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
    return Race(lambda: nf.cdist(X, Y, _plain_loop), from_matrix(X, Y, params, lambda matrix: matrix))


@numba.njit
def _inline_search(X, Y):
    return np.array([jit.nearest_two(x, Y, jit.euclidean).second_index for x in X])


@numba.njit
def _plain_search(X, Y):
    return np.array([jit.nearest_two(x, Y, _plain_loop).second_index for x in X])


def jit_nearest_two(X, Y, params):
    return Race(lambda: _inline_search(X, Y), {"plain Numba loop": lambda: _plain_search(X, Y)})


def _over_pairs(function):
    @numba.njit
    def total(X, Y):
        result = 0.0
        for i in range(len(X)):
            for j in range(len(Y)):
                result += function(X[i], Y[j])
        return result

    return total


def jit_pairs(X, Y, params):
    ours, plain = _over_pairs(jit.euclidean), _over_pairs(_plain_loop)
    return Race(lambda: ours(X, Y), {"plain Numba loop": lambda: plain(X, Y)})
