import io
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import sklearn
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
    assert ax.lines[0].get_xdata()[0] == pytest.approx(nf.silhouette_score(X[5:], TRUTH[5:], "cityblock") * 85 / 90)


def test_dendrogram_has_a_colour_for_each_cluster_and_one_above_them():
    model = cluster.AgglomerativeClustering(3).fit(X)
    ax = plot.dendrogram(model, leaves=12)
    assert (len(ax.collections), len(ax.get_xticklabels())) == (4, 12)
    assert len(plot.dendrogram(model.linkage_matrix_).collections) == 1


@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
def test_clusters_in_two_principal_components(output):
    model = cluster.KMeans(3, random_state=0).fit(X)
    with sklearn.config_context(transform_output=output):
        ax = plot.clusters(X, model.labels_, centers=model.cluster_centers_)
    pca = PCA(2).fit(X)
    assert_allclose(ax.collections[1].get_offsets(), pca.transform(X)[model.labels_ == 1], atol=1e-12)
    assert_allclose(ax.collections[-1].get_offsets(), pca.transform(model.cluster_centers_), atol=1e-12)


def test_membership_fades_between_centers():
    records = [[0], [5], [10]]
    ax = plot.membership(records, nf.membership(records, [[0], [10]]))
    assert_allclose(ax.collections[0].get_facecolors()[1], [0.85, 0.85, 0.85, 1])
    assert len(plot.membership(X, cluster.FuzzyCMeans(3, random_state=0).fit(X)).collections) == 2


@pytest.mark.parametrize("setting", [{}, {"text.parse_math": False}, {"text.usetex": True}], ids=str)
def test_users_text_stays_text(setting):
    frame = pd.DataFrame(X[:, :2], columns=AWKWARD[:2])
    losses = SimpleNamespace(features=AWKWARD, difference=[0, 1, 2], standard_error=[1, 1, 1], loss_name="loss")
    with plt.rc_context({"svg.fonttype": "none", **setting}):
        for ax in (
            plot.clusters(frame, AWKWARD[TRUTH]),
            plot.silhouette(X, AWKWARD[TRUTH]),
            plot.dendrogram(cluster.linkage(X[:3]), labels=AWKWARD),
            plot.comparison(losses),
        ):
            users = [text for text in ax.findobj(plt.Text) if text.get_text() in AWKWARD]
            assert len(users) >= 3
            assert not any(text.get_usetex() for text in users)
            if "text.usetex" not in setting:  # the numbers on the axes would need TeX installed
                drawn = io.StringIO()
                ax.figure.savefig(drawn, format="svg")
                assert all(f">{text}</text>" in drawn.getvalue() for text in AWKWARD)


@pytest.mark.parametrize(
    "style",
    [
        "default",
        "ggplot",
        "grayscale",
        {"axes.prop_cycle": plt.cycler(color=["red", "blue"] * 5)},
        {"axes.prop_cycle": plt.cycler(linestyle=["-", ":"])},
    ],
)
@pytest.mark.parametrize("count", [0, 4, 9])
def test_each_cluster_has_its_own_colour_in_any_style(style, count):
    with plt.style.context(style):
        ax = plot.clusters(X, np.arange(90) % (count + 1) - 1)
    noise, *colours = (tuple(points.get_facecolor()[0, :3]) for points in ax.collections)
    assert len(set(colours)) == count
    assert np.ptp(noise) == 0
    assert all(np.ptp(colour) > 0 for colour in colours)


def test_an_estimator_of_the_wrong_kind():
    with pytest.raises(TypeError, match="linkage matrix"):
        plot.dendrogram(cluster.AgglomerativeClustering())
    with pytest.raises(TypeError, match="FuzzyCMeans"):
        plot.membership(X, cluster.KMeans(2).fit(X))


def test_any_metric_and_any_table():
    """Under a Euclidean geometry the plane is that of the principal components."""
    frame = pd.DataFrame(X).assign(kind=AWKWARD[TRUTH])
    model = cluster.KMeans(3, metric="mixed", random_state=0).fit(frame)
    ax = plot.clusters(frame, np.zeros(90, int), centers=model.cluster_centers_)
    pca = PCA(2).fit(coded := np.hstack([(X - X.mean(axis=0)) / X.std(axis=0), np.eye(3)[TRUTH]]))
    means = [coded[model.labels_ == label].mean(axis=0) for label in range(3)]
    for drawn, rows in zip(ax.collections, (coded, means), strict=True):
        assert_allclose(np.abs(drawn.get_offsets()), np.abs(pca.transform(rows)), atol=1e-8)
    sets = plot.clusters([{1, 2}, {1, 2}, {3}], [0, 0, 1], metric="jaccard")
    assert_allclose(np.abs(np.subtract(*(each.get_offsets()[0] for each in sets.collections))), [1, 0], atol=1e-8)


def test_places_have_longitude_across_and_the_pacific_stays_whole():
    ax = plot.clusters(np.radians([(-17, 178), (-14, -172)]), [0, 0], metric="haversine")
    assert_allclose(ax.collections[0].get_offsets(), [(178, -17), (188, -14)])


def test_profiles():
    frame = pd.DataFrame({"$size$": np.arange(90), "kind": AWKWARD[TRUTH]})
    ax = plot.profiles(cluster.describe(frame, np.where(frame["$size$"] < 45, r"$\low$", "top")))
    ax.figure.canvas.draw()
    assert ax.get_yticklabels()[0].get_text() == "$size$"
    assert [text.get_text() for text in ax.texts[:3]] == ["22", "67", "44"]
    assert_allclose(ax.images[0].get_array()[0], [-0.5, 0.5, 0])
