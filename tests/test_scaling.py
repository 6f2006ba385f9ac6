import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist

from nearfield.features import CentroidFeatures


@pytest.mark.parametrize(("dtype", "far", "rtol"), [("f4", 1e8, 1e-5), ("f4", -1e20, 1e-5), ("f8", 1e18, 1e-12)])
@pytest.mark.parametrize("metric", ["euclidean", "cityblock"])
def test_a_far_row_leaves_the_others_their_digits(metric, dtype, far, rtol):
    X = np.array([[far, far], [0, 0], [1, 0], [3, 0], [2.5, 0], [7, 1], [5, 2]], dtype)
    model, exact = CentroidFeatures(centers=X[1:4], metric=metric).fit(X), X.astype(float)
    assert_allclose(model.shift_, np.median(exact, axis=0))
    exact /= exact.std(axis=0)
    assert_allclose(model.transform(X), cdist(exact, exact[1:4], metric), rtol=rtol)


def test_the_shift_stays_the_mean_for_ordinary_columns_and_where_it_matters():
    random = np.random.default_rng(0)
    X = np.c_[random.lognormal(0, 2, 500), random.uniform(size=500) < 0.02, np.ones(500), random.normal(1e6, 1, 500)]
    assert_allclose(CentroidFeatures(centers=X[:2]).fit(X).shift_, X.mean(axis=0), rtol=1e-12)
    X[0] = 1e12
    model = CentroidFeatures(centers=X[:2], metric="cosine", scale="standard").fit(X)
    assert_allclose(model.shift_, X.mean(axis=0), rtol=1e-12)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_host_that_raises_on_underflow(form):
    X = np.array([[0], [1e-300], [1e10], [-1e10]])
    with np.errstate(all="raise"):
        assert_allclose(CentroidFeatures(2).fit(form(X), sample_weight=[1, 1e-300, 1, 1]).scale_, 1e10 * (2 / 3) ** 0.5)
