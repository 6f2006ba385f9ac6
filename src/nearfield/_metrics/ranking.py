"""What the functions that rank or weigh share: centres or ready distances in, a clear error out."""

from typing import Any

from nearfield._engine.measure import Measure
from nearfield._engine.ready import Ready
from nearfield._inputs.checks import require_distances, require_finite
from nearfield._inputs.tables import single_record
from nearfield._metrics.base import Purpose
from nearfield._metrics.binding import bind
from nearfield._metrics.precomputed import is_precomputed, ready_distances
from nearfield._types import Table

_RANK = Purpose.RANK


def require_centers(centers: Any, metric: Any) -> None:
    if is_precomputed(metric) and centers is not None:
        raise ValueError("with metric='precomputed', X holds the distances: leave centers out")
    if not is_precomputed(metric) and centers is None:
        raise TypeError("centers is required, unless metric='precomputed' and X holds the distances")


def against_centers(
    X: Any, centers: Any, metric: Any, params: dict[str, Any], fewest: int
) -> tuple[Table, Table, Measure, bool]:
    """The records, the centres, their measure, and whether `X` was a single profile of ready distances."""
    require_centers(centers, metric)
    single = None
    if centers is not None:
        records, others, measure = bind((X, centers), ("X", "centers"), metric, params, _RANK)
    else:
        single = single_record(X, "X")
        records, others, measure = ready_distances(X if single is None else single, params)
    if others.shape[0] < fewest:
        raise ValueError(
            f"at least {fewest} {'centre is' if fewest == 1 else 'centres are'} needed; got {others.shape[0]}"
        )
    return records, others, measure, single is not None


def undefined(row: int, to: str, cause: str) -> ValueError:
    return ValueError(f"row {row} of X has no defined distance to {to}: {cause}")


def require_usable(
    records: Table, others: Table, measure: Measure, others_name: str = "centers", infinite_allowed: bool = False
) -> None:
    """Some distance was not finite: raise if the input is to blame. A radius may allow infinite ready distances."""
    if isinstance(measure, Ready):
        require_distances(measure.matrix, infinite_allowed)
    else:
        require_finite(others, "X" if others is records else others_name, missing_allowed=measure.skips_missing)
        require_finite(records, "X", missing_allowed=measure.skips_missing)
