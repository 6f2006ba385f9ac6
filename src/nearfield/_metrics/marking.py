"""For formulas that would swallow a bad cell: rows with one more column, which is 0, or NaN if a cell is bad."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearfield._codegen.control import Cell, Pointer, along_row
from nearfield._codegen.symbolic import Value, constant, lane_bits, where
from nearfield._engine.preparation import Preparation


@dataclass(frozen=True, kw_only=True)
class Marked(Preparation):
    """The formula has one extra, and adds `given.x[0] + given.y[0]` to its result."""

    missing: bool = True
    infinite: bool

    def is_bad(self, cells: Any) -> Any:
        if self.missing:
            return ~np.isfinite(cells) if self.infinite else np.isnan(cells)
        return abs(cells) == math.inf

    def width(self, columns: int, dtype: np.dtype[Any]) -> int:
        return columns + 1

    def emit(self, row: Pointer, columns: Value, parameters: Pointer, out: Pointer) -> None:
        bad = Cell(0)

        def copy(at: Value, valid: Value | None) -> None:
            cells = (row + at).load(row.register_lanes, valid)
            (out + at).store(cells, valid)
            bad.value = bad.value | lane_bits(self.is_bad(cells))

        along_row(columns, row.register_lanes, copy)
        (out + columns).store(where(bad.value == 0, constant(0, out.element), math.nan))
