"""The disk cache of compiled kernels: one checksummed file per variant.

Numba's own cache does not notice an edit to a callee, shares one index file between signatures, raises on a
damaged file, and does not read a directory that it cannot write. This one keeps only Numba's serialisation.
"""

import contextlib
import hashlib
import os
import pickle
import sys
import uuid
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

_PACKAGE = Path(__file__).parents[1]
_CHECKSUM_BYTES = hashlib.sha256().digest_size

# Read at import, so that an upgrade under a running process cannot file old code under the new digest.
_SOURCES = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(_PACKAGE.rglob("*.py")))).hexdigest()


class KernelCache(NullCache):  # type: ignore[misc]
    """Stands in for a dispatcher's cache. `name` identifies the variant."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _paths(self, context: Any) -> list[Path]:
        settings = numba.config.BOUNDSCHECK, numba.config.OPT
        key = _SOURCES, sys.version, numba.__version__, llvmlite.__version__, context.codegen().magic_tuple(), settings
        version = f"nearfield-{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}"
        folders = (
            [numba.config.CACHE_DIR] if numba.config.CACHE_DIR else [_PACKAGE / "__pycache__", user_cache_dir("numba")]
        )
        return [Path(folder, version, f"{self._name}.kernel") for folder in folders]

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        for path in self._paths(context):
            with contextlib.suppress(OSError):
                content = path.read_bytes()
                if hashlib.sha256(content[_CHECKSUM_BYTES:]).digest() == content[:_CHECKSUM_BYTES]:
                    return CompileResult._rebuild(context, *pickle.loads(content[_CHECKSUM_BYTES:]))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # addresses that hold in this process only
            return None
        payload = dumps(compiled._reduce())
        for path in self._paths(compiled.target_context):
            with contextlib.suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                draft = path.with_suffix(f".{uuid.uuid4().hex}")
                draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                return os.replace(draft, path)
        return None
