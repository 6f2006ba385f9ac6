import pickle
from pathlib import Path

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import each_dtype, tolerance
from scipy.spatial import distance
from sklearn.datasets import load_breast_cancer

import nearfield as nf
from nearfield import cluster

X = np.random.default_rng(0).normal(size=(60, 4)) @ np.random.default_rng(1).normal(size=(4, 4))
VI = np.linalg.inv(np.cov(X.T))
COLLINEAR = np.outer([0, 1, 2, 4], [1, 0.3])


def test_every_way_to_make_it():
    expected = distance.cdist(X[:9], X[9:], "mahalanobis", VI=VI)
    for metric in (nf.Mahalanobis(VI), nf.Mahalanobis.from_covariance(np.cov(X.T)), nf.Mahalanobis.fit(X)):
        assert_allclose(nf.cdist(X[:9], X[9:], metric), expected, rtol=1e-12)
        assert_allclose(nf.paired(X[:9], X[9:18], metric), np.diag(expected), rtol=1e-12)
        assert_allclose(metric.VI, VI, rtol=1e-11)


def test_omitted_vi_is_estimated_from_each_call_as_scipy_does():
    for A, B in ((X[:9], X[9:]), (X[:20], X[:20]), (X[30:39], X[40:] * 2)):
        assert_allclose(nf.cdist(A, B, "mahalanobis"), distance.cdist(A, B, "mahalanobis"), rtol=1e-11)
        assert_allclose(nf.pdist(B, "mahalanobis"), distance.pdist(B, "mahalanobis"), rtol=1e-11)


@pytest.mark.parametrize("function", [nf.nearest, nf.nearest_two, nf.membership, nf.paired])
def test_only_matrices_estimate_vi(function):
    with pytest.raises(ValueError, match="VI must be given"):
        function(X, X, "mahalanobis")


def test_vi_is_read_afresh_when_changed_in_place():
    changing = VI.copy()
    before = nf.cdist(X, X, "mahalanobis", VI=changing)
    changing *= 4
    assert_array_equal(nf.cdist(X, X, "mahalanobis", VI=changing), 2 * before)


def test_breast_cancer_is_badly_scaled_but_not_singular():
    data = load_breast_cancer().data
    assert np.linalg.cond(np.cov(data.T)) > 5e11
    with mpmath.workdps(40):
        centered = mpmath.matrix(data.tolist()) - mpmath.ones(len(data), 1) * mpmath.matrix(
            [[mpmath.fsum(c) / len(c) for c in data.T.tolist()]]
        )
        difference = (centered[0, :] - centered[1, :]).T
        expected = float(
            mpmath.sqrt((difference.T * mpmath.lu_solve(centered.T * centered / (len(data) - 1), difference))[0])
        )
    assert nf.paired(data[0], data[1], nf.Mahalanobis.fit(data)) == pytest.approx(expected, rel=1e-11)
    assert nf.pdist(data, "mahalanobis")[0] == pytest.approx(expected, rel=1e-11)
    assert nf.paired(data[0], data[1], "mahalanobis", VI=np.linalg.inv(np.cov(data.T))) == pytest.approx(
        expected, rel=1e-9
    )


def test_units_and_origin_do_not_matter():
    whole = (X * 1000).round()
    moved = (whole + 2.0**40) * [2.0**-600, 1, 2.0**600, 2]
    assert_allclose(nf.pdist(moved, nf.Mahalanobis.fit(moved)), nf.pdist(whole, "mahalanobis"), rtol=1e-11)


def test_singular_covariance_names_the_remedy():
    with pytest.raises(ValueError, match=r"singular.*linear combinations.*shrinkage"):
        nf.pdist(COLLINEAR, "mahalanobis")
    with pytest.raises(ValueError, match=r"singular.*shrinkage"):
        nf.Mahalanobis.fit(COLLINEAR)
    with pytest.raises(ValueError, match=r"singular.*pinv"):
        nf.Mahalanobis.from_covariance(np.cov(COLLINEAR.T))
    with pytest.raises(ValueError, match="column 4 is constant"):
        nf.Mahalanobis.fit(np.c_[X, np.full(60, 0.1)])
    with pytest.raises(ValueError, match="4 records are too few"):
        nf.Mahalanobis.fit(X[:4])


def test_shrinkage_scales_the_correlations():
    S = np.cov(COLLINEAR.T)
    assert_allclose(
        np.linalg.inv(nf.Mahalanobis.fit(COLLINEAR, shrinkage=0.25).VI), 0.75 * S + 0.25 * np.diag(np.diag(S))
    )


