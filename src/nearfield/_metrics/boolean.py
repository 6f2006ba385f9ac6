"""Metrics of true and false. Rows are packed into bits, and each metric is a line on four counts."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from nearfield._engine.formula import Formula, Given
from nearfield._engine.lanes import advance, data, staged, step
from nearfield._engine.measure import Array, Measure, Tiled
from nearfield._engine.packing import as_rows
from nearfield._engine.staging import Cell, Pointer, along_row
from nearfield._engine.symbolic import INT64, Value, intrinsic, lane_bits, where
from nearfield._engine.tuning import READ_NS
from nearfield._inputs.labels import as_members
from nearfield._inputs.numbers import FLOAT32, FLOAT64
from nearfield._metrics.base import Named, Purpose, Setting
from nearfield._runtime.compiler import Kernel, Native, array_type, kernel


class Counts(NamedTuple):
    """How many columns (or how much weight) are true in both rows, in one only, and in all."""

    both: Any
    only_x: Any
    only_y: Any
    columns: Any

    @property
    def differ(self) -> Any:
        return self.only_x + self.only_y


def share(part: Value, whole: Value) -> Value:
    """part / whole, but 0 where the part is 0 even if the whole is."""
    return where(part == 0, 0, part / whole)


RULES: dict[str, Callable[[Counts], Any]] = {
    "jaccard": lambda n: share(n.differ, n.both + n.differ),
    "jaccard similarity": lambda n: where(n.differ == 0, 1, n.both / (n.both + n.differ)),
    "hamming": lambda n: n.differ / n.columns,
    "hamming_count": lambda n: n.differ,
    "hamming similarity": lambda n: (n.columns - n.differ) / n.columns,
}


@dataclass(frozen=True, kw_only=True)
class Bits(Formula):
    """Words of bits, then the row's count of true cells, or NaN. Only `both` needs a pass over the words."""

    rule: str
    extras = 1
    scalars = ("size",)

    def term(self, x: Value, y: Value, given: Given) -> Any:
        return intrinsic("ctpop", x.bits & y.bits)

    def finish(self, total: Value, given: Given) -> Any:
        both = total.real
        return RULES[self.rule](Counts(both, given.x[0] - both, given.y[0] - both, given.size))


@dataclass(frozen=True, kw_only=True)
class WeightedBooleans(Formula):
    """Rows of 0, 1 and NaN."""

    rule: str
    totals = 3
    scalars = ("size",)
    per_column = ("w",)

    def term(self, x: Value, y: Value, given: Given) -> Any:
        return x * y * given.w, x * (1 - y) * given.w, (1 - x) * y * given.w

    def finish(self, total: Any, given: Given) -> Any:
        return RULES[self.rule](Counts(*total, given.size))  # type: ignore[call-arg]


def unusable(cells: Any, ranking: bool) -> Any:
    """Missing cells, and for a ranking infinite ones."""
    return ~np.isfinite(cells) if ranking else np.isnan(cells)


@functools.cache
def _bits_kernel(source: np.dtype[Any], dtype: np.dtype[Any], ranking: bool) -> Kernel:
    word_bits = 8 * dtype.itemsize

    @staged
    def pack_row(row: Pointer, width: Value, out: Pointer) -> None:
        count, bad, words = Cell(0), Cell(0), Cell(0)

        def pack_word(at: Value, valid: Value | None) -> None:
            cells = (row + at).load(word_bits, valid)
            word = lane_bits(cells != 0)
            (out + words.value).store(word.to(ir.IntType(word_bits)).as_float)
            count.value, words.value = count.value + intrinsic("ctpop", word), words.value + 1
            if cells.is_float:
                bad.value = bad.value | lane_bits(unusable(cells, ranking)).to(INT64)

        along_row(width, word_bits, pack_word)
        (out + words.value).store(where(bad.value == 0, count.value.to(out.element), math.nan))

    def pack_bits(rows: Native, out: Native) -> None:
        for i in range(len(rows)):
            pack_row(advance(data(rows), i * step(rows)), rows.shape[1], advance(data(out), i * step(out)))

    return kernel(pack_bits, (array_type(source), array_type(dtype, writable=True)), ranking)


@functools.cache
def _readable(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype in which the packing kernel reads `dtype`. Integers are zero just when their bytes are."""
    if dtype.kind == "f":
        return FLOAT32 if dtype.itemsize <= 4 else FLOAT64
    return np.dtype(f"i{dtype.itemsize}")


def boolean_measure(rule: str, setting: Setting, w: Any = None) -> Measure:
    dtype, ranking = setting.dtype, setting.purpose is Purpose.RANK
    if w is not None:

        def truths(block: Array) -> Array:
            return as_rows(np.where(unusable(block, ranking), np.nan, block != 0), dtype)

        weights = setting.weights(w)
        return Tiled(WeightedBooleans(rule=rule), dtype, setting.columns, [weights.sum(), *weights], truths)

    width = math.ceil(setting.columns / (8 * dtype.itemsize)) + 1

    def bits(block: Array) -> Array:
        source, words = _readable(block.dtype), np.empty((len(block), width), dtype)
        _bits_kernel(source, dtype, ranking)(
            as_rows(block if source.kind == "f" else block.view(source), source), words
        )
        return words

    measure = Tiled(Bits(rule=rule), dtype, width, [setting.columns], bits)
    measure.row_ns += setting.columns * setting.tables[0].dtype.itemsize * READ_NS
    return measure


def _boolean(names: str, **declared: Any) -> Named:
    return Named(
        names, functools.partial(boolean_measure, names.split()[0]), parameters="w", data="boolean", **declared
    )


METRICS = (
    _boolean(
        "jaccard jacc ja j",
        reader=as_members,
        formula=r"\frac{n_{10} + n_{01}}{n_{11} + n_{10} + n_{01}}",
        good_for="sets and sparse flags, where shared absence means nothing",
    ),
)
SIMILARITIES = {
    "jaccard": Named(
        "jaccard", functools.partial(boolean_measure, "jaccard similarity"), reader=as_members, formula="", good_for=""
    )
}
