"""Each clustering job, as nearfield does it and as its peers do. Y gives the number of clusters, or the start."""

import functools
import importlib.util
import warnings

import numpy as np
from scipy.cluster import hierarchy
from sklearn import cluster as sklearn_cluster
from sklearn.compose import make_column_transformer
from sklearn.metrics import pairwise_distances
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import nearfield as nf
from nearfield import cluster
from nearfield._runtime.options import thread_count
from nearfield.features import CentroidFeatures

from . import tables
from .peers import installed
from .races import Race
from .timing import Apart


def _faiss_kmeans(faiss, X, Y):
    model = faiss.Kmeans(X.shape[1], len(Y), niter=20, min_points_per_centroid=1, max_points_per_centroid=len(X))
    model.train(X, init_centroids=Y)
    return model.assign(X)[0].sum(dtype=np.float64)


def _cost(X, centers):
    return (nf.nearest(X, centers).distance.astype(float) ** 2).sum()


def kmeans(X, Y, params):
    settings = {"n_clusters": len(Y), "init": np.asarray(Y), "n_init": 1, "max_iter": 20, "tol": 0}
    peers = {"scikit-learn": lambda: sklearn_cluster.KMeans(**settings).fit(X).inertia_}
    if isinstance(X, np.ndarray):
        peers |= installed("sklearnex.cluster", intelex=lambda peer: peer.KMeans(**settings).fit(X).inertia_)
    if isinstance(X, np.ndarray) and X.dtype == np.float32:
        peers |= installed("faiss", faiss=lambda peer: _faiss_kmeans(peer, X, Y))
    # Each refills an empty cluster in its own way.
    race = Race(lambda: cluster.KMeans(**settings).fit(X).inertia_, peers, tolerance=0.05)
    if isinstance(X, np.ndarray) and X.dtype == np.float32 and len(Y) >= 256 and X.shape[1] >= 32:
        own = {"iters": 20, "hierarchical": False, "sampling_fraction": 1.0, "n_threads": thread_count()}
        race.approximate = installed("superkmeans", SuperKMeans=lambda peer: peer.SuperKMeans(*Y.shape, **own).train(X))
        race.grade = lambda centers, ours: f"objective {_cost(X, centers) / ours - 1:+.1%}"
    return race


def mixed_kmeans(X, Y, params):
    """On the flights: as many numbers as X has columns, and the first `text` of four columns of text."""
    text = ["carrier", "origin", "dest", "tailnum"][: int(params["text"])]
    frame = tables.flight_frame().drop(columns="year").dropna()[: len(X)]
    numbers = list(frame.select_dtypes("number"))[: X.shape[1]]
    frame, settings = frame[numbers + text], {"n_init": 1, "max_iter": 20, "tol": 0, "random_state": 0}
    coding = make_column_transformer((StandardScaler(), numbers), (OneHotEncoder(), text))
    peers = {
        "scikit-learn": lambda: sklearn_cluster.KMeans(len(Y), **settings).fit(coding.fit_transform(frame)).inertia_
    }
    return Race(lambda: cluster.KMeans(len(Y), metric="mixed", **settings).fit(frame).inertia_, peers, tolerance=0.05)


def seeding(X, Y, params):
    peers = {"scikit-learn": lambda: sklearn_cluster.kmeans_plusplus(X, len(Y), random_state=0)[0]}

    ours, cost = lambda: cluster.kmeans_plusplus(X, len(Y), random_state=0)[0], functools.partial(_cost, X)
    return Race(ours, peers, cost, tolerance=0.25)


def kmeans_predict(X, Y, params):
    ours, theirs = (kind.KMeans(len(Y), init=Y, n_init=1).fit(Y) for kind in (cluster, sklearn_cluster))
    return Race(lambda: ours.predict(X), {"scikit-learn": lambda: theirs.predict(X)})


def kmedoids(X, Y, params):
    peers = installed(
        "kmedoids", FasterPAM=lambda peer: peer.fasterpam(pairwise_distances(X), len(Y), random_state=0).loss
    )
    return Race(lambda: cluster.KMedoids(len(Y), n_init=1, random_state=0).fit(X).inertia_, peers, tolerance=0.01)


def _linkage(method, X, Y, params):
    """Answers are the heights, as ties may go either way. Quadratic peers race on small tables only."""
    peers = {"SciPy": lambda: hierarchy.linkage(X, method)[:, 2]} if len(X) <= 20_000 else {}
    if len(X) <= 50_000:
        peers |= installed(
            "fastcluster",
            fastcluster=lambda peer: (peer.linkage if method in ("average", "centroid") else peer.linkage_vector)(
                X, method
            )[:, 2],
        )
    if method == "single":
        peers |= installed("quitefastmst", quitefastmst=lambda peer: peer.mst_euclid(X)[0])
    return Race(lambda: cluster.linkage(X, method)[:, 2], peers)


