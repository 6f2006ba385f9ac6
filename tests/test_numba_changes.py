"""A change in Numba's private names, or a cache that fails, costs a compile and never an answer."""

import errno
import hashlib
import pickle
from pathlib import Path

import numba
import pytest
from processes import python

from nearfield._runtime import cache, compiler


def double(x):
    return 2 * x


def compiles_afresh():
    """Whether a new process would have to compile `double`, which must work either way."""
    compiler._compiled.clear()
    with numba.core.event.install_recorder("numba:compile") as compiles:
        assert compiler.kernel(double, (numba.intp,))(21) == 42
    return bool(compiles.buffer)


@pytest.fixture
def folder(monkeypatch, tmp_path):
    numba.config.reload_config()
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(compiler, "_compiled", {})
    return tmp_path


@pytest.mark.parametrize(
    "payload", [b"", b"not a pickle", b"cgone\nname\n.", pickle.dumps((1, 2))], ids=["empty", "text", "name", "shape"]
)
def test_a_sound_file_that_cannot_be_loaded_is_replaced(folder, payload):
    assert compiles_afresh()
    (file,) = folder.rglob("*.kernel")
    file.write_bytes(hashlib.sha256(payload).digest() + payload)
    assert compiles_afresh()
    assert not compiles_afresh()


def test_a_full_disk_is_left_without_litter(folder, monkeypatch):
    def write_a_part(path, content):
        path.write_text("part")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_a_part)
    assert compiles_afresh()
    assert [path.is_dir() for path in folder.rglob("*")] == [True]


def test_without_sources_to_digest_nothing_is_cached(folder, monkeypatch):
    monkeypatch.setattr(cache, "_SOURCES", "")
    assert compiles_afresh()
    assert not list(folder.iterdir())


@pytest.mark.parametrize(
    "name",
    [
        "numba.core.compiler.CompileResult._rebuild",
        "numba.core.compiler.CompileResult._reduce",
        "numba.core.codegen.CPUCodegen.magic_tuple",
        "numba.core.codegen.CodeLibrary.has_dynamic_globals",
        "numba.core.serialize.dumps",
    ],
)
def test_without_a_name_that_the_cache_needs(folder, monkeypatch, name):
    monkeypatch.delattr(name)
    assert compiles_afresh()
    assert compiles_afresh()


@pytest.mark.slow
def test_without_any_private_name(tmp_path):
    """Numba itself needs its private modules, so they are hidden from nearfield alone."""
    python("""
        import builtins, pkgutil, sys
        from numba.core.cpu import CPUTargetOptions

        def hidden(find):
            def look_up(name, *arguments, **keywords):
                is_ours = "nearfield" in sys._getframe(1).f_globals.get("__name__", "")
                if is_ours and name.startswith(("numba.core", "numba.np", "numba.misc", "llvmlite.binding.ffi")):
                    raise ImportError(name)
                return find(name, *arguments, **keywords)
            return look_up

        builtins.__import__, pkgutil.resolve_name = hidden(builtins.__import__), hidden(pkgutil.resolve_name)
        (owner,) = (each for each in CPUTargetOptions.__mro__ if "_nrt" in vars(each))
        del owner._nrt

        import nearfield as nf
        from nearfield import jit
        assert nf.cdist([[0.0, 0]], [[3.0, 4], [0, 1]]).tolist() == [[5, 1]]
    """, NUMBA_CACHE_DIR=tmp_path)  # fmt: skip
    assert not list(tmp_path.iterdir())
