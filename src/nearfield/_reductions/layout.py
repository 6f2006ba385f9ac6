"""Lay out the features of a block of distance profiles, a row at a time so that the output is written once."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from nearfield._codegen.control import Pointer, along_row, fold_row, when
from nearfield._codegen.staging import advance, data, row_at, staged, step
from nearfield._codegen.symbolic import Value, constant, lane_numbers, lesser, where
from nearfield._runtime.compiler import Kernel, Native, array_type, kernel

FEATURES = "label", "nearest", "second", "gap", "distances", "membership", "boundary"
PER_CENTER = "label", "distances", "membership"


def _emit(
    profile: Pointer, weights: Pointer, count: Value, found: Any, places: Pointer, walls: Any, out: Pointer
) -> None:
    lanes, (label, nearest, second), (reach, factor) = profile.register_lanes, found, walls
    dropped = places[len(FEATURES)]

    def per_center(target: Pointer, first: Any, cells: Any) -> None:
        along_row(count - first, lanes, lambda at, valid: (target + at).store(cells(at + first, valid), valid))

    def boundary() -> Value:
        """min over k of (d_k^2 - d_1^2) / (2 |c_k - c_1|). `reach` is 1 / (2 |c_k - c_1|), or NaN for no wall."""

        def to_wall(at: Value, valid: Value | None) -> Any:
            distance = (profile + at).load(lanes, valid)
            # A squared distance needs only its factor; a plain one is squared so that nothing overflows.
            return (distance - nearest) * (
                where(factor == 0, distance + nearest, factor) * (reach + at).load(lanes, valid)
            )

        least = fold_row(
            count, constant(math.inf, profile.element, lanes), lambda least, each: lesser(each, least), to_wall
        )
        return where(least < math.inf, least, 0)

    writers: tuple[Callable[[Any], Any], ...] = (
        lambda target: per_center(target, dropped, lambda at, valid: lane_numbers(lanes) == label - at),
        lambda target: target.store(nearest),
        lambda target: target.store(second),
        lambda target: target.store(second - nearest),
        lambda target: per_center(target, 0, lambda at, valid: (profile + at).load(lanes, valid)),
        lambda target: per_center(target, dropped, lambda at, valid: (weights + at).load(lanes, valid)),
        lambda target: target.store(boundary()),
    )
    for at, write in enumerate(writers):
        with when(places[at] >= 0):
            write(out + places[at])


_lay_out_row = staged(_emit, types.none)


def _lay_out(
    profiles: Native,
    weights: Native,
    index: Native,
    distance: Native,
    places: Native,
    reach: Native,
    factor: float,
    out: Native,
) -> None:
    for i in range(len(out)):
        profile, own_weights = row_at(profiles, i), row_at(weights, i)
        found, walls = (
            (index[0, i], distance[0, i], distance[1, i]),
            (advance(data(reach), index[0, i] * step(reach)), factor),
        )
        _lay_out_row(profile, own_weights, profiles.shape[1], found, data(places), walls, row_at(out, i))


@functools.cache
def layout_kernel(dtype: np.dtype[Any]) -> Kernel:
    """`kernel(profiles, weights, index, distance, places, reach, factor, out)`.

    `places` has each feature's first column or -1, and then how many label and membership columns to drop.
    `factor` times a distance is a squared length; it is 0 if the distance is the length itself.
    """
    reals, index = array_type(dtype), np.dtype(np.intp)
    arguments = reals, reals, array_type(index), reals, array_type(index, 1), reals, types.float64
    return kernel(_lay_out, (*arguments, array_type(dtype, writable=True)))
