"""Saying why a distance was not finite: a bad cell, or a pair for which the metric is undefined."""

from nearfield._engine.measure import Measure
from nearfield._engine.ready import Ready
from nearfield._inputs.checks import require_distances, require_finite
from nearfield._types import Table


def undefined(row: int, to: str, cause: str) -> ValueError:
    return ValueError(f"row {row} of X has no defined distance to {to}: {cause}")


def require_usable(
    records: Table, others: Table, measure: Measure, others_name: str = "centers", infinite_allowed: bool = False
) -> None:
    """Some distance was not finite: raise if the input is to blame. A radius may allow infinite ready distances."""
    if isinstance(measure, Ready):
        require_distances(measure.matrix, infinite_allowed)
    else:
        require_finite(others, "X" if others is records else others_name, missing_allowed=measure.allows_missing)
        require_finite(records, "X", missing_allowed=measure.allows_missing)


def require_non_negative(measure: Measure, what: str) -> None:
    if name := measure.signed_name:
        raise ValueError(
            f"{what} needs distances that are never negative, so it cannot take metric {name!r}. Use 'cosine'."
        )
