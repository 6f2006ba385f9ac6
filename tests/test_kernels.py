"""One pass through each kind of kernel, for the CPUs that are too slow to test in full: `nox -s narrow arm`."""

import platform

import numpy as np
import oracle
import pytest
from numba import config
from numpy.testing import assert_allclose, assert_array_equal
from samples import problem, tolerance
from scipy.cluster import hierarchy
from test_screen import DISTORTIONS, assert_as_the_matrix, did_all

import nearfield as nf
from nearfield._codegen.staging import staged
from nearfield._codegen.symbolic import lesser
from nearfield._runtime import cache, compiler, tuning
from nearfield._search.screen.route import is_worth_screening
from nearfield.cluster import KMeans, linkage


@pytest.mark.parametrize(
    ("metric", "dtype"),
    [("euclidean", "f4"), ("minkowski", "f8"), ("correlation", "f4"), ("jaccard", "f8"), ("mixed", "f8")],
)
def test_matrices_and_weights(metric, dtype):
    for shape in (5, 37, 3), (33, 9, 140):
        X, Y, params = problem(metric, 0, *shape, np.dtype(dtype).type)
        matrix = nf.cdist(X, Y, dtype=dtype, **params)
        assert_allclose(matrix, oracle.cdist(X, Y, **params), rtol=tolerance(np.dtype(dtype)))
        assert_array_equal(nf.paired(X[:5], Y[:5], **params), matrix.diagonal()[:5])
        assert_array_equal(nf.nearest_two(X, Y, **params).second_distance, np.sort(matrix)[:, 1])
        for q in (2, 1.5):
            assert_allclose(
                nf.membership(X, Y, q=q, **params), oracle.membership(matrix, q), rtol=tolerance(np.dtype(dtype))
            )


def test_the_screen(forced):
    rng = np.random.default_rng(0)
    for name in ("plain", "ties", "half steps", "heavy tails", "unequal rows"):
        cells = DISTORTIONS[name](rng, rng.normal(size=(450, 37))).astype("f4")
        assert_as_the_matrix(cells[:50], cells[50:], ks=(2, 7))
    assert did_all(forced[-1:])


@pytest.mark.parametrize("columns", [3, 64, 65, 200])
def test_sums_of_digits_that_are_as_large_as_can_be(columns, forced):
    rng = np.random.default_rng(0)
    signs = rng.choice(np.float32([-1, 1]), size=(150, columns))
    signs[:10], signs[10:20, 2::4], signs[10:20, 3::4] = np.arange(1, 11)[:, None], 0, 0
    for metric in ("euclidean", "negative_dot"):
        assert_as_the_matrix(np.vstack([signs[:40], -signs[:20]]), np.vstack([signs, -signs]), metric, (2,), [1])
    assert did_all(forced[-1:])


@pytest.mark.parametrize("columns", [2, 40])
def test_the_tree(columns, forced_tree):
    rng = np.random.default_rng(0)
    cells = (rng.normal(size=(900, 2)) @ rng.normal(size=(2, columns))).astype("f4")
    assert_as_the_matrix(cells[:70], cells[70:], ks=(7,))
    assert forced_tree


def test_clustering():
    cells = np.random.default_rng(0).normal(size=(300, 5))
    model = KMeans(4, init=cells[:4], tol=0).fit(cells)
    assert_allclose(model.cluster_centers_, [cells[model.labels_ == label].mean(axis=0) for label in range(4)])
    assert_allclose(linkage(cells, "average"), hierarchy.linkage(cells, "average"))


@pytest.mark.skipif(tuning.HAS_MASKS, reason="for CPUs whose masked stores are slow")
def test_a_running_minimum_takes_no_masked_store(monkeypatch):
    @staged
    def lower(kept, new):
        kept.store(lesser(new.load(new.panel_lanes), kept.load(kept.panel_lanes)))

    monkeypatch.setattr(cache, "_SOURCES", "")  # a kernel from the cache has no assembly
    arguments = (compiler.pointer_type(np.dtype("f4")),) * 2
    assert "maskmov" not in compiler._compile(lambda kept, new: lower(kept, new), arguments).library.get_asm_str()


@pytest.mark.skipif(config.CPU_NAME not in ("haswell", "neoverse-n1"), reason="for a CPU that is named")
def test_bytes_are_multiplied_and_float32_is_screened():
    assert ("sdot" if platform.machine() == "aarch64" else "pairs") == tuning.BYTE_PRODUCTS
    assert is_worth_screening(50_000, 256, 128, np.dtype("f4"), 1)
