"""Strings, categories and sets as numbers. Both sides share one encoding, so equal cells get equal codes."""

import datetime
import itertools
import math
import numbers
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from nearfield._engine.measure import Array, Table
from nearfield._inputs.frames import Frame, holds_numbers, series_numbers
from nearfield._inputs.numbers import Columns, is_missing
from nearfield._inputs.tables import Sets, Words, as_numbers, dense, is_sparse
from nearfield._runtime.once import imported

Levels = dict[Hashable, int]

_QUANTITY = numbers.Number | datetime.date | datetime.timedelta


def columns_of(table: Any) -> list[Any]:
    """The narwhals Series of a Frame, or the 1-D columns of an array."""
    return table.series() if isinstance(table, Frame) else list(dense(table if hasattr(table, "T") else table[:]).T)


def is_numeric(column: Any) -> bool:
    return column.dtype.kind in "biuf" if isinstance(column, np.ndarray) else holds_numbers(column)


def column_numbers(column: Any, name: str) -> Array:
    return (
        as_numbers(column[:, None], name)[:][:, 0] if isinstance(column, np.ndarray) else series_numbers(column, name)
    )


def codes(column: Any, levels: Levels, name: str) -> Array:
    """Each cell's number in `levels`, which grows to hold new ones. Missing cells are NaN."""

    def code(cell: Any) -> float:
        if type(cell) is datetime.date:
            cell = datetime.datetime(cell.year, cell.month, cell.day)
        return math.nan if is_missing(cell) else levels.setdefault(cell, len(levels))

    if not isinstance(column, np.ndarray):
        nw = imported("narwhals")
        if column.dtype in (nw.String, nw.Categorical, nw.Enum):
            distinct = column.drop_nulls().unique(maintain_order=True).to_list()
            if not distinct:
                return np.full(len(column), np.nan)
            return column.replace_strict(
                distinct, [float(code(cell)) for cell in distinct], return_dtype=nw.Float64
            ).to_numpy()
    if isinstance(column, np.ndarray) and column.dtype.kind in "Mm":  # tolist() makes nanoseconds plain integers
        coarse = column.astype(f"{column.dtype.kind}8[us]")
        cells = [
            short if short is None or np.array(short, coarse.dtype) == cell else cell
            for short, cell in zip(coarse.tolist(), column, strict=True)
        ]
    else:
        cells = column.tolist() if isinstance(column, np.ndarray) else column.to_list()
    try:
        known = {cell: code(cell) for cell in dict.fromkeys(cells)}
    except TypeError as error:
        raise TypeError(f"the cells of {name} must be numbers, strings or other hashable labels") from error
    return np.fromiter(map(known.__getitem__, cells), np.float64, len(cells))


def _holds_numbers(table: Any) -> bool:
    if isinstance(table, Frame):
        return table.holds_numbers()
    return not isinstance(table, Words) and (isinstance(table, Sets) or is_sparse(table) or table.dtype.kind in "biufc")


def _characters(words: Words, name: str, length: int) -> Array:
    stray = next(((row, word) for row, word in enumerate(words) if word is not None and len(word) != length), None)
    if stray:
        raise ValueError(
            f"strings must all have the same length, but row {stray[0]} of {name} has {len(stray[1])} characters, "
            f"not {length}. To compare whole strings as categories, pass a 2-D table of them."
        )
    text = "".join(word.decode("latin-1") if isinstance(word, bytes) else word or " " * length for word in words)
    cells = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4").reshape(len(words), length)
    return np.where([[word is None] for word in words], np.nan, cells) if None in words else cells


def as_labels(tables: Sequence[Any], names: Sequence[str]) -> list[Table]:
    """Tables of numbers in which two cells are equal just where the given ones are."""
    if all(map(_holds_numbers, tables)):
        return list(map(as_numbers, tables, names))
    if all(isinstance(table, Words) for table in tables):
        length = len(next(word for word in tables[0] if word is not None))
        return [_characters(table, name, length) for table, name in zip(tables, names, strict=True)]
    if any(isinstance(table, Words | Sets) or is_sparse(table) for table in tables):
        raise TypeError(f"{' and '.join(names)} must hold the same kind of record: strings, or rows of categories")
    require_same_width(tables, names)
    encoded, all_levels = [], []
    for columns in zip(*map(columns_of, tables), strict=True):
        levels: Levels | None = None if all(map(is_numeric, columns)) else {}
        encoded.append(
            [
                column_numbers(*each) if levels is None else codes(each[0], levels, each[1])
                for each in zip(columns, names, strict=True)
            ]
        )
        all_levels.append(levels)
    return [Mixed(columns, table.shape[0], all_levels) for table, *columns in zip(tables, *encoded, strict=True)]


class Mixed(Columns):
    """Numbers and codes side by side. `levels` has each coded column's codes, and None for the others.

    `times` has "M" for a column of dates and "m" for one of durations, which are held in seconds.
    """

    def __init__(
        self, columns: Sequence[Array], count: int, levels: list[Levels | None], times: Sequence[str] = ()
    ) -> None:
        super().__init__(columns, count)
        self.levels, self.categorical = levels, [known is not None for known in levels]
        self.times: list[Any] = list(times) or [""] * len(levels)


def _quantities(column: Any, name: str) -> Array | None:
    """A column as an array of numbers, dates or durations; None if it holds anything else."""
    if is_numeric(column):
        return column_numbers(column, name)
    if not isinstance(column, np.ndarray):
        if not (column.dtype.is_temporal() or str(column.dtype) in ("Object", "Unknown")):
            return None
        column = column.to_numpy()
    if column.dtype.kind == "O":
        cells = [None if is_missing(cell) else cell for cell in column]
        for kind, dtype in ((datetime.date, "M8[us]"), (datetime.timedelta, "m8[us]")):
            if any(cell is not None for cell in cells) and all(isinstance(cell, kind | None) for cell in cells):
                return np.array(list(map(_in_utc, cells)), dtype)
    try:
        return column if column.dtype.kind in "Mm" else column_numbers(column, name)
    except TypeError:
        return None


