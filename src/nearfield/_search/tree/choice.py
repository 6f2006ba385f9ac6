"""Whether a tree pays. That depends on the data's own dimension and not on the width, so it is tried on samples."""

import math
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from nearfield._engine.measure import Measure
from nearfield._engine.tiled import Tiled
from nearfield._reductions.nearest import empty_lists, nearest_reduction
from nearfield._runtime import tuning
from nearfield._runtime.memory import fits_in_memory
from nearfield._runtime.once import cached_property
from nearfield._search.route import Route, spaced
from nearfield._search.tree.arranging import Arranged, arrange, sorting_ns
from nearfield._search.tree.kinds import OnAxes
from nearfield._search.tree.route import Effort, ThroughTree
from nearfield._search.tree.sketching import Sketch, sketch_for, usual_shape
from nearfield._types import Array, Table

_AXES_SAMPLE, _TREE_SAMPLE, _PROBES = 384, 1024, 16
_CONTRAST_SAMPLE, _LEAST_CONTRAST = 256, 0.65
_USUAL_K = 8  # stands for a bound that is not a k-th nearest
_AT_RISK = 0.08  # of a job's time, to find out whether a tree would serve
_ALWAYS_AT_RISK_NS = 2_000_000  # for a table that is kept
_UNNOTICED_NS = 1000  # beside the Python of a call
_MOST_BLURRED = 300  # pairs for each row, that a sketch cannot tell apart


TimeOf = Callable[[ThroughTree], float]


def has_floor(measure: Measure, count: int) -> bool:
    is_tiled = isinstance(measure, Tiled) and measure.formula.floor and not measure.formula.split and measure.folded
    return bool(is_tiled) and 2 * tuning.LEAF_ROWS < count <= tuning.MOST_OTHERS


def _axes_ns(measure: Tiled) -> float:
    return tuning.AXES_NS * measure.folded * (1 + usual_shape(measure)[1] / 16)


def _building_ns(measure: Tiled, count: int) -> float:
    return tuning.TREE_NS + _axes_ns(measure) + count * sorting_ns(measure, count)


def _tried(route: ThroughTree, records: Array, k: int) -> Effort:
    reduction = nearest_reduction(min(k, route.count), route.measure.dtype)
    _, steps, rows = route.walk(reduction, records, empty_lists(reduction.k, len(records), reduction.dtype))
    return Effort(steps / len(records), rows / len(records))


