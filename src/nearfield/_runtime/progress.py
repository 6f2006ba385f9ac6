"""Progress bars. Only the outermost piece of work shows one."""

import contextlib
import multiprocessing
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

from nearfield._runtime.once import imported
from nearfield._runtime.options import option

ASKED_SECONDS, UNASKED_SECONDS = 0.5, 5.0
_outermost: ContextVar["_Bar | None"] = ContextVar("nearfield_bar", default=None)
_is_verbose = ContextVar("nearfield_verbose", default=False)


class _Bar:
    """Until it is due, it only counts. Most calls end before that, and so never import tqdm."""

    def __init__(self, delay: float, **settings: Any) -> None:
        self._due, self._settings, self._done, self._lock = time.monotonic() + delay, settings, 0, threading.Lock()
        self.shown: Any = None

    def step(self, units: int) -> None:
        with self._lock:
            self._done += units
            if self.shown is not None:
                self.shown.update(units)
            elif time.monotonic() >= self._due:
                self.shown = imported("tqdm").tqdm(initial=self._done, **self._settings)


@contextlib.contextmanager
def verbose(wanted: Any) -> Iterator[None]:
    """Inside, bars show at once if `wanted`, whatever the options say."""
    token = _is_verbose.set(bool(wanted))
    try:
        yield
    finally:
        _is_verbose.reset(token)


def _is_watched() -> bool:
    """Whether a person sees this thread's output: on a terminal or in a notebook, and not from a worker."""
    if threading.current_thread() is not threading.main_thread() or multiprocessing.parent_process():
        return False
    with contextlib.suppress(AttributeError, ValueError):  # there may be no stream, or a closed one
        return type(sys.stderr).__module__.startswith("ipykernel") or bool(sys.stderr.isatty())
    return False


def wants_bar() -> bool:
    """Whether work that starts now should have a bar of its own. If it is part of other work, that bar may fall due."""
    if outermost := _outermost.get():
        outermost.step(0)
        return False
    return _is_verbose.get() or (_is_watched() if (asked := option("progress")) is None else bool(asked))


@contextlib.contextmanager
def bar(name: str, total: int | None, unit: str) -> Iterator[Callable[[int], Any]]:
    """Gives the function to call with each number of units done."""
    if not wants_bar():
        yield int
        return
    delay = 0 if _is_verbose.get() else ASKED_SECONDS if option("progress") else UNASKED_SECONDS
    own = _Bar(delay, desc=name, total=total, unit=f" {unit}", leave=delay != UNASKED_SECONDS)
    token = _outermost.set(own)
    try:
        own.step(0)
        yield own.step
    finally:
        _outermost.reset(token)
        if own.shown is not None:
            own.shown.close()
