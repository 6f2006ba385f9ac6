"""A certain lower bound on the squared distance between two rounded rows, from the products of their digits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from llvmlite import ir

from nearfield._codegen.control import Cell, loop
from nearfield._codegen.symbolic import INT32, Value, bit_width, call_llvm, constant, lesser
from nearfield._engine.folding import Evaluation, Read
from nearfield._engine.formula import Formula, Given
from nearfield._engine.tile import tile_routine
from nearfield._runtime.tuning import BYTE_PRODUCTS, REGISTER_BYTES
from nearfield._search.screen.rounding import BIAS, EXTRAS, HAS_RUNS, RUN_WORDS, SQUARES, STEP, UNSIGNED, WORD

_LANES, _HALF = REGISTER_BYTES // 4, ir.IntType(16)


def _in_registers(operation: Callable[..., Value], *operands: Value) -> Value:
    """An instruction on vectors of any number of registers."""
    if (count := operands[0].count or 0) * bit_width(operands[0].element) == 8 * REGISTER_BYTES:
        return operation(*operands)
    halves = ([each.shuffled([*range(at, at + count // 2)]) for each in operands] for at in (0, count // 2))
    low, high = (_in_registers(operation, *half) for half in halves)
    return low.shuffled([*range(2 * (low.count or 0))], high)


def _add_byte_products(total: Value, x: Value, y: Value) -> Value:
    words, size = total.node.type, REGISTER_BYTES * 8
    if BYTE_PRODUCTS == "vnni":
        return Value(call_llvm(f"x86.avx512.vpdpbusd.{size}", words, total.node, x.bits.node, y.bits.node))
    both = x.recast(ir.IntType(8)).node, y.recast(ir.IntType(8)).node
    return Value(call_llvm("aarch64.neon.sdot.v4i32.v16i8", words, total.node, *both))


def _paired_byte_products(x: Value, y: Value) -> Value:
    """In each half of a word, the sum of two products of bytes."""
    name = "x86.avx512.pmaddubs.w.512" if REGISTER_BYTES == 64 else "x86.avx2.pmadd.ub.sw"
    both = x.recast(ir.IntType(8)).node, y.recast(ir.IntType(8)).node
    return Value(call_llvm(name, ir.VectorType(_HALF, 2 * _LANES), *both))


def _add_half_products(total: Value, x: Value, y: Value) -> Value:
    """LLVM makes one instruction of this where the CPU has one."""
    products = x.recast(_HALF).to(INT32) * y.recast(_HALF).to(INT32)
    return total + (products.shuffled([*range(0, 2 * _LANES, 2)]) + products.shuffled([*range(1, 2 * _LANES, 2)]))


def _sums_of_halves(halves: Value) -> Value:
    name = "x86.avx512.pmaddw.d.512" if REGISTER_BYTES == 64 else "x86.avx2.pmadd.wd"
    return Value(call_llvm(name, ir.VectorType(INT32, _LANES), halves.node, halves.like(1).node))


def add_products(bits: int, total: Value, x: Value, y: Value) -> Value:
    """In each lane, the total plus the products of the digits of two words."""
    return _in_registers(_add_byte_products if bits == 8 else _add_half_products, total, x, y)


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
        is_biased = UNSIGNED[self.bits] and not HAS_RUNS[self.bits]
        product = ((total - y[BIAS].bits if is_biased else total).real * y[STEP]).rounded
        return -x[STEP] * product if self.of_dots else (y[SQUARES] + product * (-2 * x[STEP]).rounded) + x[SQUARES]


class _InRuns(Evaluation):
    """Sums in 16 bits take half the instructions. One may wrap round on the way, but ends each run in range."""

    def fold(
        self, term: Any, combine: Any, pairs: Sequence[tuple[Read, Read]], count: int | None, ahead: Any = None
    ) -> list[list[Value]]:
        totals = [Cell(constant(0, INT32, count)) for _ in pairs]
        words = self.columns - (self.columns + RUN_WORDS) // (RUN_WORDS + 1)
        with loop(0, self.columns - words) as run:
            sums = [Cell(y(words + run).recast(_HALF)) for _, y in pairs]
            with loop(run * RUN_WORDS, lesser((run + 1) * RUN_WORDS, words)) as at:
                for own, (x, y) in zip(sums, pairs, strict=True):
                    own.value = own.value + _in_registers(_paired_byte_products, x(at), y(at))
            for total, own in zip(totals, sums, strict=True):
                total.value = total.value + _in_registers(_sums_of_halves, own.value)
        return [[total.value] for total in totals]


def key_routine(bits: int, of_dots: bool) -> int:
    """The address of the tile of keys, with the others in the lanes."""
    return tile_routine(RoundedKey(bits=bits, of_dots=of_dots), WORD, True, _InRuns if HAS_RUNS[bits] else Evaluation)
