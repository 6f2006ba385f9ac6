"""Reference results on two principal components of the ten most telling columns, from plain NumPy code."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_classif
from sklearn.preprocessing import scale

import nearfield as nf
from nearfield import cluster

X, DIAGNOSIS = load_breast_cancer(return_X_y=True)
Z = PCA(2).fit_transform(SelectKBest(f_classif, k=10).fit_transform(X, DIAGNOSIS))


def agreement(labels):
    return max(np.sum(labels == DIAGNOSIS), np.sum(labels != DIAGNOSIS))


def summary(model):
    labels = model.fit_predict(Z)
    return (
        sorted(np.bincount(labels)),
        round(nf.silhouette_score(Z, labels, model.effective_metric_), 6),
        agreement(labels),
    )


@pytest.mark.parametrize(
    ("metric", "objective", "expected"),
    [
        ("euclidean", 77219381.582, ([130, 439], 0.698344, 485)),
        ("manhattan", 171167.341, ([140, 429], 0.673879, 493)),
        ("cosine", 25.569142, ([183, 386], 0.947628, 516)),
    ],
)
def test_kmeans(metric, objective, expected):
    model = cluster.KMeans(2, metric=metric, n_init=50, tol=0, random_state=0)
    assert summary(model) == expected
    assert model.inertia_ == pytest.approx(objective, rel=2e-8)


def test_kmeans_under_mahalanobis():
    model = cluster.KMeans(2, metric="mahalanobis", n_init=200, tol=0, random_state=0)
    assert summary(model) == ([122, 447], 0.565441, 477)
    assert model.inertia_ == pytest.approx(732.8743, abs=1e-4)


@pytest.mark.parametrize(("metric", "objective"), [("euclidean", 148764.637), ("manhattan", 171371.634)])
def test_kmedoids(metric, objective):
    model = cluster.KMedoids(2, metric=metric, random_state=0).fit(Z)
    assert (model.medoid_indices_.tolist(), round(model.inertia_, 3)) == ([433, 485], objective)


def test_birch_and_diana():
    assert summary(cluster.Birch(n_clusters=2, metric="cosine")) == ([183, 386], 0.947628, 516)
    assert summary(cluster.DivisiveClustering())[0] == [129, 440]


def test_top_merge_heights():
    heights = [round(cluster.linkage(Z, method)[-1, 2], 6) for method in ("single", "complete", "average", "ward")]
    assert heights == [1068.111151, 4708.883153, 2239.309279, 18658.908749]


def test_all_columns_standardised_without_the_diagnosis():
    assert agreement(cluster.KMeans(2, tol=0, random_state=0).fit_predict(scale(X))) in (515, 518)
    assert len(set(cluster.KMeans(2, metric="mahalanobis", random_state=0).fit_predict(X))) == 2
