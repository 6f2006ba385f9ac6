"""Elementwise metrics, and compiled and plain functions of two rows."""

import functools
import math
import pickle
import threading

import numba
import numpy as np
import oracle
import pandas as pd
import pytest
from numba.core import event
from numpy.testing import assert_allclose, assert_array_equal
from samples import each_dtype, tolerance
from scipy import sparse, special
from scipy.spatial import KDTree, distance
from test_neighbors import assert_searches_match

import nearfield as nf
from nearfield.cluster import KMedoids

rng = np.random.default_rng(0)
X, Y = rng.uniform(0.1, 3, size=(41, 7)), rng.uniform(0.1, 3, size=(35, 7))


def huber(x, y):
    size = abs(x - y)
    if size <= 1:
        return size**2 / 2
    return size - 0.5


TERMS = {
    "branch": (huber, "sum", None),
    "min and max": (lambda x, y: 1 - min(x, y) / max(x, y), "mean", None),
    "math": (lambda x, y: (math.sqrt(x) - math.sqrt(y)) ** 2 / 2, "sum", math.sqrt),
    "logs": (lambda x, y: x * np.log(x / y) - x + y + np.log1p(x) + np.log10(y + 1), "sum", lambda t: t**0.5),
    "exp": (lambda x, y: 2 - np.exp(-((x - y) ** 2)) + 2**-x, "max", np.log2),
    "powers": (lambda x, y: abs(x - y) ** 1.3 + x**y + (x - y) ** 3 / 99 + y**-2, "min", lambda t: t ** (1 / 3)),
    "angles": (lambda x, y: 3 - np.cos(9 * (x - y)) + np.sin(x - 5 * y) + (x - y) % 2, "sum", None),
    "largest": (lambda x, y: abs(x - y), "max", None),
    "comparisons": (
        lambda x, y: (x > y) + np.where((x < 1) & ~(y < 1), 2, 0) - (x == y) * np.float64(0.5) + 1,
        "sum",
        None,
    ),
    "chained": (lambda x, y: 1 if 1 < x < y or not y > 0.5 else np.clip(x - y, 0.25, 0.5), "sum", None),
}


@each_dtype
@pytest.mark.parametrize(("term", "combine", "finish"), TERMS.values(), ids=TERMS)
def test_arithmetic_means_what_it_does_in_python(term, combine, finish, dtype):
    A, B = X.astype(dtype), Y.astype(dtype)

    def plain(u, v):
        total = getattr(np, combine)([term(x, y) for x, y in zip(u, v, strict=True)])
        return finish(total) if finish else total

    metric = nf.elementwise_metric(term, combine=combine, finish=finish)
    matrix = nf.cdist(A, B, metric, dtype=dtype)
    assert_allclose(matrix, distance.cdist(A.astype(float), B.astype(float), plain), rtol=tolerance(dtype))
    assert_array_equal(nf.nearest(A, B, metric).distance, matrix.min(axis=1))
    A[3, 2] = np.nan
    assert np.isnan(nf.cdist(A, B, metric, dtype=dtype)).all(axis=1).tolist() == [row == 3 for row in range(41)]
    A[3, 2] = np.inf
    with pytest.raises(ValueError, match="row 3 of X has an infinite"):
        nf.nearest(A, B, metric)


def shortfall(u, v, rate=1.0):
    return rate * np.maximum(v - u, 0).sum() + 0.25 * np.abs(u - v).sum()


ASYMMETRIC = {
    "elementwise": nf.elementwise_metric(lambda x, y: max(y - x, 0) + 0.25 * abs(x - y)),
    "compiled": numba.njit(shortfall),
    "python": shortfall,
}


@pytest.mark.parametrize("metric", ASYMMETRIC.values(), ids=ASYMMETRIC)
def test_an_asymmetric_metric_in_every_function(metric):
    matrix, square = nf.cdist(X, Y, metric), nf.cdist(X, X, metric)
    assert_allclose(matrix, distance.cdist(X, Y, shortfall), rtol=1e-14)
    assert_array_equal(nf.cdist(X, Y[:1], metric), matrix[:, :1])
    assert_array_equal(nf.cdist(sparse.csr_array(X), Y, metric), matrix)
    assert_array_equal(nf.pdist(X, metric), square[np.triu_indices(41, 1)])
    assert_array_equal(nf.paired(X[:35], Y, metric), np.diag(matrix))
    assert_array_equal(nf.nearest_two(X, Y, metric).second_index, matrix.argsort(axis=1)[:, 1])
    assert_allclose(nf.membership(X, Y, metric), oracle.membership(matrix, 2), rtol=1e-14)
    assert_searches_match(X, Y, matrix, (5,), metric=metric)
    assert_searches_match(X, None, square, (5,), metric=metric)
    labels = np.arange(41) % 3
    assert_allclose(nf.silhouette_samples(X, labels, metric), oracle.silhouettes(square, labels), atol=1e-14)
    assert not nf.check_metric(metric, X).symmetric
    with pytest.raises(ValueError, match="row 0 of X has a missing"):
        nf.nearest(X * np.nan, Y, metric)


