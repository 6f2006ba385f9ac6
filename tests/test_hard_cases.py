"""Kinds of fault that distance code is prone to, each in every function that it could reach."""

from fractions import Fraction

import numba
import numpy as np
import oracle
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import each_dtype, tolerance

import nearfield as nf
from nearfield import jit
from nearfield._engine.filling import pairs_before
from nearfield._search.matrices import first_row_from

T = 1.7e9


def column(*values, dtype=None):
    return np.array(values, dtype)[:, None]


def every_route(x, y, metric="euclidean", **params):
    """One pair's distance from each function and from each kind of lane."""
    x, y = np.asarray(x), np.asarray(y)
    dtype = np.float32 if x.dtype == np.float32 else np.float64
    X, Y = np.tile(x, (40, 1)), np.tile(y, (19, 1))
    return np.concatenate(
        [
            nf.cdist(X[:1], Y[:1], metric, dtype=dtype, **params).ravel(),
            nf.cdist(X, Y, metric, dtype=dtype, **params).ravel(),
            nf.pdist(np.vstack([X[:1], Y]), metric, dtype=dtype, **params)[:19],
            nf.paired(X[:19], Y, metric, **params),
            [nf.paired(x, y, metric, **params)],
            nf.nearest(X, Y, metric, **params).distance,
            nf.nearest_two(X, Y, metric, **params).second_distance,
        ]
    )


@pytest.mark.parametrize(("metric", "params"), [("euclidean", {}), ("cityblock", {}), ("mahalanobis", {"VI": [[1]]})])
def test_no_cancellation_far_from_the_origin(metric, params):
    assert nf.nearest_two(column(T + 3), column(T, T + 4), metric, **params) == (1, 1, 0, 3)


def test_weights_apply_after_subtracting():
    assert_allclose(every_route([T + 3, T], [T, T + 4], w=[0.1, 0.7]), np.sqrt(0.9 + 11.2), rtol=1e-15)


@pytest.mark.parametrize("count", [1, 20_000])
def test_the_formula_does_not_change_with_size(count):
    centers = np.array([[30000] * 8, [30004] * 8], np.float32)
    found = nf.nearest(np.full((count, 8), 30003, np.float32), centers)
    assert (found.index == 1).all()
    assert (found.distance == np.sqrt(np.float32(8))).all()


RANGES = [(np.float64, s) for s in (1e200, 1e-200, 3e307, 1e-160, 1e-310)] + [
    (np.float32, s) for s in (1e20, 1e-22, 1e-30)
]


@pytest.mark.parametrize(("dtype", "s"), RANGES)
def test_range(dtype, s):
    x, origin = np.array([3 * s, 4 * s], dtype), np.zeros(2, dtype)
    assert_allclose(every_route(x, origin), 5 * s, rtol=tolerance(dtype))
    assert_allclose(every_route(x, origin, w=[0.25, 0.25]), 2.5 * s, rtol=tolerance(dtype))
    assert_allclose(every_route(x, origin, "mahalanobis", VI=np.eye(2)), 5 * s, rtol=tolerance(dtype))
    assert_allclose(every_route(x, x[::-1], "cosine"), 0.04, rtol=tolerance(dtype))
    rising = np.array([s, 2 * s, 4 * s], dtype)
    assert_allclose(every_route(rising, -rising, "correlation"), 2, rtol=tolerance(dtype))


@pytest.mark.parametrize(("dtype", "s"), RANGES)
def test_ranking_and_weights_at_any_scale(dtype, s):
    rng = np.random.default_rng(0)
    X, C = rng.uniform(size=(300, 3)), rng.uniform(size=(20, 3))
    scaled = (X * s).astype(dtype), (C * s).astype(dtype)
    assert_array_equal(nf.nearest_two(*scaled).second_index, nf.nearest_two(X, C).second_index)
    assert_allclose(nf.membership(*scaled), nf.membership(X, C), rtol=1e-10 if dtype == np.float64 else 1e-4)


