"""Ready distances as other libraries make them: with rounding errors, as sparse graphs, or passed by mistake."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.neighbors import kneighbors_graph, radius_neighbors_graph

import nearfield as nf
from nearfield import cluster

X = np.random.default_rng(0).normal(size=(300, 2)) * 4
X[5] = X[4]
D = nf.cdist(X, X)
LABELS = np.arange(300) % 3
USES = {
    "kneighbors": lambda given, **metric: nf.kneighbors(given, k=2, **metric).distance,
    "radius_neighbors": lambda given, **metric: nf.radius_neighbors(given, radius=0.1, **metric).toarray(),
    "silhouette": lambda given, **metric: nf.silhouette_samples(given, LABELS, **metric),
    "linkage": lambda given, **metric: cluster.linkage(given, "average", **metric),
    "single": lambda given, **metric: cluster.AgglomerativeClustering(linkage="single", **metric).fit(given).distances_,
    "DIANA": lambda given, **metric: cluster.DivisiveClustering(**metric).fit(given).distances_,
    "DBSCAN": lambda given, **metric: cluster.DBSCAN(0.001, **metric).fit(given).predict(given),
    "KMedoids": lambda given, **metric: cluster.KMedoids(3, random_state=0, **metric).fit_transform(given),
}
each_use = pytest.mark.parametrize("use", USES.values(), ids=USES)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("use", [*USES.values(), nf.nearest_two, nf.membership], ids=[*USES, "two", "membership"])
def test_rounding_below_zero_is_read_as_zero(use, dtype):
    given = 1 - cosine_similarity(np.repeat(X[:150], 2, axis=0).astype(dtype))
    given = np.minimum(given, given.T)
    assert given.diagonal().min() < 0
    assert given.diagonal(1).min() < 0
    assert_array_equal(use(given, metric="precomputed"), use(np.maximum(given, 0), metric="precomputed"))
    assert given.min() < 0
    given[7, 9] = given[9, 7] = -1e-4
    with pytest.raises(ValueError, match="row 7 of X has a negative distance in column 9"):
        use(given, metric="precomputed")


@each_use
def test_distances_that_are_read_as_records_get_a_warning(use):
    with pytest.warns(UserWarning, match='metric="precomputed"') as caught:
        use(D)
    assert [each.filename for each in caught] == [__file__]
    use(D + np.triu(D))


GRAPHS = {
    "ours": lambda: nf.radius_neighbors(X, radius=1.5),
    "ours, with the diagonal": lambda: nf.radius_neighbors(X, X, radius=1.5).tocoo(),
    "scikit-learn's": lambda: radius_neighbors_graph(X, 1.5, mode="distance"),
    "infinite cells": lambda: np.where(D <= 1.5, D, np.inf),
}


@pytest.mark.parametrize("make", GRAPHS.values(), ids=GRAPHS)
def test_an_absent_cell_is_out_of_reach(make):
    weights = np.arange(300) % 3
    for eps, least in ((1, 2), (1, 6), (np.inf, 9), (1, 99)):
        expected = cluster.DBSCAN(min(eps, 1.5), min_samples=least).fit(X, sample_weight=weights)
        model = cluster.DBSCAN(eps, min_samples=least, metric="precomputed").fit(make(), sample_weight=weights)
        assert_array_equal(model.labels_, expected.labels_)
        assert_array_equal(model.core_sample_indices_, expected.core_sample_indices_)
        assert_array_equal(model.predict(nf.radius_neighbors(X + 1, X, radius=1.5)), expected.predict(X + 1))
    for radius in (0, 1, np.inf):
        found = nf.radius_neighbors(make(), metric="precomputed", radius=radius)
        expected = nf.radius_neighbors(X, radius=min(radius, 1.5))
        assert_array_equal(found.indices, expected.indices)
        assert_allclose(found.data, expected.data, rtol=1e-14)


def test_searches_in_a_graph():
    graph = kneighbors_graph(X, 280, mode="distance")
    for k in (1, 4, 270):
        assert_allclose(nf.kneighbors(graph, metric="precomputed", k=k).distance, nf.kneighbors(X, k=k).distance)
    with pytest.raises(ValueError, match=r"row 0 of X .* graph holds too few"):
        nf.kneighbors(kneighbors_graph(X, 3, mode="distance"), metric="precomputed", k=4)
    graph = sparse.csr_array(([3.0, 1, 0, 0], [0, 2, 1, 2], [0, 2, 4]))
    assert_array_equal(nf.nearest_two(graph, metric="precomputed"), [[2, 1], [1, 0], [0, 2], [3, 0]])
    assert_allclose(nf.membership(graph, metric="precomputed"), [[0.1, 0, 0.9], [0, 0.5, 0.5]])


def test_a_graph_is_never_made_dense():
    """A million squared would take hours."""
    steps = np.ones(999_999)
    steps[499_999] = 9
    chain = sparse.diags_array([steps, steps], offsets=[1, -1])
    labels = cluster.DBSCAN(1, min_samples=3, metric="precomputed").fit_predict(chain)
    assert np.bincount(labels).tolist() == [500_000, 500_000]
    assert nf.kneighbors(chain, metric="precomputed", k=1).index[:3, 0].tolist() == [1, 0, 1]


@pytest.mark.parametrize("name", ["silhouette", "linkage", "DIANA", "KMedoids"])
def test_what_needs_every_pair_refuses_a_graph(name):
    with pytest.raises(ValueError if name == "silhouette" else TypeError, match="every distance"):
        USES[name](GRAPHS["ours"](), metric="precomputed")


def test_one_asymmetric_pair_is_found():
    given = D.copy()
    given[3, 10] += 1
    with pytest.raises(ValueError, match=r"symmetric, but d\(3, 10\)"):
        cluster.linkage(given, "complete", "precomputed")
