"""What the fitted metrics for mixed tables share: each column's coding and weight."""

import copy
from collections.abc import Hashable, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from nearfield._inputs.checks import require_finite
from nearfield._inputs.mixed import Coding, as_mixed
from nearfield._inputs.numbers import FLOAT64
from nearfield._inputs.tables import match_columns, read
from nearfield._metrics.base import Metric, Purpose, Setting
from nearfield._metrics.storage import Stored
from nearfield._types import Array, Table


class ForTables(Stored, Metric):
    parameters = ("w",)
    is_for_mixed_tables = True
    _codings: Sequence[Coding]
    _weights: Array | None = None
    _by_column: ClassVar[tuple[str, ...]]
    """The other attributes that have an entry for each column, or are None."""

    def _weighted(self, w: Any) -> Self:
        """With these column weights in place of its own, unless they are None."""
        if w is None:
            return self
        same = copy.copy(self)
        setting = Setting([np.empty((0, len(self._codings)))], FLOAT64, Purpose.RANK, self.column_names)
        setting.weights(w, relative=True)
        same._weights = setting.weights(w)
        return same

    @property
    def w(self) -> Array:
        """Each column's weight. A `w` that is passed to a function takes its place."""
        return np.ones(len(self._codings)) if self._weights is None else np.array(self._weights)

    def _learned(self, X: Any, params: dict[str, Any], weights: Array) -> tuple[Any, dict[str, Any]]:
        return self._weighted(params.get("w")), {name: value for name, value in params.items() if name != "w"}

    def _reordered(self, order: list[int]) -> Self:
        same = copy.copy(self)
        for name in ("_codings", "_weights", "column_names", *self._by_column):
            if (values := getattr(self, name)) is not None:
                setattr(
                    same,
                    name,
                    values[order] if isinstance(values, np.ndarray) else type(values)(values[at] for at in order),
                )
        return same

    def _read(self, tables: Sequence[Any], names: Sequence[str]) -> list[Table]:
        return as_mixed(tables, names, self._codings)

    def _records_of(self, X: Any) -> Table:
        (table,) = as_mixed(match_columns([read(X, "X")], self.column_names)[0], ["X"], self._codings)
        Setting([table], FLOAT64, Purpose.RANK).require_fitted_order(self, len(self._codings))
        require_finite(table, "X", missing_allowed=True)
        return table

    def _weights_for(self, setting: Setting, w: Any) -> Array:
        setting.require_fitted_order(self, len(self._codings))
        return self.w if w is None else setting.weights(w)

    def _as_shares(self, parts: Array) -> dict[Hashable, float]:
        if not parts.sum() > 0:
            raise ValueError("X must have two records that differ, or there is no distance to share out")
        return dict(zip(self.column_names or range(len(parts)), (parts / parts.sum()).tolist(), strict=True))

    def __repr__(self) -> str:
        return f"{type(self).__name__}(<{len(self._codings)} columns>)"
