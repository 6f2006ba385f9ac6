"""The others of a search with their rounded rows, and the decisions whether screening pays."""

import copy
import math
from typing import Any, Self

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
    round_routine,
    rounded,
    rounded_width,
)
from nearfield._engine.scratch import scratch
from nearfield._engine.screening import differences_routine, scratch_columns
from nearfield._engine.shortlist import LANES, shortlist_routines
from nearfield._engine.sweep import Reduction
from nearfield._engine.tile import tile_routine

_WASTE = 0.04  # the share of a plain search's time that setting up, and then failed tries, may each cost
_MOST_LISTED = 2048  # pairs for each record of a group


def affordable_pairs(other_count: int, columns: int, dtype: np.dtype[Any], k: int) -> int:
    """How many pairs of one record can be measured before screening costs as much as it saves."""
    row_ns = columns * dtype.itemsize * tuning.STEP_NS
    words = (rounded_width(columns) - EXTRAS) * tuning.WORD_STEPS + tuning.KEY_STEPS
    saved_ns = other_count * (row_ns - words * WORD.itemsize * tuning.STEP_NS) - tuning.ROUND_NS - 10 * row_ns
    return int(saved_ns / (tuning.LISTED_NS + tuning.RANK_NS * k + tuning.MEASURED_PAIRS * row_ns))


def is_worth_screening(count: int, other_count: int, columns: int, dtype: np.dtype[Any], k: int) -> bool:
    row_ns = columns * dtype.itemsize * tuning.STEP_NS
    setting_up_ns = tuning.SCREEN_NS + other_count * (tuning.ROUND_NS + 10 * row_ns)
    return (
        columns <= MOST_COLUMNS
        and setting_up_ns < 2 * _WASTE * count * other_count * row_ns
        and min(affordable_pairs(other_count, columns, dtype, k), _MOST_LISTED // 8) > 2 * k + 1
    )


class Screen:
    """Stands in for the rows of the others in a sweep. Its slices share its tally of what has been tried."""

    def __init__(self, rows: NDArray[Any], geometry: Geometry) -> None:
        self.rows, self.shape, self._factor = rows, rows.shape, geometry.squares_factor
        self._frame = frame_of(rows, geometry.scales)
        self._rounded = rounded(rows, self._frame)
        errors, squares = self._rounded[:, ERROR - EXTRAS], self._rounded[:, SQUARES - EXTRAS]
        self._errors = np.array([errors.max(), 0], WORD)
        self.is_usable = bool(self._errors[0] < math.inf)
        if self.is_usable:
            self._errors[1] = max(((errors - SMALLEST) / np.sqrt(np.maximum(squares, 1e-37))).max() * 1.001, 1e-9)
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
        measured = affordable_pairs(other_count, columns, dtype, k)
        if not is_due or measured <= k:
            return 0
        listed = min(2 * measured + 8 * k, _MOST_LISTED)
        room = listed * tuning.SCREEN_GROUP + tuning.SCREEN_SPAN * LANES
        routines = round_routine(dtype), pack_routine(WORD), tile_routine(RoundedKey(), WORD, True)
        done = reduction.screened(
            (*routines, *shortlist_routines(), differences_routine(dtype), tile),
            parameters,
            records,
            self.rows,
            (self._frame, self._rounded, self._errors, np.zeros(columns, dtype), self._factor),
            (listed, measured),
            job,
            (reduction.state_rows, reduction.bound_row, k),
            (np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room, WORD)),
            scratch(scratch_columns(columns, self._rounded.shape[1], k, reduction.state_rows)),
        )
        tally["failures"] += done < len(records)
        return done
