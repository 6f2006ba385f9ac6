"""Fitting a sketch to a table: its kind, origin, unit and axes."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from nearfield._engine.formula import BLUR_SHARE
from nearfield._engine.preparation import Preparer
from nearfield._engine.tiled import Tiled
from nearfield._inputs.numbers import FLOAT32, FLOAT64
from nearfield._runtime.tuning import LEAF_ROWS
from nearfield._search.tree.axes import lies_aslant, principal_axes
from nearfield._search.tree.kinds import AXES_AT_ONCE, MOST_AXES, MOST_COLUMNS, OfCells, OnAxes
from nearfield._types import Array

_NEVER_TURNED, _WIDEST = 4, 16  # columns of a row, and of a sketch on axes
_BOXED = 10  # columns of a sketch that has digits
_ROOM = 1.25  # for rows that are longer than nearly all of the sample


class Sketch(NamedTuple):
    """A way to sketch the working rows of one measure."""

    kind: OnAxes | OfCells
    prepare: Preparer
    width: int
    """Its columns, which the margin follows."""
    words: int
    """What follows the margin: the digits and their squared length, if it has those."""
    unit: float
    """What brings the usual distance near 1, and so within float32's range."""
    spreads: Array
    """For choosing where to split: what a difference of 1 counts for in each column, and the most that any can."""

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.prepare.dtype

    @property
    def length(self) -> int:
        return self.width + 1 + self.words

    @property
    def row_bytes(self) -> float:
        """In a tree: with the row's number, and its share of the boxes."""
        return ((self.words or self.width) + 2.2 * self.width / LEAF_ROWS) * self.dtype.itemsize + 4.2

    def widened(self, measure: Tiled) -> "Sketch | None":
        """For records in a wider dtype, against the same sketches of the rows."""
        if isinstance(self.kind, OnAxes):
            return self
        return self._replace(prepare=_cells_preparer(measure, self.kind)) if measure.is_plain else None


def _unit(sizes: Array, dtype: np.dtype[Any]) -> float:
    """One over the size that nearly all have at most, in the range of the dtype."""
    sizes, limit = np.sort(sizes[(sizes > 0) & (sizes < np.inf)]), 2.0 ** (np.finfo(dtype).maxexp - 8)
    return (
        float(dtype.type(min(max(1 / _ROOM / float(sizes[len(sizes) * 19 // 20]), 1 / limit), limit)))
        if len(sizes)
        else 1.0
    )


def _cells_preparer(measure: Tiled, kind: OfCells) -> Preparer:
    return Preparer(
        kind, measure.folded, measure.dtype, [measure.columns - kind.extras], measure.folded + kind.extras + 1
    )


def _of_cells(measure: Tiled, sample: Array) -> Sketch:
    assert measure.formula.floor
    kind = OfCells(formula=dataclasses.replace(measure.formula.floor, carried=0))
    spreads = np.broadcast_arrays(*measure.formula.spreads(measure.parameters), np.empty(measure.folded))[:2]
    unit = _unit(measure.block(sample[:16], sample[-16:])[0], measure.dtype)
    return Sketch(
        kind, _cells_preparer(measure, kind), measure.folded + kind.extras, 0, unit, np.array(spreads, FLOAT64)
    )


def _on_axes(measure: Tiled, sample: Array) -> Sketch:
    columns = measure.folded
    cells = np.nan_to_num(sample[:, :columns].astype(FLOAT64))
    origin = np.sort(cells[::8], axis=0)[len(cells) // 16]
    scales = np.broadcast_to(measure.formula.scales(measure.parameters.astype(FLOAT64)), columns)
    offsets = np.nan_to_num((cells - origin) * scales)
    largest = np.maximum(np.abs(offsets).max(axis=1, keepdims=True), 1e-300)
    unit = _unit(np.linalg.norm(offsets / largest, axis=1) * largest[:, 0], measure.dtype)
    has_digits = columns > _WIDEST
    turns = has_digits or (columns > _NEVER_TURNED and lies_aslant(offsets))
    axes = principal_axes(offsets, min(columns - 1, MOST_AXES)) if turns else np.empty((0, columns))
    width, words = _BOXED if has_digits else columns, has_digits * (len(axes) // 2 + 2)
    groups = np.zeros((-(-len(axes) // AXES_AT_ONCE), AXES_AT_ONCE, columns))
    groups.reshape(-1, columns)[: len(axes)] = axes
    scales, numbers = np.minimum(scales * unit, np.finfo(FLOAT64).max), [BLUR_SHARE * unit, width - 1, len(axes)]
    parameters = np.concatenate([origin, scales, numbers, groups.swapaxes(1, 2).ravel()])
    kind = OnAxes(formula=measure.formula, turns=turns, has_digits=has_digits)
    prepare = Preparer(kind, columns, FLOAT32, parameters, width + 1 + words)
    return Sketch(kind, prepare, width, words, unit, np.array([np.ones(width), np.full(width, np.inf)]))


def _has_axes(measure: Tiled) -> bool:
    return measure.formula.has_length and measure.folded <= MOST_COLUMNS


def usual_shape(measure: Tiled) -> tuple[int, int]:
    """The columns of its sketch, and the axes that each row is turned onto."""
    columns = measure.folded
    return (_BOXED, min(columns, MOST_AXES)) if _has_axes(measure) and columns > _WIDEST else (columns, 0)


@np.errstate(all="ignore")
def sketch_for(measure: Tiled, sample: Array, is_exact: bool = False) -> Sketch:
    """For a table with this sample of working rows, of which there are more than MOST_AXES."""
    return _on_axes(measure, sample) if _has_axes(measure) and not is_exact else _of_cells(measure, sample)
