"""Screening on rounded rows may skip work, but never changes an answer. The oracle is the full matrix."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import cluster as sklearn_cluster

import nearfield as nf
from nearfield._search.screen import route as screen
from nearfield._search.screen.rounding import ERROR, EXTRAS, STEP, frame_of, rounded
from nearfield.cluster import DBSCAN, KMeans

DTYPES = pytest.mark.parametrize("dtype", ["f4", "f8"])


def did_all(log):
    return bool(log) and all(done == given for done, given in log)


def assert_as_the_matrix(X, Y, metric="euclidean", ks=(1, 2, 7), radii=None, **params):
    matrix = nf.cdist(X, Y, metric, dtype=X.dtype, **params)
    order = matrix.argsort(axis=1, kind="stable")
    for k in ks:
        found = nf.kneighbors(X, Y, metric, k=k, **params)
        assert_array_equal(found.index, order[:, :k])
        assert_array_equal(found.distance, np.take_along_axis(matrix, order[:, :k], axis=1))
    for radius in radii or np.sort(matrix, axis=None)[[0, 3 * len(X)]]:
        graph = nf.radius_neighbors(X, Y, metric, radius=radius, **params)
        assert_array_equal(graph.indices, np.nonzero(matrix <= radius)[1])
        assert_array_equal(graph.data, matrix[matrix <= radius])


def on_a_sphere(rng, cells):
    """Records at the middle of rows that are all equally far, to within rounding."""
    cells /= np.linalg.norm(cells, axis=1, keepdims=True)
    cells[::4] *= 1e-7
    return cells + 3


def at_half_steps(rng, cells):
    """Each row's cells all round one way, so that its error is as long as can be, and parallel to the others'."""
    digits = rng.integers(-3, 4, size=(len(cells), 1)) + rng.integers(-1, 2, size=cells.shape)
    cells = digits + rng.choice([-0.499, 0.499], size=(len(cells), 1))
    cells[:, 0] = rng.choice([-127, 0, 127], size=len(cells), p=[0.45, 0.1, 0.45])
    return cells


DISTORTIONS = {
    "plain": lambda rng, cells: cells,
    "ties": lambda rng, cells: np.round(cells),
    "one decimal": lambda rng, cells: np.round(cells / 4, 1),
    "near ties": on_a_sphere,
    "half steps": at_half_steps,
    "duplicates": lambda rng, cells: cells[rng.integers(40, size=len(cells))],
    "near duplicates": lambda rng, cells: cells[rng.integers(40, size=len(cells))] + 1e-5 * cells,
    "outliers": lambda rng, cells: cells * np.where(rng.uniform(size=(len(cells), 1)) < 0.02, 1e12, 1),
    "heavy tails": lambda rng, cells: cells / rng.normal(size=cells.shape),
    "unequal rows": lambda rng, cells: cells * 10 ** rng.uniform(-6, 6, size=(len(cells), 1)),
    "unequal columns": lambda rng, cells: cells * 10 ** rng.uniform(-9, 9, size=cells.shape[1]),
    "short others": lambda rng, cells: cells * np.where(np.arange(len(cells)) < 150, 1, 0.02)[:, None],
    "far from the origin": lambda rng, cells: cells + 1e6,
    "in order": lambda rng, cells: cells.cumsum(axis=0),
    "parallel": lambda rng, cells: cells[:, :1] * np.sign(cells[0]) * (np.arange(cells.shape[1]) % 7 < 5) + cells / 999,
    "mostly zero": lambda rng, cells: cells * (cells > 2),
    "small": lambda rng, cells: cells * 1e-14,
    "underflowing": lambda rng, cells: cells * 1e-23,
}


@DTYPES
@pytest.mark.parametrize("columns", [1, 3, 37, 530])
@pytest.mark.parametrize("distort", DISTORTIONS.values(), ids=DISTORTIONS)
def test_hard_data(distort, columns, dtype, forced):
    rng = np.random.default_rng(columns)
    cells = distort(rng, rng.normal(size=(150 + 601, columns))).astype(dtype)
    for metric in ("euclidean", "sqeuclidean"):
        assert_as_the_matrix(cells[:150], cells[150:], metric)
    assert did_all(forced)


@DTYPES
@pytest.mark.parametrize("bound", ["triangle", "product"])
def test_errors_that_reach_each_bound(bound, dtype, forced, monkeypatch):
    """Column 0 sets a step of 1. Each record's rounding error points from a rival straight at its nearest."""
    monkeypatch.setattr(screen, "frame_of", lambda rows, scales: np.outer([0, 0.25], rows[0] * 0 + 1).astype(dtype))
    rng = np.random.default_rng(0)
    some = rng.uniform(size=(400, 64)) < rng.uniform(size=(400, 1))
    if bound == "triangle":
        X, Y = 1.499 + some * (rng.uniform(size=(400, 64)) < 0.2), np.outer([0, 3, 6, 9], np.ones(64))
        Y[:, 0] = 127
    else:
        Y = rng.choice([-1.0, 1.0], size=(20, 64))
        X = 0.499 * Y[rng.integers(20, size=400)] + some * Y[rng.integers(20, size=400)]
        Y[:, 0] = 0
    X[:, 0] = 127
    assert_as_the_matrix(X.astype(dtype), Y.astype(dtype), ks=[1, 2])
    assert did_all(forced)


