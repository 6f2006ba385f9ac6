"""NumPy's functions on symbolic values, with logarithms, powers and sines that stay in vector registers.

LLVM would call the C library once per lane for those.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nearfield._codegen.control import only_where
from nearfield._codegen.symbolic import BOOL, Operand, Value, aligned, builder, greater, intrinsic, lesser, where

_LARGEST_MULTIPLIED_POWER = 64


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """sum(c[i] * x**i). The two terms that set the rounding go by Horner's rule, and the rest by Estrin's,
    whose shorter chains keep the pipelines full."""
    parts: list[Any] = list(coefficients[2:])
    power = x
    while len(parts) > 1:
        pairs = [(power * high + low) for low, high in zip(parts[::2], parts[1::2], strict=False)]
        parts, power = pairs + parts[2 * len(pairs) :], (power * power).rounded
    return (x * parts[0] + coefficients[1]) * x + coefficients[0]


def _log2_parts(x: Value, normal: bool = False) -> tuple[Value, Value]:
    """log2 of a positive, finite x as (whole, rest), with |rest| <= 1/2."""
    limits = x.limits
    subnormal = x < (-math.inf if normal else float(limits.smallest_normal))
    x = where(subnormal, x * 2.0**limits.nmant, x)
    exponent = (x.bits - x.like(math.sqrt(0.5)).bits) >> limits.nmant
    mantissa = (x.bits - (exponent << limits.nmant)).as_float
    whole = exponent.to(x.element)
    # ln m = 2 atanh(s) = 2 (s + s^3/3 + s^5/5 + ...), and |s| < 0.172 for m in [sqrt(1/2), sqrt(2)).
    s = (mantissa - 1) / (mantissa + 1)
    series = [2 / math.log(2) / (2 * i + 1) for i in range(10 if limits.bits == 64 else 5)]
    return where(subnormal, whole - limits.nmant, whole), (s * polynomial(s * s, series)).rounded


def _exp2_of(scale: Value, whole: Value, rest: Operand) -> Value:
    """2 ** (scale * (whole + rest)). The parts stay apart, so a large exponent costs no digits."""
    limits = whole.limits
    reach = limits.maxexp * 2 - 8
    estimate = (scale * (whole + rest)).rounded
    shifter = 1.5 * 2.0**limits.nmant  # adding it rounds to an integer, which the low bits then hold
    shifted = lesser(reach, greater(-reach, estimate)) + shifter
    fraction = (scale * whole - (shifted - shifter)) + scale * rest
    fraction = lesser(1, greater(-1, fraction))
    series = [math.log(2) ** i / math.factorial(i) for i in range(14 if limits.bits == 64 else 8)]
    # Two factors, so that results overflow and underflow as a product does.
    power = shifted.bits - whole.like(shifter).bits
    halves = [((part + (limits.maxexp - 1)) << limits.nmant).as_float for part in (power >> 1, power - (power >> 1))]
    return (polynomial(fraction, series) * halves[0] * halves[1]).rounded


def is_finite(x: Value) -> Value:
    return abs(x) < math.inf


def positive_log2(x: Value) -> Value:
    """For a normal, positive and finite x."""
    whole, rest = _log2_parts(x, normal=True)
    return whole + rest


def log2(x: Value) -> Value:
    x = x.real
    whole, rest = _log2_parts(x)
    return where((x > 0) & (x < math.inf), whole + rest, where(x == 0, -math.inf, where(x > 0, x, math.nan)))


def log1p(x: Value) -> Value:
    # The ratio x / (u - 1) undoes the rounding of u (Goldberg, 1991, theorem 4).
    u = x.real.rounded + 1
    return where((u == 1) | (u == math.inf), x, np.log(u) * (x / (u - 1)))


def exp(x: Value) -> Value:
    x = lesser(1000, greater(-1000, x.real))
    return _exp2_of(x.like(1 / math.log(2)), x, 0)


def _reduced(x: Value, turns: Value) -> Value:
    """x - turns * pi, with pi in two parts so that the digits of a small remainder survive."""
    high = float(np.float32(math.pi)) if x.limits.bits == 64 else 3.140625
    return (x - turns * high) - turns * (math.pi - high + math.sin(math.pi))


def _sine_near_zero(x: Value) -> Value:
    """For |x| <= pi / 2."""
    series = [(-1) ** i / math.factorial(2 * i + 1) for i in range(11 if x.limits.bits == 64 else 7)]
    return (x * polynomial((x * x).rounded, series)).rounded


def sin_squared(x: Value) -> Value:
    return _sine_near_zero(_reduced(x, intrinsic("rint", (x * (1 / math.pi)).rounded))) ** 2


def _sine(x: Value, quarter_turns: int) -> Value:
    turns = intrinsic("rint", x.real * (1 / math.pi) + quarter_turns / 2)
    size = _sine_near_zero(_reduced(x.real, turns - quarter_turns / 2))
    near = where(np.floor(turns / 2) * 2 == turns, size, -size)
    is_far = abs(x) > (1e6 if x.real.limits.bits == 64 else 100)  # beyond what two parts of pi can reduce
    return only_where(is_far, lambda: intrinsic("cos" if quarter_turns else "sin", x.real), near)


def arcsin(x: Value) -> Value:
    """For x in [0, 1]. Above 1/2 it is pi/2 - 2 arcsin(sqrt((1 - x) / 2)), so the series converges fast."""
    is_high = x > 0.5
    small = where(is_high, intrinsic("sqrt", (1 - x) * 0.5), x)
    series = [math.comb(2 * i, i) / 4**i / (2 * i + 1) for i in range(24 if x.limits.bits == 64 else 10)]
    angle = (small * polynomial((small * small).rounded, series)).rounded
    return where(is_high, math.pi / 2 - 2 * angle, angle)


def positive_power(size: Value, exponent: Value) -> Value:
    """size ** exponent, for size >= 0 or NaN, and a finite exponent > 0."""
    return where((size > 0) & (size < math.inf), _exp2_of(exponent, *_log2_parts(size)), size)


def power_of_ratio(small: Value, large: Value, exponent: Value) -> Value:
    """(small / large) ** exponent, for 0 < small <= large, also where the ratio itself would underflow."""
    (small_whole, small_rest), (large_whole, large_rest) = _log2_parts(small), _log2_parts(large)
    result = _exp2_of(exponent, small_whole - large_whole, small_rest - large_rest)
    return where(large < math.inf, result, 0)


def power(base: Operand, exponent: Operand) -> Value:
    if isinstance(base, Value) and not isinstance(exponent, Value):
        base = base.real
        if 0 < abs(exponent) <= _LARGEST_MULTIPLIED_POWER and 2 * exponent == int(2 * exponent):
            if exponent % 1:  # a power of -0 or -inf is that of its size, which a square root is not
                base = where((base == 0) | (base == -math.inf), abs(base), base)
            result = _multiplied_power(base, abs(exponent))
            return result if exponent > 0 else 1 / result
    base, exponent = (each.real for each in aligned(base, exponent))
    size = positive_power(abs(base), abs(exponent))
    limit = where(abs(base) < 1, 0.0, abs(base) * abs(exponent))  # for an infinite exponent
    size = where(is_finite(exponent), size, where(exponent == exponent, where(abs(base) == 1, 1.0, limit), exponent))
    size = where(exponent < 0, 1 / size, size)
    is_whole = np.floor(exponent) == exponent
    is_odd = is_whole & (np.floor(exponent / 2) * 2 != exponent)
    result = where(is_odd, intrinsic("copysign", size, base), size)
    result = where(~is_whole & (base < 0) & is_finite(base), math.nan, result)
    return where((exponent == 0) | (base == 1), 1, result)


def _multiplied_power(base: Value, exponent: float) -> Value:
    if exponent == 0.5:
        return intrinsic("sqrt", base)
    if exponent == 1:
        return base
    if exponent % 2:
        last = exponent % 1 or 1
        return _multiplied_power(base, exponent - last) * _multiplied_power(base, last)
    half = _multiplied_power(base, exponent / 2)
    return half * half


def _truth(x: Any) -> Any:
    return -int(bool(x)) if not isinstance(x, Value) else x if x.element == BOOL else x != 0


def _keeping_nan(choose: Any, a: Operand, b: Operand) -> Value:
    a, b = (each.real for each in aligned(a, b))
    return where(a != a, a, choose(a, b))


def _remainder(a: Operand, b: Operand) -> Value:
    """Exact, and so through the C library. As in Python, it takes the sign of `b`."""
    a, b = (each.real for each in aligned(a, b))
    rest = Value(builder().frem(a.node, b.node))
    return intrinsic("copysign", where((rest != 0) & ((rest < 0) ^ (b < 0)), rest + b, rest), b)


Value.NUMPY.update(
    {
        np.absolute: abs,
        np.fabs: abs,
        np.negative: lambda x: -x.real,
        np.square: lambda x: x * x,
        np.sqrt: lambda x: intrinsic("sqrt", x.real),
        np.floor: lambda x: intrinsic("floor", x.real),
        np.rint: lambda x: intrinsic("rint", x.real),
        np.ceil: lambda x: intrinsic("ceil", x.real),
        np.sign: lambda x: where(x.real > 0, 1.0, where(x.real < 0, -1.0, abs(x))),
        np.minimum: lambda a, b: _keeping_nan(lesser, a, b),
        np.maximum: lambda a, b: _keeping_nan(greater, a, b),
        np.where: where,
        np.isnan: lambda x: x != x,
        np.isfinite: is_finite,
        np.log2: log2,
        np.log: lambda x: log2(x) * math.log(2),
        np.log10: lambda x: log2(x) * math.log10(2),
        np.log1p: log1p,
        np.exp: exp,
        np.sin: lambda x: where(x == 0, x, _sine(x, 0)),  # -0 keeps its sign
        np.cos: lambda x: _sine(x, 1),
        np.remainder: _remainder,
        np.positive: lambda x: x,
        np.logical_not: lambda x: ~_truth(x),
        np.logical_and: lambda a, b: _truth(a) & _truth(b),
        np.logical_or: lambda a, b: _truth(a) | _truth(b),
        np.logical_xor: lambda a, b: _truth(a) ^ _truth(b),
        np.power: power,
    }
)
# A NumPy scalar on the left of an operator arrives as one of these.
for _ufunc, _method in {
    np.add: "add", np.subtract: "sub", np.multiply: "mul", np.divide: "truediv",
    np.less: "lt", np.less_equal: "le", np.greater: "gt", np.greater_equal: "ge",
    np.equal: "eq", np.not_equal: "ne",
}.items():  # fmt: skip
    Value.NUMPY[_ufunc] = lambda a, b, method=_method: getattr(Value, f"__{method}__")(
        *(each.real for each in aligned(a, b))
    )
