"""The negative dot product, under which the nearest row is that of the greatest inner product."""

from dataclasses import dataclass
from typing import Any

from nearfield._engine.formula import DotProduct, Given, Traits
from nearfield._engine.inline import Inline
from nearfield._engine.measure import Measure
from nearfield._engine.tiled import Tiled
from nearfield._metrics.base import Axioms, Named, Setting


@dataclass(frozen=True, kw_only=True)
class NegativeDot(DotProduct):
    traits = Traits(is_negative_dot=True)

    def finish(self, total: Any, given: Given) -> Any:
        return 0 - total  # unlike -total, never -0


def _measure(setting: Setting) -> Measure:
    formula = NegativeDot()
    measure = Tiled(formula, setting.dtype, setting.columns, undefined="its products overflow", sparse=(formula, None))
    measure.signed_name = "negative_dot"
    return measure


METRICS = (
    Named(
        "negative_dot",
        _measure,
        axioms=Axioms(non_negative=False, identity=False, triangle=False),
        formula=r"-x \cdot y",
        inline=Inline(NegativeDot()),
        good_for="searches for the greatest inner product, as in recommending",
    ),
)
