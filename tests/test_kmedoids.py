import numpy as np
import pytest
from numpy.testing import assert_array_equal
from samples import each_metric, problem
from sklearn.datasets import make_blobs

import nearfield as nf
from nearfield.cluster import KMedoids


def assert_no_swap_helps(model, distances, weights):
    medoids = model.medoid_indices_
    assert model.inertia_ == pytest.approx(distances[:, medoids].min(axis=1) @ weights, rel=1e-12)
    assert_array_equal(model.labels_, distances[:, medoids].argmin(axis=1))
    for place in range(len(medoids)):
        rest = distances[:, np.delete(medoids, place)].min(axis=1, initial=np.inf)
        assert (weights @ np.minimum(distances[:, weights > 0], rest[:, None])).min() >= model.inertia_ * (1 - 1e-11)


@pytest.mark.parametrize("clusters", [1, 3])
def test_distances_whose_sum_would_overflow(clusters):
    X = np.random.default_rng(1).random((300, 2))
    small, large = (KMedoids(clusters, random_state=0).fit(X * scale) for scale in (1, 2.0**1022))
    assert_array_equal(large.medoid_indices_, small.medoid_indices_)


@pytest.mark.sweep
@each_metric
def test_a_local_optimum_under_every_metric(metric):
    X, _, params = problem(metric, 0, 300, 1, 12)
    weights = np.random.default_rng(0).integers(4, size=300).astype(float)
    model = KMedoids(4, metric=params.pop("metric"), metric_params=params, n_init=1, random_state=0).fit(
        X, sample_weight=weights
    )
    assert_no_swap_helps(model, nf.cdist(X, X, model.effective_metric_, **model.effective_metric_params_), weights)
    assert_array_equal(model.predict(X), model.labels_)
    assert_array_equal(model.cluster_centers_, X[model.medoid_indices_])
    assert weights[model.medoid_indices_].all()


@pytest.mark.parametrize("clusters", [1, 3, 40])
def test_precomputed_and_asymmetric(clusters):
    X = problem("euclidean", 0, 200, 1, 3)[0]
    uphill = nf.elementwise_metric(lambda x, y: 5 * max(y - x, 0) + abs(x - y))
    distances = nf.cdist(X, X, uphill)
    for metric, given in ((uphill, X), ("precomputed", distances)):
        model = KMedoids(clusters, metric=metric, init="random", random_state=0).fit(given)
        assert_no_swap_helps(model, distances, np.ones(200))
        assert_array_equal(model.predict(given[:50]), model.labels_[:50])
        assert_array_equal(model.transform(given), distances[:, model.medoid_indices_])


def test_labels_and_metric_params():
    X = [[0], [1], [10], [11]]
    model = KMedoids(2, metric="minkowski", metric_params={"p": 3, "w": [8]}, init=[0, 1]).fit(X)
    assert model.predict(X).tolist() == model.labels_.tolist() == [0, 0, 1, 1]
    assert model.inertia_ == pytest.approx(4)


def test_sampling_reaches_past_the_limit():
    X, truth = make_blobs(150_000, centers=[(0, 0), (30, 0), (0, 30)], random_state=0)
    model = KMedoids(3, sample_size=300, random_state=0).fit(X)
    assert len(set(zip(model.labels_, truth, strict=True))) == 3
    assert model.inertia_ == pytest.approx(nf.nearest(X, X[model.medoid_indices_]).distance.sum())
    assert model.inertia_ < 1.02 * nf.nearest(X, [(0, 0), (30, 0), (0, 30)]).distance.sum()
