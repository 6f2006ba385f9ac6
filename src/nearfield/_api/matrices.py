"""Functions that return every distance."""

import re
import textwrap
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from nearfield._api.results import output, refuse_lazy_out, result_dtype
from nearfield._dask.chunkwise import lazy_cdist
from nearfield._inputs.frames import labels_of
from nearfield._inputs.numbers import FLOAT64
from nearfield._inputs.tables import is_dask, single_record
from nearfield._metrics.base import Metric, MetricLike, Purpose
from nearfield._metrics.binding import bind, shortcut
from nearfield._metrics.registry import METRICS, SIMILARITIES, kind_of, unknown
from nearfield._runtime.memory import allocate
from nearfield._search.matrices import fill_condensed, fill_matrix, fill_paired
from nearfield._types import Array

_MATRIX, _CONDENSED, _PAIRED = Purpose.MATRIX, Purpose.CONDENSED, Purpose.PAIRED


def cdist(
    XA: Any,
    XB: Any,
    metric: MetricLike = "euclidean",
    *,
    out: Array | None = None,
    dtype: DTypeLike | None = None,
    **params: Any,
) -> Array:
    """The distance from each record of `XA` to each record of `XB`, as SciPy's ``cdist``.

    Parameters
    ----------
    XA : array_like, data frame or sparse array of shape (n, columns)
        Records, one per row.
    XB : array_like, data frame or sparse array of shape (m, columns)
        The records to measure against.
    metric : str, metric object or callable
        {names}.
        See :doc:`/metrics`.
    out : ndarray of shape (n, m), optional
        A C-contiguous float64 or float32 array to write into.
    dtype : {float64, float32}, optional
        The type of the result; float64 unless `out` says otherwise.
    **params
        The metric's parameters, such as `w` or `VI`.

    Returns
    -------
    ndarray of shape (n, m)
        NaN for a pair with a missing cell, or for which the metric is undefined.

    Examples
    --------
    >>> import nearfield as nf
    >>> nf.cdist([[0, 0], [3, 0]], [[3, 4], [0, 0]])
    array([[5., 0.],
           [4., 3.]])
    """
    result = FLOAT64 if out is None and dtype is None else result_dtype(out, dtype)
    if out is None and (short := shortcut(XA, XB, metric, params, _MATRIX, result)) and short[2].dtype is result:
        matrix = np.empty((len(XA), len(XB)), result)
        short[2].fill(short[0], short[1], matrix)
        return matrix
    if is_dask(XA) or is_dask(XB):
        refuse_lazy_out(out)
        return lazy_cdist(cdist, XA, XB, metric, result, params)
    records, others, measure = bind((XA, XB), ("XA", "XB"), metric, params, _MATRIX, result)
    matrix = output((records.shape[0], others.shape[0]), result, out, (records, others))
    fill_matrix(records, others, measure, matrix)
    return matrix if out is None else out


cdist.__doc__ = cdist.__doc__ and re.sub(
    r"( +)\{names\}",
    lambda at: textwrap.fill(", ".join(map(repr, METRICS)), 100, initial_indent=at[1], subsequent_indent=at[1]),
    cdist.__doc__,
)


