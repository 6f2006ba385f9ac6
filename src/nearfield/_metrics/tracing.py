"""Recording a user's arithmetic as a tape of NumPy operations.

A tape is plain data: it pickles, it names its compiled code, and it is not affected by later changes to the
variables that the function read.
"""

import math
import numbers
from collections.abc import Callable, Sequence
from types import BuiltinFunctionType, CellType, FunctionType, SimpleNamespace
from typing import Any, NoReturn

import numpy as np
from numba.extending import is_jitted

from nearfield._codegen.symbolic import Value

Step = tuple[Any, ...]
"""("input", position), ("constant", its hex), ("parameter", its name), or a NumPy function's name and its steps."""
Tape = tuple[Step, ...]

_MOST_PATHS = 64
_KNOWN = {function.__name__: function for function in Value.NUMPY}
_LOGICAL = {"logical_and", "logical_or", "logical_xor", "logical_not"}
_TESTS = {"less", "less_equal", "greater", "greater_equal", "equal", "not_equal", "isnan", "isfinite", *_LOGICAL}


class _Recorder:
    def __init__(self) -> None:
        self.steps: dict[Step, int] = {}
        self.answers: list[bool] = []
        self.asked: list[Traced] = []

    def add(self, *step: Any) -> "Traced":
        return Traced(self, self.steps.setdefault(step, len(self.steps)))

    def apply(self, function: Any, *operands: Any) -> "Traced":
        name = function.__name__
        if function not in Value.NUMPY:
            shown = f"np.{name}" if getattr(np, name, None) is function else f"this {name}, which is not np.{name},"
            raise TypeError(f"{shown} is not supported; these are: {', '.join(sorted(_KNOWN))}")
        if len(operands) != (count := 3 if function is np.where else function.nin):
            raise TypeError(f"np.{name} takes {count} numbers here; got {len(operands)}")
        return self.add(name, *(self.traced(operand).at for operand in operands))

    def traced(self, operand: Any) -> "Traced":
        if isinstance(operand, Traced):
            return operand
        if not isinstance(operand, numbers.Real | np.bool_):
            raise TypeError(f"it must compute with single numbers, not a {type(operand).__name__}")
        return self.add("constant", float(operand).hex())

    def is_truth(self, at: int) -> bool:
        """Whether a step is sure to be true or false."""
        tape = tuple(self.steps)
        name, *operands = tape[at]
        if name == "where":
            return all(map(self.is_truth, operands[1:]))
        return name in _TESTS or constant_of(tape, at) in (0, 1)


def _operator(function: Any, reflected: bool = False) -> Callable[..., Any]:
    return lambda self, *other: self.recorder.apply(function, *((*other, self) if reflected else (self, *other)))


def _bitwise(logical: Any) -> Callable[..., Any]:
    """On whole numbers these operators work bit by bit. Only on truth values are they the `logical` functions."""

    def apply(self: "Traced", *other: Any) -> "Traced":
        if not all(self.recorder.is_truth(self.recorder.traced(each).at) for each in (self, *other)):
            raise TypeError("&, |, ^ and ~ combine comparisons, not numbers")
        return self.recorder.apply(logical, self, *other)

    return apply


