"""Records as people hold them, the dtype rules, and `out`."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearfield as nf

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(30, 3)), rng.normal(size=(5, 3))
each_library = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])


def named(frame, array, order="abc"):
    return frame({name: array[:, "abc".index(name)] for name in order})


@each_library
def test_frames_are_matched_by_name(frame):
    for function in (nf.cdist, nf.nearest_two, nf.membership):
        assert_array_equal(function(named(frame, X, "cab"), named(pd.DataFrame, Y)), function(X, Y))
    assert_allclose(nf.similarity(named(frame, X), named(frame, Y, "bca")), nf.similarity(X, Y), atol=1e-15)
    with pytest.raises(ValueError, match=r"column names of XA .* lacks \['c'\]"):
        nf.cdist(named(frame, X, "ab"), named(frame, Y))


def test_parameters_follow_the_column_names():
    A, B = named(pd.DataFrame, X, "cab"), named(pd.DataFrame, Y)
    w = pd.Series({"b": 2.0, "c": 3.0, "a": 1.0})
    assert_array_equal(nf.cdist(A, B, w=w), nf.cdist(X, Y, w=[1, 2, 3]))
    with pytest.raises(ValueError, match="order of w is unclear"):
        nf.cdist(A, B, w=np.array([1.0, 2, 3]))
    with pytest.raises(ValueError, match="unclear"):
        nf.cdist(A, B, nf.Mahalanobis(np.eye(3)))


def test_two_rows_of_frames_are_matched_by_name():
    assert nf.paired(named(pd.DataFrame, X, "cab").iloc[0], named(pd.DataFrame, Y).iloc[0]) == nf.paired(X[0], Y[0])


MISSING = {
    "None": [[1, 1], [None, 0]],
    "None beside False": [[True, True], [None, False]],
    "masked": np.ma.array([[1, 1], [7, 0]], mask=[[0, 0], [1, 0]]),
    "pandas NA": pd.DataFrame({"a": pd.array([1, None], "Int64"), "b": [True, False]}),
    "pandas boolean": pd.DataFrame({"a": pd.array([True, None], "boolean"), "b": [1, 0]}),
    "pandas objects": pd.DataFrame({"a": [1, pd.NA], "b": [1, 0]}),
    "polars null": pl.DataFrame({"a": pl.Series([1, None], dtype=pl.Int16), "b": pl.Series([1, 0], dtype=pl.Int8)}),
    "polars boolean": pl.DataFrame({"a": [True, None], "b": [1.0, 0.0]}),
}


@pytest.mark.parametrize("table", MISSING.values(), ids=MISSING)
@pytest.mark.parametrize(("metric", "distance"), [("cityblock", 1), ("hamming", 0.5), ("jaccard", 0.5)])
def test_every_kind_of_missing(table, metric, distance):
    assert_array_equal(nf.cdist(table, [[1, 0]], metric), [[distance], [np.nan]])
    assert nf.paired(table, table, metric).dtype == np.float64
    with pytest.raises(ValueError, match="row 1 of X has a missing value"):
        nf.nearest(table, [[1, 0]], metric)


def test_false_is_not_missing():
    assert nf.cdist(np.array([[False, np.False_, 1]], object), [[1, 1, 1]], "cityblock") == 2


def test_strings():
    words = ["karolin", "kathrin", "kerstin"]
    for given in (words, np.array(words), pd.Series(words), pl.Series(words), [word.encode() for word in words]):
        assert_array_equal(nf.pdist(given, "hamming_count"), [3, 3, 4])
    assert nf.paired("naïve🙂", "naive🙂", "hamming_count") == 1
    assert nf.nearest(["kerstan"], words, "hamming") == (2, 1 / 7)
    with pytest.raises(ValueError, match="row 1 of X has 2 characters, not 3"):
        nf.pdist(["abc", "ab"], "hamming")


@each_library
def test_categories(frame):
    A = frame({"colour": ["red", "blue", None], "size": [1, 2, 2]})
    B = pd.DataFrame({"size": [2.0, 1.0], "colour": pd.Categorical(["blue", "green"], ["green", "blue"])})
    expected = [[2, 1], [0, 2], [np.nan, np.nan]]
    assert_array_equal(nf.cdist(A, B, "hamming_count"), expected)
    assert_array_equal(
        nf.cdist([["red", 1], ["blue", 2], [np.nan, 2]], [["blue", 2.0], ["green", 1]], "hamming_count"), expected
    )
    assert_array_equal(nf.cdist(A, np.array([["blue", 2], ["green", 1]], object), "hamming_count"), expected)


def test_sets():
    baskets = [{"tea", "milk"}, frozenset({"tea", 3}), set()]
    assert_array_equal(nf.pdist(pd.Series(baskets), "jaccard"), [2 / 3, 1, 1])
    assert nf.nearest_two([{"tea", 3, "jam"}], baskets, "jaccard") == (1, 1 / 3, 0, 3 / 4)


def test_result_dtypes():
    X32, Y32 = X.astype(np.float32), Y.astype(np.float32)
    widened = nf.cdist(X32.astype(float), Y32.astype(float))
    for _ in range(2):
        assert_array_equal(nf.cdist(X32, Y32), widened, strict=True)
        assert nf.pdist(X32).dtype == nf.nearest(X32, Y).distance.dtype == np.float64
        assert nf.nearest(X32, Y32).distance.dtype == nf.paired(X32, X32).dtype == np.float32


@pytest.mark.parametrize("count", [20, 1500])
def test_input_is_never_narrowed(count):
    far = rng.normal(size=(count, 3)) + 1.7e9
    for _ in range(2):
        assert_array_equal(nf.cdist(far, far, dtype=np.float32), nf.cdist(far, far).astype(np.float32), strict=True)
        assert_array_equal(nf.pdist(far, dtype="float32"), nf.pdist(far).astype(np.float32), strict=True)
    assert nf.cdist(np.int32([[2**24 + 1]]), np.int32([[2**24]]), dtype=np.float32) == 1


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_out_and_memory_maps(dtype, tmp_path):
    np.save(tmp_path / "X.npy", X)
    out = np.memmap(tmp_path / "out", dtype, "w+", shape=(30, 5))
    assert nf.cdist(np.load(tmp_path / "X.npy", mmap_mode="r"), Y, out=out) is out
    assert_array_equal(out, nf.cdist(X, Y).astype(dtype))
    condensed = np.empty(10, dtype)
    assert nf.pdist(Y, out=condensed) is condensed
    assert_array_equal(condensed, nf.pdist(Y).astype(dtype))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "hamming", nf.Mahalanobis(np.eye(32))])
@pytest.mark.parametrize("few_records", [False, True])
def test_searches_hold_neither_a_matrix_nor_a_converted_copy(metric, few_records):
    large, small = np.ones((200_000, 32), np.int16, order="F"), rng.normal(size=(40, 32))
    arguments = (small, large, metric) if few_records else (large, small, metric)
    with nf.set_options(threads=2):
        nf.nearest(*arguments)
        tracemalloc.start()
        nf.nearest(*arguments)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < large.size * 8 / 2


def test_single_rows_of_frames():
    frame = pd.DataFrame({"a": [0.0, 3], "b": [0.0, 4], "colour": ["red", "blue"], "size": ["small", "small"]})
    numbers, labels = frame[["a", "b"]], frame[["colour", "size"]]
    assert nf.paired(numbers.iloc[0], numbers.iloc[1], w=pd.Series({"b": 1, "a": 0})) == 4
    assert nf.paired(labels.iloc[0], labels.iloc[1], "hamming") == 0.5
    assert nf.paired(["red", "small"], ["blue", "small"], nf.Gower.fit(labels)) == 0.5


def test_fitted_metrics_match_numbered_columns_too():
    frame = pd.DataFrame(X * [1, 100, 5])
    for metric in (nf.Gower.fit(frame), nf.Mahalanobis.fit(frame)):
        assert_array_equal(nf.pdist(frame[[1, 2, 0]], metric), nf.pdist(frame, metric))


def test_missing_strings_sets_and_masked_rows():
    assert_array_equal(nf.pdist(["ab", None, "ac"], "hamming"), [np.nan, 0.5, np.nan])
    assert_array_equal(nf.pdist(pd.Series([{1}, None, {1, 2}]), "jaccard"), [np.nan, 0.5, np.nan])
    assert np.isnan(nf.pdist(list(MISSING["masked"])))
    with pytest.raises(ValueError, match="row 1 of X has a missing"):
        nf.nearest([["a"], [None]], [["a"]], lambda u, v: 0)


def test_dates_are_equal_in_any_unit():
    days = np.array([["2020-01-01"], ["2020-02-01"]], "M8[M]")
    as_polars = pl.DataFrame({"day": days[:, 0].astype("M8[D]")})
    for other in (days.astype("M8[s]"), as_polars, days):
        for metric in ("hamming", "gower"):
            assert nf.cdist(days.astype("M8[ns]"), other, metric).tolist() == [[0, 1], [1, 0]]


def test_repeated_column_names_count_by_position_unless_the_orders_differ():
    frame = pd.DataFrame([[0, 0.5, True], [3, 4.5, True]], columns=["a", "a", "b"])
    assert_array_equal(nf.cdist(frame, frame), [[0, 5], [5, 0]])
    with pytest.raises(ValueError, match=r"XA repeats the column names \['a'\]"):
        nf.cdist(frame, frame.iloc[:, ::-1])
