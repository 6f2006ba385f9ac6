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
