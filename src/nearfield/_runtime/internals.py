"""Numba's and llvmlite's private names, which any release may change. nearfield must work without each of them."""

import contextlib
import os
import pkgutil
import threading
from typing import Any


def private(name: str) -> Any:
    """What `name`, as in "package.module:attribute.attribute", refers to, or None if it is gone."""
    with contextlib.suppress(Exception):
        return pkgutil.resolve_name(name)
    return None


def _hold_across_forks(lock: Any) -> None:
    """A child forked in mid-compile would inherit a lock that no thread of its own can release."""
    with contextlib.suppress(AttributeError):  # the lock is gone or of another kind, or the system has no fork
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock._at_fork_reinit)


_numba_lock = private("numba.core.compiler_lock:global_compiler_lock._lock")

EXCLUDES_OTHER_COMPILES = isinstance(_numba_lock, type(threading.RLock()))
"""Whether `compiler_lock` is Numba's own, and so also keeps other libraries' threads out of the compiler."""

compiler_lock = _numba_lock if EXCLUDES_OTHER_COMPILES else threading.RLock()

# The hooks that run before a fork do so in reverse, so the compiler's lock is taken first, as it is when compiling.
_hold_across_forks(private("llvmlite.binding.ffi:lib._lock._lock"))
_hold_across_forks(compiler_lock)
