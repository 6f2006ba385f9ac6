"""Fits that start from a sample still find a small, far group."""

import dask
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearfield as nf
from nearfield._algorithms.sampling import priority_sample
from nearfield.cluster import KMeans, KMedoids


def groups_with_a_rare_one(count, rare):
    """Two unit blobs 10 apart and the `rare` rows at 1e4, with each record's group."""
    groups = np.arange(count) % 2
    groups[rare] = 2
    return np.random.default_rng(0).normal(size=(count, 2)) + np.array([[0, 0], [10, 0], [1e4, 1e4]])[groups], groups


def least_inertia(X, groups, weights):
    means = np.array([np.average(X[groups == at], 0, weights[groups == at]) for at in range(3)])
    return weights @ ((X - means[groups]) ** 2).sum(axis=1)


@pytest.mark.parametrize(
    ("chunk", "rare", "is_weighted", "seeds"),
    [(100_000, slice(-10, None), False, 6), (400_000, [7], True, 2), (10_000, slice(5, None, 150_001), True, 2)],
)
def test_kmeans_sees_every_chunk(chunk, rare, is_weighted, seeds):
    X, groups = groups_with_a_rare_one(400_000, rare)
    weights = np.random.default_rng(1).uniform(0.1, 1, len(X)) if is_weighted else np.ones(len(X))
    for seed in range(seeds):
        model = KMeans(3, n_init=2, random_state=seed)
        model.fit(da.from_array(X, (chunk, 2)), sample_weight=weights if is_weighted else None)
        assert model.inertia_ == pytest.approx(least_inertia(X, groups, weights), rel=1e-4)


def test_samples_of_small_chunks_are_pooled_alike_on_any_threads(monkeypatch):
    monkeypatch.setattr("nearfield.cluster._kmeans._SAMPLE", 500)
    X, groups = groups_with_a_rare_one(12_000, [11_111])
    fits = []
    for threads in (1, 3):
        with dask.config.set(num_workers=threads), nf.set_options(threads=threads):
            fits.append(KMeans(3, n_init=2, random_state=0).fit(da.from_array(X, (300, 2))))
    assert_array_equal(fits[0].cluster_centers_, fits[1].cluster_centers_)
    assert fits[0].inertia_ == pytest.approx(least_inertia(X, groups, np.ones(len(X))), rel=1e-4)


@pytest.mark.parametrize("init", ["k-means++", "random", [0, 1, 2]])
def test_kmedoids_samples_hold_the_rare_group(init):
    X, groups = groups_with_a_rare_one(20_000, slice(3, None, 1001))
    for seed in range(3):
        model = KMedoids(3, init=init, n_init=1, sample_size=100, random_state=seed).fit(X)
        assert sorted(groups[model.medoid_indices_]) == [0, 1, 2]


def test_an_outlier_in_the_sample_counts_for_no_more_than_itself():
    X, groups = groups_with_a_rare_one(20_000, [3])
    assert sorted(groups[KMedoids(2, sample_size=100, random_state=0).fit(X).medoid_indices_]) == [0, 1]


def test_the_weights_of_a_sample_are_unbiased():
    importance, random, totals = np.array([np.inf, 9, 1, 2, 1, 3, 1, 1]), np.random.RandomState(0), np.zeros(8)
    for _ in range(4000):
        rows, factors = priority_sample(importance, 5, random)
        assert (len(rows), rows[0], factors[0]) == (5, 0, 1)
        totals[rows] += factors
    assert_allclose(totals / 4000, 1, atol=0.1)  # four standard errors
