"""Measures that compare or subtract 64-bit integers exactly, such as timestamps in nanoseconds."""

import dataclasses
from collections.abc import Callable
from functools import cached_property

from numpy.typing import ArrayLike

from nearfield._engine.formula import Formula
from nearfield._engine.measure import Array, Measure, Table, Tiled
from nearfield._inputs.numbers import exceeds_float64, may_exceed_float64, split_rows
from nearfield._metrics.base import Setting


class _SplitWhenLong(Tiled):
    """Both forms give the same bits for integers that a float64 holds, so the choice changes no other result."""

    @cached_property
    def _split(self) -> Measure:
        def prepare(block: Array) -> Array:
            return self.prepare(split_rows(block)) if self.prepare else split_rows(block)

        formula = dataclasses.replace(self.formula, split=True)
        return Tiled(formula, self.dtype, 2 * self.columns - formula.extras, self.parameters, prepare, self.undefined)

    def against(self, records: Table, others: Table) -> Measure:
        return self._split if exceeds_float64(others) or (records is not others and exceeds_float64(records)) else self


def exact_measure(
    formula: Formula, setting: Setting, parameters: ArrayLike = (), prepare: Callable[[Array], Array] | None = None
) -> Measure:
    """A measure for a formula that uses its cells only as `x - y` or `x != y`."""
    at_risk = any(may_exceed_float64(table.dtype) for table in setting.tables)
    return (_SplitWhenLong if at_risk else Tiled)(
        formula, setting.dtype, setting.columns + formula.extras, parameters, prepare
    )
