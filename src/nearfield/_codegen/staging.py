"""The bridge from symbolic code to Numba: `staged` functions.

A staged function runs at compile time on symbolic values, and its instructions land in the kernel that
calls it. Kernels get their loops from Numba and their vector arithmetic from staged functions.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from nearfield._codegen import symbolic
from nearfield._codegen.control import Pointer, first_set_bit
from nearfield._codegen.symbolic import BOOL, FLOATS, INT64, Value, builder
from nearfield._runtime.compiler import Native, helper


def _llvm_type(kind: Any) -> Any:
    if isinstance(kind, types.CPointer):
        return _llvm_type(kind.dtype).as_pointer()
    if isinstance(kind, types.BaseTuple):
        return ir.LiteralStructType([_llvm_type(each) for each in kind])
    if isinstance(kind, types.Boolean):
        return BOOL
    return FLOATS[kind.bitwidth] if isinstance(kind, types.Float) else ir.IntType(kind.bitwidth)


def _numba_type(result: Any) -> Any:
    if result is None:
        return types.none
    if isinstance(result, int):
        return types.intp
    if isinstance(result, tuple | list):
        return types.Tuple([_numba_type(each) for each in result])
    width = symbolic.bit_width(result.element)
    name = "boolean" if width == 1 else f"{'int' if isinstance(result.element, ir.IntType) else 'float'}{width}"
    if isinstance(result, Pointer):
        return types.CPointer(getattr(types, name))
    return getattr(types, name)


def _symbol(kind: Any, node: Any) -> Any:
    if isinstance(kind, types.BaseTuple):
        return [_symbol(each, builder().extract_value(node, at)) for at, each in enumerate(kind)]
    return Pointer(node, _llvm_type(kind.dtype)) if isinstance(kind, types.CPointer) else Value(node)


def _node(context: Any, kind: Any, result: Any) -> Any:
    if result is None:
        return context.get_dummy_value()
    if isinstance(result, tuple | list):
        nodes = [_node(context, *each) for each in zip(kind, result, strict=True)]
        return context.make_tuple(builder(), kind, nodes)
    return INT64(result) if isinstance(result, int) else result.node


def _working_real(kinds: Any) -> Any:
    elements = (getattr(kind, "dtype", kind) for kind in kinds)
    return _llvm_type(next((each for each in elements if isinstance(each, types.Float)), types.float64))


def _rehearse(function: Callable[..., Any], kinds: Any) -> Any:
    with symbolic.rehearsing(_working_real(kinds)):
        return _numba_type(function(*(_symbol(kind, _llvm_type(kind)(ir.Undefined)) for kind in kinds)))


def staged(function: Callable[..., Any], returns: Any = None) -> Callable[..., Native]:
    """Let kernels call a function of symbolic values. Naming the Numba type it `returns` saves a rehearsal."""

    def typer(typing: Any, *kinds: Any) -> Any:
        result = returns or _rehearse(function, kinds)

        def emit(context: Any, target: Any, signature: Any, nodes: Any) -> Any:
            with symbolic.emitting(target, _working_real(kinds)):
                return _node(context, result, function(*_symbol(signature.args[0], nodes[0])))

        return result(types.StarArgTuple.from_types(kinds)), emit

    callable_from_kernels = intrinsic(typer)
    callable_from_kernels.staged_from = function  # which names the code of a kernel that closes over it
    return callable_from_kernels


@staged
def advance(start: Pointer, offset: Value) -> Pointer:
    return start + offset


@staged
def panel_lanes(like: Pointer) -> int:
    return like.panel_lanes


@staged
def register_lanes(like: Pointer) -> int:
    return like.register_lanes


@staged
def highest_bit(word: Value) -> Value:
    return 63 - Value(builder().ctlz(word.node, BOOL(1)))


lowest_bit = staged(first_set_bit)


@intrinsic
def data(typing: Any, array: Any) -> Any:
    """A pointer to an array's first element."""

    def emit(context: Any, target: Any, signature: Any, nodes: Any) -> Any:
        return context.make_array(array)(context, target, nodes[0]).data

    return types.CPointer(array.dtype)(array), emit


@helper
def step(array: Native, axis: int = 0) -> Native:
    """An array's stride in elements. Arrays are aligned, so the shift is exact."""
    return array.strides[axis] >> lowest_bit(np.intp(array.itemsize))


@helper
def row_at(array: Native, row: Native) -> Native:
    """A pointer to a row's first element."""
    return advance(data(array), row * step(array))


@intrinsic
def call(typing: Any, address: Any, *arguments: Any) -> Any:
    """Call the compiled code at `address`, which returns an integer or nothing. Integers go as intp, the rest as is."""
    kinds = [types.intp if isinstance(kind, types.Integer | types.Boolean) else kind for kind in arguments]

    def emit(context: Any, target: Any, signature: Any, nodes: Any) -> Any:
        prototype = context.call_conv.get_function_type(types.intp, kinds)
        values = [
            context.cast(target, target.extract_value(nodes[1], at), arguments[at], kind)
            for at, kind in enumerate(kinds)
        ]
        function = target.inttoptr(nodes[0], prototype.as_pointer())
        return context.call_conv.call_function(target, function, types.intp, kinds, values)[1]

    return types.intp(types.intp, types.StarArgTuple.from_types(arguments)), emit
