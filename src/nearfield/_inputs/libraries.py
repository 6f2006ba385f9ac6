"""How pandas, polars and Arrow each hold a column. What the cells mean is decided in `columns`."""

from typing import Any

import numpy as np

from nearfield._inputs.columns import CATEGORY, NUMBER, RANK, Column, object_array, stacked_vectors
from nearfield._inputs.numbers import with_gaps
from nearfield._runtime.once import imported
from nearfield._types import Array


def _library(native: Any) -> str:
    return "pandas" if hasattr(native, "iloc") else "polars" if hasattr(native, "gather") else "arrow"


def native_columns(frame: Any) -> list[Any]:
    if hasattr(frame, "iloc"):
        columns = [column for _, column in frame.items()]
        return [
            _plain_arrow(each.array.__arrow_array__()) if hasattr(each.dtype, "pyarrow_dtype") else each
            for each in columns
        ]
    return frame.get_columns() if hasattr(frame, "get_columns") else list(map(_plain_arrow, frame.columns))


def _plain_arrow(column: Any) -> Any:
    """One Arrow array, without the encodings that Arrow's own functions do not take."""
    pa = imported("pyarrow")
    kind = column.type
    if isinstance(column, pa.ChunkedArray):
        if pa.types.is_dictionary(kind) and kind.ordered and column.num_chunks > 1:
            column = _in_one_order(column)
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if isinstance(kind, pa.BaseExtensionType):
        if kind.extension_name.startswith("pandas."):  # periods and intervals
            return kind.to_pandas_dtype().__from_arrow__(column).astype(object)
        return column.storage.cast(pa.bool_()) if kind.extension_name == "arrow.bool8" else _plain_arrow(column.storage)
    if pa.types.is_run_end_encoded(kind):
        return _plain_arrow(imported("pyarrow.compute").run_end_decode(column))
    if pa.types.is_string_view(kind) or pa.types.is_binary_view(kind):
        return column.cast(pa.large_string() if pa.types.is_string_view(kind) else pa.large_binary())
    return column


def _in_one_order(column: Any) -> Any:
    """Arrow joins chunks' dictionaries in the order in which levels appear, so the fullest order must come first."""
    orders = [chunk.dictionary.to_pylist() for chunk in column.chunks]
    fullest = max(range(len(orders)), key=lambda at: len(orders[at]))
    if any([level for level in orders[fullest] if level in order] != order for order in orders):
        raise ValueError("the chunks of an ordered Arrow column put their levels in different orders")
    return imported("pyarrow").chunked_array([column.chunk(fullest)[:0], *column.chunks]).unify_dictionaries()


def _arrow_vectors(array: Any, title: str) -> Array | None:
    """Lists of one length are stored end to end, so plain numbers are not copied."""
    lengths = np.unique(np.asarray(array.value_lengths().drop_null()))
    width = getattr(array.type, "list_size", lengths[0] if len(lengths) == 1 else None)
    cells = None if width is None else _from_arrow(array.flatten(), title)
    if width is None or cells is None or cells.kind != NUMBER:
        return stacked_vectors(object_array(array.to_pylist()), title)
    return with_gaps(cells.numbers().reshape(len(array) - array.null_count, width), np.asarray(array.is_null()))


def vectors_in(native: Any, title: str) -> Array | None:
    """A column of vectors as the rows of one array; None for any other column."""
    if isinstance(native, np.ndarray):
        return None
    if _library(native) == "pandas":
        return stacked_vectors(native.to_numpy(), title) if native.dtype == object else None
    if _library(native) == "arrow":
        return _arrow_vectors(native, title) if "list" in type(native.type).__name__.lower() else None
    kind = native.dtype.base_type().__name__
    if kind not in ("List", "Array", "Object"):
        return None
    is_exact = kind != "Object" and native.dtype.inner.is_float()  # NumPy would round integers beside a null
    cells = (
        native.to_numpy()
        if is_exact or (kind == "Array" and native.null_count() == len(native))
        else object_array(native.to_list())
    )
    return cells if cells.ndim > 1 else stacked_vectors(cells, title)


def python_cells(native: Any, rows: Array) -> list[Any]:
    """Some cells as the library itself lists them."""
    if isinstance(native, np.ndarray):
        return native[rows].tolist()
    if _library(native) == "arrow":
        return native.take(rows).to_pylist()
    return (native.iloc[rows] if _library(native) == "pandas" else native.gather(rows)).to_list()


def read_column(native: Any, title: str) -> Column:
    if isinstance(native, np.ndarray):
        return Column(native, title)
    return {"pandas": _from_pandas, "polars": _from_polars, "arrow": _from_arrow}[_library(native)](native, title)


def _from_pandas(series: Any, title: str) -> Column:
    dtype = series.dtype
    if isinstance(dtype, np.dtype) or hasattr(dtype, "fill_value"):  # plain or sparse
        return Column(np.asarray(series), title)
    if hasattr(dtype, "categories"):
        levels = dtype.categories.to_numpy() if isinstance(dtype.categories.dtype, np.dtype) else dtype.categories
        cells = levels if isinstance(levels, np.ndarray) else object_array(levels)
        return Column(cells, title, series.cat.codes.to_numpy(), RANK if dtype.ordered else CATEGORY)
    if dtype.kind in "biuf":
        return Column(with_gaps(series.dropna().to_numpy(dtype.numpy_dtype), series.isna().to_numpy()), title)
    if hasattr(dtype, "tz"):
        return Column(series.dt.tz_convert(None).to_numpy(), title)
    positions, distinct = series.factorize()
    return Column(object_array(distinct), title, positions, CATEGORY if dtype.type is str else None)


def _from_polars(series: Any, title: str) -> Column:
    pl, dtype = imported("polars"), series.dtype
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        is_ordered = dtype == pl.Enum
        levels = dtype.categories if is_ordered else series.drop_nulls().unique().cast(pl.String)
        coded = series if is_ordered else series.cast(pl.String).cast(pl.Enum(levels))
        positions = coded.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
        return Column(object_array(levels.to_list()), title, positions, RANK if is_ordered else CATEGORY)
    if dtype.is_float() or dtype in (pl.Date, pl.Datetime, pl.Duration):
        return Column(series.to_numpy(), title)
    if dtype == pl.Boolean or (dtype.is_integer() and "128" not in str(dtype)):  # NumPy has no 128-bit integers
        return Column(with_gaps(series.drop_nulls().to_numpy(), series.is_null().to_numpy()), title)
    return Column(object_array(series.to_list()), title)


def _from_arrow(array: Any, title: str) -> Column:
    types, kind = imported("pyarrow").types, array.type
    if types.is_interval(kind):
        raise TypeError(f"{title} holds calendar intervals, whose months have no fixed length; cast it to a duration")
    if types.is_dictionary(kind) or types.is_string(kind) or types.is_large_string(kind):
        coded = array if types.is_dictionary(kind) else array.dictionary_encode()
        positions = np.asarray(coded.indices.cast("int64").fill_null(-1))
        declared = RANK if coded.type.ordered else CATEGORY
        levels = _plain_arrow(coded.dictionary)
        return Column(
            object_array(levels.to_pylist() if hasattr(levels, "to_pylist") else levels), title, positions, declared
        )
    if types.is_floating(kind) or types.is_timestamp(kind) or types.is_date(kind) or types.is_duration(kind):
        return Column(np.asarray(array), title)
    if types.is_boolean(kind) or types.is_integer(kind):
        return Column(with_gaps(np.asarray(array.drop_null()), np.asarray(array.is_null())), title)
    return Column(object_array(array.to_pylist()), title)