def _in_utc(cell: Any) -> Any:
    return cell.astimezone(datetime.UTC).replace(tzinfo=None) if getattr(cell, "tzinfo", None) else cell


def _in_seconds(values: Any) -> Array:
    if values.dtype.kind not in "Mm":
        return values
    whole = values.astype(f"{values.dtype.kind}8[s]")
    seconds, rest = (
        np.where(np.isnat(values), np.nan, whole.astype(np.int64)),
        (values - whole) / np.timedelta64(1, "s"),
    )
    return seconds + rest.astype(np.longdouble) if np.nan_to_num(rest).any() else seconds


def as_mixed(tables: Sequence[Any], names: Sequence[str], fitted: Sequence[Levels | None] | None = None) -> list[Table]:
    """Numbers as they are, and categories as codes. With `fitted` levels, those say which column is which."""
    if any(isinstance(table, Words | Sets) for table in tables):
        raise TypeError(f"{' and '.join(names)} must be tables, with a number or a category in each cell")
    if all(map(_holds_numbers, tables)) and all(known is None for known in fitted or ()):
        return list(map(as_numbers, tables, names))
    require_same_width(tables, names)
    if fitted is not None and len(fitted) != tables[0].shape[1]:
        raise ValueError(f"the metric has {len(fitted)} columns, but the records have {tables[0].shape[1]}")
    encoded, all_levels, times = [], [], []
    for at, columns in enumerate(zip(*map(columns_of, tables), strict=True)):
        known = fitted[at] if fitted else None
        values = [] if known is not None else list(map(_quantities, columns, names))
        if known is None and fitted:
            for place, (column, name) in enumerate(zip(columns, names, strict=True)):
                if values[place] is None:
                    stray: Levels = {}
                    values[place] = codes(column, stray, name)
                    if stray:
                        cell = next((cell for cell in stray if not isinstance(cell, _QUANTITY)), next(iter(stray)))
                        raise TypeError(
                            f"column {getattr(column, 'name', at)!r} of {name} holds {cell!r}, but was fitted on "
                            "numbers or dates. Give the column one type in fitting and here."
                        )
        elif known is not None or any(each is None for each in values):
            known = dict(known or {})
            values = [codes(column, known, name) for column, name in zip(columns, names, strict=True)]
        encoded.append(list(map(_in_seconds, values)))
        all_levels.append(known)
        times.append(next((each.dtype.kind for each in values if each is not None and each.dtype.kind in "Mm"), ""))
    return [Mixed(columns, table.shape[0], all_levels, times) for table, *columns in zip(tables, *encoded, strict=True)]


def cluster_codes(labels: Any, count: int, noise: Any) -> Array:
    """A whole number for each record's label, and -1 for the label `noise`."""
    if not isinstance(noise, Hashable) or (noise is not None and is_missing(noise)):
        raise TypeError(f"noise must be one label, or None; got {noise!r}")
    labels = labels.tolist() if np.ma.is_masked(labels) else labels
    given = np.asarray(labels)
    if given.shape != (count,):
        raise ValueError(f"labels must have one label for each of the {count} records, but has shape {given.shape}")
    if given.dtype.kind in "iu" and count and -1 <= given.min() <= given.max() < count:
        return np.where(given == noise, -1, given.astype(np.intp) + 1)
    levels: Levels = {}
    numbered = codes(np.asarray(labels, object), levels, "labels")
    if np.isnan(numbered).any():
        raise ValueError(f"labels is missing in row {np.isnan(numbered).argmax()}")
    return np.where(numbered == levels.get(noise, -1), -1, numbered).astype(np.intp)


def as_members(tables: Sequence[Any], names: Sequence[str]) -> list[Table]:
    """Sets as sparse boolean rows, with a column for each element; other tables as numbers."""
    if not any(isinstance(table, Sets) for table in tables):
        return list(map(as_numbers, tables, names))
    if not all(isinstance(table, Sets) for table in tables):
        raise TypeError(f"{' and '.join(names)} must both hold sets, or neither")
    csr_array = imported("scipy.sparse").csr_array
    missing = frozenset([object()])  # a missing set holds one element of its own, whose cell is NaN
    tables = [[missing if members is None else members for members in sets] for sets in tables]
    elements = dict.fromkeys(itertools.chain.from_iterable(itertools.chain(*tables)))
    column_of = dict(zip(elements, itertools.count()))
    encoded = []
    for sets in tables:
        starts = np.cumsum([0, *map(len, sets)])
        columns = np.fromiter(map(column_of.__getitem__, itertools.chain.from_iterable(sets)), np.intp, starts[-1])
        unknown = column_of.get(*missing)
        cells = np.ones(len(columns), bool) if unknown is None else np.where(columns == unknown, np.nan, 1)
        rows = csr_array((cells, columns, starts), shape=(len(sets), len(column_of)))
        rows.sort_indices()
        encoded.append(rows)
    return encoded


def require_same_width(tables: Sequence[Any], names: Sequence[str]) -> None:
    if tables[0].shape[1] != tables[-1].shape[1]:
        raise ValueError(
            f"{names[0]} and {names[-1]} must have the same number of columns, but have "
            f"{tables[0].shape[1]} and {tables[-1].shape[1]}"
        )
