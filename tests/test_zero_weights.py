"""A record of weight 0 gets a label, and otherwise the fit is the one without it."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import nearfield as nf
from nearfield.cluster import FuzzyCMeans, KMeans, KMedoids, kmeans_plusplus, scan_k
from nearfield.features import CentroidFeatures

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(120, 3)) + 4 * RANDOM.integers(3, size=(120, 3))
WEIGHTS = RANDOM.uniform(0.5, 2, 120) * (np.arange(120) % 5 > 0) * (np.arange(120) >= 20)
X[[0, 5, 60]] = [[1e300, -1e300, 1], [-1e150, 2, 0], [1e9, 1e9, 3]]
KEPT = np.flatnonzero(WEIGHTS)


def assert_as_without(model, table=X):
    expected = clone(model).fit(table[KEPT], sample_weight=WEIGHTS[KEPT])
    model.fit(table, sample_weight=WEIGHTS)
    assert (model.inertia_, model.n_iter_) == (expected.inertia_, expected.n_iter_)
    assert_array_equal(model.cluster_centers_, expected.cluster_centers_)
    assert_array_equal(model.labels_[KEPT], expected.labels_)
    assert_array_equal(model.labels_, model.predict(table))


@pytest.mark.parametrize("init", ["k-means++", "random", X[[21, 21, 22]]], ids=["k-means++", "random", "given"])
@pytest.mark.parametrize(
    "metric",
    ["euclidean", "sqeuclidean", "seuclidean", "nan_euclidean", "cosine", "cityblock", "hamming", "gower", "mixed"],
)
def test_kmeans(metric, init):
    assert_as_without(KMeans(3, metric=metric, init=init, n_init=2, random_state=0))


@pytest.mark.parametrize(
    "model",
    [
        FuzzyCMeans(3, random_state=0),
        FuzzyCMeans(3, metric="sqeuclidean", init=X[21:24]),
        FuzzyCMeans(2, on_zero="raise", init=X[1:3]),
        KMedoids(3, random_state=0),
        KMedoids(3, metric="sqeuclidean", init="random", random_state=0),
        KMedoids(3, sample_size=30, random_state=0),
    ],
)
def test_fuzzy_means_and_medoids(model):
    assert_as_without(model)


def test_sparse_rows_and_categories():
    assert_as_without(KMeans(3, random_state=0), sparse.csr_array(X))
    frame = pd.DataFrame({"age": [1e300, 20, 22, 60, 64], "region": ["w", "n", "n", "e", "e"]})
    model = KMeans(2, metric="gower", init=frame[1::2]).fit(frame, sample_weight=[0, 1, 1, 1, 1])
    assert model.cluster_centers_.tolist() == [[21, "n"], [62, "e"]]


@pytest.mark.parametrize("init", ["k-means++", X[[21, 21, 22]]], ids=["drawn", "given"])
@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean"])
def test_dask(metric, init):
    model, lazy = KMeans(3, metric=metric, init=init, n_init=1, random_state=0), da.from_array(X, (20, 3))
    expected = clone(model).fit(da.from_array(X[KEPT], (16, 3)), sample_weight=WEIGHTS[KEPT])
    model.fit(lazy, sample_weight=da.from_array(WEIGHTS, 50))
    assert (model.inertia_, model.n_iter_) == (pytest.approx(expected.inertia_, rel=1e-12), expected.n_iter_)
    assert_allclose(model.cluster_centers_, expected.cluster_centers_, rtol=1e-12)
    assert_array_equal(model.labels_.compute(), expected.predict(X))


def test_starts():
    expected = kmeans_plusplus(X[KEPT], 5, sample_weight=WEIGHTS[KEPT], random_state=0)[1]
    assert_array_equal(kmeans_plusplus(X, 5, sample_weight=WEIGHTS, random_state=0)[1], KEPT[expected])
    assert sorted(kmeans_plusplus([[9], [8], [1], [1]], 2, sample_weight=[0, 0, 1, 1])[1]) == [2, 3]
    distances = nf.cdist(*[[[1], [0], [2], [9]]] * 2)
    model = KMedoids(2, metric="precomputed", init=[0, 3]).fit(distances, sample_weight=[0, 1, 1, 1])
    assert (model.medoid_indices_.tolist(), model.labels_.tolist()) == ([1, 3], [0, 0, 0, 1])


def test_too_few_records_have_weight():
    table, weights = [[1e300], [1], [7], [2]], [0, 1, 0, 3]
    assert sorted(kmeans_plusplus(table, 3, sample_weight=weights)[1]) == [0, 1, 3]
    for kind in (KMeans, KMedoids, FuzzyCMeans):
        with pytest.warns(ConvergenceWarning):
            model = kind(3, random_state=0).fit(table, sample_weight=weights)
        assert (model.inertia_, model.cluster_centers_[model.labels_[1::2]].tolist()) == (0, [[1], [2]])


def test_an_error_names_the_row_as_given():
    with pytest.raises(ValueError, match="row 2 of X is at zero distance"):
        FuzzyCMeans(2, init=[[0], [4]], on_zero="raise").fit([[0], [1], [4], [5]], sample_weight=[0, 1, 1, 1])


def test_scan_k():
    scan, expected = (
        scan_k(X[rows], [2, 3], sample_weight=WEIGHTS[rows], silhouette_size=50, random_state=0)
        for rows in (slice(None), KEPT)
    )
    for column in ("objective", "silhouette", "smallest"):
        assert_array_equal(getattr(scan, column), getattr(expected, column))


@pytest.mark.parametrize(("scale", "form"), [("standard", np.array), ("robust", np.array), ("auto", sparse.csr_array)])
def test_scaling(scale, form):
    model, expected = (
        CentroidFeatures(3, scale=scale, random_state=0).fit(form(X[rows]), sample_weight=WEIGHTS[rows])
        for rows in (slice(None), KEPT)
    )
    for learned in ("shift_", "scale_", "cluster_centers_"):
        assert_array_equal(getattr(model, learned), getattr(expected, learned))
