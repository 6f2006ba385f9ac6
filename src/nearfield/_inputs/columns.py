"""One column of a table, and the one decision of what kind it is, whichever library it came from."""

import datetime
import numbers
import reprlib
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from nearfield._inputs.numbers import is_missing, real_array, with_gaps
from nearfield._runtime.memory import require_room
from nearfield._runtime.once import cached_property, imported
from nearfield._types import Array

NUMBER, RANK, CATEGORY, DATE, DURATION, TIME_OF_DAY = "number", "rank", "category", "date", "duration", "time of day"
"""The kinds of column. A period's kind names its length too, as in "period[M]"."""

_EPOCH = datetime.date(1970, 1, 1)

Levels = dict[Hashable, int]
"""The code of each level of a category or a rank."""

_KIND_OF_CELL = (
    (datetime.date | np.datetime64, DATE),
    (datetime.timedelta | np.timedelta64, DURATION),
    (datetime.time, TIME_OF_DAY),
    (numbers.Number | np.bool_, NUMBER),
)


def is_period(kind: str) -> bool:
    return kind.startswith("period[")


def is_time(kind: str) -> bool:
    return kind in (DATE, DURATION, TIME_OF_DAY) or is_period(kind)


def _kind_of_cell(cell: Any) -> str:
    if hasattr(cell, "freqstr") and hasattr(cell, "ordinal"):
        return f"period[{cell.freqstr}]"
    if hasattr(cell, "closed_left"):  # an interval, such as an age band
        return RANK
    return next((kind for cell_type, kind in _KIND_OF_CELL if isinstance(cell, cell_type)), CATEGORY)


def _as_numpy_time(cell: Any) -> Any:
    """A date or a duration, in UTC and with all its digits."""
    if hasattr(cell, "asm8"):
        return cell.asm8
    cell = cell.astimezone(datetime.UTC).replace(tzinfo=None) if getattr(cell, "tzinfo", None) else cell
    return np.timedelta64(cell) if isinstance(cell, datetime.timedelta | np.timedelta64) else np.datetime64(cell)


def _in_seconds(times: Array) -> Array:
    whole = times.astype(f"{times.dtype.kind}8[s]")
    seconds, rest = np.where(np.isnat(times), np.nan, whole.astype(np.int64)), (times - whole) / np.timedelta64(1, "s")
    return seconds + rest.astype(np.longdouble) if np.nan_to_num(rest).any() else seconds


def _as_label(cell: Any) -> Hashable:
    """One spelling of each date and duration, whatever its type, unit and zone."""
    if not isinstance(cell, datetime.date | datetime.timedelta | np.datetime64 | np.timedelta64):
        return cell
    exact = _as_numpy_time(cell)
    coarse = exact.astype(f"{exact.dtype.kind}8[us]")
    return coarse.item() if coarse == exact else exact


def object_array(cells: Any) -> Array:
    """A flat array of these very objects, even if they are sequences."""
    return np.fromiter(cells, object, len(cells))


