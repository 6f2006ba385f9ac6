"""`set_options` and the defaults behind it."""

import functools
import numbers
import os
from collections import deque
from contextvars import ContextVar


class Options:
    """What `set_options` returns: in force at once, or only inside a `with` block."""

    def __init__(self, threads: int | None) -> None:
        self.threads = threads

    def __enter__(self) -> None:
        # The call could not know that it opened a block, so take back its effect on other threads.
        if self in _calls:
            _calls.remove(self)
        self._token = _in_block.set(self)

    def __exit__(self, *error: object) -> None:
        _in_block.reset(self._token)

    def __repr__(self) -> str:
        return f"Options(threads={self.threads})"


# The latest call wins. Earlier ones are kept because any of them may yet turn out to open a block.
_calls = deque([Options(None)], maxlen=1024)
_in_block: ContextVar[Options | None] = ContextVar("nearfield_options", default=None)


def set_options(*, threads: int | None = None) -> Options:
    """Set how many threads nearfield uses. Results never depend on it.

    A plain call holds for the whole process. As a context manager it holds inside the block, for the
    current thread only.

    Parameters
    ----------
    threads : int or None
        At least 1. None is the default: the cores that CPU affinity and container quotas allow, or
        fewer if ``NUMBA_NUM_THREADS`` or ``OMP_NUM_THREADS`` says so.

    Examples
    --------
    >>> import nearfield as nf
    >>> with nf.set_options(threads=1):
    ...     nf.cdist([[0, 0]], [[3, 4]])
    array([[5.]])
    """
    if threads is not None:
        if isinstance(threads, bool) or not isinstance(threads, numbers.Integral):
            raise TypeError(f"threads must be a whole number, or None for the default; got {threads!r}")
        if threads < 1:
            raise ValueError(f"threads must be at least 1, or None for the default; got {threads}")
    options = Options(None if threads is None else int(threads))
    _calls.append(options)
    return options


def thread_count() -> int:
    """How many threads the current call may use."""
    return (_in_block.get() or _calls[-1]).threads or _default_threads()


@functools.cache
def _default_threads() -> int:
    import joblib

    limits = [os.environ.get(name, "").split(",")[0] for name in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS")]
    return max(1, min([joblib.cpu_count(), *(int(limit) for limit in limits if limit.strip().isdigit())]))
