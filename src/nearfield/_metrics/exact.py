"""Measures that compare or subtract 64-bit integers exactly, such as timestamps in nanoseconds."""

from typing import Any

from numpy.typing import ArrayLike

from nearfield._engine.formula import Formula
from nearfield._engine.measure import Measure
from nearfield._engine.preparation import Preparation, Preparer
from nearfield._engine.tiled import Tiled
from nearfield._inputs.numbers import exceeds_float64, may_exceed_float64, split_rows
from nearfield._metrics.base import Setting
from nearfield._runtime.once import cached_property
from nearfield._types import Array, Table


class _SplitWhenLong(Tiled):
    """Both forms give the same bits for integers that a float64 holds, so the choice changes no other result."""

    preparation: Preparation | None

    @cached_property
    def _split(self) -> Measure:
        measure = self.in_two_parts()
        then = self.preparation and Preparer(self.preparation, measure.columns - self.formula.extras, self.dtype)

        def prepare(block: Array) -> Array:
            return then(split_rows(block)) if then else split_rows(block)

        kept = {name: getattr(self, name) for name in ("undefined", "geometry")}
        return measure.changed(prepare=prepare, is_plain=False, **kept)

    def against(self, records: Table, others: Table) -> Measure:
        return self._split if exceeds_float64(others) or (records is not others and exceeds_float64(records)) else self


def exact_measure(
    formula: Formula, setting: Setting, parameters: ArrayLike = (), preparation: Preparation | None = None, **more: Any
) -> Tiled:
    """A measure for a formula that uses its cells only as `x - y` or `x != y`."""
    prepare = Preparer(preparation, setting.columns, setting.dtype) if preparation else None
    arguments = formula, setting.dtype, setting.columns + formula.extras, parameters, prepare
    if not any(may_exceed_float64(table.dtype) for table in setting.tables):
        return Tiled(*arguments, **more)
    measure = _SplitWhenLong(*arguments, **more)
    measure.preparation = preparation
    return measure
