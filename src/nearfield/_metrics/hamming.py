"""How many cells differ: numbers, categories or characters."""

import functools
from dataclasses import dataclass
from typing import Any

from nearfield._codegen.symbolic import Value, where
from nearfield._engine.formula import Formula, Given
from nearfield._engine.geometry import Geometry
from nearfield._engine.inline import Inline
from nearfield._engine.measure import Measure
from nearfield._inputs.labels import as_labels
from nearfield._metrics.base import Named, Purpose, Setting
from nearfield._metrics.boolean import RULES, Counts, boolean_measure
from nearfield._metrics.exact import exact_measure
from nearfield._metrics.marking import Marked


@dataclass(frozen=True, kw_only=True)
class Mismatches(Formula):
    rule: str
    weighted: bool
    extras = 1
    scalars = ("size",)

    @property
    def per_column(self) -> tuple[str, ...]:
        return ("w",) if self.weighted else ()

    def term(self, x: Any, y: Any, given: Given) -> Any:
        # Counting in integers makes the step one masked addition.
        return where(x != y, given.w, 0) if self.weighted else (x != y).to(given.size.bits.element)

    def finish(self, total: Value, given: Given) -> Any:
        return RULES[self.rule](Counts(0, total.real, given.x[0] + given.y[0], None, given.size))


def _hamming_measure(rule: str, setting: Setting, w: Any = None) -> Measure:
    if w is None and all(table.dtype.kind == "b" for table in setting.tables):
        return boolean_measure(rule, setting).changed(geometry=Geometry("mode"))
    weights = None if w is None else setting.weights(w, relative=rule != "hamming_count")
    parameters = [setting.columns] if weights is None else [weights.sum(), *weights]
    formula, marking = Mismatches(rule=rule, weighted=w is not None), Marked(infinite=setting.purpose is Purpose.RANK)
    return exact_measure(
        formula,
        setting,
        parameters,
        marking,
        sparse=(formula, marking) if w is None else None,
        geometry=Geometry("mode"),
    )


def _hamming(rule: str, names: str, formula: str = "", good_for: str = "") -> Named:
    bind = functools.partial(_hamming_measure, rule)
    inline = Inline(Mismatches(rule=rule, weighted=False), Marked(infinite=False))
    return Named(
        names, bind, inline=inline, parameters="w", reader=as_labels, data="labels", formula=formula, good_for=good_for
    )


METRICS = (
    _hamming(
        "hamming",
        "hamming matching hamm ha h",
        r"\sum w [x \ne y] / \sum w",
        "categories, codes and strings of one length",
    ),
    _hamming("hamming_count", "hamming_count", r"\sum w [x \ne y]", "the same, as a count"),
)
SIMILARITIES = {"hamming": _hamming("hamming similarity", "hamming")}
