import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from processes import python
from samples import METRICS, each_dtype, problem, tolerance

import nearfield as nf
from nearfield import jit


@pytest.mark.sweep
@each_dtype
@pytest.mark.parametrize("name", [name for name in jit.__all__ if name in METRICS and "bit" not in name])
def test_the_same_numbers_as_paired(name, dtype):
    function = getattr(jit, name)
    compiled = numba.njit(fastmath=True)(lambda u, v, more: function(u, v, *more))
    for columns in (1, 19, 140, 700):
        X, Y, params = problem(name, columns, 4, 4, columns, dtype)
        X[1], X[2, 0] = Y[1], np.nan
        expected, more = nf.paired(X, Y, **params), tuple(params.values())[1:]
        actual = [compiled(u, v, more) for u, v in zip(X, Y, strict=True)]
        assert_allclose(actual, expected, rtol=tolerance(dtype) if name in ("mahalanobis", "minkowski") else 0)
        assert function(X[0], Y[0], *more) == expected[0]
    with pytest.raises(ValueError, match="length"):
        compiled(X[0], Y[0, :-1], more)


def test_any_layout_dtype_and_range():
    compiled = numba.njit(lambda u, v: jit.euclidean(u, v))
    assert compiled(np.uint8([10, 200]), np.uint8([13, 196])) == 5
    assert compiled(np.array([[3.0, 9], [4, 9]])[:, 0], np.zeros(2, np.float32)) == 5
    assert compiled(np.array([3e200, 4e200]), np.zeros(2)) == pytest.approx(5e200, rel=1e-15)
    assert numba.njit(lambda u, v: jit.minkowski(u, v, 1) + jit.minkowski(u, v))(np.array([3.0, 4]), np.zeros(2)) == 12


def test_tuples_and_packed_bits():
    compiled = numba.njit(lambda u, v: (jit.euclidean(u, v), jit.cosine(u, v)))
    for v in ((4, 0), np.array([4.0, 9, 0])[::2], np.uint64([4, 0])):
        assert compiled((False, 3.0), v) == (5, 1)
    with pytest.raises(ValueError, match="length"):
        compiled((1, 2, 3), (1, 2))
    with pytest.raises(ValueError, match="radians"):
        numba.njit(lambda: jit.haversine((51.5, 0.1), (0, 0)))()
    bits = numba.njit(lambda u, v: (jit.bit_hamming(u, v), jit.bit_jaccard(u, v)))
    assert bits(np.uint8([255, 1]), np.uint8([15, 2])) == (6, 0.6)


def test_an_elementwise_metric_in_compiled_code():
    periodic = nf.elementwise_metric(lambda x, y, box=8: abs(x - y - box * round((x - y) / box)), per_column=["box"])
    farthest = nf.elementwise_metric(lambda x, y: max(x, y), combine="max")

    @numba.njit
    def measure(u, centers):
        each = periodic(u, centers[0]), periodic(u, centers[0], (10, 6)), farthest(u, centers[0])
        return *each, jit.nearest_two(u, centers, periodic).index

    assert measure((9, 1), np.array([[0.0, 5], [1, 9]])) == (5, 3, 9, 1)


@numba.njit
def own_manhattan(u, v):
    return np.abs(u - v).sum()


@pytest.mark.parametrize(
    ("distance", "metric"), [(jit.euclidean, "euclidean"), (jit.cosine, "cosine"), (own_manhattan, own_manhattan)]
)
def test_nearest_two_in_prange(distance, metric):
    @numba.njit
    def search(X, centers):
        found = np.empty((4, len(X)))
        for i in numba.prange(len(X)):
            two = jit.nearest_two(X[i], centers, distance)
            found[0, i], found[1, i], found[2, i], found[3, i] = two.index, two.distance, two.second_index, two[3]
        return found

    X, centers = (table.round(1) + 0.05 for table in problem("euclidean", 0, 300, 70, 2)[:2])
    centers[0] = 0
    expected = nf.nearest_two(X, centers, metric)
    assert_array_equal(search(X, centers), expected)
    assert jit.nearest_two(X[0], centers, distance) == tuple(each[0] for each in expected)
    with pytest.raises(ValueError, match="at least 2 rows"):
        search(X, centers[:1])
    centers[50, 1] = np.nan
    with pytest.raises(ValueError, match="missing or infinite"):
        search(X, centers)


@pytest.mark.slow
def test_a_users_cache_still_hits(tmp_path):
    (tmp_path / "theirs.py").write_text("""
import numba, numpy as np
from nearfield import jit

@numba.njit(cache=True)
def own(u, v):
    return 2 * jit.chebyshev(u, v)

@numba.njit(cache=True, parallel=True)
def total(X, VI):
    result = 0.0
    for i in numba.prange(len(X)):
        gaps = jit.nearest_two(X[i], X, jit.euclidean).second_distance + jit.nearest_two(X[i], X, own)[3]
        result += gaps + jit.cosine(X[i], X[0]) + jit.mahalanobis(X[i], X[i], VI)
    return result

print(total(np.array([[3.0, 0], [0, 4]]), np.eye(2)), sum(total.stats.cache_hits.values()))
""")
    runs = [python("-W", "error", tmp_path / "theirs.py", NUMBA_CACHE_DIR=tmp_path) for _ in range(2)]
    assert runs == ["27.0 0", "27.0 1"]
