"""Symbolic numbers: arithmetic on a `Value` emits LLVM instructions.

A formula written in plain arithmetic and NumPy calls therefore compiles for scalars and for vectors of
any width, to the same operations in the same order. The vectors are LLVM's generic ones, which it maps
to whatever registers the CPU has.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, NoReturn, TypeAlias

import numpy as np
from llvmlite import ir

from nearfield._codegen import cgutils

FLOATS = {32: ir.FloatType(), 64: ir.DoubleType()}
BOOL, INT32, INT64 = ir.IntType(1), ir.IntType(32), ir.IntType(64)

Operand: TypeAlias = "Value | float"
Operator: TypeAlias = Callable[[Any, Any], Any]

_emitting: ContextVar[tuple[Any, Any]] = ContextVar("nearfield_builder")


@contextlib.contextmanager
def emitting(target: Any, real: Any) -> Iterator[None]:
    """Send instructions to the builder `target`. Masks and integers that meet a float become `real`."""
    token = _emitting.set((target, real))
    try:
        yield
    finally:
        _emitting.reset(token)


@contextlib.contextmanager
def rehearsing(real: Any) -> Iterator[Any]:
    """Send instructions to a function that is never compiled, to learn what a formula makes."""
    function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), []), "rehearsal")
    with emitting(ir.IRBuilder(function.append_basic_block()), real):
        yield function


def builder() -> Any:
    return _emitting.get()[0]


def working_real() -> Any:
    return _emitting.get()[1]


def bit_width(element: Any) -> int:
    return int(element.width) if isinstance(element, ir.IntType) else 32 if element == FLOATS[32] else 64


def shaped(element: Any, count: int | None) -> Any:
    return element if count is None else ir.VectorType(element, count)


def type_suffix(kind: Any) -> str:
    """How the name of an LLVM intrinsic spells a type."""
    if isinstance(kind, ir.VectorType):
        return f"v{kind.count}{type_suffix(kind.element)}"
    return f"{'i' if isinstance(kind, ir.IntType) else 'f'}{bit_width(kind)}"


def call_llvm(name: str, result: Any, *arguments: Any) -> Any:
    prototype = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder().module, prototype, f"llvm.{name}")
    return builder().call(function, arguments)


def _arithmetic(on_floats: str | None, on_integers: str | None, reflected: bool = False) -> Operator:
    def apply(self: Value, other: Operand) -> Value:
        a, b = aligned(other, self) if reflected else aligned(self, other)
        if on_floats and not a.is_float and (on_integers is None or a.element == BOOL):
            a, b = a.real, b.real
        instruction = on_floats if a.is_float else on_integers
        if instruction is None:
            raise TypeError("&, | and ^ combine comparisons, not numbers")
        if instruction in ("fadd", "fsub") and (b.factors or a.factors):
            return _fused(a, b, subtract=instruction == "fsub")
        return Value(getattr(builder(), instruction)(a.node, b.node), (a, b) if instruction == "fmul" else None)

    return apply


def _fused(a: Value, b: Value, subtract: bool) -> Value:
    if b.factors:
        left, right = b.factors
        return intrinsic("fmuladd", -left if subtract else left, right, a)
    assert a.factors
    return intrinsic("fmuladd", *a.factors, -b if subtract else b)


def _comparison(symbol: str) -> Operator:
    def apply(self: Value, other: Operand) -> Value:
        a, b = aligned(self, other)
        on_floats = builder().fcmp_unordered if symbol == "!=" else builder().fcmp_ordered
        return Value((on_floats if a.is_float else builder().icmp_signed)(symbol, a.node, b.node))

    return apply


class Value:
    """A float, an integer or a mask; a scalar, or a vector with one in each lane.

    A product remembers its factors, so that adding to it makes one fused multiply-add. Nothing else is
    ever reordered or contracted.
    """

    NUMPY: dict[Any, Callable[..., Any]] = {}  # noqa: RUF012

    def __init__(self, node: Any, factors: tuple[Value, Value] | None = None) -> None:
        self.node, self.factors = node, factors
        self.count: int | None = getattr(node.type, "count", None)
        self.element = node.type if self.count is None else node.type.element
        self.is_float = not isinstance(self.element, ir.IntType)

    __add__, __radd__ = _arithmetic("fadd", "add"), _arithmetic("fadd", "add", reflected=True)
    __sub__, __rsub__ = _arithmetic("fsub", "sub"), _arithmetic("fsub", "sub", reflected=True)
    __mul__, __rmul__ = _arithmetic("fmul", "mul"), _arithmetic("fmul", "mul", reflected=True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv", None), _arithmetic("fdiv", None, reflected=True)
    __and__, __or__, __xor__ = _arithmetic(None, "and_"), _arithmetic(None, "or_"), _arithmetic(None, "xor")
    __floordiv__ = _arithmetic(None, "udiv")  # of integers that are not negative
    __lshift__, __rshift__ = _arithmetic(None, "shl"), _arithmetic(None, "ashr")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    __eq__, __ne__ = _comparison("=="), _comparison("!=")

    def __neg__(self) -> Value:
        return Value(builder().fneg(self.node)) if self.is_float else 0 - self

    def __pos__(self) -> Value:
        return self

    def __invert__(self) -> Value:
        return self ^ -1

    def __abs__(self) -> Value:
        return intrinsic("fabs", self.real)

    def __pow__(self, exponent: Operand) -> Any:
        return self.NUMPY[np.power](self, exponent)

    def __rpow__(self, base: float) -> Any:
        return self.NUMPY[np.power](base, self)

    def __bool__(self) -> NoReturn:
        raise TypeError("symbolic code cannot branch in Python: use where() or when()")

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any) -> Any:
        return self.__array_function__(ufunc, (), operands, {})

    def __array_function__(self, function: Any, types: Any, operands: Any, keywords: Any) -> Any:
        return self.NUMPY[function](*operands, **keywords)

    def to(self, element: Any) -> Value:
        """The same numbers in another element type."""
        if element == self.element:
            return self
        wider = bit_width(element) > bit_width(self.element)
        if isinstance(element, ir.IntType):
            how = "fptosi" if self.is_float else "zext" if self.element == BOOL else "sext" if wider else "trunc"
        elif self.element == BOOL:
            return where(self, constant(1, element), constant(0, element))
        else:
            how = "sitofp" if not self.is_float else "fpext" if wider else "fptrunc"
        return Value(getattr(builder(), how)(self.node, shaped(element, self.count)))

    def spread(self, count: int | None) -> Value:
        """A scalar in each of `count` lanes; a vector as it is."""
        if count is None or self.count is not None:
            return self
        first = builder().insert_element(ir.VectorType(self.element, count)(ir.Undefined), self.node, INT32(0))
        return Value(builder().shuffle_vector(first, first, ir.VectorType(INT32, count)(None)))

    def like(self, number: float) -> Value:
        """A constant of this type."""
        return constant(number, self.element, self.count)

    def recast(self, element: Any) -> Value:
        """A vector's bits as lanes of another size."""
        count = (self.count or 1) * bit_width(self.element) // bit_width(element)
        return Value(builder().bitcast(self.node, ir.VectorType(element, count)))

    def lane(self, at: Value | int) -> Value:
        return Value(builder().extract_element(self.node, integer(at).node))

    def shuffled(self, order: list[int], other: Value | None = None) -> Value:
        """The lanes at `order`, counted on from this vector into `other`."""
        second = self if other is None else other
        return Value(builder().shuffle_vector(self.node, second.node, ir.VectorType(INT32, len(order))(order)))

    @property
    def real(self) -> Value:
        return self if self.is_float else self.to(working_real())

    @property
    def wide(self) -> Value:
        """In float64, if a float."""
        return self.to(FLOATS[64]) if self.is_float else self

    @property
    def rounded(self) -> Value:
        """A product that will not be fused into a later sum."""
        return Value(self.node)

    @property
    def bits(self) -> Value:
        """A float's bit pattern as an integer."""
        return Value(builder().bitcast(self.node, shaped(ir.IntType(bit_width(self.element)), self.count)))

    @property
    def as_float(self) -> Value:
        """The float with this bit pattern."""
        return Value(builder().bitcast(self.node, shaped(FLOATS[bit_width(self.element)], self.count)))

    @property
    def limits(self) -> Any:
        """NumPy's `finfo` of the element type."""
        return np.finfo(f"float{bit_width(self.element)}")


