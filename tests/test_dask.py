import pickle

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from processes import python
from samples import problem
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning

import nearfield as nf
from nearfield import cluster
from nearfield.features import CentroidFeatures

X = make_blobs(3000, 6, centers=5, cluster_std=4, random_state=0)[0]
CHUNKINGS = [(37, 2), ((1, 0, 150, 49), -1)]


def refuse_to_compute(*arguments, **settings):
    raise AssertionError("the call was not lazy")


def assert_same(lazy, expected):
    lazy, expected = (each if isinstance(each, tuple) else (each,) for each in (lazy, expected))
    for part, computed, wanted in zip(lazy, dask.compute(*lazy), expected, strict=True):
        assert (type(part), part.shape, part.dtype) == (da.Array, wanted.shape, wanted.dtype)
        assert_array_equal(computed, wanted, strict=True)


@pytest.mark.parametrize("chunks", CHUNKINGS)
@pytest.mark.parametrize(
    ("name", "dtype"), [("euclidean", "f4"), ("hamming", "i8"), ("cosine", "f8"), ("mahalanobis", "f8")]
)
def test_the_same_bits_however_it_is_chunked(name, dtype, chunks):
    A, B, params = problem(name, 0, 200, 200, 5, dtype)
    lazy_A, lazy_B = da.from_array(A, chunks), da.from_array(B, chunks)
    for tables in ((lazy_A, B), (lazy_A, lazy_B), (A, lazy_B)):
        for function in (nf.cdist, nf.nearest, nf.nearest_two, nf.membership):
            assert_same(function(*tables, **params), function(A, B, **params))
        assert_same(nf.kneighbors(*tables, k=60, **params), nf.kneighbors(A, B, k=60, **params))
    assert_same(nf.kneighbors(lazy_A, k=3, **params), nf.kneighbors(A, k=3, **params))


def test_nothing_is_computed_until_asked():
    lazy, model = da.from_array(X, 500), cluster.KMeans(3).fit(X)
    with dask.config.set(scheduler=refuse_to_compute):
        results = (
            nf.cdist(lazy, lazy),
            nf.nearest_two(lazy, X[:3]).gap,
            nf.kneighbors(lazy, k=2).index,
            model.transform(lazy),
        )
        with pytest.raises(ValueError, match="same number of columns"):
            nf.nearest(lazy, X[:3, :2])
        with pytest.raises(TypeError, match="compute"):
            nf.pdist(lazy)
    assert [result.shape for result in results] == [(3000, 3000), (3000,), (3000, 2), (3000, 3)]


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis", "gower", "mixed"])
def test_parameters_are_estimated_once(metric):
    records = np.random.default_rng(0).normal(size=(20_000, 30)) + np.arange(20_000)[:, None] / 999
    records[0, 0] = np.nan
    for chunks in (777, 9001):
        assert_same(
            nf.cdist(da.from_array(records, chunks), records[5:9], metric), nf.cdist(records, records[5:9], metric)
        )


def test_precomputed_and_errors_that_name_the_row():
    distances = nf.cdist(X, X[:4])
    for function in (nf.nearest_two, nf.membership):
        assert_same(
            function(da.from_array(distances, 700), metric="precomputed"), function(distances, metric="precomputed")
        )
    bad = X.copy()
    bad[2222] = np.nan
    lazy = da.from_array(bad, 700)
    for run in (
        nf.nearest(lazy, X[:3]).index.compute,
        nf.membership(lazy, X[:3]).compute,
        lambda: cluster.KMeans(2).fit(lazy),
    ):
        with pytest.raises(ValueError, match="row 2222 of X"):
            run()
    with pytest.raises(ValueError, match="row 2222 of X has no defined distance"):
        nf.nearest(da.nan_to_num(lazy), X[:3], "cosine").index.compute()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_fitted_estimators_take_dask_arrays(dtype):
    records = X[:200].astype(dtype)
    models = (
        cluster.KMedoids(3),
        cluster.FuzzyCMeans(3),
        cluster.DBSCAN(8),
        cluster.Birch(),
        CentroidFeatures(3, features="all"),
    )
    for model in models:
        model.fit(records)
        for method in {"predict", "transform", "membership"} & set(dir(model)):
            assert_same(getattr(model, method)(da.from_array(records, CHUNKINGS[1])), getattr(model, method)(records))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "mahalanobis", "seuclidean"])
