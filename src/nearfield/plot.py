"""Pictures of clusterings, drawn with Matplotlib (the ``plot`` extra). Each takes ``ax=`` and returns the Axes.

Names and labels are drawn as plain text: a dollar sign does not start a formula, and TeX is not run on them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.cluster import hierarchy
from sklearn.decomposition import PCA

import nearfield as nf
from nearfield._inputs.checks import require_finite
from nearfield._inputs.frames import labels_of
from nearfield._inputs.labels import cluster_codes
from nearfield._inputs.tables import as_numbers, dense, match_columns, read
from nearfield._runtime.memory import require_room
from nearfield._types import Array

try:
    import matplotlib.pyplot as plt
    from matplotlib.axes import Axes
    from matplotlib.colors import to_hex, to_rgba_array
    from matplotlib.ticker import MaxNLocator
except ImportError as error:
    raise ImportError("nearfield.plot needs Matplotlib: install nearfield with its 'plot' extra") from error

__all__ = ["clusters", "comparison", "dendrogram", "elbow", "membership", "silhouette"]

_GREY = "0.6"
_MOST_IN_LEGEND = 12
_MOST_BARS = 2000
_PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}


def _axes(ax: Axes | None) -> Axes:
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def _colours(count: int) -> Array:
    """The style's colours if it has enough. Grey is kept for noise, and black for centres."""
    cycle = to_rgba_array(plt.rcParams["axes.prop_cycle"].by_key().get("color", []))
    colours = list(dict.fromkeys(tuple(colour) for colour in cycle if np.ptp(colour[:3]) > 0.1))
    if count <= len(colours):
        return to_rgba_array(colours[:count])
    return plt.get_cmap("turbo")((np.arange(count) * 0.618034 + 0.1) % 1)


def _groups(labels: Any, count: int, noise: Any) -> list[tuple[Any, Array]]:
    """Each cluster's label and rows, in the order of the labels."""
    codes, given = cluster_codes(labels, count, noise), np.asarray(labels, object)
    order = codes.argsort(kind="stable")
    members = np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)
    groups = [(given[rows[0]], rows) for rows in members if codes[rows[0]] >= 0]
    return sorted(groups, key=lambda group: (isinstance(group[0], str), group[0]))


def elbow(scan: Any, *, ax: Axes | None = None) -> Axes:
    """The objective against the number of clusters, from what `nearfield.cluster.scan_k` returns."""
    ax = _axes(ax)
    ax.plot(scan.k, scan.objective, marker="o")
    if scan.elbow is not None:
        ax.axvline(scan.elbow, color=_GREY, linestyle="--", label=f"elbow at k = {scan.elbow}")
        ax.legend()
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="number of clusters", ylabel="objective", ylim=(0, None))
    return ax


def silhouette(
    X: Any, labels: Any, metric: Any = "euclidean", *, noise: Any = -1, ax: Axes | None = None, **params: Any
) -> Axes:
    """Each cluster's silhouettes, sorted, and the mean, with noise as 0. See `nearfield.silhouette_samples`."""
    scores = nf.silhouette_samples(X, labels, metric, noise=noise, **params)
    ax, groups = _axes(ax), _groups(labels, len(scores), noise)
    top, gap, middles = 0.0, len(scores) / 50, []
    for (_, rows), colour in zip(groups, _colours(len(groups)), strict=True):
        ranks = np.unique(np.linspace(0, len(rows), _MOST_BARS).astype(int))
        widths = np.sort(scores[rows])[::-1][np.minimum(ranks, len(rows) - 1)]
        ax.fill_betweenx(top + ranks, widths, step="post", color=colour, linewidth=0)
        middles.append(top + len(rows) / 2)
        top += len(rows) + gap
    mean = float(np.nan_to_num(scores).mean(dtype=np.float64))
    ax.axvline(mean, color="black", linestyle="--", label=f"mean {mean:.3f}")
    ax.set_yticks(middles, [str(label) for label, _ in groups], **_PLAIN)
    ax.set(xlabel="silhouette", ylabel="cluster", xlim=(min(float(np.nanmin(scores)), 0) - 0.05, 1), ylim=(top, -gap))
    ax.legend(loc="lower right")
    return ax


def dendrogram(tree: Any, *, labels: Sequence[Any] | None = None, leaves: int = 40, ax: Axes | None = None) -> Axes:
    """The top of a tree: a fitted hierarchical clusterer, whose clusters get colours, or a linkage matrix.

    Parameters
    ----------
    labels : sequence, optional
        A name for each record.
    leaves : int
        The most branches to draw. One that stands for several records shows their number in brackets.
    """
    if hasattr(tree, "fit") and not hasattr(tree, "linkage_matrix_"):
        raise TypeError("tree must be a linkage matrix, or one of nearfield's hierarchical clusterers, fitted")
    matrix, ax = np.asarray(getattr(tree, "linkage_matrix_", tree), np.float64), _axes(ax)
    # Parts that nothing joins meet a little above the rest.
    matrix = np.where(matrix == np.inf, 1.1 * matrix[:, 2].max(initial=0, where=matrix[:, 2] < np.inf), matrix)
    count, found = len(matrix) + 1, getattr(tree, "labels_", np.zeros(len(matrix) + 1, int))
    colours = [*map(to_hex, _colours(found.max() + 1)), _GREY]
    owners = found.tolist()
    for left, right in matrix[:, :2].astype(int).tolist():
        owners.append(owners[left] if owners[left] == owners[right] else -1)
    if labels is not None and len(labels) != count:
        raise ValueError(f"labels must have a name for each of the {count} records; got {len(labels)}")
    drawn = hierarchy.dendrogram(
        matrix,
        leaves,
        "lastp",
        labels=None if labels is None else list(map(str, labels)),
        link_color_func=lambda node: colours[owners[node]],
        leaf_rotation=90,
        leaf_font_size=8,
        ax=ax,
    )
    ax.set_xticklabels(drawn["ivl"], **_PLAIN)
    ax.set(ylabel="height")
    return ax


