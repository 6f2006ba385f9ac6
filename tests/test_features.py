import pickle
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial import distance
from sklearn import cluster as sklearn_cluster
from sklearn.datasets import make_blobs
from sklearn.metrics import pairwise
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import RobustScaler, StandardScaler, normalize
from sklearn.utils import estimator_checks as checks

import nearfield as nf
from nearfield import cluster
from nearfield.features import CentroidFeatures

BLOBS, TRUTH = make_blobs(200, 3, centers=4, random_state=3)
X = BLOBS * [1, 1000, 0.01] + [0, 1.7e9, 0]
CENTERS = X[:5] + np.array([0.1, 50, 0])
MIXED = {"age": [20, 22, None, 60, 64, 61], "size": [1.0, 2, 1, 9, 8, 9], "region": ["n", "n", "n", "s", None, "s"]}


def by_definition(distances, apart):
    order = distances.argsort(axis=1)
    first, second = np.take_along_axis(distances, order[:, :2], axis=1).T
    walls = np.ma.masked_invalid(np.ma.divide(distances**2 - first[:, None] ** 2, 2 * apart[order[:, 0]])).min(axis=1)
    weights = distances**-2.0 / (distances**-2.0).sum(axis=1, keepdims=True)
    return np.column_stack([np.eye(len(apart))[order[:, 0]], first, second, second - first, distances, weights, walls])


@pytest.mark.parametrize(("scale", "scaler"), [("auto", StandardScaler()), ("robust", RobustScaler())])
def test_every_feature_against_its_definition(scale, scaler):
    features = CentroidFeatures(centers=CENTERS, features="all", scale=scale)
    records, centers = scaler.fit_transform(X), scaler.transform(CENTERS)
    assert_allclose(
        features.fit_transform(X),
        by_definition(distance.cdist(records, centers), distance.cdist(centers, centers)),
        rtol=1e-8,
    )
    assert_array_equal(features.cluster_centers_, CENTERS)


def test_the_boundary_is_the_way_to_the_nearest_wall_not_to_the_second_center():
    centers = [[0, 0], [1, 0], [0, 10]]
    for metric in ("euclidean", "sqeuclidean"):
        features = CentroidFeatures(centers=centers, metric=metric, scale=None, features="boundary")
        assert_allclose(features.fit_transform([[-2, 4.5], [0.5, 1], [-3, 0]]).ravel(), [0.5, 0, 3.5])
    on_sphere = CentroidFeatures(centers=BLOBS[:4] + 0.1, metric="cosine", features="boundary").fit_transform(BLOBS)
    plain = CentroidFeatures(centers=normalize(BLOBS[:4] + 0.1), scale=None, features="boundary")
    assert_allclose(on_sphere, plain.fit_transform(normalize(BLOBS)), atol=1e-12)
    with pytest.raises(ValueError, match="Euclidean geometry"):
        CentroidFeatures(2, metric="cityblock", features="boundary").fit(X)


def test_missing_cells_are_measured_as_nan_euclidean_does():
    gappy = X.copy()
    gappy[::7, 1] = np.nan
    for training in (X, gappy):
        features = CentroidFeatures(4, random_state=0).fit(training)
        scaler = StandardScaler().fit(training)
        expected = pairwise.nan_euclidean_distances(
            scaler.transform(gappy), scaler.transform(features.cluster_centers_)
        )
        assert_allclose(features.transform(gappy), expected, rtol=1e-7)
        assert features.effective_metric_ == "euclidean"
    gappy[150] = np.nan
    with pytest.raises(ValueError, match=r"row 150 of X .* shares no cell"):
        features.transform(gappy)
    gappy[150] = np.inf
    with pytest.raises(ValueError, match="row 150 of X has an infinite"):
        features.transform(gappy)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_alone_or_in_a_batch_the_bits_are_the_same(dtype):
    records = np.random.default_rng(0).normal(size=(30_000, 9)).astype(dtype)
    records[::1000, 2] = np.nan
    features = CentroidFeatures(11, features="all", q=1.5, random_state=0).fit(records[1:900])
    whole = features.transform(records)
    assert whole.dtype == dtype
    for row in (0, 1, 17_001, 29_000):
        assert_array_equal(features.transform(records[row : row + 1])[0], whole[row])


