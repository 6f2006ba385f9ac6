"""The numeric metrics and the two-nearest search, for your own ``@njit`` and ``prange`` code.

They are compiled from the same definitions as the rest of nearfield, and leave ``cache=True`` working. Each
takes 1-D arrays of real numbers, computes in float32 if both rows are and else in float64, and raises
ValueError if the lengths differ. Called from Python, each is `nearfield.paired`.

Examples
--------
>>> import numba, numpy as np
>>> from nearfield import jit
>>> @numba.njit
... def path_length(points):
...     return sum([jit.euclidean(points[i], points[i + 1]) for i in range(len(points) - 1)])
>>> path_length(np.array([[0.0, 0.0], [3.0, 4.0], [3.0, 6.0]]))
7.0
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import nearfield as nf
from nearfield._engine.formula import DotProduct
from nearfield._engine.inline import all_finite, distance_of, real_of, two_nearest
from nearfield._metrics import angular, incomplete, ratios, sphere
from nearfield._metrics import minkowski as norms
from nearfield._metrics.hamming import Mismatches
from nearfield._metrics.marking import Marked
from nearfield._runtime.compiler import Native, implements

__all__ = [
    "braycurtis",
    "canberra",
    "chebyshev",
    "cityblock",
    "correlation",
    "cosine",
    "euclidean",
    "hamming",
    "haversine",
    "jensenshannon",
    "mahalanobis",
    "manhattan",
    "minkowski",
    "nan_euclidean",
    "nearest_two",
    "seuclidean",
    "sqeuclidean",
]

_NAMES: dict[Any, str] = {}
_VECTORISED: dict[Any, Any] = {}


def _metric(name: str, formula: Any, preparation: Any = None, scalar: Any = None) -> Callable[[Any, Any], float]:
    def function(u: Any, v: Any) -> float:
        return nf.paired(u, v, name)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"The ``{name}`` distance between two rows."
    _NAMES[function] = name
    if preparation is None:
        _VECTORISED[function] = formula

    @implements(function)
    def _(u: Any, v: Any) -> Any:
        distance = distance_of(formula, preparation, real_of(u, v))
        if scalar is None:
            return lambda u, v: distance(u, v, (float(len(u)),))
        return lambda u, v: distance(u, v, (scalar,))

    return function


euclidean = _metric("euclidean", norms.Euclidean())
sqeuclidean = _metric("sqeuclidean", norms.SquaredEuclidean())
cityblock = manhattan = _metric("cityblock", norms.Norm())
chebyshev = _metric("chebyshev", norms.Chebyshev())
canberra = _metric("canberra", ratios.Canberra())
braycurtis = _metric("braycurtis", ratios.BrayCurtis())
nan_euclidean = _metric("nan_euclidean", incomplete.NanEuclidean())
cosine = _metric("cosine", angular.Cosine(), angular.UnitRows(centered=False))
correlation = _metric("correlation", angular.Cosine(), angular.UnitRows(centered=True))
jensenshannon = _metric("jensenshannon", ratios.JensenShannon(), ratios.Shares(), ratios.jensenshannon_unit(math.e))
hamming = _metric("hamming", Mismatches(rule="hamming", weighted=False), Marked(infinite=False))


def haversine(u: Any, v: Any) -> float:
    """The angle between two places, each (latitude, longitude) in radians."""
    return nf.paired(u, v, "haversine")


@implements(haversine)
def _(u: Any, v: Any) -> Any:
    distance = distance_of(sphere.Haversine(), sphere.OnSphere(), real_of(u, v))
    limits, in_radians = sphere.LIMITS, sphere.IN_RADIANS

    def compiled(u: Native, v: Native) -> Native:
        if len(u) != 2 or len(v) != 2:
            raise ValueError("haversine takes rows of length 2: latitude and longitude")
        for k in range(2):
            if limits[k] < abs(u[k]) < np.inf or limits[k] < abs(v[k]) < np.inf:
                raise ValueError(in_radians)
        return distance(u, v, (0.0,))

    return compiled


_NAMES[haversine] = "haversine"


def minkowski(u: Any, v: Any, p: float = 2.0) -> float:
    """The Minkowski distance of power `p` between two rows."""
    return nf.paired(u, v, "minkowski", p=p)


@implements(minkowski)
def _(u: Any, v: Any, p: Any = 2.0) -> Any:
    real = real_of(u, v)
    general, least_total = distance_of(norms.Minkowski(), None, real), norms.least_trusted_total(np.finfo(real))

    def compiled(u: Native, v: Native, p: Native = 2.0) -> Native:
        if not p > 0:
            raise ValueError("p must be greater than 0")
        if p == 1 or p == 2 or p > norms.LARGEST_POWER:
            return cityblock(u, v) if p == 1 else euclidean(u, v) if p == 2 else chebyshev(u, v)
        return general(u, v, (float(p), least_total ** (1 / p)))

    return compiled


def seuclidean(u: Any, v: Any, V: Any) -> float:
    """The Euclidean distance between two rows whose columns have the variances `V`."""
    return nf.paired(u, v, "seuclidean", V=V)


@implements(seuclidean)
def _(u: Any, v: Any, V: Any) -> Any:
    real = real_of(u, v)
    distance = distance_of(norms.Euclidean(weighting="scale"), None, real)

    def compiled(u: Native, v: Native, V: Native) -> Native:
        if len(V) != len(u):
            raise ValueError("V must have the same length as the rows")
        scales = np.empty(len(V), real)
        for k in range(len(V)):
            if not 0 < V[k] < np.inf:
                raise ValueError("V must be positive and finite")
            scales[k] = 1 / np.sqrt(np.float64(V[k]))
        return distance(u, v, scales)

    return compiled


def mahalanobis(u: Any, v: Any, VI: Any) -> float:
    """The Mahalanobis distance between two rows. Compiled, it takes the quadratic form, as one pair needs no factor."""
    return nf.paired(u, v, "mahalanobis", VI=VI)


@implements(mahalanobis)
def _(u: Any, v: Any, VI: Any) -> Any:
    real, wide = real_of(u, v), np.dtype(np.float64)
    product = distance_of(DotProduct(), None, wide)

    def compiled(u: Native, v: Native, VI: Native) -> Native:
        if len(u) != len(v) or VI.shape != (len(u), len(u)):
            raise ValueError("the rows must have the same length, and VI must be square and of that size")
        difference = u.astype(wide) - v.astype(wide)
        largest = np.abs(difference).max() if len(u) else 0.0
        if not 0 < largest < np.inf:
            return real.type(largest)
        difference /= largest  # so that no square leaves the range
        total = size = 0.0
        for k in range(len(u)):
            total += difference[k] * product(difference, VI[k], (0.0,))
            size += difference[k] ** 2 * abs(VI[k, k])
        if total < -1e-8 * size:
            raise ValueError("VI must be positive semidefinite")
        return real.type(largest * np.sqrt(0.0 if total < 0 else total))

    return compiled


def nearest_two(x: Any, centers: Any, distance: Any) -> nf.NearestTwo:
    """One record's nearest and second-nearest centre, under the rules of `nearfield.nearest_two`.

    Parameters
    ----------
    x : 1-D array
        The record.
    centers : 2-D array
        At least two rows.
    distance : function (u, v) -> float
        One of this module's, or your own ``@njit`` function.

    Returns
    -------
    nearfield.NearestTwo
        Of four scalars. Compiled code has its fields, but not ``gap``.
    """
    return nf.NearestTwo(*(each[0] for each in nf.nearest_two([x], centers, _NAMES.get(distance, distance))))


@implements(nearest_two)
def _(x: Any, centers: Any, distance: Any) -> Any:
    function = getattr(distance, "typing_key", None)
    search, skips_missing = two_nearest(x, centers, _VECTORISED.get(function)), function is nan_euclidean

    def compiled(x: Native, centers: Native, distance: Native) -> Native:
        if len(centers) < 2 or centers.shape[1] != len(x):
            raise ValueError("centers must have at least 2 rows, each of the same length as x")
        index, least, second_index, second, suspect = search(x, centers, distance)
        if suspect and not (all_finite(x, skips_missing) and all_finite(centers, skips_missing)):
            raise ValueError("x or centers has a missing or infinite value")
        if second_index < 0:
            raise ValueError("x has no defined distance to two centres")
        return nf.NearestTwo(index, least, second_index, second)

    return compiled
