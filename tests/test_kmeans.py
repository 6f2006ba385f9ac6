import datetime
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import each_dtype, problem
from scipy import sparse, special, stats
from sklearn import cluster as sklearn_cluster
from sklearn.datasets import load_digits, load_iris, make_blobs
from sklearn.exceptions import ConvergenceWarning

import nearfield as nf
from nearfield.cluster import FuzzyCMeans, KMeans, KMedoids, kmeans_plusplus, scan_k


def unit(X):
    return X / np.linalg.norm(X, axis=1, keepdims=True)


CENTERS = {
    **dict.fromkeys(
        ["euclidean", "sqeuclidean", "seuclidean", "mahalanobis", "nan_euclidean"], lambda X: np.nanmean(X, axis=0)
    ),
    "cityblock": lambda X: np.median(X, axis=0),
    "cosine": lambda X: unit(X).mean(axis=0),
    "correlation": lambda X: unit(X - X.mean(axis=1, keepdims=True)).mean(axis=0),
    "hamming": lambda X: stats.mode(X).mode,
    "gower": lambda X: np.nanmedian(X, axis=0),
}


@pytest.mark.sweep
@each_dtype
@pytest.mark.parametrize("metric", CENTERS)
@pytest.mark.parametrize(("columns", "clusters"), [(5, 4), (70, 40)], ids=["plain", "with bounds"])
def test_the_right_center_and_a_falling_objective(metric, dtype, columns, clusters):
    X = problem(metric, 0, 1500, 1, columns, dtype)[0]
    fits = [
        KMeans(clusters, metric=metric, n_init=1, max_iter=steps, tol=0, random_state=0).fit(X)
        for steps in (1, 2, 3, 5, 8, 999)
    ]
    objectives = [fit.inertia_ for fit in fits]
    assert objectives == sorted(objectives, reverse=True)
    model = fits[-1]
    assert model.cluster_centers_.dtype == dtype
    assert_array_equal(model.predict(X), model.labels_)
    assert_array_equal(model.transform(X).argmin(axis=1), model.labels_)
    assert model.score(X) == pytest.approx(-model.inertia_, rel=1e-12)
    for label, center in enumerate(model.cluster_centers_):
        members = X[model.labels_ == label].astype(float)
        present = ~np.isnan(members).all(axis=0)
        assert_allclose(
            center[present], CENTERS[metric](members[:, present]), atol=1e-12 if dtype == np.float64 else 1e-6
        )


@pytest.mark.parametrize("shape", [(3000, 5, 7), (4000, 60, 50)])
@pytest.mark.parametrize("tol", [0, 1e-2])
def test_scikit_learns_result_from_the_same_start(shape, tol):
    X = make_blobs(*shape[:2], centers=9, cluster_std=6, random_state=0)[0]
    weights = np.random.default_rng(0).uniform(0.5, 2, len(X)) if not tol else None
    ours = KMeans(shape[2], init=X[: shape[2]], tol=tol).fit(X, sample_weight=weights)
    theirs = sklearn_cluster.KMeans(shape[2], init=X[: shape[2]], tol=tol).fit(X, sample_weight=weights)
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-10)
    assert (ours.inertia_, ours.n_iter_) == (pytest.approx(theirs.inertia_, rel=1e-12), theirs.n_iter_)


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine", "hamming", "gower"])
def test_a_weight_is_a_repeated_row_and_only_ratios_matter(metric):
    X = problem(metric, 0, 200, 1, 4)[0]
    counts = np.random.default_rng(0).integers(4, size=200)
    start = np.nan_to_num(X[counts > 0][:3])
    expected = KMeans(3, metric=metric, init=start, tol=0).fit(X.repeat(counts, axis=0))
    for factor in (1, 0.1, 1e200):
        model = KMeans(3, metric=metric, init=start, tol=0).fit(X, sample_weight=counts * factor)
        assert_allclose(model.cluster_centers_, expected.cluster_centers_, atol=1e-13)
        assert model.inertia_ == pytest.approx(expected.inertia_ * factor)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation"])
