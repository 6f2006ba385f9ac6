"""What all the pictures share."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

from nearfield._types import Array

GREY = "0.6"
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}


def axes_for(ax: Axes | None, size: tuple[float, float] | None = None) -> Axes:
    return plt.subplots(figsize=size, layout="constrained")[1] if ax is None else ax


def colours_for(count: int) -> Array:
    """The style's colours if it has enough. Grey is kept for noise, and black for centres."""
    cycle = to_rgba_array(plt.rcParams["axes.prop_cycle"].by_key().get("color", []))
    colours = list(dict.fromkeys(tuple(colour) for colour in cycle if np.ptp(colour[:3]) > 0.1))
    if count <= len(colours):
        return to_rgba_array(colours[:count])
    return plt.get_cmap("turbo")((np.arange(count) * 0.618034 + 0.1) % 1)
