"""Gower's (1971) metric for mixed columns."""

import dataclasses
import functools
import numbers
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from nearfield._codegen.symbolic import lesser, where
from nearfield._engine.formula import Formula, Given, Traits
from nearfield._engine.geometry import Geometry
from nearfield._engine.measure import Measure
from nearfield._inputs.checks import require_finite, sample_weights
from nearfield._inputs.columns import CATEGORY, NUMBER, RANK, Column, Levels, is_period, object_array
from nearfield._inputs.decoding import given_rows
from nearfield._inputs.frames import column_positions, names_of
from nearfield._inputs.mixed import UNCHECKED, Coding, as_mixed, codings_of, columns_of, read_training
from nearfield._inputs.numbers import FLOAT64, exact_dtype, map_blocks
from nearfield._inputs.tables import dense, read
from nearfield._metrics.base import Binder, Estimated, MetricLike, Named, Purpose, Setting
from nearfield._metrics.for_tables import ForTables
from nearfield._metrics.incomplete import AXIOMS, is_present, marks, skipping_measure
from nearfield._search.matrices import fill_paired
from nearfield._types import Array, Table


@dataclass(frozen=True, kw_only=True)
class GowerMean(Formula):
    """The weighted mean of min(scale |x - y|, cap). For a category the scale is huge. Its cap, and a rank's, is 1."""

    marked: bool = False
    traits = Traits(grows=True)
    skips_missing = True
    totals = 2
    cost = 4
    per_column: ClassVar[tuple[str, ...]] = "scale", "cap", "w"

    @property
    def extras(self) -> int:  # type: ignore[override]
        return int(self.marked)

    def spreads(self, parameters: Array) -> tuple[Any, Any]:
        scale, cap, w = parameters.reshape(len(self.per_column), -1)[:3]
        return scale * w, np.where(w > 0, cap, 0) * w

    def term(self, x: Any, y: Any, given: Given) -> Any:
        size = where(is_present(x, y), lesser(abs(x - y) * given.scale, given.cap), 0)
        return size * given.w, where(is_present(x, y), given.w, 0)

    def finish(self, total: Any, given: Given) -> Any:
        return total[0] / total[1] + marks(given)


@dataclass(frozen=True, kw_only=True)
class AsymmetricGowerMean(GowerMean):
    """A column in which both cells equal its `absent` is skipped. That is NaN for most."""

    per_column = (*GowerMean.per_column, "absent")

    @property
    def floor(self) -> Formula:
        return GowerMean(marked=self.marked, split=self.split)

    def term(self, x: Any, y: Any, given: Given) -> Any:
        size, weight = super().term(x, y, given)
        return size, where((x - y == 0) & (x == given.absent), 0, weight)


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


def gower_measure(
    ranges: Array, kinds: Sequence[str], setting: Setting, w: Any = None, asymmetric: Array | None = None
) -> Measure:
    """A column with no range is compared for equality."""
    huge = float(np.finfo(setting.dtype).max)
    scale = np.minimum(np.divide(1, ranges, out=np.full_like(ranges, huge), where=ranges > 1 / huge), huge)
    weights = np.ones(setting.columns) if w is None else setting.weights(w, relative=True)
    is_rank, is_counted = (np.array(list(map(test, kinds)), bool) for test in (RANK.__eq__, is_period))
    parameters = [*scale, *np.where((ranges == 0) | is_rank, 1, np.inf), *weights]
    if asymmetric is not None and asymmetric.any():  # no median or mode minimises this
        cause, absent = ", but for asymmetric ones that are 0 in both", np.where(asymmetric, 0, np.nan)
        return skipping_measure(AsymmetricGowerMean, setting, Geometry(), [*parameters, *absent], cause)
    geometry = Geometry(
        "median or mode", categories=ranges == 0, whole_steps=is_rank | is_counted, column_weights=weights
    )
    return skipping_measure(GowerMean, setting, geometry, parameters)


def _in_order(column: Column, order: Any) -> Coding:
    """An ordinal column's coding, from the order that was given, or else from its type."""
    found: Levels = {}
    column.codes(found)
    if order is None and (order := column.order) is None:
        if column.kind == CATEGORY and not all(isinstance(level, numbers.Real) for level in found):
            raise TypeError(f"{column.title} has no order. Pass ordinal as a dict of the levels, in order, by column.")
        order = sorted(found, key=lambda level: getattr(level, "mid", level))
    levels: Levels = {}
    Column(object_array(list(order)), "ordinal").codes(levels)
    if stray := [level for level in found if level not in levels]:
        raise ValueError(f"ordinal gives {stray[0]!r} no place in the order of {column.title}")
    return RANK, levels


