import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from samples import each_dtype, each_metric, problem
from scipy import sparse
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score

import nearfield as nf
from nearfield.cluster import DBSCAN


def assert_dbscan(model, X, distances, weights=None):
    """scikit-learn's cores, clusters and noise among the records with weight; borders go to the nearest core."""
    model.fit(X, sample_weight=weights)
    weights = np.ones(len(distances)) if weights is None else weights
    kept = np.flatnonzero(weights)
    theirs = cluster.DBSCAN(model.eps, min_samples=model.min_samples, metric="precomputed").fit(
        distances[np.ix_(kept, kept)].astype(float), sample_weight=weights[kept]
    )
    cores, labels = kept[theirs.core_sample_indices_], theirs.labels_[theirs.core_sample_indices_]
    assert_array_equal(model.core_sample_indices_, cores)
    assert_array_equal(model.labels_[kept] < 0, theirs.labels_ < 0)
    to_cores = distances[:, cores].astype(float)
    assert_array_equal(model.labels_, np.where(to_cores.min(axis=1) > model.eps, -1, labels[to_cores.argmin(axis=1)]))
    assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.sweep
@each_metric
def test_every_metric(metric):
    X, _, params = problem(metric, 0, 300, 1, 14)
    distances = nf.cdist(X, X, **params)
    eps = np.median(np.sort(distances)[:, 4]) + 1e-9
    assert_dbscan(DBSCAN(eps, metric=params.pop("metric"), metric_params=params), X, distances)


@each_dtype
@pytest.mark.parametrize("columns", [2, 20], ids=["tree", "all pairs"])
@pytest.mark.parametrize("quantile", [0.05, 0.5, 1])
def test_larger_data_with_pairs_on_the_radius(dtype, columns, quantile):
    X = problem("euclidean", 0, 4500, 1, columns, dtype)[0].round(2)
    distances = nf.cdist(X, X, dtype=dtype)
    eps = float(np.quantile(np.partition(distances, 4)[:, 4], quantile, method="lower"))
    assert_dbscan(DBSCAN(eps), X, distances)
    assert_dbscan(DBSCAN(eps, min_samples=7), X, distances, np.arange(4500) % 4)


def test_precomputed_and_sparse():
    X = problem("euclidean", 0, 1200, 1, 2)[0]
    assert_dbscan(DBSCAN(0.1, metric="precomputed"), nf.cdist(X, X), nf.cdist(X, X))
    assert_dbscan(DBSCAN(0.1), sparse.csr_array(np.pad(X, [(0, 0), (0, 200)])), nf.cdist(X, X))


def test_row_order_does_not_change_the_partition():
    X, order = problem("euclidean", 0, 800, 1, 2)[0], np.random.default_rng(0).permutation(800)
    labels, shuffled = DBSCAN(0.15).fit_predict(X)[order], DBSCAN(0.15).fit_predict(X[order])
    assert adjusted_rand_score(labels, shuffled) == 1
    assert_array_equal(labels < 0, shuffled < 0)


def test_all_noise():
    model = DBSCAN(0.1).fit(np.eye(4))
    assert model.labels_.tolist() == model.predict(np.eye(4)).tolist() == [-1] * 4


def test_memory_is_linear_when_everything_is_a_neighbour():
    X = problem("euclidean", 0, 8000, 1, 3)[0]
    DBSCAN(99).fit(X)
    tracemalloc.start()
    labels = DBSCAN(99).fit_predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert not labels.any()
    assert peak < 8000**2 / 10


def test_a_record_of_weight_0_links_nothing():
    model = DBSCAN(1, min_samples=2).fit([[0], [0.1], [1], [1.9], [2]], sample_weight=[1, 1, 0, 1, 1])
    assert model.labels_[[0, 1, 3, 4]].tolist() == [0, 0, 1, 1]
    assert model.core_sample_indices_.tolist() == [0, 1, 3, 4]


@pytest.mark.parametrize("eps", [0.02, 0.11, 0.5, 9])
def test_links_that_are_made_in_rounds(eps, forced_tree):
    rng = np.random.default_rng(0)
    X = (
        np.repeat(rng.uniform(size=(60, 2)), 50, axis=0)
        + 0.003 * rng.normal(size=(3000, 2)) * (np.arange(3000) % 4 > 0)[:, None]
    )
    expected = cluster.DBSCAN(eps, min_samples=1).fit(X).labels_
    assert_array_equal(DBSCAN(eps, min_samples=1).fit(X).labels_, expected)
    assert "Linking" in forced_tree


def test_many_wide_sparse_rows():
    X = sparse.random_array((1500, 400), density=0.01, rng=0).tocsr()
    expected = cluster.DBSCAN(0.7, min_samples=1).fit(X).labels_
    assert_array_equal(DBSCAN(0.7, min_samples=1).fit(X).labels_, expected)
