"""Metrics of true and false. Rows are packed into bits, and each metric is a line on four counts."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from nearfield._codegen.control import Cell, Pointer, along_row
from nearfield._codegen.symbolic import Value, intrinsic, lane_bits, where
from nearfield._engine.formula import Formula, Given
from nearfield._engine.inline import Inline
from nearfield._engine.packing import as_rows
from nearfield._engine.preparation import Preparer
from nearfield._engine.tiled import Tiled
from nearfield._inputs.labels import as_members
from nearfield._inputs.numbers import FLOAT32, FLOAT64
from nearfield._metrics.base import Axioms, Named, Purpose, Setting
from nearfield._metrics.marking import Marked
from nearfield._runtime.tuning import READ_NS
from nearfield._types import Array


class Counts(NamedTuple):
    """How many columns (or how much weight) are true in both rows, in one only, in neither, and in all."""

    both: Any
    only_x: Any
    only_y: Any
    neither: Any
    columns: Any

    @property
    def differ(self) -> Any:
        return self.only_x + self.only_y


def share(part: Any, whole: Any) -> Any:
    """part / whole, but 0 where the part is 0 even if the whole is."""
    return where(part == 0, 0, part / whole)


def _yule(n: Counts) -> Any:
    discordant = (n.only_x * n.only_y).rounded
    return share(2 * discordant, n.both * n.neither + discordant)


RULES: dict[str, Callable[[Counts], Any]] = {
    "jaccard": lambda n: share(n.differ, n.both + n.differ),
    "dice": lambda n: share(n.differ, 2 * n.both + n.differ),
    "sokalsneath": lambda n: share(2 * n.differ, n.both + 2 * n.differ),
    "rogerstanimoto": lambda n: 2 * n.differ / (n.columns + n.differ),
    "russellrao": lambda n: (n.differ + n.neither) / n.columns,
    "yule": _yule,
    "hamming": lambda n: n.differ / n.columns,
    "hamming_count": lambda n: n.differ,
    "jaccard similarity": lambda n: where(n.differ == 0, 1, n.both / (n.both + n.differ)),
    "hamming similarity": lambda n: (n.columns - n.differ) / n.columns,
}


@dataclass(frozen=True, kw_only=True)
class Overlap(Formula):
    """Cells of 0 and 1, then the row's count of true cells, or NaN. Only `both` needs a pass over the cells."""

    rule: str
    extras = 1
    scalars = ("size",)

    def term(self, x: Any, y: Any, given: Given) -> Any:
        return x * y

    def finish(self, total: Any, given: Given) -> Any:
        both = total.real
        only_x, only_y = given.x[0] - both, given.y[0] - both
        return RULES[self.rule](Counts(both, only_x, only_y, given.size - both - (only_x + only_y), given.size))


@dataclass(frozen=True, kw_only=True)
class PackedOverlap(Overlap):
    def term(self, x: Any, y: Any, given: Given) -> Any:
        return intrinsic("ctpop", x.bits & y.bits)


@dataclass(frozen=True, kw_only=True)
class WeightedCounts(Formula):
    """Cells of 0 and 1, then 0 or NaN. Each count has its own total, as a difference of them could cancel."""

    rule: str
    totals = 4
    extras = 1
    scalars = ("size",)
    per_column = ("w",)

    def term(self, x: Any, y: Any, given: Given) -> Any:
        return tuple(a * given.w * b for a, b in ((x, y), (x, 1 - y), (1 - x, y), (1 - x, 1 - y)))

    def finish(self, total: Any, given: Given) -> Any:
        both, only_x, only_y, neither = total
        return RULES[self.rule](Counts(both, only_x, only_y, neither, given.size)) + 0 * (given.x[0] + given.y[0])


