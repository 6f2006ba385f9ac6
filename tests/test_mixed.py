"""`mixed` against scikit-learn's scaler and encoder, whose dense table is the oracle."""

import pickle
import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial import distance
from sklearn.preprocessing import OneHotEncoder, RobustScaler, StandardScaler

import nearfield as nf
from nearfield.cluster import HDBSCAN, Birch, FuzzyCMeans, KMeans, KMedoids, kmeans_plusplus, linkage
from nearfield.features import CentroidFeatures

GRADES = ["low", "mid", "high"]


def table(count, seed=0, levels=7, gaps=0.1):
    rng = np.random.default_rng(seed)
    group = rng.integers(3, size=count)
    frame = pd.DataFrame(
        {
            "claim": rng.lognormal(group, 0.5) + 1e6,
            "region": [f"r{code}" for code in (group + rng.geometric(0.5, count)) % levels],
            "start": pd.Timestamp("2020-01-01", tz="Europe/Paris")
            + pd.to_timedelta(rng.integers(10**7, size=count), "s"),
            "grade": pd.Categorical.from_codes(np.minimum(group, rng.integers(3, size=count)), GRADES, ordered=True),
            "fuel": pd.Categorical(np.where(rng.uniform(size=count) < 0.2 + 0.3 * group, "diesel", "petrol")),
        }
    )
    return frame.mask(rng.uniform(size=frame.shape) < gaps)


def coded(frame, training=None, w=(1, 1, 1, 1, 1)):
    def numbers(own):
        seconds = (own.start - pd.Timestamp("2020-01-01", tz="UTC")).dt.total_seconds()
        return np.column_stack([own.claim - 1e6, seconds, own.grade.cat.codes.replace(-1, np.nan)])

    training = frame if training is None else training
    parts = [np.nan_to_num(StandardScaler().fit(numbers(training)).transform(numbers(frame))) * np.sqrt(w)[[0, 2, 3]]]
    for name, weight in (("region", w[1]), ("fuel", w[4])):
        encoder = OneHotEncoder(sparse_output=False, handle_unknown="ignore").fit(training[[name]].dropna())
        usual = encoder.transform(training[[name]].dropna()).mean(axis=0)
        parts.append(np.where(frame[[name]].isna(), usual, encoder.transform(frame[[name]])) * np.sqrt(weight))
    return np.hstack(parts)


X, NEW = table(300), table(40, 1)
METRIC, CODED = nf.MixedEuclidean.fit(X), coded(X)


@pytest.mark.parametrize("convert", [lambda frame: frame[frame.columns[::-1]], pl.from_pandas, pa.Table.from_pandas])
def test_distances(convert):
    expected = distance.cdist(coded(NEW, X), CODED)
    assert_allclose(nf.cdist(convert(NEW), X, pickle.loads(pickle.dumps(METRIC))), expected, rtol=1e-9)
    assert_allclose(nf.pdist(X, "MIXED"), distance.pdist(CODED), rtol=1e-9)


def test_a_new_level_is_a_mismatch_and_a_dominant_one_keeps_its_digits():
    metric = nf.MixedEuclidean.fit([["a"], ["b"]], sample_weight=[1, 1e-9])
    cells = np.array([["a"], ["x"], ["y"], [None]], object)
    squares = nf.cdist(cells, cells, metric) ** 2
    assert_allclose(squares[:3, :3], 2 - 2 * np.eye(3))
    assert_allclose(squares[3], [2e-18, 2, 2, 0], rtol=1e-6)


def test_column_weights_scales_and_declared_categories():
    metric = nf.MixedEuclidean.fit(X, w={"region": 4, "claim": 0.5})
    assert_allclose(nf.pdist(X, metric), distance.pdist(coded(X, w=(0.5, 4, 1, 1, 1))), rtol=1e-9)
    assert_array_equal(nf.pdist(X, METRIC, w=pd.Series({"claim": 0.5, "region": 4})), nf.pdist(X, metric))
    assert_array_equal(nf.pdist(X, metric, w={}), nf.pdist(X, METRIC))
    with pytest.raises(ValueError, match="among the column names"):
        nf.MixedEuclidean.fit(X, w={"regoin": 4})
    cells = np.random.default_rng(0).integers(5, size=(50, 2)) ** [3, 1]
    robust = nf.MixedEuclidean.fit(cells, categorical=[1], scale="robust")
    expected = distance.pdist(np.hstack([RobustScaler().fit_transform(cells[:, :1]), np.eye(5)[cells[:, 1]]]))
    for _ in range(2):  # plain numbers must be coded on every call
        assert_allclose(distance.squareform(nf.cdist(cells * 1.0, cells * 1.0, robust)), expected)


