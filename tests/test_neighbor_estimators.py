"""`nearfield.neighbors` against scikit-learn's own classes, and on what those cannot take."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.impute
import sklearn.neighbors
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearfield as nf
from nearfield import neighbors
from nearfield._runtime.options import thread_count
from nearfield.neighbors import _supervised

rng = np.random.default_rng(0)
X, NEW = rng.normal(size=(300, 4)), rng.normal(size=(50, 4))
NEW[0] = X[7]


@parametrize_with_checks(
    [getattr(neighbors, name)() for name in neighbors.__all__]
    + [neighbors.LocalOutlierFactor(novelty=True), neighbors.KNeighborsClassifier(metric="precomputed")],
    # That check predicts from a matrix of the wrong width, which we notice before its NaN.
    expected_failed_checks=lambda model: {"check_estimators_nan_inf": "width"} if model.metric == "precomputed" else {},
)
@pytest.mark.filterwarnings("ignore:n_neighbors .* is greater", "ignore:Duplicate values")
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def both(name, *fit, **settings):
    home = sklearn.impute if name == "KNNImputer" else sklearn.neighbors
    ours = pickle.loads(pickle.dumps(getattr(neighbors, name)(**settings).fit(*fit)))
    return ours, getattr(home, name)(**settings).fit(*fit)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("outputs", [(), (2,)])
def test_votes_and_means_block_by_block(weights, outputs, monkeypatch):
    monkeypatch.setattr(_supervised, "_BLOCK_CELLS", 200)
    classes, outcomes = rng.choice(list("abc"), (300, *outputs)), rng.normal(size=(300, *outputs))
    ours, theirs = both("KNeighborsClassifier", X, classes, weights=weights, p=1)
    assert_array_equal(ours.predict(NEW), theirs.predict(NEW))
    assert_allclose(ours.predict_proba(NEW), theirs.predict_proba(NEW))
    ours, theirs = both("KNeighborsRegressor", X, outcomes, weights=weights)
    assert_allclose(ours.predict(NEW), theirs.predict(NEW))
    assert_allclose(ours.predict(None), theirs.predict(None))
    with pytest.raises(ValueError, match="row 49 of X"):
        ours.predict(np.vstack([NEW[:49], [[np.nan] * 4]]))


@pytest.mark.parametrize("name", ["KNeighborsTransformer", "RadiusNeighborsTransformer"])
def test_graphs(name):
    for given in (X, NEW):
        ours, theirs = (model.transform(given) for model in both(name, X))
        assert type(ours) is type(theirs)
        assert ours.indices.dtype == np.int32
        assert_array_equal(ours.indices, theirs.indices)
        assert_allclose(ours.data, theirs.data)


def test_a_training_record_comes_first_even_among_duplicates():
    twice = np.repeat(X[:20], 2, axis=0)
    assert_array_equal(neighbors.NearestNeighbors().fit(twice).kneighbors(twice.copy())[1][:, 0], np.arange(40))
    greatest = neighbors.NearestNeighbors(metric="negative_dot").fit(X).kneighbors(X, 1, return_distance=False)
    assert_array_equal(greatest[:, 0], (X @ X.T).argmax(axis=1))


def test_outlier_factors():
    ours, theirs = both("LocalOutlierFactor", X, novelty=True, contamination=0.1)
    assert_allclose(ours.negative_outlier_factor_, theirs.negative_outlier_factor_)
    assert_allclose(ours.decision_function(NEW), theirs.decision_function(NEW))


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("share", [0.1, 0.6])
def test_imputing_numbers(weights, share):
    training, new = (
        np.where(rng.uniform(size=each.shape) < share, np.nan, each + rng.normal(size=each.shape)) for each in (X, NEW)
    )
    ours, theirs = both("KNNImputer", training, weights=weights, add_indicator=True)
    assert_allclose(ours.transform(new), theirs.transform(new))
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


@pytest.mark.parametrize("metric", ["mixed", "gower"])
def test_mixed_frames(metric):
    size = np.linspace(0, 10, 201)
    start = pd.Timestamp("2020-01-01") + pd.to_timedelta(size * 20, "D")
    frame = pd.DataFrame({"size": size, "kind": np.where(size > 6, "large", "small"), "start": start})
    new = frame.iloc[[190, 190, 10]].mask(np.eye(3, dtype=bool))
    filled = neighbors.KNNImputer(metric=metric).fit(frame).transform(new)
    assert_allclose(filled[0, 0], 9.5)  # not drawn towards the mean
    assert filled[1, 1] == "large"
    assert abs(filled[2, 2] - start[10]) < pd.Timedelta("1s")
    model = neighbors.KNeighborsClassifier(metric=metric).fit(frame, frame.kind)
    assert model.predict(frame.iloc[[190, 10]]).tolist() == ["large", "small"]


def test_n_jobs_limits_threads():
    seen = set()
    model = neighbors.KNeighborsRegressor(metric=lambda u, v: seen.add(thread_count()) or 1.0, n_jobs=1)
    with nf.set_options(threads=4):
        model.fit(X[:9], np.arange(9)).predict(NEW[:2])
    assert seen == {1}


@pytest.mark.parametrize("kind", [nf.MixedEuclidean, nf.Gower])
def test_a_fitted_metric_with_its_columns_in_another_order(kind):
    frame = pd.DataFrame({"age": [20, 21, 60, 61, np.nan], "pay": [1000.0, 1100, 5000, 5100, 5050]})
    filled = neighbors.KNNImputer(n_neighbors=2, metric=kind.fit(frame)).fit_transform(frame[["pay", "age"]])
    assert filled[-1].tolist() == [5050, 60.5]


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_filled_cells_have_their_columns_types(library):
    at = pd.date_range("2026-07-01", periods=6, freq="h", tz="America/New_York")
    frame = pd.DataFrame({"x": np.arange(6), "at": at, "flag": pd.array([True, True, False] * 2)})
    frame.loc[2, ["at", "flag"]] = None
    filled = neighbors.KNNImputer(n_neighbors=4, metric="gower").set_output(transform=library).fit_transform(frame)
    assert filled["at"].to_list() == at.to_list()
    assert filled["flag"].to_list()[2] is True
    assert "int" in str(filled["x"].dtype).lower()
