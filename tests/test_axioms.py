import numpy as np
import pandas as pd
import pytest
from samples import METRICS, each_metric, problem

import nearfield as nf


@pytest.mark.sweep
@each_metric
def test_each_metric_obeys_just_the_axioms_it_declares(metric):
    X, _, params = problem(metric, 0, 120, 1, 4)
    if METRICS[metric].data in ("real", "amounts", "incomplete"):
        X = np.vstack([X, 2 * X[:20], X[:3], np.nan_to_num(X[:20])])
    check = nf.check_metric(params.pop("metric"), X, **params)
    assert tuple(map(bool, check)) == METRICS[metric].axioms
    assert bool(check) == all(METRICS[metric].axioms)


def test_cosine_breaks_the_triangle_inequality():
    triangle = nf.check_metric("cosine", [(1, 0), (1, 1), (0, 1)]).triangle
    assert not triangle
    assert triangle.witness == (0, 1, 2)
    assert triangle.message.startswith("d(0, 2) = 1 > 0.585786")


def test_witnesses():
    check = nf.check_metric(lambda u, v: (v - u).sum(), [[0, 0], [1, -1], [3, 0]])
    assert (check.non_negative.witness, check.identity.witness, check.symmetric.witness) == ((2, 0), (0, 1), (0, 2))
    assert check.triangle
    assert "records differ" in repr(check.identity)
    assert nf.check_metric("precomputed", [[0, 1, 5], [1, 0, 1], [5, 1, 0]]).triangle.witness == (0, 1, 2)
    assert not nf.check_metric("precomputed", [[0, 1, np.inf], [1, 0, 1], [np.inf, 1, 0]]).triangle
    assert nf.check_metric("precomputed", pd.DataFrame(1 - np.eye(3), dtype="Float64"))
    assert not nf.check_metric("precomputed", np.ones((2, 2))).identity


def test_witnesses_are_rows_of_the_whole_table():
    X = np.random.default_rng(0).normal(size=(5000, 2))
    i, j, k = nf.check_metric("sqeuclidean", X, max_records=50).triangle.witness
    assert np.sum((X[i] - X[k]) ** 2) > np.sum((X[i] - X[j]) ** 2) + np.sum((X[j] - X[k]) ** 2) + 1


def test_rounding_is_not_a_breach():
    line = np.outer(np.random.default_rng(0).uniform(size=200), [0.1, 0.7, 0.3]).astype(np.float32) + 1000
    assert nf.check_metric("euclidean", line)
    assert nf.check_metric("jaccard", [{1, 2}, {2, 1}, {3}])
    assert nf.check_metric("hamming", ["ab", "ab", "cb"])
