"""Pictures of results."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.ticker import MaxNLocator
from scipy.cluster import hierarchy

import nearfield as nf
from nearfield._api.tabular import percent
from nearfield._inputs.labels import cluster_members
from nearfield._metrics.base import MetricLike
from nearfield.cluster import Description, Scan
from nearfield.cluster._describe import Trait, brief
from nearfield.features import Comparison
from nearfield.plot._style import GREY, PLAIN, axes_for, colours_for

_MOST_BARS = 2000


def elbow(scan: Scan, *, ax: Axes | None = None) -> Axes:
    """The objective against the number of clusters, from what `nearfield.cluster.scan_k` returns."""
    ax = axes_for(ax)
    ax.plot(scan.k, scan.objective, marker="o")
    if scan.elbow is not None:
        ax.axvline(scan.elbow, color=GREY, linestyle="--", label=f"elbow at k = {scan.elbow}")
        ax.legend()
    for k, objective, stability in zip(scan.k, scan.objective, scan.stability, strict=True):
        if not np.isnan(stability):
            ax.annotate(f"{stability:.2f}", (k, objective), (0, 7), textcoords="offset points", ha="center", fontsize=8)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(
        xlabel="number of clusters",
        ylabel="objective",
        ylim=(0, 1.1 * scan.objective.max(initial=0, where=scan.objective < np.inf) or 1),
    )
    ax.set_title("" if np.isnan(scan.stability).all() else "Each point is marked with its stability", fontsize=9)
    return ax


def silhouette(
    X: Any, labels: Any, metric: MetricLike = "euclidean", *, noise: Any = -1, ax: Axes | None = None, **params: Any
) -> Axes:
    """Each cluster's silhouettes, sorted, and the mean, with noise as 0. See `nearfield.silhouette_samples`."""
    scores = nf.silhouette_samples(X, labels, metric, noise=noise, **params)
    ax, groups = axes_for(ax), cluster_members(labels, len(scores), noise)
    top, gap, middles = 0.0, len(scores) / 50, []
    for (_, rows), colour in zip(groups, colours_for(len(groups)), strict=True):
        ranks = np.unique(np.linspace(0, len(rows), _MOST_BARS).astype(int))
        widths = np.sort(scores[rows])[::-1][np.minimum(ranks, len(rows) - 1)]
        ax.fill_betweenx(top + ranks, widths, step="post", color=colour, linewidth=0)
        middles.append(top + len(rows) / 2)
        top += len(rows) + gap
    mean = float(np.nan_to_num(scores).mean(dtype=np.float64))
    ax.axvline(mean, color="black", linestyle="--", label=f"mean {mean:.3f}")
    ax.set_yticks(middles, [str(label) for label, _ in groups], **PLAIN)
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
    matrix, ax = np.asarray(getattr(tree, "linkage_matrix_", tree), np.float64), axes_for(ax)
    # Parts that nothing joins meet a little above the rest.
    matrix = np.where(matrix == np.inf, 1.1 * matrix[:, 2].max(initial=0, where=matrix[:, 2] < np.inf), matrix)
    count, found = len(matrix) + 1, getattr(tree, "labels_", np.zeros(len(matrix) + 1, int))
    colours = [*map(to_hex, colours_for(found.max() + 1)), GREY]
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
    ax.set_xticklabels(drawn["ivl"], **PLAIN)
    ax.set(ylabel="height")
    return ax


def comparison(result: Comparison, *, ax: Axes | None = None) -> Axes:
    """Each feature set's loss less that of the label alone, with two standard errors either side.

    `result` is what `nearfield.features.compare_features` returns.
    """
    ax, places = axes_for(ax), np.arange(len(result.features))
    ax.axvline(0, color=GREY)
    ax.errorbar(result.difference, places, xerr=2 * np.nan_to_num(result.standard_error), fmt="o", capsize=4)
    ax.set_yticks(places, list(map(str, result.features)), **PLAIN)
    ax.set_xlabel(f"{result.loss_name}, less that of the label alone\n(lower is better)", **PLAIN)
    ax.set(ylim=(len(places) - 0.5, -0.5))
    return ax


def _headline(trait: Trait) -> str:
    if trait.missing > 0.5:
        return f"missing\n{percent(trait.missing)}"
    if trait.quartiles:
        return brief(trait.quartiles[1], trait.digits).replace(" ", "\n", 1)
    level, (share, _) = next(iter(trait.levels.items()))
    return f"{brief(level)[:14]}\n{percent(share)}"


def profiles(description: Description, *, columns: int = 12, clusters: int = 12, ax: Axes | None = None) -> Axes:
    """What sets each cluster apart, from what `nearfield.cluster.describe` returns.

    A cell shows a median, or a level and its share. Its colour is the strength: red for higher or more, blue for lower.

    Parameters
    ----------
    columns, clusters : int
        The most to draw: the strongest columns, and the largest clusters.
    """
    largest = sorted(description.clusters, key=lambda label: -description.clusters[label].share)[:clusters]
    shown = {label: profile for label, profile in description.clusters.items() if label in largest}
    traits = [{trait.column: trait for trait in profile.traits} for profile in shown.values()] + [description.overall]
    names = sorted(description.overall, key=lambda name: -max(own[name].strength for own in traits))[:columns]
    ax = axes_for(ax, (2.8 + 1.05 * len(traits), 1.2 + 0.42 * len(names)))
    shades = np.zeros((len(names), len(traits)))
    for (row, at), _ in np.ndenumerate(shades):
        trait = traits[at][names[row]]
        here, there = next(iter(trait.levels.values()), (trait.is_above, 0.5))
        shades[row, at] = trait.strength * (1 if here > there or trait.missing > 0.5 else -1)
        colour = "white" if trait.strength > 0.6 else "black"
        ax.text(at, row, _headline(trait), ha="center", va="center", fontsize=8, color=colour, **PLAIN)
    image = ax.imshow(shades, "RdBu_r", vmin=-1, vmax=1, aspect="auto")
    ax.figure.colorbar(image, ax=ax, label="strength: lower (blue) or higher (red)")
    titles = [f"{description.name_of(label)[:18]}\n{percent(profile.share)}" for label, profile in shown.items()]
    ax.set_xticks(range(len(traits)), [*titles, "All\nrecords"], fontsize=9, **PLAIN)
    ax.set_yticks(range(len(names)), list(map(brief, names)), **PLAIN)
    ax.xaxis.tick_top()
    ax.axvline(len(shown) - 0.5, color="black", linewidth=0.8)
    return ax
