"""A user's function of two rows as a metric: compiled and parallel if it is `@njit`, else called from Python."""

import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba import NumbaError
from numba.extending import is_jitted

from nearfield._engine.filling import pairs_before
from nearfield._engine.measure import Measure
from nearfield._inputs.frames import Frame
from nearfield._inputs.tables import Sets, Words, as_numbers
from nearfield._metrics.base import Metric, Setting
from nearfield._runtime.compiler import REAL_TYPES, Kernel, Native, user_kernel
from nearfield._types import Array, Table


class _Called(Measure):
    symmetric = False
    parallel = False
    undefined = "the metric function returned NaN"

    def __init__(self, function: Callable[..., Any], setting: Setting, parameters: dict[str, Any]) -> None:
        super().__init__(setting.dtype, setting.columns)
        self.function = functools.partial(function, **parameters) if parameters else function
        self.pair_ns, self.are_objects = 2000, isinstance(setting.tables[0], _Objects)

    def rows(self, block: Array, packed: bool = False) -> Array:
        """Wide and signed, so that integers do not wrap."""
        is_narrow = block.dtype.kind in "iu" and (block.itemsize < 8 or block.max(initial=0) < 2**63)
        return np.asarray(block, self.dtype if block.dtype.kind == "f" else np.int64 if is_narrow else None)

    def _values(self, records: Any, others: Any) -> Array:
        read: Any = operator.itemgetter(0) if self.are_objects else np.ndarray.copy  # the function may change a row
        results = list(map(self.function, map(read, records), map(read, others)))
        try:
            return np.array([float(each.item() if type(each) is np.ndarray else each) for each in results])
        except (TypeError, ValueError) as error:
            raise TypeError(f"the metric function must return one real number; got {results[0]!r}") from error

    def fill(self, records: Array, others: Array, out: Array) -> int:
        other_rows = list(others)
        for record, target in zip(records, out, strict=True):
            target[:] = self._values([record] * len(other_rows), other_rows)
        return 1  # nothing is known of how the function treats bad cells

    def zip(self, records: Array, others: Array, out: Array) -> None:
        out[:] = self._values(records, others)

    def fill_condensed(self, rows: Array, first: int, stop: int, out: Array) -> None:
        for row in range(first, stop):
            target = out[pairs_before(row, len(rows)) - pairs_before(first, len(rows)) :]
            self.fill(rows[row : row + 1], rows[row + 1 :], target[None, : len(rows) - row - 1])


@functools.lru_cache(maxsize=32)
def _calling_kernel(function: Kernel) -> Kernel:
    def call_each(records: Native, others: Native, out: Native, crossed: bool, more: Native) -> None:
        u, v = np.empty(records.shape[1], records.dtype), np.empty(others.shape[1], others.dtype)
        for i in range(len(out)):
            for j in range(len(others)):
                record, other = records[i if crossed else j], others[j]
                for k in range(len(u)):  # the function may change a row
                    u[k], v[k] = record[k], other[k]
                out[i, j] = function(u, v, *more)

    return user_kernel(call_each)


def _declared_dtypes(function: Any) -> list[np.dtype[Any]]:
    """The dtypes of the rows that `function` takes, if it was given signatures and so compiles no others."""
    try:
        for signature in function.signatures[:1]:
            function.compile(signature)  # it is compiled already, so this only asks whether compiling is allowed
    except RuntimeError:
        cells: Any = (getattr(signature[0], "dtype", None) for signature in function.signatures)
        return [np.dtype(cell.name) for cell in cells if isinstance(cell, REAL_TYPES)]
    return []


class _Compiled(_Called):
    parallel = True

    def __init__(self, function: Any, setting: Setting, parameters: dict[str, Any]) -> None:
        super().__init__(function, setting, {})
        arguments = inspect.signature(function.py_func).bind(None, None, **parameters)
        arguments.apply_defaults()
        self.more, self.pair_ns = arguments.args[2:], 4 + setting.columns
        self.declared = _declared_dtypes(function)

    def rows(self, block: Array, packed: bool = False) -> Array:
        holding = (dtype for dtype in self.declared if np.can_cast(block.dtype, dtype))
        return np.ascontiguousarray(block.astype(next(holding, block.dtype)) if self.declared else super().rows(block))

    def _run(self, records: Array, others: Array, out: Array, crossed: bool) -> None:
        try:
            _calling_kernel(self.function)(records, others, out, crossed, self.more)
        except NumbaError as error:
            raise TypeError(
                f"the metric function does not compile for two 1-D arrays of {records.dtype}, or does not return "
                "one number. Call it on two rows to see why."
            ) from error

    def fill(self, records: Array, others: Array, out: Array) -> int:
        self._run(records, others, out, True)
        return 1

    def zip(self, records: Array, others: Array, out: Array) -> None:
        self._run(records, others, out[None], False)


class _Objects:
    """Sets or strings, which reach the function as they are."""

    dtype = np.dtype(object)

    def __init__(self, records: Sequence[Any]) -> None:
        self.cells = np.fromiter(records, object, len(records))[:, None]
        self.shape = self.cells.shape

    def __getitem__(self, rows: Any) -> Array:
        return self.cells[rows]


class FunctionMetric(Metric):
    parameters = None

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.name = function, getattr(function, "__name__", "function")

    def _read(self, tables: Sequence[Any], names: Sequence[str]) -> list[Table]:
        return list(map(self._read_one, tables, names))

    def _read_one(self, table: Any, name: str) -> Table:
        if is_jitted(self.function) or isinstance(table, np.ma.MaskedArray):
            return as_numbers(table, name)
        if isinstance(table, Frame):
            return table.numbers() if table.holds_numbers() else table.objects()
        return _Objects(table) if isinstance(table, Sets | Words) else table

    def _learned(self, X: Any, params: dict[str, Any], weights: Array) -> tuple[Any, dict[str, Any]]:
        return self.function, params

    def _bind(self, setting: Setting, **parameters: Any) -> Measure:
        return (_Compiled if is_jitted(self.function) else _Called)(self.function, setting, parameters)