def test_sample_weights_are_repeats():
    counts = np.arange(len(X)) % 3
    weighted, repeated = (
        nf.MixedEuclidean.fit(X, sample_weight=counts),
        nf.MixedEuclidean.fit(X.loc[X.index.repeat(counts)]),
    )
    assert_allclose(nf.pdist(NEW, weighted), nf.pdist(NEW, repeated), rtol=1e-9)


def test_times_keep_their_nanoseconds():
    times = pd.DataFrame({"at": pd.Timestamp("2026-01-01") + pd.to_timedelta([0, 100, 200], "ns")})
    assert_allclose(nf.pdist(times, "mixed"), np.sqrt(1.5) * np.array([1, 2, 1]), rtol=0.01)


@pytest.mark.parametrize("kind", [nf.MixedEuclidean, nf.Gower])
def test_column_shares(kind):
    frame = X if kind is nf.MixedEuclidean else X.dropna()
    power, weights = 1 + (kind is nf.MixedEuclidean), np.array([1, 2, 3, 4, 5])
    parts = weights * [np.mean(nf.pdist(frame[[name]][:90], kind.fit(frame[[name]])) ** power) for name in X]
    shares = kind.fit(frame, w=weights).column_shares(frame[:90])
    assert list(shares) == list(X)
    assert_allclose(list(shares.values()), parts / parts.sum())


@pytest.mark.parametrize("count", [300, 30_000])
def test_kmeans_is_that_of_the_coded_table(count):
    frame, weights = table(count), np.arange(count) % 4
    ours = KMeans(4, metric=nf.MixedEuclidean.fit(frame), init=frame[:4], tol=0).fit(frame, sample_weight=weights)
    theirs = sklearn.cluster.KMeans(4, init=(dense := coded(frame))[:4], tol=0).fit(dense, sample_weight=weights)
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_array_equal(ours.predict(frame), ours.labels_)
    assert_allclose([ours.inertia_, -ours.score(frame, sample_weight=weights)], theirs.inertia_)
    assert_allclose(ours.transform(NEW), theirs.transform(coded(NEW, frame)), rtol=1e-7)
    assert_allclose([center["diesel"] for center in ours.cluster_centers_[:, 4]], theirs.cluster_centers_[:, -2])


def test_centers_are_rows_for_any_function():
    model = KMeans(3, metric="mixed", metric_params={"w": {"fuel": 3}}, random_state=0).fit(X)
    centers, metric, expected = model.cluster_centers_, model.effective_metric_, model.transform(NEW)
    assert model.effective_metric_params_ == {}
    for given in (centers, centers.tolist(), model.center_table().to_frame()[list(X)]):
        assert_array_equal(nf.cdist(NEW, given, metric), expected)
    assert_array_equal(nf.cdist(centers, NEW, metric), expected.T)
    assert_array_equal(nf.paired(NEW, centers[np.arange(40) % 3], metric), expected[np.arange(40), np.arange(40) % 3])
    assert_array_equal(
        pickle.loads(pickle.dumps(nf.Index(centers, metric))).nearest(NEW).index, expected.argmin(axis=1)
    )
    assert_array_equal(KMeans(3, metric=metric, init=centers).fit(X).labels_, model.labels_)
    starts, rows = kmeans_plusplus(X, 3, metric=metric, random_state=0)
    assert_allclose(nf.paired(X.iloc[rows], starts, metric), 0, atol=1e-9)
    with pytest.raises(ValueError, match="must sum to 1"):
        nf.cdist(NEW, [[1e6, {"r0": 0.5}, None, "low", "diesel"]], metric)


