"""Memory and control flow for code that is emitted from symbolic values."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir

from nearfield._codegen import cgutils
from nearfield._codegen.symbolic import (
    BOOL,
    INT32,
    INT64,
    Operand,
    Value,
    across_lanes,
    any_lane,
    bit_width,
    builder,
    call_llvm,
    constant,
    greater,
    integer,
    lane_numbers,
    lesser,
    shaped,
    type_suffix,
    where,
)
from nearfield._runtime.tuning import HAS_MASKS, PANEL_BYTES, REGISTER_BYTES


class Pointer:
    """An address, counted in elements."""

    def __init__(self, node: Any, element: Any) -> None:
        self.node, self.element = node, element
        self.itemsize = bit_width(element) // 8
        self.register_lanes = REGISTER_BYTES // self.itemsize
        self.panel_lanes = PANEL_BYTES // self.itemsize

    def __add__(self, offset: Value | int) -> Pointer:
        return Pointer(builder().gep(self.node, [integer(offset).node]), self.element)

    def __getitem__(self, offset: Value | int) -> Value:
        return (self + offset).load(None)

    def _to(self, kind: Any) -> Any:
        return builder().bitcast(self.node, kind.as_pointer())

    def recast(self, element: Any) -> Pointer:
        """The same address, counted in other elements."""
        return Pointer(self._to(element), element)

    def load(self, count: int | None, valid: Value | None = None, fill: Operand = 0) -> Value:
        """A vector of `count` elements. Only the first `valid` are read; the rest hold `fill`."""
        kind = shaped(self.element, count)
        if valid is None or count is None:
            return Value(builder().load(self._to(kind), align=self.itemsize))
        mask = _first_lanes(count, valid)
        name = f"masked.load.{type_suffix(kind)}.p0"
        loaded = Value(call_llvm(name, kind, self._to(kind), INT32(self.itemsize), mask.node, kind(None)))
        return where(mask, loaded, fill)

    def load_or(self, offset: Value, wanted: Value, otherwise: float) -> Value:
        """The element at `offset`, which is not touched unless `wanted`."""
        result = Cell(constant(otherwise, self.element))
        with when(wanted):
            result.value = self[offset]
        return result.value

    def store(self, value: Value, valid: Value | None = None) -> None:
        """Write `value`, or only its first `valid` lanes."""
        node = value.to(self.element).node
        if valid is None or value.count is None:
            if value.count and isinstance(node, ir.SelectInstr) and Value(node).is_float and not HAS_MASKS:
                # LLVM would turn a choice between new and stored lanes into a masked store.
                node = call_llvm(f"arithmetic.fence.{type_suffix(node.type)}", node.type, node)
            builder().store(node, self._to(node.type), align=self.itemsize)
        elif not HAS_MASKS:
            self._store_by_halves(Value(node), valid)
        else:
            mask = _first_lanes(value.count, valid)
            name = f"masked.store.{type_suffix(node.type)}.p0"
            call_llvm(name, ir.VoidType(), node, self._to(node.type), INT32(self.itemsize), mask.node)

    def _store_by_halves(self, value: Value, valid: Value) -> None:
        """A store for each bit of `valid`. That is usually the same each time, so the branches are predicted."""
        assert value.count
        with builder().if_else((valid >= value.count).node) as (whole, part):
            with whole:
                self.store(value)
            with part:
                valid, start = greater(valid, 0), self
                while value.count and (half := value.count // 2):
                    low, high = (value.shuffled([*range(at, at + half)]) for at in (0, half))
                    with when(valid & half != 0):
                        start.store(low)
                    value, start = where(valid & half != 0, high, low), start + (valid & half)

    def prefetch(self, level: int = 1) -> None:
        """Start fetching this address, which need not be valid, into that level of cache."""
        call_llvm("prefetch.p0", ir.VoidType(), self._to(ir.IntType(8)), INT32(0), INT32(4 - level), INT32(1))


def at_address(address: Value, element: Any) -> Pointer:
    return Pointer(builder().inttoptr(address.node, element.as_pointer()), element)


def _first_lanes(count: int, valid: Value) -> Value:
    return lane_numbers(count) < lesser(valid, count).to(INT32)


def on_stack(element: Any, count: int) -> Pointer:
    """Room for `count` elements, for as long as the kernel runs."""
    room = cgutils.alloca_once(builder(), element, size=count)
    room.align = REGISTER_BYTES
    return Pointer(room, element)


class Cell:
    """A variable that keeps its value across branches and loop turns. LLVM holds it in a register."""

    def __init__(self, initial: Value | int) -> None:
        node = integer(initial).node
        self._slot = cgutils.alloca_once(builder(), node.type)
        builder().store(node, self._slot)

    @property
    def value(self) -> Value:
        return Value(builder().load(self._slot))

    @value.setter
    def value(self, new: Value) -> None:
        builder().store(new.node, self._slot)


@contextlib.contextmanager
def when(condition: Value, likely: bool | None = None) -> Iterator[None]:
    with builder().if_then(condition.node, likely):
        yield


@contextlib.contextmanager
def loop_while(condition: Callable[[], Value]) -> Iterator[None]:
    """A loop that LLVM leaves rolled: tiles are unrolled enough, and more only slows compilation."""
    emit = builder()
    test, body, end = (emit.append_basic_block(name) for name in ("test", "body", "end"))
    emit.branch(test)
    emit.position_at_end(test)
    emit.cbranch(condition().node, body, end)
    emit.position_at_end(body)
    yield
    hint = emit.module.add_metadata(["llvm.loop.unroll.disable"])
    identity = ir.MDValue(emit.module, [], name=str(len(emit.module.metadata)))
    identity.operands = (identity, hint)  # LLVM wants a loop's metadata to start with itself
    emit.branch(test).set_metadata("llvm.loop", identity)
    emit.position_at_end(end)


@contextlib.contextmanager
def loop(start: Value | int, stop: Value | int, step: Value | int = 1) -> Iterator[Value]:
    at = Cell(integer(start).to(INT64))
    with loop_while(lambda: at.value < stop):
        yield at.value
        at.value = at.value + step


def unpredictably(choice: Value) -> Value:
    """Keep LLVM from turning a `where` into a branch."""
    choice.node.set_metadata("unpredictable", builder().module.add_metadata([]))
    return choice


def first_set_bit(word: Value) -> Value:
    return Value(builder().cttz(word.node, BOOL(1)))


@contextlib.contextmanager
def each_set_bit(word: Value) -> Iterator[Value]:
    """A loop over the positions of the set bits, from the lowest."""
    left = Cell(word)
    with loop_while(lambda: left.value != 0):
        yield first_set_bit(left.value)
        left.value = left.value & (left.value - 1)


def only_where(mask: Value, compute: Callable[[], Value], otherwise: Value) -> Value:
    """`where(mask, compute(), otherwise)`, skipping `compute` unless some lane needs it."""
    result = Cell(otherwise)
    with when(any_lane(mask), likely=False):
        result.value = where(mask, compute(), otherwise)
    return result.value


def along_row(width: Value, lanes: int, visit: Callable[[Value, Value | None], None]) -> None:
    """`visit(at, valid)` each vector of a row. `valid` is None but for a last, partial one."""
    at = Cell(0)
    with loop_while(lambda: at.value + lanes <= width):
        visit(at.value, None)
        at.value = at.value + lanes
    with when(at.value < width):
        visit(at.value, width - at.value)


def fold_row(
    width: Value, start: Value, combine: Callable[[Value, Value], Value], term: Callable[[Value, Value | None], Value]
) -> Value:
    """`term(at, valid)` of each vector of a row, combined into a scalar. `start` fills the spare lanes."""
    assert start.count
    total = Cell(start)

    def visit(at: Value, valid: Value | None) -> None:
        value = term(at, valid)
        value = value if valid is None else where(_first_lanes(start.count or 1, valid), value, start)
        total.value = combine(total.value, value)

    along_row(width, start.count, visit)
    return across_lanes(combine, total.value)
