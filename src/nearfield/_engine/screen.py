"""The others of a search with their rounded rows, and the decisions whether screening pays."""

import copy
import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nearfield._engine import tuning
from nearfield._engine.packing import pack_routine
from nearfield._engine.rounding import (
    ERROR,
    EXTRAS,
    MOST_COLUMNS,
    SMALLEST,
    SQUARES,
    WORD,
    RoundedKey,
    frame_of,
    length_error,
    round_routine,
    rounded,
    rounded_width,
    rounding_ns,
)
from nearfield._engine.scratch import scratch
from nearfield._engine.screening import differences_routine, scratch_columns
from nearfield._engine.shortlist import LANES, shortlist_routines
from nearfield._engine.sweep import Reduction
from nearfield._engine.tile import tile_routine
from nearfield._runtime.options import thread_count

# Shares of a plain search's time. Where a screen cannot prune, finding that out and trying again may take this much:
_PROBING, _RETRYING = 0.06, 0.012
_ROUNDING = 0.15  # spent only once a probe has found that it can
_PROBE = 16, 128  # records and others
_MOST_LISTED = 4096  # pairs for each record of a group


class _Budget(NamedTuple):
    """For one record, counted in the time that it takes to list a pair."""

    saved: int
    """By screening, if no pair were left."""
    most_listed: int
    measuring: int
    """One pair that is left."""


def _budget(other_count: int, columns: int, dtype: np.dtype[Any], k: int) -> _Budget:
    row_ns = columns * dtype.itemsize * tuning.STEP_NS
    words = (rounded_width(columns) - EXTRAS) * tuning.WORD_STEPS + tuning.KEY_STEPS
    saved_ns = other_count * (row_ns - words * WORD.itemsize * tuning.STEP_NS) - rounding_ns(columns, dtype)
    measuring_ns = tuning.TAKE_NS + tuning.RANK_NS * k + tuning.MEASURED_PAIRS * row_ns
    saved = int(saved_ns / tuning.LISTED_NS)
    return _Budget(saved, min(saved * 2 // 3, _MOST_LISTED), math.ceil(measuring_ns / tuning.LISTED_NS))


def is_worth_screening(count: int, other_count: int, columns: int, dtype: np.dtype[Any], k: int) -> bool:
    plain_ns = count * other_count * columns * dtype.itemsize * tuning.STEP_NS
    if plain_ns < tuning.SCREEN_NS:
        return False
    probing_ns = (tuning.SCREEN_NS + _PROBE[1] * 2 * rounding_ns(columns, dtype)) * thread_count()
    if probing_ns > _PROBING * plain_ns or other_count * rounding_ns(columns, dtype) > _ROUNDING * plain_ns:
        return False
    # Each time the others seen grow e-fold, the k nearest change about k times.
    budget, listed = _budget(other_count, columns, dtype, k), 2 * k * (1 + math.log1p(other_count / tuning.SCREEN_SPAN))
    is_cheaper = listed < budget.most_listed and listed + (1.2 * k + 1) * budget.measuring < budget.saved
    return is_cheaper and columns <= MOST_COLUMNS


def _lengths(distances: Any, factor: float) -> Any:
    return np.sqrt(np.multiply(distances, factor)) if factor else distances


def _would_prune(measure: Any, records: Any, others: NDArray[Any], frame: NDArray[Any], k: int, radius: float) -> bool:
    """By the share of some pairs that lie within a typical leeway of a record's nearest, or of the radius."""
    sample = measure.rows(records[:: -(-records.shape[0] // _PROBE[0])]), others[:: -(-len(others) // _PROBE[1])]
    factor, (own, other) = measure.geometry.squares_factor, (rounded(rows, frame)[:, ERROR - EXTRAS] for rows in sample)
    lengths = _lengths(measure.block(*sample[::-1])[0], factor)
    bound = lengths.min(axis=0) if k else _lengths(radius, factor)
    left = np.count_nonzero(lengths <= bound + 0.7 * (own + other[:, None])) / len(own) - (k > 0)
    budget = _budget(len(others), others.shape[1], others.dtype, k)
    return bool(left / len(other) * len(others) * budget.measuring < budget.saved)


@np.errstate(all="ignore")
def screened(measure: Any, records: Any, others: NDArray[Any], k: int, radius: float) -> Any:
    """`Measure.screened`, for a tiled measure that is Euclidean."""
    frame = frame_of(others, measure.geometry.scales)
    if not _would_prune(measure, records, others, frame, k, radius):
        return others
    screen = Screen(others, frame, measure.geometry.squares_factor)
    return screen if screen.is_usable else others


class Screen:
    """Stands in for the rows of the others in a sweep. Its slices share its tally of what has been tried."""

    def __init__(self, rows: NDArray[Any], frame: NDArray[Any], factor: float) -> None:
        self.rows, self.shape, self._frame, self._factor = rows, rows.shape, frame, factor
        self._rounded = rounded(rows, frame)
        errors, squares = self._rounded[:, ERROR - EXTRAS].copy(), self._rounded[:, SQUARES - EXTRAS]
        lengths = np.sqrt(np.maximum(squares, 1e-37))
        extremes = errors.max(), ((errors - SMALLEST) / lengths).max(initial=1e-9), lengths.max()
        self._extremes = np.array([*extremes, length_error(rows.shape[1])], WORD) * WORD.type(1.001)
        self.is_usable = bool(self._extremes[1] < 0.9)  # it is not if a row is beyond the range, or not finite
        self._tally = {"records": 0, "failures": 0}

    def __getitem__(self, part: slice) -> Self:
        same = copy.copy(self)
        same.rows, same._rounded = self.rows[part], self._rounded[part]
        same.shape = same.rows.shape
        return same

    def sweep(self, reduction: Reduction, tile: int, parameters: NDArray[Any], records: NDArray[Any], job: Any) -> int:
        """Do the first records, for as long as it pays, and return how many. Threads may race on the tally."""
        (other_count, columns), dtype, k, tally = self.shape, self.rows.dtype, reduction.keeps, self._tally
        is_due = tally["failures"] * LANES <= _RETRYING * tally["records"]
        tally["records"] += len(records)
        budget = _budget(other_count, columns, dtype, k)
        if not is_due or budget.saved <= (k + 1) * budget.measuring:
            return 0
        room = budget.most_listed * tuning.SCREEN_GROUP + tuning.SCREEN_SPAN * LANES
        routines = round_routine(dtype), pack_routine(WORD), tile_routine(RoundedKey(), WORD, True)
        done = reduction.screened(
            (*routines, *shortlist_routines(), differences_routine(dtype), tile),
            parameters,
            records,
            self.rows,
            (self._frame, self._rounded, self._extremes, np.zeros(columns, dtype), self._factor),
            tuple(budget),
            job,
            (reduction.state_rows, reduction.bound_row, k),
            (np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room, WORD)),
            scratch(scratch_columns(columns, self._rounded.shape[1], k, reduction.state_rows)),
        )
        tally["failures"] += done < len(records)
        return done
