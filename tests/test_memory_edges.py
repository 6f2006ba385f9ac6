"""Arrays that touch an unreadable page: a kernel that strays past either end kills the process."""

import ctypes
import mmap
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from samples import each_dtype, problem, ragged_shapes

import nearfield as nf

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses mprotect")


def guarded(array, at_end, order="C"):
    inner = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, inner + 2 * mmap.PAGESIZE), np.uint8)
    for page in (0, mmap.PAGESIZE + inner):
        assert (
            ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + page), ctypes.c_size_t(mmap.PAGESIZE), 0)
            == 0
        )
    start = mmap.PAGESIZE + (inner - array.nbytes if at_end else 0)
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape, order=order)
    copy[...] = array
    return copy


@each_dtype
@pytest.mark.parametrize("metric", ["euclidean", "correlation", "hamming", "jaccard", "mahalanobis"])
@pytest.mark.parametrize(("at_end", "order"), [(True, "C"), (True, "F"), (False, "C")])
def test_no_kernel_strays(metric, dtype, at_end, order):
    for seed, shape in enumerate(ragged_shapes(1, 25)):
        X, Y, params = problem(
            metric, seed, *shape[:2], min(shape[2], 65) if metric == "mahalanobis" else shape[2], dtype
        )
        X[-1] = Y[-1]  # a zero distance takes the rescue path
        A, B = guarded(X, at_end, order), guarded(Y, at_end, order)
        matrix, condensed = (nf.cdist(X, Y, dtype=dtype, **params), nf.pdist(Y, dtype=dtype, **params))
        assert_array_equal(nf.cdist(A, B, out=guarded(0 * matrix, at_end), **params), matrix)
        assert_array_equal(nf.pdist(B, out=guarded(0 * condensed, at_end), **params), condensed)
        assert not nf.paired(A, A, **params).any()
        for function in (nf.nearest_two, nf.membership):
            expected = function(X, Y, **params)
            assert_array_equal(function(A, B, **params), expected)
            assert_array_equal(function(guarded(matrix, at_end, order), metric="precomputed"), expected)


@each_dtype
@pytest.mark.parametrize("at_end", [True, False])
@pytest.mark.parametrize("columns", [1, 2, 3, 4, 17, 63])
def test_the_screen_never_strays(columns, at_end, dtype, bits, request):
    X, Y = (np.random.default_rng(rows).normal(size=(rows, columns)).astype(dtype) for rows in (48, 263))
    A, B, expected = guarded(X, at_end), guarded(Y, at_end), nf.nearest_two(X, Y)
    assert_array_equal(nf.nearest_two(A, B), expected)
    log = request.getfixturevalue("forced")
    assert_array_equal(nf.nearest_two(A, B), expected)
    assert sum(done for done, _ in log) == len(X)
