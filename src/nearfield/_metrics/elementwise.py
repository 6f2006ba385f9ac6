"""A user's line of arithmetic as a metric on the vector engine."""

import contextlib
import copy
import functools
import inspect
import math
import numbers
import weakref
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numba import TypingError
from numba.extending import typeof_impl

from nearfield._codegen.symbolic import greater_size, where
from nearfield._engine.formula import Formula, Given
from nearfield._engine.inline import Computed, Inline, Row, dispatcher_for
from nearfield._engine.measure import Measure
from nearfield._engine.preparation import Preparer
from nearfield._engine.tiled import Tiled
from nearfield._inputs.frames import names_of
from nearfield._inputs.tables import single_record
from nearfield._metrics.base import Metric, Purpose, Setting, by_position
from nearfield._metrics.binding import bind
from nearfield._metrics.marking import Marked
from nearfield._metrics.storage import Stored
from nearfield._metrics.tracing import Tape, cost_of, keeps_bad_cells, record, replay, with_constants
from nearfield._search.matrices import fill_paired
from nearfield._types import Array

_COMBINES = "sum", "mean", "max", "min"
_OWN = "own "
_TAKEN = {"w", "k", "q", "radius", "where", "include_self", "on_zero", "out", "dtype", "metric", "noise", "method"}
_TAKEN |= {"labels", "centers", "sample_weight", "sample_size", "random_state", "X", "Y", "XA", "XB", "self", "setting"}
_AS_IT_IS: Tape = (("input", 0),)
_ROOTS = (*_AS_IT_IS, ("sqrt", 0)), (*_AS_IT_IS, ("constant", (0.5).hex()), ("power", 0, 1))


@dataclass(frozen=True, kw_only=True)
class UserFormula(Formula):
    term_tape: Tape
    how: str
    finish_tape: Tape
    weighted: bool
    numbers: tuple[str, ...] = ()
    lists: tuple[str, ...] = ()
    """The user's parameters: single, and per column. The engine knows each with `_OWN` before its name."""
    symmetric = False

    @property
    def scalars(self) -> tuple[str, ...]:
        return "size", *(_OWN + name for name in self.numbers)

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
        return *["w"] * self.weighted, *(_OWN + name for name in self.lists)

    @property
    def has_root(self) -> bool:
        return self.finish_tape in _ROOTS

    def term(self, x: Any, y: Any, given: Given) -> Any:
        term = replay(self.term_tape, lambda name: getattr(given, _OWN + name), x, y)
        return given.w * term if self.weighted else term

    def combine(self, total: Any, term: Any) -> Any:
        if self._is_size:
            return greater_size(total, term)
        return {"max": np.maximum, "min": np.minimum}.get(self.how, np.add)(total, term)

    def finish(self, total: Any, given: Given) -> Any:
        total = total / given.size if self.how == "mean" else total
        key = total if self.has_root else replay(self.finish_tape, lambda name: getattr(given, _OWN + name), total)
        return where(given.x[0] == given.y[0], key, math.nan) if self.extras else key

    def root(self, key: Any, given: Given) -> Any:
        return np.sqrt(key) if self.has_root else key


def _inline_parameters(names: tuple[str, ...], lists: tuple[str, ...], columns: Any, *arguments: Any) -> dict[str, Any]:
    given = {"size": columns}
    for name, value in zip(names, arguments, strict=True):
        if isinstance(value, Row) and name not in lists:
            raise TypingError(f"{name} must be one number, as it is not listed in per_column")
        is_spread = name in lists and not isinstance(value, Row)
        given[_OWN + name] = Computed(functools.partial(lambda own, at: own, value)) if is_spread else value
    return given


class ElementwiseMetric(Stored, Metric):
    """What `elementwise_metric` returns. Call it on two records and then its parameters, also in compiled code."""

    __module__ = "nearfield"
    name = "elementwise"

    def __init__(
        self, term: Tape, combine: str, finish: Tape, defaults: dict[str, float | None], lists: tuple[str, ...]
    ) -> None:
        self._term, self._combine, self._finish, self._defaults, self._lists = term, combine, finish, defaults, lists
        self.parameters = (*["w"] * (combine in ("sum", "mean")), *defaults)

    def _from_format_1(self) -> None:
        self._defaults, self._lists = {}, ()

    def _formula(self, given: Collection[str], weighted: bool = False) -> UserFormula:
        """A parameter that is not `given` is compiled in as its default."""
        fixed = {name: value for name, value in self._defaults.items() if name not in given}
        if lacking := [name for name, value in fixed.items() if value is None]:
            raise TypeError(f"this metric needs the parameter {lacking[0]!r}")
        term, finish = (with_constants(tape, fixed) for tape in (self._term, self._finish))  # type: ignore[arg-type]
        numbers, lists = (
            tuple(name for name in self._defaults if name in given and (name in self._lists) == wanted)
            for wanted in (False, True)
        )
        return UserFormula(
            term_tape=term, how=self._combine, finish_tape=finish, weighted=weighted, numbers=numbers, lists=lists
        )

    def _learned(self, X: Any, params: dict[str, Any], weights: Array) -> tuple[Any, dict[str, Any]]:
        lists = [name for name in ("w", *self._lists) if not isinstance(params.get(name), numbers.Real)]
        return self, by_position(params, names_of(X), dict.fromkeys(lists, 1))

    def _bind(self, setting: Setting, w: Any = None, **given: Any) -> Measure:
        formula = self._formula(given, w is not None)
        if stray := [name for name in formula.numbers if not isinstance(given[name], numbers.Real)]:
            raise TypeError(
                f"{stray[0]} must be one number, as it is not listed in per_column; got {given[stray[0]]!r}"
            )
        weights = np.empty(0) if w is None else setting.weights(w)
        lists = (
            np.full(setting.columns, given[name])
            if isinstance(given[name], numbers.Real)
            else setting.by_column(given[name], name)
            for name in formula.lists
        )
        scalars = [setting.columns if w is None else weights.sum(), *(given[name] for name in formula.numbers)]
        marking = Marked(infinite=setting.purpose is Purpose.RANK) if formula.extras else None
        prepare = Preparer(marking, setting.columns, setting.dtype) if marking else None
        parameters = np.concatenate([scalars, weights, *lists])
        return Tiled(formula, setting.dtype, setting.columns + formula.extras, parameters, prepare)

    def __call__(self, u: Any, v: Any, /, *arguments: Any, **params: Any) -> float:
        if len(arguments) > len(self._defaults):
            raise TypeError(f"after the two records, this metric takes only {list(self._defaults)}")
        params = dict(**dict(zip(self._defaults, arguments, strict=False)), **params)
        sides = [single_record(record, name, by_label=True, as_cells=True) for record, name in ((u, "u"), (v, "v"))]
        if any(side is None for side in sides):
            raise ValueError("a metric is called on two single records; for tables, use cdist or paired")
        records, others, measure = bind(sides, ("u", "v"), self, params, Purpose.PAIRED)
        fill_paired(records, others, measure, out := np.empty(1, measure.dtype))
        return float(out[0])

    def _inline(self, count: int) -> Inline:
        """For a call with so many parameters, in order."""
        names = tuple(self._defaults)[:count]
        formula, parameters = self._formula(names), functools.partial(_inline_parameters, names, self._lists)
        return Inline(formula, Marked(infinite=False) if formula.extras else None, names, parameters)

    def __repr__(self) -> str:
        return f"elementwise_metric(<{len(self._term)} steps>, combine={self._combine!r})"


