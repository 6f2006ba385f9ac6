"""Weights, and the functions on ready distances."""

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import each_dtype, tolerance

import nearfield as nf


@each_dtype
@pytest.mark.parametrize("q", [1, 2, 0.3, 3, 7.5])
@pytest.mark.parametrize("centers", [1, 3, 8, 17, 32, 33, 300])
def test_any_power(dtype, q, centers):
    distances = np.exp(np.random.default_rng(centers).normal(size=(151, centers))).astype(dtype)
    weights = nf.membership(distances, metric="precomputed", q=q)
    assert_allclose(weights, oracle.membership(distances, q), rtol=tolerance(dtype))
    assert_allclose(nf.membership(distances * dtype(2**40), metric="precomputed", q=q), weights, rtol=tolerance(dtype))
    assert_array_equal(nf.membership(distances[77], metric="precomputed", q=q), weights[77])


@pytest.mark.parametrize("q", [2, 1.5])
@pytest.mark.parametrize("far", [1, 50])
def test_zero_distance(q, far):
    X, C = [[0], [2]], [[4]] * far + [[0], [0]]
    even = [1 / (far + 2)] * (far + 2)
    for _ in range(2):
        assert_array_equal(nf.membership(X, C, q=q), [[0] * far + [0.5, 0.5], even])
        first = nf.membership(X, C, q=q, on_zero="first")
        assert_array_equal(first, [[0] * far + [1, 0], even])
        assert not np.signbit(first).any()
        with pytest.raises(ValueError, match=f"row 0 of X is at zero distance from centre {far}"):
            nf.membership(X, C, q=q, on_zero="raise")
        X, C = np.array(X), np.array(C)
    assert_array_equal(nf.membership(X[1:], C, q=q, on_zero="raise"), [even])


def test_weights_at_zero():
    assert_array_equal(nf.membership([[0]], [[0], [0], [4]]), [[0.5, 0.5, 0]])
    assert_array_equal(nf.membership([[0]], [[0], [0], [4]], on_zero="first"), [[1, 0, 0]])


@each_dtype
@pytest.mark.parametrize("shape", [(1, 2), (37, 5), (3000, 130), (2, 50_000)])
@pytest.mark.parametrize("order", "CF")
def test_precomputed_agrees_with_records(dtype, shape, order):
    rng = np.random.default_rng(0)
    X, C = (rng.normal(size=(count, 3)).round(1).astype(dtype) for count in shape)
    distances = np.array(nf.cdist(X, C, dtype=dtype), order=order)
    before = distances.copy()
    for function in (nf.nearest, nf.nearest_two, nf.membership):
        assert_array_equal(function(distances, metric="Precomputed"), function(X, C))
    assert_array_equal(distances, before)


@pytest.mark.parametrize("function", [nf.nearest, nf.nearest_two, nf.membership])
@pytest.mark.parametrize(("value", "words"), [(np.nan, "a missing"), (np.inf, "an infinite"), (-1, "a negative")])
@pytest.mark.parametrize("rows", [3, 9000])
def test_bad_ready_distances(function, value, words, rows):
    distances = np.ones((rows, 70))
    distances[-1, 68] = value
    with pytest.raises(ValueError, match=f"row {rows - 1} of X has {words} .* column 68"):
        function(distances, metric="precomputed")
