"""Formulas as functions that users' own compiled code can call.

A call becomes plain instructions in the caller: it holds no array, so Numba counts no references, and nothing goes by
address, so the caller can be cached.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir
from numba import TypingError, from_dtype, types
from numba.extending import intrinsic

from nearfield._codegen import cgutils, symbolic
from nearfield._codegen.control import Cell, Pointer, loop, on_stack, when
from nearfield._codegen.symbolic import FLOATS, INT64, Value, builder, constant, integer
from nearfield._engine.folding import Evaluation
from nearfield._engine.formula import Formula
from nearfield._engine.pairs import emit_pairs
from nearfield._engine.preparation import Preparation
from nearfield._runtime.compiler import REAL_TYPES, Native, for_users, implements, inlined_dispatcher, named
from nearfield._runtime.tuning import CHUNK_COLUMNS

_STACK_COLUMNS = 256
_BYTE = ir.IntType(8)
_UNEQUAL, _REFUSED, _NO_MEMORY = 1, 2, 3


class Row:
    """An array or a tuple of any real type, whose cells read as `real`."""

    def __init__(self, cells: Pointer, byte_step: Value, length: Value, stored: np.dtype[Any], real: Any) -> None:
        self.cells, self.byte_step, self.length, self.stored, self.real = cells, byte_step, length, stored, real

    def whole(self, at: Value | int) -> Value:
        """The cell as it is, but an integer in 64 bits."""
        cell = (self.cells.recast(_BYTE) + self.byte_step * at).recast(self.cells.element)[0]
        is_unsigned = self.stored.kind in "ub" and self.stored.itemsize < 8
        return cell if cell.is_float else Value(builder().zext(cell.node, INT64)) if is_unsigned else cell.to(INT64)

    def __getitem__(self, at: Value | int) -> Value:
        cell = self.whole(at)
        return Value(builder().uitofp(cell.node, self.real)) if self.stored == np.uint64 else cell.to(self.real)


@dataclass
class Computed:
    """A per-column parameter that is worked out as it is read."""

    read: Callable[[Value], Value]

    def __getitem__(self, at: Value) -> Value:
        return self.read(at)


@dataclass(frozen=True)
class Inline:
    """A metric as users' code calls it: with two rows, and then its `arguments`."""

    formula: Formula
    preparation: Preparation | None = None
    arguments: tuple[str, ...] = ()
    parameters: Callable[..., dict[str, Any]] = lambda columns: {"size": columns}
    """From the width and the arguments: a number for each of the formula's scalars, and a row for each other parameter.

    Under "refused", it may say that the arguments are wrong. A row among them must be as long as the two.
    """
    refusal: str = ""
    columns: int = 0
    """The only width that it takes, if there is one."""
    takes_bits: bool = False


def is_row(kind: Any) -> bool:
    if isinstance(kind, types.BaseTuple):
        return all(isinstance(each, REAL_TYPES) for each in kind)
    return isinstance(kind, types.Array) and kind.ndim == 1 and isinstance(kind.dtype, REAL_TYPES)


def real_of(*rows: Any) -> np.dtype[Any]:
    """The working dtype for rows of these Numba types."""
    if stray := [row for row in rows if not is_row(row)]:
        raise TypingError(f"nearfield.jit takes 1-D arrays or tuples of real numbers; got {stray[0]}")
    cells = [each for row in rows for each in (row if isinstance(row, types.BaseTuple) else [row.dtype])]
    return np.dtype(np.float32 if set(cells) == {types.float32} else np.float64)


def _argument(context: Any, kind: Any, node: Any, dtype: np.dtype[Any]) -> Row | Value:
    real = FLOATS[8 * dtype.itemsize]
    if isinstance(kind, types.Array):
        array, stored = context.make_array(kind)(context, builder(), node), np.dtype(kind.dtype.name)
        length, byte_step = (Value(builder().extract_value(each, 0)) for each in (array.shape, array.strides))
        cells = Pointer(array.data, context.get_data_type(kind.dtype))
        return Row(cells, byte_step if kind.layout == "A" else integer(stored.itemsize), length, stored, real)
    if not isinstance(kind, types.BaseTuple):
        return Value(context.cast(builder(), node, kind, from_dtype(dtype)))
    cells = on_stack(real, len(kind) or 1)
    for at, each in enumerate(kind):
        (cells + at).store(Value(context.cast(builder(), builder().extract_value(node, at), each, from_dtype(dtype))))
    return Row(cells, integer(dtype.itemsize), integer(len(kind)), dtype, real)


def _call_c(name: str, result: Any, argument: Any) -> Any:
    function = cgutils.get_or_insert_function(builder().module, ir.FunctionType(result, [argument.type]), name)
    return builder().call(function, [argument])


def _measured(inline: Inline, x: Any, y: Any, width: Value, given: dict[str, Any], in_place: Any) -> Value:
    """`in_place` is whether the rows are runs of working cells, which lets wide ones go a chunk to a lane."""
    formula, real = inline.formula, x.real if isinstance(x, Row) else x.element
    scalars = on_stack(real, len(formula.scalars) or 1)
    for at, name in enumerate(formula.scalars):
        (scalars + at).store(given[name] if isinstance(given[name], Value) else constant(given[name], real))
    evaluation = Evaluation(formula, scalars, width)
    evaluation.per_column = {name: given[name] for name in formula.per_column}
    if inline.takes_bits:
        return evaluation.result(lambda at: x.whole(at).as_float, lambda at: y.whole(at).as_float)
    if in_place is False or formula.per_column or inline.columns:
        return evaluation.result(x.__getitem__, y.__getitem__)
    result, is_wide = on_stack(real, 1), (width >= 2 * CHUNK_COLUMNS) & in_place
    x_cells, y_cells = (row.cells if isinstance(row, Row) else row for row in (x, y))
    with when(is_wide, likely=False):
        emit_pairs(formula, x_cells, integer(0), y_cells, integer(0), integer(1), width, scalars, result)
    with when(~is_wide):
        result.store(evaluation.result(x.__getitem__, y.__getitem__))
    return result[0]


