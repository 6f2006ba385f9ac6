"""scikit-learn's protocol, and what all the clusterers promise alike."""

import pickle
import warnings
from pathlib import Path

import numba
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from processes import python
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks as checks

import nearfield as nf
from nearfield import cluster

X, TRUTH = make_blobs(300, 4, centers=3, cluster_std=0.5, random_state=3)
ESTIMATORS = [
    cluster.KMeans(3, random_state=0),
    cluster.KMedoids(3, random_state=0),
    cluster.FuzzyCMeans(3, random_state=0),
    cluster.AgglomerativeClustering(3),
    cluster.AgglomerativeClustering(3, linkage="average"),
    cluster.AgglomerativeClustering(3, linkage="single"),
    cluster.DivisiveClustering(3),
    cluster.DBSCAN(),
    cluster.HDBSCAN(),
    cluster.Birch(),
]
each_estimator = pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)


def sized(estimator, length, **params):
    """A fresh copy whose radius, if it has one, is `length`."""
    radii = {name: length for name in ("eps", "threshold") if name in estimator.get_params()}
    return clone(estimator).set_params(**radii | params)


def excused(estimator):
    is_random = isinstance(estimator, cluster.KMeans | cluster.KMedoids | cluster.FuzzyCMeans)
    reason = "as for scikit-learn's KMeans: a weight and a repeated row draw different starts"
    return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse") if is_random}


@pytest.mark.sweep
@pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::sklearn.exceptions.SkipTestWarning"
)
@pytest.mark.parametrize("estimator", [*ESTIMATORS, cluster.KMeans(metric="nan_euclidean")], ids=repr)
def test_scikit_learns_checks(estimator):
    results = checks.check_estimator(estimator, expected_failed_checks=excused(estimator), on_fail=None)
    assert [(each["check_name"], each["exception"]) for each in results if each["status"] == "failed"] == []
    name = type(estimator).__name__
    checks.check_dataframe_column_names_consistency(name, estimator)
    if hasattr(estimator, "transform"):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*feature names")
            for check in (
                checks.check_set_output_transform_pandas,
                checks.check_transformer_get_feature_names_out_pandas,
            ):
                check(name, estimator)


@each_estimator
@pytest.mark.parametrize("dtype", [np.float64, np.int64])
def test_two_pairs_far_from_the_origin(estimator, dtype):
    records = (np.array([[0], [1], [10], [11]]) + 1.7e9).astype(dtype)
    size = {cluster.DBSCAN: "min_samples", cluster.HDBSCAN: "min_cluster_size"}.get(type(estimator), "n_clusters")
    model = sized(estimator, 1, **{size: 2})
    labels = model.fit_predict(records)
    assert labels[0] == labels[1] != labels[2] == labels[3]
    assert_array_equal(getattr(model, "predict", lambda _: labels)(records), labels)


@each_estimator
@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_any_scale(estimator, scale):
    assert adjusted_rand_score(sized(estimator, 1.5 * scale).fit_predict(X * scale), TRUTH) == 1


@each_estimator
@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_learned_parameters_are_kept_and_ignore_units(estimator, metric):
    model = sized(estimator, 0.5, metric=metric).fit(X)
    assert_array_equal(clone(model).fit_predict(X * [2**20, 1, 2**-20, 4]), model.labels_)
    assert model.metric_params is None
    if hasattr(model, "predict"):
        assert_array_equal(model.predict(X), model.labels_)
        assert [model.predict(X[row : row + 1])[0] for row in range(9)] == model.labels_[:9].tolist()


@each_estimator
def test_frames_and_a_metric_fitted_in_another_column_order(estimator):
    frame = pd.DataFrame(X * [1, 100, 0.01, 1], columns=list("abcd"))
    expected = sized(estimator, 0.5, metric=nf.Mahalanobis.fit(frame)).fit_predict(frame.to_numpy())
    for given in (frame, pl.DataFrame(frame.to_dict("list"))):
        model = sized(estimator, 0.5, metric=nf.Mahalanobis.fit(frame[list("cadb")])).fit(given)
        assert_array_equal(model.labels_, expected)
        if hasattr(model, "predict"):
            assert_array_equal(model.predict(given), expected)
            with pytest.raises(ValueError, match="feature names"):
                model.predict(given[list("cadb")])