def comparison(result: Any, *, ax: Axes | None = None) -> Axes:
    """Each feature set's loss less that of the label alone, with two standard errors either side.

    `result` is what `nearfield.features.compare_features` returns.
    """
    ax, places = _axes(ax), np.arange(len(result.features))
    ax.axvline(0, color=_GREY)
    ax.errorbar(result.difference, places, xerr=2 * np.nan_to_num(result.standard_error), fmt="o", capsize=4)
    ax.set_yticks(places, list(map(str, result.features)), **_PLAIN)
    ax.set_xlabel(f"{result.loss_name}, less that of the label alone\n(lower is better)", **_PLAIN)
    ax.set(ylim=(len(places) - 0.5, -0.5))
    return ax


class _Plane:
    """The columns themselves if there are one or two, and else the first two principal components."""

    def __init__(self, X: Any) -> None:
        self.names, table = labels_of(X), as_numbers(read(X, "X"), "X")
        require_finite(table, "X")
        self.columns = table.shape[1]
        require_room(
            200 * self.columns + 24 * getattr(table, "size", 0), "the principal components", "Use fewer columns."
        )
        pca = PCA(2, random_state=0).set_output(transform="default")  # an array, whatever the host has configured
        self.pca = pca.fit(table[:].astype(np.float64)) if self.columns > 2 else None
        self.points = self.project(X, "X")

    def project(self, given: Any, name: str) -> Array:
        table = as_numbers(match_columns([read(given, name)], self.names)[0][0], name)[:].astype(np.float64)
        if table.shape[1] != self.columns:
            raise ValueError(f"{name} must have the {self.columns} columns of X; got {table.shape[1]}")
        return self.pca.transform(table) if self.pca else np.pad(dense(table), [(0, 0), (0, 2 - self.columns)])

    def scatter(self, ax: Axes, rows: Any, **style: Any) -> Any:
        size = float(np.clip(6000 / len(self.points), 1, 24))
        return ax.scatter(
            self.points[rows, 0],
            self.points[rows, 1],
            s=size,
            linewidths=0,
            rasterized=len(self.points) > 5000,
            **style,
        )

    def finish(self, ax: Axes, centers: Any) -> Axes:
        if centers is not None:
            across, up = self.project(centers, "centers").T
            ax.scatter(across, up, s=110, marker="X", color="black", edgecolors="white")
        if self.pca:
            titles = [
                f"component {at + 1} ({share:.0%} of variance)"
                for at, share in enumerate(self.pca.explained_variance_ratio_)
            ]
        else:
            titles = [*map(str, self.names or [f"column {at}" for at in range(self.columns)]), ""]
        ax.set_xlabel(titles[0], **_PLAIN)
        ax.set_ylabel(titles[1], **_PLAIN)
        return ax


def clusters(X: Any, labels: Any, *, centers: Any = None, noise: Any = -1, ax: Axes | None = None) -> Axes:
    """The records in two principal components, coloured by label, with noise in grey and `centers` as crosses.

    `X` must be finite numbers. It is not scaled first, and up to two columns are drawn as they are.
    """
    plane = _Plane(X)
    groups, ax = _groups(labels, len(plane.points), noise), _axes(ax)
    is_noise = cluster_codes(labels, len(plane.points), noise) < 0
    entries = [(plane.scatter(ax, is_noise, color=_GREY), "noise")] if is_noise.any() else []
    for (label, rows), colour in zip(groups, _colours(len(groups)), strict=True):
        entries.append((plane.scatter(ax, rows, color=colour), str(label)))
    if len(entries) <= _MOST_IN_LEGEND:
        legend = ax.legend(*zip(*entries, strict=True))
        plt.setp(legend.get_texts(), **_PLAIN)
        for handle in legend.legend_handles:
            handle.set_sizes([30])  # type: ignore[union-attr]
    return plane.finish(ax, centers)


def membership(X: Any, weights: Any, *, centers: Any = None, ax: Axes | None = None) -> Axes:
    """A map of membership: each record has the colour of its largest weight, fading to grey as weights even out.

    Parameters
    ----------
    weights : array_like of shape (n, K), or a fitted FuzzyCMeans
        As `nearfield.membership` gives. The other arguments are those of `clusters`.
    """
    if hasattr(weights, "membership"):
        weights, centers = weights.membership(X), weights.cluster_centers_ if centers is None else centers
    elif hasattr(weights, "fit"):
        raise TypeError("weights must be a fitted FuzzyCMeans, or an array such as nearfield.membership(X, centers)")
    plane, weights = _Plane(X), np.asarray(weights, np.float64)
    if weights.ndim != 2 or len(weights) != len(plane.points):
        raise ValueError(
            f"weights must have a row for each of the {len(plane.points)} records; got shape {weights.shape}"
        )
    count, ax = weights.shape[1], _axes(ax)
    strength = np.clip((weights.max(axis=1) * count - 1) / max(count - 1, 1), 0, 1)[:, None]
    colours = strength * _colours(count)[weights.argmax(axis=1)] + (1 - strength) * to_rgba_array("0.85")
    plane.scatter(ax, slice(None), color=colours.clip(0, 1))
    return plane.finish(ax, centers)
