"""What every metric declares, and what it is told about a call."""

import dataclasses
import enum
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from nearfield._engine.inline import Inline
from nearfield._engine.measure import Measure
from nearfield._inputs.checks import real_values, require_finite
from nearfield._inputs.frames import is_numbering, labels_of, names_of, stands_for
from nearfield._inputs.mixed import Coding, as_mixed
from nearfield._inputs.numbers import FLOAT64
from nearfield._inputs.tables import as_numbers, read
from nearfield._runtime.once import cached_property
from nearfield._types import Array, Table

_PER_COLUMN = {"w": 1, "V": 1, "VI": 2}  # and their dimensions


class Axioms(NamedTuple):
    """Which of the four metric axioms hold, without weights and with default parameters."""

    non_negative: bool = True
    identity: bool = True
    """The distance is 0 just when the records are equal."""
    symmetric: bool = True
    triangle: bool = True


class Purpose(enum.IntEnum):
    MATRIX = 0
    """All pairs are returned. Missing cells give NaN, and omitted parameters may be estimated."""
    CONDENSED = 1
    """The same, for one table against itself."""
    PAIRED = 2
    RANK = 3
    """A record's result stands on its own, and a cell that is not finite must show in it."""


@dataclass(slots=True)
class Setting:
    """The call that a metric is being bound to."""

    tables: Sequence[Table]
    """The records, then the other side if the call has one."""
    dtype: np.dtype[Any]
    purpose: Purpose
    names: Sequence[Hashable] | None = None
    reordered: bool = False
    """Whether two frames list their columns in different orders, which leaves "first column" unclear."""

    @property
    def columns(self) -> int:
        return int(self.tables[0].shape[1])

    def by_column(self, given: Any, name: str, dimensions: int = 1) -> Array:
        """A parameter with one value per column, or per pair of columns. Labels, if any, are matched by name."""
        labels = tuple(given) if isinstance(given, Mapping) else labels_of(given, self.names) if self.names else None
        values = real_values(list(given.values()) if isinstance(given, Mapping) else given, name)
        if dimensions == 2 and values.size == 1:
            values = values.reshape(1, 1)
        if labels is not None and values.ndim == dimensions == 1 and set(labels) != set(self.names or ()):
            if not self.names:
                raise TypeError(f"{name} names columns, but the records have no column names. Pass a list.")
            places = [stands_for(label, self.names) for label in labels]
            named = np.full(self.columns, 1.0 if name == "w" else np.nan)
            named[[at for own in places for at in own]] = values.repeat(list(map(len, places)))
            if all(places) and not np.isnan(named).any():
                return named
            raise ValueError(
                f"the labels of {name} must be {'among ' * (name == 'w')}the column names {list(self.names)[:10]}; "
                f"got {list(labels)[:10]}"
            )
        if values.shape != (self.columns,) * dimensions:
            raise ValueError(
                f"{name} must have shape {(self.columns,) * dimensions} to match the columns; got {values.shape}"
            )
        if labels and self.names:
            if set(labels) != set(self.names):
                raise ValueError(
                    f"the labels of {name} must be the column names {list(self.names)[:10]}; got {list(labels)[:10]}"
                )
            position = {label: at for at, label in enumerate(labels)}
            return values[np.ix_(*[[position[label] for label in self.names]] * dimensions)]
        if self.reordered:
            raise ValueError(
                f"the frames list their columns in different orders, so the order of {name} is unclear. "
                f"Put them in one order, or pass {name} as a pandas object labelled by column."
            )
        return values

    def weights(self, w: Any, relative: bool = False) -> Array:
        """Column weights. If only their ratios matter, they are scaled by a power of two to suit any dtype."""
        weights = self.by_column(w, "w")
        if (weights < 0).any():
            raise ValueError("the weights w must all be non-negative")
        if relative and not weights.any():
            raise ValueError("the weights w must not all be zero")
        return np.ldexp(weights, -np.frexp(weights.max())[1]) if relative else weights

    def require_fitted_order(self, metric: "Metric", columns: int) -> None:
        """Raise unless these tables' columns can be matched to those of a fitted metric."""
        if columns != self.columns:
            raise ValueError(
                f"the {type(metric).__name__} metric has {columns} columns, but the records have {self.columns}"
            )
        is_renumbered = self.names and not is_numbering(self.names) and set(self.names) == set(range(columns))
        if (self.reordered or is_renumbered) and metric.column_names is None:
            raise ValueError(
                "the columns are out of order, so the order of the metric's columns is unclear. Put them in one order, "
                "or fit the metric on a frame."
            )


def training_numbers(X: Any) -> Table:
    table = as_numbers(read(X, "X"), "X")
    if not hasattr(table, "map_blocks"):  # a Dask array, whose bad cells the first pass will find
        require_finite(table, "X")
    return table


