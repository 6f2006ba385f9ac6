"""Dask arrays as tables. Dask is imported only once one arrives."""

import contextlib
import copy
import functools
import operator
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from nearfield._inputs.columns import CATEGORY, NUMBER, RANK
from nearfield._inputs.decoding import count_records
from nearfield._inputs.mixed import Coding, as_mixed, codings_of, read_training
from nearfield._inputs.numbers import FLOAT64, Lazy, real_array
from nearfield._inputs.tables import file_span, is_dask
from nearfield._types import Array

_FAN_IN = 16


def whole_rows(given: Any, name: str) -> Any:
    """A Dask array in which each chunk has all the columns.

    A table in memory is copied, as the caller may change it before the result is computed. A memory map is not.
    """
    import dask.array as da

    if not is_dask(given):
        return given if file_span(given) else copy.deepcopy(given)
    given = given.data if hasattr(type(given), "dims") else given  # an xarray
    if not isinstance(given, da.Array):
        raise TypeError(f"{name} must be a Dask array, not a {type(given).__name__}; use to_dask_array(lengths=True)")
    if given.ndim != 2:
        raise ValueError(f"{name} must be 2-dimensional, with a record in each row, but has shape {given.shape}")
    if np.isnan(given.shape).any():
        raise ValueError(f"the chunks of {name} have unknown sizes; call {name}.compute_chunk_sizes() first")
    return given.rechunk({1: -1})


def delayed_chunks(array: Any) -> list[Any]:
    """The chunks of a Dask array that is cut along its rows alone."""
    if hasattr(array, "to_delayed"):
        return list(array.to_delayed().ravel())
    # Under `array.query-planning` an array has only the protocol of all collections.
    from dask.delayed import Delayed
    from dask.highlevelgraph import HighLevelGraph

    array, layer = array.optimize(), f"delayed-{array.name}"
    graph = HighLevelGraph.from_collections(layer, array.__dask_graph__())
    return [Delayed(key if array.ndim == 1 else key[0], graph, layer=layer) for key in array.__dask_keys__()]


def row_chunks(table: Any) -> list[tuple[Any, int, int]]:
    """Each chunk as a delayed value, with its first row and its number of rows. A table in memory is one, as it is."""
    import dask

    if not is_dask(table):
        return [(dask.delayed(table, traverse=False), 0, count_records(table))]
    sizes = table.chunks[0]
    return list(zip(delayed_chunks(table), np.cumsum([0, *sizes[:-1]]).tolist(), sizes, strict=True))


def reduced(merge: Callable[..., Any], parts: list[Any], *settings: Any) -> Any:
    """Delayed parts merged in a fixed tree, so that the result does not depend on which worker was first.

    `merge` takes the `settings`, and then some parts.
    """
    import dask

    while len(parts) > 1:
        parts = [dask.delayed(merge)(*settings, *parts[at : at + _FAN_IN]) for at in range(0, len(parts), _FAN_IN)]
    return parts[0]


@contextlib.contextmanager
def renumbered(**numberings: Callable[[int], int]) -> Iterator[None]:
    """An error that names a row of one of these tables comes out with the number that its function gives."""
    try:
        yield
    except ValueError as error:
        message = re.sub(
            r"row (\d+) of (\w+)", lambda row: f"row {numberings.get(row[2], int)(int(row[1]))} of {row[2]}", str(error)
        )
        if message == str(error):
            raise
        raise type(error)(message) from None


def rows_from(**first_rows: int) -> contextlib.AbstractContextManager[None]:
    """An error that names a row of a chunk comes out naming the row of the whole array."""
    return renumbered(**{name: functools.partial(operator.add, first) for name, first in first_rows.items()})


def _on_blocks(function: Callable[..., Any], size: int, read: Any, chunk: Array, weights: Array | None) -> list[Any]:
    starts, chunk = range(0, len(chunk), size), read(chunk)
    return [function(chunk[at : at + size], None if weights is None else weights[at : at + size]) for at in starts]


class Chunked(Lazy):
    """A Dask array, for the statistics that a metric learns. They are taken where the chunks lie."""

    def __init__(self, given: Any, name: str) -> None:
        self.array = whole_rows(given, name)
        self.shape, self.dtype = self.array.shape, self.array.dtype if self.array.dtype.kind in "biuf" else FLOAT64

        self._read: Callable[[Array], Any] = functools.partial(real_array, name=name)

    def __getitem__(self, rows: Any) -> Array:
        return self._read(np.asarray(self.array[rows].compute()))[:]

    def map_blocks(self, function: Callable[..., Any], size: int, weights: Any) -> list[Any]:
        import dask
        import dask.array as da

        array = self.array.rechunk({0: max(max(self.array.chunks[0]) // size, 1) * size})
        own = (
            [None] * array.numblocks[0]
            if weights is None
            else delayed_chunks(da.asarray(weights).rechunk(array.chunks[:1]))
        )
        tasks = [
            dask.delayed(_on_blocks)(function, size, self._read, *each)
            for each in zip(delayed_chunks(array), own, strict=True)
        ]
        return [result for results in dask.compute(*tasks) for result in results]


def _codings_in(declared: dict[int, Any], chunk: Array) -> list[Coding]:
    return codings_of(read_training(chunk, declared))


def _in_codes(codings: list[Coding], chunk: Array) -> Any:
    return as_mixed([chunk], ["X"], codings)[0]


class Coded(Chunked):
    """The same as numbers and codes. If there are categories, a pass finds their levels."""

    def __init__(self, table: Chunked, declared: dict[int, Any]) -> None:
        import dask

        super().__init__(table.array, "X")
        self.codings = codings_of(table)
        if declared or table.array.dtype.kind not in "biuf":
            found = dask.compute(*(dask.delayed(_codings_in)(declared, chunk) for chunk in delayed_chunks(self.array)))
            self.codings, self.dtype = list(map(_joined, zip(*found, strict=True))), FLOAT64
        self._read = functools.partial(_in_codes, self.codings)


def _joined(codings: tuple[Coding, ...]) -> Coding:
    """One column's, from those of the chunks. A chunk in which it is missing throughout takes it for numbers."""
    kind = next((kind for kind, _ in codings if kind != NUMBER), NUMBER)
    levels = dict.fromkeys(level for _, own in codings for level in own or ())
    return (CATEGORY, {level: code for code, level in enumerate(levels)}) if kind in (CATEGORY, RANK) else (kind, None)
