"""The route through a screen, and when one pays."""

import functools
import math
from typing import Any, NamedTuple, Self

import numpy as np

from nearfield._engine.formula import Formula
from nearfield._engine.measure import Measure
from nearfield._engine.packing import as_rows
from nearfield._engine.pairs import listed_routine
from nearfield._engine.reduction import Job, Reduction
from nearfield._engine.scratch import scratch
from nearfield._engine.tiled import Tiled
from nearfield._inputs.checks import has_bad_cell
from nearfield._inputs.tables import take_rows
from nearfield._reductions.masking import EVERY_ROW, Masked
from nearfield._runtime import tuning
from nearfield._runtime.blocks import row_blocks
from nearfield._runtime.options import thread_count
from nearfield._search.route import UNIT_ROWS_BLUR, Route, greatest_blur, spaced
from nearfield._search.screen.keys import key_routine
from nearfield._search.screen.leeway import Extremes
from nearfield._search.screen.listing import LONGEST_SPAN, RECORD_BITS, listing_routines
from nearfield._search.screen.measuring import FEWEST_PAYING, Budget, Routines, screen_columns, screen_kernel
from nearfield._search.screen.rounding import (
    ERROR,
    EXTRAS,
    LANES,
    LARGEST,
    MOST_COLUMNS,
    SMALLEST,
    SQUARES,
    WORD,
    frame_of,
    greatest_digit,
    length_error,
    odd_rows,
    round_routine,
    rounded,
    rounding_ns,
    width_of,
    words_of,
)
from nearfield._types import Array, Table

# Shares of a plain search's time. Where a screen cannot prune, finding that out and trying again may take this much:
_PROBING, _RETRYING = 0.06, 0.012
_ROUNDING = 0.15  # spent only once a probe has found that it can
_PROBE = 16, 128  # records, and the fewest others
_SAMPLE_BIAS = 0.75  # the nearest of all the others is nearer than that of a sample, and so has fewer rivals
_MOST_LISTED = 8192  # pairs for each record of a group
_USUAL_K = 10  # what a table that is kept will be asked for


