"""Metrics of bits that are packed into unsigned integers, as `np.packbits` makes them."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearfield._codegen.symbolic import intrinsic
from nearfield._engine.formula import Formula, Given
from nearfield._engine.inline import Inline
from nearfield._engine.tiled import Tiled
from nearfield._metrics.base import Named, Setting
from nearfield._metrics.boolean import share
from nearfield._runtime.memory import allocate
from nearfield._types import Array, Table


@dataclass(frozen=True, kw_only=True)
class BitHamming(Formula):
    def term(self, x: Any, y: Any, given: Given) -> Any:
        return intrinsic("ctpop", x.bits ^ y.bits)


@dataclass(frozen=True, kw_only=True)
class BitJaccard(Formula):
    totals = 2

    def term(self, x: Any, y: Any, given: Given) -> Any:
        return intrinsic("ctpop", x.bits ^ y.bits), intrinsic("ctpop", x.bits | y.bits)

    def finish(self, total: Any, given: Given) -> Any:
        return share(total[0].real, total[1].real)


class _Words(Tiled):
    """A row's bytes travel as floats of the working dtype, in place where they fill whole ones."""

    def __init__(self, formula: Formula, setting: Setting) -> None:
        dtypes = [table.dtype for table in setting.tables]
        if stray := [dtype for dtype in dtypes if dtype.kind not in "uib"]:
            raise TypeError(f"this metric takes bits packed into unsigned integers, as by np.packbits; got {stray[0]}")
        # A list comes as signed integers, and takes the type of the other table.
        self._cell = np.dtype(f"u{max(each.itemsize for each in [t for t in dtypes if t.kind == 'u'] or dtypes)}")
        self._row_bytes = setting.columns * self._cell.itemsize
        super().__init__(formula, setting.dtype, -(-self._row_bytes // setting.dtype.itemsize))
        self.is_plain, self.cells = False, None

    def _is_in_place(self, table: Table) -> bool:
        is_whole = type(table) is np.ndarray and table.dtype == self._cell and not self._row_bytes % self.dtype.itemsize
        return is_whole and table.flags.c_contiguous and table.view(self.dtype).flags.aligned

    def temporary_bytes(self, table: Table) -> int:
        return 0 if self._is_in_place(table) else self.columns * self.dtype.itemsize

    def rows(self, block: Array, packed: bool = False) -> Array:
        if self._is_in_place(block):
            return block.view(self.dtype)
        if (
            block.dtype.kind == "i"
            and not 0 <= block.min(initial=0) <= int(block.max(initial=0)) <= np.iinfo(self._cell).max
        ):
            raise ValueError(f"packed bits must fit {self._cell}; view signed integers as unsigned ones")
        rows = allocate((len(block), self.columns), self.dtype)
        rows[:, -1:], rows.view(self._cell)[:, : block.shape[1]] = 0, block
        return rows


METRICS = (
    Named(
        "bit_hamming",
        functools.partial(_Words, BitHamming()),
        data="bits",
        formula=r"n_{10} + n_{01}",
        inline=Inline(BitHamming(), takes_bits=True),
        good_for="hashes and binary embeddings, packed into unsigned integers",
    ),
    Named(
        "bit_jaccard",
        functools.partial(_Words, BitJaccard()),
        data="bits",
        formula=r"\frac{n_{10} + n_{01}}{n_{11} + n_{10} + n_{01}}",
        inline=Inline(BitJaccard(), takes_bits=True),
        good_for="packed fingerprints, such as those of molecules; one minus Tanimoto's similarity",
    ),
)
