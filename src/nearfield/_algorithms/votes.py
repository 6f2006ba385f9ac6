"""What a record's neighbours say together: their weights, their mean and their vote."""

import functools
from typing import Any

import numpy as np

from nearfield._inputs.numbers import FLOAT64
from nearfield._reductions.weights import weigh
from nearfield._runtime.compiler import Kernel, Native, array_type, kernel
from nearfield._types import Array

_INDEX = np.dtype(np.intp)


def neighbor_weights(rule: Any, distances: Array) -> Array | None:
    """For distances of records x neighbours; None if they are uniform. Neighbours at a distance of 0 share all."""
    if rule is None or rule == "uniform":
        return None
    if callable(rule):
        weights = np.ones(distances.shape) if (given := rule(distances)) is None else np.asarray(given, FLOAT64)
        if weights.shape != distances.shape:
            raise ValueError(f"weights must return an array of the distances' shape {distances.shape}")
        return weights
    weights = np.array(distances, FLOAT64, order="C")
    if weigh(1, "split", weights):
        raise ValueError("weights='distance' needs distances that are finite and not negative")
    return weights


def mean_of(values: Array, weights: Array | None) -> Array:
    """Of records x neighbours, or of records x neighbours x outputs."""
    if weights is None:
        return np.add.reduce(values, 1) / values.shape[1]
    return (np.einsum("ij,ij...->i...", weights, values).T / weights.sum(axis=1)).T


def _winners(classes: Native, weights: Native, tally: Native, out: Native) -> None:
    for row in range(len(out)):
        own, best = classes[row], classes[row, 0]
        for at in range(len(own)):
            tally[own[at]] = 0
        for at in range(len(own)):
            tally[own[at]] += weights[row, at] if len(weights) else 1
        for at in range(len(own)):
            best = own[at] if (tally[own[at]], best) > (tally[best], own[at]) else best
        out[row] = best


@functools.cache
def _winners_kernel() -> Kernel:
    outputs = (array_type(dtype, 1, writable=True) for dtype in (FLOAT64, _INDEX))
    return kernel(_winners, (array_type(_INDEX), array_type(FLOAT64), *outputs))


def winners(classes: Array, weights: Array | None, count: int) -> Array:
    """Each row's class of the greatest weight, and the lowest in a tie. The time does not follow their `count`."""
    out = np.empty(len(classes), _INDEX)
    _winners_kernel()(classes, np.empty((0, 0)) if weights is None else weights, np.empty(count), out)
    return out


def class_shares(classes: Array, weights: Array | None, count: int) -> Array:
    places = (classes + np.arange(0, len(classes) * count, count)[:, None]).ravel()
    totals = np.bincount(places, None if weights is None else weights.ravel(), len(classes) * count).reshape(-1, count)
    return totals / (classes.shape[1] if weights is None else totals.sum(axis=1, keepdims=True))
