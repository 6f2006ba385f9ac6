"""Each function and operator that an elementwise metric accepts, against Python's or NumPy's own."""

import itertools
import math
import operator
import pickle

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from samples import each_dtype, tolerance

import nearfield as nf
from nearfield._codegen.staging import data, staged
from nearfield._codegen.symbolic import Value
from nearfield._metrics import tracing
from nearfield._runtime.compiler import array_type, kernel

SIZES = [0, 0.25, 0.5, 1, 1.5, 2, 2.5, 3, 7, 10, 0.1, math.inf]
NUMBERS = [*map(float, SIZES), *(-float(size) for size in SIZES), math.nan]
PAIRS = list(itertools.product(NUMBERS, repeat=2))


def of_first(function):
    return lambda x, y: function(x)


def of_both(function):
    return lambda x, y: function(x, y)


def to_the(exponent):
    return lambda x, y: x**exponent


OPERATORS = "add", "sub", "mul", "truediv", "mod", "pow", "lt", "le", "gt", "ge", "eq", "ne"
TWO_IN_MATH = math.log, math.pow, math.remainder
UFUNCS = [function for function in Value.NUMPY if function is not np.where]

IN_PYTHON = {
    **{name: of_both(getattr(operator, name)) for name in OPERATORS},
    **{each.__name__: of_first(each) for each in (operator.neg, operator.pos, operator.not_, abs)},
    **{each.__name__: of_both(each) for each in (min, max)},
    **{f"math.{each.__name__}(x, y)": of_both(each) for each in TWO_IN_MATH},
    **{f"math.{each.__name__}(x)": of_first(each) for each in tracing._FROM_MATH if each not in TWO_IN_MATH[1:]},
    **{f"x ** {exponent}": to_the(exponent) for exponent in (0, 1, 2, 3, -1, -2, 0.5, -0.5, 1.5, 1.3, math.inf)},
    "reflected": lambda x, y: (1 - x) + 3 / y + 5 % x + 2**y,
    "a constant base": lambda x, y: math.log(x, 10) * math.log(3, y),
    "a constant dividend": lambda x, y: math.remainder(5, y),
    "plain numbers": lambda x, y: x * math.pow(2, -1) + math.log(8, 2) + len(range(math.ceil(2.5))),
    "and, or": lambda x, y: (x and y) - 2 * (x or y),
    "bitwise": lambda x, y: ((x > 0) & (y > 0)) + 2 * ((x > 0) | (y > 0)) + 4 * ((x > 0) ^ True),
    "truths as numbers": lambda x, y: (x > 0) + (y > 0) - (x > y) * (x > 1) + ((x > 0) > (y > 0)) + abs(-(x < 0)),
    "the sign of a truth": lambda x, y: np.sign(+(x > y)),
}
IN_NUMPY = {
    **{each.__name__: (of_first if each.nin == 1 else of_both)(each) for each in UFUNCS},
    "where": lambda x, y: np.where(x, y, 2),
    "clip": lambda x, y: np.clip(x, y, 2),
    "invert": lambda x, y: ~(x > y),
    "x ** -1": to_the(-1),
    "x ** -1.5": to_the(-1.5),
}


def evaluated(terms, dtype):
    """Each term of each pair. One kernel replays all the tapes, as a metric for each would take a minute to compile."""
    tapes = [tracing.record(term, 2, name) for name, term in terms.items()]

    @staged
    def replay_all(pair, out):
        for at, tape in enumerate(tapes):
            (out + at).store(tracing.replay(tape, {}.get, pair[0], pair[1]))

    def each_pair(pairs, out):
        for row in range(len(pairs)):
            replay_all(data(pairs[row]), data(out[row]))

    pairs, out = np.array(PAIRS, dtype), np.empty((len(PAIRS), len(tapes)), dtype)
    kernel(each_pair, (array_type(dtype), array_type(dtype, writable=True)))(pairs, out)
    return pairs, dict(zip(terms, out.T, strict=True))


def in_python(term, x, y):
    """None where Python has no real answer."""
    try:
        result = term(x, y)
    except (ArithmeticError, ValueError):
        return None
    return None if isinstance(result, complex) else float(result)


@each_dtype
def test_pythons_functions(dtype):
    pairs, found = evaluated(IN_PYTHON, dtype)
    for name, term in IN_PYTHON.items():
        expected = np.array([in_python(term, x, y) for x, y in pairs.tolist()])
        answered = np.not_equal(expected, None)
        assert answered.sum() > 100
        exact = name in ("mod", "math.remainder(x, y)", "a constant dividend")
        limit = 0 if exact else tolerance(dtype)
        assert_allclose(found[name][answered], expected[answered].astype(dtype), rtol=limit, err_msg=name)


@each_dtype
def test_numpys_functions(dtype):
    pairs, found = evaluated(IN_NUMPY, dtype)
    for name, term in IN_NUMPY.items():
        with np.errstate(all="ignore"):
            expected = term(*pairs.T).astype(dtype)
        assert_allclose(found[name], expected, rtol=tolerance(dtype), err_msg=name)
        if name not in ("minimum", "maximum", "clip"):  # which of 0 and -0 they choose depends on the CPU
            assert_array_equal(np.signbit(found[name][expected == 0]), np.signbit(expected[expected == 0]), name)


def test_the_shorter_way_round_a_circle():
    metric = pickle.loads(pickle.dumps(nf.elementwise_metric(lambda x, y: abs(math.remainder(x - y, 360)))))
    assert nf.cdist([[10]], [[20], [350], [190], [-720]], metric).tolist() == [[10, 20, 180, 10]]
