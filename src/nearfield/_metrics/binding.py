"""From a call's arguments to two tables and the measure between them."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from nearfield._engine.measure import Measure
from nearfield._engine.sparse_measure import for_tables
from nearfield._inputs.mixed import Mixed
from nearfield._inputs.numbers import working_dtype
from nearfield._inputs.tables import Sets, match_columns, read, require_same_width
from nearfield._metrics.base import Metric, Purpose, Setting
from nearfield._metrics.registry import BY_NAME, resolve
from nearfield._types import Rows, Table

_MOST_MEASURES = 64
_LARGEST_FINGERPRINT = 1 << 16


def _fingerprint(parameters: dict[str, Any]) -> tuple[Any, ...] | None:
    """The parameters by value, so that they are checked and factored once; None unless small and plain."""
    parts: tuple[Any, ...] = ()
    for name, value in parameters.items():
        if type(value) is ndarray and value.nbytes <= _LARGEST_FINGERPRINT and not value.dtype.hasobject:
            parts += name, value.dtype, value.shape, value.tobytes()
        elif type(value) in (float, int, type(None)):
            parts += name, value
        else:
            return None
    return parts


def measure_for(
    tables: Sequence[Table],
    metric: Metric,
    parameters: dict[str, Any],
    purpose: Purpose,
    result: np.dtype[Any] | None,
    column_names: Sequence[Hashable] | None = None,
    reordered: bool = False,
) -> Measure:
    """For tables that have been read. It has not yet looked at their values."""
    records, others = tables[0], tables[-1]
    fingerprint = _fingerprint(parameters)
    key = records.dtype, others.dtype, records.shape[1], purpose, result, fingerprint, isinstance(records, Mixed)
    reusable = fingerprint is not None and not reordered and (not column_names or isinstance(column_names[0], str))
    measure = metric._measures.get(key) if reusable else None
    if measure is None:
        setting = Setting(tables, working_dtype(records, others, result), purpose, column_names, reordered)
        measure = metric._bind(setting, **parameters)
        if reusable:
            if len(metric._measures) >= _MOST_MEASURES:
                metric._measures.clear()
            metric._measures[key] = measure
    return measure


def bind(
    given: Sequence[Any],
    names: Sequence[str],
    metric: Any,
    parameters: dict[str, Any],
    purpose: Purpose,
    result: np.dtype[Any] | None = None,
    adapted: bool = True,
) -> tuple[Table, Table, Measure]:
    """Read one or two `given` tables, and bind the metric to them. One table is measured against itself.

    Unless `adapted`, the measure has not yet looked at their values.
    """
    metric = resolve(metric, parameters)
    if parameters and metric.parameters is not None and (stray := parameters.keys() - metric.parameters):
        takes = f"only {', '.join(metric.parameters)}" if metric.parameters else "no parameters"
        advice = ". Give the rest to Gower.fit or MixedEuclidean.fit." * metric.is_for_mixed_tables
        raise TypeError(f"metric {metric!r} takes {takes}; got {', '.join(sorted(stray))}{advice}")
    tables, column_names, reordered = match_columns(list(map(read, given, names)), metric.column_names)
    if isinstance(tables[0], Sets) and metric.parameters and parameters.get("w") is not None:
        raise TypeError("w weighs columns, and sets have none. Pass sparse rows with a column for each element.")
    tables = metric._read(tables, names)
    require_same_width(tables, names)
    records, others, measure = (
        tables[0],
        tables[-1],
        measure_for(tables, metric, parameters, purpose, result, column_names, reordered),
    )
    return records, others, for_tables(measure, records, others) if adapted else measure


def shortcut(
    records: Any,
    others: Any,
    metric: Any,
    parameters: dict[str, Any],
    purpose: Purpose,
    result: np.dtype[Any] | None = None,
) -> tuple[Rows, Rows, Measure] | None:
    """Rows ready to measure, if these are plain arrays of a kind that `bind` has seen and the job is short.

    Such arrays have nothing left to check, and for a few records the checks would be most of the time.
    """
    if type(metric) is str:
        metric = BY_NAME.get(metric)
    if type(records) is type(others) is ndarray and records.ndim == others.ndim == 2 and isinstance(metric, Metric):
        count, columns = records.shape
        other_count, other_columns = others.shape
        fingerprint = _fingerprint(parameters) if parameters else ()
        measure = metric._measures.get((records.dtype, others.dtype, columns, purpose, result, fingerprint, False))
        if measure and columns == other_columns and measure.is_short(count, other_count):
            if measure.adapts:
                measure = measure.against(records, others)
            rows = measure.rows(records)
            return rows, rows if others is records else measure.rows(others), measure
    return None
