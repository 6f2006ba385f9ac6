"""Every clustering method under four metrics, on the Breast Cancer Wisconsin data (Wolberg, Street and Mangasarian).

Run it as `python breast_cancer.py [folder]`. The pictures go into the folder.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_classif
from sklearn.preprocessing import scale

import nearfield as nf
from nearfield import cluster, plot

METRICS = "euclidean", "manhattan", "cosine", "mahalanobis"
folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
cancer = load_breast_cancer()


def save(figure, name):
    figure.savefig(folder / f"breast_cancer_{name}.png", dpi=80)
    plt.close(figure)


def agreement(labels):
    """The records that match the diagnosis, if each cluster is called by its commoner one. Noise never matches."""
    return sum(np.bincount(cancer.target[labels == label]).max() for label in set(labels) - {-1})


def methods(X, metric):
    """Each method that applies under the metric."""
    common = {"n_clusters": 2, "metric": metric}
    kmeans = cluster.KMeans(**common, n_init=200, tol=0, random_state=0).fit(X)
    yield "k-means", kmeans
    yield "k-medoids", cluster.KMedoids(**common, random_state=0)
    yield "average linkage", cluster.AgglomerativeClustering(**common, linkage="average")
    yield "divisive", cluster.DivisiveClustering(**common)
    if metric != "manhattan":  # these move to means
        yield "fuzzy c-means", cluster.FuzzyCMeans(**common, random_state=0)
        yield "Ward linkage", cluster.AgglomerativeClustering(**common)
        yield "BIRCH", cluster.Birch(**common)
    # DBSCAN takes a radius in the metric's own units: here, one that makes nine records in ten core records.
    reach = nf.kneighbors(X, metric=kmeans.effective_metric_, k=9).distance[:, -1]
    yield "DBSCAN", cluster.DBSCAN(np.quantile(reach, 0.9), min_samples=10, metric=metric)


def compare(X, title):
    print(f"\n{title}\n{'metric':<12} {'method':<16} {'sizes':<22} {'silhouette':>10} {'agree':>6}")
    for metric in METRICS:
        for name, model in methods(X, metric):
            labels = model.fit_predict(X)
            sizes = sorted(np.bincount(labels[labels >= 0]))
            score = nf.silhouette_score(X, labels, model.effective_metric_) if len(sizes) > 1 else np.nan
            shown = "/".join(map(str, sizes)) + (f" + {np.sum(labels < 0)} noise" if labels.min() < 0 else "")
            print(f"{metric:<12} {name:<16} {shown:<22} {score:10.3f} {agreement(labels):6}")


print(", ".join(f"{count} {name}" for name, count in zip(cancer.target_names, np.bincount(cancer.target), strict=True)))
selection = SelectKBest(f_classif, k=10).fit(cancer.data, cancer.target)
figure, axes = plt.subplots(2, 5, figsize=(12, 4.5), layout="constrained")
for ax, column in zip(axes.flat, selection.get_support(indices=True), strict=True):
    values = [cancer.data[cancer.target == label, column] for label in (0, 1)]
    ax.hist(values, 25, histtype="stepfilled", alpha=0.6, color=["C3", "C0"], label=cancer.target_names)
    ax.set_title(cancer.feature_names[column], fontsize=10)
axes[0, -1].legend()
save(figure, "columns")

Z = PCA(2).fit_transform(selection.transform(cancer.data))
compare(Z, "Ten columns chosen with the diagnosis, unscaled, in two principal components")
figure, axes = plt.subplots(2, 2, figsize=(10, 7), layout="constrained")
for ax, metric in zip(axes.flat, METRICS, strict=True):
    labels = cluster.KMeans(2, metric=metric, n_init=200, tol=0, random_state=0).fit_predict(Z)
    plot.clusters(Z, labels, ax=ax).set(title=f"k-means, {metric}", xlabel="component 1", ylabel="component 2")
save(figure, "metrics")

standard = scale(cancer.data)
compare(standard, "All 30 columns, standardised, without the diagnosis")
figure, axes = plt.subplots(2, 2, figsize=(11, 8), layout="constrained")
scan = cluster.scan_k(standard, range(1, 11), random_state=0)
plot.elbow(scan, ax=axes[0, 0])
plot.silhouette(standard, scan.estimators[2].labels_, ax=axes[0, 1])
plot.dendrogram(cluster.AgglomerativeClustering(2).fit(standard), leaves=30, ax=axes[1, 0])
plot.membership(standard, cluster.FuzzyCMeans(2, random_state=0).fit(standard), ax=axes[1, 1])
save(figure, "standardised")