def test_column_weights_move_the_center_to_the_minimum(metric):
    X, w = problem(metric, 0, 50, 1, 4)[0] + [3, 1, 0, 0], np.array([1, 9, 0.1, 2])
    model = KMeans(1, metric=metric, metric_params={"w": w}).fit(X)
    nudged = model.cluster_centers_ + 1e-3 * np.vstack([np.eye(4), -np.eye(4)])
    assert (
        (nf.cdist(X, nudged, metric, w=w) ** (2 if metric == "euclidean" else 1)).sum(axis=0) > model.inertia_
    ).all()


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("columns", [30, 400])
def test_sparse_rows(metric, columns):
    X = sparse.random_array((500, columns), density=0.4, rng=0, format="csr")
    for kind in (KMeans, FuzzyCMeans):
        fits = [kind(4, metric=metric, random_state=0, n_init=1, max_iter=20).fit(given) for given in (X, X.toarray())]
        assert_array_equal(fits[0].labels_, fits[1].labels_)
        assert_allclose(fits[0].cluster_centers_, fits[1].cluster_centers_, atol=1e-12)
        assert_array_equal(fits[0].predict(X), fits[0].labels_)


@pytest.mark.parametrize("max_iter", [1, 300])
def test_no_cluster_is_left_empty(max_iter):
    model = KMeans(3, init=[[0], [11], [500]], max_iter=max_iter).fit([[0], [1], [10], [11]])
    assert (len(set(model.labels_)), model.inertia_) == (3, 0.5)
    X = np.random.default_rng(0).integers(3, size=(200, 2))
    assert len(set(KMeans(9, init=np.zeros((9, 2)), max_iter=max_iter).fit_predict(X))) == 9


@pytest.mark.parametrize("kind", [KMeans, KMedoids])
@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_fewer_distinct_records_than_clusters(kind, init):
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(2\)"):
        model = kind(3, init=init, random_state=0).fit([[0.1], [0.1], [0.1], [0.7], [0.7], [0.7]])
    assert model.inertia_ == 0


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_centers_of_categories_come_in_the_users_terms(frame):
    days = [datetime.datetime(2020, 1, day) for day in (1, 2, 9, 20, 21, 23)]
    X = frame({"age": [20, None, 24, 60, 61, 90], "region": ["n", "n", "s", "e", None, "e"], "joined": days})
    model = KMeans(2, metric="gower", init=X[::5]).fit(X)
    assert model.cluster_centers_.tolist() == [[22, "n", days[1]], [61, "e", days[4]]]
    assert model.predict(X).tolist() == model.labels_.tolist() == [0, 0, 0, 1, 1, 1]
    assert model.predict(frame({"age": [70], "region": ["w"], "joined": days[-1:]})) == 1
    medoids = KMedoids(2, metric="gower", random_state=0).fit(X)
    assert medoids.predict(X).tolist() == [0, 0, 0, 1, 1, 1]


def test_modes_of_strings_and_booleans():
    words = ["cat", "cot", "bat", "dog", "dig", "fog"]
    model = KMeans(2, metric="hamming", init=["bat", "dig"]).fit(words)
    assert (model.cluster_centers_, model.predict(["hat"])) == (["cat", "dog"], 0)
    table = KMeans(2, metric="hamming", random_state=0).fit([list(word) for word in words])
    assert sorted(map("".join, table.cluster_centers_)) == ["cat", "dog"]
    assert KMeans(1, metric="hamming").fit([[True, False], [True, True], [False, False]]).cluster_centers_.tolist() == [
        [True, False]
    ]


@pytest.mark.parametrize("metric", ["chebyshev", "jaccard", "precomputed", lambda u, v: 0])
def test_a_metric_without_a_center_points_to_kmedoids(metric):
    for kind in (KMeans, FuzzyCMeans):
        with pytest.raises(ValueError, match="KMedoids"):
            kind(2, metric=metric).fit(1 - np.eye(3))


