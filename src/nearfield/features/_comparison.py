import numbers
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import HuberRegressor, LinearRegression, LogisticRegression, TweedieRegressor
from sklearn.metrics import check_scoring, log_loss
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

from nearfield._api.tabular import Tabular
from nearfield._inputs.checks import sample_weights
from nearfield._inputs.decoding import count_records
from nearfield._inputs.mixed import as_mixed, codings_of
from nearfield._inputs.tables import is_sparse, read
from nearfield._reductions.layout import FEATURES
from nearfield._runtime import progress
from nearfield._runtime.memory import require_room
from nearfield._types import Array
from nearfield.features._scaling import learn_scaling, scaled
from nearfield.features._transformer import CentroidFeatures

_SETS: dict[str, Sequence[str]] = {
    "none": (),
    "label": ("label",),
    "label + nearest": ("label", "nearest"),
    "distances": ("distances",),
    "membership + nearest": ("membership", "nearest"),
    "raw": ("raw",),
    "raw + distances": ("raw", "distances"),
}
_FOR_CLASSES = (
    "accuracy",
    "roc_auc",
    "f1",
    "precision",
    "recall",
    "jaccard",
    "log_loss",
    "brier",
    "matthews",
    "likelihood_ratio",
)
_FOR_NUMBERS = "error", "deviance", "tweedie", "pinball", "r2", "explained_variance"


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Tabular):
    """What `compare_features` returns. It prints as a table, and `to_frame` converts it."""

    __module__ = "nearfield.features"

    features: list[str]
    """The name of each feature set."""
    loss: Array
    """Each set's held-out loss, as a mean over the folds. Lower is better."""
    difference: Array
    """That less the loss of the label alone, on the same folds."""
    standard_error: Array
    """Of the difference, corrected for training sets that overlap (Nadeau and Bengio, 2003); NaN for one split."""
    fold_losses: Array
    """The losses as sets x folds."""
    loss_name: str
    """What the loss is."""
    featurizers: list[CentroidFeatures]
    """The featurizer of each fold."""
    models: list[dict[str, Any]]
    """The fitted model of each fold and set."""

    def _columns(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("features", "loss", "difference", "standard_error")}

    def _footer(self) -> str:
        folds = self.fold_losses.shape[1]
        return f"loss: {self.loss_name} over {folds} split{'s' * (folds > 1)}; difference: from the label alone"


def _raw_columns(training: Any, held_out: Any, weights: Array) -> list[Any]:
    """Standardised numbers, with the mean and a flag for missing cells, and one-hot categories, all from training."""
    (first,) = as_mixed([read(training, "X")], ["X"])
    levels = [known for _, known in codings_of(first)]
    tables = [first, as_mixed([read(held_out, "X")], ["X"], codings_of(first))[0]]
    scaling = learn_scaling(first, weights, "standard")
    if is_sparse(first):
        return [scaled(table, *scaling) for table in tables]
    is_number, cells = np.array([known is None for known in levels]), [table[:].astype(np.float64) for table in tables]
    is_flagged = np.isnan(cells[0]).any(axis=0)
    one_hot = [(at, np.arange(len(known))) for at, known in enumerate(levels) if known is not None]
    width = len(levels) + sum(len(codes) for _, codes in one_hot)
    require_room(
        24 * sum(map(len, cells)) * width, f"{width:,} raw and one-hot columns", "Drop columns of identifiers."
    )
    return [
        np.hstack(
            [
                np.nan_to_num(scaled(each, *scaling)[:][:, is_number]),
                np.isnan(each[:, is_flagged]),
                *(each[:, at, None] == codes for at, codes in one_hot),
            ]
        )
        for each in cells
    ]


def _weight_argument(model: Any) -> str:
    if isinstance(model, Pipeline):
        return f"{model.steps[-1][0]}__{_weight_argument(model.steps[-1][1])}"
    if not has_fit_parameter(model, "sample_weight"):
        raise TypeError(f"model must take sample_weight in fit, and {type(model).__name__} does not")
    return "sample_weight"


def _splitter(cv: Any, y: Array, groups: Any, classifies: bool) -> Any:
    if cv is not None and not isinstance(cv, numbers.Integral):
        return check_cv(cv, y, classifier=classifies)
    folds = 5 if cv is None else cv
    return (
        GroupKFold(folds)
        if groups is not None
        else (StratifiedKFold if classifies else KFold)(folds, shuffle=True, random_state=0)
    )


