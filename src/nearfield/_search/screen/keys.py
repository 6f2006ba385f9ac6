"""A certain lower bound on the squared distance between two rounded rows, from the products of their digits."""

from dataclasses import dataclass
from typing import Any

from llvmlite import ir

from nearfield._codegen.symbolic import INT32, Value, call_llvm, constant
from nearfield._engine.formula import Formula, Given
from nearfield._runtime.tuning import BYTE_PRODUCTS, REGISTER_BYTES
from nearfield._search.screen.rounding import BIAS, EXTRAS, SQUARES, STEP, UNSIGNED

_LANES = REGISTER_BYTES // 4


def _add_byte_products(total: Value, x: Value, y: Value) -> Value:
    words, size = total.node.type, REGISTER_BYTES * 8
    if BYTE_PRODUCTS == "vnni":
        return Value(call_llvm(f"x86.avx512.vpdpbusd.{size}", words, total.node, x.bits.node, y.bits.node))
    both = x.recast(ir.IntType(8)).node, y.recast(ir.IntType(8)).node
    if BYTE_PRODUCTS == "sdot":
        return Value(call_llvm("aarch64.neon.sdot.v4i32.v16i8", words, total.node, *both))
    names = ("avx512.pmaddubs.w.512", "avx512.pmaddw.d.512") if size == 512 else ("avx2.pmadd.ub.sw", "avx2.pmadd.wd")
    pairs = Value(call_llvm(f"x86.{names[0]}", ir.VectorType(ir.IntType(16), 2 * _LANES), *both))
    return total + Value(call_llvm(f"x86.{names[1]}", words, pairs.node, pairs.like(1).node))


def add_products(bits: int, total: Value, x: Value, y: Value) -> Value:
    """In each lane, the total plus the products of the digits of two words."""
    assert total.count
    if total.count > _LANES:
        halves = [[*range(at, at + total.count // 2)] for at in (0, total.count // 2)]
        low, high = (add_products(bits, *(each.shuffled(half) for each in (total, x, y))) for half in halves)
        return low.shuffled([*range(total.count)], high)
    if bits == 8:
        return _add_byte_products(total, x, y)
    # LLVM makes one instruction of this where the CPU has one.
    products = x.recast(ir.IntType(bits)).to(INT32) * y.recast(ir.IntType(bits)).to(INT32)
    return total + (products.shuffled([*range(0, 2 * _LANES, 2)]) + products.shuffled([*range(1, 2 * _LANES, 2)]))


class _Products(Value):
    """A term that is made only as it is added to a total, as the instruction does both."""

    def __init__(self, x: Value, y: Value) -> None:
        super().__init__(constant(0, INT32, x.count).node)
        self.words = x, y


@dataclass(frozen=True, kw_only=True)
class RoundedKey(Formula):
    """At most the squared distance between two rounded rows, and less by at most 2 KEY_ERROR (|x|^2 + |y|^2)."""

    bits: int
    of_dots: bool = False
    """Then it is the negative dot product instead."""
    extras = EXTRAS

    def term(self, x: Value, y: Value, given: Given) -> Any:
        return _Products(x, y)

    def combine(self, total: Value, term: Value) -> Any:
        return add_products(self.bits, total, *term.words) if isinstance(term, _Products) else total + term

    def finish(self, total: Value, given: Given) -> Any:
        x, y = given.x, given.y
        product = ((total - y[BIAS].bits if UNSIGNED[self.bits] else total).real * y[STEP]).rounded
        return -x[STEP] * product if self.of_dots else (y[SQUARES] + product * (-2 * x[STEP]).rounded) + x[SQUARES]