_callables: weakref.WeakKeyDictionary[ElementwiseMetric, Any] = weakref.WeakKeyDictionary()


@typeof_impl.register(ElementwiseMetric)
def _as_seen_by_numba(metric: ElementwiseMetric, context: Any) -> Any:
    if metric not in _callables:
        _callables[metric] = dispatcher_for(copy.copy(metric)._inline, repr(metric.__getstate__()))
    return typeof_impl(_callables[metric], context)


def _further_arguments(function: Any, inputs: int) -> dict[str, float | None]:
    """With their defaults. One whose default is not a number stays as it is, and so does any of a NumPy function."""
    function = getattr(function, "py_func", function)
    if not inspect.isfunction(function):
        return {}
    further = list(inspect.signature(function).parameters.values())[inputs:]
    return {
        each.name: float(each.default) if isinstance(each.default, numbers.Real) else None
        for each in further
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
        and (each.default is each.empty or (isinstance(each.default, numbers.Real) and each.name not in _TAKEN))
    }


def _recorded(function: Any, inputs: int, name: str) -> tuple[Tape, dict[str, float | None]]:
    further = _further_arguments(function, inputs)
    with contextlib.suppress(TypeError):
        return record(function, inputs, name, list(further)), further
    # A default may be needed as a plain number, as the length of a loop is.
    further = {each: default for each, default in further.items() if default is None}
    return record(function, inputs, name, list(further)), further


def elementwise_metric(
    term: Callable[..., Any],
    *,
    combine: Literal["sum", "mean", "max", "min"] = "sum",
    finish: Callable[..., Any] | None = None,
    per_column: Sequence[str] = (),
) -> ElementwiseMetric:
    """A metric from a line of arithmetic, which runs on the vector engine in every function.

    The distance is ``finish(combine of term(x[k], y[k]) over the columns k)``, where x is a record of the first
    table. The functions are read once, now, so later changes to their variables have no effect.

    Parameters
    ----------
    term : callable (x, y, ...) -> number
        Operators, comparisons, ``abs``, ``round``, ``min``, ``max``, ``if``, and the NumPy or ``math`` functions listed
        in :doc:`/extending`. It need not be symmetric. Further arguments are the metric's parameters: any function
        takes them by name, and a new value compiles nothing.
    combine : {"sum", "mean", "max", "min"}
        With a sum or a mean, the metric also takes column weights `w`.
    finish : callable (total, ...) -> number, optional
        In the same arithmetic. It may take parameters too.
    per_column : sequence of str
        The parameters of `term` that have a value for each column. One number then stands for all.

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
    tape, in_term = _recorded(term, 2, "term")
    last, in_finish = _recorded(finish, 1, "finish") if finish else (_AS_IT_IS, {})
    lists = (per_column,) if isinstance(per_column, str) else tuple(per_column)
    if stray := [name for name in lists if name not in in_term or name in in_finish]:
        raise ValueError(f"per_column must list parameters of term alone; {stray[0]!r} is not one")
    if taken := _TAKEN & {*in_term, *in_finish}:
        raise ValueError(f"the functions have an argument {min(taken)!r} of their own; give the parameter another name")
    # A name that has two different defaults keeps each as a constant.
    twice = [
        name for name in in_term if in_finish.get(name) is not None and in_term[name] not in (None, in_finish[name])
    ]
    tape, last = (
        with_constants(own, {name: values[name] or 0 for name in twice})
        for own, values in ((tape, in_term), (last, in_finish))
    )
    defaults = in_term | {name: value for name, value in in_finish.items() if in_term.get(name) is None}
    return ElementwiseMetric(
        tape, combine, last, {name: defaults[name] for name in defaults if name not in twice}, lists
    )
