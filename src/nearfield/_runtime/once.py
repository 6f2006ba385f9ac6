"""Doing something on first use without a lock that a forked child could inherit while it is held."""

import functools
import importlib
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from nearfield._runtime.internals import compiler_lock

_Value = TypeVar("_Value")


class cached_property(Generic[_Value]):
    """As functools' from Python 3.12 on. Before that, it holds one lock for all instances while it computes."""

    def __init__(self, compute: Callable[[Any], _Value]) -> None:
        self.compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: Any = None) -> _Value:
        if instance is None:
            return self  # type: ignore[return-value]
        value = vars(instance)[self.compute.__name__] = self.compute(instance)
        return value


@functools.cache
def imported(name: str) -> Any:
    """A module that is slow to load. A fork waits for the compiler's lock, and so cannot cut the import short."""
    with compiler_lock:
        return importlib.import_module(name)