class Traced:
    def __init__(self, recorder: _Recorder, at: int) -> None:
        self.recorder, self.at = recorder, at

    __add__, __radd__ = _operator(np.add), _operator(np.add, True)
    __sub__, __rsub__ = _operator(np.subtract), _operator(np.subtract, True)
    __mul__, __rmul__ = _operator(np.multiply), _operator(np.multiply, True)
    __truediv__, __rtruediv__ = _operator(np.divide), _operator(np.divide, True)
    __pow__, __rpow__ = _operator(np.power), _operator(np.power, True)
    __mod__, __rmod__ = _operator(np.remainder), _operator(np.remainder, True)
    __neg__, __pos__, __abs__ = map(_operator, (np.negative, np.positive, np.absolute))
    __lt__, __le__, __gt__, __ge__ = map(_operator, (np.less, np.less_equal, np.greater, np.greater_equal))
    __eq__, __ne__ = map(_operator, (np.equal, np.not_equal))
    __and__, __or__, __xor__, __invert__ = map(
        _bitwise, (np.logical_and, np.logical_or, np.logical_xor, np.logical_not)
    )

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any) -> "Traced":
        if method != "__call__":
            raise TypeError(f"{ufunc.__name__}.{method} is not supported")
        return self.recorder.apply(ufunc, *operands)

    def __array_function__(self, function: Any, types: Any, operands: Any, keywords: Any) -> "Traced":
        if function in (np.round, np.around):
            return round(*operands, *keywords.values())
        if function is np.clip:
            return _clip(*operands, **keywords)
        return self.recorder.apply(function, *operands, **keywords)

    def __round__(self, digits: int | None = None) -> "Traced":
        if digits:
            raise TypeError("round takes no number of digits here")
        return self.recorder.apply(np.rint, self)

    def __bool__(self) -> bool:
        """`if`, `min` and `max`: `record` runs the function again for each answer."""
        asked, answers = self.recorder.asked, self.recorder.answers
        asked.append(self)
        if len(asked) > _MOST_PATHS:
            raise TypeError("it loops on its arguments' values")
        return answers[len(asked) - 1] if len(asked) <= len(answers) else False

    def __float__(self) -> NoReturn:
        raise TypeError("it converts an argument to a plain number; use NumPy's functions, such as np.sqrt")


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for limit, choose in ((a_min, np.maximum), (min, np.maximum), (a_max, np.minimum), (max, np.minimum)):
        a = a if limit is None else choose(a, limit)
    return a


def _log(x: Any, base: Any = None) -> Any:
    return np.log(x) if base is None else np.log2(x) / np.log2(base)


def _ieee_remainder(x: Any, y: Any) -> Any:
    """x less the nearest multiple of y, and the even multiple in a tie. It is exact. (np.remainder is Python's %.)"""
    period = abs(y)
    within_two = abs(x) % (2 * period)
    is_even = within_two < period
    above = np.where(is_even, within_two, within_two - period)
    below = above - period
    rest = np.where(np.where(is_even, above <= -below, above < -below), above, below)
    return np.where(x < 0, -rest, rest)


_AS_IN_NUMPY = "sqrt", "exp", "log2", "log10", "log1p", "sin", "cos", "floor", "ceil", "fabs", "isnan", "isfinite"
_FROM_MATH: dict[Any, Any] = {math.log: _log, math.pow: np.power, math.remainder: _ieee_remainder} | {
    getattr(math, name): getattr(np, name) for name in _AS_IN_NUMPY
}


def _traceable(function: Callable[..., Any]) -> Callable[..., Any]:
    """One of `math`'s functions that also takes stand-ins. Plain numbers still go to the function itself."""

    def call(*operands: Any) -> Any:
        if stand_ins := [each for each in operands if isinstance(each, Traced)]:
            return _FROM_MATH[function](*map(stand_ins[0].recorder.traced, operands))
        return function(*operands)

    return call


def _with_numpy_for_math(value: Any, depth: int = 4) -> Any:
    """`value` with `math.sqrt` and the like, which insist on plain floats, swapped for NumPy's in all it calls."""
    value = getattr(value, "py_func", value) if is_jitted(value) else value
    if value is math:
        return SimpleNamespace(**{name: _with_numpy_for_math(each) for name, each in vars(math).items()})
    if isinstance(value, BuiltinFunctionType):
        return _traceable(value) if value in _FROM_MATH else value
    if not (isinstance(value, FunctionType) and depth):
        return value
    used = {name: value.__globals__[name] for name in value.__code__.co_names if name in value.__globals__}
    names = value.__globals__ | {name: _with_numpy_for_math(each, depth - 1) for name, each in used.items()}
    cells = tuple(CellType(_with_numpy_for_math(cell.cell_contents, depth - 1)) for cell in value.__closure__ or ())
    copy = FunctionType(value.__code__, names, None, value.__defaults__, cells)
    copy.__kwdefaults__ = value.__kwdefaults__
    return copy


