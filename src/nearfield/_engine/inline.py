"""Formulas as functions that users' own compiled code can call. Nothing here goes by address, so it caches."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import TypingError, from_dtype, types

from nearfield._codegen.control import Pointer, on_stack, when
from nearfield._codegen.staging import data, row_at, staged, step
from nearfield._codegen.symbolic import FLOATS, Value, integer
from nearfield._engine.folding import Evaluation
from nearfield._engine.formula import Formula
from nearfield._engine.pairs import emit_pairs
from nearfield._engine.preparation import Preparation
from nearfield._runtime.compiler import REAL_TYPES, Native, for_users, implements
from nearfield._runtime.tuning import CHUNK_COLUMNS

_STACK_COLUMNS = 256
_BATCH = 64


def real_of(*arrays: Any) -> np.dtype[Any]:
    """The working dtype for rows of these Numba types."""
    for array in arrays:
        if not (isinstance(array, types.Array) and array.ndim == 1 and isinstance(array.dtype, REAL_TYPES)):
            raise TypingError(f"nearfield.jit takes 1-D arrays of real numbers; got {array}")
    return np.dtype(np.float32 if all(array.dtype == types.float32 for array in arrays) else np.float64)


def _contiguous(row: Any, real: Any) -> Any: ...


@implements(_contiguous)
def _(row: Any, real: Any) -> Any:
    if row.dtype != real.dtype or not row.aligned:
        return lambda row, real: row.astype(real)
    return lambda row, real: row if row.strides[0] == row.itemsize else row.copy()


def _parameters(given: Any, like: Any) -> Any: ...


@implements(_parameters, inline="always")
def _(given: Any, like: Any) -> Any:
    return (
        (lambda given, like: data(given))
        if isinstance(given, types.Array)
        else lambda given, like: _stacked(like, given)
    )


@staged
def _stacked(like: Pointer, scalars: list[Value]) -> Pointer:
    room = on_stack(like.element, len(scalars))
    for at, scalar in enumerate(scalars):
        (room + at).store(scalar)
    return room


def _measured(formula: Formula, x: Pointer, y: Pointer, width: Value, parameters: Pointer) -> Value:
    result, is_wide = on_stack(x.element, 1), width >= 2 * CHUNK_COLUMNS
    with when(is_wide):
        emit_pairs(formula, x, integer(0), y, integer(0), integer(1), width, parameters, result)
    with when(~is_wide):
        result.store(Evaluation(formula, parameters, width).result(x.__getitem__, y.__getitem__))
    return result[0]


@functools.cache
def distance_of(formula: Formula, preparation: Preparation | None, real: np.dtype[Any]) -> Callable[..., Native]:
    """`distance(u, v, parameters)`, whose parameters are a tuple of floats, or an array of `real`."""
    # The preparations used here add a fixed number of columns.
    added = preparation.width(2, real) - 2 if preparation else 0

    def emit(x: Pointer, y: Pointer, columns: Value, parameters: Pointer, room: Pointer) -> Value:
        if not preparation:
            return _measured(formula, x, y, columns, parameters)
        width = columns + added
        for row, out in ((x, room), (y, room + width)):
            preparation.emit(row, columns, on_stack(FLOATS[64], 1), out)
        return _measured(formula, room, room + width, width, parameters)

    measure = staged(emit, types.float32 if real.itemsize == 4 else types.float64)
    stack_room = staged(lambda like: on_stack(like.element, 2 * (_STACK_COLUMNS + added) if preparation else 1))
    prepares = preparation is not None

    def distance(u: Native, v: Native, given: Native) -> Native:
        if len(u) != len(v):
            raise ValueError("the two rows must have the same length")
        x, y = _contiguous(u, real), _contiguous(v, real)
        heap = np.empty(2 * (len(u) + added), real) if prepares and len(u) > _STACK_COLUMNS else x
        room = data(heap) if len(u) > _STACK_COLUMNS else stack_room(data(x))
        result = measure(data(x), data(y), len(u), _parameters(given, data(x)), room)
        _keep((x, y, heap, given))
        return result

    return for_users(distance)


@for_users
def _keep(arrays: Native) -> None:
    """Numba frees an array after its last use, and a pointer into it is no use."""


@for_users
def all_finite(array: Native, missing_allowed: bool) -> bool:
    return not (np.isinf(array).any() or (not missing_allowed and np.isnan(array).any()))


@for_users
def _admit(kept: Native, index: int, value: Native) -> Native:
    first, least, second, runner_up, suspect = kept
    suspect |= not np.isfinite(value)
    if value < least or (first < 0 and value == value):
        return index, value, first, least, suspect
    if value < runner_up or (second < 0 and value == value):
        return first, least, index, value, suspect
    return first, least, second, runner_up, suspect


def two_nearest(x: Any, centers: Any, formula: Formula | None) -> Callable[..., Native]:
    """`search(x, centers, distance)`, which gives two (index or -1, distance), and whether the cells need a check.

    If `distance` is known to be `formula`, and the layout allows, the centres go through it side by side.
    """
    if not (isinstance(centers, types.Array) and centers.ndim == 2):
        raise TypingError(f"centers must be a 2-D array; got {centers}")
    real = real_of(x, centers.copy(ndim=1))
    if formula is None or centers.layout != "C" or centers.dtype != from_dtype(real):
        return _one_by_one
    return _side_by_side(formula, real)


@for_users
def _one_by_one(x: Native, centers: Native, distance: Native) -> Native:
    value = distance(x, centers[0])
    kept = _admit((-1, value, -1, value, True), 0, value)
    for index in range(1, len(centers)):
        kept = _admit(kept, index, distance(x, centers[index]))
    return kept


@functools.cache
def _side_by_side(formula: Formula, real: np.dtype[Any]) -> Callable[..., Native]:
    measure = staged(functools.partial(emit_pairs, formula), types.intp)
    stack_room = staged(lambda like: on_stack(like.element, _BATCH))

    def search(x: Native, centers: Native, distance: Native) -> Native:
        row = _contiguous(x, real)
        results, kept = stack_room(data(row)), (-1, real.type(np.inf), -1, real.type(np.inf), False)
        for first in range(0, len(centers), _BATCH):
            count, others = min(_BATCH, len(centers) - first), row_at(centers, first)
            measure(data(row), 0, others, step(centers), count, len(row), data(row), results)
            for at in range(count):
                kept = _admit(kept, first + at, results[at])
        _keep((row, centers))
        return kept

    return for_users(search)