def _prepared(inline: Inline, x: Row, y: Row, dtype: np.dtype[Any], given: dict[str, Any], status: Cell) -> Value:
    assert inline.preparation
    columns, real, result = x.length, x.real, Cell(constant(0, x.real))
    added = inline.preparation.width(2, dtype) - 2  # the preparations used here add a fixed number of columns
    width, room, is_long = columns + added, Cell(0), columns > _STACK_COLUMNS
    room.value = Value(builder().ptrtoint(on_stack(real, 3 * (_STACK_COLUMNS + added)).node, INT64))
    with when(is_long, likely=False):
        room.value = Value(
            builder().ptrtoint(_call_c("malloc", _BYTE.as_pointer(), (width * 3 * dtype.itemsize).node), INT64)
        )
    status.value = symbolic.where(room.value == 0, integer(_NO_MEMORY), status.value)
    with when(room.value != 0):
        out = Pointer(builder().inttoptr(room.value.node, real.as_pointer()), real)
        for at, row in enumerate((x, y)):
            cells = row.cells
            if row.stored != dtype or not isinstance(row.byte_step.node, ir.Constant):
                with loop(0, columns) as column:
                    ((cells := out + 2 * width) + column).store(row[column])
                cells = out + 2 * width
            if (
                is_refused := inline.preparation.emit(cells, columns, on_stack(FLOATS[64], 1), out + at * width)
            ) is not None:
                status.value = symbolic.where(is_refused, integer(_REFUSED), status.value)
        result.value = _measured(inline, out, out + width, width, given, width > 0)
        with when(is_long, likely=False):
            _call_c("free", ir.VoidType(), out.recast(_BYTE).node)
    return result.value


def _emit(inline: Inline, dtype: np.dtype[Any], x: Row, y: Row, *arguments: Any) -> tuple[Value, Value]:
    is_unequal = x.length != (inline.columns or y.length)
    for row in (y, *(each for each in arguments if isinstance(each, Row))):
        is_unequal = is_unequal | (row.length != x.length)
    status, result = Cell(is_unequal.to(INT64)), Cell(constant(0, x.real))
    with when(~is_unequal, likely=True):
        given = inline.parameters(x.length, *arguments)
        if "refused" in given:
            status.value = given["refused"].to(INT64) * _REFUSED
        if inline.preparation:
            result.value = _prepared(inline, x, y, dtype, given, status)
        else:
            is_run = (x.byte_step == dtype.itemsize) & (y.byte_step == dtype.itemsize)
            result.value = _measured(inline, x, y, x.length, given, x.stored == y.stored == dtype and is_run)
    return result.value, status.value


@functools.cache
def compiled_call(inline: Inline) -> Callable[..., Native]:
    """`distance(u, v, *arguments)`, for compiled code only."""

    @intrinsic
    def measure(typing: Any, u: Any, v: Any, arguments: Any) -> Any:
        dtype = real_of(u, v)
        if inline.takes_bits and not all(
            isinstance(row, types.Array) and row.dtype == u.dtype and row.dtype.name.startswith("u") for row in (u, v)
        ):
            raise TypingError("this metric takes two arrays of one unsigned integer type")
        if len(arguments) != len(inline.arguments) or not all(
            is_row(each) or isinstance(each, REAL_TYPES) for each in arguments
        ):
            raise TypingError(f"after the two rows, this metric takes the numbers {inline.arguments}")
        returned = types.Tuple([from_dtype(dtype), types.int64])

        def emit(context: Any, target: Any, signature: Any, nodes: Sequence[Any]) -> Any:
            with symbolic.emitting(target, FLOATS[8 * dtype.itemsize]):
                more = [target.extract_value(nodes[2], at) for at in range(len(arguments))]
                given = map(functools.partial(_argument, context, dtype=dtype), (u, v, *arguments), (*nodes[:2], *more))
                return context.make_tuple(target, returned, [each.node for each in _emit(inline, dtype, *given)])  # type: ignore[arg-type]

        return returned(u, v, arguments), emit

    measure.staged_from = list(vars(inline).values())  # which names the code
    unequal = f"the rows must have the length {inline.columns}" if inline.columns else "the rows must have one length"
    refusal = inline.refusal or (inline.preparation.refusal if inline.preparation else "")

    def checked(u: Native, v: Native, arguments: Native) -> Native:
        result, status = measure(u, v, arguments)
        if status == _UNEQUAL:
            raise ValueError(unequal)
        if status == _REFUSED:
            raise ValueError(refusal)
        if status == _NO_MEMORY:
            raise MemoryError("no memory is left for the prepared rows")
        return result

    return for_users(checked)


def dispatcher_for(inline_for: Callable[[int], Inline], identity: str) -> Any:
    """A compiled function of two rows and any number of arguments. `identity` says all that decides its code."""

    def distance(u: Any, v: Any, arguments: Any) -> Any: ...

    @implements(distance)
    def _(u: Any, v: Any, arguments: Any) -> Any:
        call = compiled_call(inline_for(len(arguments)))
        return named(lambda u, v, arguments: call(u, v, arguments), identity)

    return inlined_dispatcher(named(lambda u, v, *arguments: distance(u, v, arguments), identity))
