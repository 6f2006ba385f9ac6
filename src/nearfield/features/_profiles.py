"""From records and centres to rows of features, a block at a time."""

from typing import Any, NamedTuple

import numpy as np

from nearfield._api.queries import explain_failed_weights
from nearfield._engine.sweep import sweep_ready
from nearfield._inputs.checks import require_finite
from nearfield._inputs.tables import take_rows
from nearfield._metrics.base import Purpose
from nearfield._metrics.binding import bind
from nearfield._reductions.layout import FEATURES, PER_CENTER, layout_kernel
from nearfield._reductions.nearest import empty_lists, nearest_reduction
from nearfield._reductions.weights import weigh
from nearfield._runtime import threads
from nearfield._runtime.blocks import row_blocks
from nearfield._runtime.memory import allocate, require_room
from nearfield._search.failures import require_non_negative, undefined
from nearfield._search.searched import Searched
from nearfield._types import Array, Table

_NEED_TWO = {"second", "gap", "boundary"}


class Layout(NamedTuple):
    features: tuple[str, ...]
    centers: int
    drops_first: bool
    q: float
    on_zero: str
    places: Array
    """As `layout_kernel` takes them."""
    width: int

    @classmethod
    def of(cls, features: tuple[str, ...], centers: int, drops_first: bool, q: float, on_zero: str) -> "Layout":
        if centers < 2 and (wanted := _NEED_TWO.intersection(features)):
            raise ValueError(f"the feature {min(wanted)!r} needs at least 2 centres; got {centers}")
        layout, width = cls(features, centers, drops_first, q, on_zero, np.full(len(FEATURES) + 1, -1), 0), 0
        for feature in features:
            layout.places[FEATURES.index(feature)], width = width, width + len(layout.names_of(feature))
        layout.places[-1] = drops_first
        return layout._replace(width=width)

    def names_of(self, feature: str) -> list[str]:
        first = self.drops_first and feature != "distances"
        return (
            [f"{feature.removesuffix('s')}_{at}" for at in range(first, self.centers)]
            if feature in PER_CENTER
            else [feature]
        )

    def names(self) -> list[str]:
        return [name for feature in self.features for name in self.names_of(feature)]


def walls_between(centers: Any, metric: Any, params: dict[str, Any]) -> Array:
    """1 / (2 |c_k - c_j|) for each two centres, and NaN where they coincide and so have no wall."""
    others, _, measure = bind((centers,), ("centers",), metric, params, Purpose.RANK)
    if measure.geometry.center not in ("mean", "direction"):
        raise ValueError(
            f"the feature 'boundary' needs a Euclidean geometry, and under metric {metric!r} the walls between cells "
            "are not flat. Use 'gap'."
        )
    count = others.shape[0]
    require_room(32 * count**2, f"the walls between {count:,} centres", "Use 'gap' in place of 'boundary'.")
    apart = measure.block(rows := measure.rows(others[:]), rows)[0].astype(np.float64)
    lengths = np.sqrt(apart * factor) if (factor := measure.geometry.squares_factor) else apart
    return np.divide(0.5, lengths, out=np.full_like(lengths, np.nan), where=lengths > 0)


def feature_rows(records: Table, centers: Searched, layout: Layout, walls: Array | None, fills_gaps: bool) -> Array:
    """If `fills_gaps`, a row with missing cells is measured again by nan_euclidean, which agrees on complete rows."""
    measure, others, center_rows = centers.measure, centers.table, centers.ready_rows
    dtype, count = measure.dtype, records.shape[0]
    center_rows = measure.rows(others[:]) if center_rows is None else center_rows
    if "membership" in layout.features:
        require_non_negative(measure, "membership")
    out = allocate((count, layout.width), dtype, "Transform the records in parts.")
    reach = np.empty((0, 0), dtype) if walls is None else walls.astype(dtype)
    ranks = 2 if _NEED_TWO.intersection(layout.features) else 1

    def fill(block: slice) -> None:
        given, used = records[block], measure
        profiles, flagged = measure.block(measure.rows(given), center_rows)
        if flagged and fills_gaps:
            gaps = np.flatnonzero(np.isnan(profiles).any(axis=1))
            incomplete, skipped, used = bind(
                (take_rows(given, gaps), others), ("X", "centers"), "nan_euclidean", {}, Purpose.RANK
            )
            profiles[gaps] = used.block(used.rows(incomplete[:]), used.rows(skipped[:]))[0]
        if flagged:
            require_finite(given, "X", missing_allowed=used.allows_missing, first_row=block.start)
        index, distance = found = empty_lists(2, len(profiles), dtype)
        sweep_ready(nearest_reduction(2, dtype), profiles, found)
        if flagged and (is_lost := np.isinf(distance[ranks - 1])).any():
            raise undefined(
                block.start + int(is_lost.argmax()), "any centre" if ranks == 1 else "two centres", used.undefined
            )
        weights = np.empty_like(profiles) if "membership" in layout.features else profiles
        if weights is not profiles and weigh(layout.q, layout.on_zero, profiles, weights):
            row = int(np.isnan(weights[:, 0]).argmax())
            explain_failed_weights(profiles[row], block.start + row, used)
        layout_kernel(dtype)(
            profiles, weights, index, distance, layout.places, reach, measure.geometry.squares_factor, out[block]
        )

    row_ns = layout.centers * (measure.pair_ns + 1) + 2 * measure.row_ns + layout.width / 2
    row_bytes = 2 * (measure.temporary_bytes(records) + (2 * layout.centers + 4) * dtype.itemsize)
    threads.run(fill, row_blocks(count, row_ns, row_bytes), measure.parallel)
    return out
