"""Reading and checking ready distances: a full matrix, or a sparse graph of some of the pairs."""

from typing import Any

import numpy as np

from nearfield._engine.ready import Graph, Lookup, Ready, RowNumbers, row_numbers
from nearfield._inputs.checks import require_distances, rounding_below_zero
from nearfield._inputs.numbers import working_dtype
from nearfield._inputs.tables import as_numbers, is_sparse, read
from nearfield._runtime.alerts import warn
from nearfield._runtime.blocks import row_blocks
from nearfield._runtime.memory import require_room
from nearfield._runtime.once import imported
from nearfield._types import Array, Table

SQUARE_ADVICE = "A square X is taken as records against themselves; otherwise pass it in two parts."
SIMILARITY_ADVICE = "If it holds similarities, convert them, such as by 1 - X."


def is_precomputed(metric: Any) -> bool:
    return isinstance(metric, str) and metric.lower() == "precomputed"


def ready_distances(
    X: Any, params: dict[str, Any], *, takes_graph: bool = True, square_advice: str | None = None
) -> tuple[RowNumbers, RowNumbers, Ready]:
    """The records, the others and their measure. With `square_advice`, they must be the same records."""
    if params:
        raise TypeError(f"metric='precomputed' takes no parameters; got {', '.join(sorted(params))}")
    matrix = as_numbers(read(X, "X"), "X")
    if is_sparse(matrix) and not takes_graph:
        raise TypeError(
            "with metric='precomputed', X must be dense here, as every distance is needed. DBSCAN, HDBSCAN and the "
            "searches take a sparse graph."
        )
    if square_advice:
        require_square(matrix, square_advice)
    dtype = working_dtype(matrix, matrix, None)
    measure = Graph(_in_reach(matrix, bool(square_advice)), dtype) if is_sparse(matrix) else Lookup(matrix, dtype, 0)
    return row_numbers(matrix.shape[0]), row_numbers(matrix.shape[1]), measure


def _in_reach(graph: Table, with_diagonal: bool) -> Table:
    """The finite cells, with rounding errors as 0. A record is in reach of itself even if the graph leaves that out."""
    require_room(80 * (graph.nnz + graph.shape[0]), "the working copies of the graph", "Use a smaller radius.")
    require_distances(graph, infinite_allowed=True)
    cells, diagonal = graph.tocoo(), np.arange(graph.shape[0] if with_diagonal else 0)
    kept = (cells.data < np.inf) & ((cells.row != cells.col) | (not with_diagonal))
    values = np.pad(np.maximum(cells.data[kept], 0), (0, len(diagonal)))
    places = tuple(np.concatenate([each[kept], diagonal]) for each in cells.coords)
    return imported("scipy.sparse").csr_array((values, places), shape=graph.shape)


def ready_columns(X: Any, columns: Array) -> Array:
    """The ready distances to some of the training records."""
    matrix = ready_distances(X, {}, takes_graph=False)[2].matrix
    require_distances(matrix)
    return np.maximum(matrix[:][:, columns], 0)


def require_square(distances: Table, advice: str) -> None:
    """Records against themselves. A matrix of similarities has ones on its diagonal, and is caught here."""
    count = distances.shape[0]
    if distances.shape[1] != count:
        raise ValueError(f"with metric='precomputed', X must be square; got shape {distances.shape}")
    # Other libraries' shortcuts leave rounding errors there.
    first = distances[:1].data if is_sparse(distances) else distances[:1]
    epsilon = np.finfo(distances.dtype).eps if distances.dtype.kind == "f" else 0
    scale = np.abs(first[np.isfinite(first)]).max(initial=0)
    slack = max(min(np.sqrt(epsilon) * scale, 0.01), rounding_below_zero(distances.dtype))
    for rows in row_blocks(count, 0, 0 if isinstance(distances, np.ndarray) or is_sparse(distances) else 8 * count):
        diagonal = distances[rows].diagonal(rows.start)
        if (stray := np.flatnonzero(np.abs(diagonal) > slack)).size:
            raise ValueError(
                f"with metric='precomputed', X must hold distances, with zeros on its diagonal, but row "
                f"{rows.start + stray[0]} of X has {diagonal[stray[0]]}. {advice}"
            )


@np.errstate(all="ignore")
def warn_if_distances(table: Table) -> None:
    """For a table that is read as records, by something that also takes ready distances."""
    count = table.shape[0]
    if count != table.shape[1] or count < 3 or is_sparse(table) or table.dtype.kind not in "fiu":
        return
    corner = np.asarray(table[:256][:, :256], np.float64)
    noise = 1e-6 * corner.max()
    is_hollow = noise > 0 and corner.min() >= -noise and corner.diagonal().max() <= noise
    if is_hollow and (np.abs(corner - corner.T) <= noise).all():
        warn('X looks like a matrix of distances, but is read as records. For distances, pass metric="precomputed".')
