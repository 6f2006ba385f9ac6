"""Every metric in every function, dtype and layout, against the oracle."""

import numpy as np
import oracle
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import METRICS, NON_NEGATIVE, each_dtype, each_metric, problem, ragged_shapes, tolerance

import nearfield as nf

pytestmark = pytest.mark.sweep

# These are only as accurate as their prepared rows, so small distances get an absolute allowance.
PREPARED = {"cosine", "correlation", "mahalanobis", "jensenshannon"}


def assert_matches_oracle(actual, expected, metric, dtype):
    assert actual.dtype == dtype
    allowance = 16 * np.finfo(dtype).eps if metric in PREPARED else 0
    assert_allclose(actual, expected, rtol=tolerance(dtype), atol=allowance)


def assert_functions_agree(X, Y, params, matrix):
    """Every other function must return the very numbers in `matrix`."""
    order = matrix.argsort(axis=1, kind="stable")
    ranked = np.take_along_axis(matrix, order, axis=1)
    two = nf.nearest_two(X, Y, **params)
    assert_array_equal([two.index, two.second_index], order[:, :2].T)
    assert_array_equal([two.distance, two.second_distance], ranked[:, :2].T)
    one = nf.nearest(X, Y, **params)
    assert_array_equal(one, two[:2])
    assert one.index.dtype == two.second_index.dtype == np.intp
    assert one.distance.dtype == two.second_distance.dtype == matrix.dtype
    for k in {min(5, len(Y)), min(20, len(Y))}:
        assert_array_equal(nf.kneighbors(X, Y, k=k, **params), (order[:, :k], ranked[:, :k]))
    radius = ranked[0, 1]
    graph = nf.radius_neighbors(X, Y, radius=radius, **params).tocoo()
    assert_array_equal(graph.coords, np.nonzero(matrix <= radius))
    assert_array_equal(graph.data, matrix[matrix <= radius], strict=True)
    weights = nf.membership(X, Y, **params)
    assert weights.dtype == matrix.dtype
    assert_allclose(weights, oracle.membership(matrix, 2), rtol=tolerance(matrix.dtype), atol=1e-35)


@each_metric
@each_dtype
def test_ragged_shapes(metric, dtype):
    for seed, shape in enumerate(ragged_shapes(sum(metric.encode()), 10)):
        if metric == "mahalanobis":
            shape = (*shape[:2], min(shape[2], 129))
        X, Y, params = problem(metric, seed, *shape, dtype)
        matrix = nf.cdist(X, Y, dtype=dtype, **params)
        assert_matches_oracle(matrix, oracle.cdist(X, Y, **params), metric, dtype)
        assert_functions_agree(X, Y, params, matrix)

        square = nf.cdist(Y, Y, dtype=dtype, **params)
        assert_array_equal(square, square.T)
        assert_array_equal(nf.pdist(Y, dtype=dtype, **params), square[np.triu_indices(len(Y), 1)])

        labels = np.arange(len(Y)) % 3
        expected = oracle.silhouettes(square.astype(float), labels)
        assert_allclose(nf.silhouette_samples(Y, labels, **params), expected, atol=tolerance(dtype))

        count = min(len(X), len(Y))
        pairs = nf.paired(X[:count], Y[:count], **params)
        if metric == "mahalanobis":  # whitens the differences, as no row may be another's origin
            assert_matches_oracle(pairs, np.diag(matrix), metric, dtype)
        else:
            assert_array_equal(pairs, np.diag(matrix))


@pytest.mark.parametrize("metric", [name for name in METRICS if "w" in METRICS[name].parameters])
@each_dtype
def test_column_weights(metric, dtype):
    for seed, shape in enumerate([(9, 21, 6), (3, 2, 700), (35, 5, 131)]):
        X, Y, params = problem(metric, seed, *shape, dtype)
        params["w"] = np.random.default_rng(seed).uniform(0.1, 3, X.shape[1]) * (np.arange(X.shape[1]) != 1)
        matrix = nf.cdist(X, Y, dtype=dtype, **params)
        assert_matches_oracle(matrix, oracle.cdist(X, Y, **params), metric, dtype)
        assert_functions_agree(X, Y, params, matrix)
        assert_array_equal(nf.paired(X[:2], Y[:2], **params), np.diag(matrix)[:2])


def _read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def _unaligned(array):
    moved = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[:] = array
    return moved


def _names(array):
    return [f"c{at}" for at in range(array.shape[1])]


LAYOUTS = {
    "list": np.ndarray.tolist,
    "fortran": np.asfortranarray,
    "every other column": lambda array: np.repeat(array, 2, axis=1)[:, ::2],
    "every other row": lambda array: np.repeat(array, 2, axis=0)[::2],
    "rows backwards": lambda array: array[::-1].copy()[::-1],
    "columns backwards": lambda array: array[:, ::-1].copy()[:, ::-1],
    "fortran, columns backwards": lambda array: np.asfortranarray(array[:, ::-1])[:, ::-1],
    "read-only": _read_only,
    "unaligned": _unaligned,
    "byte-swapped": lambda array: array.astype(array.dtype.newbyteorder()),
    "objects": lambda array: array.astype(object),
    "long double": lambda array: array.astype(np.longdouble),
    "masked": lambda array: np.ma.array(array, mask=False),
    "pandas": lambda array: pd.DataFrame(array, columns=_names(array)),
    "pandas by column": lambda array: pd.concat([pd.Series(column) for column in array.T], axis=1),
    "pandas nullable": lambda array: pd.DataFrame(array, dtype="Float64"),
    "polars": lambda array: pl.DataFrame(array, schema=_names(array), orient="row"),
}


