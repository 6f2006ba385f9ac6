"""Pictures of the records themselves."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

from nearfield._inputs.labels import cluster_codes, cluster_members
from nearfield._metrics.base import MetricLike
from nearfield.plot._planes import Plane, plane_for
from nearfield.plot._style import GREY, PLAIN, axes_for, colours_for

_MOST_IN_LEGEND = 12


def _scatter(plane: Plane, ax: Axes, rows: Any, **style: Any) -> Any:
    count = len(plane.points)
    return ax.scatter(
        plane.points[rows, 0],
        plane.points[rows, 1],
        s=np.clip(6000 / count, 1, 24),
        linewidths=0,
        rasterized=count > 5000,
        **style,
    )


def _finished(plane: Plane, ax: Axes, centers: Any) -> Axes:
    if centers is not None:
        across, up = plane.project(centers, "centers").T
        ax.scatter(across, up, s=110, marker="X", color="black", edgecolors="white")
    ax.set_xlabel(plane.titles[0], **PLAIN)
    ax.set_ylabel(plane.titles[1], **PLAIN)
    if plane.aspect:
        ax.set_aspect(plane.aspect)
    return ax


def clusters(
    X: Any,
    labels: Any,
    *,
    metric: MetricLike | None = None,
    centers: Any = None,
    noise: Any = -1,
    ax: Axes | None = None,
    **params: Any,
) -> Axes:
    """The records in a plane, coloured by label, with noise in grey and `centers` as crosses.

    The plane keeps as much as it can of the distances under `metric`, which may be any. Places under "haversine" are
    drawn as a map. By default, finite numbers are drawn unscaled, in two principal components or as they are, and any
    other table under "mixed".
    """
    plane = plane_for(X, metric, params)
    groups, ax = cluster_members(labels, len(plane.points), noise), axes_for(ax)
    is_noise = cluster_codes(labels, len(plane.points), noise) < 0
    entries = [(_scatter(plane, ax, is_noise, color=GREY), "noise")] if is_noise.any() else []
    # Many records are drawn in layers, or the last cluster would hide the others.
    layers = min(len(plane.points) // 2000 + 1, 20) if len(groups) <= _MOST_IN_LEGEND else 1
    for layer in range(layers):
        for (label, rows), colour in zip(groups, colours_for(len(groups)), strict=True):
            drawn = _scatter(plane, ax, rows[layer::layers], color=colour)
            entries += [(drawn, str(label))] * (layer == 0)
    if len(entries) <= _MOST_IN_LEGEND:
        legend = ax.legend(*zip(*entries, strict=True))
        plt.setp(legend.get_texts(), **PLAIN)
        for handle in legend.legend_handles:
            handle.set_sizes([30])  # type: ignore[union-attr]
    return _finished(plane, ax, centers)


def membership(
    X: Any,
    weights: Any,
    *,
    metric: MetricLike | None = None,
    centers: Any = None,
    ax: Axes | None = None,
    **params: Any,
) -> Axes:
    """A map of membership: each record has the colour of its largest weight, fading to grey as weights even out.

    Parameters
    ----------
    weights : array_like of shape (n, K), or a fitted FuzzyCMeans
        As `nearfield.membership` gives. The other arguments are those of `clusters`.
    """
    if hasattr(weights, "membership"):
        if metric is None and getattr(weights.effective_metric_, "is_for_mixed_tables", False):
            metric = weights.effective_metric_
        weights, centers = weights.membership(X), weights.cluster_centers_ if centers is None else centers
    elif hasattr(weights, "fit"):
        raise TypeError("weights must be a fitted FuzzyCMeans, or an array such as nearfield.membership(X, centers)")
    plane, weights = plane_for(X, metric, params), np.asarray(weights, np.float64)
    if weights.ndim != 2 or len(weights) != len(plane.points):
        raise ValueError(
            f"weights must have a row for each of the {len(plane.points)} records; got shape {weights.shape}"
        )
    count, ax = weights.shape[1], axes_for(ax)
    strength = np.clip((weights.max(axis=1) * count - 1) / max(count - 1, 1), 0, 1)[:, None]
    colours = strength * colours_for(count)[weights.argmax(axis=1)] + (1 - strength) * to_rgba_array("0.85")
    _scatter(plane, ax, slice(None), color=colours.clip(0, 1))
    return _finished(plane, ax, centers)
