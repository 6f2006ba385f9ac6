import datetime
import html
import math
import numbers
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nearfield._algorithms.contrast import Contrast, contrasts, typical_rows
from nearfield._algorithms.records import read_records
from nearfield._api.tabular import as_text, frame_of, html_table, percent, text_table
from nearfield._inputs.checks import sample_weights, whole_number
from nearfield._inputs.decoding import count_records, given_rows
from nearfield._inputs.frames import Frame
from nearfield._inputs.labels import cluster_members
from nearfield._inputs.mixed import as_mixed, codings_of
from nearfield._inputs.numbers import Columns, is_missing
from nearfield._inputs.tables import dense, read
from nearfield._metrics.base import MetricLike
from nearfield._metrics.learning import learn_metric
from nearfield._runtime import threads
from nearfield._types import Array, Library

_SHOWN_COLUMNS, _SHOWN_CLUSTERS, _LONGEST_CELL = 5, 30, 40
_DAYS_WITH_CLOCKS = 14  # in a longer span, the time of day says nothing
_KEY = "Numbers are a median, with the middle half in brackets. Strength is the greatest gap in share, from 0 to 1."


def brief(cell: Any, digits: int = 4) -> str:
    """A cell in few characters. A time keeps its zone."""
    if is_missing(cell):
        return "missing"
    if isinstance(cell, datetime.datetime):
        is_round = not (cell.second or cell.microsecond)
        clock = "" if is_round and not (cell.hour or cell.minute or cell.tzinfo) else " %H:%M" if is_round else " %X"
        return f"{cell:%Y-%m-%d{clock} %Z}".rstrip()
    if isinstance(cell, float | np.floating):
        return f"{cell:.0f}" if 10 ** (digits - 1) <= abs(float(cell)) < 1e15 else f"{cell:.{digits}g}"
    text = as_text(cell)
    return text if len(text) <= _LONGEST_CELL or isinstance(cell, numbers.Number) else f"{text[: _LONGEST_CELL - 3]}..."


def _digits(quartiles: Array) -> int:
    spread = float(np.ptp(quartiles.astype(np.float64))) if len(quartiles) else 0
    return min(max(4, 3 + math.floor(math.log10(abs(float(quartiles[1])) / spread + 1))), 15) if spread else 4


class Trait(NamedTuple):
    """One column in one cluster, or in the whole table."""

    column: Hashable
    strength: float
    """From 0 to 1: the greatest gap between the cluster and the table in the share of records that are at most some
    value, have some level, or lack the cell."""
    is_above: bool
    """Whether that gap is towards higher numbers, or towards more of the level or of missing cells."""
    quartiles: tuple[Any, ...]
    """Three real cells, for numbers and time."""
    levels: dict[Any, tuple[float, float]]
    """For any other column, and one with at most two values: the levels that differ most, with their shares here and
    in the whole table."""
    missing: float
    """The share of missing cells."""
    digits: int = 4
    """How many it takes to show the column's spread."""

    def text(self, overall: "Trait | None" = None) -> str:
        """With `overall`, what the whole table has of the same."""
        own = overall or self
        parts = [f"{brief(level)} {percent(shares[bool(overall)])}" for level, shares in self.levels.items()]
        if own.quartiles:
            low, median, high = (brief(cell, self.digits) for cell in own.quartiles)
            first, middle, last = own.quartiles
            if isinstance(middle, datetime.datetime) and (last - first).days > _DAYS_WITH_CLOCKS:
                low, median, high = f"{first:%Y-%m-%d}", f"{middle:%Y-%m-%d %Z}".rstrip(), f"{last:%Y-%m-%d}"
            parts = [median if low == high else f"{median} ({low} to {high})"]
        return ", ".join(parts + [f"missing {percent(own.missing)}"] * (max(own.missing, self.missing) >= 0.05))


