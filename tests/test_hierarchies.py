import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import each_metric, problem
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from sklearn import cluster as sklearn_cluster
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from test_hierarchy_ties import greedy

import nearfield as nf
from nearfield.cluster import AgglomerativeClustering, Birch, DivisiveClustering, KMeans, linkage

each_method = pytest.mark.parametrize("method", ["single", "complete", "average", "ward"])
rng = np.random.default_rng(0)
SHAPES = {
    "two": rng.normal(size=(2, 3)),
    "plane": rng.normal(size=(700, 2)),
    "wide": rng.normal(size=(400, 150)),
    "blobs": make_blobs(900, 8, centers=7, random_state=0)[0],
    "widening gaps": 1.05 ** np.arange(300.0)[:, None],
}


@each_method
@pytest.mark.parametrize("X", SHAPES.values(), ids=SHAPES)
def test_scipys_linkage_matrix(method, X):
    assert_allclose(linkage(X, method), hierarchy.linkage(X, method), rtol=1e-10)
    ours, theirs = (
        kind(2, linkage=method).fit(X) for kind in (AgglomerativeClustering, sklearn_cluster.AgglomerativeClustering)
    )
    assert adjusted_rand_score(ours.labels_, theirs.labels_) == 1


@pytest.mark.sweep
@each_metric
def test_every_metric(metric):
    X, _, params = problem(metric, 0, 60, 1, 40)
    params = {"metric": nf.Mahalanobis.fit(X)} if metric == "mahalanobis" else params
    condensed = nf.pdist(X, **params)
    assert_array_equal(linkage(X, "single", **params)[:, 2], hierarchy.linkage(condensed, "single")[:, 2])
    assert_array_equal(linkage(X, "complete", **params), greedy(squareform(condensed), "complete"))


@pytest.mark.parametrize("method", ["single", "average"])
def test_every_form_of_input(method):
    X = SHAPES["plane"][:80]
    expected, wide = hierarchy.linkage(X, method, "cityblock"), sparse.csr_array(np.pad(X, [(0, 0), (0, 200)]))
    condensed = nf.pdist(X, "cityblock")
    forms = (
        (condensed, "euclidean"),
        (squareform(condensed), "precomputed"),
        (X, lambda u, v: abs(u - v).sum()),
        (wide, "l1"),
    )
    for given, metric in forms:
        assert_allclose(linkage(given, method, metric), expected, rtol=1e-11)
    with pytest.raises(ValueError, match="must be symmetric"):
        linkage(X, method, lambda u, v: np.maximum(u - v, 0).sum())


def test_ward_on_prepared_rows():
    X = SHAPES["blobs"][:200]
    whitened = X @ np.linalg.cholesky(np.linalg.inv(np.cov(X.T)))
    prepared = {
        "cosine": X / np.linalg.norm(X, axis=1, keepdims=True),
        "seuclidean": X / X.std(axis=0, ddof=1),
        "mahalanobis": whitened,
    }
    for metric, rows in prepared.items():
        assert_allclose(linkage(X, "ward", metric), hierarchy.linkage(rows, "ward"), rtol=1e-10)
    assert_allclose(linkage(X, "ward", w=np.arange(8)), hierarchy.linkage(X * np.arange(8) ** 0.5, "ward"), rtol=1e-10)
    assert linkage(2**60 + np.array([[0], [1], [7]]), "ward")[0, 2] == 1
    with pytest.raises(ValueError, match="average linkage"):
        linkage(X, "ward", "cityblock")


@pytest.mark.parametrize("method", ["single", "complete", "average", "ward", "divisive"])
@pytest.mark.parametrize(
    "X", [np.zeros((40, 2)), np.indices((9, 9)).reshape(2, -1).T, np.eye(50), rng.integers(3, size=(200, 3))]
)
def test_exactly_n_clusters_despite_ties(method, X):
    for clusters in (1, 2, 7, len(X)):
        model = (
            DivisiveClustering(clusters) if method == "divisive" else AgglomerativeClustering(clusters, linkage=method)
        )
        assert np.unique(model.fit_predict(X)).tolist() == list(range(clusters))
    assert hierarchy.is_valid_linkage(model.linkage_matrix_)
    assert hierarchy.is_monotonic(model.linkage_matrix_)
    if method == "single":
        assert_array_equal(model.distances_, hierarchy.linkage(X)[:, 2])
    if method == "ward":  # each merge adds height^2 / 2 to the sum of squares
        assert (model.distances_**2).sum() / 2 == pytest.approx(((X - X.mean(axis=0)) ** 2).sum())