def test_plus_plus_finds_small_far_clusters_and_skips_zero_weights():
    X = np.r_[np.random.default_rng(0).normal(size=(50_000, 2)), [[900, 0], [0, 900], [-9000, 0]]]
    weights = np.r_[np.ones(50_002), 0]
    for seed in range(5):
        model = KMeans(3, n_init=1, max_iter=1, random_state=seed).fit(X, sample_weight=weights)
        assert sorted(np.bincount(model.labels_[:-1])) == [1, 1, 50_000]


@pytest.mark.parametrize("m", [2, 1.4, 3])
def test_fuzzy_steps_against_the_textbook(m):
    X, weights = load_iris().data, np.random.default_rng(0).uniform(size=150)
    centers = start = X[[0, 60, 120]] + 0.01
    for _ in range(6):
        shares = np.linalg.norm(X[:, None] - centers, axis=2) ** (-2 / (m - 1))
        shares /= shares.sum(axis=1, keepdims=True)
        powers, final = shares**m * weights[:, None], centers
        centers = powers.T @ X / powers.sum(axis=0)[:, None]
    model = FuzzyCMeans(3, m=m, init=start, max_iter=5, tol=0).fit(X, sample_weight=weights)
    assert_allclose(model.cluster_centers_, final, rtol=1e-12)
    assert_allclose(model.membership(X), shares, rtol=1e-10)
    assert model.inertia_ == pytest.approx((powers * nf.cdist(X, final, "sqeuclidean")).sum(), rel=1e-11)
    assert model.score(X, sample_weight=weights) == pytest.approx(-model.inertia_)
    squared = FuzzyCMeans(3, m=m, metric="sqeuclidean", init=start, max_iter=5, tol=0).fit(X, sample_weight=weights)
    assert_allclose(squared.cluster_centers_, final, rtol=1e-12)


@each_dtype
@pytest.mark.parametrize("count", [300, 30_000])
@pytest.mark.parametrize(("m", "far"), [(1.1, 1e4), (1.1, 1e30), (100, 0.5), (1000, 0.5)])
def test_fuzzy_centres_move_where_their_shares_underflow(dtype, count, m, far):
    X = np.random.default_rng(0).random((count, 2)).astype(dtype)
    start = np.array([[0.2, 0.3], [0.7, 0.1], [0.4, far]], dtype)
    logs = special.log_softmax(-2 / (m - 1) * np.log(np.linalg.norm(X[:, None] - start.astype(float), axis=2)), axis=1)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = FuzzyCMeans(3, m=m, init=start, max_iter=1).fit(X)
    # A centre is its start and a move, so it is no more exact than the start.
    tolerance = 1e-4 if dtype == np.float32 else 1e-11
    assert_allclose(model.cluster_centers_, special.softmax(m * logs, axis=0).T @ X, rtol=tolerance, atol=far * 1e-13)


@pytest.mark.parametrize("kind", [KMeans, FuzzyCMeans])
def test_sums_beyond_float64_are_refused(kind):
    X = np.random.default_rng(1).random((300, 2)) * 2.0**1022
    with pytest.raises(ValueError, match="Scale X down"):
        kind(3, init=X[:3]).fit(X)


def test_the_fuzzifier_is_two_only_where_that_is_safe():
    assert FuzzyCMeans(3, random_state=0).fit(load_iris().data).m_ == 2
    digits = load_digits().data
    with pytest.warns(ConvergenceWarning, match="collapsed"):
        FuzzyCMeans(10, m=2, random_state=0).fit(digits)
    model = FuzzyCMeans(10, random_state=0).fit(digits)
    assert 1 < model.m_ < 1.5
    assert nf.pdist(model.cluster_centers_).min() > 10


