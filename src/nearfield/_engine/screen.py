"""The others of a search with their rounded rows, and the decisions whether screening pays."""

import copy
import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nearfield._engine import tuning
from nearfield._engine.geometry import Geometry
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

_WASTE = 0.04  # the share of a plain search's time that setting up, and then failed tries, may each cost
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
    if columns > MOST_COLUMNS or tuning.SCREEN_NS + other_count * rounding_ns(columns, dtype) > 2 * _WASTE * plain_ns:
        return False
    # Each time the others seen grow e-fold, the k nearest change about k times.
    budget, listed = _budget(other_count, columns, dtype, k), 2 * k * (1 + math.log1p(other_count / tuning.SCREEN_SPAN))
    return listed < budget.most_listed and listed + (1.2 * k + 1) * budget.measuring < budget.saved


class Screen:
    """Stands in for the rows of the others in a sweep. Its slices share its tally of what has been tried."""

    def __init__(self, rows: NDArray[Any], geometry: Geometry) -> None:
        self.rows, self.shape, self._factor = rows, rows.shape, geometry.squares_factor
        self._frame = frame_of(rows, geometry.scales)
        self._rounded = rounded(rows, self._frame)
        errors, squares = self._rounded[:, ERROR - EXTRAS], self._rounded[:, SQUARES - EXTRAS]
        with np.errstate(all="ignore"):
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
        is_due = tally["failures"] * LANES <= _WASTE * tally["records"]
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
