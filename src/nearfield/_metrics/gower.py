"""Gower's (1971) metric for mixed columns."""

import functools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from nearfield._codegen.symbolic import lesser, where
from nearfield._engine.formula import Formula, Given, Traits
from nearfield._engine.geometry import Geometry
from nearfield._engine.measure import Measure
from nearfield._inputs.checks import require_finite, sample_weights
from nearfield._inputs.columns import CATEGORY, RANK, is_period
from nearfield._inputs.decoding import given_rows
from nearfield._inputs.frames import labels_of, names_of, stands_for
from nearfield._inputs.mixed import UNCHECKED, Coding, as_mixed, codings_of
from nearfield._inputs.numbers import exact_dtype, map_blocks
from nearfield._inputs.tables import dense, read
from nearfield._metrics.base import Binder, Estimated, Metric, Named, Setting
from nearfield._metrics.incomplete import AXIOMS, is_present, marks, skipping_measure
from nearfield._metrics.storage import Stored
from nearfield._types import Array, Table


@dataclass(frozen=True, kw_only=True)
class GowerMean(Formula):
    """The weighted mean of min(scale |x - y|, cap). For a category the scale is huge. Its cap, and a rank's, is 1."""

    marked: bool = False
    traits = Traits(grows=True)
    skips_missing = True
    totals = 2
    cost = 4
    per_column = "scale", "cap", "w"

    @property
    def extras(self) -> int:  # type: ignore[override]
        return int(self.marked)

    def spreads(self, parameters: Array) -> tuple[Any, Any]:
        scale, cap, w = parameters.reshape(3, -1)
        return scale * w, np.where(w > 0, cap, 0) * w

    def term(self, x: Any, y: Any, given: Given) -> Any:
        size = where(is_present(x, y), lesser(abs(x - y) * given.scale, given.cap), 0)
        return size * given.w, where(is_present(x, y), given.w, 0)

    def finish(self, total: Any, given: Given) -> Any:
        return total[0] / total[1] + marks(given)


def _extremes(block: Any, weights: None, exact: Any) -> tuple[Array, Array]:
    cells = dense(block).astype(exact)
    cells[np.isinf(cells)] = np.nan
    return np.fmin.reduce(cells), np.fmax.reduce(cells)


def column_ranges(tables: Sequence[Table], categorical: Sequence[bool]) -> Array:
    """Each column's greatest finite value less its least; 0 for a category, or a column with one value or none."""
    exact = exact_dtype(tables)
    low, high = np.full(tables[0].shape[1], np.inf, exact), np.full(tables[0].shape[1], -np.inf, exact)
    for least, greatest in map_blocks(functools.partial(_extremes, exact=exact), tables):
        low, high = np.fmin(low, least), np.fmax(high, greatest)
    halves = np.where(np.array(categorical, bool) | ~(high > low), 0, high / 2 - low / 2)
    if (too_wide := halves > np.finfo(np.float64).max / 2).any():
        raise ValueError(f"column {too_wide.argmax()} spans more than a float64 can hold; rescale it")
    return 2 * halves.astype(np.float64)


def gower_measure(ranges: Array, kinds: Sequence[str], setting: Setting, w: Any = None) -> Measure:
    """A column with no range is compared for equality."""
    huge = float(np.finfo(setting.dtype).max)
    scale = np.minimum(np.divide(1, ranges, out=np.full_like(ranges, huge), where=ranges > 1 / huge), huge)
    weights = np.ones(setting.columns) if w is None else setting.weights(w, relative=True)
    is_rank, is_counted = (np.array(list(map(test, kinds)), bool) for test in (RANK.__eq__, is_period))
    geometry = Geometry(
        "median or mode", categories=ranges == 0, whole_steps=is_rank | is_counted, column_weights=weights
    )
    caps = np.where((ranges == 0) | is_rank, 1, np.inf)
    return skipping_measure(GowerMean, setting, geometry, [*scale, *caps, *weights])


def _positions(listed: Any, names: tuple[Hashable, ...] | None, count: int) -> list[Any]:
    known: dict[Any, int] = {at: at for at in range(count)} | {name: at for at, name in enumerate(names or ())}
    is_one = not np.iterable(listed) or isinstance(listed, str) or (isinstance(listed, tuple) and listed in known)
    columns = [] if listed is None else [listed] if is_one else list(listed)
    if columns and all(isinstance(column, bool | np.bool_) for column in columns):
        if len(columns) != count:
            raise ValueError(f"as a mask, categorical must have {count} values; got {len(columns)}")
        labels = labels_of(listed, names) if names else None
        columns = [
            label for label, is_listed in zip(labels or names or range(count), columns, strict=True) if is_listed
        ]
    columns = [
        each for column in columns for each in [(names or ())[at] for at in stands_for(column, names or ())] or [column]
    ]
    if stray := [column for column in columns if column not in known]:
        raise ValueError(f"categorical must list columns of X; {stray[0]!r} is not one")
    return [known[column] for column in columns]


