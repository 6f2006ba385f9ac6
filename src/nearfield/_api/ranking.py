"""What the functions that rank or weigh share: centres or ready distances in, a clear error out."""

from typing import Any

import numpy as np

from nearfield._api.results import output
from nearfield._engine.blocks import row_blocks
from nearfield._engine.measure import Array, Measure, Ready, Table
from nearfield._inputs.checks import require_finite
from nearfield._inputs.numbers import working_dtype
from nearfield._inputs.tables import as_numbers, is_sparse, read, single_record
from nearfield._metrics.base import Purpose
from nearfield._metrics.binding import bind
from nearfield._reductions.matrix import fill_matrix

_RANK = Purpose.RANK
SQUARE_ADVICE = "A square X is taken as records against themselves; otherwise pass it in two parts."


def is_precomputed(metric: Any) -> bool:
    return isinstance(metric, str) and metric.lower() == "precomputed"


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


def ready_distances(X: Any, params: dict[str, Any]) -> tuple[Table, Table, Measure]:
    if params:
        raise TypeError(f"metric='precomputed' takes no parameters; got {', '.join(sorted(params))}")
    if is_sparse(X):
        raise TypeError("with metric='precomputed', X must be dense: an absent cell could mean zero or far away")
    distances = as_numbers(read(X, "X"), "X")
    count = distances.shape[1]
    return distances, np.empty((count, 0)), Ready(working_dtype(distances, distances, None), count)


def ready_columns(X: Any, columns: Array) -> Array:
    """The ready distances to some of the training records."""
    distances, _, _ = ready_distances(X, {})
    require_finite(distances, "X", distances=True)
    return distances[:][:, columns]


def distance_profiles(X: Any, centers: Any, metric: Any, params: dict[str, Any]) -> Array:
    """As `cdist`, but under the rules of a search: float32 stays, and a bad cell is an error."""
    records, others, measure, _ = against_centers(X, centers, metric, params, 1)
    if isinstance(measure, Ready):
        return np.array(records[:], measure.dtype)
    profiles = output((records.shape[0], others.shape[0]), measure.dtype)
    if fill_matrix(records, others, measure, profiles):
        require_usable(records, others, measure)
    return profiles


def require_square(distances: Table, advice: str) -> None:
    """Records against themselves. A matrix of similarities has ones on its diagonal, and is caught here."""
    count = distances.shape[0]
    if distances.shape[1] != count:
        raise ValueError(f"with metric='precomputed', X must be square; got shape {distances.shape}")
    # Other libraries' shortcuts leave rounding errors there.
    epsilon = np.finfo(distances.dtype).eps if distances.dtype.kind == "f" else 0
    slack = min(np.sqrt(epsilon) * np.abs(distances[:1]).max(initial=0), 0.01)
    for rows in row_blocks(count, 0, 0 if isinstance(distances, np.ndarray) else 8 * count):
        diagonal = distances[rows].diagonal(rows.start)
        if (stray := np.flatnonzero(np.abs(diagonal) > slack)).size:
            raise ValueError(
                f"with metric='precomputed', X must hold distances, with zeros on its diagonal, but row "
                f"{rows.start + stray[0]} of X has {diagonal[stray[0]]}. {advice}"
            )


def undefined(row: int, to: str, cause: str) -> ValueError:
    return ValueError(f"row {row} of X has no defined distance to {to}: {cause}")


def require_usable(records: Table, others: Table, measure: Measure, others_name: str = "centers") -> None:
    """Some distance was not finite: raise if the input is to blame."""
    require_finite(others, "X" if others is records else others_name, missing_allowed=measure.skips_missing)
    require_finite(records, "X", missing_allowed=measure.skips_missing, distances=isinstance(measure, Ready))