@pytest.mark.parametrize(("clusters", "tol"), [(4, 1e-3), (70, 0)])
def test_kmeans_runs_the_same_loop(metric, clusters, tol):
    weights = np.r_[np.zeros(800), np.linspace(1, 3, 2200)]
    model = cluster.KMeans(clusters, metric=metric, init=X[-clusters:], tol=tol)
    expected = pickle.loads(pickle.dumps(model.fit(X, sample_weight=weights)))
    model.fit(da.from_array(X, (700, 4)), sample_weight=da.from_array(weights, 1000))
    assert_allclose(model.cluster_centers_, expected.cluster_centers_, atol=1e-12)
    assert (model.inertia_, model.n_iter_) == (pytest.approx(expected.inertia_, rel=1e-12), expected.n_iter_)
    assert_same(model.labels_, expected.labels_)
    assert b"dask" not in pickle.dumps(model)


def test_kmeans_from_a_sample_and_from_a_bad_start():
    lazy = da.from_array(X, 700)
    assert cluster.KMeans(5, random_state=0).fit(lazy).inertia_ == pytest.approx(
        cluster.KMeans(5, random_state=0).fit(X).inertia_, rel=1e-3
    )
    assert len(set(cluster.KMeans(4, init=np.full((4, 6), 999)).fit(lazy).labels_.compute())) == 4
    with pytest.raises(ValueError, match="centre is a mean"):
        cluster.KMeans(2, metric="cityblock").fit(lazy)


@pytest.mark.slow
def test_a_real_cluster_survives_a_worker_killed_in_mid_fit(tmp_path):
    (tmp_path / "job.py").write_text("""
import logging, os, signal
import dask.array as da, numpy as np
from dask.distributed import Client, LocalCluster
import nearfield as nf
from nearfield.cluster import KMeans
from nearfield._dask import kmeans as _distributed

if __name__ == "__main__":
    settings = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    with LocalCluster(n_workers=2, threads_per_worker=1, **settings) as workers, Client(workers) as client:
        lazy = da.random.default_rng(0).normal(size=(40_000, 8), chunks=(5000, 8)).persist()
        X = lazy.compute()
        assert (nf.nearest_two(lazy, X[:9]).gap.compute() == nf.nearest_two(X, X[:9]).gap).all()
        model = KMeans(80, init=X[:80], max_iter=8, tol=0)
        calm, steps, step = model.fit(lazy).cluster_centers_, [], _distributed.OnWorkers.sums
        victim = next(iter(client.run(os.getpid).values()))

        def killing(*arguments):
            steps.append(1)
            if len(steps) == 4:
                os.kill(victim, signal.SIGKILL)
            return step(*arguments)

        _distributed.OnWorkers.sums = killing
        assert (model.fit(lazy).cluster_centers_ == calm).all() and len(steps) > 8
        assert victim not in client.run(os.getpid).values()
        assert np.allclose(model.fit(X).cluster_centers_, calm, rtol=0, atol=1e-12)
        print("done")
""")
    assert python("-u", tmp_path / "job.py").endswith("done")


def test_tables_in_memory_keep_their_masks_names_and_cells():
    frame, lazy = pd.DataFrame(X[:60], columns=list("abcdef")), da.from_array(X[60:100], (15, 6))
    turned, fitted = frame[list("fedcba")], nf.Mahalanobis.fit(frame)
    masked, w = np.ma.masked_greater(X[:60], 15), pd.Series(np.arange(6.0), list("fedcba"))
    for table, params in (
        (turned, {"metric": fitted}),
        (frame, {"w": w}),
        (sparse.csr_array(X[:60]), {}),
        (masked, {}),
    ):
        for function in (nf.cdist,) if table is masked else (nf.cdist, nf.nearest_two, nf.membership):
            assert_same(function(table, lazy, **params), function(table, X[60:100], **params))
            assert_same(function(lazy, table, **params), function(X[60:100], table, **params))
    with pytest.raises(ValueError, match="missing value"):
        nf.nearest(masked, lazy).index.compute()


