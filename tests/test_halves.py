"""A table against itself meets each pair once, and finds what the full matrix holds."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from test_screen import DISTORTIONS, DTYPES

import nearfield as nf
from nearfield._runtime import tuning
from nearfield._search.route import Route
from nearfield._search.screen.route import Screen


@pytest.fixture
def met(monkeypatch):
    """The pairs in each sweep. Any job is halved, on one thread, where a record looks no farther than its stretch."""
    log = {}
    for kind in (Route, Screen):

        def logged(self, reduction, records, *rest, sweep=kind.sweep):
            log[reduction, self.first, records.tobytes()] = len(records) * self.count
            return sweep(self, reduction, records, *rest)

        monkeypatch.setattr(kind, "sweep", logged)
    monkeypatch.setattr(tuning, "MUTUAL_NS", (0, 0))
    monkeypatch.setattr("nearfield._search.searched.has_floor", lambda *sizes: False)
    return log


def assert_halved(X, met, metric="euclidean", threads=1):
    matrix = nf.cdist(X, X, metric, dtype=X.dtype)
    np.fill_diagonal(matrix, np.inf)
    order = matrix.argsort(axis=1, kind="stable")[:, :5]
    radius = float(np.take_along_axis(matrix, order[:, :1], 1).min())
    with nf.set_options(threads=threads):
        found, graph = nf.kneighbors(X, metric=metric, k=5), nf.radius_neighbors(X, metric=metric, radius=radius)
    assert_array_equal(found.index, order)
    assert_array_equal(found.distance, np.take_along_axis(matrix, order, 1))
    assert_array_equal(graph.indices, np.nonzero(matrix <= radius)[1])
    assert_array_equal(graph.data, matrix[matrix <= radius])
    assert threads > 1 or 0 < sum(met.values()) < 2 * 0.7 * matrix.size


@pytest.mark.parametrize("distort", DISTORTIONS.values(), ids=DISTORTIONS)
@DTYPES
def test_through_the_screen(distort, dtype, forced, met):
    rng = np.random.default_rng(0)
    assert_halved(distort(rng, rng.normal(size=(803, 37))).astype(dtype), met)
    assert all(done == given for done, given in forced)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("metric", ["cityblock", "negative_dot", "cosine"])
def test_with_ties_in_parts_and_on_threads(metric, threads, met, monkeypatch):
    X = np.random.default_rng(0).integers(1, 4, size=(2600, 30)).astype(float)
    monkeypatch.setattr(tuning, "MOST_OTHERS", 1000)
    assert_halved(X, met, metric, threads)
