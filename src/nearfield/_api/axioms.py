"""Testing the four metric axioms on a user's records."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nearfield._codegen.symbolic import lesser
from nearfield._engine.formula import Formula, Given
from nearfield._engine.ready import Ready
from nearfield._engine.tiled import Tiled
from nearfield._inputs.checks import whole_number
from nearfield._inputs.numbers import FLOAT64
from nearfield._inputs.tables import dense, take_rows
from nearfield._metrics.base import Purpose
from nearfield._metrics.binding import bind
from nearfield._metrics.precomputed import is_precomputed, ready_distances
from nearfield._runtime.memory import require_room
from nearfield._search.matrices import fill_matrix
from nearfield._types import Array, Table

_PAIR_BYTES = 64  # a distance, a detour, and what is worked out from them
_ROUNDING = 1e-9  # relative to the distances involved; far above what float64 arithmetic loses


@dataclass(frozen=True)
class Verdict:
    """Truthy if an axiom held on the records tried."""

    witness: tuple[int, ...] | None = None
    """The rows of `X` that break it, or None."""
    message: str = "holds"
    """The broken inequality, with its numbers."""

    def __bool__(self) -> bool:
        return self.witness is None

    def __repr__(self) -> str:
        return self.message if self else f"fails: {self.message}"


class MetricCheck(NamedTuple):
    """What `check_metric` returns: a `Verdict` on each axiom. It is truthy if all four hold."""

    non_negative: Verdict
    """d(i, j) >= 0. The witness is (i, j)."""
    identity: Verdict
    """d(i, j) = 0 just when the records are equal. The witness is (i, j)."""
    symmetric: Verdict
    """d(i, j) = d(j, i). The witness is (i, j)."""
    triangle: Verdict
    """d(i, k) <= d(i, j) + d(j, k). The witness is (i, j, k)."""

    def __bool__(self) -> bool:
        return all(self)


@dataclass(frozen=True, kw_only=True)
class _ShortestDetour(Formula):
    start = np.inf

    def term(self, x: Any, y: Any, given: Given) -> Any:
        return x + y

    def combine(self, total: Any, term: Any) -> Any:
        return lesser(term, total)


def _worst(excess: Array) -> tuple[int, int] | None:
    excess = np.nan_to_num(excess, nan=0)
    return divmod(int(excess.argmax()), excess.shape[1]) if (excess > 0).any() else None


def _twins(records: Table) -> Array:
    """Whether each two records are equal, missing cells included."""
    numbers: dict[Any, int] = {}

    def number(row: int) -> int:
        cells = dense(records[row : row + 1])[0]
        places = np.flatnonzero(cells != 0)
        key = (
            frozenset(cell) if isinstance(cell, set) else cell if cell == cell else None
            for cell in cells[places].tolist()
        )
        return numbers.setdefault((places.tobytes(), *key), len(numbers))

    kinds = np.array([number(row) for row in range(records.shape[0])])
    return kinds[:, None] == kinds


def check_metric(metric: Any, X: Any, *, max_records: int = 1000, **params: Any) -> MetricCheck:
    """Test whether `metric` obeys the four metric axioms on these records, and show the worst counter-example.

    Every pair and triple is tried, in float64. Breaches within rounding (a relative 1e-9) and undefined pairs
    are ignored. Passing proves nothing about other records.

    Parameters
    ----------
    metric : str, metric object or callable
        With "precomputed", `X` is a square matrix of distances.
    X : array_like, data frame or sparse array of shape (n, columns)
        Records, one per row.
    max_records : int
        From a longer table this many rows are drawn, always the same ones.
    **params
        The metric's parameters.

    Examples
    --------
    >>> import nearfield as nf
    >>> check = nf.check_metric("cosine", [(1, 0), (1, 1), (0, 1)])
    >>> check.symmetric, check.triangle.witness
    (holds, (0, 1, 2))
    >>> check.triangle
    fails: d(0, 2) = 1 > 0.585786 = d(0, 1) + d(1, 2)
    """
    max_records = whole_number(max_records, "max_records")
    ready = is_precomputed(metric)
    records, others, measure = (
        ready_distances(X, params, takes_graph=False)
        if ready
        else bind((X,), ("X",), metric, params, Purpose.CONDENSED, FLOAT64)
    )
    count = records.shape[0]
    if not count or (ready and others.shape[0] != count):
        raise ValueError(f"X must {'be a square matrix' if ready else 'have a record'}; got {count} rows")
    rows = np.sort(np.random.default_rng(0).choice(count, min(count, max_records), replace=False))
    require_room(_PAIR_BYTES * len(rows) ** 2, f"the pairs of {len(rows):,} records", "Lower max_records.")
    records = take_rows(measure.matrix if isinstance(measure, Ready) else records, rows)
    if ready:
        d = records[:][:, rows].astype(np.float64)
        twins = (d == 0) | np.eye(len(d), dtype=bool)  # without the records, only the diagonal can be checked
    else:
        d, twins = np.empty((len(rows), len(rows))), _twins(records)
        fill_matrix(records, records, measure, d)
    if np.isnan(d).all():
        raise ValueError(f"no distance between the records of X is defined: a cell is missing, or {measure.undefined}")
    rounding = 1e-5 if records.dtype == np.float32 and ready else _ROUNDING
    with np.errstate(invalid="ignore", over="ignore"):
        return _verdicts(d, twins, rows.tolist(), rounding)


def _verdicts(d: Array, twins: Array, rows: list[int], rounding: float) -> MetricCheck:
    def name(i: int, j: int) -> str:
        return f"d({rows[i]}, {rows[j]})"

    def shown(i: int, j: int) -> str:
        return f"{name(i, j)} = {d[i, j]:.6g}"

    def verdict(pair: tuple[int, int] | None, rest: Any) -> Verdict:
        return Verdict((rows[pair[0]], rows[pair[1]]), shown(*pair) + rest(*pair)) if pair else Verdict()

    size = np.where(np.isinf(d), 0, np.abs(d))
    noise = rounding * 1e-3 * np.nanmax(size)
    detours = np.empty(d.shape)
    fill_matrix(d, d.T, Tiled(_ShortestDetour(), FLOAT64, len(d)), detours)
    triangle = Verdict()
    if ends := _worst(d - detours - rounding * size - noise):
        i, k = ends
        j = int(np.nanargmin(d[i] + d[:, k]))
        triangle = Verdict(
            (rows[i], rows[j], rows[k]), f"{shown(i, k)} > {detours[i, k]:.6g} = {name(i, j)} + {name(j, k)}"
        )
    return MetricCheck(
        verdict(_worst(-d - noise), lambda i, j: " < 0"),
        verdict(
            _worst(np.where(twins, np.abs(d) - noise, d == 0)),
            lambda i, j: f", but the records {'are equal' if twins[i, j] else 'differ'}",
        ),
        verdict(_worst(np.abs(d - d.T) - rounding * size - noise), lambda i, j: f", but {shown(j, i)}"),
        triangle,
    )
