"""Progress bars. Only the outermost piece of work shows one."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

from nearfield._runtime.once import imported
from nearfield._runtime.options import option

_DELAY_SECONDS = 0.5
_showing = ContextVar("nearfield_bar", default=False)
_asked = ContextVar("nearfield_verbose", default=False)


@contextlib.contextmanager
def verbose(wanted: Any) -> Iterator[None]:
    """Inside, bars show at once if `wanted`, whatever the options say."""
    token = _asked.set(bool(wanted))
    try:
        yield
    finally:
        _asked.reset(token)


def wants_bar() -> bool:
    return (_asked.get() or bool(option("progress"))) and not _showing.get()


@contextlib.contextmanager
def bar(name: str, total: int | None, unit: str) -> Iterator[Callable[[int], Any]]:
    """Gives the function to call with each number of units done."""
    if not wants_bar():
        yield int
        return
    tqdm = imported("tqdm").tqdm
    token = _showing.set(True)
    try:
        with tqdm(desc=name, total=total, unit=f" {unit}", delay=0 if _asked.get() else _DELAY_SECONDS) as shown:
            yield shown.update
    finally:
        _showing.reset(token)