def test_distance_threshold():
    model = AgglomerativeClustering(None, linkage="single", distance_threshold=2).fit([[0], [1], [3], [9]])
    assert (model.labels_.tolist(), model.n_clusters_) == ([0, 0, 1, 2], 3)


@pytest.mark.parametrize("method", ["single", "ward"])
def test_linear_memory(method):
    X = rng.normal(size=(6000, 4))
    linkage(X[:50], method)
    tracemalloc.start()
    linkage(X, method)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000**2 * 8 / 20


def naive_diana(distances):
    """Each cluster of more than one record, as its members and diameter."""
    found, waiting = {}, [list(range(len(distances)))]
    while waiting:
        rest = waiting.pop()
        found[frozenset(rest)] = distances[np.ix_(rest, rest)].max()
        moved = [rest.pop(distances[np.ix_(rest, rest)].sum(axis=1).argmax())]
        while len(rest) > 1:
            leads = distances[np.ix_(rest, rest)].sum(axis=1) / (len(rest) - 1) - distances[np.ix_(rest, moved)].mean(
                axis=1
            )
            if leads.max() <= 0:
                break
            moved.append(rest.pop(leads.argmax()))
        waiting += [part for part in (rest, moved) if len(part) > 1]
    return found


@pytest.mark.parametrize("X", [SHAPES["plane"][:150], SHAPES["wide"][:60], rng.normal(size=(80, 2)) ** 15])
def test_diana_against_its_definition(X):
    matrix = DivisiveClustering().fit(X).linkage_matrix_
    members = [frozenset([row]) for row in range(len(X))]
    for left, right in matrix[:, :2].astype(int):
        members.append(members[left] | members[right])
    assert dict(zip(members[len(X) :], matrix[:, 2], strict=True)) == naive_diana(nf.cdist(X, X))


@pytest.mark.parametrize(("threshold", "branching"), [(2.5, 50), (1, 5), (0.1, 2)])
def test_birch_builds_scikit_learns_tree(threshold, branching):
    X, settings = SHAPES["blobs"], {"threshold": threshold, "branching_factor": branching, "n_clusters": 7}
    ours, theirs = Birch(**settings).fit(X), sklearn_cluster.Birch(**settings).fit(X)
    assert_allclose(*(np.sort(model.subcluster_centers_, axis=0) for model in (ours, theirs)), atol=1e-10)
    assert adjusted_rand_score(ours.labels_, theirs.labels_) == 1
    in_batches = Birch(**settings)
    for batch in np.array_split(X, 3):
        in_batches.partial_fit(batch)
    assert_array_equal(in_batches.subcluster_centers_, ours.subcluster_centers_)
    assert_array_equal(in_batches.predict(X), ours.labels_)


def test_birch_radius_far_from_the_origin():
    model = Birch(threshold=1, n_clusters=None).fit(np.float32([[0], [1], [10], [11]]) + 100_000)
    assert model.subcluster_centers_.tolist() == [[100000.5], [100010.5]]


def test_birch_last_step_and_refusals():
    X = SHAPES["blobs"]
    model = Birch(threshold=2, n_clusters=KMeans(7, random_state=0)).fit(X)
    assert len(set(model.labels_)) == 7
    assert len(set(model.set_params(n_clusters=2).partial_fit().predict(X))) == 2
    with pytest.warns(ConvergenceWarning, match="Decrease the threshold"):
        Birch(threshold=99).fit(X)
    with pytest.raises(ValueError, match="Euclidean after a row preparation"):
        Birch(metric="cityblock").fit(X)