def test_a_line_of_arithmetic_gives_the_bits_of_the_built_in():
    metric, w = nf.elementwise_metric(lambda x, y: (x - y) ** 2, finish=np.sqrt), np.arange(7)
    assert_array_equal(nf.cdist(X, Y, metric), nf.cdist(X, Y))
    assert_allclose(nf.cdist(X, Y, metric, w=w), nf.cdist(X, Y, w=w), rtol=1e-15)
    square = nf.cdist(X, X, nf.elementwise_metric(lambda x, y: x * x + y * y - 2 * (x * y)))
    assert_array_equal(square, square.T)


def test_metrics_that_differ_only_in_a_variable_stay_apart():
    metrics = []
    for factor in (2, 3):
        metrics.append(nf.elementwise_metric(lambda x, y: factor * abs(x - y)))  # noqa: B023
    assert [nf.paired([0], [1], pickle.loads(pickle.dumps(metric))) for metric in metrics] == [2, 3]


def test_negative_distances_rank_but_cannot_be_weighed():
    metric = nf.elementwise_metric(lambda x, y: -x * y)
    assert_array_equal(nf.nearest(X, Y, metric).index, (X @ Y.T).argmax(axis=1))
    with pytest.raises(ValueError, match="row 0 of X has a negative distance"):
        nf.membership(X, Y, metric)


@pytest.mark.parametrize(
    ("term", "words"),
    [
        (lambda x, y: np.arctan(x - y), "np.arctan is not supported"),
        (lambda x, y: math.erf(x - y), "plain number"),
        (lambda x, y: (x - y).sum(), "sum"),
        (lambda x, y: x * np.ones(3), "single numbers"),
        (lambda x: x, "plain arithmetic on 2 numbers"),
        (lambda x, y: None, "single numbers"),
        (lambda x, y: np.emath.sqrt(x - y), "not np.sqrt"),
        (lambda x, y: special.log1p(x - y), "not np.log1p"),
        (lambda x, y: np.subtract.reduce(x), "subtract.reduce"),
        (lambda x, y: np.where(x > y), "takes 3 numbers"),
        (lambda x, y: pow(x, y, 5), "takes 2 numbers"),
        (lambda x, y: math.floor(x) & math.floor(y), "comparisons, not numbers"),
        (lambda x, y: (x > y) ^ 2, "comparisons, not numbers"),
        (lambda x, y: ~math.ceil(x), "comparisons, not numbers"),
    ],
)
def test_what_cannot_be_traced_is_refused_at_once(term, words):
    with pytest.raises(TypeError, match=words):
        nf.elementwise_metric(term)


@pytest.mark.parametrize("function", [shortfall, ASYMMETRIC["compiled"]])
def test_functions_take_parameters_and_unwrapped_integers(function):
    assert nf.paired(np.uint8([10, 200]), np.uint8([13, 196]), function, rate=2.0) == 7.75


def test_a_compiled_function_with_a_signature():
    function = numba.njit("float64(float64[::1], float64[::1])")(lambda u, v: np.abs(u - v).max())
    assert_array_equal(
        nf.cdist(np.asfortranarray(X, np.float32), [[1] * 7], function), nf.cdist(np.float32(X), [[1] * 7], "chebyshev")
    )


def test_a_python_function_stays_on_the_calling_thread_and_cannot_change_the_input():
    seen, before = set(), X.copy()

    def meddling(u, v):
        seen.add(threading.get_ident())
        u[0] = v[0] = 0
        return 1

    nf.cdist(X, Y, meddling), nf.pdist(X, meddling), nf.nearest(X, Y, meddling)
    assert seen == {threading.get_ident()}
    assert_array_equal(X, before)


def test_a_python_function_gets_strings_sets_and_mixed_rows():
    assert nf.pdist(["a", "abc", "xyz"], lambda u, v: abs(len(u) - len(v))).tolist() == [2, 2, 0]
    assert nf.nearest([{1, 2}], [{3}, {2}], lambda u, v: len(u ^ v) - len(u & v)).index == 1
    frame = pd.DataFrame({"name": ["x", "y"], "age": [30, 34]})
    assert nf.pdist(frame, lambda u, v: (u[0] != v[0]) + abs(u[1] - v[1])) == 5


