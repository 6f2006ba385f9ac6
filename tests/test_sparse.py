import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import each_dtype, each_metric, problem, tolerance
from scipy import sparse
from test_neighbors import assert_searches_match

import nearfield as nf


def thinned(name, count, other_count, columns, dtype=np.float64):
    X, Y, params = problem(name, 0, count, other_count, columns, dtype)
    rng = np.random.default_rng(1)
    for table in (X, Y):  # a few full columns, and many nearly empty ones
        table[rng.uniform(size=table.shape) > 3 / (1 + np.arange(table.shape[1]))] = 0
    return X, Y, params


@pytest.mark.sweep
@each_metric
@each_dtype
@pytest.mark.parametrize("columns", [9, 300])
def test_sparse_agrees_with_dense(metric, dtype, columns):
    X, Y, params = thinned(metric, 37, 45, columns, dtype)
    X[5], Y[7], X[6], X[8, 0] = 0, 0, Y[6], np.nan
    A, B = sparse.csr_array(X), sparse.csr_array(Y)
    expected = nf.cdist(X, Y, dtype=dtype, **params)
    close = {"rtol": 2 * tolerance(dtype), "atol": 16 * np.finfo(dtype).eps}
    for tables in ((A, B), (A, Y), (X, B)):
        matrix = nf.cdist(*tables, dtype=dtype, **params)
        assert_allclose(matrix, expected, **close)
        assert matrix[6, 6] == expected[6, 6] or metric == "russellrao"
        assert_allclose(nf.paired(tables[0], tables[1][:37], **params), np.diag(expected), **close)
    square = nf.cdist(B, B, dtype=dtype, **params)
    assert_array_equal(square, square.T)
    assert_array_equal(nf.pdist(B, dtype=dtype, **params), square[np.triu_indices(45, 1)])
    assert_searches_match(A[9:], B, nf.cdist(A[9:], B, dtype=dtype, **params), (1, 4), **params)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "cityblock", "jaccard"])
def test_larger_jobs_on_any_threads(metric):
    X, Y, params = thinned(metric, 700, 900, 400)
    X[:, 0] = Y[:, 0] = 1
    A, B = sparse.csr_array(X), sparse.csr_array(Y)
    with nf.set_options(threads=1):
        matrix = nf.cdist(A, B, metric)
    assert_array_equal(nf.cdist(A[3:4], B, metric), matrix[3:4])
    assert_searches_match(A, B, matrix, (3,), **params)
    assert_searches_match(B, None, nf.cdist(B, B, metric), (3, 300), **params)
    assert_allclose(nf.membership(A, Y[:9], metric), nf.membership(X, Y[:9], metric), rtol=1e-11)
    labels = np.arange(700) % 3
    assert_allclose(nf.silhouette_samples(A, labels, metric), nf.silhouette_samples(X, labels, metric), atol=1e-12)


def wide(*rows):
    return sparse.csr_array(np.pad(np.array(rows), [(0, 0), (0, 500)]))


def test_nothing_cancels_overflows_or_wraps():
    assert nf.cdist(wide([1.7e9 + 3, 0]), wide([1.7e9, 4])) == 5
    assert nf.cdist(wide([1.7e9 + 0.25]), wide([1.7e9]).toarray(), "cityblock") == 0.25
    assert nf.cdist(wide([1, 0]), wide([1, 1e-9]), "cosine") == pytest.approx(5e-19, rel=1e-14, abs=0)
    for s in (1e200, 1e-200):
        assert nf.cdist(wide([3 * s, 0]), wide([0, 4 * s])) == pytest.approx(5 * s, rel=1e-15, abs=0)
    assert nf.cdist(wide([10, 200]).astype(np.uint8), wide([13, 196]).astype(np.uint8)) == 5
    assert nf.cdist(wide([2**60 + 3]), wide([2**60])) == 3


def test_every_format_and_untidy_storage():
    X, Y, _ = thinned("cosine", 9, 7, 200)
    expected = nf.similarity(sparse.csr_array(X), sparse.csr_array(Y))
    assert_allclose(expected, nf.similarity(X, Y), atol=1e-15)
    for kind in (sparse.csr_matrix, sparse.csc_array, sparse.coo_array, sparse.lil_matrix):
        assert_array_equal(nf.similarity(kind(X), kind(Y)), expected)
    untidy = sparse.csr_array(([1.0, 0, 3, 2, 1], [199, 5, 0, 199, 199], [0, 5]), shape=(1, 200))
    assert nf.cdist(untidy, np.zeros((1, 200))) == 5
    assert nf.cdist(untidy, sparse.csr_array(np.eye(1, 200)), "jaccard") == 0.5
    assert untidy.indices.tolist() == [199, 5, 0, 199, 199]


def test_bad_cells_name_the_row():
    with pytest.raises(ValueError, match="row 2 of X has an infinite value in column 1"):
        nf.nearest(wide([1, 0], [0, 0], [0, np.inf]), wide([1, 1]), "jaccard")
    with pytest.raises(ValueError, match=r"row 1 of X .* zeros"):
        nf.nearest(wide([1, 0], [0, 0]), wide([1, 1]), "cosine")


def test_memory_follows_the_cells_not_the_width():
    rng = np.random.default_rng(0)
    X = sparse.csr_array(
        (np.ones(3000), (np.arange(3000) // 10, rng.integers(50, size=3000) << 30)), shape=(300, 1 << 36)
    )
    expected = nf.kneighbors(sparse.csr_array((X.data, X.indices >> 30, X.indptr)).toarray(), k=3)
    assert_array_equal(nf.kneighbors(X, k=3), expected)
    tracemalloc.start()
    nf.kneighbors(X, k=3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e7


@pytest.mark.parametrize("metric", ["jaccard", "dice", "sokalsneath"])
def test_large_sets(metric):
    X, _, _ = thinned(metric, 30, 1, 2000)
    sets = [{f"word {at}" for at in np.flatnonzero(row)} for row in X]
    assert_array_equal(nf.pdist(sets, metric), nf.pdist(X, metric))
