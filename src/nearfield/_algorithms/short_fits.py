"""The iterations of a small fit, in one compiled loop, as Python would take longer than they do.

The loop calls the very kernels that a large fit calls. It stops early at anything unusual, such as an empty cluster,
and leaves the rest to the general code.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from numba import types

from nearfield._algorithms.centers import CenterFinder
from nearfield._algorithms.means import hard_kernel, soft_kernel
from nearfield._codegen.staging import call, data
from nearfield._engine.scratch import SCRATCH, scratch
from nearfield._engine.sweep import sweep_kernel
from nearfield._engine.tiled import Tiled
from nearfield._inputs.numbers import FLOAT64
from nearfield._reductions.nearest import empty_lists, nearest_reduction
from nearfield._reductions.weights import ON_ZERO, weights_kernel
from nearfield._runtime.compiler import Kernel, Native, address_of, array_type, helper, kernel
from nearfield._runtime.tuning import HANDOFF_NS
from nearfield._types import Array

_INDEX = np.dtype(np.intp)
_MOST_ITERATIONS = 300  # as Ctrl-C must wait for the loop


class Progress(NamedTuple):
    centers: Array
    iterations: int
    has_ended: bool


@helper
def _hard_pass(addresses: Native, rows: Native, centers: Native, given: Native, own: Native, sums: Native) -> int:
    """Returns 1 if a label changed, 0 if none did, and -1 if a distance may not be finite."""
    (sweep, pack, tile, root, add), (parameters, weights, origins, memory) = addresses, given
    lists, state_rows, labels = own
    if call(sweep, pack, tile, root, parameters, rows, 0, centers, 0, lists, state_rows, memory):
        return -1
    found, before, changes = data(lists.index), data(labels), 0
    for row in range(len(labels)):
        changes |= found[row] != before[row]
        before[row] = found[row]
    call(add, rows, weights, labels, origins, sums)
    return changes


@helper
def _soft_pass(addresses: Native, rows: Native, centers: Native, given: Native, own: Native, sums: Native) -> int:
    (fill, pack, tile, weigh, add), (parameters, weights, origins, memory) = addresses, given
    distances, shares, (q, on_zero, m) = own
    call(fill, pack, tile, parameters, rows, centers, distances, memory)
    if call(weigh, distances, shares, q, on_zero):
        return -1
    call(add, rows, weights, shares, m, origins, sums)
    return 1


@functools.cache
def _loop_kernel(dtype: np.dtype[Any], is_soft: bool) -> Kernel:
    one_pass = _soft_pass if is_soft else _hard_pass

    def iterate(
        addresses: Native,
        rows: Native,
        centers: Native,
        given: Native,
        own: Native,
        sums: Native,
        per_limit: Native,
        least_weight: float,
        most: int,
    ) -> int:
        """Returns the iterations done, negated if the fit has not ended. `per_limit` scales a move to the tolerance."""
        origins, padded, (count, columns) = given[2], given[2].shape[1], centers.shape
        for done in range(most):
            for at in range(sums.size):
                data(sums)[at] = 0
            changed = one_pass(addresses, rows, centers, given, own, sums)
            for cluster in range(count):
                if changed < 0 or not sums[cluster, padded] > least_weight:
                    return -done
                for column in range(columns):
                    if not abs(sums[cluster, column]) < np.inf:
                        return -done
            movement, has_moved = 0.0, False
            for cluster in range(count):
                for column in range(columns):
                    old = origins[cluster, column]
                    centers[cluster, column] = old + sums[cluster, column] / sums[cluster, padded]
                    origins[cluster, column] = centers[cluster, column]
                    move = origins[cluster, column] - old
                    if move:
                        movement, has_moved = movement + (move * per_limit[column]) ** 2, True
            if not (changed and has_moved) or movement <= 1:
                return done + 1
        return -most

    rows, reals, lists = (
        array_type(dtype, writable=True),
        array_type(FLOAT64, writable=True),
        nearest_reduction(1, dtype),
    )
    given = types.Tuple([array_type(dtype, 1), array_type(FLOAT64, 1), reals, SCRATCH])
    own = (
        [rows, rows, types.UniTuple(types.float64, 3)]
        if is_soft
        else [lists.numba_job, types.intp, array_type(_INDEX, 1, writable=True)]
    )
    arguments = types.UniTuple(types.intp, 5), array_type(dtype), rows, given, types.Tuple(own), reals
    return kernel(iterate, (*arguments, array_type(FLOAT64, 1), types.float64, types.intp))


def _is_short(finder: CenterFinder, clusters: int) -> bool:
    measure, records = finder.measure, finder.records
    is_plain = isinstance(measure, Tiled) and measure.is_plain and finder.is_summed and records.keeps_rows
    return is_plain and records.count * (clusters + 8) * measure.pair_ns < 3 * HANDOFF_NS


def _iterated(
    finder: CenterFinder, centers: Array, max_iter: int, tol: float, addresses: Any, own: Any, is_soft: bool
) -> Progress:
    records, measure, means = finder.records, finder.measure, finder.means
    assert isinstance(measure, Tiled)
    limit = tol and (np.sqrt(tol) * finder.spread if measure.geometry.squares else np.sqrt(tol * finder.spread))
    with np.errstate(all="ignore"):
        per_limit = np.ones(centers.shape[1]) * measure.geometry.scales / limit
    centers, origins = np.array(centers, measure.dtype, order="C"), means.origins(centers)
    given = measure.parameters, np.ascontiguousarray(records.relative_weights()), origins, scratch(measure.columns + 3)
    iterate, most = _loop_kernel(measure.dtype, is_soft), min(max_iter, _MOST_ITERATIONS)
    sums, least_weight = means.empty_sums(origins), means.least_soft_weight if is_soft else 0.0
    done = iterate(addresses, records.all_rows, centers, given, own, sums, per_limit, least_weight, most)
    return Progress(centers, abs(done), done > 0 or -done == max_iter)


def hard_iterations(finder: CenterFinder, centers: Array, max_iter: int, tol: float) -> Progress:
    """As many of Lloyd's as suit one compiled loop, which may be none."""
    measure, count = finder.measure, finder.records.count
    if not (isinstance(measure, Tiled) and _is_short(finder, len(centers))):
        return Progress(centers, 0, False)
    reduction = nearest_reduction(1, measure.dtype)
    sweep, add = address_of(reduction.compiled(sweep_kernel)), address_of(hard_kernel(False, measure.dtype, _INDEX))
    own = empty_lists(1, count, measure.dtype), reduction.state_rows, (labels := np.full(count, -1, _INDEX))
    done = _iterated(finder, centers, max_iter, tol, (sweep, *measure.sweeping, measure.root, add), own, False)
    if not done.has_ended:
        return done
    # The same labels, summed about their own centres, so that a long last move costs no digits.
    sums = finder.means.partial(slice(0, count), labels, finder.means.origins(done.centers))
    return done._replace(centers=finder.means.centers(sums, None, done.centers))


def soft_iterations(
    finder: CenterFinder, centers: Array, max_iter: int, tol: float, q: float, on_zero: str, m: float
) -> Progress:
    """The same for fuzzy c-means."""
    measure = finder.measure
    if not (isinstance(measure, Tiled) and _is_short(finder, 2 * len(centers))):
        return Progress(centers, 0, False)
    (fill, *routines), kernels = measure.filling, (weights_kernel(q, measure.dtype), soft_kernel(False, measure.dtype))
    own = *np.empty((2, finder.records.count, len(centers)), measure.dtype), (float(q), ON_ZERO[on_zero], float(m))
    return _iterated(
        finder, centers, max_iter, tol, (address_of(fill), *routines, *map(address_of, kernels)), own, True
    )
