"""Memory maps pass through a block at a time."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nearfield as nf
from nearfield.cluster import KMeans
from nearfield.features import CentroidFeatures

COUNT, COLUMNS = 100_000, 400
SMALL = np.random.default_rng(0).integers(99, size=(20, COLUMNS)) + 0.5
JOBS = {
    "nearest": lambda X: nf.nearest(X, SMALL, "cosine").index,
    "kneighbors": lambda X: nf.kneighbors(SMALL, X, k=3).index,
    "radius": lambda X: nf.radius_neighbors(X, SMALL, radius=700).indices,
    "membership": lambda X: nf.membership(X, SMALL[:3]),
    "kmeans": lambda X: KMeans(3, metric="seuclidean", n_init=1, max_iter=2, random_state=0).fit(X).labels_,
    "transform": CentroidFeatures(centers=SMALL[:3]).fit(SMALL).transform,
}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    mapped = np.memmap(tmp_path_factory.mktemp("maps") / "X", ">i2", "w+", shape=(COUNT, COLUMNS), order="F")
    mapped[:] = np.random.default_rng(1).integers(99, size=mapped.shape, dtype=np.int8)
    return mapped


@pytest.mark.sweep
@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_no_converted_copy(job, stored):
    with nf.set_options(threads=2):
        expected = job(np.array(stored, np.float64, order="C"))
        tracemalloc.start()
        result = job(stored)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert_array_equal(result, expected)
    assert peak < COUNT * COLUMNS * 8 / 6


@pytest.mark.sweep
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("metric", "init"), [("euclidean", "k-means++"), ("cosine", "random"), ("mahalanobis", "k-means++")]
)
def test_kmeans_needs_no_memory_for_each_record_but_its_label(metric, init, weighted, tmp_path):
    count, random = 3_000_000, np.random.default_rng(2)
    mapped = np.memmap(tmp_path / "X", np.int8, "w+", shape=(count, 4))
    mapped[:] = random.integers(1, 99, size=mapped.shape, dtype=np.int8)
    weights = random.uniform(size=count) if weighted else None
    model = KMeans(40, metric=metric, init=init, n_init=1, max_iter=3, random_state=0).fit(mapped[:20_000])
    with nf.set_options(threads=1):
        tracemalloc.start()
        model.fit(mapped, sample_weight=weights)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert_array_equal(model.labels_, model.predict(mapped))
    assert peak - model.labels_.nbytes < 4 * count


def test_a_search_needs_no_memory_for_each_record():
    X = np.zeros((8_000_000, 1), np.float32)
    nf.nearest(X[:1000], X[:2])
    tracemalloc.start()
    found = nf.nearest(X, X[:2])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - found.index.nbytes - found.distance.nbytes < len(X) / 4


def test_membership_into_a_memory_map(tmp_path):
    out = np.memmap(tmp_path / "out", np.float64, "w+", shape=(20, 3))
    assert nf.membership(SMALL, SMALL[:3], out=out) is out
    assert_array_equal(out, nf.membership(SMALL, SMALL[:3]))


def test_two_maps_of_one_file_may_not_overlap(tmp_path):
    np.tile(SMALL[:, :20], (2, 1)).tofile(tmp_path / "both")
    X, out = (np.memmap(tmp_path / "both", np.float64, mode, shape=(40, 20)) for mode in ("r", "r+"))
    with pytest.raises(ValueError, match="overlaps"):
        nf.cdist(X[:20], X[:20], out=out[19:39])
    assert_array_equal(nf.cdist(X[:20], X[:20], out=out[20:]), nf.cdist(SMALL[:, :20], SMALL[:, :20]))


def test_a_radius_with_few_pairs_takes_little_beyond_its_result():
    X = np.random.default_rng(0).normal(size=(2_000_000, 2))
    with nf.set_options(threads=1):
        nf.radius_neighbors(X[:9], X[:3], radius=0)
        tracemalloc.start()
        graph = nf.radius_neighbors(X, X[:3], radius=0)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert graph.indices.tolist() == [0, 1, 2]
    assert peak < 8 * len(X) + 10e6


def test_results_that_cannot_fit_are_refused():
    many = np.zeros((1_000_000, 1))
    for call in (
        lambda: nf.kneighbors(many, k=500_000),
        lambda: nf.radius_neighbors(many, radius=1),
        lambda: nf.pdist(many),
    ):
        with pytest.raises(nf.TooLargeError, match="GB"):
            call()
