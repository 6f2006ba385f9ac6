"""The arguments that scikit-learn and SciPy have, against their answers."""

import numpy as np
import pytest
import sklearn.cluster
import sklearn.metrics
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster import hierarchy

import nearfield as nf
from nearfield._metrics.registry import METRICS
from nearfield.cluster import DBSCAN, AgglomerativeClustering, KMeans, linkage

X = np.random.default_rng(0).normal(size=(200, 3))


@pytest.mark.parametrize("method", ["weighted", "centroid", "median"])
def test_the_other_linkages(method):
    expected = hierarchy.linkage(X, method)
    for given in (X, nf.pdist(X)):
        assert_allclose(linkage(given, method), expected)
    assert_allclose(linkage(X * 1e200, method)[:, 2], expected[:, 2] * 1e200)
    assert_allclose(linkage(X, method, optimal_ordering=True), hierarchy.linkage(X, method, optimal_ordering=True))
    assert_array_equal(linkage(np.zeros((4, 1)), method)[:, :2], [[0, 1], [2, 4], [3, 5]])


def test_rounding_does_not_decide_a_tie():
    assert linkage([[1, 0], [0, 2], [2, 0], [0, 0], [2, 3]], "centroid")[2, :2].tolist() == [1, 6]


def test_centroids_of_unit_rows():
    assert_allclose(
        linkage(X, "centroid", "cosine"), hierarchy.linkage(X / np.linalg.norm(X, axis=1)[:, None], "centroid")
    )


def test_dbscans_p_and_a_callable_init():
    settings = {"eps": 0.7, "metric": "minkowski", "p": 1, "algorithm": "ball_tree", "leaf_size": 3, "n_jobs": -1}
    assert_array_equal(*(kind(**settings).fit(X).core_sample_indices_ for kind in (DBSCAN, sklearn.cluster.DBSCAN)))
    drawn = KMeans(3, init=lambda X, count, random_state: X[:count], copy_x=False, algorithm="elkan").fit(X)
    assert_array_equal(drawn.labels_, KMeans(3, init=X[:3]).fit(X).labels_)
    with pytest.raises(ValueError, match="connectivity"):
        AgglomerativeClustering(connectivity=np.eye(200)).fit(X)


def test_a_silhouette_of_a_sample_and_of_a_sparse_matrix():
    labels, settings = X[:, 0] > 0, {"sample_size": 50, "random_state": 3}
    expected = sklearn.metrics.silhouette_score(X, labels, **settings)
    assert_allclose(nf.silhouette_score(X, labels, **settings), expected)
    assert_allclose(nf.silhouette_score(sparse.csr_array(nf.cdist(X, X)), labels, "precomputed", **settings), expected)
    with pytest.raises(ValueError, match="needs every distance"):
        nf.silhouette_score(nf.radius_neighbors(X, radius=1), labels, "precomputed")


def test_help_lists_the_metrics():
    assert all(repr(name) in nf.cdist.__doc__ for name in METRICS)
