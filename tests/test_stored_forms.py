"""Inner products, packed bits and float16, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import each_dtype, tolerance
from scipy import sparse
from scipy.spatial import distance
from test_screen import DISTORTIONS, assert_as_the_matrix, did_all

import nearfield as nf
from nearfield import cluster
from nearfield.features import CentroidFeatures

rng = np.random.default_rng(0)


@each_dtype
@pytest.mark.parametrize("columns", [1, 7, 300])
def test_negative_dot(dtype, columns):
    X, Y = (rng.normal(size=(count, columns)).astype(dtype) for count in (9, 300))
    X[0], wide = 0, X.astype(np.longdouble)
    wide[0] = 0
    for form in (np.asarray, sparse.csr_array):
        error = nf.cdist(form(X), form(Y), "negative_dot", dtype=dtype) + wide @ Y.T
        assert (np.abs(error) <= tolerance(dtype) * (np.abs(wide) @ np.abs(Y.T))).all()
    assert_as_the_matrix(X, Y, "negative_dot")
    assert not np.signbit(nf.paired(X[0], Y[0], "negative_dot"))


@pytest.mark.parametrize("distort", DISTORTIONS.values(), ids=DISTORTIONS)
@pytest.mark.parametrize(("columns", "dtype"), [(3, "f8"), (37, "f4"), (530, "f4")])
def test_the_screen_of_inner_products_skips_no_winner(distort, columns, dtype, forced):
    cells = distort(rng, rng.normal(size=(150 + 601, columns))).astype(dtype)
    assert_as_the_matrix(cells[:150], cells[150:], "negative_dot")
    assert did_all(forced)


NEED_NON_NEGATIVE = {
    "membership": lambda X, metric: nf.membership(X, X, metric),
    "silhouette": lambda X, metric: nf.silhouette_score(X, [0, 1, 1], metric),
    "linkage": lambda X, metric: cluster.linkage(X, "average", metric),
    "KMedoids": lambda X, metric: cluster.KMedoids(2, metric=metric).fit(X),
    "DBSCAN": lambda X, metric: cluster.DBSCAN(metric=metric).fit(X),
    "features": lambda X, metric: CentroidFeatures(centers=X, metric=metric, features="membership").fit_transform(X),
}


@pytest.mark.parametrize("call", NEED_NON_NEGATIVE.values(), ids=NEED_NON_NEGATIVE)
def test_what_needs_non_negative_distances_refuses_it_by_name(call):
    nf.nearest(np.eye(3), np.eye(3), "negative_dot")
    with pytest.raises(ValueError, match=r"never negative.*'negative_dot'"):
        call(np.eye(3), "negative_dot")


@pytest.mark.parametrize("bits", [5, 64, 200, 256, 9000])
@pytest.mark.parametrize("metric", ["hamming", "jaccard"])
def test_packed_bits(metric, bits):
    A, B = (rng.uniform(size=(count, bits)) < rng.uniform(size=(count, 1)) for count in (20, 400))
    A[0] = B[0] = False
    A[1] = True  # as a float, every such word is NaN
    X, Y, name = np.packbits(A, axis=1), np.packbits(B, axis=1), f"bit_{metric}"
    expected = distance.cdist(A, B, metric) * (bits if metric == "hamming" else 1)
    assert_allclose(matrix := nf.cdist(X, Y, name), expected, rtol=1e-15)
    assert_allclose(nf.cdist(X, Y, name, dtype="f4"), expected, rtol=1e-7)
    assert_array_equal(nf.paired(X, Y[:20], name), matrix.diagonal())
    assert_array_equal(nf.pdist(X, name), distance.squareform(nf.cdist(X, X, name)))
    order, index = matrix.argsort(axis=1, kind="stable")[:, :5], nf.Index(np.asfortranarray(Y), name)
    for records in (X, X.tolist(), np.asfortranarray(X), X.astype(np.uint32)):
        assert_array_equal(nf.kneighbors(records, Y, name, k=5).index, order)
        assert_array_equal(index.kneighbors(records[3], k=5).index, order[3])
    if not bits % 64:
        assert_array_equal(nf.cdist(X.view(np.uint64), Y.view(np.uint64), name), matrix)
    assert len(set(cluster.KMedoids(3, metric=name, random_state=0).fit(Y).predict(Y))) == 3


def test_what_is_not_packed_bits_is_refused():
    with pytest.raises(TypeError, match="packbits"):
        nf.pdist(np.eye(2), "bit_hamming")
    for stray in (-1, 256):
        with pytest.raises(ValueError, match="must fit uint8"):
            nf.cdist([[stray]], np.uint8([[0]]), "bit_jaccard")


def test_float16_counts_as_float32():
    X = rng.normal(size=(40, 3)).astype(np.float16)
    for result in (
        lambda X: nf.kneighbors(X, k=2).distance,
        lambda X: nf.paired(X, X[::-1], "cosine"),
        lambda X: nf.membership(X, X[:3].astype(np.float32)),
        lambda X: cluster.KMeans(2, random_state=0).fit_transform(X),
        lambda X: CentroidFeatures(2, random_state=0).fit_transform(X),
    ):
        assert_array_equal(result(X), result(X.astype(np.float32)), strict=True)
