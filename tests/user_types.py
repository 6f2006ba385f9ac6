"""What a user's `mypy --strict` must see. Each line that it must refuse is marked, and a needless mark fails too."""

from typing import assert_type

import numpy as np

import nearfield as nf
from nearfield import jit
from nearfield._types import Integers, Reals
from nearfield.cluster import DBSCAN, HDBSCAN, AgglomerativeClustering, Birch, FuzzyCMeans, KMeans, linkage
from nearfield.features import CentroidFeatures
from nearfield.neighbors import KNeighborsClassifier, LocalOutlierFactor, NearestNeighbors

X = np.zeros((9, 2))
assert_type(nf.nearest_two(X, X, "Manhattan").gap, Reals)
assert_type(nf.kneighbors(X, metric=nf.Gower.fit(X), k=1).index, Integers)
assert_type(KMeans(2).set_params(tol=0).fit(X).labels_, Integers)
assert_type(KMeans(2).fit(X).predict(X), Integers)
assert_type(FuzzyCMeans(2).fit(X).inertia_, float)
assert_type(AgglomerativeClustering().fit(X).children_, Integers)
assert_type(NearestNeighbors().fit(X).kneighbors(X), tuple[Reals, Integers])
assert_type(NearestNeighbors().fit(X).kneighbors(X, return_distance=False), Integers)
assert_type(LocalOutlierFactor().fit(X).negative_outlier_factor_, Reals)
assert_type(jit.euclidean(X[0], X[1]), float)
print(DBSCAN().fit(X).core_sample_indices_, HDBSCAN().fit(X).probabilities_, Birch().fit(X).subcluster_centers_)
print(CentroidFeatures(features=["gap"]).set_output(transform="pandas").fit(X).cluster_sizes_)

nf.membership(X, X, on_zero="nope")  # type: ignore[arg-type]
nf.cdist(X, X, metric=3)  # type: ignore[arg-type]
linkage(X, "wrad")  # type: ignore[arg-type]
KNeighborsClassifier(weights="inverse")  # type: ignore[arg-type]
CentroidFeatures(features=["gaps"])  # type: ignore[list-item]
print(KMeans().fit(X).lables_)  # type: ignore[attr-defined]
print(CentroidFeatures().fit(X).centres_)  # type: ignore[attr-defined]