single, average, ward, centroid = (
    functools.partial(_linkage, method) for method in ("single", "average", "ward", "centroid")
)


def divisive(X, Y, params):
    """No peer has DIANA, so the bar is the other way to a whole tree from all the distances."""
    ours = cluster.DivisiveClustering(len(Y))
    peers = {"SciPy": lambda: hierarchy.fcluster(hierarchy.linkage(X, "complete"), len(Y), "maxclust")}
    return Race(lambda: ours.fit(X).labels_, peers, lambda labels: len(set(labels)))


def birch(X, Y, params):
    settings = {"threshold": 0.95 * X.shape[1] ** 0.5, "n_clusters": len(Y)}
    peers = {"scikit-learn": lambda: sklearn_cluster.Birch(**settings).fit(X)}
    return Race(lambda: cluster.Birch(**settings).fit(X), peers, lambda model: len(model.subcluster_centers_))


def fuzzy(X, Y, params):
    warnings.filterwarnings("ignore", "The fit collapsed")  # as it does on unclustered data
    model = cluster.FuzzyCMeans(len(Y), m=2, max_iter=20, tol=0, random_state=0)
    peers = installed("skfuzzy", skfuzzy=lambda peer: peer.cmeans(X.T, len(Y), 2, error=0, maxiter=21, seed=0)[0])
    return Race(lambda: model.fit(X).cluster_centers_, peers, np.shape)


def _parallel_dbscan(X, eps):
    return importlib.import_module("dbscan").DBSCAN(X, eps, 10)[0]


def dbscan(X, Y, params):
    eps = params.get("eps") or 1.0001 * float(np.median(nf.kneighbors(X[:500], X, k=10).distance[:, -1]))
    settings, peers = {"eps": eps, "min_samples": 10}, {}
    if nf.radius_neighbors(X[:: len(X) // 100 + 1], X, radius=eps).nnz * len(X) < 5e9:  # it lists every pair
        peers["scikit-learn"] = lambda: sklearn_cluster.DBSCAN(n_jobs=thread_count(), **settings).fit(X).labels_
    if X.shape[1] > 16:
        peers |= installed("sklearnex.cluster", intelex=lambda peer: peer.DBSCAN(**settings).fit(X).labels_)
    race = Race(lambda: cluster.DBSCAN(**settings).fit(X).labels_, peers, lambda labels: labels < 0)
    if X.shape[1] <= 16 and importlib.util.find_spec("dbscan"):  # on the flights it differs from scikit-learn too
        race.approximate = {"dbscan": Apart(functools.partial(_parallel_dbscan, X, eps))}
        race.grade = lambda theirs, ours: f"{np.mean((theirs < 0) == (ours < 0)):.1%} agree"
    return race


def hdbscan(X, Y, params):
    """fast_hdbscan leaves the record itself out of `min_samples`. Ties may go either way, so answers are compared by
    their share of noise."""
    peers = installed("fast_hdbscan", fast_hdbscan=lambda peer: peer.HDBSCAN(min_cluster_size=10, min_samples=9).fit(X))
    if len(X) <= 20_000:
        peers["scikit-learn"] = lambda: sklearn_cluster.HDBSCAN(10, n_jobs=thread_count(), copy=True).fit(X)
    return Race(lambda: cluster.HDBSCAN(10).fit(X), peers, lambda model: np.mean(model.labels_ < 0), 0.02)


def features(X, Y, params):
    scaler = StandardScaler().fit(Y)
    centers = scaler.transform(Y)
    model, apart = sklearn_cluster.KMeans(len(Y), init=centers, n_init=1).fit(centers), nf.cdist(centers, centers)
    np.fill_diagonal(apart, np.nan)

    def with_scikit_learn():
        distances = model.transform(scaler.transform(X))
        labels, (first, second) = distances.argmin(axis=1), np.partition(distances, 1, axis=1)[:, :2].T
        squares = distances**2
        weights = 1 / squares
        weights /= weights.sum(axis=1, keepdims=True)
        boundary = np.fmin.reduce((squares - first[:, None] ** 2) / (2 * apart[labels]), axis=1)
        return np.column_stack([np.eye(len(Y))[labels], first, second, second - first, distances, weights, boundary])

    ours = CentroidFeatures(centers=Y, features="all").fit(Y)
    return Race(lambda: ours.transform(X), {"scikit-learn": with_scikit_learn})