@each_estimator
def test_the_thread_count_changes_nothing(estimator):
    records = make_blobs(2500, 40, centers=5, cluster_std=9, random_state=0)[0].astype(np.float32)
    fits = []
    for threads in (1, 3):
        with nf.set_options(threads=threads):
            fits.append(pickle.dumps(sized(estimator, 55).fit(records)))
    assert fits[0] == fits[1]


@each_estimator
def test_bad_records_are_named(estimator):
    records = X.copy()
    records[7] = 0
    with pytest.raises(ValueError, match=r"row 7 of X .* zeros"):
        sized(estimator, 0.1, metric="cosine").fit(records)
    records[7, 2] = np.nan
    with pytest.raises(ValueError, match="row 7 of X has a missing"):
        clone(estimator).fit(records)


@each_estimator
def test_a_progress_bar_only_when_asked(estimator, capsys):
    clone(estimator).fit(X)
    assert capsys.readouterr().err == ""
    clone(estimator).set_params(verbose=True).fit(X)
    assert "/s]" in capsys.readouterr().err


@pytest.mark.parametrize("estimator", [cluster.KMeans, cluster.KMedoids, cluster.FuzzyCMeans])
def test_in_a_pipeline_and_a_grid_search(estimator):
    pipeline = make_pipeline(StandardScaler(), estimator(random_state=0))
    step = pipeline.steps[-1][0]
    grid = {f"{step}__n_clusters": [2, 3], f"{step}__metric": ["euclidean", "cosine"]}
    search = GridSearchCV(pipeline, grid, scoring="adjusted_rand_score", cv=3, error_score="raise").fit(X, TRUTH)
    assert (search.best_params_[f"{step}__n_clusters"], search.best_score_) == (3, 1)


@pytest.mark.parametrize(
    "estimator",
    [
        cluster.KMedoids(2),
        cluster.DivisiveClustering(),
        cluster.DBSCAN(),
        cluster.AgglomerativeClustering(linkage="single"),
    ],
    ids=repr,
)
def test_a_similarity_matrix_is_refused(estimator):
    with pytest.raises(ValueError, match=r"diagonal.*similarities"):
        estimator.set_params(metric="precomputed").fit(np.abs(nf.similarity(X)))


@pytest.mark.parametrize(
    "estimator",
    [cluster.KMedoids(), cluster.DivisiveClustering(), cluster.AgglomerativeClustering(linkage="average")],
    ids=repr,
)
def test_a_matrix_that_cannot_fit_is_refused_at_once(estimator):
    with pytest.raises(nf.TooLargeError, match=r"32,000.0 GB.*(sample_size|Ward)"):
        estimator.fit(np.zeros((2_000_000, 1)))


@pytest.mark.slow
def test_pickles_load_in_another_process(tmp_path):
    own = numba.njit(lambda u, v: np.abs(u - v).sum())
    line = nf.elementwise_metric(lambda x, y: abs(x - y))
    models = [sized(each, 0.5, metric="mahalanobis").fit(X) for each in ESTIMATORS] + [
        cluster.KMedoids(3, metric=line).fit(X)
    ]
    assert b"numba" not in pickle.dumps(models)
    assert b"nearfield._" not in pickle.dumps(models)
    (tmp_path / "models").write_bytes(pickle.dumps((X, [*models, cluster.KMedoids(3, metric=own).fit(X)])))
    python(f"""
        import pickle
        X, models = pickle.load(open({str(tmp_path / "models")!r}, "rb"))
        assert all((model.predict(X) == model.labels_).all() for model in models if hasattr(model, "predict"))
    """)


def test_pickles_in_format_1_open():
    records, models = pickle.loads((Path(__file__).parent / "stored" / "clusterers-1.pickle").read_bytes())
    for model in models:
        assert adjusted_rand_score(model.labels_, [0, 0, 0, 1, 1, 1]) == 1
        assert_array_equal(getattr(model, "predict", model.fit_predict)(records), model.labels_)
    assert len(models[-1].partial_fit(records + 100).subcluster_centers_) == 4
    state = models[0].__getstate__() | {"format": 99}
    with pytest.raises(ValueError, match="Upgrade nearfield"):
        cluster.KMeans().__setstate__(state)
