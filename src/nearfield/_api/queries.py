"""The questions that can be asked of a searched table. The functions and `Index` both ask them here."""

import functools
import numbers
from typing import Any, NamedTuple, NoReturn, cast

import numpy as np

from nearfield._api.results import output, result_dtype
from nearfield._api.tabular import frame_of
from nearfield._engine.measure import Measure
from nearfield._engine.ready import Ready
from nearfield._inputs.checks import row_mask
from nearfield._reductions.nearest import Lists
from nearfield._reductions.weights import ON_ZERO, weigh
from nearfield._search.failures import require_non_negative, require_usable, undefined
from nearfield._search.matrices import fill_matrix, profile_of
from nearfield._search.nearest import own_distances, ranked, require_defined, with_self_first, without_self
from nearfield._search.radius import within
from nearfield._search.searched import Searched
from nearfield._types import Array, Integers, Library, OnZero, Reals, Table


class Nearest(NamedTuple):
    """What `nearest` returns."""

    index: Integers  # type: ignore[assignment]
    """The row of each record's nearest centre."""
    distance: Reals
    """The distance to it."""

    def to_frame(self, library: Library = "pandas") -> Any:
        """A row for each record, as a data frame of "pandas" or "polars"."""
        return frame_of({name: np.atleast_1d(np.asarray(cells)) for name, cells in self._asdict().items()}, library)


class NearestTwo(NamedTuple):
    """What `nearest_two` returns."""

    index: Integers  # type: ignore[assignment]
    """The row of each record's nearest centre."""
    distance: Reals
    """The distance to it."""
    second_index: Integers
    """The row of the second-nearest centre."""
    second_distance: Reals
    """The distance to that."""

    @property
    def gap(self) -> Reals:
        """``second_distance - distance``: 0 for a record that is as near to two centres."""
        return self.second_distance - self.distance

    def to_frame(self, library: Library = "pandas") -> Any:
        """A row for each record, with the gap, as a data frame of "pandas" or "polars"."""
        return frame_of(
            {name: np.atleast_1d(np.asarray(getattr(self, name))) for name in (*self._fields, "gap")}, library
        )


class Neighbors(NamedTuple):
    """What `kneighbors` returns: a row for each record, nearest first."""

    index: Integers  # type: ignore[assignment]
    """The neighbours' rows."""
    distance: Reals
    """The distances to them."""

    def to_frame(self, library: Library = "pandas") -> Any:
        """A row for each record and neighbour, as a data frame of "pandas" or "polars". The nearest has the rank 0."""
        index, distance = (np.atleast_2d(np.asarray(cells)) for cells in self)
        record, rank = np.indices(index.shape)
        columns: dict[str, Any] = {"record": record, "rank": rank, "index": index, "distance": distance}
        return frame_of({name: np.ravel(cells) for name, cells in columns.items()}, library)


def skips_self(is_own: bool, include_self: Any) -> bool:
    """Whether each record's own row is left out. `is_own` says that the records are the searched rows."""
    if include_self is not False and not isinstance(include_self, bool | np.bool_):
        raise TypeError(f"include_self must be True or False; got {include_self!r}")
    if include_self and not is_own:
        raise ValueError("include_self is for a table that is searched against itself, so pass only one")
    return is_own and not include_self


def require_centers_count(count: int, fewest: int) -> None:
    if count < fewest:
        raise ValueError(f"at least {fewest} {'centre is' if fewest == 1 else 'centres are'} needed; got {count}")


def nearest_centers(records: Table, others: Searched, k: int, where: Any = None) -> Lists:
    allowed, count = (None, others.count) if where is None else row_mask(where, others.count)
    require_centers_count(count, k)
    lists, flagged = ranked(records, others, k, "centers", k, allowed)
    return require_defined(lists, "centers", others.measure.undefined) if flagged else lists


def nearest_rows(records: Table, others: Searched, k: int, is_own: bool, where: Any, include_self: Any) -> Lists:
    allowed, count = (None, others.count) if where is None else row_mask(where, others.count)
    skips = is_own if include_self is False else skips_self(is_own, include_self)
    if k > count - skips:
        raise ValueError(f"k is {k}, but there are only {max(count - skips, 0)} other records to search")
    lists, flagged = ranked(records, others, k + skips, "Y", k - include_self, allowed)
    if is_own:
        lists = (
            without_self(lists) if skips else with_self_first(lists, own_distances(records, others.measure), allowed)
        )
    return require_defined(lists, "Y", others.measure.undefined) if flagged else lists


def as_neighbors(lists: Lists) -> Neighbors:
    return Neighbors(np.ascontiguousarray(lists.index.T), np.ascontiguousarray(lists.distance.T))


def rows_within(records: Table, others: Searched, radius: Any, is_own: bool, where: Any, include_self: Any) -> Any:
    if isinstance(radius, bool) or not isinstance(radius, numbers.Real):
        raise TypeError(f"radius must be a number; got {radius!r}")
    if not float(radius) >= (-np.inf if others.measure.signed_name else 0):
        raise ValueError(f"radius must be {'a number' if others.measure.signed_name else '0 or more'}; got {radius!r}")
    allowed = None if where is None else row_mask(where, others.count)[0]
    return within(records, others, float(radius), skips_self(is_own, include_self), allowed)


def zero_rule(on_zero: Any) -> OnZero:
    if not isinstance(on_zero, str) or on_zero not in ON_ZERO:
        raise ValueError(f"on_zero must be 'split', 'first' or 'raise'; got {on_zero!r}")
    return cast(OnZero, on_zero)


def membership_weights(records: Table, others: Searched, q: float, on_zero: str, out: Array | None = None) -> Array:
    measure = others.measure
    require_non_negative(measure, "membership")
    require_centers_count(others.count, 1)
    if out is not None:
        result_dtype(out, measure.dtype)
    inputs = (measure.matrix,) if isinstance(measure, Ready) else (records, others.table)
    weights = output((records.shape[0], others.count), measure.dtype, out, inputs)
    if fill_matrix(records, others.table, measure, weights, functools.partial(weigh, q, on_zero), others.ready_rows):
        require_usable(records, others.table, measure)
        if (failed := np.isnan(weights[:, 0])).any():
            row = int(failed.argmax())
            explain_failed_weights(profile_of(row, records, others.table, measure), row, measure)
    return weights


def explain_failed_weights(profile: Array, row: int, measure: Measure) -> NoReturn:
    if np.isnan(profile).all():
        raise undefined(row, "any centre", measure.undefined)
    if (profile < 0).any():
        raise ValueError(f"row {row} of X has a negative distance, which cannot be weighed")
    if (profile == 0).any():
        raise ValueError(
            f"row {row} of X is at zero distance from centre {np.argmax(profile == 0)}, and on_zero='raise'"
        )
    raise ValueError(f"the distances of row {row} of X are too large for {measure.dtype}; rescale the columns")


def distance_profiles(records: Table, others: Searched) -> Array:
    """As `cdist`, but under the rules of a search: float32 stays, and a bad cell is an error."""
    profiles = output((records.shape[0], others.count), others.measure.dtype)
    if fill_matrix(records, others.table, others.measure, profiles, None, others.ready_rows):
        require_usable(records, others.table, others.measure)
    return profiles
