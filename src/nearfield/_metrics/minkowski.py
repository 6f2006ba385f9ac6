"""Norms of the difference of two rows. Weights apply after subtracting, so no digits cancel."""

import functools
import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from nearfield._codegen.control import Cell, loop, only_where
from nearfield._codegen.elementary import is_finite, positive_power
from nearfield._codegen.symbolic import FLOATS, greater_size, where
from nearfield._engine.formula import Fold, Formula, Given, Traits
from nearfield._engine.geometry import Geometry
from nearfield._engine.inline import Computed, Inline
from nearfield._engine.measure import Measure
from nearfield._inputs.checks import positive_number
from nearfield._metrics.base import Axioms, Binder, Estimated, Named, Setting, training_numbers
from nearfield._metrics.covariance import moments
from nearfield._metrics.exact import exact_measure
from nearfield._types import Array, Table

_UNDERFLOW_MARGIN = 2.0**20  # above this many smallest normals, terms that underflowed do not matter
LARGEST_POWER = 1e30  # beyond it, the result is Chebyshev's to the last digit
_COMPILED_POWERS = 0.5, 1.5, 2.5, 3, 4, 5, 6, 7, 8  # a root and a few products beat a logarithm
_NORM = Traits(of_differences=True, grows=True)


@dataclass(frozen=True, kw_only=True)
class Norm(Formula):
    """(sum w |x - y|^p)^(1/p), with p = 1 unless a subclass says otherwise."""

    weighting: Literal["w", "scale"] | None = None
    """Each term is multiplied by w, or each difference by scale = w^(1/p)."""
    traits = _NORM

    @property
    def per_column(self) -> tuple[str, ...]:
        return (self.weighting,) if self.weighting else ()

    def scales(self, parameters: Array) -> Any:
        return np.sqrt(parameters) if self.weighting == "w" else parameters if self.weighting else 1.0

    def difference(self, x: Any, y: Any, given: Given) -> Any:
        return ((x - y) * given.scale).rounded if self.weighting == "scale" else x - y

    def power(self, size: Any, given: Given) -> Any:
        return size

    def inverse_power(self, total: Any, given: Given) -> Any:
        return total

    def term(self, x: Any, y: Any, given: Given) -> Any:
        term = self.power(abs(self.difference(x, y, given)), given)
        return given.w * term if self.weighting == "w" else term

    def trusted(self, limits: Any, given: Given) -> tuple[Any, Any] | None:
        return (0.0, None) if self.weighting else None  # x - y may overflow, and its weight bring it back

    def size(self, x: Any, y: Any, given: Given) -> Any:
        """w^(1/p) |x - y|, for the rescue."""
        if not self.weighting:
            return abs(x - y)
        scale = given.scale if self.weighting == "scale" else self.inverse_power(given.w, given)
        return abs(where(is_finite(x - y), (x - y) * scale, (x * scale).rounded - (y * scale).rounded))

    def rescue(self, fold: Fold, result: Any, given: Given) -> Any:
        """Divide by the largest difference first, as hypot does."""

        def rescaled() -> Any:
            total = fold(lambda x, y, given: self.power(self.size(x, y, given) / largest, given))
            return self.rescaled(largest, total, fold, given)

        largest = fold(self.size, greater_size)
        return only_where((largest > 0) & is_finite(largest), rescaled, largest)

    def rescaled(self, largest: Any, total: Any, fold: Fold, given: Given) -> Any:
        return largest * self.inverse_power(total, given)


@dataclass(frozen=True, kw_only=True)
class Chebyshev(Norm):
    traits = _NORM

    def combine(self, total: Any, term: Any) -> Any:
        return greater_size(total, term)

    def trusted(self, limits: Any, given: Given) -> None:
        return None


@dataclass(frozen=True, kw_only=True)
class SquaredEuclidean(Norm):
    traits = _NORM._replace(squares_factor=1.0)

    def power(self, size: Any, given: Given) -> Any:
        return size * size

    def inverse_power(self, total: Any, given: Given) -> Any:
        return np.sqrt(total)

    def term(self, x: Any, y: Any, given: Given) -> Any:
        difference = self.difference(x, y, given)
        # (w d) d stays in range wherever the term does; w (d d) would not.
        return (given.w * difference if self.weighting == "w" else difference) * difference

    def rescaled(self, largest: Any, total: Any, fold: Fold, given: Given) -> Any:
        return largest * total * largest


