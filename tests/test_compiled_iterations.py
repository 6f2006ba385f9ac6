"""Small fits iterate in one compiled loop, and large ones make one call a block. Both give the general code's fit."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import each_dtype

import nearfield as nf
from nearfield._algorithms import passes, short_fits
from nearfield.cluster import FuzzyCMeans, KMeans, KMedoids


def records(count, dtype=np.float64):
    rng = np.random.default_rng(0)
    return (rng.normal(size=(count, 5)) + 3 * rng.integers(3, size=(count, 5))).astype(dtype)


@pytest.fixture
def compiled(monkeypatch):
    """How many iterations each compiled loop did."""
    log, iterated = [], short_fits._iterated

    def logged(*arguments):
        log.append((done := iterated(*arguments)).iterations)
        return done

    monkeypatch.setattr(short_fits, "_iterated", logged)
    return log


def assert_same_fit(ours, general):
    tolerance = 1e-11 if ours.cluster_centers_.dtype == np.float64 else 1e-4
    assert ours.n_iter_ == general.n_iter_
    assert_array_equal(ours.labels_, general.labels_)
    assert_allclose(ours.cluster_centers_, general.cluster_centers_, rtol=tolerance, atol=tolerance)


@each_dtype
@pytest.mark.parametrize("kind", [KMeans, functools.partial(FuzzyCMeans, m=1.5)], ids=["hard", "fuzzy"])
@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "seuclidean"])
@pytest.mark.parametrize("stop", [{"max_iter": 3, "tol": 0}, {"tol": 1e-2}, {}], ids=["count", "early", "default"])
def test_a_small_fit(compiled, monkeypatch, dtype, kind, metric, stop):
    X, weights = records(300, dtype) * dtype([1, 2, 1, 3, 1]), np.random.default_rng(1).uniform(0.5, 2, 300)
    ours = kind(4, metric=metric, init=X[:4] + 0.1, **stop).fit(X, sample_weight=weights)
    assert compiled == [ours.n_iter_]
    monkeypatch.setattr(short_fits, "_is_short", lambda *fit: False)
    assert_same_fit(ours, kind(4, metric=metric, init=X[:4] + 0.1, **stop).fit(X, sample_weight=weights))


def test_the_general_code_takes_over(compiled, monkeypatch):
    X = records(300)
    whole = KMeans(6, init=X[:6], tol=0).fit(X)
    monkeypatch.setattr(short_fits, "_MOST_ITERATIONS", 2)
    assert_same_fit(KMeans(6, init=X[:6], tol=0).fit(X), whole)
    assert np.bincount(KMeans(3, init=[X[0], X[1], X[2] + 1e3]).fit(X).labels_, minlength=3).all()
    assert compiled == [whole.n_iter_, 2, 0]


def test_a_far_start_costs_no_digits(compiled):
    X, start = records(300) - 3, [[1e9, 0, 0, 0, 0], [-1e9, 0, 0, 0, 0]]
    means = [X[side].mean(axis=0) for side in (X[:, 0] > 0, X[:, 0] < 0)]
    assert_allclose(KMeans(2, init=start, max_iter=1).fit(X).cluster_centers_, means, rtol=1e-12)
    assert compiled == [1]


@each_dtype
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_large_fit(monkeypatch, dtype, metric):
    X, fused, kinds = records(120_001, dtype), passes.fused_pass, set()

    def logged(assignment, means, origins, is_running):
        kinds.add((len(assignment.shifts) > 0, is_running))
        return fused(assignment, means, origins, is_running)

    monkeypatch.setattr(passes, "fused_pass", logged)
    ours = KMeans(30, metric=metric, init=X[:30], max_iter=25, tol=0).fit(X)
    assert kinds >= {(False, False), (True, True)}  # afresh, and with both bounds and running sums
    monkeypatch.setattr(passes, "fused_pass", lambda *arguments: None)
    assert_same_fit(ours, KMeans(30, metric=metric, init=X[:30], max_iter=25, tol=0).fit(X))


def test_medoids_weighed_in_parts(monkeypatch):
    X = records(4201)
    parted = KMedoids(5, random_state=0).fit(X)
    monkeypatch.setattr("nearfield._algorithms.medoids._FEWEST_PARTED", len(X))
    assert_array_equal(parted.medoid_indices_, KMedoids(5, random_state=0).fit(X).medoid_indices_)
    assert parted.inertia_ == pytest.approx(nf.cdist(X, X[parted.medoid_indices_]).min(axis=1).sum())
