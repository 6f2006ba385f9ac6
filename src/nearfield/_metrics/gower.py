"""Gower's metric as a fitted object."""

from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np

from nearfield._engine.measure import Measure
from nearfield._inputs.checks import require_finite, sample_weights
from nearfield._inputs.columns import CATEGORY
from nearfield._inputs.decoding import given_rows
from nearfield._inputs.frames import names_of
from nearfield._inputs.mixed import UNCHECKED, Coding, as_mixed, codings_of
from nearfield._inputs.tables import read
from nearfield._metrics.base import Metric, Setting
from nearfield._metrics.incomplete import column_ranges, gower_measure
from nearfield._metrics.storage import Stored
from nearfield._types import Array, Table


def _positions(listed: Any, names: tuple[Hashable, ...] | None, count: int) -> list[Any]:
    known: dict[Any, int] = {at: at for at in range(count)} | {name: at for at, name in enumerate(names or ())}
    is_one = not np.iterable(listed) or isinstance(listed, str) or (isinstance(listed, tuple) and listed in known)
    columns = [] if listed is None else [listed] if is_one else list(listed)
    if columns and all(isinstance(column, bool | np.bool_) for column in columns):
        if len(columns) != count:
            raise ValueError(f"as a mask, categorical must have {count} values; got {len(columns)}")
        return [at for at, is_listed in enumerate(columns) if is_listed]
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
        counted = np.flatnonzero(sample_weights(sample_weight, table.shape[0]))
        if len(counted) < table.shape[0]:  # the order in which levels appear breaks ties between modes
            fresh = [(kind, {} if kind == CATEGORY else levels) for kind, levels in codings]
            (table,) = as_mixed([read(given_rows(given, counted), "X")], ["X"], fresh)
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