@pytest.mark.parametrize("library", [pd, pl])
def test_mixed_frames_in_and_out(library):
    frame = library.DataFrame(MIXED, **({"index": list("uvwxyz")} if library is pd else {}))
    features = CentroidFeatures(
        centers=frame[::3][["region", "size", "age"]], features=["gap", "membership", "label"], drop="first"
    )
    out = features.set_output(transform=library.__name__).fit_transform(frame)
    assert isinstance(out, library.DataFrame)
    assert list(out.columns) == ["gap", "membership_1", "label_1"]
    assert list(out["label_1"]) == [0, 0, 0, 1, 1, 1]
    assert_allclose(out["gap"], nf.nearest_two(frame, frame[::3], nf.MixedEuclidean.fit(frame)).gap)
    assert list(getattr(out, "index", "uvwxyz")) == list("uvwxyz")
    model = CentroidFeatures(2, metric="gower", random_state=0)
    table = model.fit(frame, sample_weight=[1, 1, 1, 2, 2, 2]).center_table()
    assert sorted(table.to_frame().to_numpy()[:, 1:].tolist()) == [[3, 3, 21, 1, "n"], [3, 6, 61, 9, "s"]]
    assert repr(table).split()[:6] == ["cluster", "cluster_size", "cluster_weight", "age", "size", "region"]


@pytest.mark.parametrize("scale", ["standard", "robust"])
def test_one_weight_reaches_the_scaling_and_the_clustering(scale):
    weights = np.r_[np.random.default_rng(0).uniform(0.5, 2, 200), 0]
    expected = CentroidFeatures(1, scale=scale).fit(X, sample_weight=weights[:-1])
    features = CentroidFeatures(1, scale=scale).fit(np.r_[X, [[1e9, 0, 1e9]]], sample_weight=weights * 1e6)
    assert_allclose(features.transform(X), expected.transform(X), rtol=1e-9)
    assert_allclose(features.cluster_centers_[0], np.average(X, axis=0, weights=weights[:-1]), rtol=1e-12)
    if scale == "standard":
        assert_allclose(features.scale_, StandardScaler().fit(X, sample_weight=weights[:-1]).scale_, rtol=1e-9)


@pytest.mark.parametrize(
    "clusterer",
    [
        sklearn_cluster.KMeans(4, n_init=5),
        GaussianMixture(4, n_init=5),
        sklearn_cluster.AgglomerativeClustering(4, metric="manhattan", linkage="average"),
        cluster.KMedoids(4, metric="chebyshev"),
        cluster.FuzzyCMeans(4, n_init=5),
        cluster.DivisiveClustering(4, metric="minkowski", metric_params={"p": 3}),
        cluster.Birch(n_clusters=4, threshold=0.2),
    ],
    ids=repr,
)
def test_any_clusterer_and_its_metric(clusterer):
    features, scaler = CentroidFeatures(centers=clusterer, random_state=0).fit(X), StandardScaler().fit(X)
    metric, params = getattr(clusterer, "metric", "euclidean"), getattr(clusterer, "metric_params", None) or {}
    expected = nf.cdist(scaler.transform(X), scaler.transform(features.cluster_centers_), metric, **params)
    assert_allclose(features.transform(X), expected, atol=1e-8)
    assert len(set(zip(expected.argmin(axis=1), TRUTH, strict=True))) <= 6
    assert not hasattr(clusterer, "n_features_in_")


@pytest.mark.parametrize(
    ("records", "settings"),
    [
        (BLOBS > 0, {"metric": "jaccard"}),
        (BLOBS[:, :2] / 10, {"metric": "haversine"}),
        (BLOBS, {"metric": "mahalanobis", "metric_params": {"VI": np.diag([1.0, 2, 3])}}),
    ],
)
def test_metrics_in_their_own_units_are_never_scaled(records, settings):
    features = CentroidFeatures(2, random_state=0, **settings).fit(records)
    assert_allclose(
        features.transform(records),
        nf.cdist(records, features.cluster_centers_, settings["metric"], **settings.get("metric_params", {})),
        atol=1e-13,
    )
    with pytest.raises(ValueError, match="their own units"):
        features.set_params(scale="standard").fit(records)


def test_sparse_rows_stay_sparse_and_agree():
    records = sparse.random_array((150, 300), density=0.1, rng=0, format="csr")
    centers = records[:3].toarray() * 0.5
    fits = [CentroidFeatures(centers=centers, features="all").fit(given) for given in (records, records.toarray())]
    for features in fits:
        assert_allclose(features.transform(records), fits[1].transform(records.toarray()), atol=1e-10)


