import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_blobs
from sklearn.decomposition import PCA

import nearfield as nf
from nearfield import cluster, plot

plt.switch_backend("agg")
X, TRUTH = make_blobs(90, 4, centers=3, random_state=3)
AWKWARD = np.array(["$5 to $10", r"$\oops$", "_other"])


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_elbow():
    scan, ax = cluster.scan_k(X, range(1, 7), random_state=0), plt.subplots()[1]
    assert plot.elbow(scan, ax=ax) is ax
    assert_allclose(ax.lines[0].get_xydata(), np.c_[scan.k, scan.objective])
    assert ax.lines[1].get_xdata()[0] == 3


def test_silhouette():
    labels = np.where(np.arange(90) < 5, -1, TRUTH)
    ax = plot.silhouette(X, labels, "cityblock")
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["0", "1", "2"]
    assert ax.lines[0].get_xdata()[0] == pytest.approx(nf.silhouette_score(X, labels, "cityblock"))


def test_dendrogram_has_a_colour_for_each_cluster_and_one_above_them():
    model = cluster.AgglomerativeClustering(3).fit(X)
    ax = plot.dendrogram(model, leaves=12)
    assert (len(ax.collections), len(ax.get_xticklabels())) == (4, 12)
    assert len(plot.dendrogram(model.linkage_matrix_).collections) == 1


def test_clusters_in_two_principal_components():
    model = cluster.KMeans(3, random_state=0).fit(X)
    ax, pca = plot.clusters(X, model.labels_, centers=model.cluster_centers_), PCA(2).fit(X)
    assert_allclose(ax.collections[1].get_offsets(), pca.transform(X)[model.labels_ == 1], atol=1e-12)
    assert_allclose(ax.collections[-1].get_offsets(), pca.transform(model.cluster_centers_), atol=1e-12)


def test_membership_fades_between_centres():
    records = [[0], [5], [10]]
    ax = plot.membership(records, nf.membership(records, [[0], [10]]))
    assert_allclose(ax.collections[0].get_facecolors()[1], [0.85, 0.85, 0.85, 1])
    assert len(plot.membership(X, cluster.FuzzyCMeans(3, random_state=0).fit(X)).collections) == 2


def test_users_text_stays_text():
    frame = pd.DataFrame(X[:, :2], columns=AWKWARD[:2])
    tree = cluster.linkage(X[:3])
    for ax in (
        plot.clusters(frame, AWKWARD[TRUTH]),
        plot.silhouette(X, AWKWARD[TRUTH]),
        plot.dendrogram(tree, labels=AWKWARD),
    ):
        drawn = io.StringIO()
        with plt.rc_context({"svg.fonttype": "none"}):
            ax.figure.savefig(drawn, format="svg")
        assert all(f">{text}</text>" in drawn.getvalue() for text in AWKWARD)


def test_an_estimator_of_the_wrong_kind():
    with pytest.raises(TypeError, match="linkage matrix"):
        plot.dendrogram(cluster.AgglomerativeClustering())
    with pytest.raises(TypeError, match="FuzzyCMeans"):
        plot.membership(X, cluster.KMeans(2).fit(X))