def test_a_later_change_to_the_centers_does_not_reach_a_lazy_result():
    lazy, centers, w = da.from_array(X, (900, 6)), X[:5].copy(), np.arange(1.0, 7)
    calls = nf.cdist, nf.nearest, nf.membership
    results, expected = ([call(table, centers, w=w) for call in calls] for table in (lazy, X))
    centers[:], w[:] = 0, 1
    for result, wanted in zip(results, expected, strict=True):
        assert_same(result, wanted)


@pytest.mark.parametrize("others", [9, 50])
def test_kneighbors_on_ready_distances(others):
    matrix = nf.cdist(X[:50], X[:others])
    lazy = da.from_array(matrix, (15, 7))
    assert_same(nf.kneighbors(lazy, metric="precomputed", k=3), nf.kneighbors(matrix, metric="precomputed", k=3))


def test_empty_clusters_are_filled_as_in_memory():
    model, lazy = cluster.KMeans(6, init=np.vstack([X[:1], X[:1], X[:4] + 999])), da.from_array(X, (700, 6))
    assert_allclose(model.fit(lazy).cluster_centers_, model.fit(X).cluster_centers_, rtol=1e-12)
    with pytest.warns(ConvergenceWarning):
        cluster.KMeans(3).fit(lazy, sample_weight=np.arange(len(X)) < 2)


def test_errors_that_name_the_argument():
    lazy = da.from_array(X, (700, 6))
    with pytest.raises(ValueError, match="centers must be 2-dimensional"):
        nf.nearest(lazy, X[0])
    with pytest.raises(ValueError, match="X must be 2-dimensional"):
        nf.nearest(X[0], lazy)
    with pytest.raises(ValueError, match="leave out="):
        nf.membership(lazy, X[:3], out=np.empty((len(X), 3)))
    with pytest.raises(TypeError, match="dense chunks"):
        cluster.KMeans(2).fit(lazy.map_blocks(sparse.csr_array))


@pytest.mark.slow
def test_query_planning():
    code = """
        import dask
        dask.config.set({"array.query-planning": True})
        import dask.array as da, numpy as np
        from numpy.testing import assert_allclose, assert_array_equal
        import nearfield as nf
        from nearfield.cluster import KMeans

        X, weights = np.random.default_rng(0).normal(size=(90, 3)), np.arange(90) % 3
        lazy = (da.from_array(X / 2, (40, 2)) * 2).persist()
        for function in (nf.cdist, nf.membership, lambda *tables: nf.nearest_two(*tables).gap):
            for tables in ((lazy, X[:5]), (lazy, lazy[:5]), (X, lazy[:5])):
                assert_array_equal(function(*tables).compute(), function(X, X[:5]), strict=True)
        assert_array_equal(nf.kneighbors(lazy, k=2).index.persist()[7:].compute(), nf.kneighbors(X, k=2).index[7:])
        # Results of one shape must not be taken for each other.
        difference = nf.cdist(lazy, X[:2]) - nf.cdist(lazy, X[2:4])
        assert_array_equal(difference.compute(), nf.cdist(X, X[:2]) - nf.cdist(X, X[2:4]))
        model, expected = (KMeans(3, metric="seuclidean", init=X[:3]) for _ in range(2))
        model.fit(lazy, sample_weight=da.from_array(weights, 25))
        assert_allclose(model.cluster_centers_, expected.fit(X, sample_weight=weights).cluster_centers_, atol=1e-12)
        assert_array_equal(model.labels_.compute(), expected.labels_)
        print("done")
    """
    assert python(code).endswith("done")


def test_a_host_that_raises_on_underflow():
    lazy, model = da.from_array(np.array([[0], [1e-200], [3e-200], [1], [2.0]]), 2), cluster.KMeans(3, random_state=0)
    with np.errstate(all="raise"):
        assert model.fit(lazy, sample_weight=[1e10, 1e-300, 1, 1e10, 1e10]).inertia_ == 0
        assert len(set(model.labels_.compute())) == 3