def test_little_memory_beyond_the_output():
    records = pd.DataFrame(np.random.default_rng(0).normal(size=(200_000, 20))).add_prefix("c")
    features = CentroidFeatures(16, features="all", random_state=0).set_output(transform="pandas").fit(records[:999])
    features.transform(records[:9999])
    with nf.set_options(threads=2):
        tracemalloc.start()
        size = features.transform(records).size * 8
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 1.1 * size


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"features": ["labels"]}, "features must be"),
        ({"scale": "minmax"}, "scale must be"),
        ({"drop": "last"}, "drop must be"),
        ({"n_clusters": 1, "features": ["gap"]}, "'gap' needs at least 2"),
        ({"centers": [[0, 0]]}, "centers must have the 3 columns"),
        ({"centers": cluster.KMeans(), "metric": "cosine"}, "metric of the clusterer"),
        ({"centers": cluster.DBSCAN(1e-9)}, "only noise"),
    ],
)
def test_refusals(settings, words):
    with pytest.raises(ValueError, match=words):
        CentroidFeatures(**settings).fit(X)


@pytest.mark.sweep
@pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::sklearn.exceptions.SkipTestWarning"
)
@pytest.mark.parametrize(
    "features",
    [CentroidFeatures(), CentroidFeatures(3, metric="euclidean", features=["label", "membership"])],
    ids=repr,
)
def test_scikit_learns_checks(features):
    reason = "as for scikit-learn's KMeans: a weight and a repeated row draw different starts"
    excused = {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}
    results = checks.check_estimator(features, expected_failed_checks=excused, on_fail=None)
    assert [(each["check_name"], each["exception"]) for each in results if each["status"] == "failed"] == []
    checks.check_dataframe_column_names_consistency("CentroidFeatures", features)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*feature names")
        for name in dir(checks):
            if name.startswith("check_") and ("output_transform" in name or "feature_names_out" in name):
                getattr(checks, name)("CentroidFeatures", features)


def test_pickles():
    features = CentroidFeatures(3, features="all").fit(X)
    assert b"nearfield._" not in pickle.dumps(features)
    assert b"features._" not in pickle.dumps(features)
    assert_array_equal(pickle.loads(pickle.dumps(features)).transform(X), features.transform(X))
    stored = pickle.loads((Path(__file__).parent / "stored" / "features-1.pickle").read_bytes())
    assert_allclose(stored.transform([[1]]), [[1, 0, 0.2, 1.8, 1.6, 0.2, 1.8, 81 / 82, 1 / 82, 0.8]])


def test_robust_scaling_counts_a_weight_as_repeats():
    rng = np.random.default_rng(0)
    for _ in range(30):
        X, repeats = rng.normal(size=(6, 2)), rng.permutation([1, *rng.choice([1, 2, 30, 900], 5)])
        model = CentroidFeatures(1, scale="robust").fit(X, sample_weight=repeats / 7)
        low, median, high = np.quantile(X.repeat(repeats, axis=0), [0.25, 0.5, 0.75], axis=0)
        assert_allclose([model.shift_, model.scale_], [median, np.where(high > low, high - low, 1)], atol=1e-9)


def test_sparse_columns_get_the_scale_of_dense_ones():
    rng = np.random.default_rng(0)
    normal, weights = rng.normal(size=(400, 1)), rng.uniform(size=400) * (np.arange(400) > 9)
    X = np.hstack(
        [normal, normal + 1e9, normal * (normal > 1) * 1e200, 0 * normal + 0.1, 0 * normal, weights[:, None] == 0]
    )
    dense, stored = (CentroidFeatures(1).fit(each, sample_weight=weights) for each in (X, sparse.csr_array(X)))
    assert_allclose(stored.scale_, dense.scale_, rtol=1e-12)
    assert (stored.scale_[3:] == 1).all()


def test_a_column_of_numbers_and_text_is_named():
    frame = pd.DataFrame({"x": [0.5, 1, 2, 3], "kids": [0, 1, 2, "3+"]})
    with pytest.raises(TypeError, match=r"'kids' of X mixes numbers with text such as '3\+'"):
        CentroidFeatures(2).fit(frame)
    with pytest.raises(TypeError, match=r"'kids' of XA holds '3\+'"):
        nf.cdist(frame, frame, nf.Gower.fit(frame[:3]))


@pytest.mark.parametrize("centers", [make_pipeline(StandardScaler()), StandardScaler()])
def test_centers_that_are_no_clusterer(centers):
    with pytest.raises(TypeError, match="centers must be a clusterer"):
        CentroidFeatures(centers=centers).fit(np.eye(3))


def test_a_record_of_weight_0_may_be_anywhere():
    records = np.float32([[0], [0.1], [0.3], [0.4], [3e38]])
    model = CentroidFeatures(2, random_state=0).fit(records, sample_weight=[1, 1, 1, 1, 0])
    assert_allclose(np.sort(model.cluster_centers_[:, 0]), [0.05, 0.35], rtol=1e-6)
