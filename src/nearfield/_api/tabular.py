"""Results that are small tables."""

from typing import Any

import numpy as np

from nearfield._runtime.once import imported


class Tabular:
    """Prints as aligned text, and converts to a data frame."""

    def _columns(self) -> dict[str, Any]:
        raise NotImplementedError

    def _footer(self) -> str:
        return ""

    def to_frame(self, library: str = "pandas") -> Any:
        """The table as a data frame of `library`: "pandas" or "polars"."""
        nw = imported("narwhals")
        columns = {
            str(name): cells.tolist() if np.asarray(cells).dtype.kind == "O" else cells
            for name, cells in self._columns().items()
        }
        return nw.from_dict(columns, backend=library).to_native()

    def __repr__(self) -> str:
        columns = []
        for name, cells in self._columns().items():
            texts = [
                str(name),
                *(f"{cell:.6g}" if isinstance(cell, float | np.floating) else str(cell) for cell in cells),
            ]
            align = str.ljust if isinstance(cells[0], str) else str.rjust
            columns.append([align(text, max(map(len, texts))) for text in texts])
        return "\n".join([*("  ".join(line).rstrip() for line in zip(*columns, strict=True)), self._footer()]).rstrip()
