"""Compiling the kernels of every route, which real jobs reach only when they are large."""

import numpy as np

from nearfield._engine.measure import Measure
from nearfield._engine.scan import scan_kernel
from nearfield._engine.sweep import sweep_kernel
from nearfield._engine.tiled import Tiled
from nearfield._reductions.mutual import mutual_reduction
from nearfield._reductions.nearest import empty_lists, merge_lists, nearest_reduction
from nearfield._reductions.radius import pairs_reduction
from nearfield._runtime import tuning
from nearfield._search.route import Converted
from nearfield._search.screen import route as screen
from nearfield._search.screen.measuring import screen_kernel
from nearfield._search.tree.choice import TreeChoice, has_floor
from nearfield._types import Table


def compile_routes(table: Table, measure: Measure) -> None:
    """For the searches by count and by radius. The table has a few hundred rows."""
    if not isinstance(measure, Tiled):
        return
    dtype, plain = measure.dtype, Converted(table, measure).route()
    reductions = [*(nearest_reduction(k, dtype) for k in (1, 2, 3, tuning.LONGEST_LIST + 1)), pairs_reduction(dtype)]
    mutual = [mutual_reduction(k, dtype) for k in (1, 2, 3)]
    for reduction in reductions + mutual:
        for make in (sweep_kernel, screen_kernel, scan_kernel)[: 3 - reduction.is_mutual]:
            reduction.compiled(make)
    merge_lists(none := empty_lists(1, 0, dtype), none, np.zeros(0, bool))
    if has_floor(measure, plain.count) and (through_tree := TreeChoice(table, measure, lambda: plain, None).route):
        for reduction in reductions:
            through_tree.compile(reduction)
    for bits in tuning.DIGIT_BITS if screen.can_screen(measure) else ():
        for is_mutual in (False, True):
            screen.routines(measure.formula, dtype, bits, is_mutual)
        screen.of_digits(plain, table, bits)
