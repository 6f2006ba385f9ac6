"""Skipping missing cells, and scikit-learn's nan_euclidean."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearfield._codegen.symbolic import where
from nearfield._engine.formula import Fold, Given, Traits
from nearfield._engine.geometry import Geometry
from nearfield._engine.inline import Inline
from nearfield._engine.measure import Measure
from nearfield._metrics.base import Axioms, Named, Purpose, Setting
from nearfield._metrics.exact import exact_measure
from nearfield._metrics.marking import Marked
from nearfield._metrics.minkowski import Euclidean


def is_present(x: Any, y: Any) -> Any:
    return ~np.isnan(x - y)


def marks(given: Given) -> Any:
    return sum(given.x + given.y, start=0.0)


@dataclass(frozen=True, kw_only=True)
class NanEuclidean(Euclidean):
    """The sum over the cells present in both rows, scaled up to all columns."""

    marked: bool = False
    traits = Traits(grows=True)
    skips_missing = True
    totals = 2
    cost = 2

    @property
    def extras(self) -> int:  # type: ignore[override]
        return int(self.marked)

    def term(self, x: Any, y: Any, given: Given) -> Any:
        difference = where(is_present(x, y), x - y, 0)
        return difference * difference, is_present(x, y).to(difference.bits.element)

    def finish(self, total: Any, given: Given) -> Any:
        return (total[0] * (given.columns / total[1].real)).rounded + marks(given)

    def size(self, x: Any, y: Any, given: Given) -> Any:
        return where(is_present(x, y), abs(x - y), 0)

    def rescaled(self, largest: Any, total: Any, fold: Fold, given: Given) -> Any:
        return largest * np.sqrt(total * (given.columns / fold(lambda x, y, given: is_present(x, y))))


def skipping_measure(kind: Any, setting: Setting, geometry: Geometry, parameters: Any = (), cause: str = "") -> Measure:
    # An infinite cell opposite a missing one would go unseen.
    marking = Marked(missing=False, infinite=True) if setting.purpose is Purpose.RANK else None
    cause = f"it shares no cell that is not missing{cause}"
    return exact_measure(kind(marked=bool(marking)), setting, parameters, marking, undefined=cause, geometry=geometry)


AXIOMS = Axioms(identity=False, triangle=False)
METRICS = (
    Named(
        "nan_euclidean",
        lambda setting: skipping_measure(NanEuclidean, setting, Geometry("mean", squares=True)),
        axioms=AXIOMS,
        data="incomplete",
        inline=Inline(NanEuclidean()),
        formula=r"\sqrt{\tfrac{n}{n_\text{present}} \sum_\text{present} (x - y)^2}",
        wants_scaling=True,
        good_for="numbers with missing cells",
    ),
)
