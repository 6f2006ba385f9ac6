"""What cannot fit is refused at once, under any kind of limit, and what can fit holds no hidden copy."""

import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from processes import python
from scipy import sparse
from sklearn.manifold import SpectralEmbedding

import nearfield as nf
from nearfield import cluster
from nearfield._runtime import memory
from nearfield._search import radius
from nearfield.features import CentroidFeatures, compare_features

GB = 10**9
CONTAINERS = {
    "version 2, limited above": (
        "0::/pod/box",
        {"pod/box/memory.max": "max", "pod/memory.max": 3 * GB, "pod/memory.current": 2.9 * GB},
        ("pod/memory.stat", "anon 5\nactive_file 100000000\ninactive_file 200000000"),
    ),
    "version 1, seen from inside": (
        "5:cpu,cpuacct:/x\n4:memory:/docker/f00\n0::/",
        {"memory/memory.limit_in_bytes": 3 * GB, "memory/memory.usage_in_bytes": 2.9 * GB},
        ("memory/memory.stat", "inactive_file 7\ntotal_active_file 100000000\ntotal_inactive_file 200000000"),
    ),
}


@pytest.fixture(params=CONTAINERS)
def container(request, tmp_path, monkeypatch):
    """0.4 GB are free or hold cached files."""
    own, files, (statistics, text) = CONTAINERS[request.param]
    for name, content in (files | {statistics: text, "own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content if isinstance(content, str) else f"{content:.0f}\n")
    monkeypatch.setattr(memory, "_MY_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)


def test_a_containers_limit_counts(container):
    assert nf.cdist(np.ones((5000, 1)), np.ones((6000, 1))).nbytes == 0.24 * GB
    with pytest.raises(nf.TooLargeError, match=r"0\.48 GB, more than the 0\.33 GB"):
        nf.cdist(np.ones((10_000, 1)), np.ones((6000, 1)))


ENDLESS = np.broadcast_to(1.0, (10**11, 1))
LONG = ENDLESS[:50_000_000]
WIDE = sparse.csr_array(([1.0, 2], [0, 1], [0, 1, 2]), shape=(2, 10**11))
NAMES = pd.DataFrame({"name": np.arange(10_000).astype(str)})
TOO_LARGE = {
    "paired": lambda: nf.paired(ENDLESS, ENDLESS),
    "nearest": lambda: nf.nearest(ENDLESS, [[0]]),
    "radius_neighbors": lambda: nf.radius_neighbors(LONG, [[0]], radius=0),
    "silhouettes": lambda: nf.silhouette_score(LONG, LONG[:, 0]),
    "linkage": lambda: cluster.linkage(LONG),
    "DBSCAN": lambda: cluster.DBSCAN().fit(LONG),
    "KMeans": lambda: cluster.KMeans().fit(LONG),
    "features": lambda: CentroidFeatures().fit(LONG),
    "a list": lambda: nf.nearest([[0.0] * 10_000] * 10_000, [[0.0] * 10_000]),
    "Gower's ranges": lambda: nf.pdist(WIDE, "gower"),
    "a covariance": lambda: nf.Mahalanobis.fit(np.eye(3, 100_000), shrinkage=0.5),
    "walls": lambda: CentroidFeatures(centers=np.arange(100_000)[:, None], features="boundary").fit([[0], [1]]),
    "axioms": lambda: nf.check_metric("euclidean", np.ones((100_000, 1)), max_records=10**6),
    "dense rows": lambda: nf.pdist(WIDE, "chebyshev"),
    "one-hot columns": lambda: compare_features(NAMES, np.arange(10_000), CentroidFeatures(centers=NAMES[:2])),
}


@pytest.mark.parametrize("call", TOO_LARGE.values(), ids=TOO_LARGE)
def test_what_grows_with_the_input_is_checked(call, container):
    with pytest.raises(nf.TooLargeError, match="GB"):
        call()


def peak_of(call):
    call()
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def with_equal_rows(count, equal):
    records = np.random.default_rng(0).uniform(size=(count, 2))
    records[1 : equal + 1] = records[1]
    return records


def test_pairs_within_a_radius_are_refused_as_their_count_passes_what_fits(container):
    records = with_equal_rows(200_000, 6000)

    def refused():
        with pytest.raises(nf.TooLargeError, match="pairs within the radius"):
            nf.radius_neighbors(records, radius=1e-9)

    assert peak_of(refused)[1] < 0.1 * GB


@pytest.mark.parametrize("columns", [2, 20])
def test_pairs_that_were_only_counted_at_first_are_found(columns, container, monkeypatch):
    records = np.tile(with_equal_rows(5000, 2000), columns // 2)
    monkeypatch.setattr(radius, "_MOST_GUESSED", 50_000)
    graph = nf.radius_neighbors(records, radius=1e-9)
    assert_array_equal(np.diff(graph.indptr), np.r_[0, [1999] * 2000, [0] * 2999])
    assert_array_equal(graph[[7]].indices, np.setdiff1d(np.arange(1, 2001), 7))


def test_one_table_takes_no_more_memory_than_two():
    records = np.random.default_rng(0).normal(size=(4000, 3))
    (alone, peak), (twice, peak_of_two) = (
        peak_of(lambda: nf.kneighbors(records, others, k=k))  # noqa: B023
        for others, k in ((None, 1000), (records, 1001))
    )
    assert peak < 1.2 * peak_of_two
    assert_array_equal(alone, [each[:, 1:] for each in twice])


def test_other_libraries_take_our_graphs():
    graph = nf.radius_neighbors(np.random.default_rng(0).normal(size=(50, 2)), radius=9)
    assert graph.indices.dtype == graph.indptr.dtype == np.int32
    assert SpectralEmbedding(affinity="precomputed", random_state=0).fit_transform(graph).shape == (50, 2)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="sets resource limits")
def test_the_limits_of_the_process_count():
    python("""
        import resource, numpy as np, psutil, pytest, nearfield as nf
        X = np.ones((25_000, 1))
        nf.cdist(X[:2000], X[:2000])
        for limit, field in ((resource.RLIMIT_AS, "vms"), (resource.RLIMIT_DATA, "data")):
            resource.setrlimit(limit, (getattr(psutil.Process().memory_info(), field) + 10**9, -1))
            pytest.raises(nf.TooLargeError, nf.cdist, X, X)
            assert not nf.cdist(X, X[:2000]).any()
            resource.setrlimit(limit, (-1, -1))
    """)