class Gower(Stored, Metric):
    """Gower's distance for numbers, categories and missing cells together. Make one with `Gower.fit`.

    It is the mean, over the columns present in both records, of ``|x - y| / range`` for a number, a time or the
    place in an ordered category, and of ``x != y`` for any other category. It takes column weights `w`. A number
    outside the training range can take a column past 1, and a level that was not in training is at 1 from every other.

    Examples
    --------
    >>> import nearfield as nf, pandas as pd
    >>> drivers = pd.DataFrame({"age": [20, 30, 60], "region": ["north", None, "south"]})
    >>> nf.pdist(drivers, nf.Gower.fit(drivers))
    array([0.25, 1.  , 0.75])
    """

    __module__ = "nearfield"
    name = "gower"
    parameters = ("w",)
    is_for_mixed_tables = True

    def __init__(self, ranges: Array, codings: list[Coding], column_names: tuple[Hashable, ...] | None) -> None:
        self._ranges, self._codings, self.column_names = ranges, codings, column_names

    def _from_format_1(self) -> None:
        self._codings = [(UNCHECKED if levels is None else CATEGORY, levels) for levels in vars(self).pop("_levels")]

    @classmethod
    def fit(cls, X: Any, *, categorical: Any = None, sample_weight: Any = None) -> Self:
        """Learn each column's range or levels from training records.

        Parameters
        ----------
        X : data frame or array_like of shape (records, columns)
            Numbers, booleans, time and ordered categories get a range. Text and other categories are compared for
            equality, and so is a column that has only one value. :doc:`/metrics` lists the types.
        categorical : column names, positions or a boolean mask, optional
            More columns to compare for equality, such as integer codes.
        sample_weight : array_like of shape (records,), optional
            Records with a weight of 0 do not count.
        """
        given, names = read(X, "X"), names_of(X)
        if not getattr(given, "shape", (0,))[0]:
            raise ValueError("X must be a table with at least one record")
        positions = _positions(categorical, names, given.shape[1])
        (table,) = as_mixed([given], ["X"])
        require_finite(table, "X", missing_allowed=True)
        codings = codings_of(table)
        is_category = [kind == CATEGORY or at in positions for at, (kind, _) in enumerate(codings)]
        if not (
            weights := sample_weights(sample_weight, table.shape[0])
        ).all():  # the order in which levels appear breaks ties between modes
            fresh = [(kind, {} if kind == CATEGORY else levels) for kind, levels in codings]
            (table,) = as_mixed([read(given_rows(given, np.flatnonzero(weights)), "X")], ["X"], fresh)
            codings = codings_of(table)
        return cls(column_ranges([table], is_category), codings, names)

    @property
    def ranges(self) -> Array:
        """Each column's range; 0 where cells are compared for equality."""
        return np.array(self._ranges)

    def _reordered(self, order: list[int]) -> Self:
        names = self.column_names or ()
        return type(self)(self._ranges[order], [self._codings[at] for at in order], tuple(names[at] for at in order))

    def _read(self, tables: Sequence[Any], names: Sequence[str]) -> list[Table]:
        return as_mixed(tables, names, self._codings)

    def _bind(self, setting: Setting, w: Any = None, **none: Any) -> Measure:
        setting.require_fitted_order(self, len(self._ranges))
        return gower_measure(self._ranges, [kind for kind, _ in self._codings], setting, w)

    def __repr__(self) -> str:
        return f"Gower(<{len(self._ranges)} columns>)"


def _named_gower(setting: Setting, w: Any = None) -> Measure:
    def estimate(tables: list[Table]) -> Binder:
        kinds = [kind for kind, _ in codings_of(tables[0])]
        ranges = column_ranges(tables, [kind == CATEGORY for kind in kinds])
        return functools.partial(gower_measure, ranges, kinds, w=w)

    return Estimated(setting, "the columns' ranges", "metric=Gower.fit(training_records)", estimate)


METRICS = (
    Named(
        "gower",
        _named_gower,
        parameters="w",
        axioms=AXIOMS,
        reader=as_mixed,
        learn=lambda X, params, weights: (Gower.fit(X, sample_weight=weights), params),
        data="incomplete",
        formula=r"\text{mean}_\text{present} \{\lvert x - y \rvert / \text{range, or } [x \ne y]\}",
        good_for="numbers, categories and missing cells together",
    ),
)
