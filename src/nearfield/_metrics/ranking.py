"""What the functions that rank or weigh share: they take centres, or ready distances."""

from typing import Any

from nearfield._inputs.tables import single_record
from nearfield._metrics.base import Purpose
from nearfield._metrics.binding import bind
from nearfield._metrics.precomputed import is_precomputed, ready_distances
from nearfield._search.searched import Searched
from nearfield._types import Table


def require_centers(centers: Any, metric: Any) -> None:
    if is_precomputed(metric) and centers is not None:
        raise ValueError("with metric='precomputed', X holds the distances: leave centers out")
    if not is_precomputed(metric) and centers is None:
        raise TypeError("centers is required, unless metric='precomputed' and X holds the distances")


def against_centers(X: Any, centers: Any, metric: Any, params: dict[str, Any]) -> tuple[Table, Searched, bool]:
    """The records, the centres, and whether `X` was a single profile of ready distances."""
    require_centers(centers, metric)
    single = None
    if centers is not None:
        records, others, measure = bind((X, centers), ("X", "centers"), metric, params, Purpose.RANK)
    else:
        single = single_record(X, "X")
        records, others, measure = ready_distances(X if single is None else single, params)
    return records, Searched(others, measure), single is not None
