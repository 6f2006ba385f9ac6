"""Tables of numbers, ranks, time and categories, as numbers. All sides share one encoding."""

import numbers
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from nearfield._inputs.columns import CATEGORY, NUMBER, RANK, Column, Levels, is_time
from nearfield._inputs.frames import Frame
from nearfield._inputs.numbers import Columns
from nearfield._inputs.tables import Sets, Words, as_numbers, dense, is_sparse, require_same_width
from nearfield._runtime.memory import require_room
from nearfield._types import Array, Table

_COLUMN_BYTES = 128  # a column's kind, its range, and the parameters that follow from them

UNCHECKED = ""
"""In place of the kind of a fitted column of numbers or of time, where it is not known which."""

Coding = tuple[str, Levels | None]
"""A column's kind, and its levels if it is a category or a rank."""


class Mixed(Columns):
    """Numbers, seconds and codes side by side."""

    def __init__(self, columns: Sequence[Array], count: int, codings: Sequence[Coding]) -> None:
        super().__init__(columns, count)
        self.codings = list(codings)


class Blends(Mixed):
    """Rows in which a category holds each level's share. Its blocks are wider than its `shape` says; see `OneHot`."""

    def __init__(self, blends: Array, codings: Sequence[Coding]) -> None:
        self.columns, self.codings, self.shape, self.dtype = (
            [blends],
            list(codings),
            (len(blends), len(codings)),
            blends.dtype,
        )

    def __getitem__(self, rows: Any) -> Array:
        return self.columns[0][rows]

    def taken(self, rows: Array) -> Table:
        return Blends(self[rows], self.codings)


def codings_of(table: Table) -> list[Coding]:
    if hasattr(table, "codings"):
        return table.codings
    require_room(_COLUMN_BYTES * table.shape[1], f"the ranges of {table.shape[1]:,} columns", "Drop the empty ones.")
    return [(NUMBER, None)] * table.shape[1]


def is_all_numbers(table: Table) -> bool:
    return not isinstance(table, Mixed) or all(kind in (NUMBER, UNCHECKED) for kind, _ in table.codings)


def columns_of(table: Any, name: str) -> list[Column]:
    if isinstance(table, Frame):
        return table.columns
    cells: Any = dense(table[:])
    if np.ma.is_masked(cells):
        cells = np.where(cells.mask, None, cells.data.astype(object))
    return [Column(column, f"column {at} of {name}") for at, column in enumerate(cells.T)]


def holds_numbers(table: Any) -> bool:
    if isinstance(table, Frame):
        return table.holds_numbers()
    return not isinstance(table, Words) and (isinstance(table, Sets) or is_sparse(table) or table.dtype.kind in "biufc")


def _common_order(columns: Sequence[Column]) -> list[Hashable]:
    """The longest declared order, in which all others must lie. Intervals that declare none are sorted."""
    found: Levels = {}
    for column in columns:
        column.codes(found)
    orders = [order for column in columns if (order := column.order) is not None]
    common = max(orders, key=len) if orders else sorted(found, key=lambda level: getattr(level, "mid", np.inf))
    place = {level: at for at, level in enumerate(common)}
    for order in orders:
        places = [place[level] for level in order if level in place]
        if places != sorted(places):
            raise ValueError(f"{' and '.join(column.title for column in columns)} put their levels in different orders")
    if stray := [level for level in found if level not in place]:
        raise ValueError(
            f"{stray[0]!r} has no place in the order of {columns[-1].title}. Give the column one type in both tables."
        )
    return common


def _learned_coding(columns: Sequence[Column]) -> Coding:
    kinds = {column.kind for column in columns if column.kind}
    if len(kinds) > 1:  # a column of nothing but missing cells has its type by chance
        kinds = {column.kind for column in columns if column.kind and not column.is_empty()} or {NUMBER}
    if RANK in kinds:
        return RANK, {level: code for code, level in enumerate(_common_order(columns))}
    if len(kinds) > 1 and any(map(is_time, kinds)):
        held = ", and ".join(f"{column.title} is of the kind {column.kind!r}" for column in columns)
        raise TypeError(f"{held}. Give the column one type in both tables.")
    return (CATEGORY, {}) if CATEGORY in kinds else (kinds.pop() if kinds else NUMBER, None)