def _are_all_far(measure: Tiled, records: Array, table: Table) -> bool:
    """Whether near rows are hardly nearer than most, as in many dimensions. It costs far less than a tree to see."""
    distances = np.sort(measure.block(records, spaced(measure, table, _CONTRAST_SAMPLE))[0])
    near, usual = distances[:, 1], distances[:, distances.shape[1] // 2]  # the nearest may be the record itself
    contrast = _LEAST_CONTRAST ** (2 if measure.formula.traits.squares_factor else 1)
    return bool(np.mean(near > usual * contrast) > 0.7)


def _is_blurred(route: ThroughTree, arranged: Arranged) -> bool:
    """Whether many rows differ by less than their margins, as in a tight cluster, without being equal."""
    tree, width = route.tree, route.sketch.width
    fans = -(-len(tree.leaves) // tuning.FAN)
    sizes = (tree.boxes[:fans, width:] - tree.boxes[:fans, :width]).max(axis=1).ravel()[: len(tree.leaves)]
    margins = arranged.sketches[tree.order[:: tuning.LEAF_ROWS], width] + route.blur + 1e-18
    blurred = np.count_nonzero((sizes <= margins) & ~tree.is_one_row) * tuning.LEAF_ROWS
    return bool(blurred**2 > _MOST_BLURRED * route.count)


class TreeChoice:
    """A table's tree, which is built once some job would repay it. `plain` gives the plain route.

    With `asking`, the choice of the records that will be searched for, it uses their sketch and their arrangement.
    """

    def __init__(self, table: Table, measure: Any, plain: Callable[[], Route], asking: "TreeChoice | None") -> None:
        self._table, self._measure, self._plain, self._asking = table, measure, plain, asking
        self.count, self._verdicts = int(table.shape[0]), dict[tuple[int, int, bool], bool]()
        self._refusals: Counter[tuple[int, ...]] = asking._refusals if asking else Counter()

    @property
    def _sample(self) -> Array:
        return spaced(self._measure, self._table, _AXES_SAMPLE)

    @cached_property
    def _sketch(self) -> Sketch:
        return self._asking._sketch if self._asking else sketch_for(self._measure, self._sample)

    @cached_property
    def _arranged(self) -> Arranged:
        return arrange(self._table, self._plain().rows, self._measure, self._sketch)

    def _built(self) -> ThroughTree | None:
        arranged = self._arranged
        # A carried cell can rescue a row that its folded columns leave undefined.
        if arranged.defined < (self.count if self._measure.formula.carried else 1):
            return None
        route = ThroughTree(self._plain(), arranged)
        if isinstance(self._sketch.kind, OnAxes) and _is_blurred(route, arranged):
            self._sketch, self._asking = sketch_for(self._measure, self._sample, is_exact=True), None
            del self._arranged
            return self._built()
        asking = self._asking
        route.expect(*((asking._table, lambda: asking._arranged) if asking else (self._table, lambda: arranged)))
        return route

    @cached_property
    def route(self) -> ThroughTree | None:
        """None if it would not fit, or no row is defined."""
        size = self.count * (self._measure.temporary_bytes(self._table) + 4 * self._sketch.row_bytes)
        return self._built() if fits_in_memory(size) else None

    @property
    def _is_deep(self) -> bool:
        """Whether the rows are so many for their columns that a tree pays however they lie."""
        columns, formula = self._measure.folded, self._measure.formula
        return columns <= tuning.TREE_COLUMNS and self.count >= tuning.LEAF_ROWS << columns + 1 and formula.is_norm

    def _foreseen_ns(self, records: Array, time_of: TimeOf) -> float:
        """From a tree of a sample. The fewer leaves a walk meets there, the more slowly it grows with the rows."""
        rows = spaced(self._measure, self._table, _TREE_SAMPLE)
        if not (arranged := arrange(rows, rows, self._measure, self._sketch)).defined:
            return math.inf
        route = ThroughTree(Route(self._measure, rows), arranged)
        (steps, measured), route.count = _tried(route, records, 2), self.count
        growth = (self.count / len(rows)) ** min(steps / len(route.tree.leaves), 1) ** 0.2
        route.effort = Effort(steps * growth, measured * growth**0.5)
        return time_of(route)

    def _pays(self, records: Table, k: int, time_of: TimeOf, most_ns: float, at_risk_ns: float) -> bool:
        """Whether a record would take less than `most_ns`. If building is too much to risk, a sample comes first."""
        if not self._is_deep:
            probes, building_ns = (
                spaced(self._measure, records, _PROBES, min(records.shape[0] - 1, 1)),
                self._building_ns,
            )
            is_risky = building_ns > at_risk_ns
            if is_risky and (self.count < 4 * _TREE_SAMPLE or _building_ns(self._measure, _TREE_SAMPLE) > at_risk_ns):
                return False
            if building_ns and _are_all_far(self._measure, probes, self._table):
                return False
            if is_risky and self._foreseen_ns(probes, time_of) > most_ns:
                return False
            if self.route:
                self.route.effort = _tried(self.route, probes, k + 1)
        return self.route is not None and time_of(self.route) < most_ns

    @property
    def _building_ns(self) -> float:
        if "route" in vars(self):
            return 0
        return _building_ns(self._measure, self.count) - (_axes_ns(self._measure) if self._asking else 0)

    def for_job(self, records: Table, count: int, k: int, rival_ns: float, in_any_order: bool) -> ThroughTree | None:
        """The route, if `count` of these records would be faster through it than at `rival_ns` each."""
        if (job := (k, count.bit_length(), in_any_order)) not in self._verdicts:
            is_arranged = self._asking or records is self._table or count < self.count / 8
            most_ns = rival_ns - self._building_ns / count - (0 if is_arranged else sorting_ns(self._measure, count))
            # The tables that the same records ask about are much alike, so each refusal doubles the wait for a trial.
            refusals = self._refusals[self.count, *job]
            is_due = most_ns > tuning.PANEL_WALK_NS and refusals & (refusals + 1) == 0
            self._verdicts[job] = is_due and self._pays(
                records,
                k or _USUAL_K,
                lambda route: min(route.alone_ns, route.together_ns(count) if in_any_order else math.inf),
                most_ns,
                _AT_RISK * count * rival_ns,
            )
            self._refusals[self.count, *job] = 0 if self._verdicts[job] else refusals + 1
        return self.route if self._verdicts[job] else None

    def to_keep(self, room: float, rival_ns: float) -> ThroughTree | None:
        """The route for a table that is searched again and again, if it fits in `room` bytes and beats `rival_ns`."""
        at_risk_ns = max(2 * self.count * self._measure.row_ns, _ALWAYS_AT_RISK_NS)
        if (
            rival_ns < (2 * tuning.WALK_NS if self._is_deep else _UNNOTICED_NS)
            or self.count * 4 * (usual_shape(self._measure)[0] + 1) > room
        ):
            return None
        if not self._pays(self._table, _USUAL_K, lambda route: route.alone_ns, rival_ns, at_risk_ns):
            return None
        if not self.route or self.count * self._sketch.row_bytes > room:
            return None
        self.route.expect(None, None)
        return self.route