def test_weights_of_extreme_size():
    assert_allclose(every_route([1e308], [-1e308], w=[0.01]), 2e307, rtol=1e-15)
    assert_allclose(every_route([1e308], [-1e308], "cityblock", w=[0.25]), 5e307, rtol=1e-15)
    assert_allclose(every_route([1e-170, 1e-30], [0, 0], "sqeuclidean", w=[1e300, 1]), 1e-40, rtol=1e-15)
    tiny = np.float32([3e25, 4e25])
    assert_allclose(every_route(tiny, 0 * tiny, w=[1e-50, 1e-50]), 5, rtol=1e-6)


def test_overflowed_distances_still_rank():
    found = nf.nearest_two(column(-1e308), column(1.5e308, 1e308, -1e308))
    assert found == (2, 0, 0, np.inf)
    with pytest.raises(ValueError, match="row 0 of X are too large"):
        nf.membership(column(-1e308), column(1.5e308, 1e308))


def test_small_angles():
    assert not every_route([1.0, 2], [1.0, 2], "cosine").any()
    assert_allclose(every_route([1, 0], [1, 1e-9], "cosine"), 5e-19, rtol=1e-14)


def test_cosine_ignores_scale():
    assert_allclose(every_route(np.float32([3e-8, 4e-8]), np.float32([4e-8, 3e-8]), "cosine"), 0.04, rtol=1e-5)


def test_correlation_far_from_the_origin():
    x, y = np.array([0.0, 1, 3]), np.array([2.0, 1, 7])
    assert_allclose(every_route(x + 2.0**50, y - 2.0**50, "correlation"), 1 - np.corrcoef(x, y)[0, 1], rtol=1e-14)


def test_integers_never_wrap():
    x, y = np.uint8([10, 200]), np.uint8([13, 196])
    assert (every_route(x, y) == 5).all()
    assert (every_route(x, y, "manhattan") == 7).all()
    limits = np.iinfo(np.int64)
    assert (every_route([limits.max], [limits.min], "manhattan") == 2.0**64).all()


@pytest.mark.parametrize(("dtype", "base"), [(np.int64, 17 * 10**17), (np.int64, -(2**63)), (np.uint64, 2**64 - 9)])
def test_integers_longer_than_a_float(dtype, base):
    x, y = np.array([base + 3, base, 7], dtype), np.array([base, base + 4, 7], dtype)
    assert (every_route(x, y) == 5).all()
    assert (every_route(x, y, "hamming_count") == 2).all()
    assert (every_route(x, y, "cityblock", w=[2, 1, 1]) == 10).all()


@pytest.mark.skipif(np.finfo(np.longdouble).nmant < 63, reason="mixed columns are held as long doubles")
def test_long_integers_beside_floats():
    frame = pd.DataFrame({"time": [2**60, 2**60 + 3], "size": [0.5, 4.5]})
    assert nf.pdist(frame) == 5
    assert nf.cdist([[2**60 + 1]], [[2.0**60]], "hamming") == 1


def test_nan_is_not_swallowed():
    with pytest.raises(ValueError, match="row 0 of X"):
        nf.nearest([[np.nan, 100]], [[0, 0], [0, 100]])


def test_counts_are_true_under_a_boolean_metric():
    assert nf.paired([3, 0, 1], [2, 1, 0], "jaccard") == 2 / 3
    assert nf.paired([-0.0, 1e-320], [0, 256], "jaccard") == 0
    assert nf.paired([0, 0], [0, 0], "jaccard") == 0


def test_ties_go_to_the_lowest_index():
    assert nf.nearest_two(column(0), column(1, -1, 1, -1, 1, -1)) == (0, 1, 1, 1)
    assert nf.nearest_two(column(0), np.tile(column(1, -1), (200_000, 1))) == (0, 1, 1, 1)


@each_dtype
@pytest.mark.parametrize("centers", [50, 400])
def test_ties_made_by_the_root(dtype, centers):
    rng = np.random.default_rng(0)
    X, C = (rng.uniform(size=(count, 4)).round(1).astype(dtype) for count in (20_000, centers))
    order = nf.cdist(X, C, dtype=dtype).argsort(axis=1, kind="stable")
    assert (order[:, 0] != nf.cdist(X, C, "sqeuclidean", dtype=dtype).argmin(axis=1)).any()
    found = nf.nearest_two(X, C)
    assert_array_equal([found.index, found.second_index], order[:, :2].T)
    assert_array_equal(nf.nearest(X, C).index, order[:, 0])


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cityblock"])
@pytest.mark.parametrize("columns", [20_000, 300_000])
def test_long_float32_sums(metric, columns):
    x, y = np.zeros(columns, np.float32), np.full(columns, 0.1, np.float32)
    assert_allclose(every_route(x, y, metric), oracle.cdist([x], [y], metric).item(), rtol=1e-5)