def _quantities(column: Column, kind: str) -> Array:
    if column.kind in (CATEGORY, RANK):  # such as integers that are stored as categories in this batch
        found: Levels = {}
        column.codes(found)
        if stray := [level for level in found if Column(np.array([level], object), "").kind != (kind or NUMBER)]:
            raise TypeError(
                f"{column.title} holds {stray[0]!r}, but was fitted on numbers or time. Give the column one type in "
                "fitting and here."
            )
        column = column.undeclared()
    values = column.quantities()
    if kind not in (column.kind, UNCHECKED) and not np.isnan(values).all():
        raise TypeError(
            f"{column.title} is of the kind {column.kind!r}, but was fitted as {kind!r}. Give the column one type in "
            "fitting and here."
        )
    return values


def _encoded(columns: Sequence[Column], coding: Coding) -> tuple[list[Array], Coding]:
    kind, known = coding
    if known is None:
        return [_quantities(column, kind) for column in columns], coding
    levels = dict(known)
    codes = [column.codes(levels) for column in columns]
    if kind != RANK:
        return codes, (kind, levels)
    listed: list[Any] = list(levels)
    are_numbers = len(listed) > len(known) > 0 and all(isinstance(level, numbers.Real) for level in listed)
    if are_numbers and (old := listed[: len(known)]) == sorted(old):  # a new number lies among its neighbours
        places = np.append(np.interp(listed, old, list(known.values())), np.nan)
        return [places[np.nan_to_num(each, nan=-1).astype(np.intp)] for each in codes], coding
    # Any other new level has no place in the order, so it goes farther from every other than the ends are apart.
    far = -len(known) - 1
    levels = {level: code if code < len(known) else code * far for level, code in levels.items()}
    return [np.where(each < len(known), each, each * far) for each in codes], (kind, levels)


def as_mixed(tables: Sequence[Any], names: Sequence[str], fitted: Sequence[Coding] | None = None) -> list[Table]:
    """Numbers and time as quantities, and the rest as codes. What was `fitted` says which column is which."""
    if any(isinstance(table, Words | Sets) for table in tables):
        raise TypeError(f"{' and '.join(names)} must be tables, with a number or a category in each cell")
    if all(map(holds_numbers, tables)) and all(kind in (NUMBER, UNCHECKED) for kind, _ in fitted or ()):
        return list(map(as_numbers, tables, names))
    require_same_width(tables, names)
    if fitted is not None and len(fitted) != tables[0].shape[1]:
        raise ValueError(f"the metric has {len(fitted)} columns, but the records have {tables[0].shape[1]}")
    return coded_columns(list(map(columns_of, tables, names)), fitted, [table.shape[0] for table in tables])


def coded_columns(
    tables: Sequence[Sequence[Column]], fitted: Sequence[Coding] | None, counts: Sequence[int]
) -> list[Table]:
    by_place = list(zip(*tables, strict=True))
    encoded, codings = zip(*map(_encoded, by_place, fitted or map(_learned_coding, by_place)), strict=True)
    return [Mixed(columns, count, codings) for count, *columns in zip(counts, *encoded, strict=True)]


def read_training(given: Any, declared: Mapping[int, str | Coding]) -> Table:
    """`as_mixed`, where some columns are `declared` to be categories, or to have a coding."""
    if not declared or isinstance(given, Words | Sets):
        return as_mixed([given], ["X"])[0]
    columns = columns_of(given, "X")
    codings: list[Any] = [declared.get(at) or _learned_coding([column]) for at, column in enumerate(columns)]
    return coded_columns(
        [columns], [(CATEGORY, {}) if each == CATEGORY else each for each in codings], [given.shape[0]]
    )[0]
