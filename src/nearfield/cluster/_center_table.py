import datetime
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearfield._api.tabular import Tabular
from nearfield._inputs.frames import is_numbering
from nearfield._inputs.tables import dense


@dataclass(frozen=True, repr=False, eq=False)
class CenterTable(Tabular):
    """The centres in the original units. It prints as a table, and `to_frame` converts it."""

    __module__ = "nearfield.cluster"

    columns: dict[Any, Any]
    """"cluster", "cluster_size" and "cluster_weight", and then each column of the records."""

    def _columns(self) -> dict[Any, Any]:
        return self.columns

    def _footer(self) -> str:
        firsts = [cell for cells in self.columns.values() for cell in cells[:1]]
        is_naive = any(
            isinstance(cell, datetime.datetime | np.datetime64) and not getattr(cell, "tzinfo", None) for cell in firsts
        )
        return "Dates that had a time zone are in UTC." * is_naive


def center_table(centers: Any, names: Sequence[Hashable] | None, **first: Any) -> CenterTable:
    """The columns in `first` come first, but for any that is None."""
    centers = dense(centers)
    table: dict[Any, Any] = {
        name: cells for name, cells in ({"cluster": np.arange(len(centers))} | first).items() if cells is not None
    }
    if isinstance(centers, list):
        return CenterTable(table | {"center": np.fromiter(centers, object, len(centers))})
    names = names if names and not is_numbering(names) else [f"x{at}" for at in range(centers.shape[1])]
    for name, cells in zip(names, centers.T, strict=True):
        while name in table:
            name = f"{name}_"
        table[name] = cells
    return CenterTable(table)