def test_weights_near_zero():
    assert_allclose(nf.membership(column(1e-17), column(0, 4e-17)), [[0.9, 0.1]], rtol=1e-15)


def test_weights_out_of_range():
    for profile, q in (([1e-200, 1, 2], 2), ([10, 20], 400)):
        weights = nf.membership(profile, metric="precomputed", q=q)
        assert np.isfinite(weights).all()
        assert weights.sum() == weights[0] == 1
    ratio = 10**-0.4  # (1e-200 / 1e200) ** 0.001, although the quotient underflows
    assert_allclose(
        nf.membership([1e-200, 1e200], metric="precomputed", q=0.001), np.array([1, ratio]) / (1 + ratio), rtol=1e-14
    )


@pytest.mark.parametrize("count", [46_342, 65_537, 4_000_000_000])
def test_condensed_index_is_64_bit(count):
    for row in (0, 1, count // 2, count - 2, count - 1):
        start = pairs_before(row, count)
        assert start == Fraction(count * (count - 1), 2) - Fraction((count - row) * (count - row - 1), 2)
        assert first_row_from(start, count) == row


def test_undefined_pairs_rank_last_and_weigh_nothing():
    X, C = [[1, 0]], [[0, 0], [0, 1], [-1, 0]]
    assert_array_equal(nf.cdist(X, C, "cosine"), [[np.nan, 1, 2]])
    assert nf.nearest_two(X, C, "cosine") == (1, 1, 2, 2)
    assert_allclose(nf.membership(X, C, "cosine"), [[0, 0.8, 0.2]], rtol=1e-15)
    assert np.isnan(nf.paired([0.1, 0.1, 0.1], [1, 2, 3], "correlation"))


def test_too_few_defined_pairs():
    with pytest.raises(ValueError, match=r"row 0 of X .* two centres: cosine .* zeros"):
        nf.nearest_two([[1, 0]], [[0, 0], [0, 1]], "cosine")
    for function in (nf.nearest, nf.membership):
        with pytest.raises(ValueError, match=r"row 1 of X .* constant row"):
            function([[1, 2, 3], [0.1, 0.1, 0.1]], [[1, 0, 2]], "correlation")


@pytest.mark.parametrize(("dtype", "s"), RANGES)
def test_range_of_the_other_metrics(dtype, s):
    x, origin = np.array([3 * s, 4 * s], dtype), np.zeros(2, dtype)
    for p in (3, 1.7, 300):
        assert_allclose(
            every_route(x, origin, "minkowski", p=p), (0.75**p + 1) ** (1 / p) * 4 * s, rtol=tolerance(dtype)
        )
    assert_allclose(every_route(x, origin, "seuclidean", V=[4, 4]), 2.5 * s, rtol=tolerance(dtype))
    assert_allclose(
        every_route([*x, dtype(np.nan)], [*origin, dtype(1)], "nan_euclidean"), 1.5**0.5 * 5 * s, rtol=tolerance(dtype)
    )
    assert_allclose(every_route(x, x[::-1], "canberra"), 2 / 7, rtol=tolerance(dtype))
    assert_allclose(
        every_route(x, x[::-1], "jensenshannon"), oracle.cdist([[3, 4]], [[4, 3]], "jensenshannon").item(), rtol=1e-5
    )
    if s > 1e-308:
        assert_allclose(nf.pdist([x, origin], "seuclidean", dtype=dtype), 2, rtol=tolerance(dtype))
    else:
        with pytest.raises(ValueError, match="V is beyond the range"):
            nf.pdist([x, origin], "seuclidean")


@each_dtype
@pytest.mark.parametrize("p", [0.3, 0.5, 1, 1.5, 2, 2.5, 3, 8, 9, 41.5, np.inf])
def test_minkowski_of_any_power(dtype, p):
    rng = np.random.default_rng(0)
    X, Y = ((rng.normal(size=(20, 9)) * 10.0 ** rng.integers(-8, 8, size=(20, 1))).astype(dtype) for _ in range(2))
    for w in (None, np.arange(9.0)):
        expected = oracle.cdist(X, Y, "chebyshev", w) if p == np.inf else oracle.cdist(X, Y, "minkowski", w, p=p)
        assert_allclose(nf.cdist(X, Y, "minkowski", p=p, w=w, dtype=dtype), expected, rtol=tolerance(dtype))


def test_no_root_of_a_rounding_error():
    assert (every_route([1, 5, 7], [0.1, 0.5, 0.7], "jensenshannon") < 1e-15).all()
    assert nf.paired([1, 0], [0, 1], "jensenshannon", base=2) == pytest.approx(1, rel=1e-15)
    assert np.isnan(nf.cdist([[0, 0], [2, -1]], [[1, 1]], "jensenshannon")).all()


def test_chebyshev_keeps_nan():
    assert np.isnan(
        [nf.paired([np.nan, 1], [0, 0], "chebyshev"), nf.cdist([[np.nan, 1]], [[0, 0]], "chebyshev").item()]
    ).all()


def test_dice_of_counts():
    assert (every_route([3, 0, 1], [2, 1, 0], "dice") == 0.5).all()


@pytest.mark.parametrize("metric", ["dice", "sokalsneath", "braycurtis", "canberra", "yule"])
def test_two_rows_of_zeros(metric):
    assert not every_route([0, 0], [0, 0], metric).any()


def test_haversine_between_close_and_opposite_places():
    assert_allclose(every_route([0.9, 2], [0.9 + 2**-40, 2], "haversine"), 2**-40, rtol=1e-14)
    assert_allclose(every_route([0, np.pi - 1e-3], [0, 1e-3 - np.pi], "haversine"), 2e-3, rtol=1e-12)
    assert_allclose(every_route(np.float32([np.pi / 2, 0]), np.float32([-np.pi / 2, 1]), "haversine"), np.pi, rtol=1e-3)


def test_estimates_leave_out_incomplete_rows_and_constant_columns():
    X = np.random.default_rng(0).normal(size=(9, 2))
    for metric in ("seuclidean", "mahalanobis"):
        distances = nf.pdist(np.vstack([[np.nan, 1], X]), metric)
        assert np.isnan(distances[:9]).all()
        assert_allclose(distances[9:], nf.pdist(X, metric), rtol=1e-14)
    assert_allclose(nf.pdist(np.c_[X, np.full(9, 0.1)], "seuclidean"), nf.pdist(X, "seuclidean"), rtol=1e-14)


@pytest.mark.skipif(np.finfo(np.longdouble).nmant < 63, reason="these subtract in long doubles")
def test_estimates_and_lists_keep_long_integers():
    times = column(0, 10, 50) + 17 * 10**17
    assert_allclose(nf.pdist(times, "seuclidean"), nf.pdist(times - times[0], "seuclidean"), rtol=1e-14)
    assert_allclose(nf.pdist(times, "gower"), [0.2, 1, 0.8], rtol=1e-14)
    assert_allclose(nf.pdist(times.astype("M8[ns]"), "gower"), [0.2, 1, 0.8], atol=0.01)
    assert nf.pdist([[2**53 + 1, 0.5], [2**53, 0.5]]) == 1
    assert nf.pdist([[2**63 + 1, 1], [2**63, 1]], "hamming") == 0.5


def test_haversine_near_the_antipode_and_around_the_globe():
    assert_allclose(every_route([0, 0], [0, np.pi - 1e-8], "haversine"), np.pi - 1e-8, rtol=1e-15)
    places = (np.random.default_rng(0).uniform(-1, 1, (4000, 2)) * [1e-3, 2 * np.pi]).astype(np.float32)
    expected = nf.cdist(places, places, "haversine", dtype=np.float32).argsort(axis=1, kind="stable")[:, :2]
    assert_array_equal(nf.kneighbors(places, places, "haversine", k=2).index, expected)


def test_degrees_near_the_equator_show_in_the_longitude():
    singapore = np.array([(1.29, 103.85), (1.35, 103.99)])
    compiled = numba.njit(lambda u, v: jit.haversine(u, v))
    for call in (lambda: nf.pdist(singapore, "haversine"), lambda: compiled(*singapore)):
        with pytest.raises(ValueError, match="radians"):
            call()
