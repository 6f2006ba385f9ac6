"""A user's line of arithmetic as a metric on the vector engine."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearfield._codegen.symbolic import greater_size, where
from nearfield._engine.formula import Formula, Given
from nearfield._engine.measure import Measure
from nearfield._engine.preparation import Preparer
from nearfield._engine.tiled import Tiled
from nearfield._metrics.base import Metric, Purpose, Setting
from nearfield._metrics.marking import Marked
from nearfield._metrics.storage import Stored
from nearfield._metrics.tracing import Tape, cost_of, keeps_bad_cells, record, replay

_COMBINES = "sum", "mean", "max", "min"
_AS_IT_IS: Tape = (("input", 0),)
_ROOTS = (*_AS_IT_IS, ("sqrt", 0)), (*_AS_IT_IS, ("constant", (0.5).hex()), ("power", 0, 1))


@dataclass(frozen=True, kw_only=True)
class UserFormula(Formula):
    term_tape: Tape
    how: str
    finish_tape: Tape
    weighted: bool
    symmetric = False
    scalars = ("size",)

    @property
    def _is_size(self) -> bool:
        """Whether the term ends in an absolute value, whose maximum takes one instruction."""
        return self.how == "max" and self.term_tape[-1][0] in ("absolute", "fabs")

    @property
    def extras(self) -> int:  # type: ignore[override]
        passes_on = self.how in ("sum", "mean") or self._is_size
        return int(not (passes_on and keeps_bad_cells(self.term_tape, 2) and keeps_bad_cells(self.finish_tape, 1)))

    @property
    def start(self) -> float:  # type: ignore[override]
        return 0 if self._is_size else {"max": -math.inf, "min": math.inf}.get(self.how, 0)

    @property
    def cost(self) -> float:
        return cost_of(self.term_tape)

    @property
    def per_column(self) -> tuple[str, ...]:
        return ("w",) if self.weighted else ()

    @property
    def has_root(self) -> bool:
        return self.finish_tape in _ROOTS

    def term(self, x: Any, y: Any, given: Given) -> Any:
        term = replay(self.term_tape, x, y)
        return given.w * term if self.weighted else term

    def combine(self, total: Any, term: Any) -> Any:
        if self._is_size:
            return greater_size(total, term)
        return {"max": np.maximum, "min": np.minimum}.get(self.how, np.add)(total, term)

    def finish(self, total: Any, given: Given) -> Any:
        total = total / given.size if self.how == "mean" else total
        key = total if self.has_root else replay(self.finish_tape, total)
        return where(given.x[0] == given.y[0], key, math.nan) if self.extras else key

    def root(self, key: Any, given: Given) -> Any:
        return np.sqrt(key) if self.has_root else key


class ElementwiseMetric(Stored, Metric):
    """What `elementwise_metric` returns."""

    __module__ = "nearfield"
    name = "elementwise"

    def __init__(self, term: Tape, combine: str, finish: Tape) -> None:
        self._term, self._combine, self._finish = term, combine, finish
        self.parameters = ("w",) if combine in ("sum", "mean") else ()

    def _bind(self, setting: Setting, w: Any = None, **none: Any) -> Measure:
        formula = UserFormula(term_tape=self._term, how=self._combine, finish_tape=self._finish, weighted=w is not None)
        weights = None if w is None else setting.weights(w)
        parameters = [setting.columns] if weights is None else [weights.sum(), *weights]
        marking = Marked(infinite=setting.purpose is Purpose.RANK) if formula.extras else None
        prepare = Preparer(marking, setting.columns, setting.dtype) if marking else None
        return Tiled(formula, setting.dtype, setting.columns + formula.extras, parameters, prepare)

    def __repr__(self) -> str:
        return f"elementwise_metric(<{len(self._term)} steps>, combine={self._combine!r})"


def elementwise_metric(
    term: Callable[[Any, Any], Any], *, combine: str = "sum", finish: Callable[[Any], Any] | None = None
) -> ElementwiseMetric:
    """A metric from a line of arithmetic, which runs on the vector engine in every function.

    The distance is ``finish(combine of term(x[k], y[k]) over the columns k)``, where x is a record of the first
    table. The functions are read once, now, so later changes to their variables have no effect.

    Parameters
    ----------
    term : callable (x, y) -> number
        Operators, comparisons, ``abs``, ``min``, ``max``, ``if``, and the NumPy or ``math`` functions listed in
        :doc:`/extending`. It need not be symmetric.
    combine : {"sum", "mean", "max", "min"}
        With a sum or a mean, the metric also takes column weights `w`.
    finish : callable (total) -> number, optional
        In the same arithmetic.

    Examples
    --------
    >>> import nearfield as nf
    >>> shortfall = nf.elementwise_metric(lambda x, y: max(y - x, 0))
    >>> nf.cdist([[1, 5]], [[3, 3], [0, 0]], shortfall)
    array([[2., 0.]])
    """
    if not callable(term) or not (finish is None or callable(finish)):
        raise TypeError("term, and finish if given, must be functions")
    if not isinstance(combine, str) or combine not in _COMBINES:
        raise ValueError(f"combine must be one of {', '.join(map(repr, _COMBINES))}; got {combine!r}")
    return ElementwiseMetric(record(term, 2, "term"), combine, record(finish, 1, "finish") if finish else _AS_IT_IS)
