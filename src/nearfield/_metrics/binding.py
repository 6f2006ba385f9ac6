"""From a call's arguments to two tables and the measure between them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nearfield._engine.densified import Densified
from nearfield._engine.measure import Measure, Table
from nearfield._inputs.labels import require_same_width
from nearfield._inputs.numbers import working_dtype
from nearfield._inputs.tables import is_sparse, match_columns, read
from nearfield._metrics.base import Purpose, Setting
from nearfield._metrics.registry import BY_NAME, resolve

_MOST_MEASURES = 256


def bind(
    given: Sequence[Any],
    names: Sequence[str],
    metric: Any,
    parameters: dict[str, Any],
    purpose: Purpose,
    result: np.dtype[Any] | None = None,
) -> tuple[Table, Table, Measure]:
    """Read one or two `given` tables, and bind the metric to them. One table is measured against itself."""
    metric = (BY_NAME.get(metric) if type(metric) is str else None) or resolve(metric)
    records, others = given[0], given[-1]
    # Plain arrays of a kind seen before have nothing left to check, which keeps one-record calls short.
    key = None
    if type(records) is type(others) is np.ndarray and not parameters:
        key = records.dtype, others.dtype, records.shape[1:], others.shape[1:], len(given), purpose, result
        measure = metric._measures.get(key)
        if measure is not None:
            return records, others, measure.against(records, others)

    if metric.parameters is not None and (stray := parameters.keys() - metric.parameters):
        takes = f"only {', '.join(metric.parameters)}" if metric.parameters else "no parameters"
        raise TypeError(f"metric {metric!r} takes {takes}; got {', '.join(sorted(stray))}")
    tables, column_names, reordered = match_columns(list(map(read, given, names)), metric.column_names)
    tables = metric._read(tables, names)
    require_same_width(tables, names)
    unchanged = tables[0] is records and tables[-1] is others
    records, others = tables[0], tables[-1]
    setting = Setting(tables, working_dtype(records, others, result), purpose, column_names, reordered)
    measure = metric._bind(setting, **parameters)
    if key and unchanged:
        if len(metric._measures) >= _MOST_MEASURES:
            metric._measures.clear()
        metric._measures[key] = measure
    measure = measure.against(records, others)
    return records, others, Densified(measure, setting.columns) if any(map(is_sparse, tables)) else measure