def by_position(params: dict[str, Any], names: Any, per_column: Mapping[str, int] = _PER_COLUMN) -> dict[str, Any]:
    """With copies of the per-column parameters, in the order of `names`, as later input may be a plain array."""
    params = dict(params)
    for name, dimensions in per_column.items():
        if params.get(name) is not None:
            shaped = np.empty((0, len(names) if names else len(np.atleast_1d(params[name]))))
            params[name] = Setting([shaped], FLOAT64, Purpose.RANK, names).by_column(params[name], name, dimensions)
    return params


Binder = Callable[[Setting], Measure]


class Estimated(Measure):
    """Stands in for a metric whose omitted parameter is estimated from the rows of each call, as SciPy does."""

    def __init__(self, setting: Setting, what: str, remedy: str, estimate: Callable[[list[Table]], Binder]) -> None:
        if setting.purpose not in (Purpose.MATRIX, Purpose.CONDENSED):
            raise ValueError(
                f"{what} must be given here: an estimate from the batch would make a record's answer depend on "
                f"the other records. Pass {remedy}."
            )
        super().__init__(setting.dtype, setting.columns)
        self._setting, self._estimate = dataclasses.replace(setting, tables=()), estimate

    def settled(self, records: Table, others: Table) -> Binder:
        return self._estimate([records] if self._setting.purpose is Purpose.CONDENSED else [records, others])

    def against(self, records: Table, others: Table) -> Measure:
        setting = dataclasses.replace(self._setting, tables=[records, others])
        return self.settled(records, others)(setting).against(records, others)


Reader = Callable[[Sequence[Any], Sequence[str]], list[Table]]


def read_numbers(tables: Sequence[Any], names: Sequence[str]) -> list[Table]:
    return list(map(as_numbers, tables, names))


class Metric:
    """A way to measure. Pass one wherever a `metric` argument is taken."""

    name: str
    axioms = Axioms()
    parameters: tuple[str, ...] | None = ()
    """The keyword arguments that it takes; None for any."""
    column_names: tuple[Hashable, ...] | None = None
    is_for_mixed_tables = False

    @cached_property
    def _measures(self) -> dict[Hashable, Measure]:
        return {}

    def _read(self, tables: Sequence[Any], names: Sequence[str]) -> list[Table]:
        return read_numbers(tables, names)

    def _read_like(self, tables: Sequence[Any], names: Sequence[str], codings: Sequence[Coding]) -> list[Table]:
        """In the codes of a table that has been read."""
        return as_mixed(tables, names, codings)

    def _reordered(self, order: list[int]) -> "Metric":
        """Of a metric that has `column_names`: the same with its columns in this order."""
        raise NotImplementedError

    def _learned(self, X: Any, params: dict[str, Any], weights: Array) -> tuple[Any, dict[str, Any]]:
        """The `metric` argument and parameters that give the same distances whatever batch they meet later."""
        return self, params

    def _bind(self, setting: Setting, **parameters: Any) -> Measure:
        """The measure for a call. It is reused, so only its `against` may depend on the tables' values."""
        raise NotImplementedError


MetricLike: TypeAlias = str | Metric | Callable[..., Any]
"""What a `metric` argument takes."""


class Named(Metric):
    """A built-in metric: one row of the registry."""

    def __init__(
        self,
        names: str,
        bind: Callable[..., Measure],
        *,
        formula: str = "",
        good_for: str = "",
        parameters: str = "",
        axioms: Axioms = Metric.axioms,
        reader: Reader = read_numbers,
        data: str = "real",
        wants_scaling: bool = False,
        inline: Inline | None = None,
        learn: Callable[[Any, dict[str, Any], Array], tuple[Any, dict[str, Any]]] | None = None,
    ) -> None:
        self.name, *self.aliases = names.split()
        self.parameters, self.axioms = tuple(parameters.split()), axioms
        self.formula, self.good_for, self.data = formula, good_for, data
        self.wants_scaling, self.is_for_mixed_tables = wants_scaling, reader is as_mixed
        self.inline = inline
        """Its form in `nearfield.jit`, if it needs nothing but two rows."""
        self._binder, self._reader, self._learn = bind, reader, learn

    def _read(self, tables: Sequence[Any], names: Sequence[str]) -> list[Table]:
        return self._reader(tables, names)

    def _learned(self, X: Any, params: dict[str, Any], weights: Array) -> tuple[Any, dict[str, Any]]:
        params = by_position(params, names_of(X))
        return self._learn(X, params, weights) if self._learn else (self.name, params)

    def _bind(self, setting: Setting, **parameters: Any) -> Measure:
        return self._binder(setting, **parameters)

    def __repr__(self) -> str:
        return repr(self.name)
