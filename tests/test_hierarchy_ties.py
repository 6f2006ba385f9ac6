"""Of equal merges the lowest indices go first. The oracles work in fractions, so their ties are exact."""

from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist, squareform

from nearfield._algorithms import ward
from nearfield.cluster import AgglomerativeClustering, Birch, DivisiveClustering, linkage

each_method = pytest.mark.parametrize("method", ["single", "complete", "average", "ward"])
rng = np.random.default_rng(0)
GRID = np.indices((5, 5)).reshape(2, -1).T
TIED = [
    np.arange(21)[:, None],
    GRID,
    rng.permutation(GRID),
    np.eye(12, dtype=int),
    np.array([[0.0], [1], [-0.0], [1], [-0.0], [0.0]]),
    *(rng.integers(top, size=(24, columns)) for top, columns in [(12, 1), (4, 2), (6, 2), (3, 3), (2, 6)] * 3),
]


def kruskal(distances):
    nodes, rows = list(range(len(distances))), []
    for height, i, j in sorted((distances[i, j], i, j) for i, j in combinations(nodes, 2)):
        if len(pair := {nodes[i], nodes[j]}) == 2:
            rows.append([*sorted(pair), height, sum(node in pair for node in nodes)])
            nodes = [len(nodes) + len(rows) - 1 if node in pair else node for node in nodes]
    return np.array(rows, float)


def greedy(distances, method):
    """Ward's `distances` are squares. Clusters are named by their lowest records."""
    members, nodes, rows = {i: [i] for i in range(len(distances))}, list(range(len(distances))), []
    cells = distances.tolist()

    def mean(a, b):
        return Fraction(sum(cells[i][j] for i in a for j in b)) / (len(a) * len(b))

    def height(a, b):
        if method == "ward":  # the bracket is twice the squared distance between the centroids
            return Fraction(len(a) * len(b), len(a) + len(b)) * (2 * mean(a, b) - mean(a, a) - mean(b, b))
        return mean(a, b) if method == "average" else max(cells[i][j] for i in a for j in b)

    heights = {(i, j): cells[i][j] for i, j in combinations(members, 2)}
    while heights:
        least, i, j = min((value, *pair) for pair, value in heights.items())
        members[i] += members.pop(j)
        rows.append([*sorted((nodes[i], nodes[j])), least**0.5 if method == "ward" else least, len(members[i])])
        nodes[i] = len(cells) + len(rows) - 1
        heights = {
            pair: height(*map(members.get, pair)) if i in pair else heights[pair] for pair in combinations(members, 2)
        }
    return np.array(rows, float)


@each_method
def test_the_lowest_pair_merges_first(method):
    metric = "euclidean" if method == "ward" else "cityblock"
    for X in TIED:
        whole = squareform(pdist(X, "sqeuclidean" if method == "ward" else metric))
        expected = kruskal(whole) if method == "single" else greedy(whole, method)
        assert_allclose(linkage(X, method, metric), expected, rtol=1e-14)
        assert_allclose(linkage(pdist(X, metric), method), expected, rtol=1e-14)
        model = AgglomerativeClustering(linkage=method, metric="precomputed").fit(squareform(pdist(X, metric)))
        assert_allclose(model.linkage_matrix_, expected, rtol=1e-14)


@each_method
def test_cuts_follow_the_order(method):
    assert AgglomerativeClustering(2, linkage=method).fit_predict([[0], [1], [2]]).tolist() == [0, 0, 1]
    assert AgglomerativeClustering(3, linkage=method).fit_predict([[11], [0], [1], [10]]).tolist() == [0, 1, 2, 0]
    assert AgglomerativeClustering(3, linkage=method).fit_predict(np.eye(9) / 7).tolist() == [0] * 7 + [1, 2]


def test_birchs_last_step():
    assert Birch(threshold=0.1, n_clusters=2).fit_predict([[0], [1], [2]]).tolist() == [0, 0, 1]


def test_single_linkage_is_kruskals_over_several_rounds():
    X = rng.integers(30, size=(300, 2))
    assert_array_equal(linkage(X, "single", "cityblock"), kruskal(squareform(pdist(X, "cityblock"))))


def splinter_of(cluster, distances):
    rest = list(cluster)
    moved = [rest.pop(distances[np.ix_(rest, rest)].sum(axis=1).argmax())]
    while len(rest) > 1:
        to_rest, to_moved = (distances[np.ix_(rest, part)].sum(axis=1) for part in (rest, moved))
        leads = to_rest * len(moved) - to_moved * (len(rest) - 1)
        if leads.max() <= 0:
            break
        moved.append(rest.pop(leads.argmax()))
    return rest, sorted(moved)


@pytest.mark.parametrize("metric", ["cityblock", "precomputed"])
def test_diana_splits_the_widest_cluster_with_the_lowest_record(metric):
    for X in TIED[:10]:
        distances, clusters = squareform(pdist(X, "cityblock")), [list(range(len(X)))]
        while divisible := [cluster for cluster in clusters if len(cluster) > 1]:
            widest = min(divisible, key=lambda cluster: (-distances[np.ix_(cluster, cluster)].max(), cluster[0]))
            clusters.remove(widest)
            clusters = sorted([*clusters, *splinter_of(widest, distances)])
            model = DivisiveClustering(len(clusters), metric=metric)
            labels = model.fit_predict(distances if metric == "precomputed" else X)
            assert [np.flatnonzero(labels == label).tolist() for label in range(len(clusters))] == clusters


@pytest.mark.parametrize("shape", [(2000,), (1000, 2), (45, 45), (2,) * 11])
def test_ties_cost_ward_few_rounds_and_searches(shape, monkeypatch):
    X, searches, search = np.indices(shape).reshape(len(shape), -1).T, [], ward.search
    monkeypatch.setattr(ward, "search", lambda rows, *rest: searches.append(len(rows)) or search(rows, *rest))
    linkage(X, "ward")
    assert len(searches) < len(X) / 8
    assert sum(searches) < 8 * len(X)