def _outcomes(given: Any) -> Array:
    """Numbers that are held as objects, such as decimals from a database, are not classes."""
    y = np.asarray(given)
    is_numeric = y.dtype.kind == "O" and all(isinstance(cell, numbers.Number) for cell in y.flat)
    return y if not is_numeric else y.astype(bool if all(isinstance(cell, bool) for cell in y.flat) else np.float64)


def _model_for(y: Array, scoring: Any) -> Any:
    said = str(scoring) if isinstance(scoring, str) or str(scoring).startswith("make_scorer(") else ""
    is_binary = y.ndim == 1 and y.dtype.kind in "iuf" and set(np.unique(y).tolist()) == {0, 1}
    if any(word in said for word in _FOR_CLASSES) or y.dtype.kind not in "biuf":
        return LogisticRegression(max_iter=1000)
    if not any(word in said for word in _FOR_NUMBERS):
        return LogisticRegression(max_iter=1000) if is_binary or y.dtype.kind == "b" else LinearRegression()
    stated = re.search(r"power=([-\d.]+)", said)
    power = float(stated[1]) if stated else 2 if "gamma" in said else 1 if re.search("poisson|log_error", said) else 0
    if power:  # a logarithmic link keeps predictions above 0, as these losses need
        return TweedieRegressor(power=power, alpha=1e-6, link="log", max_iter=1000)
    return HuberRegressor(epsilon=1.01, alpha=0, max_iter=1000) if "absolute" in said else LinearRegression()


def _log_score(model: Any, X: Any, y: Array, sample_weight: Array | None = None) -> float:
    """Unlike scikit-learn's scorer, it takes a fold that lacks a class."""
    return -log_loss(y, model.predict_proba(X), sample_weight=sample_weight, labels=model.classes_)


def _chosen_sets(given: Mapping[str, Sequence[str]] | None) -> dict[str, Sequence[str]]:
    sets = {name: (parts,) if isinstance(parts, str) else tuple(parts) for name, parts in (given or _SETS).items()}
    if stray := {part for parts in sets.values() for part in parts} - {*FEATURES, "raw"}:
        raise ValueError(f"feature_sets may use {', '.join(FEATURES)} and raw; got {min(stray)!r}")
    for name in ("label", "raw"):
        if sets.setdefault(name, (name,)) != (name,):
            raise ValueError(f"in feature_sets, the name {name!r} is kept for that feature alone")
    return dict(sets)


