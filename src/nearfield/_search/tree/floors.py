"""A record's floor for a box: the least distance that any row in the box can have from it.

It is the formula's own value at the box's nearest point, and rounding is monotonic, so no row can measure less. A
formula's extras are read at their greatest in the box.
"""

import functools
import math
from typing import Any

import numpy as np
from numba import types

from nearfield._codegen.control import Pointer
from nearfield._codegen.staging import staged
from nearfield._codegen.symbolic import FLOATS, INT64, Value, across_lanes, any_lane, greater, lesser, where
from nearfield._engine.folding import Evaluation, Read
from nearfield._engine.formula import Formula
from nearfield._runtime.compiler import Native, pointer_type, routine

_SLACK = 1 - 1e-4  # for a power or a root that is not quite monotonic


def _floor(evaluation: Evaluation, record: Read, box: Read, lanes: int) -> Value:
    """Infinite just for an empty box. A box is the least and then the greatest of each folded column and extra."""
    formula, edges = evaluation.formula, evaluation.columns + evaluation.formula.extras

    def nearest_point(at: Value) -> Value:
        return lesser(greater(record(at), box(at)), box(edges + at))

    (totals,) = evaluation.fold(formula.term, formula.combine, [(record, nearest_point)], lanes)
    floor = evaluation.root(evaluation.key(totals, record, lambda at: box(2 * edges - (evaluation.width - at))))
    floor = where(evaluation.doubts(floor), 0, floor) if evaluation.trusted else floor
    floor = lesser(greater(floor * _SLACK, 0), float(floor.limits.max))
    return where(box(edges - edges) <= box(edges), floor, math.inf)


def _routine(emit: Any, dtype: np.dtype[Any]) -> int:
    def floors(records: Native, boxes: Native, width: int, parameters: Native, row: Native) -> Native:
        return emit(records, boxes, width, parameters, row)

    real = pointer_type(dtype)
    return routine(floors, (real, real, types.intp, real, real))


@functools.cache
def lane_floors_routine(formula: Formula, dtype: np.dtype[Any]) -> int:
    """For a panel of records and one box: -1 if it is beyond every lane's bound, and else its rank for a visit."""

    def emit(panel: Pointer, box: Pointer, width: Value, parameters: Pointer, bounds: Pointer) -> Value:
        size, evaluation = panel.panel_lanes, Evaluation(formula, parameters, width)
        floor = _floor(
            evaluation, lambda at: (panel + at * size).load(size), lambda at: box[at * size].spread(size), size
        )
        may_matter = floor <= lesser(float(floor.limits.max), bounds.load(size))
        least = across_lanes(lesser, where(may_matter, floor, math.inf))
        return where(any_lane(may_matter), least.to(FLOATS[32]).bits.to(INT64), -1)

    return _routine(staged(emit), dtype)


@functools.cache
def box_floors_routine(formula: Formula, dtype: np.dtype[Any]) -> int:
    """For one record and a panel of boxes: it writes their floors."""

    def emit(record: Pointer, boxes: Pointer, width: Value, parameters: Pointer, out: Pointer) -> int:
        size, evaluation = boxes.panel_lanes, Evaluation(formula, parameters, width)
        out.store(
            _floor(evaluation, lambda at: record[at].spread(size), lambda at: (boxes + at * size).load(size), size)
        )
        return 0

    return _routine(staged(emit), dtype)
