"""The base of every estimator: a fit is all or nothing, X is checked as scikit-learn does, and it pickles."""

import contextlib
import functools
import inspect
import operator
import re
import weakref
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import joblib
import numpy as np
from sklearn import get_config
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from nearfield._api.index import Index
from nearfield._bases import BaseEstimator
from nearfield._inputs.checks import whole_number
from nearfield._inputs.frames import Frame, is_frame, is_numbering, stands_for
from nearfield._inputs.numbers import real_array
from nearfield._inputs.tables import Sets, Words, as_array, is_dask, is_sparse, whole_records
from nearfield._metrics.holding import Held
from nearfield._metrics.learning import checked_params
from nearfield._metrics.mahalanobis import Mahalanobis
from nearfield._metrics.precomputed import is_precomputed, ready_distances
from nearfield._metrics.registry import kind_of
from nearfield._metrics.storage import Stored
from nearfield._runtime.options import Options
from nearfield._search.searched import Searched
from nearfield._types import Table

_prepared: dict[int, tuple[tuple[Any, ...], Any, Any]] = {}
"""By estimator: what its index was made from, and that index. Kept apart, as `predict` must not change an estimator."""


_cores = functools.cache(joblib.cpu_count)


def _all_or_nothing(method: Callable[..., Any]) -> Callable[..., Any]:
    """Run `method` on a draft, whose attributes the estimator takes over in one step if it succeeds."""

    @functools.wraps(method)
    def on_a_draft(self: Any, *arguments: Any, **keywords: Any) -> Any:
        draft = object.__new__(type(self))
        vars(draft).update(vars(self))
        with np.errstate(under="ignore"), self._threads():  # underflow is ignored by default, and no step minds it
            result = method(draft, *arguments, **keywords)
        self.__dict__ = vars(draft)
        return self if result is draft else result

    vars(on_a_draft)["is_all_or_nothing"] = True
    return on_a_draft