class Column:
    """Cells of any dtype. With `positions`, row i holds `cells[positions[i]]`, or nothing where that is -1.

    `title` names the column in messages. A library that knows the kind `declares` it; a rank's cells are then in order.
    """

    def __init__(self, cells: Array, title: str, positions: Array | None = None, declares: str | None = None) -> None:
        self._cells, self.title, self._positions, self._declared = cells, title, positions, declares

    @cached_property
    def kind(self) -> str | None:
        """From the type; for objects, from all of them. None for objects that are all missing, which suit any kind."""
        dtype = self._cells.dtype
        if self._declared or dtype.kind not in "OcV":
            return self._declared or {"M": DATE, "m": DURATION}.get(
                dtype.kind, NUMBER if dtype.kind in "biuf" else CATEGORY
            )
        # One cell of each type speaks for the rest, but periods of one type may differ in length.
        examples = {(type(cell), getattr(cell, "freqstr", None)): cell for cell in self._present}.values()
        if stray := [cell for cell in examples if np.iscomplexobj(cell) or not isinstance(cell, Hashable)]:
            advice = ". Centres of shares need their fit's effective_metric_." * isinstance(stray[0], Mapping)
            held = f"{reprlib.repr(stray[0])}{advice}"
            raise TypeError(f"{self.title} must hold one number, date or label in each cell, but holds {held}")
        kinds = set(map(_kind_of_cell, examples))
        if len(kinds) > 1 and all(map(is_time, kinds)):
            raise TypeError(f"{self.title} mixes {' with '.join(sorted(kinds))}; give it one type")
        return CATEGORY if len(kinds) > 1 else kinds.pop() if kinds else None

    @cached_property
    def _is_missing(self) -> Array:
        return np.fromiter(map(is_missing, self._cells), bool, len(self._cells))

    @property
    def _present(self) -> Array:
        return self._cells[~self._is_missing]

    @property
    def order(self) -> list[Hashable] | None:
        """The levels that the column's type puts in order."""
        return list(map(_as_label, self._cells)) if self._declared == RANK else None

    def is_empty(self) -> bool:
        return bool(np.isnan(self.codes({})).all())

    def undeclared(self) -> "Column":
        """The same cells, to be judged by what they are."""
        return Column(self._cells, self.title, self._positions)

    def mappings(self) -> dict[int, Mapping[Any, Any]]:
        """The cells that are dicts, by row."""
        cells = self._cells if self._cells.dtype.kind == "O" and self._positions is None else ()
        if not any(issubclass(kind, Mapping) for kind in set(map(type, cells))):
            return {}
        return {row: cell for row, cell in enumerate(cells) if isinstance(cell, Mapping)}

    def without(self, rows: list[int]) -> "Column":
        """The same objects, with these rows missing."""
        cells = self._cells.copy()
        cells[rows] = None
        return Column(cells, self.title)

    def taken(self, rows: Array) -> "Column":
        cells, positions = (
            (self._cells[rows], None) if self._positions is None else (self._cells, self._positions[rows])
        )
        return Column(cells, self.title, positions, self._declared)

    def _by_row(self, values: Array) -> Array:
        """From one value for each cell to one for each row."""
        if self._positions is None:
            return values
        is_missing = self._positions < 0
        return with_gaps(values[self._positions[~is_missing]], is_missing)

    def numbers(self) -> Array:
        """As real numbers, with NaN for the missing. A plain column is not copied."""
        self.kind  # noqa: B018  (refuses cells that no metric takes)
        return self._by_row(real_array(self._cells, self.title))

    def quantities(self) -> Array:
        """A column of numbers or of time: periods are counted, and any other time is in seconds."""
        if not is_time(self.kind or ""):
            return self.numbers()
        if self._cells.dtype.kind != "O":
            return self._by_row(_in_seconds(self._cells))
        if self.kind in (DATE, DURATION):
            values = _in_seconds(np.array(list(map(_as_numpy_time, self._present))))
        elif self.kind == TIME_OF_DAY:
            values = _in_seconds(
                np.array([_as_numpy_time(datetime.datetime.combine(_EPOCH, t)) for t in self._present])
            )
        else:
            values = np.array([period.ordinal for period in self._present])
        return self._by_row(with_gaps(values, self._is_missing))

    def codes(self, levels: Levels) -> Array:
        """Each row's code in `levels`, which gains new ones in the order of their first rows. NaN if missing."""
        cells, positions = self._cells, self._positions
        if positions is not None:
            firsts = np.full(len(cells) + 1, len(positions))
            np.minimum.at(firsts, positions, np.arange(len(positions)))
            used = firsts[:-1].argsort()[: np.count_nonzero(firsts[:-1] < len(positions))]
            by_cell = np.full(len(cells) + 1, np.nan)
            by_cell[used] = Column(cells[used], self.title).codes(levels)
            return by_cell[positions]
        listed = list(cells) if cells.dtype.kind in "Mm" else cells.tolist()  # which makes nanoseconds plain integers
        try:
            known = {
                cell: np.nan if is_missing(cell) else levels.setdefault(_as_label(cell), len(levels))
                for cell in dict.fromkeys(listed)
            }
        except TypeError as error:
            raise TypeError(f"the cells of {self.title} must be numbers, strings or other hashable labels") from error
        is_narrow = cells.dtype.kind == "f" and cells.itemsize <= 4 and len(levels) < 1 << 24  # so float32 stays
        return np.fromiter(map(known.__getitem__, listed), np.float32 if is_narrow else np.float64, len(listed))


def as_written(values: Array, kind: str, levels: Levels | None) -> Array:
    """The reverse of `Column.codes` and `Column.quantities`."""
    if levels is not None:
        level_of = {code: level for level, code in levels.items()}
        return object_array(list(map(level_of.get, values.tolist())))
    if not is_time(kind):
        return values
    if is_period(kind):
        period, length = imported("pandas").Period, kind.removeprefix("period[").removesuffix("]")
        return object_array([None if np.isnan(each) else period(ordinal=int(each), freq=length) for each in values])
    nanoseconds, unit = np.round(np.nan_to_num(values).astype(np.longdouble) * 1e9), "m8" if kind == DURATION else "M8"
    times = np.round(nanoseconds / 1000).astype(np.int64).astype(f"{unit}[us]").astype(object)
    times[np.isnan(values)] = None
    if kind == TIME_OF_DAY:
        return object_array([each and each.time() for each in times])
    for at in np.flatnonzero((np.abs(nanoseconds) < 2.0**63) & (nanoseconds % 1000 != 0)):  # finer than Python's types
        times[at] = np.int64(nanoseconds[at]).astype(f"{unit}[ns]")
    return times


def stacked_vectors(cells: Array, title: str, vector: Any = list | np.ndarray) -> Array | None:
    """Cells that are vectors as the rows of one array, with a missing one as missing cells. None for other cells."""
    if cells.dtype.kind != "O":
        return None
    first = next((cell for cell in cells if isinstance(cell, vector) or not is_missing(cell)), None)
    if not isinstance(first, vector):
        return None
    is_gap = np.fromiter((not isinstance(cell, vector) for cell in cells), bool, len(cells))
    for row, (cell, lacks_vector) in enumerate(zip(cells, is_gap, strict=True)):
        if not (is_missing(cell) if lacks_vector else len(cell) == len(first)):
            raise ValueError(
                f"the vectors in {title} must all have the same length, {len(first)}, but row {row} holds {cell!r}. "
                "To compare lists of items, convert each to a set."
            )
    return with_gaps(exact_array(cells[~is_gap].tolist()), is_gap)


def exact_array(given: Any) -> Array:
    """`np.asarray`, but as objects where that would turn numbers into text, or round long integers beside floats."""
    if isinstance(given, list | tuple) and given and isinstance(given[0], list | tuple | np.ndarray):
        require_room(
            17 * len(given) * (given[0].size if isinstance(given[0], np.ndarray) else len(given[0])),
            "the records, as an array,",
            "Pass them in parts.",
        )
    array = np.asarray(given)
    may_be_rounded = array.dtype == np.float64 and (np.abs(array) >= 2.0**53).any()
    return np.asarray(given, object) if array.dtype.kind in "US" or may_be_rounded else array
