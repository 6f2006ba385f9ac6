"""HDBSCAN against scikit-learn's, and against a spanning tree of the full matrix."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from sklearn import cluster as theirs
from sklearn.cluster._hdbscan._tree import HIERARCHY_dtype, tree_to_labels
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

import nearfield as nf
from nearfield import plot
from nearfield.cluster import HDBSCAN

X, TRUTH = make_blobs([300, 200, 60, 40], cluster_std=[0.3, 1.5, 0.2, 0.8], random_state=1)
SETTINGS = [
    {},
    {"min_cluster_size": 25, "min_samples": 3},
    {"min_cluster_size": 10, "min_samples": 40},
    {"cluster_selection_method": "leaf"},
    {"max_cluster_size": 100},
    {"allow_single_cluster": True, "min_cluster_size": 400, "min_samples": 5},
    {"min_cluster_size": 400, "min_samples": 5},
    {"alpha": 1.7},
]


def assert_same_clusters(labels, expected):
    assert_array_equal(labels < 0, expected < 0)
    assert adjusted_rand_score(labels, expected) == 1


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_scikit_learns_results(settings):
    # With one sample the heights do not tie, so the two trees are one.
    model, expected = (kind(copy=True, **settings | {"min_samples": 1}).fit(X) for kind in (HDBSCAN, theirs.HDBSCAN))
    assert_same_clusters(model.labels_, expected.labels_)
    assert_allclose(model.probabilities_, expected.probabilities_)
    model, expected = (kind(copy=True, **settings).fit(X) for kind in (HDBSCAN, theirs.HDBSCAN))
    assert_allclose(model.linkage_matrix_[:, 2], expected._single_linkage_tree_["value"])
    assert_same_clusters(model.dbscan_clustering(0.4), expected.dbscan_clustering(0.4))
    labels, probabilities = tree_to_labels(
        np.array(list(map(tuple, model.linkage_matrix_)), HIERARCHY_dtype),
        *(model.min_cluster_size, model.cluster_selection_method, model.allow_single_cluster),
        *(model.cluster_selection_epsilon, model.max_cluster_size),
    )
    assert_same_clusters(model.labels_, labels)
    assert_allclose(model.probabilities_, probabilities)
    assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize(("method", "epsilon"), [("eom", 0.9), ("leaf", 0.2), ("leaf", 0.5)])
def test_clusters_within_epsilon_stay_together(method, epsilon):
    apart, model = (
        HDBSCAN(cluster_selection_method=method, cluster_selection_epsilon=each).fit(X) for each in (0, epsilon)
    )
    firm, groups = apart.probabilities_ == 1, hierarchy.fcluster(apart.linkage_matrix_, epsilon, "distance")
    one_each = np.flatnonzero(firm)[np.unique(apart.labels_[firm], return_index=True)[1]]
    assert_same_clusters(model.labels_[one_each], groups[one_each])
    assert method == "eom" or model.labels_.max() < apart.labels_.max()
    assert not HDBSCAN(allow_single_cluster=True, cluster_selection_epsilon=99).fit(X).labels_.any()


FRAME = pd.DataFrame(X, columns=["a", "b"]).assign(
    kind=np.array(list("uvuw"))[TRUTH], b=lambda f: f.b.mask(f.index % 9 == 0)
)
KINDS = {
    "places": (X / 20, "haversine"),
    "mixed": (FRAME, nf.Gower.fit(FRAME)),
    "ties": (X.round().astype("f4"), "cityblock"),
    "sparse": (sparse.csr_array(X), "cosine"),
    "a function": (X[:80], lambda u, v: abs(u - v).max()),
}


@pytest.mark.parametrize(("table", "metric"), KINDS.values(), ids=KINDS)
def test_the_tree_of_any_metric_on_any_route(table, metric, request):
    matrix = nf.cdist(table, table, metric)
    cores = np.sort(matrix)[:, 4]
    expected = hierarchy.linkage(squareform(np.maximum(matrix, np.maximum.outer(cores, cores)), checks=False))
    model = HDBSCAN(metric=metric, store_centers="both", n_jobs=1).fit(table)
    assert_allclose(hierarchy.cophenet(model.linkage_matrix_), hierarchy.cophenet(expected))
    assert_array_equal(HDBSCAN(metric="precomputed").fit(matrix).labels_, model.labels_)
    assert len(model.centroids_) == len(model.medoids_) == model.labels_.max() + 1


def test_ties_depend_on_neither_the_route_nor_the_threads(forced_tree, monkeypatch):
    grid = np.random.default_rng(0).normal(size=(3000, 2)).round(1)
    with nf.set_options(threads=3):
        trees = [HDBSCAN(min_samples=samples).fit(grid).linkage_matrix_ for samples in (1, 5, 50)]
    assert "Foreign" in forced_tree
    monkeypatch.undo()
    for samples, tree in zip((1, 5, 50), trees, strict=True):
        model = HDBSCAN(min_samples=samples, metric="precomputed", n_jobs=1)
        assert_array_equal(model.fit(nf.cdist(grid, grid)).linkage_matrix_, tree)


def test_centres():
    model, expected = (kind(20, 1, store_centers="both", copy=True).fit(X) for kind in (HDBSCAN, theirs.HDBSCAN))
    order = expected.labels_[np.unique(model.labels_, return_index=True)[1][1:]]
    assert_allclose(model.centroids_, expected.centroids_[order])
    assert_array_equal(model.medoids_, expected.medoids_[order])
    assert not hasattr(model.set_params(store_centers=None).fit(X), "medoids_")
    assert HDBSCAN(400, 5, store_centers="both").fit(X).medoids_.shape == (0, 2)


def test_new_records_join_a_cluster_or_are_noise():
    cells = X.copy()
    model = pickle.loads(pickle.dumps(HDBSCAN(30).fit(cells)))
    firm = model.probabilities_ > 0.5
    assert_array_equal(model.predict(X[firm] + 1e-3), model.labels_[firm])
    assert model.predict([[100, 100]]) == -1
    ready = HDBSCAN(30, metric="precomputed").fit(nf.cdist(X, X))
    assert_array_equal(ready.predict(nf.cdist(X + 0.7, X)), model.predict(X + 0.7))


def test_a_graph_may_be_in_pieces_and_hold_one_direction():
    graph = nf.radius_neighbors(X, radius=1.0)
    dense = np.where((matrix := nf.cdist(X, X)) <= 1, matrix, np.inf)
    model = HDBSCAN(20, metric="precomputed").fit(sparse.triu(graph, format="csr"))
    assert_array_equal(HDBSCAN(20, metric="precomputed").fit(dense).labels_, model.labels_)
    assert adjusted_rand_score(model.labels_[TRUTH != 1], TRUTH[TRUTH != 1]) > 0.9
    assert np.isinf(model.linkage_matrix_[-1, 2])
    assert np.isfinite(plot.dendrogram(model).get_ylim()).all()


def test_equal_records():
    model = HDBSCAN().fit(np.repeat([[0.0], [1], [5]], 20, axis=0))
    assert_array_equal(model.labels_, np.repeat([0, 1, 2], 20))
    assert (model.probabilities_ == 1).all()
    assert (HDBSCAN(allow_single_cluster=True).fit(np.zeros((20, 2))).labels_ == 0).all()


@pytest.mark.parametrize(
    ("settings", "cells", "words"),
    [
        ({"min_cluster_size": 1}, X, "at least 2"),
        ({"min_samples": 601}, X, "at most the number"),
        ({"store_centers": "all"}, X, "'centroid', 'medoid'"),
        ({"metric": lambda u, v: max(u[0] - v[0], 0)}, X, "symmetric"),
        ({}, np.vstack([X, [np.nan, 0]]), "row 600 of X has a missing"),
    ],
)
def test_refusal(settings, cells, words):
    with pytest.raises(ValueError, match=words):
        HDBSCAN(**settings).fit(cells)
