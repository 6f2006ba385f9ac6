"""Norms of the difference of two rows. Weights apply after subtracting, so no digits cancel."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from nearfield._engine.elementary import is_finite
from nearfield._engine.formula import Fold, Formula, Given
from nearfield._engine.measure import Measure
from nearfield._engine.staging import only_where
from nearfield._engine.symbolic import Value, greater_size, where
from nearfield._metrics.base import Axioms, Named, Setting
from nearfield._metrics.exact import exact_measure

_UNDERFLOW_MARGIN = 2.0**20  # above this many smallest normals, terms that underflowed do not matter


@dataclass(frozen=True, kw_only=True)
class Norm(Formula):
    """(sum w |x - y|^p)^(1/p), with p = 1 unless a subclass says otherwise."""

    weighting: Literal["w", "scale"] | None = None
    """Each term is multiplied by w, or each difference by scale = w^(1/p)."""

    @property
    def per_column(self) -> tuple[str, ...]:
        return (self.weighting,) if self.weighting else ()

    def difference(self, x: Any, y: Any, given: Given) -> Any:
        return ((x - y) * given.scale).rounded if self.weighting == "scale" else x - y

    def power(self, size: Value, given: Given) -> Any:
        return size

    def inverse_power(self, total: Value, given: Given) -> Any:
        return total

    def term(self, x: Any, y: Any, given: Given) -> Any:
        term = self.power(abs(self.difference(x, y, given)), given)
        return given.w * term if self.weighting == "w" else term

    def trusted(self, limits: Any, given: Given) -> tuple[Any, Any] | None:
        return (0.0, None) if self.weighting else None  # x - y may overflow, and its weight bring it back

    def rescue(self, fold: Fold, result: Value, given: Given) -> Any:
        """Divide by the largest difference first, as hypot does."""

        def size(x: Any, y: Any, given: Given) -> Value:
            if not self.weighting:
                return abs(x - y)
            scale = given.scale if self.weighting == "scale" else self.inverse_power(given.w, given)
            return abs(where(is_finite(x - y), (x - y) * scale, x * scale - y * scale))

        def rescaled() -> Any:
            total = fold(lambda x, y, given: self.power(size(x, y, given) / largest, given))
            return self.rescaled(largest, total, given)

        largest = fold(size, greater_size)
        return only_where((largest > 0) & is_finite(largest), rescaled, largest)

    def rescaled(self, largest: Value, total: Value, given: Given) -> Any:
        return largest * self.inverse_power(total, given)


@dataclass(frozen=True, kw_only=True)
class SquaredEuclidean(Norm):
    def power(self, size: Value, given: Given) -> Any:
        return size * size

    def inverse_power(self, total: Value, given: Given) -> Any:
        return np.sqrt(total)

    def term(self, x: Any, y: Any, given: Given) -> Any:
        difference = self.difference(x, y, given)
        # (w d) d stays in range wherever the term does; w (d d) would not.
        return (given.w * difference if self.weighting == "w" else difference) * difference

    def rescaled(self, largest: Value, total: Value, given: Given) -> Any:
        return largest * total * largest


@dataclass(frozen=True, kw_only=True)
class Euclidean(SquaredEuclidean):
    root = SquaredEuclidean.inverse_power  # type: ignore[assignment]
    rescaled = Norm.rescaled

    def trusted(self, limits: Any, given: Given) -> tuple[Any, Any]:
        return math.sqrt(float(limits.smallest_normal) * _UNDERFLOW_MARGIN), None


def norm_measure(kind: type[Norm], p: float, setting: Setting, w: Any = None) -> Measure:
    if w is None:
        return exact_measure(kind(), setting)
    weights = setting.weights(w)
    if p <= 2 and fits(weights, setting.dtype):
        return exact_measure(kind(weighting="w"), setting, weights)
    return exact_measure(kind(weighting="scale"), setting, scales(weights ** (1 / p), setting, "w"))


def fits(factors: Any, dtype: np.dtype[Any]) -> bool:
    """Whether `dtype` holds every non-zero factor at full precision."""
    limits = np.finfo(dtype)
    return not (((factors > 0) & (factors < limits.smallest_normal)) | (factors > limits.max)).any()


def scales(factors: Any, setting: Setting, name: str) -> Any:
    if setting.dtype.itemsize == 4 and not fits(factors, setting.dtype):
        raise ValueError(f"{name} is beyond the range of float32; pass the records as float64")
    return factors


METRICS = (
    Named(
        "euclidean euclid eu e l2",
        lambda setting, w=None: norm_measure(Euclidean, 2, setting, w),
        parameters="w",
        formula=r"\sqrt{\sum w (x - y)^2}",
        good_for="straight-line distance between columns in one unit",
    ),
    Named(
        "sqeuclidean sqeuclid sqe",
        lambda setting, w=None: norm_measure(SquaredEuclidean, 2, setting, w),
        parameters="w",
        axioms=Axioms(triangle=False),
        formula=r"\sum w (x - y)^2",
        good_for="the k-means objective",
    ),
    Named(
        "cityblock manhattan taxicab cblock cb c l1",
        lambda setting, w=None: norm_measure(Norm, 1, setting, w),
        parameters="w",
        formula=r"\sum w \lvert x - y \rvert",
        good_for="data with outliers in single columns",
    ),
)
