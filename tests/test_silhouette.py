import numpy as np
import oracle
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import each_dtype, tolerance
from sklearn import metrics

import nearfield as nf

TWO_PAIRS = 0.899749373433584
each_route = pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cosine"])


def clustered(count, clusters, dtype=np.float64):
    rng = np.random.default_rng(clusters)
    labels = rng.integers(clusters, size=count)
    return (rng.normal(size=(count, 5)) + rng.normal(size=(clusters, 5))[labels]).astype(dtype), labels


@each_route
@each_dtype
@pytest.mark.parametrize("clusters", [2, 5, 40, 600])
def test_against_scikit_learn_on_any_threads(metric, dtype, clusters):
    X, labels = clustered(1100, clusters, dtype)
    distances = nf.cdist(X, X, metric)
    expected = metrics.silhouette_samples(distances, labels, metric="precomputed")
    scores = nf.silhouette_samples(X, labels, metric)
    assert scores.dtype == dtype
    assert_allclose(scores, expected, atol=tolerance(dtype))
    assert_allclose(nf.silhouette_samples(distances, labels, "precomputed"), expected, atol=1e-12)
    for threads in (1, 3):
        with nf.set_options(threads=threads):
            assert_array_equal(nf.silhouette_samples(X, labels, metric), scores)


@each_route
@pytest.mark.parametrize("clusters", [2, 30])
def test_weights(metric, clusters):
    X, labels = clustered(300, clusters)
    weights = np.random.default_rng(0).exponential(size=300) ** 4
    weights[:20], weights[20] = 0, 1e20
    kept = weights > 0
    scores = oracle.silhouettes(nf.cdist(X[kept], X[kept], metric), labels[kept], weights[kept])
    expected = pytest.approx(np.average(scores, weights=weights[kept]), abs=1e-12)
    for factor in (1, 1e-200, 1e200):
        assert nf.silhouette_score(X, labels, metric, sample_weight=weights * factor) == expected
    assert nf.silhouette_score(nf.cdist(X, X, metric), labels, "precomputed", sample_weight=weights) == expected


def test_far_from_the_origin():
    X = np.array([[0], [1], [10], [11]]) + 1.7e9
    assert nf.silhouette_score(X, [0, 0, 1, 1]) == pytest.approx(TWO_PAIRS, rel=1e-15)
    X, labels = clustered(200, 4)
    X += np.where(labels < 2, 1.7e9, -1.7e9)[:, None]
    expected = oracle.silhouettes(nf.cdist(X, X, "sqeuclidean"), labels)
    assert_allclose(nf.silhouette_samples(X, labels, "sqeuclidean"), expected, atol=1e-13)


def test_noise():
    X, labels = np.array([[0], [1], [10], [11], [-50], [60]]), [0, 0, 1, 1, -1, -1]
    assert nf.silhouette_score(X, labels) == pytest.approx(TWO_PAIRS * 4 / 6, rel=1e-15)
    assert nf.silhouette_score(nf.cdist(X, X), labels, "precomputed") == pytest.approx(TWO_PAIRS * 4 / 6, rel=1e-15)
    assert nf.silhouette_score(X, pd.Series(list("aabb??")), noise="?") == pytest.approx(TWO_PAIRS * 4 / 6, rel=1e-15)
    assert nf.silhouette_score(X, np.float32(labels)) == pytest.approx(TWO_PAIRS * 4 / 6, rel=1e-15)
    assert np.isnan(nf.silhouette_samples(X, labels)).tolist() == [False] * 4 + [True] * 2
    assert nf.silhouette_score(X, labels, noise=None) == pytest.approx(metrics.silhouette_score(X, labels))


def test_singletons_and_coincident_clusters_score_zero():
    assert nf.silhouette_samples([[0], [1], [7]], [5, 5, 9])[2] == 0
    assert not nf.silhouette_samples(np.ones((4, 2)), [0, 0, 1, 1]).any()


@pytest.mark.parametrize("count", [4, 400])
def test_an_undefined_pair_is_an_error(count):
    X, labels = np.ones((count, 2)), np.arange(count) % 2
    X[3] = 0
    with pytest.raises(ValueError, match="row 0 of X has no defined distance to row 3: cosine"):
        nf.silhouette_score(X, labels, "cosine")


def test_a_similarity_matrix_is_refused():
    X, labels = clustered(20, 2)
    with pytest.raises(ValueError, match=r"diagonal.*similarities"):
        nf.silhouette_score(np.abs(nf.similarity(X)), labels, "precomputed")


def test_noise_counts_as_zero_in_the_score():
    records, labels = [[0], [1], [10], [11], [0.5], [10.5]], [0, 0, 1, 1, -1, -1]
    assert nf.silhouette_score(records, labels) == pytest.approx(TWO_PAIRS * 4 / 6)
    assert nf.silhouette_score(records, labels, sample_weight=[1, 1, 1, 1, 0, 4]) == pytest.approx(TWO_PAIRS / 2)
    assert np.isnan(nf.silhouette_samples(records, labels)[4:]).all()
