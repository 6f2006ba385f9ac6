"""`describe`, a scan's stability, and the results that are tables."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.metrics import adjusted_rand_score

import nearfield as nf
from nearfield._metrics.mixed import MixedEuclidean
from nearfield.cluster import Birch, FuzzyCMeans, KMeans, KMedoids, describe, scan_k
from nearfield.cluster._scan import _agreement

rng = np.random.default_rng(0)
LABELS = np.repeat(["b", "a", "c"], [200, 150, 50])
X = pd.DataFrame(
    {
        "noise": rng.normal(size=400),
        "claim": rng.lognormal((LABELS == "a") * 4).round(),
        "port": np.where(
            (LABELS == "b") & (rng.uniform(size=400) < 0.9), "<b>JFK</b>", rng.choice(["EWR", "LGA"], 400)
        ),
        "at": pd.Timestamp("2026-07-01", tz="America/New_York") + pd.to_timedelta(rng.integers(999, size=400), "h"),
        "delay": np.where(LABELS == "c", np.nan, rng.normal(size=400)),
    }
)


def traits_of(description, label):
    return {trait.column: trait for trait in description.clusters[label].traits}


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_what_sets_each_cluster_apart(convert):
    found = describe(convert(X), LABELS)
    assert [(label, own.size, own.traits[0].column) for label, own in found.clusters.items()] == [
        ("a", 150, "claim"), ("b", 200, "port"), ("c", 50, "delay")
    ]  # fmt: skip
    for label, members in X.groupby(LABELS):
        traits = traits_of(found, label)
        for name in ("noise", "claim"):
            assert_allclose(traits[name].strength, stats.ks_2samp(members[name], X[name]).statistic)
            assert traits[name].quartiles == tuple(np.quantile(members[name], [0.25, 0.5, 0.75], method="inverted_cdf"))
        for level, shares in traits["port"].levels.items():
            assert_allclose(shares, [(members.port == level).mean(), (X.port == level).mean()])
        assert traits["at"].quartiles[1] in set(members["at"])
        assert str(traits["at"].quartiles[1].tzinfo) == "America/New_York"
    assert traits_of(found, "a")["claim"].is_above
    assert traits_of(found, "a")["port"].levels["<b>JFK</b>"][0] == 0
    assert "EDT" in repr(found)
    assert "missing 100%" in repr(found)


def test_typical_records_are_real_and_central():
    found, distances = describe(X, LABELS), nf.cdist(X, X, "mixed")
    for label, profile in found.clusters.items():
        rows = np.flatnonzero(label == LABELS)
        assert_array_equal(profile.typical_rows, rows[distances[np.ix_(rows, rows)].mean(axis=1).argsort()[:3]])
        assert [record["noise"] for record in profile.typical] == X.noise[profile.typical_rows].tolist()
    assert describe([[0], [0], [0], [1]], [0] * 4, metric="cityblock").clusters[0].typical_rows.tolist() == [0, 3]


def test_weights_are_repeats_and_noise_comes_last():
    counts, labels = np.arange(400) % 3, np.where(LABELS == "a", -1, LABELS == "b")
    weighted = describe(X, labels, sample_weight=counts * 1e300)
    repeated = describe(X.loc[X.index.repeat(counts)], labels.repeat(counts))
    pd.testing.assert_frame_equal(*(each.to_frame().drop(columns="size") for each in (weighted, repeated)))
    assert list(weighted.clusters) == [0, 1, -1]
    assert "Noise: 100 records" in repr(weighted)


def test_users_text_stays_text():
    frame = X.rename(columns={"claim": "<script>\x1b[2J$a$"})
    labels = np.char.add(LABELS, "<i>")
    for shown in (describe(frame, labels), KMeans(2, metric="mixed", random_state=0).fit(frame).center_table()):
        assert not any(text in shown._repr_html_() for text in ("<script>", "<b>", "<i>"))
        assert "&lt;script&gt;" in shown._repr_html_()
        assert "\x1b" not in repr(shown)
        assert shown.to_frame("polars").shape == shown.to_frame().shape


def test_stability_tells_real_clusters_from_arbitrary_ones():
    angles = rng.uniform(0, 2 * np.pi, 900)
    rings = np.column_stack([np.cos(angles) + np.arange(900) % 2 * 10, np.sin(angles)])
    for metric in ("euclidean", "chebyshev"):
        scan = scan_k(rings[:300] if metric == "chebyshev" else rings, [1, 2, 5], metric=metric, random_state=0)
        assert np.isnan(scan.stability[0])
        assert scan.stability[1] == 1
        assert scan.stability[2] < 0.9
    assert np.isnan(scan_k(rings, [2], resamples=0).stability).all()
    first = rng.integers(4, size=50_000)
    second = np.where(rng.uniform(size=50_000) < 0.7, first, rng.integers(6, size=50_000))
    assert_allclose(_agreement(first, second, np.ones(50_000)), adjusted_rand_score(first, second), atol=1e-3)


def test_a_scan_reads_its_records_once(monkeypatch):
    reads, read = [], MixedEuclidean._read
    monkeypatch.setattr(MixedEuclidean, "_read", lambda self, *tables: reads.append(1) or read(self, *tables))
    scan = scan_k(X, range(2, 8), metric="mixed", random_state=0)
    assert len(reads) <= 2
    assert_array_equal(scan.estimators[4].labels_, KMeans(4, metric="mixed", random_state=0).fit(X).labels_)
    assert_allclose(scan.silhouette[2], nf.silhouette_score(X, scan.estimators[4].predict(X), MixedEuclidean.fit(X)))


@pytest.mark.parametrize("kind", [KMeans, KMedoids, FuzzyCMeans])
def test_center_tables(kind):
    model = kind(3, random_state=0).fit(X[["noise", "claim"]], sample_weight=np.arange(400))
    frame = model.center_table().to_frame()
    assert_array_equal(frame[["noise", "claim"]], model.cluster_centers_)
    assert_array_equal(frame.cluster_size, np.bincount(model.labels_))
    assert_allclose(frame.cluster_weight, np.bincount(model.labels_, np.arange(400)))


def test_birchs_table_has_its_subclusters():
    frame = Birch(threshold=1, n_clusters=2).fit([[0], [1], [10], [30], [30]]).center_table().to_frame()
    assert frame.to_dict("list") == {"cluster": [0, 0, 1], "subcluster_size": [2, 1, 2], "x0": [0.5, 10, 30]}


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_search_results_as_frames(library):
    index = nf.Index([[0], [3], [7]])

    def listed(result):
        frame = result.to_frame(library)
        return {name: frame[name].to_list() for name in frame.columns}

    assert listed(index.nearest([2])) == {"index": [1], "distance": [1]}
    assert listed(index.nearest_two([[2], [6]]))["gap"] == [1, 2]
    expected = {"record": [0, 0, 1, 1], "rank": [0, 1, 0, 1], "index": [1, 0, 2, 1], "distance": [1, 2, 1, 3]}
    assert listed(index.kneighbors([[2], [6]], k=2)) == expected


def test_digits_follow_the_spread_and_labels_their_declared_order():
    labels = pd.Categorical(np.repeat(["low", "high"], 10), ["low", "high"], ordered=True)
    found = describe(pd.DataFrame({"price": 1000 + np.arange(20) * 0.02}), labels)
    assert list(found.clusters) == ["low", "high"]
    assert "1000.08 (1000.04 to 1000.14)" in repr(found)
