"""The space in which `mixed` is Euclidean, and the two forms that a point of it takes.

A *record* has a cell for each column, with a code for a category. A *blend*, such as a centre, has the number of each
column that has one, and then a *slot* for the share of each level. An ordered category has both. After its levels a
column has two more slots: one for all the levels that were not in training, and one that tallies missing cells.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nearfield._engine.packing import as_rows
from nearfield._inputs.columns import CATEGORY, NUMBER, RANK, as_written, is_period, object_array
from nearfield._inputs.mixed import Blends, Coding, coded_columns, columns_of
from nearfield._inputs.numbers import FLOAT64, exact_dtype, real_array
from nearfield._runtime.compiler import Kernel, Native, array_type, helper, kernel
from nearfield._runtime.memory import allocate
from nearfield._runtime.once import cached_property
from nearfield._types import Array

INDICES = array_type(np.dtype(np.intp), 1)
_SPARE_SLOTS = 2


@helper
def slot_of(code: Native, starts: Native, column: int) -> Native:
    """`starts` has the first slot of each column, and then their number."""
    missing = starts[column + 1] - 1
    return np.uintp(min(starts[column] + np.intp(code), missing - 1) if code >= 0 else missing)


def _prepare(
    block: Native, numbers: Native, fills: Native, coded: Native, starts: Native, gaps: Native, out: Native
) -> None:
    first, count = len(numbers), len(coded)
    for row in range(len(block)):
        mark = 0.0
        for at in range(first):
            cell = block[row, np.uintp(numbers[at])]
            cell = cell if cell >= fills[1, at] else fills[0, at]
            out[row, at], mark = cell, mark + 0 * cell
        for at in range(count):
            code = block[row, np.uintp(coded[at])]
            out[row, first + at] = code if code >= 0 else np.nan
            out[row, first + count + at] = gaps[slot_of(code, starts, at)]
        if count:
            out[row, first + 2 * count] = mark


@functools.cache
def _prepare_kernel(dtype: np.dtype[Any]) -> Kernel:
    rows, reals = array_type(dtype), array_type(FLOAT64, 1)
    return kernel(
        _prepare, (rows, INDICES, array_type(FLOAT64), INDICES, INDICES, reals, array_type(dtype, writable=True))
    )


class OneHot:
    """`centers`, `scales` and `weights` have a value for each column, and `shares` an array for each that has levels.

    A record's working row has its numbers. If there are levels it goes on with their codes, with each one's squared
    distance from a missing cell (-1 for that itself), and with a mark that is NaN if a number is infinite.
    """

    def __init__(
        self, codings: Sequence[Coding], centers: Array, scales: Array, weights: Array, shares: Sequence[Any]
    ) -> None:
        kinds, self.codings, self.columns = [kind for kind, _ in codings], codings, len(codings)
        self.numbers: Array = np.flatnonzero([kind != CATEGORY for kind in kinds])
        self.coded: Array = np.flatnonzero([kind in (CATEGORY, RANK) for kind in kinds])
        self.starts = np.cumsum([0, *(len(shares[at]) + _SPARE_SLOTS for at in self.coded.tolist())], dtype=np.intp)
        self.width = len(self.numbers) + int(self.starts[-1])
        self.shares = np.concatenate([[], *(np.pad(shares[at], (0, _SPARE_SLOTS)) for at in self.coded.tolist())])
        self.level_weights = np.array([weights[at] * (kinds[at] == CATEGORY) for at in self.coded], FLOAT64)
        self.number_scales = (np.sqrt(weights) / scales)[self.numbers]
        self._is_unknown = np.isinf(scales[self.numbers])
        self._is_rank = np.array([kinds[at] == RANK for at in self.numbers], bool)
        self._is_whole = np.array([is_period(kinds[at]) for at in self.numbers], bool)
        # Far from zero, as dates are, cells are taken from a whole number among them before they are rounded.
        centers = centers[self.numbers]
        self.origin = np.where(~self._is_rank & (np.abs(centers) > 2.0**30), centers, 0).astype(FLOAT64).round()
        self.mean = self.settled(np.concatenate([centers.astype(FLOAT64), self.shares])[None], rounds=False)
        fills = np.where(self._is_rank, self.mean[0, : len(centers)], centers - self.origin)
        self._fills = np.array([fills, np.where(self._is_rank, 0, -np.inf)], FLOAT64)
        self._gaps = self.costs(self.mean)[:, 0]
        self._gaps[self.starts[1:] - 1] = -1

    @property
    def working_width(self) -> int:
        return len(self.numbers) + 2 * len(self.coded) + bool(len(self.coded))

    @cached_property
    def scales(self) -> Array:
        """What makes blends Euclidean."""
        return np.concatenate([self.number_scales, np.sqrt(self.level_weights).repeat(np.diff(self.starts))])

    def slots(self, column: int) -> slice:
        """Those of one of the `coded` columns, in a blend."""
        return slice(*(self.starts[column : column + 2] + len(self.numbers)))

    def are_blends(self, table: Any) -> bool:
        return isinstance(table, Blends) or table.shape[1] != self.columns

    def prepare(self, dtype: np.dtype[Any], block: Array) -> Array:
        """Records as working rows."""
        if self.origin.any():
            block = block.astype(exact_dtype([block])) - np.bincount(self.numbers, self.origin, self.columns)
        out = allocate((len(block), self.working_width), dtype)
        _prepare_kernel(dtype)(
            as_rows(block, dtype, True), self.numbers, self._fills, self.coded, self.starts, self._gaps, out
        )
        return out

    def codes(self, rows: Array) -> Array:
        """Those of working rows."""
        return rows[:, len(self.numbers) :][:, : len(self.coded)]

    def blends(self, block: Array) -> Array:
        """Records as blends, in float64."""
        if self.are_blends(block):
            return block
        rows, count = self.prepare(FLOAT64, block), len(self.numbers)
        blends = allocate((len(rows), self.width), FLOAT64, "Drop the columns that have very many levels.")
        blends[:, :count], blends[:, count:] = rows[:, :count] + self.origin, 0
        for column, codes in enumerate(self.codes(rows).T):
            own, is_missing = blends[:, self.slots(column)], np.isnan(codes)
            own[is_missing] = self.mean[0, self.slots(column)]
            own[~is_missing, np.minimum(codes[~is_missing], own.shape[1] - _SPARE_SLOTS).astype(np.intp)] = 1
        return blends

    def settled(self, blends: Array, rounds: bool = True) -> Array:
        """Make blends, in place, just what `written` can say: a rank is the mean of its places, and a period whole."""
        numbers = blends[:, : len(self.numbers)]
        for at in np.flatnonzero(self._is_rank):
            shares = blends[:, self.slots(self.coded.searchsorted(self.numbers[at]))]
            numbers[:, at] = (shares * np.arange(shares.shape[1])).sum(axis=1)
        if rounds:
            numbers[:, self._is_whole] = numbers[:, self._is_whole].round()
        return blends

    def costs(self, blends: Array) -> Array:
        """Slots x blends: what a record with that slot adds to its squared distance from that blend."""
        costs, each = np.empty((self.starts[-1], len(blends))), np.arange(len(blends))
        for column, weight in enumerate(self.level_weights):
            shares = blends[:, self.slots(column)].astype(FLOAT64, copy=False)
            # The squares of all the other shares. Only beside the largest could a subtraction cancel.
            squares, largest = shares * shares, (each, shares.argmax(axis=1))
            others = squares.sum(axis=1, keepdims=True) - squares
            squares[largest] = 0
            others[largest] = squares.sum(axis=1)
            others += np.square(np.subtract(1, shares, out=squares), out=squares)
            others[:, -1] = np.square(
                np.subtract(shares, self.shares[self.starts[column] : self.starts[column + 1]], out=squares),
                out=squares,
            ).sum(axis=1)
            np.multiply(others.T, weight, out=costs[self.starts[column] : self.starts[column + 1]])
        return costs

    def written(self, blends: Array) -> Array:
        """In the columns' own units. A category is a dict of its levels' shares, from the largest."""
        if all(kind == NUMBER for kind, _ in self.codings):
            return blends
        cells = np.empty((len(blends), self.columns), object)
        for values, at, is_unknown in zip(blends.T, self.numbers, self._is_unknown, strict=False):
            cells[:, at] = as_written(values + (np.nan if is_unknown else 0), *self.codings[at])
        for column, at in enumerate(self.coded):
            levels = object_array([*(self.codings[at][1] or ()), None])
            for row, shares in enumerate(blends[:, self.slots(column)]):
                held = np.flatnonzero(shares > 0)
                held = held[(-shares[held]).argsort(kind="stable")]
                cells[row, at] = dict(zip(levels[held].tolist(), shares[held].tolist(), strict=True))
        return cells

    def read_blends(self, given: Any, name: str) -> Blends | None:
        """The reverse, if any category of this table is such a dict."""
        if (
            not len(self.coded)
            or getattr(given, "shape", (0, 0))[1] != self.columns
            or getattr(given, "dtype", np.dtype(object)).kind != "O"
        ):
            return None
        columns = list(columns_of(given, name))
        mappings = {column: columns[at].mappings() for column, at in enumerate(self.coded)}
        if not any(mappings.values()):
            return None
        for column, at in enumerate(self.coded):
            columns[at] = columns[at].without(list(mappings[column])) if mappings[column] else columns[at]
        blends = self.blends(coded_columns([columns], self.codings, [given.shape[0]])[0][:])
        for column, at in enumerate(self.coded):
            for row, shares in mappings[column].items():
                blends[row, self.slots(column)] = self._in_slots(shares, at, f"row {row} of {columns[at].title}")
        return Blends(self.settled(blends, rounds=False), self.codings)

    def _in_slots(self, shares: Mapping[Any, Any], at: int, title: str) -> Array:
        levels, values = self.codings[at][1] or {}, real_array(np.array(list(shares.values())), title)
        if not ((values >= 0).all() and abs(values.sum() - 1) < 1e-4):
            raise ValueError(f"the shares in {title} must not be negative, and must sum to 1")
        places = np.fromiter((levels.get(level, len(levels)) for level in shares), np.intp, len(shares))
        return np.bincount(places, values, len(levels) + _SPARE_SLOTS)
