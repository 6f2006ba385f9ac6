"""Import, the disk cache and other CPUs, each in a real process."""

import platform
from pathlib import Path

import pytest
from processes import python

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
        assert not {"sklearn", "pandas", "narwhals", "joblib", "scipy.sparse", "scipy.spatial"} & set(sys.modules)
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


@pytest.mark.parametrize(
    ("name", "features"), [("haswell", "+avx,+avx2,+fma,+bmi,+bmi2,+popcnt"), ("generic", "")], ids=["avx2", "baseline"]
)
def test_a_narrower_cpu(name, features):
    if features and (platform.machine() not in ("x86_64", "AMD64") or "+avx2" not in _host_features()):
        pytest.skip("needs AVX2")
    files = [TESTS / f"test_{topic}.py" for topic in ("sweeps", "hard_cases", "membership", "memory_edges")]
    chosen = "(ragged or strays) and (minkowski or jaccard or correlation) or range or root or any_power"
    python(
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        *files,
        "-k",
        chosen,
        NUMBA_CPU_NAME=name,
        NUMBA_CPU_FEATURES=features,
    )


def _host_features():
    from llvmlite import binding

    return binding.get_host_cpu_features().flatten()