def test_fuzzy_zero_distance():
    X = [[0.0], [0], [4], [4]]
    assert FuzzyCMeans(2, init=[[0], [4]]).fit(X).membership(X).tolist() == [[1, 0], [1, 0], [0, 1], [0, 1]]
    with pytest.raises(ValueError, match="row 0 of X is at zero distance"):
        FuzzyCMeans(2, init=[[0], [4]], on_zero="raise").fit(X)


@pytest.mark.parametrize("metric", ["euclidean", "mahalanobis", "chebyshev"])
def test_scan_k(metric):
    X = make_blobs(400, centers=[(0, 0), (9, 0), (0, 9), (20, 20)], cluster_std=0.6, random_state=0)[0]
    scan = scan_k(X, range(9, 0, -1), metric=metric, random_state=0)
    model = scan.estimators[4]
    assert (scan.elbow, scan.smallest[3], scan.objective[3]) == (4, 100, model.inertia_)
    assert scan.silhouette[3] == nf.silhouette_score(X, model.labels_, model.effective_metric_)
    assert np.isnan(scan.silhouette[0])
    assert (
        scan.to_frame().columns.tolist()
        == scan.to_frame("polars").columns
        == ["k", "objective", "silhouette", "smallest", "stability"]
    )
    sampled = scan_k(X, [4], metric=metric, silhouette_size=200, random_state=0)
    assert (sampled.elbow, sampled.silhouette[0]) == (None, pytest.approx(scan.silhouette[3], abs=0.02))


def textbook_lloyd(X, weights, centers, iterations):
    for _ in range(iterations):
        labels = nf.cdist(X, centers).argmin(axis=1)
        centers = np.array([np.average(X[labels == at], 0, weights[labels == at]) for at in range(len(centers))])
    return centers


@pytest.mark.parametrize("iterations", [2, 7, 60])
@pytest.mark.parametrize("hazard", ["none", "a far start", "an outlier that leaves", "a heavy record that leaves"])
def test_running_sums_and_bounds_give_the_textbook_centers(hazard, iterations):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(20_000, 6)) + 3 * rng.integers(3, size=(20_000, 1)), rng.uniform(0.1, 1, 20_000)
    start = X[10:18].copy()
    if hazard == "a far start":
        X -= 3
        start = 1e7 * np.vstack([np.eye(6)[:4], -np.eye(6)[:4]])
    elif hazard == "an outlier that leaves":  # row 1 joins the crowd at first, and row 0 draws a centre nearer to it
        X[:2], start = [[3e14], [2e14]], np.array([[5e14] * 6, start[1]])
    elif hazard == "a heavy record that leaves":
        X[:2], start[0], weights[1] = [[30], [20]], 40, 1e15
    model = KMeans(len(start), init=start, max_iter=iterations, tol=0).fit(X, sample_weight=weights)
    expected = textbook_lloyd(X, weights, start, model.n_iter_)
    assert_allclose(model.cluster_centers_, expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "cityblock"])
def test_kmeans_plusplus_is_the_start_of_kmeans(metric):
    X = np.random.default_rng(0).normal(size=(9000, 5))
    centers, rows = kmeans_plusplus(X, 6, metric=metric, random_state=3)
    assert_array_equal(centers, X[rows])
    seeded, given = (KMeans(6, metric=metric, init=init, n_init=1, random_state=3) for init in ("k-means++", centers))
    assert_array_equal(seeded.fit(X).cluster_centers_, given.fit(X).cluster_centers_)


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_starts_are_drawn_by_weight_across_blocks(init):
    X, weights = np.arange(200_000.0)[:, None], np.zeros(200_000)
    weights[[5, 70_000, 199_999]] = 1, 2, 5
    model = KMeans(3, init=init, n_init=1, max_iter=1, random_state=0).fit(X, sample_weight=weights)
    assert sorted(model.cluster_centers_.ravel()) == [5, 70_000, 199_999]
    firsts = [kmeans_plusplus(X, 1, sample_weight=weights, random_state=seed)[1][0] for seed in range(200)]
    assert_allclose(np.unique(firsts, return_counts=True)[1] / 200, [1 / 8, 2 / 8, 5 / 8], atol=0.08)


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine"])
def test_the_objective_never_rises_even_as_clusters_empty(metric):
    rng = np.random.default_rng(0)
    for _ in range(60):
        X, start = rng.integers(1, 20, size=(8, 2))[rng.integers(8, size=40)], rng.integers(1, 60, size=(4, 2))
        fits = [KMeans(4, metric=metric, init=start, max_iter=steps, tol=0).fit(X) for steps in (1, 2, 3, 50)]
        assert (np.diff([fit.inertia_ for fit in fits]) <= 1e-12).all()
        assert all(len(set(fit.labels_)) == 4 for fit in fits)


