"""`Index` gives the bits of the functions, on every route and for every kind of record."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from samples import each_dtype, each_search_metric, problem
from scipy import sparse

import nearfield as nf
from nearfield._engine.tiled import Tiled
from nearfield._metrics import holding
from nearfield._search.tree.choice import TreeChoice
from nearfield.cluster import DBSCAN, Birch, FuzzyCMeans, KMeans, KMedoids
from nearfield.features import CentroidFeatures

rng = np.random.default_rng(0)


def assert_same(found, expected):
    assert type(found) is type(expected)
    if sparse.issparse(found):
        found, expected = ((each.indptr, each.indices, each.data) for each in (found, expected))
    for each in zip(found, expected, strict=True) if isinstance(found, tuple) else [(found, expected)]:
        assert_array_equal(*each, strict=True)


def assert_as_the_functions(index, X, Y, k=3, **params):
    assert_same(index.kneighbors(X, k=k), found := nf.kneighbors(X, Y, k=k, **params))
    assert_same(index.kneighbors(k=k), nf.kneighbors(Y, k=k, **params))
    radius = float(np.median(found.distance))
    assert_same(index.radius_neighbors(X, radius=radius), nf.radius_neighbors(X, Y, radius=radius, **params))
    for name in ("nearest", "nearest_two", "cdist", "membership")[: 4 - (params.get("metric") == "negative_dot")]:
        assert_same(getattr(index, name)(X), getattr(nf, name)(X, Y, **params))


def assert_sorted_matrix(index, X, matrix, ks=(1, 10), where=None):
    """Against a stable sort, for a batch and for its first record alone."""
    matrix = matrix if where is None else np.where(where, matrix, np.nan)
    order = matrix.argsort(axis=1, kind="stable")
    for k in ks:
        expected = nf.Neighbors(order[:, :k], np.take_along_axis(matrix, order[:, :k], axis=1))
        assert_same(index.kneighbors(X, k=k, where=where), expected)
        assert_same(index.kneighbors(X[0], k=k, where=where), nf.Neighbors(*(each[0] for each in expected)))
    radius = float(np.median(expected.distance[:, -1]))
    assert_array_equal(index.radius_neighbors(X, radius=radius, where=where).indices, np.nonzero(matrix <= radius)[1])


@pytest.mark.sweep
@each_search_metric
@each_dtype
def test_every_metric(metric, dtype):
    X, Y, params = problem(metric, 0, 9, 70, 5, dtype)
    index = pickle.loads(pickle.dumps(nf.Index(Y, **params)))
    for _ in range(2):  # the second time, the arrays are of a known kind
        assert_as_the_functions(index, X, Y, **params)
    assert_same(index.kneighbors(X.tolist(), k=2), nf.kneighbors(X.tolist(), Y, k=2, **params))


@pytest.mark.parametrize(
    ("metric", "dtype"), [("euclidean", "f4"), ("haversine", "f4"), ("mahalanobis", "f8"), ("cosine", "f8")]
)
def test_few_columns_go_through_the_tree(metric, dtype, tree_visits):
    X, Y, params = problem(metric, 0, 40, 5000, 3, dtype)
    Y[::2] = Y[::2].round(1) + 0.01
    index = nf.Index(Y, **params)
    for records in (X, X.astype(float) + 1e-9):
        matrix = nf.cdist(records, Y, dtype=records.dtype, **params)
        for where in (None, rng.uniform(size=5000) < 0.02):
            tree_visits.clear()
            assert_sorted_matrix(index, records, matrix, (1, 5, 40), where)
            assert len(tree_visits) >= 7
    assert_as_the_functions(pickle.loads(pickle.dumps(index)), X, Y, **params)
    assert index.nbytes <= 2.5 * Y.nbytes + 32 * len(Y)


def test_wide_rows_that_lie_in_few_dimensions_go_through_the_tree_too(tree_visits):
    rows = (rng.normal(size=(20_020, 2)) @ rng.normal(size=(2, 40))).astype("f4")
    X, Y = rows[:20], rows[20:]
    assert_sorted_matrix(nf.Index(Y), X, nf.cdist(X, Y, dtype="f4"))
    assert len(tree_visits) == 5


def test_a_long_job_gets_a_tree_that_the_index_does_not_keep(tree_visits, monkeypatch):
    monkeypatch.setattr(TreeChoice, "to_keep", lambda *_: None)
    Y = (rng.normal(size=(30_000, 2)) @ rng.normal(size=(2, 40))).astype("f4")
    index = nf.Index(Y)
    size, few = index.nbytes, index.kneighbors(Y[:9], k=3)
    assert not tree_visits
    assert_same(nf.Neighbors(*(each[:9] for each in index.kneighbors(k=3, include_self=True))), few)
    assert tree_visits
    assert index.nbytes == size


STORED = {
    "f4": lambda Y: Y.astype("f4"),
    "f2": lambda Y: Y.astype("f2"),
    "i1": lambda Y: (Y * 20).astype("i1"),
    "u1": lambda Y: (Y * 20 + 128).astype("u1"),
}


@pytest.mark.parametrize(
    ("metric", "stored"),
    [
        ("cosine", "f4"),
        ("cosine", "f2"),
        ("negative_dot", "f4"),
        ("negative_dot", "i1"),
        ("euclidean", "f2"),
        ("euclidean", "u1"),
        ("cityblock", "f2"),
    ],
)
def test_many_columns_are_searched_as_they_are_stored(metric, stored, sweeps):
    X, Y = (STORED[stored](rng.normal(size=(count, 200))) for count in (20, 12_000))
    Y[7::50] = Y[7]
    index, where = nf.Index(Y, metric), rng.uniform(size=len(Y)) < 0.3
    for records in (X, X.astype(float).tolist()):
        matrix = nf.cdist(records, Y, metric, dtype="f4" if stored[0] == "f" and records is X else "f8")
        assert_sorted_matrix(index, records, matrix, (1, 10, 100))
        assert_sorted_matrix(index, records, matrix, (10,), where)
    assert index.nbytes <= 2.5 * Y.nbytes + 32 * len(Y)
    has_room = stored[0] == "f" or 8 in nf._runtime.tuning.DIGIT_BITS  # 16-bit digits are twice the size of 8-bit rows
    assert any(done for done, _ in sweeps) == (metric != "cityblock" and has_room)
    tracemalloc.start()
    with nf.set_options(threads=1):  # each converts a block of its own
        index.kneighbors(records[0], k=10), nf.kneighbors(records[:1], Y, metric, k=10)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < Y.size * 8 / 3


def test_every_float16_widens_exactly():
    cells = np.arange(2**16, dtype=np.uint16).view(np.float16)[:, None]
    assert_array_equal(nf.cdist(cells, [[-1]], "negative_dot"), cells.astype(float))


def test_one_record_has_no_record_axis():
    Y = np.array([[0.0, 0], [3, 4], [6, 8]])
    index = nf.Index(pd.DataFrame(Y, columns=["a", "b"]))
    for record in ([3, 0], (3.0, 0), np.array([3.0, 0]), pd.Series({"b": 0, "a": 3}), sparse.coo_array([3.0, 0])):
        assert index.nearest(record) == (0, 3)
        assert index.nearest_two(record).gap == 1
        assert index.kneighbors(record, k=2).index.tolist() == [0, 1]
        assert index.cdist(record).shape == index.membership(record).shape == (3,)
        graph = index.radius_neighbors(record, radius=4)
        assert (graph.shape, graph.indices.tolist(), graph.data.tolist()) == ((3,), [0, 1], [3, 4])


FRAME = pd.DataFrame({"age": [20, 30, 60, 41, 35], "region": ["north", "east", "south", "north", "east"]})
NEW = pd.DataFrame({"region": ["west", "north"], "age": [33, 70]})
KINDS = {
    "sets": ([{1, 2}, {2, 3}, {3}, {1, 2, 3}, set()], [{1, 9, 8}, {9, 3}], "jaccard"),
    "strings": (["abc", "abd", "xyz", "xbc", "ayz"], ["abz", "qqc"], "hamming"),
    "categories": (FRAME, NEW, "hamming"),
    "text against numbers": (FRAME, NEW.assign(age=["old", 30]), "hamming"),
    "a mixed frame": (pl.from_pandas(FRAME), NEW, nf.Gower.fit(FRAME[:2][["region", "age"]])),
    "sparse rows": (
        sparse.random_array((30, 500), density=0.1, rng=0),
        sparse.random_array((4, 500), density=0.1, rng=1),
        "cosine",
    ),
    "long integers": (np.arange(5)[:, None] ** 2 + 2**60, np.array([[3], [7]]) + 2**60, "cityblock"),
    "a function": (["a", "bb", "cccc", "dd", "eee"], ["zzz"], lambda u, v: abs(len(u) - len(v))),
}


@pytest.mark.parametrize(("Y", "X", "metric"), KINDS.values(), ids=KINDS)
def test_every_kind_of_record(Y, X, metric):
    index = nf.Index(Y, metric)
    assert_as_the_functions(index, X, Y, metric=metric)
    first = X.iloc[0] if hasattr(X, "iloc") else X.toarray()[0] if sparse.issparse(X) else X[0]
    assert index.nearest(first) == tuple(each[0] for each in index.nearest(X))
    if not callable(metric):
        stored = pickle.dumps(index)
        assert b"nearfield._" not in stored
        assert_as_the_functions(pickle.loads(stored), X, Y, metric=metric)


def test_a_level_that_the_fit_never_saw_is_the_same_in_rows_and_records():
    metric = nf.Gower.fit(pd.DataFrame({"c": pd.Categorical(["low", "high"], ["low", "high"], ordered=True)}))
    assert nf.Index([["odd"], ["low"]], metric).cdist([["new"], ["odd"]]).tolist() == [[1, 1], [0, 1]]


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis", "gower", "mixed"])
def test_what_is_omitted_is_learned_from_the_rows(metric):
    X, Y = rng.normal(size=(2, 30, 3)) * [1, 10, 100]
    index = nf.Index(Y, metric)
    assert_as_the_functions(index, X, Y, metric=index.metric, **index.metric_params)
    np.testing.assert_allclose(index.cdist(Y)[0, 1:], nf.pdist(Y, metric)[:29], rtol=1e-12)


def test_own_rows_with_duplicates_and_masks():
    Y, where = np.array([[0.0], [0], [0], [5], [6]]), np.array([True, False, True, True, False])
    lazy, square = da.from_array(Y, chunks=2), nf.cdist(Y, Y)
    for search in (
        nf.Index(Y).kneighbors,
        lambda **asked: nf.kneighbors(Y, **asked),
        lambda **asked: nf.kneighbors(square, metric="precomputed", **asked),
        lambda **asked: dask.compute(*nf.kneighbors(lazy, **asked)),
        lambda **asked: dask.compute(*nf.kneighbors(da.from_array(square, chunks=2), metric="precomputed", **asked)),
    ):
        assert search(k=2, include_self=True)[0].tolist() == [[0, 1], [1, 0], [2, 0], [3, 4], [4, 3]]
        assert search(k=2, where=where)[0].tolist() == [[2, 3], [0, 2], [0, 3], [0, 2], [3, 0]]
        index, distance = search(k=2, where=where, include_self=True)
        assert (index.tolist(), distance[:, 0].tolist()) == ([[0, 2], [0, 2], [2, 0], [3, 0], [3, 0]], [0, 0, 0, 0, 1])
    assert nf.radius_neighbors(Y, radius=1, where=where, include_self=True).indices.tolist() == [0, 2] * 3 + [3, 3]
    found = nf.kneighbors([[1.0], [2]], metric="negative_dot", k=2, include_self=True)
    assert (found.index.tolist(), found.distance.tolist()) == ([[0, 1], [1, 0]], [[-1, -2], [-4, -2]])


def test_it_never_changes_and_threads_may_share_it():
    X, Y, w = rng.normal(size=(64, 40)), rng.normal(size=(3000, 40)), np.ones(40)
    expected, index = nf.kneighbors(X, Y, k=4, w=w).index, nf.Index(Y, w=w)
    Y[:], w[:] = 0, 0
    with ThreadPoolExecutor(8) as pool:
        assert_array_equal(list(pool.map(lambda record: index.kneighbors(record, k=4).index, X)), expected)
    sets = [{1}, {2}]
    index = nf.Index(sets, "jaccard")
    sets[0].add(3)
    assert pickle.loads(pickle.dumps(index)).nearest({1}) == (0, 0)


@pytest.mark.parametrize("columns", [2, 100])
def test_a_memory_map_is_referred_to(columns, tmp_path, monkeypatch):
    X, Y = (rng.normal(size=(count, columns)).astype("f4") for count in (5, 4000))
    joblib.dump(nf.Index(Y, "cosine"), tmp_path / "index")
    assert (tmp_path / "index").stat().st_size < Y.nbytes + 1000
    matrix = nf.cdist(X, Y, "cosine", dtype="f4")
    for is_too_large in (False, True):
        monkeypatch.setattr(holding, "fits_in_memory", lambda size: not is_too_large)  # noqa: B023
        monkeypatch.setattr(holding, "free_memory", lambda: 0)
        index = joblib.load(tmp_path / "index", mmap_mode="r")
        assert holding.file_span(index._held.table)
        assert (index.nbytes == Y.nbytes) == is_too_large
        assert_sorted_matrix(index, X, matrix)


def test_dask_records():
    X, Y = rng.normal(size=(2, 50, 3))
    index, lazy, where = nf.Index(Y), da.from_array(X, chunks=(20, 2)), np.arange(50) % 2 == 0
    for name, asked in (("kneighbors", {"k": 3, "where": where}), ("nearest", {}), ("nearest_two", {"where": where})):
        assert_array_equal(dask.compute(*getattr(index, name)(lazy, **asked)), getattr(index, name)(X, **asked))
    for method in (index.cdist, index.membership):
        assert_same(method(lazy).compute(), method(X))


@pytest.mark.parametrize(
    "model", [KMeans(3), KMedoids(3), FuzzyCMeans(3), Birch(threshold=0.1), DBSCAN(0.2), CentroidFeatures(3)], ids=repr
)
def test_a_fitted_model_prepares_its_centres_once(model, monkeypatch):
    X = rng.normal(size=(200, 3))
    model.set_params(metric="cosine").fit(X)
    methods = [getattr(model, name) for name in ("predict", "transform", "membership") if hasattr(model, name)]
    methods[0](X[:1])
    sizes, rows = [], Tiled.rows
    monkeypatch.setattr(Tiled, "rows", lambda self, block, *rest: sizes.append(len(block)) or rows(self, block, *rest))
    for method in methods:
        method(X[:1])
    assert sizes == [1] * len(methods)


def test_edited_centres_are_noticed():
    model = KMeans(2, init=[[0], [9]]).fit([[0], [9]])
    assert model.predict([[1]]) == 0
    model.cluster_centers_[:] = model.cluster_centers_[::-1].copy()
    assert model.predict([[1]]) == 1


INDEX = nf.Index(np.eye(3))
REFUSALS = [
    (lambda: nf.Index([[0], [np.nan]]), ValueError, "row 1 of Y has a missing"),
    (lambda: nf.Index(np.empty((0, 2))), ValueError, "at least one row"),
    (lambda: nf.Index(np.eye(2), "precomputed"), ValueError, "use the functions"),
    (lambda: nf.Index(np.eye(2), p=3), TypeError, "takes only w"),
    (lambda: INDEX.nearest([0, np.nan, 0]), ValueError, "row 0 of X has a missing"),
    (lambda: INDEX.nearest(np.zeros(2)), ValueError, "same number of columns"),
    (lambda: INDEX.nearest(None), TypeError, "X is required"),
    (lambda: INDEX.nearest_two(np.zeros(3), where=[True, False, False]), ValueError, "at least 2"),
    (lambda: INDEX.kneighbors(k=2, where=[True, True, False]), ValueError, "only 1 other"),
    (lambda: INDEX.kneighbors(k=1, where=[0, 2, 1]), TypeError, "boolean mask"),
    (lambda: INDEX.kneighbors(k=1, where=[True]), ValueError, "each of the 3 rows"),
    (lambda: INDEX.kneighbors(np.eye(3), k=1, include_self=True), ValueError, "against itself"),
]


@pytest.mark.parametrize(("call", "error", "words"), REFUSALS, ids=[each[2] for each in REFUSALS])
def test_refusal(call, error, words):
    with pytest.raises(error, match=words):
        call()