class Estimator(Stored, BaseEstimator):
    """Methods that fit run on a shallow copy. So they must replace attributes, and never change one in place."""

    effective_metric_: Any
    effective_metric_params_: dict[str, Any]
    _column_names: tuple[Hashable, ...] | None = None
    """Those of a training frame, where scikit-learn keeps none: if they are not all text, or a column holds vectors."""

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        for name in ("fit", "partial_fit", "fit_predict", "fit_transform"):
            method = inspect.getattr_static(cls, name, None)
            if inspect.isfunction(method) and not hasattr(method, "is_all_or_nothing"):
                setattr(cls, name, _all_or_nothing(method))

    def _from_format_1(self) -> None:
        """A parameter that was not stored takes its default."""
        for name, parameter in inspect.signature(type(self)).parameters.items():
            if parameter.default is not parameter.empty and not hasattr(self, name):
                setattr(self, name, parameter.default)

    def _index(self, rows: Any, is_watched: bool = True) -> Index:
        """Of a fitted attribute, prepared once. If `is_watched`, a user's edit of its cells in place is noticed too."""
        cells = (
            rows.tobytes()
            if is_watched and isinstance(rows, np.ndarray)
            else list(rows)
            if is_watched and isinstance(rows, list)
            else None
        )
        key = self.effective_metric_, self.effective_metric_params_, rows
        known_key, known_cells, index = _prepared.get(id(self), ((), None, None))
        if not (index and all(map(operator.is_, key, known_key)) and cells == known_cells):
            if index is None:
                weakref.finalize(self, _prepared.pop, id(self), None)
            index = Index._of(Held(rows, *key[:2]))
            _prepared[id(self)] = key, cells, index
        return index

    def _against(self, X: Any, rows: Any, is_watched: bool = False) -> tuple[Table, Searched]:
        """Checked records, and a fitted attribute to search. Ready distances need none."""
        if is_precomputed(self.effective_metric_):
            records, others, measure = ready_distances(X, {})
            return records, Searched(others, measure)
        return self._index(rows, is_watched)._held.bind(X)[:2]

    def _threads(self) -> contextlib.AbstractContextManager[None]:
        """The limit that `n_jobs` sets, if there is such a parameter."""
        if (n_jobs := getattr(self, "n_jobs", None)) is None:
            return contextlib.nullcontext()
        if whole_number(n_jobs, "n_jobs", -(1 << 31)) == 0:
            raise ValueError("n_jobs must not be 0; use None, or -1 for all cores")
        return Options(threads=min(n_jobs if n_jobs > 0 else max(_cores() + 1 + n_jobs, 1), _cores()))

    def _output_library(self) -> str:
        """As `set_output` or scikit-learn's configuration has it."""
        return getattr(self, "_sklearn_output_config", {}).get("transform", get_config()["transform_output"])

    def _kind(self) -> str:
        """As `kind_of`."""
        raise NotImplementedError

    def _names(self) -> tuple[Hashable, ...] | None:
        """The names of the training columns."""
        return tuple(self.feature_names_in_) if hasattr(self, "feature_names_in_") else self._column_names

    def _check_input_features(self, input_features: Any) -> None:
        """For `get_feature_names_out`, as scikit-learn does. A column of vectors stands for its places."""
        check_is_fitted(self)
        if input_features is None:
            return
        if hasattr(self, "feature_names_in_") and not np.array_equal(input_features, self.feature_names_in_):
            raise ValueError("input_features is not equal to feature_names_in_")
        if sum(len(stands_for(name, self._column_names or ())) or 1 for name in input_features) != self.n_features_in_:
            raise ValueError(f"input_features should have length equal to number of features ({self.n_features_in_})")

    def _checked(self, X: Any, reset: bool = False) -> Any:
        """`X`, once its shape and column names have passed the checks. Its cells are left to the kernels."""
        is_plain = type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "fiub" and X.size > 0
        if reset:
            for name in ("n_features_in_", "feature_names_in_", "_column_names"):
                self.__dict__.pop(name, None)
            if is_plain:
                self.n_features_in_ = X.shape[1]
        if is_plain and X.shape[1] == vars(self).get("n_features_in_") and "feature_names_in_" not in vars(self):
            return X
        if not reset:
            check_is_fitted(self)
        if is_dask(X):
            raise TypeError("X is a Dask array, which this method does not take; compute it, or a sample of it")
        if is_frame(X):
            self._check_frame(X, reset)
            return X
        X = self._checked_array(X)
        return X if isinstance(X, Sets | Words) else validate_data(self, X, reset=reset, skip_check_array=True)

    def _checked_array(self, X: Any) -> Any:
        cells = X if is_sparse(X) else as_array(X, "X")
        if cells.ndim == 1 and (records := whole_records(cells, "X")) is not None:
            cells = records
        if isinstance(cells, Sets | Words) or np.ma.is_masked(cells):
            return cells
        takes_labels = self._kind() in ("labels", "mixed")
        # scikit-learn's checks want its own message for a cell such as a dict.
        if not takes_labels and cells.dtype.kind in "OUS" and all(isinstance(cell, Hashable) for cell in cells.flat):
            cells = real_array(cells, "X")
        dtype = None if takes_labels else np.float64 if cells.dtype.kind == "O" else "numeric"
        return check_array(cells, "csr", dtype=dtype, ensure_all_finite=False, estimator=self, input_name="X")

    def _check_frame(self, X: Any, reset: bool) -> None:
        """Names of any type must be those of the fit, in their order. A mere numbering counts as no names."""
        frame = Frame(X, "X")
        if 0 in frame.shape:
            raise ValueError(f"X must have at least one record and one column; got shape {frame.shape}")
        names, fitted = frame.names, None if reset else self._names()
        is_text = all(isinstance(name, str) for name in names) and not frame.vectors
        left_to_sklearn = is_text and (reset or self._column_names is None)
        if fitted is not None and names != fitted and not left_to_sklearn:
            is_reordered = set(names) == set(fitted)
            if is_reordered or not (is_numbering(names) or is_numbering(fitted)):
                raise ValueError(
                    f"The feature names should match those that were passed during fit, in the same order. X has "
                    f"{list(names)[:10]}, and the fit had {list(fitted)[:10]}."
                )
        validate_data(self, X if is_text else np.empty((0, len(names))), reset=reset, skip_check_array=True)
        if reset and not hasattr(self, "feature_names_in_"):
            self._column_names = names


class Measuring(Estimator):
    """One whose `metric` says what its records may hold."""

    metric: Any
    metric_params: Mapping[str, Any] | None
    _takes_graph = True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = is_precomputed(self.metric)
        tags.input_tags.sparse = self._takes_graph or not tags.input_tags.pairwise
        tags.input_tags.allow_nan = self._kind() in ("incomplete", "mixed") and not callable(self.metric)
        return tags

    def _kind(self) -> str:
        return kind_of(self.metric)


def with_power(metric: Any, params: Any, p: Any) -> tuple[Any, dict[str, Any]]:
    """From scikit-learn's arguments. Its `p` counts only under "minkowski", and only if `params` has none."""
    params = checked_params(params)
    if named := re.fullmatch(r"(\w+)Distance(32|64)", type(metric).__name__):  # one of its DistanceMetric objects
        if named[1] in ("Minkowski", "SEuclidean", "Mahalanobis", "PyFunc"):
            raise TypeError("a DistanceMetric does not show its parameters; pass the metric's name and metric_params")
        metric = named[1].lower()
    if isinstance(metric, str) and metric.lower() == "mahalanobis" and params.keys() == {"V"}:
        return Mahalanobis.from_covariance(params["V"]), {}
    is_minkowski = isinstance(metric, str) and metric.lower() == "minkowski"
    return metric, {"p": p} | params if is_minkowski and p is not None else params
