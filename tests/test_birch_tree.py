"""The memory of Birch's tree, and going on from a stored one."""

import copy
import pickle
import tracemalloc
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearfield as nf
from nearfield._runtime import memory
from nearfield.cluster import Birch

X = np.random.default_rng(0).normal(size=(200, 3))


@pytest.mark.parametrize("branching", [2, 5, 50, 10**30])
def test_memory_follows_the_subclusters(branching):
    records, model = np.eye(300), Birch(branching_factor=branching, n_clusters=None, compute_labels=False)
    model.fit(records[:2])
    tracemalloc.start()
    model.fit(records)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sorted(model.subcluster_centers_.tolist()) == sorted(records.tolist())
    assert peak < 60 * records.nbytes  # while the pool grows there are two, each with spare rows
    # At most three entries for each subcluster, each twice as wide as a record; and the centres.
    assert len(pickle.dumps(model)) < 7.2 * records.nbytes


def test_a_tree_that_cannot_fit_is_refused(monkeypatch):
    monkeypatch.setattr(memory, "SURE_TO_FIT", 0)
    monkeypatch.setattr(memory, "fits_in_memory", lambda size, free=None: size < 2e6)
    with pytest.raises(nf.TooLargeError, match="threshold"):
        Birch(n_clusters=None, compute_labels=False).fit(np.eye(300))


def test_a_deep_tree_in_format_1_goes_on_as_it_would_have():
    model, batch, centers, labels = pickle.loads((Path(__file__).parent / "stored/deep-birch-1.pickle").read_bytes())
    assert b"nearfield._" not in pickle.dumps(model)
    for opened in (pickle.loads(pickle.dumps(model)), model):
        assert_allclose(opened.partial_fit(batch).subcluster_centers_, centers, rtol=1e-12)
        assert_array_equal(opened.labels_, labels)


def test_partial_fit_changes_nothing_that_the_model_had(tmp_path):
    model, expected = Birch(branching_factor=4).fit(X[:100]), Birch(branching_factor=4).fit(X).subcluster_centers_
    before = pickle.dumps(model)
    assert_array_equal(copy.copy(model).partial_fit(X[100:]).subcluster_centers_, expected)
    assert pickle.dumps(model) == before
    joblib.dump(model, tmp_path / "model")
    assert_array_equal(joblib.load(tmp_path / "model", "r").partial_fit(X[100:]).subcluster_centers_, expected)


@pytest.mark.parametrize("step", ["fit", "partial_fit"])
def test_no_stale_labels(step):
    model = Birch().fit(X).set_params(compute_labels=False)
    assert not hasattr(getattr(model, step)(X[:50]), "labels_")
