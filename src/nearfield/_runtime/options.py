"""`set_options` and the defaults behind it."""

import functools
import multiprocessing
import numbers
import os
from collections import deque
from contextvars import ContextVar
from typing import Any

import joblib

_UNCHANGED: Any = ...


class Options:
    """What `set_options` returns: in force at once, or only inside a `with` block."""

    def __init__(self, **values: Any) -> None:
        self.values = values

    def __enter__(self) -> None:
        # The call could not know that it opened a block, so take back its effect on other threads.
        for name in self.values:
            if self in _calls[name]:
                _calls[name].remove(self)
        self._token = _in_block.set((_in_block.get() or {}) | self.values)

    def __exit__(self, *error: object) -> None:
        _in_block.reset(self._token)

    def __repr__(self) -> str:
        return f"Options({', '.join(f'{name}={value}' for name, value in self.values.items())})"


# The latest call wins. Earlier ones are kept because any of them may yet turn out to open a block.
_calls = {name: deque([Options(threads=None, progress=None)], maxlen=1024) for name in ("threads", "progress")}
_in_block: ContextVar[dict[str, Any] | None] = ContextVar("nearfield_options", default=None)


def set_options(*, threads: int | None = _UNCHANGED, progress: bool | None = _UNCHANGED) -> Options:
    """Set how nearfield runs. Results never depend on it, and an option left out stays as it is.

    A plain call holds for the whole process. As a context manager it holds inside the block, for the
    current thread only.

    Parameters
    ----------
    threads : int or None
        At least 1. None is the default: the cores that CPU affinity and container quotas allow, or
        fewer if ``NUMBA_NUM_THREADS`` or ``OMP_NUM_THREADS`` says so. Where neither is set, a
        ``multiprocessing`` worker takes 1.
    progress : bool or None
        Whether a call that takes over half a second shows a progress bar. None is the default: a bar after five
        seconds, and only on a terminal or in a notebook.

    Examples
    --------
    >>> import nearfield as nf
    >>> with nf.set_options(threads=1):
    ...     nf.cdist([[0, 0]], [[3, 4]])
    array([[5.]])
    """
    if threads is not None and threads is not _UNCHANGED:
        if isinstance(threads, bool) or not isinstance(threads, numbers.Integral):
            raise TypeError(f"threads must be a whole number, or None for the default; got {threads!r}")
        if threads < 1:
            raise ValueError(f"threads must be at least 1, or None for the default; got {threads}")
    if progress not in (True, False, None, _UNCHANGED):
        raise TypeError(f"progress must be True or False, or None for the default; got {progress!r}")
    given = {"threads": threads, "progress": progress}
    options = Options(**{name: value for name, value in given.items() if value is not _UNCHANGED})
    for name in options.values:
        _calls[name].append(options)
    return options


def option(name: str) -> Any:
    in_block = _in_block.get()
    return in_block[name] if in_block and name in in_block else _calls[name][-1].values[name]


def thread_count() -> int:
    """How many threads the current call may use."""
    return int(option("threads") or _default_threads())


@functools.cache
def _default_threads() -> int:
    limits = [os.environ.get(name, "").split(",")[0] for name in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS")]
    # A worker cannot know how many share its cores, unless whoever started it has said.
    unsaid = [1] if multiprocessing.parent_process() else []
    return max(1, min([joblib.cpu_count(), *([int(limit) for limit in limits if limit.strip().isdigit()] or unsaid)]))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_default_threads.cache_clear)
