"""The disk cache of compiled kernels: one checksummed file per variant.

Numba's own cache does not notice an edit to a callee, shares one index file between signatures, and
raises on a damaged file. This one keeps Numba's choice of directory and its serialisation.
"""

import contextlib
import hashlib
import os
import pickle
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.serialize import dumps

_CHECKSUM_BYTES = hashlib.sha256().digest_size

# Read at import, so that an upgrade under a running process cannot file old code under the new digest.
_SOURCES = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
).hexdigest()


class KernelCache(NullCache):  # type: ignore[misc]
    """Stands in for a dispatcher's cache. The function's qualified name identifies the variant."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = function.__qualname__
        self._store = CompileResultCacheImpl(function)

    def _path(self, context: Any) -> Path:
        target = context.codegen().magic_tuple()
        settings = numba.config.BOUNDSCHECK, numba.config.OPT
        key = _SOURCES, sys.version, numba.__version__, llvmlite.__version__, target, settings
        digest = hashlib.sha256(repr(key).encode()).hexdigest()[:16]
        return Path(self._store.locator.get_cache_path(), f"{self._name}-{digest}.kernel")

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        try:
            content = self._path(context).read_bytes()
        except OSError:
            return None
        checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() != checksum:
            return None
        return self._store.rebuild(context, pickle.loads(payload))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not self._store.check_cachable(compiled):
            return
        payload = dumps(self._store.reduce(compiled))
        path = self._path(compiled.target_context)
        draft = path.with_suffix(f".{uuid.uuid4().hex}")
        with contextlib.suppress(OSError):
            draft.write_bytes(hashlib.sha256(payload).digest() + payload)
            os.replace(draft, path)
