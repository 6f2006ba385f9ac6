"""Each clustering job, as nearfield does it and as its peers do. Y gives the number of clusters, or the start."""

import functools

import numpy as np
from scipy.cluster import hierarchy
from sklearn import cluster as sklearn_cluster
from sklearn.metrics import pairwise_distances
from sklearn.preprocessing import StandardScaler

import nearfield as nf
from nearfield import cluster
from nearfield.features import CentroidFeatures

from .races import Race, installed


def kmeans(X, Y, params):
    settings = {"n_clusters": len(Y), "init": Y, "n_init": 1, "max_iter": 20, "tol": 0}
    peers = {"scikit-learn": lambda: sklearn_cluster.KMeans(**settings).fit(X)}
    return Race(lambda: cluster.KMeans(**settings).fit(X), peers, lambda model: model.inertia_, tolerance=0.01)


def seeding(X, Y, params):
    """Ours has no call for k-means++ alone, so its time includes one iteration."""
    model = cluster.KMeans(len(Y), n_init=1, max_iter=1, tol=0, random_state=0)
    peers = {"scikit-learn": lambda: sklearn_cluster.kmeans_plusplus(X, len(Y), random_state=0)[0]}
    return Race(lambda: model.fit(X).cluster_centers_, peers, np.shape)


def kmeans_predict(X, Y, params):
    ours, theirs = (kind.KMeans(len(Y), init=Y, n_init=1).fit(Y) for kind in (cluster, sklearn_cluster))
    return Race(lambda: ours.predict(X), {"scikit-learn": lambda: theirs.predict(X)})


def kmedoids(X, Y, params):
    peers = installed(kmedoids=lambda peer: lambda: peer.fasterpam(pairwise_distances(X), len(Y), random_state=0).loss)
    return Race(lambda: cluster.KMedoids(len(Y), random_state=0).fit(X).inertia_, peers, tolerance=0.01)


def _linkage(method, X, Y, params):
    peers = {"SciPy": lambda: hierarchy.linkage(X, method)} | installed(
        fastcluster=lambda peer: lambda: (peer.linkage if method == "average" else peer.linkage_vector)(X, method)
    )
    return Race(lambda: cluster.linkage(X, method), peers)


single, average, ward = (functools.partial(_linkage, method) for method in ("single", "average", "ward"))


def birch(X, Y, params):
    settings = {"threshold": 0.95 * X.shape[1] ** 0.5, "n_clusters": len(Y)}
    peers = {"scikit-learn": lambda: sklearn_cluster.Birch(**settings).fit(X)}
    return Race(lambda: cluster.Birch(**settings).fit(X), peers, lambda model: len(model.subcluster_centers_))


def fuzzy(X, Y, params):
    model = cluster.FuzzyCMeans(len(Y), m=2, max_iter=20, tol=0, random_state=0)
    peers = installed(skfuzzy=lambda peer: lambda: peer.cmeans(X.T, len(Y), 2, error=0, maxiter=21, seed=0)[0])
    return Race(lambda: model.fit(X).cluster_centers_, peers, np.shape)


def dbscan(X, Y, params):
    eps = float(np.median(nf.kneighbors(X[:500], X, k=10).distance[:, -1]))
    peers = {"scikit-learn": lambda: sklearn_cluster.DBSCAN(eps, min_samples=10, n_jobs=-1).fit(X)}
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