def _budget(other_count: int, columns: int, dtype: np.dtype[Any], k: int, bits: int) -> Budget:
    row_ns = columns * dtype.itemsize * tuning.STEP_NS
    words = words_of(columns, bits) * tuning.WORD_STEPS[bits] + tuning.KEY_STEPS
    saved_ns = other_count * (row_ns - words * WORD.itemsize * tuning.STEP_NS) - rounding_ns(columns, dtype)
    measuring_ns = tuning.TAKE_NS + tuning.RANK_NS * min(k, 16) + tuning.MEASURED_PAIRS * row_ns
    saved = int(saved_ns / tuning.LISTED_NS)
    return Budget(saved, min(saved * 2 // 3, _MOST_LISTED), math.ceil(measuring_ns / tuning.LISTED_NS))


def can_screen(measure: Measure) -> bool:
    if not isinstance(measure, Tiled) or measure.formula.split or not 0 < measure.folded <= MOST_COLUMNS:
        return False
    return measure.formula.traits.squares_factor is not None or measure.formula.traits.is_negative_dot


def _is_cheaper(budget: Budget, other_count: int, k: int) -> bool:
    """Each time the others seen grow e-fold, the k nearest change about k times."""
    listed = 2 * k * (1 + math.log1p(other_count / tuning.SCREEN_SPAN))
    return listed < budget.most_listed and listed + (1.2 * k + 1) * budget.measuring < budget.saved


def is_worth_screening(count: int, other_count: int, columns: int, dtype: np.dtype[Any], k: int) -> bool:
    plain_ns = count * other_count * columns * dtype.itemsize * tuning.STEP_NS
    if plain_ns < tuning.SCREEN_NS:
        return False
    probing_ns = (tuning.SCREEN_NS + _PROBE[1] * 2 * rounding_ns(columns, dtype)) * thread_count()
    if probing_ns > _PROBING * plain_ns or other_count * rounding_ns(columns, dtype) > _ROUNDING * plain_ns:
        return False
    return _is_cheaper(_budget(other_count, columns, dtype, k, tuning.DIGIT_BITS[0]), other_count, k)


def may_pay(measure: Any, count: int, other_count: int, reduction: Reduction) -> bool:
    is_screenable = reduction.bound in ("radius", "k-th nearest") and can_screen(measure)
    return is_screenable and is_worth_screening(count, other_count, measure.folded, measure.dtype, reduction.k)


def saved_ns(measure: Any, count: int, other_count: int, reduction: Reduction) -> float:
    """What a screen would usually save for each record."""
    if not may_pay(measure, count, other_count, reduction):
        return 0
    return (
        _budget(other_count, measure.folded, measure.dtype, reduction.k, tuning.DIGIT_BITS[0]).saved * tuning.LISTED_NS
    )


def _frame(measure: Tiled, table: Table) -> Array:
    frame = frame_of(spaced(measure, table, 31)[:, : measure.folded], measure.formula.scales(measure.parameters))
    frame[0] = 0 if measure.formula.traits.is_negative_dot else frame[0]  # a shift would change a dot product
    return frame


def _best_bits(measure: Tiled, x: Array, y: Array, frame: Array, other_count: int, k: int, radius: float) -> int:
    """The size of digit that saves most, or 0, by the share of sample pairs within their leeway of the bound."""
    own, theirs = (rounded(rows, frame, tuning.DIGIT_BITS[0])[:, -EXTRAS:] for rows in (x, y))
    results, columns, factor = measure.block(y, x)[0], measure.folded, measure.formula.traits.squares_factor
    results, radius = (np.sqrt(results * factor), math.sqrt(radius * factor)) if factor else (results, radius)
    leeways = own[:, ERROR] * np.sqrt(theirs[:, SQUARES, None]) + theirs[:, ERROR, None] * np.sqrt(own[:, SQUARES])
    if factor is not None:
        leeways = np.fmin(own[:, ERROR] + theirs[:, ERROR, None], leeways / results)
    beyond, gains = (results - (results.min(axis=0) if k else radius)) / leeways, {0: 0.0}
    for bits in tuning.DIGIT_BITS:
        near = _SAMPLE_BIAS * greatest_digit(columns, tuning.DIGIT_BITS[0]) / greatest_digit(columns, bits)
        share = (np.count_nonzero(beyond <= near) / len(x) - (k > 0)) / len(y)
        budget = _budget(other_count, columns, measure.dtype, k, bits)
        gains[bits] = budget.saved - (share * other_count + 1.2 * k) * (budget.measuring + 2)
    return max(gains, key=gains.__getitem__)


@np.errstate(all="ignore")
def build(plain: Route, table: Table, records: Table, k: int, radius: float) -> Route | None:
    """The route through a screen of the plain one's table, if a sample shows that it would be faster."""
    measure: Any = plain.measure
    size = max(_PROBE[1], min(plain.count // 64, records.shape[0] * plain.count // 50_000))
    x, y = spaced(measure, records, _PROBE[0], min(records.shape[0] - 1, 1)), spaced(measure, table, size)
    bits = _best_bits(measure, x, y, frame := _frame(measure, table), plain.count, k, radius)
    return of_digits(plain, table, bits, frame) if bits else None


def row_bytes(measure: Tiled, bits: int) -> int:
    return bits and int(width_of(measure.folded, bits)) * WORD.itemsize


@np.errstate(all="ignore")
def digits_to_keep(measure: Tiled, table: Table, room: float) -> int:
    """The size of digit for a table that is searched again and again, or 0. Some of its rows stand for the records."""
    count = table.shape[0]
    if not (can_screen(measure) and is_worth_screening(100_000, count, measure.folded, measure.dtype, 1)):
        return 0
    k, spacing = _USUAL_K if count > 2 * tuning.SCREEN_SPAN else 1, max(min(count // _PROBE[1], 64), 2)
    x, y = spaced(measure, table[1::spacing], _PROBE[0]), measure.rows(table[:: spacing * -(-count // (1 << 20))])
    bits = _best_bits(measure, x, y, _frame(measure, table), count, k, 0)
    return bits if count * row_bytes(measure, bits) <= room else 0


@np.errstate(all="ignore")
def of_digits(plain: Route, table: Table, bits: int, frame: Array | None = None) -> Route | None:
    """None if the rows cannot be rounded."""
    measure: Any = plain.measure
    frame, rows = _frame(measure, table) if frame is None else frame, plain.rows
    panels = rounded(table if rows is None else rows, frame, bits, True, measure.rows if rows is None else None)
    odd = np.flatnonzero(~(panels[:, ERROR - EXTRAS].ravel()[: plain.count] < np.inf))
    if len(odd) and (measure.formula.traits.is_negative_dot or measure.formula.carried or 2 * len(odd) > plain.count):
        return None
    for block in row_blocks(len(odd), 0, 4 * frame.nbytes):
        numbers = odd[block]
        panels[numbers // LANES, :, numbers % LANES] = odd_rows(measure.rows(take_rows(table, numbers)[:]), frame, bits)
    errors, squares = (np.nan_to_num(panels[:, extra - EXTRAS].ravel()[: plain.count]) for extra in (ERROR, SQUARES))
    lengths = np.sqrt(np.maximum(squares, 1e-37))
    share, blur = ((errors - SMALLEST) / lengths).max(initial=1e-9), greatest_blur(measure, rows)
    extremes = Extremes(errors.max(), share, lengths.max(), length_error(measure.folded), blur)
    ordinary = 0 if len(odd) and has_bad_cell(table, False) else plain.count - len(odd)
    return Screen(plain, _Rounded(frame, panels, extremes, bits, len(odd) > 0, ordinary)) if share < 0.9 else None


class _Rounded(NamedTuple):
    frame: Array
    panels: Array
    extremes: Extremes
    bits: int
    has_odd_rows: bool
    ordinary: int
    """How many rows are sure to have finite distances; 0 if the table has a bad cell."""


def routines(formula: Formula, dtype: np.dtype[Any], bits: int, is_mutual: bool) -> Routines:
    of_dots = formula.traits.is_negative_dot
    key_tile = key_routine(bits, of_dots)
    listing = listing_routines(of_dots, is_mutual * 8 * dtype.itemsize)
    return Routines(round_routine(dtype, bits), key_tile, *listing, listed_routine(formula, dtype, RECORD_BITS))


class Screen(Route):
    """Its parts share its tally of how screening has fared. Threads may race on that, which changes no result."""

    measure: Tiled

    def __init__(self, plain: Route, rounded: _Rounded) -> None:
        super().__init__(plain.measure, plain.rows, plain.first, plain.source)
        self._rounded, self._panels, self.bits = rounded, rounded.panels, rounded.bits
        self._extremes = self._as_words(rounded.extremes)
        self._tally = {"records": 0, "screened": 0, "wasted": 0}
        self._routines = functools.cache(
            functools.partial(routines, self.measure.formula, self.measure.dtype, self.bits)
        )

    def _as_words(self, extremes: Extremes) -> Array:
        """A little greater, for their own rounding; and then the formula's factor."""
        return np.array(
            [*(min(each * 1.001, 1e38) for each in extremes), self.measure.formula.traits.squares_factor or 0], WORD
        )

    def widened(self, measure: Tiled, table: Table) -> Route | None:
        plain, (frame, _, extremes, *_) = super().widened(measure, table), self._rounded
        extremes = extremes._replace(blur=extremes.blur + (0 if measure.is_plain else UNIT_ROWS_BLUR))
        return plain and Screen(plain, self._rounded._replace(frame=frame.astype(measure.dtype), extremes=extremes))

    def arrays(self) -> list[Array]:
        return [*super().arrays(), self._panels]

    def time_ns(self, records: int) -> float:
        return self.count * self._panels.shape[1] * WORD.itemsize * (records * tuning.STEP_NS + tuning.READ_NS / 2)

    def part(self, rows: slice) -> Self:
        same = super().part(rows)
        same._panels = self._panels[rows.start // LANES :]
        return same

    def sweep(self, reduction: Reduction, records: Array, job: Job, done: int = 0) -> int:
        done = self.screened(reduction, records := as_rows(records, self.measure.dtype), job)
        flag = 0 if done == len(records) else super().sweep(reduction, records, job, done)
        rounded = self._rounded
        may_fall_short = rounded.ordinary <= reduction.k or reduction.is_mutual or isinstance(reduction, Masked)
        return flag | (rounded.has_odd_rows and may_fall_short)

    def screened(self, reduction: Reduction, records: Array, job: Job) -> int:
        """Do the first records, for as long as it pays, and return how many."""
        measure, tally, extremes, k = self.measure, self._tally, self._extremes, reduction.k
        is_due = tally["wasted"] <= _RETRYING * tally["records"] + tally["screened"] / 4
        tally["records"] += len(records)
        budget = _budget(self.count, measure.folded, measure.dtype, k, self.bits)
        if blur := greatest_blur(measure, records):
            extremes = self._as_words(self._rounded.extremes._replace(blur=self._rounded.extremes.blur + blur))
        # Few records share the time that the plain route takes just to read the rows.
        idle = max(FEWEST_PAYING // max(len(records), 1), 1)
        if not (
            is_due
            and extremes[-2] < LARGEST / 2
            and _is_cheaper(Budget(budget.saved * idle, budget.most_listed * idle, budget.measuring), self.count, k)
        ):
            return 0
        room = budget.most_listed * min(max(len(records), FEWEST_PAYING), tuning.SCREEN_GROUP) + LONGEST_SPAN + LANES
        done = reduction.compiled(screen_kernel)(
            self._routines(reduction.is_mutual), measure.parameters, records, self.source, self.first,
            job[1] if isinstance(reduction, Masked) else EVERY_ROW,
            job.other_bounds[self.first : job.earlier[0]].view(np.uint8) if reduction.is_mutual else EVERY_ROW,
            (self._rounded.frame, self._panels, extremes),
            budget, job, (reduction.state_rows, reduction.bound_row, k), np.empty((3, room), np.int64),
            scratch(screen_columns(measure.columns, self._panels.shape[1], k, reduction.state_rows)),
        )  # fmt: skip
        tally["screened"] += done
        tally["wasted"] += min(len(records) - done, LANES)
        return done