@pytest.mark.parametrize("extra", [X[:, 0] * 0.3 + X[:, 1], np.full(60, 0.1)])
@pytest.mark.parametrize("position", [0, 2, 4])
def test_pseudo_inverse_is_accepted(extra, position):
    wider = np.insert(X, position, extra, axis=1)
    metric = nf.Mahalanobis(np.linalg.pinv(np.cov(wider.T)))
    assert_allclose(nf.pdist(wider, metric), nf.pdist(X, "mahalanobis"), rtol=1e-10)


def test_vi_is_symmetrised():
    assert nf.paired([1, 1], [0, 0], "mahalanobis", VI=[[1, 2], [0, 2]]) == pytest.approx(np.sqrt(5), rel=1e-15)


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (np.diag([1, -1]), "semidefinite"),
        (np.diag([1e9, -1]), "semidefinite"),
        ([[1, 2], [2, 1]], "semidefinite"),
        ([[1e12, 2e6], [2e6, 1]], "semidefinite"),
        (np.eye(3), "shape|3 columns"),
        ([1, 1], "shape"),
        ([[1, 0], [0, np.nan]], "finite"),
    ],
)
def test_bad_vi(bad, words):
    with pytest.raises(ValueError, match=words):
        nf.cdist([[0, 1]], [[1, 0]], "mahalanobis", VI=bad)
    with pytest.raises(ValueError, match=words):
        nf.cdist([[0, 1]], [[1, 0]], nf.Mahalanobis(bad))


def test_sample_weights_are_relative():
    weights = np.random.default_rng(2).uniform(size=60) * (np.arange(60) > 3)
    for factor in (1, 1e-200, 1e200):
        metric = nf.Mahalanobis.fit(X, sample_weight=weights * factor)
        assert_allclose(metric.VI, np.linalg.inv(np.cov(X.T, aweights=weights)), rtol=1e-11)
        assert_allclose(metric.mean, np.average(X, axis=0, weights=weights), rtol=1e-12)


def test_distance_to_mean():
    metric = nf.Mahalanobis.fit(X)
    expected = distance.cdist(X, [X.mean(axis=0)], "mahalanobis", VI=VI)[:, 0]
    assert_allclose(metric.distance_to_mean(X), expected, rtol=1e-12)
    assert metric.distance_to_mean(X[3]) == pytest.approx(expected[3], rel=1e-12)
    assert metric.distance_to_mean(X.astype(np.float32)).dtype == np.float32
    with pytest.raises(ValueError, match="no mean"):
        nf.Mahalanobis(VI).distance_to_mean(X)


def test_a_fitted_metric_remembers_its_columns():
    frame = pd.DataFrame(X, columns=list("abcd"))
    metric, shuffled = nf.Mahalanobis.fit(frame), frame[list("dbac")]
    assert_array_equal(nf.cdist(shuffled, shuffled, metric), nf.cdist(X, X, metric))
    assert_array_equal(metric.distance_to_mean(shuffled), metric.distance_to_mean(X))
    assert metric.distance_to_mean(shuffled.iloc[5]) == metric.distance_to_mean(X[5])
    assert nf.paired(shuffled.iloc[5], shuffled.iloc[6], metric) == nf.paired(X[5], X[6], metric)
    assert_allclose(nf.pdist(shuffled, nf.Mahalanobis.from_covariance(frame.cov())), nf.pdist(X, metric), rtol=1e-11)
    with pytest.raises(ValueError, match="column names"):
        metric.distance_to_mean(frame.rename(columns={"a": "z"}))


def test_pickles_hold_no_compiled_code():
    metric = nf.Mahalanobis.fit(X)
    expected = nf.pdist(X, metric)
    stored = pickle.dumps(metric)
    assert b"numba" not in stored
    assert b"nearfield._" not in stored
    assert_array_equal(nf.pdist(X, pickle.loads(stored)), expected)


def test_a_pickle_in_format_1_opens():
    metric = pickle.loads((Path(__file__).parent / "stored" / "mahalanobis-1.pickle").read_bytes())
    assert metric.distance_to_mean(pd.DataFrame({"b": [1 + 8], "a": [2 + 6]})) == pytest.approx([5])


def by_differences(A, B, metric):
    """Exact differences, whitened in extended precision."""
    apart = np.asarray(A, np.longdouble)[:, None] - np.asarray(B, np.longdouble)
    return np.sqrt(((apart @ np.linalg.cholesky(metric.VI).astype(np.longdouble)) ** 2).sum(axis=-1))


