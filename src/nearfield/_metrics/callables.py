"""A user's function of two rows as a metric: compiled and parallel if it is `@njit`, else called from Python."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba.core.errors import NumbaError
from numba.extending import is_jitted

from nearfield._engine.filling import pairs_before
from nearfield._engine.measure import Array, Measure, Table
from nearfield._inputs.frames import Frame
from nearfield._inputs.tables import Sets, Words, as_numbers
from nearfield._metrics.base import Metric, Setting
from nearfield._runtime.compiler import Kernel, Native, user_kernel


class _Called(Measure):
    symmetric = False
    parallel = False
    undefined = "the metric function returned NaN"

    def __init__(self, function: Callable[..., Any], setting: Setting, parameters: dict[str, Any]) -> None:
        super().__init__(setting.dtype, setting.columns)
        self.function = functools.partial(function, **parameters) if parameters else function
        self.pair_ns, self.are_objects = 2000, isinstance(setting.tables[0], _Objects)

    def rows(self, block: Array, packed: bool = False) -> Array:
        """A copy, which the function may change, and wide enough that integers do not wrap."""
        kind = block.dtype.kind
        return np.array(
            block, self.dtype if kind == "f" else np.int64 if kind in "iu" and block.itemsize < 8 else None, order="C"
        )

    def _values(self, records: Any, others: Any) -> Array:
        if self.are_objects:
            records, others = ([row[0] for row in rows] for rows in (records, others))
        results = list(map(self.function, records, others))
        try:
            return np.array(
                [float(np.asarray(each).item()) for each in results]
                if results and type(results[0]) is np.ndarray
                else list(map(float, results))
            )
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
        for i in range(len(out)):
            for j in range(len(others)):
                out[i, j] = function(records[i if crossed else j], others[j], *more)

    return user_kernel(call_each)


class _Compiled(_Called):
    parallel = True

    def __init__(self, function: Any, setting: Setting, parameters: dict[str, Any]) -> None:
        super().__init__(function, setting, {})
        arguments = inspect.signature(function.py_func).bind(None, None, **parameters)
        arguments.apply_defaults()
        self.more, self.pair_ns = arguments.args[2:], 4 + setting.columns
        # A function with explicit signatures takes only those; floats are the safe guess.
        self.only_floats = not function._can_compile

    def rows(self, block: Array, packed: bool = False) -> Array:
        return np.array(block, np.float64, order="C") if self.only_floats else super().rows(block)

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

    def _bind(self, setting: Setting, **parameters: Any) -> Measure:
        return (_Compiled if is_jitted(self.function) else _Called)(self.function, setting, parameters)
