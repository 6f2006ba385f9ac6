"""Results that are small tables: as text, as a notebook's table, and as a data frame."""

import html
import zoneinfo
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nearfield._inputs.checks import one_of
from nearfield._inputs.numbers import is_missing
from nearfield._runtime.once import imported
from nearfield._types import Library

_LEVELS_SHOWN = 3


def _without_pytz(cell: Any) -> Any:
    """pandas 2 gives times in its zones, which polars cannot always read."""
    zone = getattr(getattr(cell, "tzinfo", None), "zone", None)
    return cell.astimezone(zoneinfo.ZoneInfo(zone)) if zone else cell


def frame_of(columns: Mapping[Any, Any], library: str) -> Any:
    """Cells of several types, and dicts, stay the objects that they are."""
    frames = imported(one_of(library, "library", "pandas", "polars"))

    def listed(cells: Any) -> Any:
        if not isinstance(cells, list) and np.asarray(cells).dtype.kind != "O":
            return np.asarray(cells)
        if frames.__name__ == "pandas":
            return list(cells)
        cells = [None if is_missing(cell) else _without_pytz(_plain(cell)) for cell in cells]
        kinds = {type(cell) for cell in cells if cell is not None}
        if kinds == {int, float}:
            return [cell if cell is None else float(cell) for cell in cells]
        return frames.Series(cells, dtype=frames.Object) if len(kinds) > 1 or dict in kinds else cells

    return frames.DataFrame({str(name): listed(cells) for name, cells in columns.items()})


def _plain(cell: Any) -> Any:
    """In Python's own types, whose times go down to microseconds."""
    cell = cell.to_pydatetime(warn=False) if hasattr(cell, "to_pydatetime") else cell
    if isinstance(cell, np.datetime64 | np.timedelta64):
        cell = cell.astype(f"{cell.dtype.kind}8[us]")
    return float(cell) if isinstance(cell, np.floating) else cell.item() if isinstance(cell, np.generic) else cell


def percent(share: float) -> str:
    """Only all and none show as 100% and 0%."""
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 <= share < 1 - 1e-9 else f"{share:.0%}"


def as_text(cell: Any) -> str:
    if isinstance(cell, dict):  # levels' shares, from the largest
        shown = [f"{level} {percent(share)}" for level, share in list(cell.items())[:_LEVELS_SHOWN]]
        return as_text(", ".join(shown) + ", ..." * (len(cell) > _LEVELS_SHOWN))
    if isinstance(cell, float | np.floating):
        return f"{cell:.0f}" if 1e6 <= abs(float(cell)) < 1e12 else f"{cell:.6g}"
    text = str(_plain(cell))
    return text if text.isprintable() else repr(text)[1:-1]  # a line break or an escape code would garble a terminal


def _texts(cells: Sequence[Any]) -> list[str]:
    """Of one column. A mean of zeros may be off by rounding, and is shown as 0."""
    sizes = [abs(float(cell)) if isinstance(cell, float | np.floating) else np.nan for cell in cells]
    noise = 1e-14 * np.max(sizes, initial=0, where=np.isfinite(sizes))
    return ["0" if size < noise else as_text(cell) for cell, size in zip(cells, sizes, strict=True)]


def text_table(columns: Sequence[tuple[str, Sequence[Any]]]) -> list[str]:
    """The lines. Text is aligned to the left."""
    aligned = []
    for name, cells in columns:
        texts = [as_text(name), *_texts(cells)]
        align = str.ljust if len(cells) and isinstance(cells[0], str | dict) else str.rjust
        width = max(map(len, texts))
        aligned.append([align(text, width) for text in texts])
    return ["  ".join(line).rstrip() for line in zip(*aligned, strict=True)]


def html_table(columns: Sequence[tuple[str, Sequence[Any]]], caption: str = "") -> str:
    """The classes keep a notebook from reading dollar signs as mathematics."""

    def row(tag: str, cells: Any) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(as_text(cell))}</{tag}>" for cell in cells) + "</tr>"

    names, cells = zip(*columns, strict=True)
    title = caption and f"<caption>{html.escape(caption)}</caption>"
    body = "".join(row("td", line) for line in zip(*map(_texts, cells), strict=True))
    head = f"{title}<thead>{row('th', names)}</thead>"
    return f'<table class="tex2jax_ignore mathjax_ignore">{head}<tbody>{body}</tbody></table>'


class Tabular:
    def _columns(self) -> dict[Any, Any]:
        raise NotImplementedError

    def _footer(self) -> str:
        return ""

    def to_frame(self, library: Library = "pandas") -> Any:
        """The table as a data frame of `library`: "pandas" or "polars"."""
        return frame_of(self._columns(), library)

    def __repr__(self) -> str:
        return "\n".join([*text_table(list(self._columns().items())), self._footer()]).rstrip()

    def _repr_html_(self) -> str:
        return html_table(list(self._columns().items()), self._footer())