def constant(number: float, element: Any, count: int | None = None) -> Value:
    with np.errstate(over="ignore"):
        cast = (
            int(number)
            if isinstance(element, ir.IntType)
            else float(np.dtype(f"f{bit_width(element) // 8}").type(number))
        )
    return Value(shaped(element, count)(cast if count is None else [cast] * count))


def integer(number: Value | int) -> Value:
    return number if isinstance(number, Value) else constant(number, INT64)


def lane_numbers(count: int) -> Value:
    return Value(ir.VectorType(INT32, count)(list(range(count))))


def aligned(*operands: Operand) -> list[Value]:
    """The operands in one type. A float outranks an integer, and a vector's type outranks a scalar's."""
    values = [each for each in operands if isinstance(each, Value)]
    count = next((each.count for each in values if each.count), None)
    lead = max(values, key=lambda v: (v.is_float, v.element != BOOL, bool(v.count), bit_width(v.element)), default=None)
    has_fraction = any(isinstance(each, float | np.floating) for each in operands)
    has_number = any(not isinstance(each, Value) and each not in (0, -1) for each in operands)
    if lead is None or (not lead.is_float and (has_fraction or (lead.element == BOOL and has_number))):
        element = working_real()
    else:
        element = lead.element
    return [
        each.to(element).spread(count) if isinstance(each, Value) else constant(each, element, count)
        for each in operands
    ]