@each_metric
@pytest.mark.parametrize("shape", [(19, 11, 9), (2100, 5, 9)])
def test_layouts_give_the_same_bits(metric, shape):
    X, Y, params = problem(metric, 0, *shape)
    originals = X.copy(), Y.copy()

    def results(X, Y):
        return (
            nf.cdist(X, Y, **params),
            nf.cdist(Y, X, **params),
            nf.pdist(Y, **params),
            nf.paired(X, X, **params),
            nf.nearest_two(X, Y, **params),
            nf.nearest(Y, X, **params),
            nf.membership(X, Y, **params),
        )

    expected = results(X, Y)
    for name, layout in LAYOUTS.items():
        for actual, wanted in zip(results(layout(X), layout(Y)), expected, strict=True):
            assert_array_equal(actual, wanted, err_msg=name)
    assert_array_equal(X, originals[0])
    assert_array_equal(Y, originals[1])


@each_metric
def test_every_real_dtype(metric):
    X, Y, params = problem(metric, 0, 12, 7, 70)
    X, Y = (np.nan_to_num(np.abs(table)).round().clip(max=1 if metric == "haversine" else 9) for table in (X, Y))
    for dtype in (bool, np.int8, np.uint8, np.int16, np.uint32, np.int64, np.uint64, np.float16, np.float32):
        A, B = X.astype(dtype), Y.astype(dtype)
        expected = nf.cdist(A.astype(float), B.astype(float), **params)
        assert_array_equal(nf.cdist(A, B, **params), expected, strict=True)
        assert_array_equal(nf.cdist(A, B.astype(float), **params), expected, strict=True)


@each_metric
def test_missing_cells(metric):
    X, Y, params = problem(metric, 0, 40, 20, 5)
    clean_X, clean_Y = X.copy(), Y.copy()
    X[33, 1] = Y[0, 0] = Y[17, -1] = np.nan
    assert_matches_oracle(nf.cdist(X, Y, **params), oracle.cdist(X, Y, **params), metric, np.float64)
    if metric in oracle.SKIP_MISSING:
        return
    assert np.flatnonzero(np.isnan(nf.paired(X[:20], Y, **params))).tolist() == [0, 17]
    for function in (nf.nearest, nf.nearest_two, nf.membership):
        with pytest.raises(ValueError, match="row 33 of X has a missing value"):
            function(X, clean_Y, **params)
        with pytest.raises(ValueError, match="row 0 of centers has a missing value"):
            function(clean_X, Y, **params)


@each_metric
@pytest.mark.parametrize("shape", [(1, 3, 4), (3000, 70, 4), (2, 40_000, 4)])
def test_infinite_cells_cannot_be_ranked(metric, shape):
    X, Y, params = problem(metric, 0, *shape)
    for function in (nf.nearest, nf.nearest_two, nf.membership):
        function(X, Y, **params)
        for table, name in ((X, "X"), (Y, "centers")):
            table[-1, 1], saved = -np.inf, table[-1, 1]
            with pytest.raises(ValueError, match=f"row {len(table) - 1} of {name} has an infinite value in column 1"):
                function(X, Y, **params)
            table[-1, 1] = saved


@each_metric
@each_dtype
@pytest.mark.parametrize("shape", [(3001, 67, 13), (2, 30_011, 13), (150, 301, 600)])
def test_same_bits_in_any_batch_on_any_threads(metric, dtype, shape):
    X, Y, params = problem(metric, 1, *shape, dtype)

    def results(X):
        return (
            nf.cdist(X, Y, dtype=dtype, **params),
            np.transpose(nf.nearest_two(X, Y, **params)),
            nf.membership(X, Y, **params),
        )

    with nf.set_options(threads=1):
        expected = results(X)
        condensed = nf.pdist(Y[:500], dtype=dtype, **params)
    assert_functions_agree(X, Y, params, expected[0])
    for threads in (2, 5):
        with nf.set_options(threads=threads):
            for rows in (slice(None), slice(1, 2), slice(1, 20)):
                for actual, wanted in zip(results(X[rows]), expected, strict=True):
                    assert_array_equal(actual, wanted[rows])
            assert_array_equal(nf.pdist(Y[:500], dtype=dtype, **params), condensed)


@pytest.mark.parametrize("metric", [name for name in NON_NEGATIVE if name != "russellrao"])
@each_dtype
def test_identical_rows_are_at_zero(metric, dtype):
    X, _, params = problem(metric, 2, 30, 1, 37, dtype)
    assert not np.diag(nf.cdist(X, X, dtype=dtype, **params)).any()
    assert not nf.paired(X, X, **params).any()
    assert not nf.nearest(X, X, **params).distance.any()


@each_metric
def test_empty_input(metric):
    X, Y, params = problem(metric, 0, 5, 3, 4)
    for _ in range(2):  # the second call takes the path for arrays of a known kind
        assert nf.cdist(X[:0], Y, **params).shape == (0, 3)
        assert nf.cdist(X, Y[:0], **params).shape == (5, 0)
        assert nf.pdist(X[:0], **params).shape == nf.pdist(X[:1], **params).shape == (0,)
        assert nf.paired(X[:0], Y[:0], **params).shape == (0,)
        assert nf.nearest_two(X[:0], Y, **params).gap.shape == (0,)
        assert nf.membership(X[:0], Y, **params).shape == (0, 3)


@each_metric
def test_aliases_in_any_case(metric):
    X, Y, params = problem(metric, 0, 3, 3, 4)
    for alias in (metric, *METRICS[metric].aliases):
        assert_array_equal(
            nf.cdist(X, Y, **params | {"metric": alias.upper()}), nf.cdist(X, Y, **params | {"metric": metric})
        )
