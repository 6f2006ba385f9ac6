"""Strings, categories and sets as numbers. Both sides share one encoding, so equal cells get equal codes."""

import itertools
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from nearfield._inputs.columns import CATEGORY, NUMBER, Column, Levels
from nearfield._inputs.mixed import Coding, Mixed, columns_of, holds_numbers
from nearfield._inputs.numbers import is_missing
from nearfield._inputs.tables import Sets, Words, as_numbers, is_sparse, require_same_width
from nearfield._runtime.once import imported
from nearfield._types import Array, Table

_MISSING_SET = frozenset([object()])
_ANY_ELEMENTS = 2**31 - 1  # a sparse row's width costs nothing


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
    if all(map(holds_numbers, tables)):
        return list(map(as_numbers, tables, names))
    if all(isinstance(table, Words) for table in tables):
        length = len(next(word for word in tables[0] if word is not None))
        return [_characters(table, name, length) for table, name in zip(tables, names, strict=True)]
    if any(isinstance(table, Words | Sets) or is_sparse(table) for table in tables):
        raise TypeError(f"{' and '.join(names)} must hold the same kind of record: strings, or rows of categories")
    require_same_width(tables, names)
    encoded, codings = [], list[Coding]()
    for columns in zip(*map(columns_of, tables, names), strict=True):
        levels: Levels | None = None if all(column.kind in (NUMBER, None) for column in columns) else {}
        encoded.append([column.numbers() if levels is None else column.codes(levels) for column in columns])
        codings.append((NUMBER if levels is None else CATEGORY, levels))
    return [Mixed(columns, table.shape[0], codings) for table, *columns in zip(tables, *encoded, strict=True)]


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
    numbered = Column(np.asarray(labels, object), "labels").codes(levels)
    if np.isnan(numbered).any():
        raise ValueError(f"labels is missing in row {np.isnan(numbered).argmax()}")
    return np.where(numbered == levels.get(noise, -1), -1, numbered).astype(np.intp)


class Elements:
    """A column for each element of some sets, and more for those of any later sets. A missing set is one NaN cell."""

    def __init__(self) -> None:
        self._columns: Levels = {}

    def learned(self, sets: Sets) -> Table:
        return self.encoded(sets, self._columns)

    def encoded(self, sets: Sets, new: Levels | None = None) -> Table:
        """New elements are numbered in `new`, so that nothing here changes unless that is our own."""
        known, filled = self._columns, [_MISSING_SET if members is None else members for members in sets]
        elements, new = list(itertools.chain.from_iterable(filled)), {} if new is None else new
        unseen = [element for element in dict.fromkeys(elements) if element not in known]
        new.update(zip(unseen, itertools.count(len(known))))
        column_of = known.__getitem__ if new is known else lambda element: known.get(element, new.get(element))
        columns = np.fromiter(map(column_of, elements), np.intp, len(elements))
        cells = (
            np.where(columns == column_of(*_MISSING_SET), np.nan, 1) if None in sets else np.ones(len(columns), bool)
        )
        starts = np.cumsum([0, *map(len, filled)])
        rows = imported("scipy.sparse").csr_array((cells, columns, starts), shape=(len(sets), _ANY_ELEMENTS))
        rows.sort_indices()
        return rows

    def __len__(self) -> int:
        return len(self._columns)


def as_members(tables: Sequence[Any], names: Sequence[str]) -> list[Table]:
    """Sets as sparse boolean rows, with a column for each element; other tables as numbers."""
    if not any(isinstance(table, Sets) for table in tables):
        return list(map(as_numbers, tables, names))
    if not all(isinstance(table, Sets) for table in tables):
        raise TypeError(f"{' and '.join(names)} must both hold sets, or neither")
    elements = Elements()
    encoded = list(map(elements.learned, tables))
    return [
        type(rows)((rows.data, rows.indices, rows.indptr), shape=(rows.shape[0], len(elements))) for rows in encoded
    ]


def cluster_members(labels: Any, count: int, noise: Any) -> list[tuple[Any, Array]]:
    """Each cluster's label and rows, in the order of the labels."""
    codes, given = cluster_codes(labels, count, noise), np.asarray(labels, object if isinstance(labels, list) else None)
    order = codes.argsort(kind="stable")
    members = [rows for rows in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1) if codes[rows[0]] >= 0]
    groups = zip(given[[rows[0] for rows in members]].tolist(), members, strict=True)
    declared = {level: at for at, level in enumerate(getattr(getattr(labels, "dtype", None), "categories", ()))}
    return sorted(groups, key=lambda group: (declared.get(group[0], 0), isinstance(group[0], str), group[0]))