def test_the_other_euclidean_methods():
    assert_allclose(linkage(X, "ward", "mixed"), hierarchy.linkage(CODED, "ward"), rtol=1e-8)
    wide = table(400, levels=10**6).assign(region=lambda own: own.index.astype(str))
    assert_allclose(linkage(wide, "ward", "mixed"), hierarchy.linkage(coded(wide), "ward"), rtol=1e-8)
    soft, plain = FuzzyCMeans(3, m=1.3, metric="mixed", init=X[:3], tol=0), FuzzyCMeans(3, m=1.3, init=CODED[:3], tol=0)
    assert_allclose(soft.fit(X).membership(NEW), plain.fit(CODED).membership(coded(NEW, X)), atol=1e-7)
    for model in (Birch(threshold=1.2), KMedoids(3, random_state=0), HDBSCAN(store_centers="both")):
        expected = model.fit(CODED).labels_
        assert_array_equal(model.set_params(metric="mixed").fit(X).labels_, expected)
        assert set(X) < set(model.center_table().to_frame("polars").columns)


def test_it_is_what_auto_chooses_and_has_walls():
    ours = CentroidFeatures(centers=X[:4], features="all").fit(X)
    plain = CentroidFeatures(centers=CODED[:4], scale=None, features="all").fit(CODED)
    assert_allclose(ours.transform(NEW), plain.transform(coded(NEW, X)), atol=1e-8)
    found = CentroidFeatures(3, features=["boundary"], random_state=0).fit(X)
    assert isinstance(found.effective_metric_, nf.MixedEuclidean)
    assert (found.transform(X) >= 0).all()
    robust = CentroidFeatures(centers=X[:4], scale="robust").fit(X)
    assert_array_equal(robust.transform(NEW), nf.cdist(NEW, X[:4], nf.MixedEuclidean.fit(X, scale="robust")))
    for metric in ("gower", METRIC):
        with pytest.raises(ValueError, match="would change nothing"):
            CentroidFeatures(metric=metric, scale="robust").fit(X)


def test_dask():
    cells = X[["claim", "region", "fuel"]].to_numpy(object)
    lazy = da.from_array(cells, chunks=(70, 3))
    ours, plain = (KMeans(3, metric="mixed", init=cells[:3], tol=0).fit(each) for each in (lazy, cells))
    assert_array_equal(ours.labels_.compute(), plain.labels_)
    assert_allclose(ours.transform(lazy).compute(), plain.transform(cells), rtol=1e-8)
    assert_array_equal(ours.center_table().columns["cluster_size"], np.bincount(plain.labels_))


def test_rows_with_gaps_attract_no_neighbours():
    frame = table(4000, gaps=0)
    frame.loc[::40, ["claim", "start", "region"]] = None
    is_gap = frame.claim.isna().to_numpy()
    assert is_gap[nf.kneighbors(frame, metric=nf.MixedEuclidean.fit(frame), k=1).index[~is_gap]].mean() < is_gap.mean()


def test_many_levels_cost_only_their_codes_and_the_centers():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=60_000), "id": pd.Categorical(np.arange(60_000) % 30_000)})
    model = KMeans(4, metric="mixed", n_init=1, max_iter=3, random_state=0)
    model.fit(frame[:5000])
    tracemalloc.start()
    model.fit(frame).predict(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6  # the one-hot table would take 14 GB


def test_a_column_that_was_empty_or_constant_in_training_drowns_no_other():
    training = pd.DataFrame(
        {"empty": pd.to_datetime([None] * 4), "fixed": pd.Timestamp("2020-01-01"), "x": [1, 2, 8, 9]}
    )
    new = pd.DataFrame({"empty": pd.Timestamp("2026-01-01"), "fixed": pd.Timestamp("2020-01-03"), "x": [1, 9]})
    model = KMeans(2, metric="mixed", init=training[::3]).fit(training)
    assert_allclose(model.transform(new).diagonal() ** 2, 4 + 0.25 / 12.5)
    assert model.cluster_centers_[0, 0] is None
    centers = KMeans(2, metric=METRIC, random_state=0).fit(X).center_table()
    tables = [centers.to_frame(library)[list(X)] for library in ("pandas", "polars")]
    assert_allclose(*(nf.cdist(NEW, each, METRIC) for each in tables))
