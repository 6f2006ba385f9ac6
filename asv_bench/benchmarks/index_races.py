"""Searches of a table that each library has prepared beforehand, and that preparation."""

import numpy as np
from scipy.spatial import cKDTree

import nearfield as nf
from nearfield._runtime.options import thread_count

from .peers import installed, on_sphere, unit_rows
from .races import Race, by_distance, panorama


def _tree_points(rows, metric):
    return on_sphere(rows) if metric == "haversine" else unit_rows(rows) if metric == "cosine" else rows


def _has_tree(Y, metric):
    return metric in ("euclidean", "haversine", "cosine") and Y.shape[1] <= 16


def _faiss_index(faiss, Y, metric):
    if metric == "bit_hamming":
        flat = faiss.IndexBinaryFlat(8 * Y.shape[1])
    else:
        flat = (faiss.IndexFlatL2 if metric == "euclidean" else faiss.IndexFlatIP)(Y.shape[1])
    flat.add(unit_rows(Y) if metric == "cosine" else Y)
    return flat


def _by_products(X, Y, metric, k):
    rows = unit_rows(Y) if metric == "cosine" else Y
    halves = (rows * rows).sum(axis=1) / 2 if metric == "euclidean" else None

    def search():
        scores = X @ rows.T if halves is None else X @ rows.T - halves
        return scores.argpartition(-k)[:, -k]

    return search


def index(X, Y, params):
    k, metric, peers = int(params.pop("k", 10)), params["metric"], {}
    if _has_tree(Y, metric):  # the records are converted beforehand too, which ours are not
        tree, points = cKDTree(_tree_points(Y, metric)), _tree_points(X, metric)
        for workers in {1, thread_count()}:
            peers["cKDTree" if workers == 1 else "cKDTree on all cores"] = lambda workers=workers: tree.query(
                points, k, workers=workers
            )[1][:, -1]
        for name, build in installed("pykdtree.kdtree", pykdtree=lambda peer: peer.KDTree(tree.data)).items():
            peers[name] = lambda built=build(), own=points.astype(float): built.query(own, k)[1][:, -1]  # noqa: B008
    elif metric != "bit_hamming" and len(X) * len(Y) < 1e8:
        peers["NumPy"] = _by_products(X, Y, metric, k)
    if Y.dtype != np.float64 and metric != "haversine":
        for name, build in installed("faiss", faiss=lambda peer: _faiss_index(peer, Y, metric)).items():
            peers[name] = lambda flat=build(): flat.search(X, k)[1][:, -1]  # noqa: B008
    if Y.dtype == np.float32 and metric == "euclidean" and Y.shape[1] > 16:
        for name, build in installed("faiss", Panorama=lambda peer: panorama(peer, Y)).items():
            peers[name] = lambda built=build(): built.search(X, k)[1][:, -1]  # noqa: B008
    ours = nf.Index(Y, **params)
    return Race(lambda: ours.kneighbors(X, k=k).index[:, -1], peers, *by_distance(X, Y, metric))


def build(X, Y, params):
    """Where no tree serves, the bar is five copies of the rows."""
    metric = params["metric"]
    peers = {"cKDTree": lambda: cKDTree(_tree_points(Y, metric)).n} if _has_tree(Y, metric) else {}
    return Race(lambda: len(nf.Index(Y, **params)), peers or {"5 passes": lambda: min(len(Y.copy()) for _ in range(5))})
