"""Small cases whose answers can be worked by hand."""

from math import sqrt

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearfield as nf

CENTERS = [(2, 0), (0, 0), (2, 1)]
RECORDS = [(-1, 0), (0.6, 0.8)]


def test_distance_profile():
    assert_allclose(nf.cdist(RECORDS, CENTERS), [[3, 1, sqrt(10)], [sqrt(2.6), 1, sqrt(2)]], rtol=1e-15)


def test_nearest_second_and_gap():
    found = nf.nearest_two(RECORDS, CENTERS)
    assert found._fields == ("index", "distance", "second_index", "second_distance")
    assert_array_equal(found.index, [1, 1])
    assert_array_equal(found.second_index, [0, 2])
    assert_allclose(found.gap, [2, sqrt(2) - 1], rtol=1e-15)


def test_membership():
    expected = [np.array([10, 90, 9]) / 109, np.array([10, 26, 13]) / 49]
    assert_allclose(nf.membership(RECORDS, CENTERS), expected, rtol=1e-15)


def test_precomputed_profile():
    found = nf.nearest_two([2, 5, 7], metric="precomputed")
    assert (found.index, found.gap) == (0, 3)
    assert np.ndim(found.index) == 0
    assert_allclose(nf.membership([1, 2, 4], metric="precomputed"), np.array([16, 4, 1]) / 21, rtol=1e-15)
    assert_allclose(nf.membership([[2, 4], [6, 12]], metric="precomputed", q=1), [[2 / 3, 1 / 3]] * 2, rtol=1e-15)


def test_single_pairs_give_floats():
    assert nf.paired((1, 2, 3), (4, 5, 6)) == 5.196152422706632
    assert nf.paired((2, 4, 4, 6), (5, 5, 7, 8), "manhattan") == 9
    assert nf.paired("karolin", "kathrin", "hamming_count") == 3
    for _ in range(2):
        assert type(nf.paired(np.ones(3, np.float32), np.zeros(3, np.float32))) is float


def test_cosine_similarity():
    others = [(0, 0, 1, 1, 1, 1, 0, 0, 0), (0, 0, 0, 1, 0, 0, 1, 1, 1)]
    assert_array_equal(nf.similarity([(1, 1, 1, 1, 0, 0, 0, 0, 0)], others), [[0.5, 0.25]])


def test_jaccard_of_sets():
    a, b = {0, 1, 2, 5, 6, 8, 9}, {0, 2, 3, 4, 5, 7, 9}
    assert nf.similarity([a], [b], "jaccard") == 0.4
    assert nf.paired(a, b, "jaccard") == pytest.approx(0.6, rel=1e-15)
