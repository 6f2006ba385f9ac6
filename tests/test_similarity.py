import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import each_dtype, problem

import nearfield as nf

MEASURES = {"cosine": "cosine", "pearson": "correlation", "jaccard": "jaccard", "hamming": "hamming"}


@each_dtype
@pytest.mark.parametrize(("measure", "metric"), MEASURES.items())
def test_one_minus_the_distance(measure, metric, dtype):
    X, Y, _ = problem(metric, 0, 23, 37, 140, dtype)
    X[4, 2] = np.nan
    for _ in range(2):
        actual = nf.similarity(X, Y, measure.title())
        assert actual.dtype == dtype
        assert_allclose(actual, 1 - oracle.cdist(X, Y, metric), atol=4 * np.finfo(dtype).eps)
    square = nf.similarity(Y, measure=measure)
    assert_array_equal(square, square.T)
    assert (np.diag(square) == 1).all()


@each_dtype
def test_cosine_is_exact_at_zero_and_never_past_one(dtype):
    assert nf.similarity([[1, 1, 0, 0]], [[0, 0, 1, 3]]) == 0
    X = np.random.default_rng(0).normal(size=(200, 7)).astype(dtype)
    assert (np.diag(nf.similarity(X, 3 * X)) == 1).all()
    assert (np.diag(nf.similarity(X, -3 * X)) == -1).all()


def test_booleans_and_empty_sets():
    assert nf.similarity([[True, False, True]], [[True, True, True]], "hamming") == 2 / 3
    assert_array_equal(nf.similarity([set(), {1}], measure="jaccard"), np.eye(2))
