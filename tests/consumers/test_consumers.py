"""The estimators inside the libraries that take them: `nox -s consumers`. The recipes are those of the manual."""

import re
from pathlib import Path

import numpy as np
import pytest
import sklearn.neighbors
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster, manifold
from sklearn.datasets import make_blobs
from sklearn.pipeline import make_pipeline

from nearfield import neighbors

pytestmark = pytest.mark.filterwarnings("ignore")
X, TRUTH = make_blobs(300, 10, centers=3, cluster_std=4, random_state=0)
HOMES = neighbors, sklearn.neighbors


def test_the_manuals_recipes():
    page = (Path(__file__).parents[2] / "docs" / "back_end.md").read_text("utf-8")
    names = {"X": X, "y": (np.arange(300) % 5 == 0).astype(int)}
    recipes = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    for recipe in recipes:
        exec(recipe, names)
    assert len(recipes) == 4
    assert names["cells"].obsp["connectivities"].shape == (300, 300)
    assert names["by_umap"].shape == names["by_tsne"].shape == (300, 2)
    assert np.bincount(names["balanced_y"]).tolist() == [240, 240]


def test_scanpy():
    import scanpy

    def graph(home):
        cells = scanpy.AnnData(X)
        scanpy.pp.neighbors(cells, use_rep="X", transformer=home.KNeighborsTransformer(n_neighbors=15))
        return cells.obsp["connectivities"].toarray()

    assert_allclose(*map(graph, HOMES), atol=1e-6)


def test_umap():
    from umap import UMAP

    distances, indices = neighbors.NearestNeighbors(n_neighbors=15).fit(X).kneighbors(X)
    ours, own = (
        UMAP(n_epochs=0, init="random", **given).fit(X).graph_.toarray()
        for given in ({"precomputed_knn": (indices, distances)}, {})
    )
    assert_allclose(ours, own, atol=1e-3)


def test_imbalanced_learn():
    from imblearn.over_sampling import ADASYN, SMOTE
    from imblearn.under_sampling import EditedNearestNeighbours

    for make in (
        lambda search: SMOTE(k_neighbors=search, random_state=0),
        lambda search: ADASYN(n_neighbors=search, random_state=0),
        lambda search: EditedNearestNeighbours(n_neighbors=search),
    ):
        ours, theirs = (make(home.NearestNeighbors(n_neighbors=6)).fit_resample(X, X[:, 0] > 6) for home in HOMES)
        assert_array_equal(ours[0], theirs[0])


@pytest.mark.parametrize(
    "method",
    [
        manifold.Isomap(n_neighbors=60, metric="precomputed"),
        manifold.TSNE(perplexity=10, metric="precomputed", init="random", random_state=0, max_iter=250),
        manifold.SpectralEmbedding(n_neighbors=60, affinity="precomputed_nearest_neighbors", random_state=0),
    ],
    ids=lambda method: type(method).__name__,
)
def test_embeddings(method):
    ours, theirs = (
        make_pipeline(home.KNeighborsTransformer(n_neighbors=60), method).fit_transform(X) for home in HOMES
    )
    assert_allclose(np.abs(ours), np.abs(theirs), atol=1e-4)


def test_clusterings():
    spectral = cluster.SpectralClustering(3, n_neighbors=20, affinity="precomputed_nearest_neighbors", random_state=0)
    assert_array_equal(
        *(make_pipeline(home.KNeighborsTransformer(n_neighbors=20), spectral).fit_predict(X) for home in HOMES)
    )
    dense = make_pipeline(neighbors.RadiusNeighborsTransformer(radius=11), cluster.DBSCAN(11, metric="precomputed"))
    assert_array_equal(dense.fit_predict(X), cluster.DBSCAN(11).fit_predict(X))
