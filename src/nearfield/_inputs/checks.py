"""Finding the row to blame, and checking arguments that are not tables."""

import math
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from nearfield._inputs.numbers import is_missing, real_array
from nearfield._inputs.tables import is_sparse
from nearfield._runtime import threads
from nearfield._runtime.blocks import row_blocks
from nearfield._runtime.memory import require_room
from nearfield._runtime.once import imported
from nearfield._runtime.tuning import READ_NS
from nearfield._types import Array, Table

_MISSING = "a missing value (NaN)"
_REMEDY = "Drop the row or replace the value."


def _require_none(table: Table, name: str, is_bad: Callable[[Array], Array], least: float, first_row: int = 0) -> None:
    """Raise for the first cell that `is_bad`, which none is if it is finite and at least `least`."""
    row_bytes = 0 if is_sparse(table) else table.shape[1] * table.dtype.itemsize
    blocks = row_blocks(table.shape[0], row_bytes * READ_NS, row_bytes)

    def is_suspect(rows: slice) -> bool:
        """A column-major array is cut along its memory, so that a suspect may lie in any row."""
        if isinstance(table, np.ndarray) and table.flags.f_contiguous:
            cells = table.T.reshape(-1)[rows.start * table.shape[1] : rows.stop * table.shape[1]]
        else:
            cells = table[rows].data if is_sparse(table) else table[rows]
        return not -np.inf < cells.min(initial=0) >= least or not cells.max(initial=0) < np.inf

    for rows in blocks if any(threads.run(is_suspect, blocks)) else ():
        block = table[rows]
        cells = block.data if is_sparse(block) else block
        if (bad := is_bad(cells)).any():
            at = int(bad.argmax())
            if is_sparse(block):
                row, column = int(np.searchsorted(block.indptr, at, "right")) - 1, block.indices[at]
            else:
                row, column = divmod(at, block.shape[1])
            value = cells.flat[at]
            what = "an infinite value" if np.isinf(value) else "a negative distance" if value < 0 else _MISSING
            raise ValueError(
                f"row {first_row + rows.start + row} of {name} has {what} in column {column}. "
                + ("Negative values in data cannot be distances." if -np.inf < value < 0 else _REMEDY)
            )


def require_finite(table: Table, name: str, *, missing_allowed: bool = False, first_row: int = 0) -> None:
    """Raise for the first missing or infinite cell."""
    if table.dtype.kind == "O":  # for a user's function: only the missing cells can be told
        table = np.where(np.vectorize(is_missing, [bool])(table[:]), np.nan, 0)
    if table.dtype.kind == "f":
        is_bad = np.isinf if missing_allowed else lambda cells: ~np.isfinite(cells)
        _require_none(table, name, is_bad, -math.inf, first_row)


def has_bad_cell(table: Table, missing_allowed: bool) -> bool:
    try:
        require_finite(table, "", missing_allowed=missing_allowed)
    except ValueError:
        return True
    return False


def rounding_below_zero(dtype: np.dtype[Any]) -> float:
    """How far below 0 rounding may leave a distance such as 1 - x.y, where the others are up to 1."""
    return 0.0 if dtype.kind != "f" else 1e-12 if dtype.itemsize > 4 else 1e-5


def require_distances(table: Table, infinite_allowed: bool = False) -> None:
    """Raise for the first cell that is missing, infinite, or further below 0 than rounding would leave it."""

    def is_bad(cells: Array) -> Array:
        scale = np.max(cells, axis=-1, keepdims=True, initial=1, where=cells < np.inf)
        return ~(cells >= scale * -rounding_below_zero(cells.dtype)) | ((cells == np.inf) & (not infinite_allowed))

    _require_none(table, "X", is_bad, 0)


def all_finite(values: Array) -> bool:
    finite = np.isfinite(values)
    return b"\0" not in finite.tobytes() if finite.size < 4096 else bool(finite.all())  # all() starts slowly


def real_values(given: Any, name: str) -> Array:
    """A small array argument in float64; every value must be finite."""
    try:
        array = np.ma.filled(given.astype(float), np.nan) if np.ma.is_masked(given) else np.asarray(given)
    except ValueError as error:
        raise ValueError(f"{name} must be a rectangular array of numbers") from error
    if array.dtype.kind not in "biufO":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    values = real_array(array, name).astype(np.float64)
    if not all_finite(values):
        raise ValueError(f"{name} must be finite, but has a missing or infinite value")
    return values


def positive_number(given: Any, name: str, *, infinite: bool = False) -> float:
    if type(given) is not float and (isinstance(given, bool) or not isinstance(given, numbers.Real)):
        raise TypeError(f"{name} must be a number greater than 0; got {given!r}")
    if not (0 < float(given) < math.inf or (infinite and given == math.inf)):
        raise ValueError(f"{name} must be {'' if infinite else 'finite and '}greater than 0; got {given!r}")
    return float(given)


def one_of(given: Any, name: str, *options: str) -> str:
    """The option, in any letter case."""
    if not isinstance(given, str) or given.lower() not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}; got {given!r}")
    return given.lower()


def whole_number(given: Any, name: str, least: int = 1) -> int:
    if type(given) is not int and (isinstance(given, bool) or not isinstance(given, numbers.Integral)):
        raise TypeError(f"{name} must be a whole number; got {given!r}")
    if int(given) < least:
        raise ValueError(f"{name} must be at least {least}; got {given}")
    return int(given)


def sample_weights(given: Any, count: int) -> Array:
    """One non-negative weight per record, not all zero. It is not a copy, and for None its stride is 0."""
    if given is None:
        return np.broadcast_to(1.0, count)
    is_ready = isinstance(given, np.ndarray) and given.dtype == np.float64 and not np.ma.isMaskedArray(given)
    weights = np.asarray(given) if is_ready and given.flags.aligned else real_values(given, "sample_weight")
    if weights.shape != (count,):
        raise ValueError(
            f"sample_weight must have one value for each of the {count} records, but has shape {weights.shape}"
        )
    least, largest = weights.min(initial=0), weights.max(initial=0)
    real_values([least, largest], "sample_weight")
    if least < 0:
        raise ValueError(f"sample_weight must not be negative, but is in row {np.argmax(weights < 0)}")
    if not largest:
        raise ValueError("sample_weight must have at least one non-zero value: all weights are zero")
    return weights


def require_room_for_records(count: int, record_bytes: int) -> None:
    """For a method that holds this many bytes of labels, bounds and the like for each record."""
    require_room(count * record_bytes, f"the labels and working arrays of {count:,} records", "Use a sample of them.")


def row_mask(where: Any, count: int) -> tuple[Array, int]:
    """A boolean for each searched row, and how many are true."""
    mask = np.ascontiguousarray(np.ma.filled(where, False) if np.ma.isMaskedArray(where) else where)
    if mask.dtype != bool:
        raise TypeError(f"where must be a boolean mask with no missing value; got {mask.dtype}")
    if mask.shape != (count,):
        raise ValueError(f"where must have one value for each of the {count} rows, but has shape {mask.shape}")
    return mask, int(np.count_nonzero(mask))


def random_source(random_state: Any) -> np.random.RandomState:
    """For None a fresh one, where scikit-learn would draw from, and so change, NumPy's global state."""
    if random_state is None:
        return np.random.RandomState(np.random.PCG64())
    return imported("sklearn.utils").check_random_state(random_state)