def scattered(dtype, count, columns):
    """Tight groups at every distance from each other, and metrics whose origins are among them, or far off."""
    rng = np.random.default_rng(columns)
    places = rng.normal(size=(6, columns)) * np.array([[1e8], [0], [1], [30], [1e3], [1e5]])
    rows = places[np.arange(count) % 6] + rng.normal(size=(count, columns)) * 10.0 ** rng.integers(-4, 2, (count, 1))
    factor = np.eye(columns) + rng.normal(size=(columns, columns)) / (3 * np.sqrt(columns))
    return rows.astype(dtype), [nf.Mahalanobis(factor @ factor.T, mean=mean) for mean in (None, places[0], places[1])]


@each_dtype
def test_one_far_row_spoils_no_other_pair(dtype):
    record, centers = np.array([[2.9, 0]], dtype), np.array([[99999999, 0], [0, 0], [3, 0]], dtype)
    for far in (centers, centers[[0, 0, 2, 1, 0]]):
        index, found = nf.nearest(record, far, "mahalanobis", VI=np.eye(2))
        assert (index[0], found[0]) == (2, 3 - record[0, 0])


@each_dtype
@pytest.mark.parametrize("columns", [1, 5, 37])
def test_the_error_is_relative_to_each_pairs_own_distance(dtype, columns):
    rows, metrics = scattered(dtype, 90, columns)
    for metric in metrics:
        expected, found = by_differences(rows, rows, metric), nf.cdist(rows, rows, metric, dtype=dtype)
        assert_allclose(found, expected, rtol=tolerance(dtype))
        assert_array_equal(found, found.T)
        assert_array_equal(nf.pdist(rows, metric, dtype=dtype), distance.squareform(found))
        assert_array_equal(nf.kneighbors(rows, rows, metric, k=5).distance, np.sort(found)[:, :5])
        assert_allclose(nf.paired(rows[6:], rows[:-6], metric), expected.diagonal(6), rtol=tolerance(dtype))
        if metric.mean is not None:
            expected = by_differences(rows, [metric.mean], metric)[:, 0]
            assert_allclose(metric.distance_to_mean(rows), expected, rtol=tolerance(dtype))


@each_dtype
@pytest.mark.parametrize("route", ["tree", "screen"])
def test_no_route_skips_a_pair_that_whitening_has_moved(dtype, route, bits, request):
    rows, metrics = scattered(dtype, 3000 if route == "tree" else 400, 2 if route == "tree" else 9)
    rows = rows[np.arange(len(rows)) % 6 > 0]
    log = request.getfixturevalue("sweeps" if route == "tree" else "forced")
    for metric in metrics:
        matrix = nf.cdist(rows, rows, metric, dtype=dtype)
        assert_array_equal(nf.kneighbors(rows, rows, metric, k=3).index, matrix.argsort(kind="stable")[:, :3])
        assert nf.radius_neighbors(rows, rows, metric, radius=0.02).nnz == (matrix <= np.float64(0.02)).sum()
    assert any(done for done, _ in log) == (route == "screen")


def test_the_whole_range_and_long_integers():
    ends = np.array([[1.5e308], [-1.5e308], [1e-300], [3e-300]])
    assert_allclose(nf.pdist(ends, "mahalanobis", VI=[[0.25]])[[0, 1, 5]], [1.5e308, 0.75e308, 1e-300], rtol=1e-15)
    assert nf.paired(ends[0], ends[1], "mahalanobis", VI=[[0.25]]) == 1.5e308
    small = np.float32([[0], [1e-30]])
    assert nf.pdist(small, "mahalanobis", VI=[[1e80]], dtype="f4") == pytest.approx(1e10, rel=1e-6)
    stamps = np.array([[0], [2**62 + 1], [2**62 + 4], [7]])
    assert nf.kneighbors(stamps, metric="mahalanobis", VI=[[4]], k=1).distance.ravel().tolist() == [14, 6, 6, 14]
    assert nf.paired(stamps[1], stamps[2], "mahalanobis", VI=[[4]]) == 6


@each_dtype
def test_a_far_row_spoils_no_clustering(dtype):
    rows, given = np.array([[1e30], [0], [0.5], [10], [11]], dtype), {"metric": "mahalanobis"}
    for method in ("single", "average", "ward"):
        assert cluster.linkage(rows, method, VI=[[4]], **given)[:2, 2].tolist() == [1, 2]
    given["metric_params"] = {"VI": [[4]]}
    assert cluster.DBSCAN(2, min_samples=2, **given).fit_predict(rows).tolist() == [-1, 0, 0, 1, 1]
    assert cluster.KMeans(3, init=rows[[0, 1, 3]], **given).fit(rows).inertia_ == 2.5
    assert len(cluster.Birch(threshold=2, **given).fit(rows).subcluster_centers_) == 3
