import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import model_selection
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.linear_model import LinearRegression, PoissonRegressor
from sklearn.metrics import get_scorer, mean_poisson_deviance
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from nearfield import cluster, plot
from nearfield.features import CentroidFeatures, compare_features

X, Y = load_diabetes(return_X_y=True, scaled=False)
HOLDOUT = [(np.arange(342), np.arange(342, 442))]
FOUR = CentroidFeatures(4, random_state=0)


def losses(result):
    return dict(zip(result.features, result.loss, strict=True))


def test_one_cluster_worked_by_hand():
    records, outcome = [[1], [2], [3], [4], [1.5], [3.5]], [12, 14, 16, 18, 13, 17]
    featurizer = CentroidFeatures(centers=[[0]], scale=None, drop="first")
    found = losses(compare_features(records, outcome, featurizer, cv=[([0, 1, 2, 3], [4, 5])]))
    assert (found["label"], found["label + nearest"]) == (2, pytest.approx(0, abs=1e-14))


def test_diabetes():
    start = StandardScaler().fit_transform(X[:342])[:4]
    featurizer = CentroidFeatures(centers=cluster.KMeans(4, init=start, tol=0))
    result = compare_features(X, Y, featurizer, cv=HOLDOUT)
    assert result.featurizers[0].cluster_sizes_.tolist() == [71, 118, 91, 62]
    assert result.featurizers[0].clusterer_.inertia_ == pytest.approx(2018.138716, abs=1e-6)
    expected = {"label": 69.659301, "membership + nearest": 64.899874, "distances": 57.970572, "raw": 51.902408}
    assert {name: round(losses(result)[name], 6) for name in expected} == expected
    own = compare_features(X, Y, featurizer, cv=HOLDOUT, feature_sets={"membership": ["membership"]})
    assert (own.features, round(own.loss[0], 6)) == (["membership", "label", "raw"], 64.731730)
    assert np.isnan(result.standard_error).all()


def test_nothing_leaks():
    frame = pd.DataFrame(X).add_prefix("x").astype({"x1": str})
    frame.loc[::9, "x2"] = np.nan
    changed, outcome, weights = frame.copy(), Y.copy(), np.linspace(1, 2, 442)
    changed.loc[342:, "x0"], changed.loc[342:, "x1"], changed.loc[400:, "x3"], outcome[342:] = (
        999,
        "new",
        np.nan,
        -Y[342:],
    )
    before = compare_features(frame, Y, FOUR, cv=HOLDOUT, sample_weight=weights)
    after = compare_features(changed, outcome, FOUR, cv=HOLDOUT, sample_weight=np.r_[weights[:342], 9 * weights[342:]])
    assert pickle.dumps((before.featurizers, before.models)) == pickle.dumps((after.featurizers, after.models))
    assert (before.loss != after.loss).all()
    shuffled = compare_features(frame, Y[::-1], FOUR, cv=HOLDOUT, sample_weight=weights)
    assert pickle.dumps(shuffled.featurizers) == pickle.dumps(before.featurizers)


def test_folds_and_the_corrected_standard_error():
    folds = model_selection.KFold(4)
    result = compare_features(X, Y, FOUR, cv=folds)
    scores = {
        name: -model_selection.cross_val_score(model, X, Y, cv=folds, scoring="neg_root_mean_squared_error")
        for name, model in (
            ("raw", LinearRegression()),
            ("label", make_pipeline(CentroidFeatures(4, features=["label"], random_state=0), LinearRegression())),
        )
    }
    at, differences = result.features.index("raw"), scores["raw"] - scores["label"]
    assert_allclose(result.fold_losses[at], scores["raw"])
    assert result.difference[at] == pytest.approx(differences.mean())
    assert result.standard_error[at] == pytest.approx(np.sqrt((1 / 4 + 1 / 3) * differences.var(ddof=1)), rel=1e-4)
    assert result.to_frame().shape == result.to_frame("polars").shape == (7, 4)
    assert repr(result).splitlines()[2].split()[::2] == ["label", "0"]
    plt.switch_backend("agg")
    assert_allclose(plot.comparison(result).lines[1].get_xdata().astype(float), result.difference)
    plt.close("all")


