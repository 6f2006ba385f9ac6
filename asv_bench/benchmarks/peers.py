"""Other libraries' ways to a matrix and to the nearest rows. Each gets the threads that nearfield gets.

A name that ends in INEXACT takes distances from dot products, which cancel.
"""

import importlib
import importlib.util
import os

import numpy as np
from scipy import sparse
from scipy.cluster import vq
from scipy.spatial import KDTree, distance
from sklearn import cluster, metrics, neighbors
from threadpoolctl import threadpool_info

import nearfield as nf
from nearfield._runtime.options import thread_count

INEXACT = "*"
_MOST_CELLS = 500_000_000  # in a matrix that a peer may hold

# faiss's own OpenBLAS takes a recent CPU for an ancient one, and is then four times slower. Tell it what NumPy's found.
for _library in threadpool_info():
    if _library["internal_api"] == "openblas":
        os.environ.setdefault("OPENBLAS_CORETYPE", _library["architecture"])


def installed(module, **calls):
    """The calls by name, if the module is there. Each takes the module."""
    if not importlib.util.find_spec(module.partition(".")[0]):
        return {}
    loaded = importlib.import_module(module)
    return {name: lambda call=call: call(loaded) for name, call in calls.items()}


def _is_array(X, *dtypes):
    return isinstance(X, np.ndarray) and X.dtype in (dtypes or (np.float32, np.float64))


def unit_rows(X):
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def on_sphere(places):
    """Unit vectors, whose chords rank as the great circles do."""
    latitude, longitude = places.T
    return np.column_stack(
        [np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)]
    )


def usual_matrix(X, Y, metric, **params):
    """The name of the usual way to the matrix, and a call of it."""
    if isinstance(metric, nf.Gower):
        return "NumPy", lambda: np.array([np.nanmean(np.abs(row - Y) / metric.ranges, axis=1) for row in X])
    if isinstance(metric, nf.MixedEuclidean):
        means, variances = metric._means[:, 0], metric._scales**2
        return "SciPy", lambda: distance.cdist(*(np.where(Z == Z, Z, means) for Z in (X, Y)), "seuclidean", V=variances)
    if metric in ("haversine", "nan_euclidean") or sparse.issparse(X):
        return "scikit-learn", lambda: metrics.pairwise_distances(X, Y, metric)
    if metric.startswith("bit_"):
        bits = [np.unpackbits(each, axis=1).view(bool) for each in (X, Y)]
        return "SciPy", lambda: distance.cdist(*bits, metric[4:]) * (bits[0].shape[1] if "hamming" in metric else 1)
    if metric == "negative_dot":
        return "NumPy", lambda: -X @ Y.T
    if metric == "hamming_count":
        return "SciPy", lambda: distance.cdist(X, Y, "hamming") * X.shape[1]
    return "SciPy", lambda: distance.cdist(X, Y, metric, **params)


def from_matrix(X, Y, params, finish):
    name, matrix = usual_matrix(X, Y, **params)
    return {name: lambda: finish(matrix())} if X.shape[0] * Y.shape[0] <= _MOST_CELLS else {}


def matrices(X, Y, params):
    metric, peers = params["metric"], from_matrix(X, Y, params, np.asarray)
    if _is_array(X) and metric in ("euclidean", "sqeuclidean", "cosine"):
        settings = {"threads": thread_count(), "out_dtype": X.dtype.name}
        peers |= installed("simsimd", SimSIMD=lambda peer: peer.cdist(X, Y, metric, **settings))
        theirs = metric.replace("cosine", "angular")
        peers |= installed("numkong", **{"NumKong*": lambda peer: peer.cdist(X, Y, theirs, **settings)})
        peers["scikit-learn*"] = lambda: (
            metrics.pairwise_distances(X, Y, metric)
            if metric != "sqeuclidean"
            else metrics.euclidean_distances(X, Y, squared=True)
        )
    if _is_array(X) and metric == "cityblock":
        peers["scikit-learn"] = lambda: metrics.pairwise_distances(X, Y, metric, n_jobs=thread_count())
    if _is_array(X, np.float32) and metric == "euclidean":
        peers |= installed("faiss", **{"faiss*": lambda peer: np.sqrt(np.abs(peer.pairwise_distances(X, Y)))})
    if _is_array(X, bool) and metric == "jaccard":
        bits = np.packbits(X, axis=1), np.packbits(Y, axis=1)  # beforehand, which nearfield cannot
        peers |= installed(
            "numkong",
            NumKong=lambda peer: peer.jaccards_packed(bits[0], peer.hammings_pack(bits[1]), threads=thread_count()),
        )
    return peers


def sklearn_index(Y, metric):
    return neighbors.NearestNeighbors(metric=metric, n_jobs=thread_count()).fit(Y)


def _faiss_search(faiss, X, Y, metric, k):
    if metric == "cosine":  # the length of a record changes none of its ranks
        faiss.normalize_L2(Y := Y.copy())
    kind = {"euclidean": faiss.METRIC_L2, "cosine": faiss.METRIC_INNER_PRODUCT, "cityblock": faiss.METRIC_L1}[metric]
    return faiss.knn(X, Y, k, kind)[1][:, -1]


def kth_nearest(X, Y, metric, k):
    """Calls that give the index of each record's k-th nearest."""
    peers = {"scikit-learn": lambda: sklearn_index(Y, metric).kneighbors(X, k, return_distance=False)[:, -1]}
    if _is_array(X, np.float32) and metric in ("euclidean", "cosine", "cityblock"):
        peers |= installed("faiss", faiss=lambda peer: _faiss_search(peer, X, Y, metric, k))
    if metric != "euclidean" or sparse.issparse(X):
        return peers
    if X.shape[1] <= 8:
        peers["SciPy KDTree"] = lambda: KDTree(Y).query(X, [k], workers=thread_count())[1][:, 0]
        if _is_array(X):
            peers |= installed(
                "pykdtree.kdtree", pykdtree=lambda peer: peer.KDTree(Y).query(X, k)[1].reshape(-1, k)[:, -1]
            )
    if k == 1:
        model = cluster.KMeans(1, n_init=1).fit(Y)
        model.cluster_centers_ = np.ascontiguousarray(Y)
        peers["KMeans.predict"] = lambda: model.predict(X)
        if len(X) * len(Y) <= _MOST_CELLS:
            peers["SciPy vq"] = lambda: vq.vq(X, Y)[0]
    return peers
