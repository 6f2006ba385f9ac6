"""A tree may skip work, but never changes an answer. The oracle is the full matrix, in a stable sort."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from samples import problem
from test_screen import DISTORTIONS, DTYPES, assert_as_the_matrix

import nearfield as nf
from nearfield import cluster
from nearfield._runtime import tuning

HARDER = DISTORTIONS | {
    "tight cluster": lambda rng, cells: np.where(np.arange(len(cells))[:, None] % 3, cells * 1e-9, cells + 5),
    "mostly one row": lambda rng, cells: np.where(rng.uniform(size=(len(cells), 1)) < 0.7, cells[0], cells),
    "aslant": lambda rng, cells: cells[:, :2] @ rng.normal(size=(min(cells.shape[1], 2), cells.shape[1])) + 1e3,
    "fill values": lambda rng, cells: np.where(rng.uniform(size=(len(cells), 1)) < 0.01, 1e17, cells),
    "huge": lambda rng, cells: cells * 1e16,
}


@DTYPES
@pytest.mark.parametrize("columns", [2, 9, 17, 150])
@pytest.mark.parametrize("distort", HARDER.values(), ids=HARDER)
def test_hard_data(distort, columns, dtype, forced_tree):
    rng = np.random.default_rng(columns)
    cells = distort(rng, rng.normal(size=(150 + 701, columns))).astype(dtype)
    for metric in ("euclidean", "sqeuclidean", "cityblock"):
        forced_tree.clear()
        assert_as_the_matrix(cells[:150], cells[150:], metric, ks=(1, 7))
        assert len(forced_tree) >= 4


WITH_FLOORS = ["chebyshev", "minkowski", "seuclidean", "mahalanobis", "correlation", "haversine", "canberra", "gower"]
WITH_FLOORS += ["mixed"]


@pytest.mark.sweep
@DTYPES
@pytest.mark.parametrize("metric", [*WITH_FLOORS, "nan_euclidean"])
def test_each_metric_that_has_a_floor(metric, dtype, forced_tree):
    for columns in (3, 20):
        X, Y, params = problem(metric, columns, 70, 900, columns, np.dtype(dtype))
        Y[::3] = Y[::3].round(1) + 0.01 * (metric == "correlation") * np.arange(Y.shape[1])
        X[:9] = Y[:9]
        assert_as_the_matrix(X, Y, ks=(2, 40), **params)
    assert len(forced_tree) >= 8


@pytest.mark.parametrize("scale", [1e-300, 1e-160, 1e160, 1e300])
def test_the_ends_of_the_range(scale, forced_tree, efforts):
    X, Y = (np.random.default_rng(count).normal(size=(count, 2)) * scale for count in (64, 3000))
    assert_as_the_matrix(X, Y, ks=(3,))
    assert max(rows for _, rows in efforts) < len(X) * len(Y) / 20


def test_places_on_opposite_sides_of_the_earth(forced_tree):
    Y = np.random.default_rng(0).normal([0.9, 0.1], 0.01, size=(800, 2))
    assert_as_the_matrix(np.vstack([Y[:30] * [-1, 1] - [0, np.pi], Y[:30] - [0.5, 2]]), Y, "haversine", ks=(3,))


def test_undefined_rows_rank_last(forced_tree):
    X, Y = np.random.default_rng(0).normal(size=(2, 200, 3))
    Y[np.arange(200) % 50 > 0] = 0
    assert_as_the_matrix(X, Y, "cosine", ks=(1, 4), radii=[0.5])
    with pytest.raises(ValueError, match="row 0 of X has no defined distance to 5"):
        nf.kneighbors(X, Y, "cosine", k=5)
    Y[199, 1] = np.inf
    for search in (lambda: nf.kneighbors(X, Y, "cosine", k=1), lambda: nf.radius_neighbors(X, Y, radius=0.1)):
        with pytest.raises(ValueError, match="row 199 of Y has an infinite"):
            search()


def in_a_plane(rng, count, columns):
    return rng.uniform(size=(count, 2)) @ np.random.default_rng(0).normal(size=(2, columns))


def with_rows(cells, rows, value):
    cells[rows] = value
    return cells


def mixed(rng, count):
    frame = pd.DataFrame({"a": rng.normal(size=count), "b": rng.uniform(size=count) * 1e6})
    return frame.assign(kind=rng.choice(list("abcde"), count), b=frame.b.mask(frame.a > 2))


TABLES = {
    "uniform": lambda rng, n: rng.uniform(size=(n, 2)),
    "a fifth equal": lambda rng, n: with_rows(rng.uniform(size=(n, 2)), slice(None, None, 5), 0.5),
    "few values": lambda rng, n: rng.integers(6, size=(n, 2)) / 6,
    "grid": lambda rng, n: np.column_stack(np.divmod(np.arange(n), int(n**0.5))) / n**0.5,
    "sorted": lambda rng, n: np.sort(rng.uniform(size=(n, 2)), axis=0),
    "growing gaps": lambda rng, n: np.linspace(0, 1, n)[:, None] ** 2,
    "tight cluster": lambda rng, n: rng.uniform(size=(n, 2)) * np.where(np.arange(n) % 3, 1, 1e-12)[:, None],
    "outliers": lambda rng, n: with_rows(rng.uniform(size=(n, 2)), [3, 4], [[1e30, 0], [0, -1e9]]),
    "wide": lambda rng, n: in_a_plane(rng, n, 40) / 6,
}
JOBS = {
    "kneighbors": lambda X: nf.kneighbors(X, k=5),
    "single": lambda X: cluster.linkage(X),
    "ward": lambda X: cluster.linkage(X, "ward"),
    "DBSCAN": lambda X: cluster.DBSCAN(0.2).fit(X),
    "HDBSCAN": lambda X: cluster.HDBSCAN().fit(X),
}


@pytest.fixture
def pairs_met(monkeypatch, efforts):
    """A function of a call: about how many pairs it met, on any route."""
    from nearfield._search.route import Route

    sweep, lanes = Route.sweep, tuning.PANEL_BYTES // 8  # a row is measured against a whole panel

    def logged(self, reduction, records, *rest):
        efforts.append((0, records.shape[0] * self.count / lanes))
        return sweep(self, reduction, records, *rest)

    def count(call):
        efforts.clear()
        call()
        return sum(32 * steps + lanes * rows for steps, rows in efforts)

    monkeypatch.setattr(Route, "sweep", logged)
    monkeypatch.setattr("nearfield._search.screen.route.is_worth_screening", lambda *sizes: False)
    return count


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_a_table_of_low_dimension_costs_few_pairs(table, job, pairs_met):
    X = table(np.random.default_rng(0), 40_000)
    assert pairs_met(lambda: job(X)) < len(X) ** 2 / 10


def test_gower_and_an_undefined_row_keep_the_tree(pairs_met):
    rng = np.random.default_rng(0)
    frame, Y = mixed(rng, 30_000), with_rows(rng.normal(size=(30_000, 3)), 7, 0)
    assert pairs_met(lambda: nf.kneighbors(frame, metric=nf.Gower.fit(frame), k=5)) < len(frame) ** 2 / 20
    assert pairs_met(lambda: nf.kneighbors(Y[8:], Y, "cosine", k=5)) < len(Y) ** 2 / 50


def test_no_tree_is_built_where_nothing_can_be_skipped(tree_visits):
    nf.kneighbors(np.random.default_rng(0).normal(size=(20_000, 64)).astype("f4"), k=1)
    assert not tree_visits


@pytest.mark.parametrize("columns", [2, 40])
def test_many_centres_give_the_labels_of_plain_iterations(columns, pairs_met):
    X = in_a_plane(np.random.default_rng(0), 30_000, columns)
    model, centers = cluster.KMeans(1500, init=X[:1500], max_iter=4, tol=0), X[:1500]
    assert pairs_met(lambda: model.fit(X)) < 5 * len(X) * 1500 / 3
    for _ in range(4):
        centers = pd.DataFrame(X).groupby(nf.cdist(X, centers).argmin(axis=1)).mean().to_numpy()
    assert_array_equal(model.labels_, nf.cdist(X, centers).argmin(axis=1))


def test_many_centres_are_seeded_in_few_pairs(pairs_met):
    X, drawn = np.random.default_rng(0).uniform(size=(40_000, 2)), []
    assert (
        pairs_met(lambda: drawn.extend(cluster.kmeans_plusplus(X, 8000, random_state=0))) < 2 * len(X) * 8000
    )  # one by one: 10 tries each
    assert len(set(drawn[1])) == 8000
    # Records drawn at random leave about twice the cost.
    assert np.square(nf.nearest(X, drawn[0]).distance).sum() < 0.5 * np.square(nf.nearest(X, X[:8000]).distance).sum()