@pytest.mark.parametrize("kind", [KMeans, FuzzyCMeans, KMedoids])
@pytest.mark.parametrize(("scale", "weight"), [(2.0**540, 1), (2.0**-570, 1), (1, 2.0**1020)])
def test_the_best_start_wins_where_the_objective_leaves_the_range(kind, scale, weight):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2)) + 30 * rng.normal(size=(12, 2)).repeat(25, axis=0)
    model = kind(12, init="random", n_init=8, max_iter=1, random_state=1)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        expected = model.fit(X).labels_
        assert_array_equal(model.fit(X * scale, sample_weight=np.full(300, weight)).labels_, expected)


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
def test_copies_do_not_pass_between_clusters_for_ever(metric):
    X = np.tile(np.random.default_rng(0).normal(size=(5, 3)), (200, 1))
    with pytest.warns(ConvergenceWarning):
        assert KMeans(8, metric=metric, tol=0, n_init=1, random_state=0).fit(X).n_iter_ < 20


def test_a_record_of_no_weight_does_not_count_in_the_score():
    assert KMeans(2, init=[[0], [5]]).fit([[0], [1], [5], [6]]).score([[0], [1e170]], sample_weight=[1, 0]) == -0.25


@pytest.mark.parametrize("model", [KMeans(2), FuzzyCMeans(2, m=1.01), KMedoids(2), KMedoids(2, sample_size=4)])
def test_a_host_that_raises_on_underflow(model):
    X, weights = (
        np.array([[0], [1e-200], [3e-200], [1], [1.5], [1.75]]),
        np.array([1e10, 1e-300, 1, 1e10, 1e10, 1e-200]),
    )
    expected = model.set_params(random_state=0).fit(X, sample_weight=weights).score(X, sample_weight=weights)
    with np.errstate(all="raise"):
        assert model.fit(X, sample_weight=weights).score(X, sample_weight=weights) == expected
        assert sorted(kmeans_plusplus(X, 2, sample_weight=weights, random_state=0)[1] > 2) == [False, True]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_places_have_their_centres_on_the_sphere(dtype):
    rng = np.random.default_rng(0)
    across, polar = (
        rng.normal([0, np.pi], 0.05, (200, 2)),
        np.column_stack([np.full(200, 1.5), rng.uniform(-3, 3, 200)]),
    )
    X, weights = np.vstack([across - [0, 2 * np.pi] * (across > np.pi), polar]).astype(dtype), rng.uniform(size=400)
    model = KMeans(2, metric="haversine", init=X[[0, -1]]).fit(X, sample_weight=weights)
    assert model.labels_.tolist() == [0] * 200 + [1] * 200

    def on_sphere(places):
        latitude, longitude = places.astype(float).T
        return np.column_stack(
            [np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)]
        )

    sums = (on_sphere(X) * weights[:, None]).reshape(2, 200, 3).sum(axis=1)
    centers = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    assert_allclose(on_sphere(model.cluster_centers_), centers, atol=4 * np.finfo(dtype).eps + 1e-14)
    objective = weights @ np.square(on_sphere(X) - centers[model.labels_]).sum(axis=1)
    assert_allclose([model.inertia_, -model.score(X, sample_weight=weights)], objective, rtol=1e-5)
