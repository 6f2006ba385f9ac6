"""Bad arguments get a ValueError or TypeError that names them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import nearfield as nf

X, C = np.arange(12.0).reshape(4, 3), np.eye(3)
SQUARE = np.ones((3, 3))
READ_ONLY = np.empty((4, 3))
READ_ONLY.flags.writeable = False

CASES = [
    (lambda: nf.cdist(X, C[:, :2]), ValueError, "XA and XB .* 3 and 2"),
    (lambda: nf.nearest(X[0], C), ValueError, "X must be 2-dimensional.*reshape"),
    (lambda: nf.pdist(X[None]), ValueError, r"shape \(1, 4, 3\)"),
    (lambda: nf.cdist(X, None), ValueError, "XB .* is a NoneType"),
    (lambda: nf.cdist([[1, 2], [3]], C), ValueError, "rows of XA .* same length"),
    (lambda: nf.cdist(X * 1j, C), TypeError, "XA .* complex"),
    (lambda: nf.cdist(X * 1j, C, "hamming"), TypeError, "XA .* complex"),
    (lambda: nf.pdist([["a"], ["b"]]), TypeError, "X must hold real numbers, but holds 'a'"),
    (lambda: nf.pdist(np.zeros((2, 1), "M8[s]")), TypeError, "dates"),
    (lambda: nf.pdist(pd.DataFrame({"a": [1, 2], "name": ["x", "y"]})), TypeError, "column 'name' of X"),
    (lambda: nf.pdist(pl.DataFrame({"a": [1, 2], "name": ["x", "y"]})), TypeError, "column 'name' of X"),
    (lambda: nf.pdist(pl.DataFrame({"a": [1, 2]}).lazy()), TypeError, "collect"),
    (lambda: nf.pdist([{1}, {2}]), TypeError, "sets.*jaccard"),
    (lambda: nf.pdist(["ab", "cd"]), TypeError, "strings.*hamming"),
    (lambda: nf.cdist([{1}], X, "jaccard"), TypeError, "both hold sets"),
    (lambda: nf.cdist(["abc"], X, "hamming"), TypeError, "same kind"),
    (lambda: nf.cdist(X, C, "euclidian"), ValueError, "Did you mean 'euclidean'"),
    (lambda: nf.cdist(X, C, "zzzzzz"), ValueError, "Choose from .*cosine"),
    (lambda: nf.cdist(X, C, 2), TypeError, "metric must be"),
    (lambda: nf.nearest(X, C, ["cosine"]), TypeError, "metric must be"),
    (lambda: nf.cdist(X, C, nf.Mahalanobis), TypeError, "metric must be"),
    (lambda: nf.cdist(X, C, "precomputed"), ValueError, "precomputed"),
    (lambda: nf.cdist(X, C, p=3), TypeError, "'euclidean' takes only w; got p"),
    (lambda: nf.cdist(X, C, nf.Mahalanobis(C), VI=C), TypeError, "no parameters; got VI"),
    (lambda: nf.cdist(X, C, w=[1, 1]), ValueError, r"w must have shape \(3,\)"),
    (lambda: nf.cdist(X, C, w=[1, 1, -1]), ValueError, "non-negative"),
    (lambda: nf.cdist(X, C, w=[1, 1, np.nan]), ValueError, "w must be finite"),
    (lambda: nf.cdist(X, C, w="abc"), TypeError, "w must hold real numbers"),
    (lambda: nf.cdist(X, C, dtype=int), ValueError, "dtype must be float64 or float32"),
    (lambda: nf.cdist(X, C, dtype="wide"), TypeError, "dtype must be"),
    (lambda: nf.cdist(X, C, out=[]), TypeError, "out must be a NumPy array"),
    (lambda: nf.cdist(X, C, out=np.empty((3, 4))), ValueError, r"out must have shape \(4, 3\)"),
    (lambda: nf.cdist(X, C, out=np.empty((3, 4)).T), ValueError, "C-contiguous"),
    (lambda: nf.cdist(X, C, out=READ_ONLY), ValueError, "writable"),
    (lambda: nf.cdist(X, C, out=np.empty((4, 3), int)), ValueError, "out must be float64 or float32"),
    (lambda: nf.cdist(X, C, out=np.empty((4, 3)), dtype="f4"), ValueError, "out is float64, but dtype"),
    (lambda: nf.cdist(C, SQUARE, out=SQUARE), ValueError, "overlaps"),
    (lambda: nf.paired(X, C), ValueError, "same number of rows"),
    (lambda: nf.paired(X[0], C), ValueError, "two tables or two single records"),
    (lambda: nf.similarity(X, measure="cosin"), ValueError, "Did you mean 'cosine'"),
    (lambda: nf.similarity(X, "cosine"), ValueError, "XB"),
    (lambda: nf.nearest(X), TypeError, "centers is required"),
    (lambda: nf.nearest(X, C, "precomputed"), ValueError, "leave centers out"),
    (lambda: nf.nearest(X, metric="precomputed", w=[1]), TypeError, "no parameters"),
    (lambda: nf.nearest(X, C[:0]), ValueError, "at least 1 centre"),
    (lambda: nf.membership(X, C[:0]), ValueError, "at least 1 centre"),
    (lambda: nf.nearest_two(X, C[:1]), ValueError, "at least 2 centres"),
    (lambda: nf.nearest_two([1], metric="precomputed"), ValueError, "at least 2 centres"),
    (lambda: nf.membership(X, C, q=0), ValueError, "q must be"),
    (lambda: nf.membership(X, C, q=np.nan), ValueError, "q must be"),
    (lambda: nf.membership(X, C, q=np.inf), ValueError, "q must be finite"),
    (lambda: nf.membership(X, C, q="2"), TypeError, "q must be"),
    (lambda: nf.membership(X, C, on_zero="share"), ValueError, "on_zero must be"),
    (lambda: nf.Mahalanobis.fit(X, shrinkage=2), ValueError, "shrinkage"),
    (lambda: nf.Mahalanobis.fit(X, sample_weight=[1, 1]), ValueError, "sample_weight"),
    (lambda: nf.Mahalanobis.fit(X, sample_weight=[1, 1, -1, 1]), ValueError, "negative.*row 2"),
    (lambda: nf.Mahalanobis.fit([[1], [np.nan], [2]]), ValueError, "row 1 of X"),
    (lambda: nf.cdist(X, C, "minkowski", p=0), ValueError, "p must be greater than 0"),
    (lambda: nf.cdist(X, C, "seuclidean", V=[1, 0, 1]), ValueError, "V must be positive.*column 1"),
    (lambda: nf.nearest(X, C, "seuclidean"), ValueError, "V must be given"),
    (lambda: nf.cdist(X, C, "haversine"), ValueError, "2 columns"),
    (lambda: nf.cdist([[0, 0]], [[51.5, 0]], "haversine"), ValueError, "radians"),
    (lambda: nf.pdist([{1}, {2}], "yule"), TypeError, "sets"),
    (lambda: nf.kneighbors(X, k=4), ValueError, "k is 4, but there are only 3"),
    (lambda: nf.kneighbors(X, C, k=4), ValueError, "k is 4, but there are only 3 other"),
    (lambda: nf.kneighbors(X, k=0), ValueError, "k must be at least 1"),
    (lambda: nf.kneighbors(X, k=2.0), TypeError, "k must be a whole number"),
    (lambda: nf.kneighbors(SQUARE, metric="precomputed", k=1), ValueError, "diagonal"),
    (lambda: nf.radius_neighbors(X, radius=-1), ValueError, "radius must be 0 or more"),
    (lambda: nf.radius_neighbors(X, radius=np.nan), ValueError, "radius must be 0"),
    (lambda: nf.silhouette_score(X, [0, 1]), ValueError, "one label for each"),
    (lambda: nf.silhouette_score(X, [0, 0, -1, -1]), ValueError, "at least 2 clusters"),
    (lambda: nf.silhouette_score(X, [0, 0, None, 1]), ValueError, "labels is missing in row 2"),
    (lambda: nf.silhouette_score(X, [0, 0, 1, 1], "precomputed"), ValueError, "square"),
    (lambda: nf.elementwise_metric(abs, combine="product"), ValueError, "combine must be"),
    (lambda: nf.pdist([{1}, {2}], "jaccard", w=[1, 2]), TypeError, "sets have none"),
    (lambda: nf.pdist(pl.DataFrame({"a": [{"b": 1}] * 2})), TypeError, "column 'a' of X must hold one number"),
    (lambda: nf.pdist([[1e308], [-1e308]], "gower"), ValueError, "column 0 spans more"),
    (lambda: nf.pdist([[1e308], [-1e308]], "seuclidean"), ValueError, "column 0 spans more than"),
    (lambda: nf.silhouette_score(X, [0, 0, 1, 1], noise=[0]), TypeError, "noise must be one label"),
    (lambda: nf.silhouette_score(X, np.ma.masked_equal([0, 0, 1, 9], 9)), ValueError, "missing in row 3"),
    (lambda: nf.kneighbors([[1, 1e9], [1e9, 1]], metric="precomputed", k=1), ValueError, "on its diagonal"),
    (lambda: nf.cdist(np.ones((10**6, 1)), np.ones((10**6, 1))), MemoryError, "8,000.0 GB.*kneighbors"),
    (lambda: nf.set_options(progress="yes"), TypeError, "progress"),
    (lambda: nf.set_options(threads=0), ValueError, "threads"),
    (lambda: nf.set_options(threads=1.5), TypeError, "threads"),
]


@pytest.mark.parametrize(("call", "error", "words"), CASES, ids=[case[2] for case in CASES])
def test_refusal(call, error, words):
    for function in (nf.cdist, nf.nearest, nf.membership):  # so that the arrays are of a known kind
        function(X, C)
    with pytest.raises(error, match=words):
        call()
    assert (X.ravel() == np.arange(12)).all()
    assert (SQUARE == 1).all()
