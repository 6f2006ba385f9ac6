"""The others of a search with their rounded rows, and the decisions whether screening pays."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nearfield._engine.formula import BLUR_SHARE
from nearfield._engine.measure import Measure
from nearfield._engine.packing import as_rows, pack_routine
from nearfield._engine.pairs import listed_routine
from nearfield._engine.reduction import Job, Reduction
from nearfield._engine.scratch import scratch
from nearfield._engine.tile import tile_routine
from nearfield._engine.tiled import Tiled
from nearfield._runtime import tuning
from nearfield._runtime.options import thread_count
from nearfield._search.route import Route
from nearfield._search.screen.listing import LANES, RECORD_BITS, shortlist_routines
from nearfield._search.screen.measuring import scratch_columns, screened_kernel
from nearfield._search.screen.rounding import (
    ERROR,
    EXTRAS,
    LARGEST,
    MOST_COLUMNS,
    SMALLEST,
    SQUARES,
    WORD,
    RoundedKey,
    frame_of,
    greatest_digit,
    length_error,
    round_routine,
    rounded,
    rounding_ns,
    words_of,
)
from nearfield._types import Table

# Shares of a plain search's time. Where a screen cannot prune, finding that out and trying again may take this much:
_PROBING, _RETRYING = 0.06, 0.012
_ROUNDING = 0.15  # spent only once a probe has found that it can
_PROBE = 16, 128  # records and others
_SAMPLE_BIAS = 0.75  # the nearest of all the others is nearer than that of a sample, and so has fewer rivals
_MOST_LISTED = 4096  # pairs for each record of a group


class _Budget(NamedTuple):
    """For one record, counted in the time that it takes to list a pair."""

    saved: int
    """By screening, if no pair were left."""
    most_listed: int
    measuring: int
    """One pair that is left."""


def _budget(other_count: int, columns: int, dtype: np.dtype[Any], k: int, bits: int) -> _Budget:
    row_ns = columns * dtype.itemsize * tuning.STEP_NS
    words = words_of(columns, bits) * tuning.WORD_STEPS + tuning.KEY_STEPS
    saved_ns = other_count * (row_ns - words * WORD.itemsize * tuning.STEP_NS) - rounding_ns(columns, dtype)
    measuring_ns = tuning.TAKE_NS + tuning.RANK_NS * k + tuning.MEASURED_PAIRS * row_ns
    saved = int(saved_ns / tuning.LISTED_NS)
    return _Budget(saved, min(saved * 2 // 3, _MOST_LISTED), math.ceil(measuring_ns / tuning.LISTED_NS))


def may_pay(measure: Measure, count: int, other_count: int, reduction: Reduction) -> bool:
    if not (isinstance(measure, Tiled) and reduction.bound in ("radius", "k-th nearest")):
        return False
    can_screen = measure.formula.traits.squares_factor is not None and not measure.formula.split
    return can_screen and is_worth_screening(count, other_count, measure.folded, measure.dtype, reduction.k)


def is_worth_screening(count: int, other_count: int, columns: int, dtype: np.dtype[Any], k: int) -> bool:
    plain_ns = count * other_count * columns * dtype.itemsize * tuning.STEP_NS
    if plain_ns < tuning.SCREEN_NS:
        return False
    probing_ns = (tuning.SCREEN_NS + _PROBE[1] * 2 * rounding_ns(columns, dtype)) * thread_count()
    if probing_ns > _PROBING * plain_ns or other_count * rounding_ns(columns, dtype) > _ROUNDING * plain_ns:
        return False
    # Each time the others seen grow e-fold, the k nearest change about k times.
    budget = _budget(other_count, columns, dtype, k, tuning.DIGIT_BITS[0])
    listed = 2 * k * (1 + math.log1p(other_count / tuning.SCREEN_SPAN))
    is_cheaper = listed < budget.most_listed and listed + (1.2 * k + 1) * budget.measuring < budget.saved
    return is_cheaper and columns <= MOST_COLUMNS


def _lengths(distances: Any, factor: float) -> Any:
    return np.sqrt(np.multiply(distances, factor)) if factor else distances


def _best_bits(measure: Any, records: Any, others: NDArray[Any], frame: NDArray[Any], k: int, radius: float) -> int:
    """The size of digit that saves most, or 0, by the share of sample pairs within their leeway of the bound."""
    sample = measure.rows(records[:: -(-records.shape[0] // _PROBE[0])]), others[:: -(-len(others) // _PROBE[1])]
    x, y = (rounded(rows, frame, tuning.DIGIT_BITS[0])[:, -EXTRAS:] for rows in sample)
    factor, other_count, columns = measure.formula.traits.squares_factor, len(others), measure.folded
    lengths = _lengths(measure.block(*sample[::-1])[0], factor)
    by_products = (x[:, ERROR] * np.sqrt(y[:, SQUARES, None]) + y[:, ERROR, None] * np.sqrt(x[:, SQUARES])) / lengths
    leeways = np.fmin(x[:, ERROR] + y[:, ERROR, None], by_products)
    beyond = (lengths - (lengths.min(axis=0) if k else _lengths(radius, factor))) / leeways
    gains = {0: 0.0}
    for bits in tuning.DIGIT_BITS:
        near = _SAMPLE_BIAS * greatest_digit(columns, tuning.DIGIT_BITS[0]) / greatest_digit(columns, bits)
        share = (np.count_nonzero(beyond <= near) / len(x) - (k > 0)) / len(y)
        budget = _budget(other_count, columns, others.dtype, k, bits)
        gains[bits] = budget.saved - (share * other_count + 1.2 * k) * (budget.measuring + 2)
    return max(gains, key=gains.__getitem__)


@np.errstate(all="ignore")
def build(plain: Route, records: Table, reduction: Reduction, radius: float) -> Route | None:
    """The route through a screen of the plain one's rows, if that would be faster for these records."""
    measure: Any = plain.measure
    if not may_pay(measure, records.shape[0], plain.count, reduction):
        return None
    frame = frame_of(plain.rows[:, : measure.folded], measure.formula.scales(measure.parameters))
    bits = _best_bits(measure, records, plain.rows, frame, reduction.k, radius)
    return screen if bits and (screen := Screen(plain, frame, bits)).is_usable else None


