"""pandas, polars and Arrow tables: their column names, and their cells as numbers."""

import copy
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from nearfield._inputs.columns import NUMBER, Column, object_array
from nearfield._inputs.libraries import native_columns, python_cells, read_column, vectors_in
from nearfield._inputs.numbers import Columns, is_missing
from nearfield._runtime.once import cached_property, imported
from nearfield._types import Array, Table

_SMALL_FRAME = 1 << 14  # cells
_frame_types: set[type] = set()


def is_frame(given: Any) -> bool:
    kind = type(given)
    if not (hasattr(kind, "shape") and hasattr(kind, "columns")):  # spares plain input the import
        return False
    # narwhals' test takes longer than a small job, so its answer is kept. It leaves out Arrow's record batches.
    if kind not in _frame_types and (
        hasattr(kind, "column_names") or imported("narwhals").dependencies.is_into_dataframe(given)
    ):
        _frame_types.add(kind)
    return kind in _frame_types


def _as_one_array(native: Any) -> Array | None:
    """A frame of plain numbers as one array, if it is stored that way or is too small for a copy to matter."""
    if not hasattr(type(native), "dtypes"):
        return None
    is_small = native.shape[0] * native.shape[1] <= _SMALL_FRAME
    if hasattr(type(native), "iloc"):
        head = native if is_small else native.iloc[:1]
        try:
            values = head.to_numpy()
        except NotImplementedError:  # an Arrow type that pandas holds but does not know
            return None
        is_one_block = values.dtype.kind in "biuf" and np.may_share_memory(values, head.to_numpy())
        if is_one_block and (is_small or isinstance(head.dtypes.iloc[0], np.dtype)):  # or a later row may be missing
            return values if is_small else native.to_numpy()
    if is_small and {str(kind).lower() for kind in set(native.dtypes)} <= {"float32", "float64", "int64"}:
        values = native.to_numpy()
        if values.dtype.kind == "i" or (values.dtype.kind == "f" and not (np.abs(values) >= 2.0**53).any()):
            return values
    return None


def _own_names(native: Any) -> tuple[Hashable, ...]:
    names = native.column_names if hasattr(type(native), "column_names") else native.columns
    if isinstance(names, list):
        return tuple(names)
    is_text = names.inferred_type == "string" and not names.hasnans
    return tuple(names.tolist() if is_text else (None if is_missing(name) else name for name in names.tolist()))