def intrinsic(name: str, *operands: Operand) -> Value:
    """An LLVM intrinsic whose operands and result share one type."""
    nodes = [each.node for each in aligned(*operands)]
    return Value(call_llvm(f"{name}.{type_suffix(nodes[0].type)}", nodes[0].type, *nodes))


def where(mask: Value, then: Operand, otherwise: Operand) -> Value:
    a, b = aligned(then, otherwise)
    count = mask.count or a.count
    mask = mask if mask.element == BOOL else mask != 0
    return Value(builder().select(mask.node, a.spread(count).node, b.spread(count).node))


def lesser(a: Operand, b: Operand) -> Value:
    """The minimum in one instruction: `b` if either is NaN."""
    a, b = aligned(a, b)
    return where(a < b, a, b)


def greater(a: Operand, b: Operand) -> Value:
    """The maximum in one instruction: `b` if either is NaN."""
    a, b = aligned(a, b)
    return where(a > b, a, b)


def greater_size(a: Value, b: Value) -> Value:
    """The maximum of two absolute values, keeping NaN: they sort as their bits do, with NaN on top."""
    return greater(a.bits, b.bits).as_float


def lane_bits(mask: Value) -> Value:
    """A mask as an integer, lane 0 in the lowest bit."""
    if mask.count is None:
        return mask.to(INT64)
    packed = builder().bitcast(mask.node, ir.IntType(mask.count))
    return Value(builder().zext(packed, INT64))


def any_lane(mask: Value) -> Value:
    return lane_bits(mask) != 0


def across_lanes(combine: Callable[[Value, Value], Value], vector: Value) -> Value:
    """All the lanes combined into a scalar, by halves."""
    while vector.count and vector.count > 1:
        half = vector.count // 2
        vector = combine(vector.shuffled([*range(half)]), vector.shuffled([*range(half, 2 * half)]))
    return vector.lane(0)
