"""The disk cache of compiled kernels: one checksummed file per variant.

Numba's own cache does not notice an edit to a callee, shares one index file between signatures, raises on a
damaged file, and does not read a directory that it cannot write. This one keeps only Numba's serialisation. That is
private, so here a failure of any kind, in Numba or on the disk, means only that the kernel is not cached.

Callers hold the compiler's lock.
"""

import contextlib
import hashlib
import importlib.resources
import os
import pickle
import sys
import uuid
from collections.abc import Iterator
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import llvmlite
import numba

from nearfield._runtime.internals import EXCLUDES_OTHER_COMPILES, private

_PACKAGE = Path(__file__).parents[1]
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def _modules_in(folder: Traversable) -> Iterator[bytes]:
    """The source of each module, or its bytecode if it was shipped as that."""
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith((".py", ".pyc")):
            yield entry.read_bytes()
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _modules_in(entry)


def _digest_of_sources() -> str:
    """Empty if they cannot be read, as in a frozen application."""
    with contextlib.suppress(Exception):
        if modules := b"".join(_modules_in(importlib.resources.files("nearfield"))):
            return hashlib.sha256(modules).hexdigest()
    return ""


# Read at import, so that an upgrade under a running process cannot file old code under the new digest.
_SOURCES = _digest_of_sources()


def _paths(name: str, context: Any) -> Iterator[Path]:
    # Without a digest, old code cannot be told from new. Without Numba's lock, its compiler's state is not ours to use.
    if not (_SOURCES and EXCLUDES_OTHER_COMPILES):
        return
    settings = numba.config.BOUNDSCHECK, numba.config.OPT
    key = _SOURCES, sys.version, numba.__version__, llvmlite.__version__, context.codegen().magic_tuple(), settings
    file = Path(f"nearfield-{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}", f"{name}.kernel")
    yield (numba.config.CACHE_DIR or _PACKAGE / "__pycache__") / file
    if not numba.config.CACHE_DIR:
        yield private("numba.misc.appdirs:user_cache_dir")("numba") / file


def load(name: str) -> Any:
    """Numba's result of compiling the variant `name`, or None."""
    with contextlib.suppress(Exception):
        context = private("numba.core.registry:cpu_target.target_context")
        for path in _paths(name, context):
            with contextlib.suppress(Exception):
                content = path.read_bytes()
                checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
                if hashlib.sha256(payload).digest() == checksum:
                    context.refresh()  # links the runtime that the code may call
                    return private("numba.core.compiler:CompileResult._rebuild")(context, *pickle.loads(payload))
    return None


def save(name: str, compiled: Any) -> None:
    """Store the variant `name` in the first folder that takes it."""
    with contextlib.suppress(Exception):
        if compiled.library.has_dynamic_globals:  # addresses that hold in this process only
            return
        for path in _paths(name, compiled.target_context):
            payload = private("numba.core.serialize:dumps")(compiled._reduce())
            with contextlib.suppress(OSError):
                _write_whole(path, hashlib.sha256(payload).digest() + payload)
                return


def _write_whole(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(f".{uuid.uuid4().hex}")
    try:
        draft.write_bytes(content)
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)