@DTYPES
@pytest.mark.parametrize("distortion", ["plain", "near duplicates", "unequal columns"])
@pytest.mark.parametrize("metric", ["cosine", "correlation", "mahalanobis", "seuclidean", "euclidean", "sqeuclidean"])
def test_each_metric_and_its_parameters(metric, distortion, dtype, forced):
    rng = np.random.default_rng(0)
    cells = np.asfortranarray(DISTORTIONS[distortion](rng, rng.normal(size=(500, 21))), dtype)
    weights = 10 ** rng.uniform(-4, 4, size=21)
    params = {"mahalanobis": {"VI": np.diag(weights)}, "seuclidean": {"V": weights}}.get(metric)
    assert_as_the_matrix(cells[:200], cells[100:], metric, **params or {"w": weights * (weights > 1e-3)})
    assert did_all(forced)


@DTYPES
@pytest.mark.parametrize("count", [1, 15, 17, 33, 129, 290])
def test_ragged_sizes(count, dtype, forced):
    rng = np.random.default_rng(count)
    for others, columns in ((9, 5), (256, 16), (257, 18), (70, 131)):
        X, Y = (rng.normal(size=(rows, columns)).astype(dtype) for rows in (count, others))
        assert_as_the_matrix(X, Y, ks=(1, 2, 3, min(others, 40)))
    assert did_all(forced)


@DTYPES
@pytest.mark.parametrize("columns", [1, 6, 100, 16_384])
@pytest.mark.parametrize("distort", DISTORTIONS.values(), ids=DISTORTIONS)
def test_a_stated_error_is_never_too_small(distort, columns, dtype, bits):
    rng = np.random.default_rng(0)
    rows = distort(rng, rng.normal(size=(50, columns))).astype(dtype)
    frame = frame_of(rows[::2], 1.0)
    words = rounded(rows, frame, bits)
    digits = words[:, :-EXTRAS].copy().view(f"i{bits // 8}")[:, :columns].astype(np.longdouble)
    errors = np.sqrt(
        ((rows - frame[0].astype(np.longdouble) / 4 - digits * words[:, [STEP - EXTRAS]]) ** 2).sum(axis=1)
    )
    assert (errors <= words[:, ERROR - EXTRAS] + 1e-15).all()
    assert ((digits**2).sum(axis=1) < 2**31).all()


@DTYPES
@pytest.mark.parametrize("side", [0, 1])
def test_rows_that_cannot_be_rounded(side, dtype, forced):
    tables = list(np.random.default_rng(0).normal(size=(2, 300, 20)).astype(dtype))
    tables[side][200, 3] = 1e30
    assert_as_the_matrix(*tables)
    assert_as_the_matrix(*tables, w=np.arange(20) != 3)
    for bad in (np.nan, np.inf):
        tables[side][200, 3] = bad
        for params in ({}, {"w": np.arange(20) != 3}):
            with pytest.raises(ValueError, match=f"row 200 of {'XY'[side]}"):
                nf.kneighbors(*tables, k=2, **params)
            with pytest.raises(ValueError, match=f"row 200 of {'XY'[side]}"):
                nf.radius_neighbors(*tables, radius=3, **params)


@DTYPES
def test_it_is_used_by_default_and_gives_up_where_it_cannot_prune(dtype, sweeps):
    X, Y = (np.random.default_rng(rows).normal(size=(rows, 200)).astype(dtype) for rows in (3000, 2000))
    nf.nearest_two(X, Y)
    assert did_all(sweeps)
    sweeps.clear()
    X[950:1100] = 0  # all the others are then equally far
    with nf.set_options(threads=1):
        assert_as_the_matrix(X, Y := Y / np.linalg.norm(Y, axis=1, keepdims=True), ks=[2])
    assert 0 < sweeps[0][0] < len(X)
    sweeps.clear()
    nf.nearest_two(0 * X, Y)
    assert not sweeps


def test_finer_digits_prune_within_tight_clusters(sweeps):
    rng = np.random.default_rng(0)
    middles = 20 * rng.normal(size=(3, 128))
    X, Y = (rng.normal(size=(rows, 128)) + middles[rng.integers(3, size=rows)] for rows in (1000, 3000))
    with nf.set_options(threads=1):
        assert_as_the_matrix(X, Y, ks=[3])
    assert did_all(sweeps)


@DTYPES
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_clustering(metric, dtype, forced):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(1500, 24)) + 2 * rng.normal(size=(6, 24))[rng.integers(6, size=1500)]).astype(dtype)
    matrix, weights = nf.cdist(X, X, metric, dtype=dtype), rng.integers(1, 3, size=len(X))
    eps = float(np.median(np.sort(matrix)[:, 5]))
    ours = DBSCAN(eps, min_samples=9, metric=metric).fit(X, sample_weight=weights)
    theirs = sklearn_cluster.DBSCAN(eps, min_samples=9, metric="precomputed").fit(matrix, sample_weight=weights)
    cores = theirs.core_sample_indices_
    assert_array_equal(ours.core_sample_indices_, cores)
    assert_array_equal(ours.labels_[cores], theirs.labels_[cores])
    model = KMeans(40, metric=metric, init=X[:40], tol=0).fit(X)
    assert did_all(forced)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(screen, "is_worth_screening", lambda *sizes: False)
        assert_array_equal(
            model.cluster_centers_, KMeans(40, metric=metric, init=X[:40], tol=0).fit(X).cluster_centers_
        )


@DTYPES
def test_undefined_and_far_rows_leave_it_on(dtype, forced):
    X, Y = (np.random.default_rng(count).normal(size=(count, 40)).astype(dtype) for count in (50, 700))
    Y[3::100], Y[5], Y[6, 0] = 0, 1e30, -1e20
    for metric in ("cosine", "euclidean"):
        assert_as_the_matrix(X, Y, metric, ks=(1, 7, 693))
    assert did_all(forced)
    with pytest.raises(ValueError, match="no defined distance to 694"):
        nf.kneighbors(X, Y, "cosine", k=694)
    assert nf.kneighbors(X, Y, k=700).index[:, -2:].tolist() == [[6, 5]] * 50