@dataclass(frozen=True, kw_only=True)
class Truths(Marked):
    """Whether each cell is non-zero, as a number or as a bit; then the count of true cells, or NaN."""

    packed: bool = False
    widens = False

    def width(self, columns: int, dtype: np.dtype[Any]) -> int:
        return (math.ceil(columns / (8 * dtype.itemsize)) if self.packed else columns) + 1

    def readable(self, block: Array, dtype: np.dtype[Any]) -> Array:
        source = _readable(block.dtype)
        return as_rows(block if source.kind == "f" else block.view(source), source)

    def emit(self, row: Pointer, columns: Value, parameters: Pointer, out: Pointer) -> None:
        count, bad, written = Cell(0), Cell(0), Cell(0)
        lanes = 8 * out.itemsize if self.packed else out.register_lanes

        def visit(at: Value, valid: Value | None) -> None:
            cells = (row + at).load(lanes, valid)
            word = lane_bits(cells != 0)
            if self.packed:
                (out + written.value).store(word.to(ir.IntType(lanes)).as_float)
            else:
                (out + at).store(cells != 0, valid)
            count.value, written.value = count.value + intrinsic("ctpop", word), written.value + 1
            if cells.is_float:
                bad.value = bad.value | lane_bits(self.is_bad(cells))

        along_row(columns, lanes, visit)
        (out + (written.value if self.packed else columns)).store(
            where(bad.value == 0, count.value.to(out.element), math.nan)
        )


@functools.cache
def _readable(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Integers are read as they are: they are zero just when their bytes are."""
    if dtype.kind == "f":
        return FLOAT32 if dtype.itemsize <= 4 else FLOAT64
    return np.dtype(f"i{dtype.itemsize}")


def boolean_measure(rule: str, setting: Setting, w: Any = None) -> Tiled:
    dtype, columns, ranking = setting.dtype, setting.columns, setting.purpose is Purpose.RANK
    truths = Truths(infinite=ranking)
    if w is not None:
        weights = setting.weights(w, relative=True)
        return Tiled(
            WeightedCounts(rule=rule), dtype, columns + 1, [weights.sum(), *weights], Preparer(truths, columns, dtype)
        )
    bits = Truths(infinite=ranking, packed=True)
    prepare, sparse = Preparer(bits, columns, dtype), (Overlap(rule=rule), truths)
    measure = Tiled(PackedOverlap(rule=rule), dtype, bits.width(columns, dtype), [columns], prepare, sparse=sparse)
    measure.row_ns += columns * setting.tables[0].dtype.itemsize * READ_NS
    return measure


def _boolean(names: str, **declared: Any) -> Named:
    bind, inline = (
        functools.partial(boolean_measure, rule := names.split()[0]),
        Inline(Overlap(rule=rule), Truths(infinite=False)),
    )
    return Named(names, bind, inline=inline, parameters="w", data="boolean", **declared)


METRICS = (
    _boolean(
        "jaccard jacc ja j",
        reader=as_members,
        formula=r"\frac{n_{10} + n_{01}}{n_{11} + n_{10} + n_{01}}",
        good_for="sets and sparse flags, where shared absence means nothing",
    ),
    _boolean(
        "dice",
        reader=as_members,
        axioms=Axioms(triangle=False),
        formula=r"\frac{n_{10} + n_{01}}{2 n_{11} + n_{10} + n_{01}}",
        good_for="the overlap of sets or masks; one minus the F1 score",
    ),
    _boolean(
        "sokalsneath",
        reader=as_members,
        formula=r"\frac{2 (n_{10} + n_{01})}{n_{11} + 2 (n_{10} + n_{01})}",
        good_for="sets, with disagreement counted twice",
    ),
    _boolean(
        "rogerstanimoto sokalmichener",
        formula=r"\frac{2 (n_{10} + n_{01})}{n_{11} + n_{00} + 2 (n_{10} + n_{01})}",
        good_for="flags where shared absence counts, with disagreement counted twice",
    ),
    _boolean(
        "russellrao",
        axioms=Axioms(identity=False),
        formula=r"1 - n_{11} / n",
        good_for="flags where only shared presence counts",
    ),
    _boolean(
        "yule",
        axioms=Axioms(identity=False, triangle=False),
        formula=r"\frac{2 n_{10} n_{01}}{n_{11} n_{00} + n_{10} n_{01}}",
        good_for="association between two sets of flags; one minus Yule's Q",
    ),
)
SIMILARITIES = {
    "jaccard": Named("jaccard", functools.partial(boolean_measure, "jaccard similarity"), reader=as_members)
}