@dataclass(frozen=True, kw_only=True)
class Euclidean(SquaredEuclidean):
    traits = _NORM._replace(squares_factor=0.0)
    rescaled = Norm.rescaled

    @property
    def squared(self) -> Formula | None:
        return SquaredEuclidean(weighting=self.weighting, split=self.split) if type(self) is Euclidean else None

    def root(self, key: Any, given: Given) -> Any:
        return np.sqrt(key)

    def trusted(self, limits: Any, given: Given) -> tuple[Any, Any]:
        return math.sqrt(least_trusted_total(limits)), None


@dataclass(frozen=True, kw_only=True)
class Minkowski(Norm):
    compiled_p: float | None = None
    scalars = "p", "least_trusted"
    root_ulps = 16
    traits = _NORM

    @property
    def cost(self) -> float:
        return 24 if self.compiled_p is None else 16 if self.compiled_p % 1 else 2

    def power(self, size: Any, given: Given) -> Any:
        return size**self.compiled_p if self.compiled_p else positive_power(size, given.p.spread(size.count))

    def inverse_power(self, total: Any, given: Given) -> Any:
        # In float64, or the rounding of 1 / p would show in large and small results.
        return positive_power(total.wide, (1 / given.p.wide).spread(total.count)).to(total.element)

    def root(self, key: Any, given: Given) -> Any:
        return self.inverse_power(key, given)

    def trusted(self, limits: Any, given: Given) -> tuple[Any, Any]:
        return given.least_trusted, None


def least_trusted_total(limits: Any) -> float:
    return float(limits.smallest_normal) * _UNDERFLOW_MARGIN


def _formula(p: float, limits: Any, **fields: Any) -> tuple[Norm, list[float]]:
    """The formula for a power, and its scalars."""
    if p in (1, 2, math.inf):
        return {1: Norm, 2: Euclidean, math.inf: Chebyshev}[p](**fields), []
    least_trusted = least_trusted_total(limits) ** (1 / p)
    return Minkowski(compiled_p=p if p in _COMPILED_POWERS else None, **fields), [p, least_trusted]


def _norm_measure(setting: Setting, p: float, w: Any, squared: bool = False) -> Measure:
    weighting, factors = None, np.empty(0)
    if w is not None:
        weighting, factors = "w", setting.weights(w)
        if p == math.inf:  # a weight only says whether its column counts
            weighting, factors = "scale", np.sign(factors)
        elif p > 2 or (p > 1 and p != 2) or not _fits(factors, setting.dtype):
            weighting, factors = "scale", _scales(factors ** (1 / p), setting, "w")
    formula, scalars = _formula(p, np.finfo(setting.dtype), weighting=weighting)
    formula = SquaredEuclidean(weighting=formula.weighting) if squared else formula
    sparse = (formula, None) if w is None and p != math.inf else None
    geometry = Geometry("median" if p == 1 else None)
    if p == 2:
        stretch = {None: 1.0, "w": np.sqrt(factors), "scale": factors}[weighting]
        geometry = Geometry("mean", squares=not squared, is_euclidean=True, scales=stretch)
    return exact_measure(formula, setting, [*scalars, *factors], sparse=sparse, geometry=geometry)


def _fits(factors: Array, dtype: np.dtype[Any]) -> bool:
    """Whether `dtype` holds every non-zero factor at full precision."""
    limits = np.finfo(dtype)
    return not (((factors > 0) & (factors < limits.smallest_normal)) | (factors > limits.max)).any()


def _scales(factors: Array, setting: Setting, name: str) -> Array:
    if np.isinf(factors).any() or (setting.dtype.itemsize == 4 and not _fits(factors, setting.dtype)):
        raise ValueError(f"{name} is beyond the range of {setting.dtype}; rescale the columns, or use float64")
    return factors


def _minkowski_measure(setting: Setting, p: Any = 2.0, w: Any = None) -> Measure:
    p = positive_number(p, "p", infinite=True)
    return _norm_measure(setting, math.inf if p > LARGEST_POWER else p, w)


