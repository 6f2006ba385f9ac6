import numpy as np
import pytest
from numpy.testing import assert_array_equal
from samples import each_dtype, problem

import nearfield as nf


def assert_searches_match(X, Y, matrix, ks, **params):
    """Against a stable sort of `matrix`. Y=None leaves out the diagonal."""
    matrix = matrix.copy()
    if Y is None:
        np.fill_diagonal(matrix, np.nan)
    order = matrix.argsort(axis=1, kind="stable")
    ranked = np.take_along_axis(matrix, order, axis=1)
    for k in ks:
        found = nf.kneighbors(X, Y, k=k, **params)
        assert_array_equal(found.index, order[:, :k], strict=True)
        assert_array_equal(found.distance, ranked[:, :k], strict=True)
        assert found.index.flags.c_contiguous
    for radius in (0, np.sort(ranked[:, min(20, len(ranked.T) - 2)])[len(ranked) // 2]):
        graph = nf.radius_neighbors(X, Y, radius=radius, **params)
        assert graph.shape == matrix.shape
        assert_array_equal(graph.tocoo().coords, np.nonzero(matrix <= radius))
        assert_array_equal(graph.data, matrix[matrix <= radius], strict=True)


@each_dtype
@pytest.mark.parametrize("shape", [(70, 400, 3), (900, 700, 20), (2, 30_000, 4), (40, 9000, 20)])
def test_every_k_on_data_with_many_ties(dtype, shape):
    X, Y, _ = problem("euclidean", 0, *shape, dtype)
    X, Y = X.round(1), Y.round(1)
    assert_searches_match(X, Y, nf.cdist(X, Y, dtype=dtype), (1, 2, 3, 16, 17, 100, 256, 257, len(Y)))
    Y = Y[:700].round()
    assert_searches_match(Y, None, nf.cdist(Y, Y, dtype=dtype), (1, 2, 9, 300, len(Y) - 1))


@each_dtype
@pytest.mark.parametrize(
    "name", ["euclidean", "seuclidean", "cityblock", "chebyshev", "minkowski", "mahalanobis", "cosine", "haversine"]
)
def test_the_tree_changes_no_result(name, dtype, tree_visits):
    X, Y, params = problem(name, 0, 2500, 3333, 3, dtype)
    X[::2], Y[::2] = X[::2].round(1) + 0.01, Y[::2].round(1) + 0.01
    matrix = nf.cdist(X, Y, dtype=dtype, **params)
    assert_searches_match(X, Y, matrix, (1, 2, 7, 70), **params)
    assert_searches_match(Y, None, nf.cdist(Y, Y, dtype=dtype, **params), (5,), **params)
    assert_array_equal(nf.nearest(X, Y, **params).index, matrix.argmin(axis=1))
    assert tree_visits


@pytest.mark.parametrize(
    "distort",
    [
        lambda X: X * 1e200,
        lambda X: X * 1e-200,
        lambda X: X + 1.7e15,
        lambda X: 0 * X,
        lambda X: X**15,
        np.sort,
        lambda X: X[:, :1],
    ],
    ids=["huge", "tiny", "far", "identical", "outliers", "sorted", "one column"],
)
def test_the_tree_on_awkward_data(distort, tree_visits):
    X = distort(np.random.default_rng(0).normal(size=(2100, 2)))
    assert_searches_match(X, None, nf.cdist(X, X), (4,))
    assert tree_visits


def test_bad_cells_are_found_on_the_way_to_the_tree():
    X, Y, _ = problem("euclidean", 0, 3000, 3000, 2)
    X[2999, 1] = np.nan
    for search in (
        lambda *tables: nf.kneighbors(*tables, k=3),
        lambda *tables: nf.radius_neighbors(*tables, radius=0.01),
    ):
        for tables, name in (((X, Y), "X"), ((Y, X), "Y"), ((X,), "X")):
            with pytest.raises(ValueError, match=f"row 2999 of {name} has a missing"):
                search(*tables)


def test_ties():
    assert nf.kneighbors([[0]], [[1], [-1]] * 3, k=3).index.tolist() == [[0, 1, 2]]


def test_only_the_own_row_is_left_out_among_duplicates():
    assert nf.kneighbors(np.zeros((5, 1)), k=2).index.tolist() == [[1, 2], [0, 2], [0, 1], [0, 1], [0, 1]]
    graph = nf.radius_neighbors(np.zeros((3, 1)), radius=0)
    assert (graph.indices.tolist(), graph.data.tolist()) == ([1, 2, 0, 2, 0, 1], [0] * 6)


@each_dtype
def test_the_radius_is_inclusive_to_the_last_bit(dtype):
    X = np.array([[0, 0, 0], [1, 1, 1]], dtype)
    radius = float(nf.kneighbors(X, k=1).distance[0, 0])
    assert nf.radius_neighbors(X, radius=radius).nnz == 2
    assert nf.radius_neighbors(X, radius=np.nextafter(radius, 0)).nnz == 0
    assert nf.radius_neighbors(X, X, radius=np.inf).nnz == 4


def test_precomputed():
    X, Y, _ = problem("euclidean", 0, 300, 400, 3)
    order = nf.cdist(X, Y).argsort(axis=1)
    for k in (3, 350):
        assert_array_equal(nf.kneighbors(nf.cdist(X, Y), metric="precomputed", k=k).index, order[:, :k])
    assert_searches_match(nf.cdist(X, X), None, nf.cdist(X, X), (3, 290), metric="precomputed")


def test_undefined_pairs():
    X = [[1, 0], [0, 0], [1, 1]]
    assert nf.kneighbors([[0, 1]], X, "cosine", k=2).index.tolist() == [[2, 0]]
    assert nf.radius_neighbors([[0, 1]], X, "cosine", radius=9).indices.tolist() == [0, 2]
    with pytest.raises(ValueError, match=r"row 0 of X .* 3 other records: cosine"):
        nf.kneighbors([[0, 1]], X, "cosine", k=3)
    with pytest.raises(ValueError, match=r"row 1 of X .* 1 other record: cosine"):
        nf.kneighbors(X, metric="cosine", k=1)


def test_empty_tables():
    X = np.eye(3)
    assert nf.kneighbors(X[:0], X, k=2).index.shape == (0, 2)
    assert nf.radius_neighbors(X[:0], X, radius=1).shape == (0, 3)
    assert nf.radius_neighbors(X[:0], radius=1).shape == (0, 0)
    assert nf.pdist(X[:1], "seuclidean").shape == (0,)
    assert nf.radius_neighbors(X, X[:0], radius=1).shape == (3, 0)