class Profile(NamedTuple):
    """One cluster."""

    size: int
    share: float
    """Of the whole weight."""
    traits: list[Trait]
    """For every column, strongest first."""
    typical_rows: Array
    """The positions in `X` of some typical records, from the most typical."""
    typical: list[dict[Hashable, Any]]
    """Their cells."""


@dataclass(frozen=True, repr=False, eq=False)
class Description:
    """What `describe` returns. It prints each cluster's strongest columns, and `nearfield.plot.profiles` draws it."""

    __module__ = "nearfield.cluster"

    clusters: dict[Any, Profile]
    """By label, in order."""
    overall: dict[Hashable, Trait]
    """The whole table, by column."""
    noise: Any = -1
    """The label of the records that are in no cluster."""

    def name_of(self, label: Any) -> str:
        return "Noise" if label == self.noise else f"Cluster {brief(label)}"

    def _tables(self) -> list[tuple[str, list[tuple[str, list[Any]]]]]:
        tables = []
        for label, profile in list(self.clusters.items())[:_SHOWN_CLUSTERS]:
            traits = profile.traits[:_SHOWN_COLUMNS]
            columns = [
                ("column", [brief(trait.column) for trait in traits]),
                ("strength", [f"{trait.strength:.2f}" for trait in traits]),
                ("here", [trait.text() for trait in traits]),
                ("all records", [trait.text(self.overall[trait.column]) for trait in traits]),
            ]
            for row, cells in zip(profile.typical_rows, profile.typical, strict=True):
                columns.append((f"row {row}", [brief(cells[trait.column], trait.digits) for trait in traits]))
            records = f"{profile.size:,} record{'s' * (profile.size != 1)}"
            tables.append((f"{self.name_of(label)}: {records} ({percent(profile.share)})", columns))
        return tables

    def _footer(self) -> str:
        more = len(self.clusters) - _SHOWN_CLUSTERS
        return f"to_frame() has the other {more:,} clusters.\n" * (more > 0) + _KEY

    def __repr__(self) -> str:
        parts = ["\n  ".join([title, *text_table(columns)]) for title, columns in self._tables()]
        return "\n\n".join([*parts, self._footer()])

    def _repr_html_(self) -> str:
        tables = "".join(html_table(columns, title) for title, columns in self._tables())
        return f"{tables}<p>{html.escape(self._footer())}</p>"

    def to_frame(self, library: Library = "pandas") -> Any:
        """A row for each cluster and column, strongest first, as a data frame of "pandas" or "polars".

        A category has the level that differs most, and anything else its quartiles.
        """
        names = (
            "cluster size share column strength low median high overall_median level level_share overall_share missing"
        )
        rows = []
        for label, profile in self.clusters.items():
            for trait in profile.traits:
                level = max(
                    trait.levels, key=lambda level: round(abs(np.subtract(*trait.levels[level])), 12), default=None
                )
                numbers = *(trait.quartiles or [None] * 3), (self.overall[trait.column].quartiles or [None] * 3)[1]
                first = label, profile.size, profile.share, trait.column, trait.strength
                rows.append((*first, *numbers, level, *trait.levels.get(level, (None, None)), trait.missing))
        return frame_of(dict(zip(names.split(), map(list, zip(*rows, strict=True)), strict=True)), library)