class Gower(ForTables):
    """Gower's distance for numbers, categories and missing cells together. Make one with `Gower.fit`.

    It is the mean, over the columns present in both records, of ``|x - y| / range`` for a number, a time or the
    place in an ordered category, and of ``x != y`` for any other category. That is R's `daisy`. A number outside the
    training range can take a column past 1, and a level that was not in training is at 1 from every other.

    Examples
    --------
    >>> import nearfield as nf, pandas as pd
    >>> drivers = pd.DataFrame({"age": [20, 30, 60], "region": ["north", None, "south"]})
    >>> nf.pdist(drivers, nf.Gower.fit(drivers))
    array([0.25, 1.  , 0.75])
    """

    __module__ = "nearfield"
    name = "gower"
    _by_column = "_ranges", "_asymmetric"
    _asymmetric: Array | None = None

    def __init__(self, ranges: Array, codings: list[Coding], column_names: tuple[Hashable, ...] | None) -> None:
        self._ranges, self._codings, self.column_names = ranges, codings, column_names

    def _from_format_1(self) -> None:
        self._codings = [(UNCHECKED if levels is None else CATEGORY, levels) for levels in vars(self).pop("_levels")]

    @classmethod
    def fit(
        cls,
        X: Any,
        *,
        categorical: Any = None,
        ordinal: Any = None,
        asymmetric: MetricLike | None = None,
        w: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Learn each column's range or levels from training records.

        Parameters
        ----------
        X : data frame or array_like of shape (records, columns)
            Numbers, booleans, time and ordered categories get a range. Text and other categories are compared for
            equality, and so is a column that has only one value. :doc:`/metrics` lists the types.
        categorical : column names, positions or a boolean mask, optional
            More columns to compare for equality, such as integer codes.
        ordinal : the same, or a dict of the levels in order by column, optional
            More columns in which only the order counts: numbers give way to their places among the distinct ones.
        asymmetric : column names, positions or a boolean mask, optional
            Columns of booleans, or of 0 and 1, that are skipped where both records have 0, as in Jaccard's distance.
        w : array_like, dict or Series, optional
            Each column's weight. Columns that it does not name weigh 1.
        sample_weight : array_like of shape (records,), optional
            Records with a weight of 0 do not count.
        """
        given, names = read(X, "X"), names_of(X)
        if not getattr(given, "shape", (0,))[0]:
            raise ValueError("X must be a table with at least one record")
        arguments = {"categorical": categorical, "ordinal": ordinal, "asymmetric": asymmetric}
        equal, ranked, flags = (column_positions(each, names, given.shape[1], name) for name, each in arguments.items())
        if twice := [at for at, count in Counter([*set(equal), *set(ranked), *set(flags)]).items() if count > 1]:
            raise ValueError(
                f"column {(names or range(given.shape[1]))[twice[0]]!r} is listed as two kinds; choose one"
            )
        weights = sample_weights(sample_weight, given.shape[0])
        orders = ordinal.values() if isinstance(ordinal, Mapping) else [None] * len(ranked)
        columns = columns_of(given, "X") if ranked else []
        counted = [column.taken(weights > 0) for column in columns]
        table = read_training(
            given, {at: _in_order(counted[at], order) for at, order in zip(ranked, orders, strict=True)}
        )
        require_finite(table, "X", missing_allowed=True)
        codings, cells = codings_of(table), dense(table[:][:, flags]) if flags else None
        for at, column in zip(flags, () if cells is None else cells.T, strict=True):
            if codings[at][0] != NUMBER or not np.isin(column[column == column], (0, 1)).all():
                raise ValueError(
                    f"asymmetric column {(names or range(len(codings)))[at]!r} must hold booleans, or 0 and 1"
                )
        is_category = [kind == CATEGORY or at in equal or at in flags for at, (kind, _) in enumerate(codings)]
        if not weights.all():  # the order in which levels appear breaks ties between modes
            fresh = [(kind, {} if kind == CATEGORY else levels) for kind, levels in codings]
            (table,) = as_mixed([read(given_rows(given, np.flatnonzero(weights)), "X")], ["X"], fresh)
            codings = codings_of(table)
        metric = cls(column_ranges([table], is_category), codings, names)
        metric._asymmetric = np.isin(range(len(codings)), flags) if flags else None
        return metric._weighted(w)

    @property
    def ranges(self) -> Array:
        """Each column's range; 0 where cells are compared for equality."""
        return np.array(self._ranges)

    def _bind(self, setting: Setting, w: Any = None, **none: Any) -> Measure:
        kinds, weights = [kind for kind, _ in self._codings], self._weights_for(setting, w)
        return gower_measure(
            self._ranges, kinds, dataclasses.replace(setting, reordered=False), weights, self._asymmetric
        )

    def column_shares(self, X: Any) -> dict[Hashable, float]:
        """Each column's share of the mean distance between these records, by its name or else its position.

        Of more than 1,000 records, half a million pairs stand for all.
        """
        cells = dense(self._records_of(X)[:])
        pairs = (
            np.triu_indices(len(cells), 1)
            if len(cells) <= 1000
            else np.random.default_rng(0).integers(len(cells), size=(2, 500_000))
        )

        def terms(at: int) -> Array:
            """One column's, and NaN where it does not count."""
            one, sides = slice(at, at + 1), [cells[rows, at : at + 1] for rows in pairs]
            flags = None if self._asymmetric is None else self._asymmetric[one]
            measure = gower_measure(
                self._ranges[one], [self._codings[at][0]], Setting(sides, FLOAT64, Purpose.PAIRED), None, flags
            )
            fill_paired(sides[0], sides[1], measure.against(*sides), out := np.empty(len(sides[0])))
            return out

        weights = self.w
        counted = np.maximum(sum(weight * ~np.isnan(terms(at)) for at, weight in enumerate(weights)), 1e-300)
        return self._as_shares(weights * [np.nansum(terms(at) / counted) for at in range(len(weights))])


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
        learn=lambda X, params, weights: (Gower.fit(X, sample_weight=weights, **params), {}),
        data="incomplete",
        formula=r"\text{mean}_\text{present} \{\lvert x - y \rvert / \text{range, or } [x \ne y]\}",
        good_for="numbers, categories and missing cells together",
    ),
)
