"""A metric with what it learns from a call's rows already learned, to send to the parts of that call."""

from collections.abc import Callable
from typing import Any

from nearfield._engine.measure import Measure
from nearfield._metrics.base import Metric, Setting
from nearfield._metrics.storage import Stored


class Settled(Stored, Metric):
    name = "settled"

    def __init__(self, binder: Callable[[Setting], Measure], column_names: Any = None) -> None:
        self._binder, self.column_names = binder, column_names

    def _bind(self, setting: Setting, **none: Any) -> Measure:
        return self._binder(setting)
