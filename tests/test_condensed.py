"""Linkage from ready distances: condensed in any sequence, and under Ward."""

import array
import tracemalloc
from collections import deque

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform

import nearfield as nf
from nearfield._runtime import memory
from nearfield.cluster import AgglomerativeClustering, linkage

X = np.random.default_rng(0).normal(size=(90, 3))


@pytest.mark.parametrize("method", ["single", "complete", "average", "ward"])
def test_any_flat_sequence_of_numbers(method):
    cells = [1, 5, 4]
    forms = [
        *(kind(cells) for kind in (tuple, list, deque, pd.Series, pl.Series, np.ma.array)),
        *(np.array(cells, kind) for kind in (np.uint8, np.float16, np.float32, ">f8", np.longdouble, object)),
        array.array("d", cells),
        pd.Series(cells, index=[7, 8, 9], dtype="Int64"),
    ]
    for given in forms:
        assert_allclose(linkage(given, method), hierarchy.linkage(cells, method), rtol=1e-14)
        assert list(given) == cells


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ((), r"n\(n-1\)/2.*got 0"),
        ((1, 2, 3, 4), r"n\(n-1\)/2.*got 4.*reshape"),
        ((1, np.nan, 4), "condensed.*row 0 .*missing.*column 2"),
        ([None, 5, 4], "condensed.*missing"),
        (np.ma.array([1, 5, 4], mask=[0, 0, 1]), "condensed.*row 1 .*missing.*column 2"),
        (pl.Series([1, None, 4]), "condensed.*missing"),
        ((1, np.inf, 4), "condensed.*infinite"),
        ((1, -5, 4), "condensed.*negative"),
    ],
)
def test_bad_condensed_distances(given, message):
    with pytest.raises(ValueError, match=message):
        linkage(given)


def test_flat_sequences_of_records_stay_records():
    assert linkage(("abc", "abd", "xyz"), metric="hamming_count")[:, 2].tolist() == [1, 3]
    assert linkage([{1, 2}, {1}, {3}], metric="jaccard")[:, 2].tolist() == [0.5, 1]
    for vectors in (pd.Series([[0, 0], [3, 4]]), pl.Series([[0], [5]])):
        assert linkage(vectors)[0, 2] == 5
    with pytest.raises(ValueError, match="row 0 of X has a missing"):
        linkage(pd.Series([np.nan, (3, 4), (3, 5)]))


@pytest.mark.parametrize("metric", ["euclidean", "cityblock"])
@pytest.mark.parametrize("scale", [1, 1e200, 1e-200, 2e306])
def test_ward_on_ready_distances(metric, scale):
    condensed = pdist(X, metric)
    expected, square = hierarchy.linkage(condensed, "ward") * [1, 1, scale, 1], squareform(condensed * scale)
    assert_allclose(linkage(condensed * scale, "ward"), expected, rtol=1e-12)
    assert_allclose(linkage(square, "ward", "precomputed"), expected, rtol=1e-12)
    assert_allclose(AgglomerativeClustering(metric="precomputed").fit(square).linkage_matrix_, expected, rtol=1e-12)
    assert_array_equal(square, squareform(condensed * scale))


def test_a_far_record_leaves_wards_other_heights_alone():
    square = np.pad(squareform(pdist(X)) * 1e-200, (0, 1), constant_values=1e200)
    square[-1, -1] = 0
    heights = linkage(square, "ward", "precomputed")[:, 2]
    assert_allclose(heights[:-1], hierarchy.linkage(X, "ward")[:, 2] * 1e-200, rtol=1e-12)
    assert heights[-1] == pytest.approx(1e200 * (2 * 90 / 91) ** 0.5, rel=1e-12)


def test_condensed_distances_take_one_square():
    condensed = np.random.default_rng(0).random(600 * 599 // 2)
    linkage(condensed[:3], "average")
    tracemalloc.start()
    linkage(condensed, "average")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 600**2 * 8 * 1.9


def test_what_cannot_fit_is_refused(monkeypatch):
    with pytest.raises(nf.TooLargeError, match="2,000,000 x 2,000,000"):
        linkage(np.broadcast_to(1.0, 2_000_000 * 1_999_999 // 2))
    monkeypatch.setattr(memory, "fits_in_memory", lambda size, free=None: size < 2 * X.nbytes)
    with pytest.raises(nf.TooLargeError, match="records take"):
        linkage(X, "ward")


def test_float32_rounding_below_zero():
    assert linkage(np.float32([-1e-7, 5, 4]))[:, 2].tolist() == [0, 4]