def pdist(
    X: Any, metric: MetricLike = "euclidean", *, out: Array | None = None, dtype: DTypeLike | None = None, **params: Any
) -> Array:
    """The distance between each two records of `X`, condensed as SciPy's ``pdist`` does.

    The arguments are those of `cdist`. ``scipy.spatial.distance.squareform`` makes the result square.

    Returns
    -------
    ndarray of shape (n * (n - 1) / 2,)
        The pairs (0, 1), (0, 2), ..., (1, 2), ... in that order.

    Examples
    --------
    >>> import nearfield as nf
    >>> nf.pdist([[0, 0], [3, 0], [3, 4]])
    array([3., 5., 4.])
    """
    result = FLOAT64 if out is None and dtype is None else result_dtype(out, dtype)
    if out is None and (short := shortcut(X, X, metric, params, _CONDENSED, result)) and short[2].dtype is result:
        condensed = np.empty(len(X) * (len(X) - 1) // 2, result)
        short[2].fill_condensed(short[0], 0, len(X) - 1, condensed)
        return condensed
    records, _, measure = bind((X,), ("X",), metric, params, _CONDENSED, result)
    count = records.shape[0]
    condensed = output((count * (count - 1) // 2,), result, out, (records,))
    if count > 1:
        fill_condensed(records, measure, condensed)
    return condensed if out is None else out


def paired(XA: Any, XB: Any, metric: MetricLike = "euclidean", **params: Any) -> Any:
    """The distance from each record of `XA` to the record in the same row of `XB`.

    The arguments are those of `cdist`, but `XA` and `XB` may also be two single records.

    Returns
    -------
    ndarray of shape (n,), or float
        float32 if both tables are; a float for two single records.

    Examples
    --------
    >>> import nearfield as nf
    >>> nf.paired([[0, 0], [1, 1]], [[3, 4], [1, 2]])
    array([5., 1.])
    >>> nf.paired("karolin", "kathrin", "hamming_count")
    3.0
    """
    if type(XA) is type(XB) is np.ndarray and XA.shape == XB.shape:
        one = XA.ndim == 1
        if short := shortcut(XA[None] if one else XA, XB[None] if one else XB, metric, params, _PAIRED):
            distances = np.empty(len(short[0]), short[2].dtype)
            short[2].zip(short[0], short[1], distances)
            return distances.item() if one else distances
    by_label = _are_named_cells(XA, XB, metric, params)
    as_cells = by_label or (kind_of(metric) == "mixed" and not callable(metric))
    one_a, one_b = single_record(XA, "XA", by_label, as_cells), single_record(XB, "XB", by_label, as_cells)
    if (one_a is None) != (one_b is None):
        raise ValueError("XA and XB must be two tables or two single records. For one against many, use cdist.")
    given = (XA, XB) if one_a is None else (one_a, one_b)
    records, others, measure = bind(given, ("XA", "XB"), metric, params, _PAIRED)
    if records.shape[0] != others.shape[0]:
        raise ValueError(
            f"XA and XB must have the same number of rows, but have {records.shape[0]} and {others.shape[0]}"
        )
    distances = allocate(records.shape[:1], measure.dtype)
    fill_paired(records, others, measure, distances)
    return distances if one_a is None else distances.item()


def _are_named_cells(XA: Any, XB: Any, metric: Any, params: dict[str, Any]) -> bool:
    """Whether two pandas Series are rows of frames, rather than vectors or columns whose labels mean nothing."""
    a, b = labels_of(XA), labels_of(XB)
    if getattr(metric, "column_names", None) is not None:
        return bool(a or b)
    if not (a and b and set(a) == set(b)):
        return False
    return a != b or any(map(labels_of, params.values())) or all(isinstance(label, str) for label in a)


def similarity(
    XA: Any, XB: Any = None, measure: Literal["cosine", "pearson", "correlation", "jaccard", "hamming"] = "cosine"
) -> Array:
    """How alike each record of `XA` is to each record of `XB`, with 1 for identical records.

    Parameters
    ----------
    XA : array_like, data frame or sparse array of shape (n, columns)
        Records, one per row.
    XB : array_like, data frame or sparse array of shape (m, columns), optional
        `XA` itself if left out.
    measure : {"cosine", "pearson", "jaccard", "hamming"}
        Hamming similarity is the share of cells that are equal.

    Returns
    -------
    ndarray of shape (n, m)
        float32 if both tables are. NaN where `cdist` would give NaN.

    Examples
    --------
    >>> import nearfield as nf
    >>> nf.similarity([{1, 2, 3}], [{2, 3, 4}, {9}], "jaccard")
    array([[0.5, 0. ]])
    """
    metric = _similarity(measure)
    if short := shortcut(XA, XB, metric, {}, _MATRIX):
        matrix = np.empty((len(XA), len(XB)), short[2].dtype)
        short[2].fill(short[0], short[1], matrix)
        return matrix
    given = (XA,) if XB is None else (XA, XB)
    records, others, bound = bind(given, ("XA", "XB")[: len(given)], metric, {}, _MATRIX)
    matrix = output((records.shape[0], others.shape[0]), bound.dtype)
    fill_matrix(records, others, bound, matrix)
    return matrix


def _similarity(measure: Any) -> Metric:
    if not isinstance(measure, str):
        raise TypeError(f"measure must be one of {', '.join(SIMILARITIES)}; got {measure!r}")
    name = measure.lower()
    name = "pearson" if name == "correlation" else name
    if name not in SIMILARITIES:
        raise unknown("measure", measure, SIMILARITIES)
    return SIMILARITIES[name]
