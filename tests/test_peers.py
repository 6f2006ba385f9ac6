"""SciPy's and scikit-learn's answers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import METRICS, problem
from scipy.spatial import distance
from sklearn.metrics import pairwise

import nearfield as nf

SCIPY_NAMES = {alias: info.canonical_name for info in distance._METRIC_INFOS for alias in info.aka}


@pytest.mark.sweep
@pytest.mark.parametrize("name", sorted(set(SCIPY_NAMES.values()) - {"kulczynski1", "sokalmichener"}))
def test_scipys_answers_under_each_alias(name):
    X, Y, _ = problem(name, 0, 60, 50, 33)
    for alias in (alias for alias, canonical in SCIPY_NAMES.items() if canonical == name):
        assert_allclose(nf.cdist(X, Y, alias), distance.cdist(X, Y, alias), rtol=1e-11)
    assert_allclose(nf.pdist(X, name), distance.pdist(X, name), rtol=1e-11)
    if "w" in METRICS[name].parameters:
        w = np.arange(33.0)
        assert_allclose(nf.cdist(X, Y, name, w=w), distance.cdist(X, Y, name, w=w), rtol=1e-11)


@pytest.mark.parametrize("name", ["nan_euclidean", "haversine"])
def test_scikit_learns_answers(name):
    X, Y, _ = problem(name, 0, 60, 50, 9)
    assert_allclose(nf.cdist(X, Y, name), pairwise.pairwise_distances(X, Y, metric=name), rtol=1e-11)