def test_weights_reach_the_model_and_the_score():
    weights, (training, held_out) = np.random.default_rng(0).exponential(size=442), HOLDOUT[0]
    model = make_pipeline(StandardScaler(), PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-10))
    result = compare_features(
        X,
        Y,
        CentroidFeatures(4, drop="first"),
        model=model,
        scoring="neg_mean_poisson_deviance",
        cv=HOLDOUT,
        sample_weight=weights,
    )
    predicted = model.fit(X[training], Y[training], poissonregressor__sample_weight=weights[training]).predict(
        X[held_out]
    )
    assert losses(result)["raw"] == pytest.approx(
        mean_poisson_deviance(Y[held_out], predicted, sample_weight=weights[held_out])
    )
    mean = np.full(100, np.average(Y[training], weights=weights[training]))
    assert losses(result)["none"] == pytest.approx(
        mean_poisson_deviance(Y[held_out], mean, sample_weight=weights[held_out])
    )


def test_groups_stay_together_and_time_runs_forwards():
    sizes = [
        featurizer.cluster_sizes_.sum()
        for featurizer in compare_features(X, Y, FOUR, cv=2, groups=np.arange(442) < 100).featurizers
    ]
    assert sorted(sizes) == [100, 342]
    result = compare_features(pl.DataFrame(X), Y, FOUR, cv=model_selection.TimeSeriesSplit(3, test_size=100))
    assert [featurizer.cluster_sizes_.sum() for featurizer in result.featurizers] == [142, 242, 342]


def test_classification():
    records, diagnosis = load_breast_cancer(return_X_y=True)
    by_name = compare_features(records, np.array(["malignant", "benign"])[diagnosis], FOUR)
    assert by_name.loss_name == "log_loss"
    assert losses(by_name)["none"] == pytest.approx(0.660, abs=1e-3)
    assert losses(by_name)["raw"] < 0.1 < losses(by_name)["label"]
    assert losses(compare_features(sparse.csr_array(records), diagnosis, FOUR, scoring="roc_auc", cv=2))["none"] == 0.5


def test_arguments_as_users_hold_them():
    groups, is_high = np.arange(len(Y)) % 20, (Y > 140).astype(int)
    expected = compare_features(X, Y, FOUR, cv=3, groups=groups).loss
    assert_allclose(compare_features(X, Y.astype(object), FOUR, cv=np.int64(3), groups=groups).loss, expected)
    named, scorer = (
        compare_features(X, is_high, FOUR, cv=2, scoring=each) for each in ("roc_auc", get_scorer("roc_auc"))
    )
    assert_allclose(scorer.loss + 1, named.loss)


def test_a_class_that_is_absent_from_the_held_out_rows():
    classes = np.where(np.arange(len(Y)) < 3, "rare", np.where(Y > 140, "high", "low"))
    shares = [np.mean(classes[:342] == each) for each in classes[342:]]
    assert_allclose(losses(compare_features(X, classes, FOUR, cv=HOLDOUT))["none"], -np.log(shares).mean())


def test_no_splits_and_several_scorers():
    with pytest.raises(ValueError, match="no splits"):
        compare_features(X, Y, FOUR, cv=iter([]))
    with pytest.raises(TypeError, match="one name or one scorer"):
        compare_features(X, Y, FOUR, scoring=["r2"])


@pytest.mark.parametrize(
    ("outcome", "scoring", "model", "loss"),
    [
        ("binary", None, "LogisticRegression", "log_loss"),
        ("binary", "neg_mean_squared_error", "LinearRegression", "mean_squared_error"),
        ("binary", "neg_mean_poisson_deviance", "TweedieRegressor", "mean_poisson_deviance"),
        ("amounts", "neg_mean_gamma_deviance", "TweedieRegressor", "mean_gamma_deviance"),
        ("amounts", "neg_mean_squared_log_error", "TweedieRegressor", "mean_squared_log_error"),
        ("amounts", "neg_mean_absolute_error", "HuberRegressor", "mean_absolute_error"),
    ],
)
def test_the_model_suits_the_outcome_and_the_scoring(outcome, scoring, model, loss):
    rng = np.random.default_rng(0)
    cells = rng.normal(size=(300, 2))
    amounts = rng.gamma(2, np.exp(cells[:, 0]))
    y = (amounts > 2).astype(int) if outcome == "binary" else amounts
    result = compare_features(cells, y, CentroidFeatures(3, random_state=0), scoring=scoring, cv=2)
    assert (type(result.models[0]["raw"]).__name__, result.loss_name) == (model, loss)
    assert result.loss[result.features.index("raw")] < result.loss[0]