def standardised_measure(deviations: Array, setting: Setting) -> Measure:
    """A column with no deviation was constant where it was estimated, and counts for nothing."""
    with np.errstate(over="ignore"):
        scales = np.divide(1, deviations, out=np.zeros_like(deviations), where=deviations > 0)
    return exact_measure(
        Euclidean(weighting="scale"),
        setting,
        _scales(scales, setting, "V"),
        geometry=Geometry("mean", True, True, scales),
    )


def _estimated_variances(tables: list[Table]) -> Binder:
    return functools.partial(standardised_measure, moments(tables, correlated=False).deviation)


def _seuclidean_measure(setting: Setting, V: Any = None) -> Measure:
    if V is None:
        return Estimated(setting, "V", "V=, the variance of each column in the training records", _estimated_variances)
    variances = setting.by_column(V, "V")
    if (variances <= 0).any():
        raise ValueError(
            f"V must be positive, but is not for column {np.argmax(variances <= 0)}. Drop a constant column."
        )
    return standardised_measure(np.sqrt(variances), setting)


def _learn_variances(X: Any, params: dict[str, Any], weights: Array) -> tuple[Any, dict[str, Any]]:
    if params.get("V") is None:
        deviations = moments([training_numbers(X)], weights, correlated=False).deviation
        params["V"] = np.where(deviations > 0, deviations, 1) ** 2  # a constant column keeps its unit
    return "seuclidean", params


def _inline_power(columns: Any, p: Any) -> dict[str, Any]:
    return {"p": p, "least_trusted": positive_power(p.like(least_trusted_total(p.limits)), 1 / p), "refused": ~(p > 0)}


def _inline_scales(columns: Any, V: Any) -> dict[str, Any]:
    refused = Cell(columns < 0)
    with loop(0, columns) as at:
        refused.value = refused.value | ~((V.whole(at).real > 0) & is_finite(V.whole(at).real))
    return {
        "scale": Computed(lambda at: (1 / np.sqrt(V.whole(at).to(FLOATS[64]))).to(V.real)),
        "refused": refused.value,
    }


INLINE_MINKOWSKI = Inline(Minkowski(), None, ("p",), _inline_power, "p must be greater than 0")
INLINE_STANDARDISED = Inline(
    Euclidean(weighting="scale"), None, ("V",), _inline_scales, "V must be positive and finite"
)

METRICS = (
    Named(
        "euclidean euclid eu e l2",
        lambda setting, w=None: _norm_measure(setting, 2, w),
        parameters="w",
        wants_scaling=True,
        formula=r"\sqrt{\sum w (x - y)^2}",
        inline=Inline(Euclidean()),
        good_for="straight-line distance between columns in one unit",
    ),
    Named(
        "sqeuclidean sqeuclid sqe",
        lambda setting, w=None: _norm_measure(setting, 2, w, squared=True),
        parameters="w",
        wants_scaling=True,
        axioms=Axioms(triangle=False),
        formula=r"\sum w (x - y)^2",
        inline=Inline(SquaredEuclidean()),
        good_for="the k-means objective",
    ),
    Named(
        "seuclidean se s",
        _seuclidean_measure,
        parameters="V",
        learn=_learn_variances,
        formula=r"\sqrt{\sum (x - y)^2 / V}",
        good_for="columns in different units",
    ),
    Named(
        "cityblock manhattan taxicab cblock cb c l1",
        lambda setting, w=None: _norm_measure(setting, 1, w),
        parameters="w",
        wants_scaling=True,
        formula=r"\sum w \lvert x - y \rvert",
        inline=Inline(Norm()),
        good_for="data with outliers in single columns",
    ),
    Named(
        "chebyshev chebychev cheby cheb ch infinity",
        lambda setting, w=None: _norm_measure(setting, math.inf, w),
        parameters="w",
        wants_scaling=True,
        formula=r"\max_{w > 0} \lvert x - y \rvert",
        inline=Inline(Chebyshev()),
        good_for="tolerances, where the worst column decides",
    ),
    Named(
        "minkowski mi m pnorm p",
        _minkowski_measure,
        parameters="p w",
        wants_scaling=True,
        formula=r"\left(\sum w \lvert x - y \rvert^p\right)^{1/p}",
        good_for="a dial from Manhattan (p = 1) to Chebyshev; below 1 it breaks the triangle inequality",
    ),
)