def test_faults_in_a_function():
    with pytest.raises(ZeroDivisionError):
        nf.cdist(X, Y, lambda u, v: 1 / 0)
    with pytest.raises(TypeError, match="one real number"):
        nf.cdist(X, Y, lambda u, v: u - v)
    with pytest.raises(TypeError, match="does not compile"):
        nf.cdist(X, Y, numba.njit(lambda u, v: u - v))


def test_scipys_own_functions_are_their_metrics():
    assert_array_equal(nf.cdist(X, Y, distance.minkowski, p=3), nf.cdist(X, Y, "minkowski", p=3))
    assert_allclose(nf.cdist(X, Y, distance.correlation, centered=False), nf.cdist(X, Y, "cosine"), atol=1e-14)


def test_a_wrapper_of_scipys_function_is_not_taken_for_it():
    doubled = functools.wraps(distance.euclidean)(lambda u, v: 2 * distance.euclidean(u, v))
    assert nf.cdist([[0, 0]], [[3, 4]], doubled) == 10


def through_a_helper(size):
    return math.sqrt(size)


@each_dtype
@pytest.mark.parametrize(
    ("term", "x", "y"),
    [
        (lambda x, y: np.clip(x - y, a_max=2, a_min=0) + np.clip(y - x, 0, None), 6, 5),
        (lambda x, y: x % y, 1, 0.1),
        (lambda x, y: x % y + -x % y, 1.7e9, 60),
        (lambda x, y: 2 * np.maximum(x > y, x > 0) + np.minimum(x > y, x > 0), 1, 5),
        (lambda x, y: np.sin(x - y) + np.cos(x), 1.7e18, 0),
        (lambda x, y: through_a_helper(x + y), 1, 3),
    ],
)
def test_corners_of_the_arithmetic(term, x, y, dtype):
    u, v = np.array([x], dtype), np.array([y], dtype)
    assert nf.paired(u, v, nf.elementwise_metric(term)) == pytest.approx(float(term(u[0], v[0])), rel=1e-6)


def subtracts_in_place(u, v):
    u -= v
    return np.abs(u).sum()


@pytest.mark.parametrize("function", [subtracts_in_place, numba.njit(subtracts_in_place)])
def test_each_pair_gets_fresh_signed_rows(function):
    assert nf.cdist(np.uint64([[0]]), np.uint64([[1], [1], [1]]), function).tolist() == [[1, 1, 1]]


@pytest.mark.parametrize("dtype", ["f4", "i8"])
def test_other_signatures(dtype):
    function = numba.njit(f"{dtype}({dtype}[:], {dtype}[:])")(lambda u, v: np.abs(u - v).sum())
    assert nf.cdist(np.array([[1]], dtype), np.array([[4]], dtype), function) == 3


def test_a_periodic_box_is_one_line_and_a_new_value_compiles_nothing():
    periodic = nf.elementwise_metric(
        lambda x, y, box: (x - y - box * round((x - y) / box)) ** 2, finish=np.sqrt, per_column=["box"]
    )
    cells = np.random.default_rng(0).uniform(0, 5, size=(200, 3))
    nf.kneighbors(cells, cells, metric=periodic, k=5, box=9)
    for box in ([10, 20, 5], [5, 6, 7], 5.5):
        with event.install_recorder("numba:compile") as compiles:
            found = nf.kneighbors(cells, cells, metric=pickle.loads(pickle.dumps(periodic)), k=5, box=box)
        assert not compiles.buffer
        assert_allclose(found.distance, KDTree(cells, boxsize=box).query(cells, 5)[0], atol=1e-12)
    frame = pd.DataFrame(cells, columns=list("abc"))
    model = KMedoids(2, metric=periodic, metric_params={"box": {"c": 7, "a": 5, "b": 6}}, random_state=0).fit(frame)
    assert_array_equal(model.transform(frame), nf.cdist(cells, model.cluster_centers_, periodic, box=[5, 6, 7]))
    assert periodic([1, 1], [9, 1], box=10) == periodic([1, 1], [9, 1], [10, 3]) == 2
    with pytest.raises(TypeError, match="needs the parameter 'box'"):
        nf.cdist(cells, cells, periodic)


def test_defaults_and_the_parameters_of_finish():
    norm = nf.elementwise_metric(lambda x, y, p=2: abs(x - y) ** p, finish=lambda total, p=2: total ** (1 / p))
    assert_allclose([norm([0, 0], [3, 4]), norm([0, 0], [3, 4], p=1)], [5, 7])
    looping = nf.elementwise_metric(lambda x, y, turns=2, size=abs: sum(size(x - y) for _ in range(turns)))
    assert looping([0], [3]) == 6
    with pytest.raises(TypeError, match="not listed in per_column"):
        norm([0, 0], [3, 4], p=[1, 2])
    with pytest.raises(ValueError, match="another name"):
        nf.elementwise_metric(lambda x, y, k: k * x)
