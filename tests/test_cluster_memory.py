"""What would outgrow the records is done in blocks, or refused at once."""

import itertools
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import nearfield as nf
from nearfield.cluster import FuzzyCMeans, KMeans, kmeans_plusplus, scan_k
from nearfield.features import CentroidFeatures


def peak_of(run):
    run()  # compile first
    tracemalloc.start()
    with nf.set_options(threads=1):
        run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize(
    "fit", [KMeans(3).fit, FuzzyCMeans(3).fit, CentroidFeatures(3).fit, lambda X: kmeans_plusplus(X, 3)]
)
def test_dense_centers_that_cannot_fit_are_refused(fit):
    with pytest.raises(nf.TooLargeError, match="1,000,000,000,000 columns"):
        fit(sparse.csr_array((np.arange(1.0, 6), np.arange(5), np.arange(6)), shape=(5, 10**12)))


@pytest.mark.parametrize(("kind", "metric"), [(FuzzyCMeans, "euclidean"), (KMeans, "correlation")])
def test_sparse_rows_are_made_dense_in_pieces(kind, metric):
    X = sparse.random_array((1000, 5000), density=0.01, rng=0, format="csr")
    X = sparse.hstack([X, 3 * np.eye(2)[np.arange(1000) % 2] + np.random.default_rng(0).normal(size=(1000, 2))], "csr")
    model = kind(2, metric=metric, init=X[:2].toarray(), max_iter=3, **{"m": 1.1} if kind is FuzzyCMeans else {})
    assert peak_of(lambda: model.fit(X)) < 30e6  # dense, they take 40 MB
    assert_allclose(model.cluster_centers_.copy(), model.fit(X.toarray()).cluster_centers_, atol=1e-12)


def test_many_fuzzy_centers_need_no_square_table():
    X = np.arange(2000.0)[:, None]
    assert peak_of(lambda: FuzzyCMeans(2000, m=2, init=X, max_iter=1).fit(X)) < 2000**2 * 8 / 2


@pytest.mark.parametrize(
    ("ks", "message"),
    [
        (range(1, 10**10), "up to 4 or more"),
        (itertools.count(2), "only 3 records"),
        (itertools.cycle([1, 2]), "repeat"),
    ],
)
def test_endless_numbers_of_clusters_are_refused(ks, message):
    with pytest.raises(ValueError, match=message):
        scan_k([[0], [1], [2]], ks)