class Frame:
    """A data frame. A column of vectors counts as a column for each of their places: "v[0]", "v[1]" and so on."""

    def __init__(self, native: Any, name: str) -> None:
        native = native.to_native() if hasattr(type(native), "to_native") else native
        self.native, self.name, self.names, self._array = native, name, _own_names(native), _as_one_array(native)
        self.vectors: dict[Hashable, list[str]] = {}
        """The names of the places in each column of vectors."""
        self._natives = [] if self._array is not None else self._spread(native_columns(native))
        self.shape = native.shape[0], len(self.names)

    def _title(self, column_name: Hashable) -> str:
        return f"column {column_name!r} of {self.name}"

    def _spread(self, natives: list[Any]) -> list[Any]:
        named: list[tuple[Hashable, Any]] = []
        for name, native in zip(self.names, natives, strict=True):
            if (vectors := vectors_in(native, self._title(name))) is None:
                named.append((name, native))
                continue
            if vectors.ndim != 2:
                raise TypeError(f"{self._title(name)} must hold flat vectors, but they have shape {vectors.shape[1:]}")
            self.vectors[name] = [f"{name}[{at}]" for at in range(vectors.shape[1])]
            named += zip(self.vectors[name], vectors.T, strict=True)
            self._array = vectors if len(natives) == 1 and vectors.dtype.kind in "biuf" else None
        self.names = tuple(name for name, _ in named)
        return [native for _, native in named]

    def _native_columns(self) -> list[Any]:
        return self._natives if self._array is None else list(self._array.T)

    def ordered(self, names: Sequence[Hashable], source: str) -> "Frame":
        """The same frame with its columns in the order that `source` has."""
        if tuple(names) == self.names:
            return self
        own, wanted = set(self.names), set(names)
        if own != wanted or len(names) != len(self.names):
            lacking, extra = [n for n in names if n not in own], [n for n in self.names if n not in wanted]
            raise ValueError(
                f"the column names of {self.name} differ from those of {source}: it lacks {lacking[:10]} and adds "
                f"{extra[:10]}. Rename the columns, or pass arrays to match them by position."
            )
        if len(own) < len(names):
            repeated = [each for each, count in Counter(self.names).items() if count > 1]
            raise ValueError(
                f"{self.name} repeats the column names {repeated[:10]}, and {source} has them in another order. "
                "Rename the columns, or pass arrays to match them by position."
            )
        same, by_name = copy.copy(self), dict(zip(self.names, self._native_columns(), strict=True))
        vars(same).pop("columns", None)
        same.names, same._natives, same._array = tuple(names), [by_name[name] for name in names], None
        return same

    @cached_property
    def columns(self) -> list[Column]:
        return list(map(read_column, self._native_columns(), map(self._title, self.names)))

    def holds_numbers(self) -> bool:
        return self._array is not None or all(column.kind in (NUMBER, None) for column in self.columns)

    def objects(self, rows: Array | None = None) -> Array:
        rows = np.arange(self.shape[0]) if rows is None else rows
        return np.stack([object_array(python_cells(native, rows)) for native in self._native_columns()], axis=1)

    def numbers(self) -> Table:
        if self._array is not None:
            return self._array
        return Columns([column.numbers() for column in self.columns], self.shape[0])


def names_of(given: Any) -> tuple[Hashable, ...] | None:
    """A frame's column names."""
    return given.names if isinstance(given, Frame) else Frame(given, "X").names if is_frame(given) else None


def is_numbering(names: Sequence[Hashable]) -> bool:
    """Whether names are just 0, 1, 2 and so on, as pandas gives to what has none."""
    return tuple(names) == tuple(range(len(names)))


def labels_of(given: Any, among: Sequence[Hashable] | None = None) -> tuple[Hashable, ...] | None:
    """The names on a frame's columns or on a pandas Series' cells. A mere numbering counts only if they are `among`."""
    labels = names_of(given) if is_frame(given) else tuple(given.index) if hasattr(given, "iloc") else ()
    return None if not labels or (is_numbering(labels) and set(labels) != set(among or ())) else labels


def stands_for(label: Hashable, names: Sequence[Hashable]) -> list[int]:
    """The columns that a label names: one, or all the places of a column of vectors."""
    exact = [at for at, name in enumerate(names) if name == label]
    return exact or [
        at for at, name in enumerate(names) if isinstance(name, str) and name.rpartition("[")[0] == label != ""
    ]


def column_positions(listed: Any, names: tuple[Hashable, ...] | None, count: int, argument: str) -> list[Any]:
    """Of the columns that an argument lists by name, by position or as a mask."""
    known: dict[Any, int] = {at: at for at in range(count)} | {name: at for at, name in enumerate(names or ())}
    is_one = not np.iterable(listed) or isinstance(listed, str) or (isinstance(listed, tuple) and listed in known)
    columns = [] if listed is None else [listed] if is_one else list(listed)
    if columns and all(isinstance(column, bool | np.bool_) for column in columns):
        if len(columns) != count:
            raise ValueError(f"as a mask, {argument} must have {count} values; got {len(columns)}")
        labels = labels_of(listed, names) if names else None
        columns = [
            label for label, is_listed in zip(labels or names or range(count), columns, strict=True) if is_listed
        ]
    columns = [
        each for column in columns for each in [(names or ())[at] for at in stands_for(column, names or ())] or [column]
    ]
    if stray := [column for column in columns if column not in known]:
        raise ValueError(f"{argument} must list columns of X; {stray[0]!r} is not one")
    return [known[column] for column in columns]
