"""pandas, polars and other data frames, through narwhals."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from nearfield._engine.measure import Array, Table
from nearfield._inputs.numbers import Columns, common_dtype, real_array
from nearfield._runtime.once import imported

_SMALL_FRAME = 1 << 14  # cells


_frame_types: set[type] = set()


def _is_new_frame(given: Any) -> bool:
    """narwhals' test takes longer than a small job, so its answer is kept."""
    if imported("narwhals").dependencies.is_into_dataframe(given):
        _frame_types.add(type(given))
    return type(given) in _frame_types


def is_frame(given: Any) -> bool:
    if not (hasattr(type(given), "shape") and hasattr(type(given), "columns")):  # spares plain input the import
        return False
    return type(given) in _frame_types or _is_new_frame(given)


def holds_numbers(series: Any) -> bool:
    nw = imported("narwhals")
    return bool(series.dtype.is_numeric() or series.dtype == nw.Boolean)


def series_numbers(series: Any, name: str) -> Array:
    """A column as real numbers, with NaN for null. Plain columns are not copied."""
    nw = imported("narwhals")
    if series.dtype.is_nested():
        raise TypeError(f"column {series.name!r} of {name} must hold one number in each cell, but is {series.dtype}")
    if series.dtype in (nw.Int128, nw.UInt128):  # NumPy has no such type
        return real_array(np.array(series.to_list(), object), name)
    values = series.to_numpy()
    if holds_numbers(series) and values.dtype.kind == "O":
        return series.cast(nw.Float64).to_numpy()
    if series.dtype.is_integer() and values.dtype.kind == "f":  # the nulls made it so, perhaps too narrow
        whole = series.fill_null(0).to_numpy()
        return np.where(np.isnan(values), np.nan, whole.astype(common_dtype([whole], with_nan=True)))
    return real_array(values, f"column {series.name!r} of {name}")


class Frame:
    """A data frame, with its columns in the order of `names`."""

    def __init__(self, native: Any, name: str, names: Sequence[Hashable] | None = None) -> None:
        self.native, self.name, self.shape = native, name, native.shape
        own = native.column_names if hasattr(type(native), "column_names") else native.columns
        self._own_names = tuple(own if isinstance(own, list) else own.tolist())
        self.names = self._own_names if names is None else tuple(names)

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
        return Frame(self.native, self.name, names)

    def series(self) -> list[Any]:
        nw = imported("narwhals")
        if len(set(self.names)) < len(self.names):  # pandas allows that, and narwhals does not
            return [nw.from_native(column, series_only=True) for _, column in self.native.items()]
        frame = nw.from_native(self.native, eager_only=True)
        return [frame.get_column(name) for name in self.names]

    def view(self) -> Array | None:
        """The frame as one array of numbers, if it is stored that way or is too small for a copy to matter."""
        if self.names != self._own_names or not hasattr(type(self.native), "dtypes"):
            return None
        small = self.shape[0] * self.shape[1] <= _SMALL_FRAME
        if hasattr(type(self.native), "iloc"):
            head = self.native if small else self.native.iloc[:1]
            values = head.to_numpy()
            if values.dtype.kind in "biuf" and np.may_share_memory(values, head.to_numpy()):
                return values if small else self.native.to_numpy()
        if small and {str(kind).lower() for kind in set(self.native.dtypes)} <= {"float32", "float64", "int64"}:
            values = self.native.to_numpy()
            if values.dtype.kind == "i" or (values.dtype.kind == "f" and not (np.abs(values) >= 2.0**53).any()):
                return values
        return None

    def holds_numbers(self) -> bool:
        return self.view() is not None or all(map(holds_numbers, self.series()))

    def objects(self, rows: Array | None = None) -> Array:
        columns = ((series if rows is None else series[rows]).to_list() for series in self.series())
        return np.stack([np.fromiter(cells, object, len(cells)) for cells in columns], axis=1)

    def numbers(self) -> Table:
        view = self.view()
        if view is not None:
            return view
        return Columns([series_numbers(series, self.name) for series in self.series()], self.shape[0])


def names_of(given: Any) -> tuple[Hashable, ...] | None:
    """A frame's column names."""
    return Frame(given, "").names if is_frame(given) else None


def labels_of(given: Any) -> tuple[Hashable, ...] | None:
    """The names on a frame's columns or on a pandas Series' cells, unless they are just 0, 1, 2 and so on."""
    if is_frame(given):
        labels = Frame(given, "").names
    elif hasattr(given, "iloc"):
        labels = tuple(given.index)
    else:
        return None
    return None if labels == tuple(range(len(labels))) else labels
