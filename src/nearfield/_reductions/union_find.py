"""Union-find that threads can share. A group's root is its lowest member, so the outcome ignores the order."""

import functools

import numpy as np
from numpy.typing import NDArray

from nearfield._codegen.control import Cell, Pointer, loop_while, when
from nearfield._codegen.staging import data, staged
from nearfield._codegen.symbolic import Value, builder, greater, lesser
from nearfield._runtime.compiler import Kernel, Native, array_type, kernel


def _parent(parents: Pointer, member: Value) -> Value:
    return Value(builder().load_atomic((parents + member).node, "monotonic", parents.itemsize, typ=parents.element))


def emit_root(parents: Pointer, member: Value) -> Value:
    """Halves the path on the way. Only a root's link needs care, and this never changes one."""
    at, parent = Cell(member), Cell(_parent(parents, member))
    with loop_while(lambda: parent.value != at.value):
        above = _parent(parents, parent.value)
        with when(above != parent.value):
            builder().store_atomic(above.node, (parents + at.value).node, "monotonic", parents.itemsize)
        at.value, parent.value = above, _parent(parents, above)
    return at.value


def emit_join(parents: Pointer, first: Value, second: Value) -> Value:
    """Returns the common root."""
    a, b = Cell(emit_root(parents, first)), Cell(emit_root(parents, second))
    with loop_while(lambda: a.value != b.value):
        low, high = lesser(a.value, b.value), greater(a.value, b.value)
        builder().cmpxchg((parents + high).node, high.node, low.node, "monotonic")
        a.value, b.value = emit_root(parents, low), emit_root(parents, high)
    return a.value


root_of, join = staged(emit_root), staged(emit_join)


def _join_all(parents: Native, firsts: Native, seconds: Native, joined: Native) -> None:
    for at in range(len(firsts)):
        joined[at] = root_of(data(parents), firsts[at]) != root_of(data(parents), seconds[at])
        join(data(parents), firsts[at], seconds[at])
    for member in range(len(parents)):
        parents[member] = parents[parents[member]]


@functools.cache
def _join_kernel() -> Kernel:
    numbers = array_type(np.dtype(np.intp), 1, writable=True)
    return kernel(_join_all, (numbers, numbers, numbers, array_type(np.dtype(bool), 1, writable=True)))


def join_pairs(parents: NDArray[np.intp], firsts: NDArray[np.intp], seconds: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Join the pairs in order, and say which were apart until then. Every parent is a root afterwards."""
    joined = np.empty(len(firsts), bool)
    _join_kernel()(parents, firsts, seconds, joined)
    return joined


def group_numbers(parents: NDArray[np.intp]) -> NDArray[np.intp]:
    """Each member's group, numbered from 0 in the order in which the groups first appear."""
    join_pairs(parents, parents[:0], parents[:0])
    return (np.cumsum(parents == np.arange(len(parents))) - 1)[parents]
