"""Each function takes the route that makes it fast, and the contracts between the engine's parts are checked."""

import dataclasses
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster as theirs

import nearfield as nf
from nearfield import cluster
from nearfield._engine.tiled import Tiled
from nearfield._metrics.angular import Cosine, angular_measure
from nearfield._metrics.base import Named
from nearfield._reductions.nearest import empty_lists, nearest_reduction
from nearfield._runtime.compiler import helper
from nearfield._search.tree.choice import TreeChoice

rng = np.random.default_rng(0)
NARROW, WIDE = rng.normal(size=(6000, 2)), rng.normal(size=(3000, 256)).astype(np.float32)
SEARCHES = {
    "nearest": lambda X, radius: nf.nearest(X, X[::-1]),
    "nearest_two": lambda X, radius: nf.nearest_two(X, X[::-1], "cosine"),
    "kneighbors": lambda X, radius: nf.kneighbors(X, k=5),
    "many neighbours": lambda X, radius: nf.kneighbors(X, k=33),
    "radius_neighbors": lambda X, radius: nf.radius_neighbors(X, radius=radius),
    "DBSCAN": lambda X, radius: cluster.DBSCAN(radius, min_samples=1).fit(X),
}


@pytest.mark.parametrize("name", SEARCHES)
def test_few_columns_go_through_the_tree(name, tree_visits):
    SEARCHES[name](NARROW, 0.02)
    expected = {"DBSCAN": {"Counting", "Linking"}, "radius_neighbors": {"Pairs"}}.get(name, {"Lists"})
    assert set(tree_visits) == expected


def test_single_linkage_goes_through_the_tree(tree_visits):
    expected = theirs.AgglomerativeClustering(linkage="single", compute_distances=True).fit(NARROW).distances_
    assert_allclose(cluster.linkage(NARROW)[:, 2], expected, rtol=1e-12)
    assert set(tree_visits) == {"Lists", "Foreign"}


def test_a_fit_seldom_tries_a_refused_tree_again(monkeypatch):
    trials = []
    monkeypatch.setattr(TreeChoice, "_pays", lambda self, records, k, *times: bool(trials.append(k)))
    X = np.random.default_rng(0).normal(size=(30_000, 48))
    assert cluster.KMeans(200, init=X[:200], max_iter=20, tol=0).fit(X).n_iter_ == 20
    assert 2 <= len(trials) <= 12


@pytest.mark.parametrize("name", [*SEARCHES, "KMeans"])
def test_many_columns_go_through_the_screen(name, sweeps):
    SEARCHES.get(name, lambda X, radius: cluster.KMeans(1000, init=X[:1000], max_iter=1).fit(X))(WIDE, 17)
    assert sum(done for done, _ in sweeps) >= len(WIDE) * (2 if name in ("DBSCAN", "KMeans") else 1)


def test_a_formula_inherits_no_bound():
    @dataclass(frozen=True, kw_only=True)
    class ByProducts(Cosine):
        def term(self, x, y, given):
            return x * y

        def finish(self, total, given):
            return 1 - total

    metric = Named("by products", lambda setting: angular_measure(ByProducts(), False, setting))
    for X in (WIDE, NARROW.astype(np.float32)):
        assert_array_equal(nf.nearest(X, X[::2], metric).distance, nf.cdist(X, X[::2], metric, dtype="f4").min(axis=1))


def test_reductions_never_share_code():
    measure, nearest = Tiled(Cosine(), NARROW.dtype, 2), nearest_reduction(1, NARROW.dtype)

    def marking(mark):
        @helper
        def finish(job, state, record, lanes, root, spare):
            job.index[0, record] = mark
            return True

        return dataclasses.replace(nearest, finish=finish)

    for mark in (7, 8):
        measure.sweep(marking(mark), NARROW[:1], NARROW[:9], lists := empty_lists(1, 1, NARROW.dtype))
        assert lists.index == mark


def test_a_job_of_the_wrong_type_is_refused():
    with pytest.raises(TypeError, match="distance of a Lists must be 2-dimensional float64"):
        nearest_reduction(1, NARROW.dtype).job(index=np.empty((1, 1), np.intp), distance=np.empty((1, 1), np.intp))