def _greatest_blur(rows: NDArray[Any], frame: NDArray[Any]) -> float:
    """Of the rows of a formula that has `carried` blocks, which are wider than the frame; 0 for any others."""
    return float(rows[:, -1].max(initial=0)) if rows.shape[1] > frame.shape[1] else 0


class Screen(Route):
    """Its parts share its tally of what has been tried."""

    measure: Tiled

    def __init__(self, plain: Route, frame: NDArray[Any], bits: int) -> None:
        super().__init__(plain.measure, rows := plain.rows, plain.first)
        self._frame, self.bits = frame, bits
        self._rounded = rounded(rows, frame, bits)
        errors, squares = self._rounded[:, ERROR - EXTRAS].copy(), self._rounded[:, SQUARES - EXTRAS]
        lengths = np.sqrt(np.maximum(squares, 1e-37))
        extremes = errors.max(), ((errors - SMALLEST) / lengths).max(initial=1e-9), lengths.max()
        self._extremes = np.array([*extremes, length_error(frame.shape[1]), 0], WORD) * WORD.type(1.001)
        self.is_usable = bool(self._extremes[1] < 0.9)  # it is not if a row is beyond the range, or not finite
        self._blur = _greatest_blur(rows, frame)
        self._tally = {"records": 0, "failures": 0}

    def part(self, rows: slice) -> Self:
        same = super().part(rows)
        same._rounded = self._rounded[rows]
        return same

    def sweep(self, reduction: Reduction, records: NDArray[Any], job: Job) -> int:
        done = self.screened(reduction, records := as_rows(records, self.measure.dtype), job)
        return 0 if done == len(records) else self.measure.sweep(reduction, records, self.rows, job, self.first, done)

    def screened(self, reduction: Reduction, records: NDArray[Any], job: Job) -> int:
        """Do the first records, for as long as it pays, and return how many. Threads may race on the tally."""
        other_count, columns, dtype = len(self.rows), self._frame.shape[1], self.rows.dtype
        k, tally, extremes = reduction.k, self._tally, self._extremes.copy()
        blur = BLUR_SHARE * (self._blur + _greatest_blur(records, self._frame))
        is_due = tally["failures"] * LANES <= _RETRYING * tally["records"]
        tally["records"] += len(records)
        budget = _budget(other_count, columns, dtype, k, self.bits)
        if not (is_due and blur < LARGEST) or budget.saved <= (k + 1) * budget.measuring:
            return 0
        extremes[-1] = blur
        room = budget.most_listed * tuning.SCREEN_GROUP + tuning.SCREEN_SPAN * LANES
        routines = (
            round_routine(dtype, self.bits),
            pack_routine(WORD),
            tile_routine(RoundedKey(bits=self.bits), WORD, True),
        )
        done = reduction.compiled(screened_kernel)(
            (*routines, *shortlist_routines(), listed_routine(self.measure.formula, dtype, RECORD_BITS)),
            self.measure.parameters,
            records,
            self.rows,
            self.first,
            (self._frame, self._rounded, extremes, self.measure.formula.traits.squares_factor),
            tuple(budget),
            job,
            (reduction.state_rows, reduction.bound_row, k),
            (np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room, WORD)),
            scratch(scratch_columns(self._rounded.shape[1], k, reduction.state_rows)),
        )
        tally["failures"] += done < len(records)
        return done
