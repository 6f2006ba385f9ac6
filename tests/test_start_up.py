"""Import, the disk cache and other CPUs, each in a real process."""

import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from processes import python

import nearfield

pytestmark = pytest.mark.slow
TESTS = Path(__file__).parent

COUNT_COMPILES = """
    from numba.core import event
    with event.install_recorder("numba:compile") as compiles:
        import nearfield as nf
        assert nf.cdist([[0.0, 0]], [[3.0, 4], [0, 1]]).tolist() == [[5, 1]]
    print(len(compiles.buffer))
"""


def test_import_compiles_nothing_and_loads_little():
    python("""
        import sys
        from numba.core import event
        with event.install_recorder("numba:compile") as compiles:
            import nearfield
        assert not compiles.buffer
        assert not {"sklearn", "pandas", "narwhals", "dask", "scipy.sparse", "scipy.spatial"} & set(sys.modules)
    """)


def test_the_cache_serves_a_second_process_and_survives_damage(tmp_path):
    assert python(COUNT_COMPILES, NUMBA_CACHE_DIR=tmp_path) != "0"
    assert python(COUNT_COMPILES, NUMBA_CACHE_DIR=tmp_path) == "0"
    truncated, flipped, *_ = tmp_path.rglob("*.kernel")
    truncated.write_bytes(truncated.read_bytes()[:100])
    content = bytearray(flipped.read_bytes())
    content[len(content) // 3] ^= 0xFF
    flipped.write_bytes(content)
    assert python(COUNT_COMPILES, NUMBA_CACHE_DIR=tmp_path) != "0"
    assert python(COUNT_COMPILES, NUMBA_CACHE_DIR=tmp_path) == "0"


def test_processes_fill_the_cache_together_after_one_was_killed_while_writing(tmp_path):
    with pytest.raises(AssertionError):
        python(
            "import os; os.replace = lambda *paths: os.kill(os.getpid(), 9)\nif True:" + COUNT_COMPILES,
            NUMBA_CACHE_DIR=tmp_path,
            PYTHONDONTWRITEBYTECODE=1,
        )
    assert [path for path in tmp_path.rglob("*") if path.is_file()]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: python(COUNT_COMPILES, NUMBA_CACHE_DIR=tmp_path), range(4)))
    assert python(COUNT_COMPILES, NUMBA_CACHE_DIR=tmp_path) == "0"


def test_an_edit_or_another_cpu_never_gets_the_old_code(tmp_path):
    shutil.copytree(
        Path(nearfield.__file__).parent, tmp_path / "nearfield", ignore=shutil.ignore_patterns("__pycache__")
    )
    settings = {"PYTHONPATH": tmp_path, "NUMBA_CACHE_DIR": None}
    distance = "import nearfield as nf; print(nf.paired([0], [3], 'sqeuclidean'))"
    assert python(distance, **settings) == "9.0"
    python(COUNT_COMPILES, **settings)
    assert python(COUNT_COMPILES, NUMBA_CPU_NAME="generic", **settings) != "0"
    formulas = tmp_path / "nearfield" / "_metrics" / "minkowski.py"
    formulas.write_text(
        formulas.read_text().replace("else difference) * difference", "else difference) * difference * 2")
    )
    assert python(distance, **settings) == "18.0"


def test_an_upgraded_zip_never_gets_the_old_code(tmp_path):
    package, archive = Path(nearfield.__file__).parent, tmp_path / "nearfield.zip"
    program = """
        from nearfield._runtime import cache, compiler
        assert "nearfield.zip" in cache.__file__
        print(cache.load(compiler._name_of(cache.release)) is not None, compiler.kernel(cache.release, ())())
    """
    printed = []
    for release in (1, 1, 2):
        with zipfile.ZipFile(archive, "w") as zipped:
            for path in package.rglob("*.py"):
                added = f"def release(): return {release}" * (path.name == "cache.py")
                zipped.writestr(path.relative_to(package.parent).as_posix(), path.read_text("utf-8") + added)
        printed.append(python(program, PYTHONPATH=archive, NUMBA_CACHE_DIR=tmp_path))
    assert printed == ["False 1", "True 1", "False 2"]


def test_an_unwritable_cache_costs_only_a_compile(tmp_path):
    (tmp_path / "file").touch()
    assert python(COUNT_COMPILES, NUMBA_CACHE_DIR=tmp_path / "file" / "cache") != "0"


def test_precompile_leaves_nothing_to_compile(tmp_path):
    python("import nearfield as nf; nf.precompile(['cosine'], ['float64'])", NUMBA_CACHE_DIR=tmp_path)
    python("""
        import numpy as np, nearfield as nf
        from numba.core import event
        with event.install_recorder("numba:compile") as compiles:
            for shape in (5000, 2), (6000, 7), (3, 900), (1000, 300):
                X = np.random.default_rng(0).normal(size=shape)
                nf.cdist(X, X[:9], "cosine"), nf.kneighbors(X, X, "cosine", k=3), nf.similarity(X[:9])
                nf.nearest_two(X, X, "cosine"), nf.membership(X, X[:9], "cosine", q=1.5)
            nf.Index(X, "cosine").kneighbors(X[0], k=50), nf.kneighbors(X.repeat(9, 0) + 1, metric="cosine", k=2)
            X[::2] += 30 * X[0]
            nf.nearest(X, X, "cosine"), nf.nearest(X + 99, X, "cosine")
        assert not compiles.buffer, {event.data["dispatcher"] for _, event in compiles.buffer}
    """, NUMBA_CACHE_DIR=tmp_path)  # fmt: skip


@pytest.mark.parametrize("setting", [{"NUMBA_ENABLE_AVX": 0}, {"NUMBA_CPU_NAME": "ivybridge"}], ids=str)
def test_numba_turns_avx_off(setting):
    if "+avx" not in _host_features():
        pytest.skip("needs AVX")
    python("""
        from numba.core.registry import cpu_target
        from nearfield._search.screen import keys
        from nearfield._runtime import tuning
        assert "+avx" not in cpu_target.target_context.codegen().magic_tuple()[2]
        assert (tuning.REGISTER_BYTES, tuning.DIGIT_BITS) == (16, (16,))
        assert keys.key_routine(tuning.DIGIT_BITS[0], False)
    """, NUMBA_CPU_FEATURES=None, **setting)  # fmt: skip


def _host_features():
    from llvmlite import binding

    return binding.get_host_cpu_features().flatten()
