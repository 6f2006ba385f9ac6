"""A fit is all or nothing, and remembers its columns' names, whatever their type."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.validation import check_is_fitted

from nearfield import cluster, features
from nearfield._engine.tiled import Tiled

X = np.array([(0, 0), (1, 100), (10, 1000), (11, 1100), (12, 1050.0)])
CLASSES = [
    each
    for module in (cluster, features)
    for each in map(vars(module).get, module.__all__)
    if isinstance(each, type) and issubclass(each, BaseEstimator)
]
FITS = [(each, name) for each in CLASSES for name in dir(each) if name.startswith(("fit", "partial_fit"))]


def make(kind, **params):
    wanted = {"n_clusters": 2, "min_samples": 2, "threshold": 0.01, "random_state": 0} | params
    return kind(**{name: value for name, value in wanted.items() if name in kind().get_params()})


def interrupt_at(monkeypatch, call):
    """Ctrl-C, at the given call for working rows."""
    calls, rows = iter(range(call)), Tiled.rows

    def counted(*arguments):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return rows(*arguments)

    monkeypatch.setattr(Tiled, "rows", counted)


@pytest.mark.parametrize(("kind", "method"), FITS)
def test_a_failed_fit_changes_nothing(kind, method, monkeypatch):
    model, other = make(kind, metric="seuclidean"), X[::-1] * [7, 3]
    bad = np.vstack([other, [np.inf, 0]])
    with pytest.raises(ValueError, match="infinite"):
        getattr(model, method)(bad)
    with pytest.raises(NotFittedError):
        check_is_fitted(model)
    before = pickle.dumps(model.fit(X))
    with pytest.raises(ValueError, match="infinite"):
        getattr(model, method)(bad)
    for call in range(1000):
        assert pickle.dumps(model) == before
        with monkeypatch.context() as patch:
            interrupt_at(patch, call * call)
            try:
                getattr(model, method)(other)
                break
            except KeyboardInterrupt:
                pass
    assert call > 0
    assert pickle.dumps(model) != before


def test_a_refit_on_too_few_rows_keeps_the_old_answers():
    model = cluster.KMeans(3, metric="seuclidean", random_state=0).fit(X)
    before = model.transform(X)
    with pytest.raises(ValueError, match="n_samples=2"):
        model.fit(X[:2] * 50)
    assert_array_equal(model.transform(X), before)


def test_a_subclass_is_covered_too():
    class Picky(cluster.KMeans):
        def fit(self, X, y=None):
            self.rows_ = len(X)
            assert super().fit(X) is self
            assert self.inertia_ < 1e5
            return self

    model = Picky(2, random_state=0)
    assert model.fit(X) is model
    with pytest.raises(AssertionError):
        model.fit(X[:4] * 100)
    assert (model.rows_, len(model.labels_)) == (5, 5)


def test_a_refit_on_other_records_forgets_the_old_columns():
    model = cluster.KMedoids(1, metric="jaccard").fit(pd.DataFrame({"a": [1, 0]})).fit([{1}, {2}])
    assert not {"n_features_in_", "feature_names_in_"} & set(vars(model))


def test_warnings_point_at_the_caller():
    with pytest.warns(ConvergenceWarning) as caught:
        cluster.KMeans(2).fit_predict([[0], [0]])
    assert caught[0].filename == __file__


NAMES = [[2023, 2024], [0, 1], ["a", 1], [0.5, np.nan], pd.date_range("2024", periods=2), [("a", "x"), ("a", "y")]]


@pytest.mark.parametrize("names", NAMES, ids=str)
@pytest.mark.parametrize("kind", [each for each in CLASSES if hasattr(each, "predict") or hasattr(each, "transform")])
def test_names_of_any_type_are_checked(kind, names):
    frame = pd.DataFrame(X, columns=pd.Index(names))
    model = pickle.loads(pickle.dumps(make(kind).fit(frame)))
    apply = getattr(model, "predict", None) or model.transform
    assert_array_equal(apply(frame), apply(X))
    assert_array_equal(apply(pd.DataFrame(X)), apply(X))
    with pytest.raises(ValueError, match="feature names"):
        apply(frame.iloc[:, ::-1])
    if list(names) != [0, 1]:
        for others in ([7, 8], ["p", "q"]):
            with pytest.raises(ValueError, match="feature names"):
                apply(frame.set_axis(others, axis=1))


def test_given_centers_and_the_center_table_go_by_such_names():
    frame = pd.DataFrame({2023: [0, 9], 2024: [9, 0]})
    assert_array_equal(cluster.KMeans(2, init=frame[[2024, 2023]]).fit(frame).cluster_centers_, frame)
    table = features.CentroidFeatures(centers=frame[[2024, 2023]]).fit(frame).center_table()
    assert table.columns[2023].tolist() == table.to_frame("polars")["2023"].to_list() == [0, 9]
    with pytest.raises(ValueError, match="feature names"):
        cluster.KMeans(2).fit(frame.set_axis(["a", "b"], axis=1)).predict(frame)
