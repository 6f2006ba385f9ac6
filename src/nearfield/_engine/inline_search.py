"""One record's two nearest centres, for users' own compiled code."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import TypingError, from_dtype, types

from nearfield._codegen.control import on_stack
from nearfield._codegen.staging import data, row_at, staged, step
from nearfield._engine.formula import Formula
from nearfield._engine.inline import Inline, real_of
from nearfield._engine.pairs import emit_pairs
from nearfield._runtime.compiler import Native, for_users

_BATCH = 64


@for_users
def all_finite(x: Native, centers: Native, missing_allowed: bool) -> bool:
    is_bad = False
    for at in range(len(x)):
        is_bad |= np.isinf(x[at]) | (np.isnan(x[at]) & (not missing_allowed))
    for cell in centers.flat:
        is_bad |= np.isinf(cell) | (np.isnan(cell) & (not missing_allowed))
    return not is_bad


@for_users
def _admit(kept: Native, index: int, value: Native) -> Native:
    first, least, second, runner_up, suspect = kept
    suspect |= not np.isfinite(value)
    if value < least or (first < 0 and value == value):
        return index, value, first, least, suspect
    if value < runner_up or (second < 0 and value == value):
        return first, least, index, value, suspect
    return first, least, second, runner_up, suspect


def two_nearest(x: Any, centers: Any, inline: Inline | None) -> Callable[..., Native]:
    """`search(x, centers, distance)`, which gives two (index or -1, distance), and whether the cells need a check.

    If `distance` is known to be `inline`, and that and the layout allow, the centres go through it side by side.
    """
    if not (isinstance(centers, types.Array) and centers.ndim == 2):
        raise TypingError(f"centers must be a 2-D array; got {centers}")
    real = real_of(x, centers.copy(ndim=1))
    are_plain = isinstance(x, types.Array) and x.dtype == centers.dtype == from_dtype(real) and centers.layout == "C"
    return _side_by_side(inline.formula, real) if are_plain and inline and not inline.preparation else _one_by_one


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
    hides_infinity = formula.skips_missing

    def search(x: Native, centers: Native, distance: Native) -> Native:
        if x.strides[0] != x.itemsize:
            return _one_by_one(x, centers, distance)
        results, kept = stack_room(data(x)), (-1, real.type(np.inf), -1, real.type(np.inf), hides_infinity)
        for first in range(0, len(centers), _BATCH):
            count, others = min(_BATCH, len(centers) - first), row_at(centers, first)
            measure(data(x), 0, others, step(centers), count, len(x), data(x), results)
            for at in range(count):
                kept = _admit(kept, first + at, results[at])
        return kept

    return for_users(search)
