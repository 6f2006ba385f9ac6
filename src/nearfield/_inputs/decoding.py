"""Between centres as the kernels hold them and centres as the user would write them."""

from typing import Any

from nearfield._inputs.columns import as_written
from nearfield._inputs.frames import Frame
from nearfield._inputs.labels import as_labels
from nearfield._inputs.mixed import Mixed, as_mixed, is_all_numbers
from nearfield._inputs.tables import Sets, Words, as_numbers, dense, read, take_rows
from nearfield._types import Array, Table


def count_records(given: Any) -> int:
    table = read(given, "X")
    return len(table) if isinstance(table, Sets | Words) else int(table.shape[0])


def given_rows(given: Any, rows: Array) -> Any:
    """Some records, in a form that any function takes in place of `given`. A frame's come as an array."""
    table = read(given, "X")
    if isinstance(table, Sets | Words):
        return [table[row] for row in rows]
    if isinstance(table, Frame):
        return take_rows(table.numbers(), rows)[:] if table.holds_numbers() else table.objects(rows)
    return take_rows(table, rows)


def encoded_like(table: Table, centers: Any, name: str) -> Array:
    """Centres as the user wrote them, once `read`, in the numbers of `table`."""
    if isinstance(table, Mixed):
        return as_mixed([centers], [name], table.codings)[0][:]
    return dense((as_labels([centers], [name])[0] if isinstance(centers, Words) else as_numbers(centers, name))[:])


def decoded(given: Any, table: Table, centers: Array) -> Any:
    """The reverse, where `table` was read from `given`."""
    if isinstance(given, Words):
        return ["".join(map(chr, center)) for center in centers]
    if is_all_numbers(table):
        return centers
    cells = centers.astype(object)
    for at, coding in enumerate(table.codings):
        cells[:, at] = as_written(centers[:, at], *coding)
    return cells