def compare_features(
    X: Any,
    y: Any,
    featurizer: CentroidFeatures,
    *,
    model: Any = None,
    scoring: Any = None,
    cv: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    feature_sets: Mapping[str, Sequence[str]] | None = None,
) -> Comparison:
    """Test whether centroid features predict better than the cluster label, and than the raw columns.

    The outcome, the folds and the model stay fixed. The scaling and the clustering are fitted inside each training
    fold, once for all the feature sets.

    Parameters
    ----------
    X : array_like, data frame or sparse array of shape (n, columns)
        The raw records.
    y : array_like of shape (n,)
        The outcome.
    featurizer : CentroidFeatures
        It is cloned, and its `features` are replaced by those of the sets.
    model : estimator, optional
        By default, a linear one that suits `scoring`: logistic for classes, Poisson or gamma for their deviances and
        for logarithmic errors, Huber's for absolute errors, and else least squares. Without `scoring`, it is logistic
        if `y` is text, boolean, or just 0 and 1.
    scoring : str or scorer, optional
        RMSE by default; for a classifier, log loss, or accuracy if it gives no probabilities. The loss is minus the
        score, or for a named score whose best value is 1, one minus it.
    cv : int, splitter or iterable of (training rows, held-out rows), optional
        Five shuffled folds by default, the same each time: stratified for a classifier, and by group with `groups`.
    sample_weight : array_like of shape (n,), optional
        For the scaling, the clustering, the model and the score.
    groups : array_like of shape (n,), optional
        For the splitter.
    feature_sets : dict of name to sequence of str, optional
        Each lists features of `CentroidFeatures`, or "raw": the standardised columns, with missing cells filled and
        flagged, and one-hot categories. The label alone and the raw columns are always compared too.

    Examples
    --------
    >>> from nearfield.features import CentroidFeatures, compare_features
    >>> X, y = [[1], [2], [3], [4], [1.5], [3.5]], [12, 14, 16, 18, 13, 17]
    >>> one_centre = CentroidFeatures(centers=[[0]], scale=None)
    >>> result = compare_features(X, y, one_centre, cv=[([0, 1, 2, 3], [4, 5])])
    >>> result.features[1:3], result.loss[1:3].round(9)
    (['label', 'label + nearest'], array([2., 0.]))
    """
    if not isinstance(featurizer, CentroidFeatures):
        raise TypeError(f"featurizer must be a CentroidFeatures; got {featurizer!r}")
    count, y, sets = count_records(X), _outcomes(y), _chosen_sets(feature_sets)
    if y.shape[:1] != (count,):
        raise ValueError(f"y must have a value for each of the {count} records, but has shape {y.shape}")
    weights, is_weighted = sample_weights(sample_weight, count), sample_weight is not None
    if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
        raise TypeError(f"scoring must be one name or one scorer; got {scoring!r}")
    model = _model_for(y, scoring) if model is None else model
    constant = DummyClassifier() if is_classifier(model) else DummyRegressor()
    for_classes = "neg_log_loss" if hasattr(model, "predict_proba") else "accuracy"
    scoring = scoring or (for_classes if is_classifier(model) else "neg_root_mean_squared_error")
    is_share = isinstance(scoring, str) and not scoring.startswith("neg_")
    scorer, used = (
        _log_score if scoring == "neg_log_loss" else check_scoring(model, scoring),
        [name for name in FEATURES if any(name in parts for parts in sets.values())],
    )
    X = X.tocsr() if is_sparse(X) else X
    splits = [
        tuple(np.arange(count)[rows] for rows in split)
        for split in _splitter(cv, y, groups, is_classifier(model)).split(X, y, groups)
    ]
    if not splits:
        raise ValueError("cv gave no splits. A generator of splits can be used only once; pass a list.")
    losses, featurizers = np.empty((len(sets), len(splits))), []
    models: list[dict[str, Any]] = []

    with (
        config_context(transform_output="default", enable_metadata_routing=False),
        progress.bar("compare_features", len(splits), "folds") as on_step,
    ):
        for fold, (training, held_out) in enumerate(splits):
            tables = [
                X.take(rows) if hasattr(X, "column_names") else _safe_indexing(X, rows) for rows in (training, held_out)
            ]
            # A model's penalty is weighed against the sum of the weights, so only their ratios may matter.
            own = weights[training] / weights[training].mean()
            fitted = clone(featurizer).set_params(features=used).set_output(transform="default")
            featurizers.append(fitted.fit(tables[0], sample_weight=weights[training] if is_weighted else None))
            parts = [
                fitted._by_feature(table) | {"raw": raw}
                for table, raw in zip(tables, _raw_columns(tables[0], tables[1], own), strict=True)
            ]
            models.append({})
            for at, (name, wanted) in enumerate(sets.items()):
                designs = [
                    _side_by_side([each[part] for part in wanted], len(rows))
                    for each, rows in zip(parts, splits[fold], strict=True)
                ]
                estimator = clone(model if designs[0].shape[1] else constant)
                arguments = {_weight_argument(estimator): own} if is_weighted else {}
                models[-1][name] = estimator.fit(designs[0], y[training], **arguments)
                arguments = {"sample_weight": weights[held_out]} if is_weighted else {}
                losses[at, fold] = is_share - scorer(estimator, designs[1], y[held_out], **arguments)
            on_step(1)

    differences = losses - losses[list(sets).index("label")]
    overlap = np.mean([len(held_out) / len(training) for training, held_out in splits])
    errors = (
        np.sqrt((1 / len(splits) + overlap) * differences.var(axis=1, ddof=1))
        if len(splits) > 1
        else np.full(len(sets), np.nan)
    )
    name = "minus the score" if not isinstance(scoring, str) else f"1 - {scoring}" if is_share else scoring[4:]
    return Comparison(
        list(sets), losses.mean(axis=1), differences.mean(axis=1), errors, losses, name, featurizers, models
    )


def _side_by_side(parts: list[Any], count: int) -> Any:
    if any(map(is_sparse, parts)):
        return sparse.hstack(list(map(sparse.csr_array, parts)), "csr", np.float64)
    return np.hstack([np.empty((count, 0)), *parts])
