"""The numeric metrics and the two-nearest search, for your own ``@njit`` and ``prange`` code.

They are compiled from the same definitions as the rest of nearfield, and leave ``cache=True`` working. Each takes 1-D
arrays or tuples of real numbers, computes in float32 if both rows are and else in float64, and raises ValueError if the
lengths differ. Called from Python, each is `nearfield.paired`. An `elementwise_metric` can be called in the same way.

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

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

import nearfield as nf
from nearfield._engine.inline import Inline, compiled_call, real_of
from nearfield._engine.inline_search import all_finite, two_nearest
from nearfield._metrics import minkowski as norms
from nearfield._metrics.registry import METRICS
from nearfield._runtime.compiler import Native, implements, named

_NAMES: dict[Any, str] = {}


def _of_two_rows(name: str, inline: Inline) -> Callable[[Any, Any], float]:
    def function(u: Any, v: Any) -> float:
        return nf.paired(u, v, name)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"The ``{name}`` distance between two rows."
    _NAMES[function], distance = name, compiled_call(inline)
    implements(function)(lambda u, v: named(lambda u, v: distance(u, v, ()), name))
    return function


_FUNCTIONS = {name: _of_two_rows(name, metric.inline) for name, metric in METRICS.items() if metric.inline}
_FUNCTIONS["manhattan"] = _FUNCTIONS["cityblock"]
globals().update(_FUNCTIONS)
__all__ = sorted([*_FUNCTIONS, "mahalanobis", "minkowski", "nearest_two", "seuclidean"])

if TYPE_CHECKING:

    def __getattr__(name: str) -> Callable[[Any, Any], float]: ...


def minkowski(u: Any, v: Any, p: float = 2.0) -> float:
    """The Minkowski distance of power `p` between two rows."""
    return nf.paired(u, v, "minkowski", p=p)


@implements(minkowski)
def _(u: Any, v: Any, p: Any = 2.0) -> Any:
    general = compiled_call(norms.INLINE_MINKOWSKI)
    first, second, largest = (_FUNCTIONS[name] for name in ("cityblock", "euclidean", "chebyshev"))

    def compiled(u: Native, v: Native, p: Native = 2.0) -> Native:
        if p == 1 or p == 2 or p > norms.LARGEST_POWER:
            return first(u, v) if p == 1 else second(u, v) if p == 2 else largest(u, v)
        return general(u, v, (p,))

    return compiled


def seuclidean(u: Any, v: Any, V: Any) -> float:
    """The Euclidean distance between two rows whose columns have the variances `V`."""
    return nf.paired(u, v, "seuclidean", V=V)


@implements(seuclidean)
def _(u: Any, v: Any, V: Any) -> Any:
    real_of(V)
    distance = compiled_call(norms.INLINE_STANDARDISED)
    return lambda u, v, V: distance(u, v, (V,))


def mahalanobis(u: Any, v: Any, VI: Any) -> float:
    """The Mahalanobis distance between two rows. Compiled, it takes the quadratic form, as one pair needs no factor."""
    return nf.paired(u, v, "mahalanobis", VI=VI)


@implements(mahalanobis)
def _(u: Any, v: Any, VI: Any) -> Any:
    real = real_of(u, v)

    def compiled(u: Native, v: Native, VI: Native) -> Native:
        if len(u) != len(v) or VI.shape != (len(u), len(u)):
            raise ValueError("the rows must have the same length, and VI must be square and of that size")
        largest = total = size = 0.0
        for k in range(len(u)):
            largest = np.maximum(largest, abs(np.float64(u[k]) - v[k]))
        if not 0 < largest < np.inf:
            return real.type(largest)
        for k in range(len(u)):
            own, product = (np.float64(u[k]) - v[k]) / largest, 0.0  # so that no square leaves the range
            for j in range(len(u)):
                product += VI[k, j] * (np.float64(u[j]) - v[j])
            total, size = total + own * (product / largest), size + own * own * abs(VI[k, k])
        if total < -1e-8 * size:
            raise ValueError("VI must be positive semidefinite")
        return real.type(largest * np.sqrt(0.0 if total < 0 else total))

    return compiled


def nearest_two(x: Any, centers: Any, distance: Any) -> nf.NearestTwo:
    """One record's nearest and second-nearest centre, under the rules of `nearfield.nearest_two`.

    Parameters
    ----------
    x : 1-D array or tuple
        The record.
    centers : 2-D array
        At least two rows.
    distance : function (u, v) -> float
        One of this module's, an `elementwise_metric`, or your own ``@njit`` function.

    Returns
    -------
    nearfield.NearestTwo
        Of four scalars. Compiled code has its fields, but not ``gap``.
    """
    return nf.NearestTwo(*(each[0] for each in nf.nearest_two([x], centers, _NAMES.get(distance, distance))))


@implements(nearest_two)
def _(x: Any, centers: Any, distance: Any) -> Any:
    name = _NAMES.get(getattr(distance, "typing_key", None))
    inline = METRICS[name].inline if name else None
    search, skips_missing = two_nearest(x, centers, inline), bool(inline and inline.formula.skips_missing)

    def compiled(x: Native, centers: Native, distance: Native) -> Native:
        if len(centers) < 2 or centers.shape[1] != len(x):
            raise ValueError("centers must have at least 2 rows, each of the same length as x")
        index, least, second_index, second, suspect = search(x, centers, distance)
        if suspect and not all_finite(x, centers, skips_missing):
            raise ValueError("x or centers has a missing or infinite value")
        if second_index < 0:
            raise ValueError("x has no defined distance to two centres")
        return nf.NearestTwo(index, least, second_index, second)

    return compiled
