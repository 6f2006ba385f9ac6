"""Each clustering job, as nearfield does it and as its peers do. Y gives the number of clusters, or the start."""

import functools
import warnings

import numpy as np
from scipy.cluster import hierarchy
from sklearn import cluster as sklearn_cluster
from sklearn.metrics import pairwise_distances
from sklearn.preprocessing import StandardScaler

import nearfield as nf
from nearfield import cluster
from nearfield._runtime.options import thread_count
from nearfield.features import CentroidFeatures

from .peers import installed
from .races import Race


def _faiss_kmeans(faiss, X, Y):
    model = faiss.Kmeans(X.shape[1], len(Y), niter=20, min_points_per_centroid=1, max_points_per_centroid=len(X))
    model.train(X, init_centroids=Y)
    return model.assign(X)[0].sum(dtype=np.float64)


def kmeans(X, Y, params):
    settings = {"n_clusters": len(Y), "init": np.asarray(Y), "n_init": 1, "max_iter": 20, "tol": 0}
    peers = {"scikit-learn": lambda: sklearn_cluster.KMeans(**settings).fit(X).inertia_}
    if isinstance(X, np.ndarray):
        peers |= installed("sklearnex.cluster", intelex=lambda peer: peer.KMeans(**settings).fit(X).inertia_)
    if isinstance(X, np.ndarray) and X.dtype == np.float32:
        peers |= installed("faiss", faiss=lambda peer: _faiss_kmeans(peer, X, Y))
    # Each refills an empty cluster in its own way.
    return Race(lambda: cluster.KMeans(**settings).fit(X).inertia_, peers, tolerance=0.05)


def seeding(X, Y, params):
    peers = {"scikit-learn": lambda: sklearn_cluster.kmeans_plusplus(X, len(Y), random_state=0)[0]}

    def cost(centers):
        return (nf.nearest(X, centers).distance.astype(float) ** 2).sum()

    return Race(lambda: cluster.kmeans_plusplus(X, len(Y), random_state=0)[0], peers, cost, tolerance=0.25)


def kmeans_predict(X, Y, params):
    ours, theirs = (kind.KMeans(len(Y), init=Y, n_init=1).fit(Y) for kind in (cluster, sklearn_cluster))
    return Race(lambda: ours.predict(X), {"scikit-learn": lambda: theirs.predict(X)})


def kmedoids(X, Y, params):
    peers = installed(
        "kmedoids", FasterPAM=lambda peer: peer.fasterpam(pairwise_distances(X), len(Y), random_state=0).loss
    )
    return Race(lambda: cluster.KMedoids(len(Y), random_state=0).fit(X).inertia_, peers, tolerance=0.01)


def _linkage(method, X, Y, params):
    peers = {"SciPy": lambda: hierarchy.linkage(X, method)} | installed(
        "fastcluster",
        fastcluster=lambda peer: (peer.linkage if method == "average" else peer.linkage_vector)(X, method),
    )
    return Race(lambda: cluster.linkage(X, method), peers)


single, average, ward = (functools.partial(_linkage, method) for method in ("single", "average", "ward"))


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


def dbscan(X, Y, params):
    eps = 1.0001 * float(np.median(nf.kneighbors(X[:500], X, k=10).distance[:, -1]))
    peers = {"scikit-learn": lambda: sklearn_cluster.DBSCAN(eps, min_samples=10, n_jobs=thread_count()).fit(X)}
    peers |= (
        installed("sklearnex.cluster", intelex=lambda peer: peer.DBSCAN(eps, min_samples=10).fit(X))
        if X.shape[1] > 8
        else {}
    )
    return Race(lambda: cluster.DBSCAN(eps, min_samples=10).fit(X), peers, lambda model: model.labels_ < 0)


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