def record(function: Callable[..., Any], inputs: int, name: str, parameters: Sequence[str] = ()) -> Tape:
    """The tape of `function`, whose `parameters` are passed by name. Its last step is the result."""
    recorder, function, paths = _Recorder(), _with_numpy_for_math(function), iter(range(_MOST_PATHS))
    arguments = [recorder.add("input", at) for at in range(inputs)]
    named = {each: recorder.add("parameter", each) for each in parameters}

    def explore(answers: list[bool]) -> Traced:
        recorder.answers, recorder.asked = answers, []
        result = recorder.traced(function(*arguments, **named))
        if len(recorder.asked) > len(answers):
            condition = recorder.asked[len(answers)]
            return recorder.apply(np.where, condition, explore([*answers, True]), explore([*answers, False]))
        if next(paths, None) is None:
            raise TypeError(f"it has more than {_MOST_PATHS} branches")
        return result

    try:
        result = explore([])
    except (TypeError, AttributeError) as error:
        raise TypeError(
            f"{name} must be plain arithmetic on {inputs} number{'s' * (inputs > 1)}, but {error}"
        ) from error
    return tuple(recorder.steps)[: result.at + 1]


def with_constants(tape: Tape, values: dict[str, float]) -> Tape:
    """With these numbers in place of some parameters."""
    return tuple(
        ("constant", float(values[step[1]]).hex()) if step[0] == "parameter" and step[1] in values else step
        for step in tape
    )


def replay(tape: Tape, parameter: Callable[[str], Value], *inputs: Value) -> Value:
    """Only the last product may be fused into a sum, so a symmetric term stays exactly symmetric."""
    values: list[Any] = []

    def symbolic(value: Any) -> Value:
        return value if isinstance(value, Value) else inputs[0].like(value)

    for name, *operands in tape:
        if name == "parameter":
            values.append(parameter(operands[0]).spread(inputs[0].count))
        elif name in ("input", "constant"):
            values.append(inputs[operands[0]] if name == "input" else float.fromhex(operands[0]))
        else:
            first, *rest = (values[at].rounded if isinstance(values[at], Value) else values[at] for at in operands)
            values.append(_KNOWN[name](symbolic(first), *rest))
    return symbolic(values[-1]).real


def keeps_bad_cells(tape: Tape, inputs: int) -> bool:
    """Whether the result is sure not to be finite when any input is not."""
    passing = {
        "add",
        "subtract",
        "multiply",
        "negative",
        "positive",
        "absolute",
        "fabs",
        "square",
        "sqrt",
        "log",
        "log1p",
    }
    reached: list[set[int]] = []
    for name, *operands in tape:
        if name == "input":
            reached.append({operands[0]})
        elif name in passing:
            reached.append(set().union(*(reached[at] for at in operands)))
        elif name == "divide" or (name == "power" and (constant_of(tape, operands[1]) or 0) > 0):
            reached.append(reached[operands[0]])
        else:
            reached.append(set())
    return len(reached[-1]) == inputs


def constant_of(tape: Tape, at: int) -> float | None:
    return float.fromhex(tape[at][1]) if tape[at][0] == "constant" else None


def cost_of(tape: Tape) -> float:
    """Relative to a squared difference."""
    costs = {
        "input": 0,
        "constant": 0,
        "parameter": 0,
        "divide": 8,
        "remainder": 64,
        "sqrt": 16,
        "exp": 12,
        "sin": 12,
        "cos": 12,
    }

    def cost(name: str, *operands: Any) -> float:
        if name == "power":
            exponent = constant_of(tape, operands[1])
            return 1 if exponent is not None and exponent > 0 and exponent % 1 == 0 else 24
        return 16 if name.startswith("log") and name not in _LOGICAL else costs.get(name, 0.5)

    return max(1, sum(cost(*step) for step in tape))