def describe(
    X: Any,
    labels: Any,
    *,
    metric: MetricLike = "auto",
    sample_weight: Any = None,
    metric_params: Mapping[str, Any] | None = None,
    noise: Any = -1,
    n_typical: int = 3,
) -> Description:
    """Each cluster's size, what sets it apart from the whole table, and a few real records that are typical of it.

    Parameters
    ----------
    X : array_like or data frame of shape (n, columns)
        The records, in their own units. It may have columns that the clustering did not see.
    labels : array_like of shape (n,)
        From any method, as numbers or text.
    metric : "auto", str, metric object or callable
        A typical record is near the rest of its cluster by this. "auto" is "mixed".
    sample_weight : array_like of shape (n,), optional
        For the shares and quartiles. A record of weight 0 is left out.
    metric_params : dict, optional
        The metric's parameters.
    noise : label or None
        These records are described last, as noise.
    n_typical : int
        The most typical records to find in each cluster.

    Examples
    --------
    >>> import pandas as pd
    >>> from nearfield.cluster import describe
    >>> drivers = pd.DataFrame({"age": [19, 22, 24, 58, 61, 90], "home": ["city"] * 4 + ["farm"] * 2})
    >>> describe(drivers, ["young"] * 3 + ["old"] * 3, n_typical=1)
    Cluster old: 3 records (50%)
      column  strength  here                all records         row 4
      age     0.50      61 (58 to 90)       24 (22 to 61)       61
      home    0.33      farm 67%, city 33%  farm 33%, city 67%  farm
    <BLANKLINE>
    Cluster young: 3 records (50%)
    ...
    """
    given, n_typical = read(X, "X"), whole_number(n_typical, "n_typical", 0)
    weights = sample_weights(sample_weight, count := count_records(given))
    (table,) = as_mixed([given], ["X"])
    if 0 in table.shape:
        raise ValueError(f"X must have at least one record and one column; got shape {table.shape}")
    kept = np.flatnonzero(weights)
    members = {label: rows[weights[rows] > 0] for label, rows in cluster_members(labels, count, None)}
    members = {
        label: members[label] for label in sorted(members, key=lambda label: label == noise) if len(members[label])
    }
    codes, shares = np.zeros(count, np.min_scalar_type(len(members))), weights / weights.max()
    for code, rows in enumerate(members.values()):
        codes[rows] = code

    metric = "mixed" if isinstance(metric, str) and metric.lower() == "auto" else metric
    records = read_records(given, *learn_metric(given, metric, metric_params, weights), weights)
    columns = table.columns if isinstance(table, Columns) else dense(table[:]).T
    gaps, codings = np.sum([column != column for column in columns], axis=0), codings_of(table)
    typical = [typical_rows(records, rows, gaps, n_typical) for rows in members.values()]
    found = threads.run(
        lambda at: list(contrasts(columns[at][kept], codings[at][1] is not None, codes[kept], shares[kept])),
        range(len(columns)),
    )

    named = [row for each in found for own in each for row in (*own.quartiles, *(level[0] for level in own.levels))]
    rows = np.unique(np.concatenate([kept[named], *typical]))
    cells = given.objects(rows) if isinstance(given, Frame) else dense(given_rows(given, rows)[:])
    cells_of = dict(
        zip(rows.tolist(), cells.astype("M8[us]" if cells.dtype.kind == "M" else cells.dtype).tolist(), strict=True)
    )
    names: list[Hashable] = list(given.names) if isinstance(given, Frame) else [f"x{at}" for at in range(len(columns))]
    names = (
        [f"{name} ({at})" if names.count(name) > 1 else name for at, name in enumerate(names)]
        if len(set(names)) < len(names)
        else names
    )

    def trait(at: int, own: Contrast) -> Trait:
        quartiles = tuple(cells_of[kept[row]][at] for row in own.quartiles)
        levels = {cells_of[kept[row]][at]: (here, there) for row, here, there in own.levels}
        return Trait(
            names[at],
            abs(own.strength),
            own.strength > 0,
            quartiles,
            levels,
            own.missing,
            _digits(columns[at][kept[list(found[at][0].quartiles)]]),
        )

    clusters, total = {}, shares.sum()
    for code, (label, rows) in enumerate(members.items()):
        traits = sorted(
            (trait(at, each[code + 1]) for at, each in enumerate(found)), key=lambda own: -round(own.strength, 12)
        )
        examples = [dict(zip(names, cells_of[row], strict=True)) for row in typical[code]]
        clusters[label] = Profile(len(rows), float(shares[rows].sum() / total), traits, typical[code], examples)
    return Description(clusters, {names[at]: trait(at, each[0]) for at, each in enumerate(found)}, noise)
