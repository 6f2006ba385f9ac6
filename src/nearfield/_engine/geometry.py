"""What a metric declares about its space, for the methods that move centres or work on coordinates."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np


@dataclass(frozen=True)
class Geometry:
    center: Literal["mean", "direction", "place", "median", "mode", "median or mode"] | None = None
    """The point that minimises a cluster's cost. A direction is the mean of the prepared, unit rows.

    So is a place, whose cost is its squared chord: that, and not the squared angle, is what the mean minimises.
    """
    squares: bool = False
    """Whether a record's cost is the square of its distance, rather than the distance."""
    is_euclidean: bool = False
    """Whether distance grows with the Euclidean distance between prepared rows, once multiplied by `scales`."""
    scales: Any = 1.0
    unweighting: Any = 1.0
    """The factors that take a unit row back to the direction of the record."""
    categories: Any = None
    """For "median or mode", which columns take the mode."""
    whole_steps: Any = False
    """For "median or mode", which columns have nothing between two values, so that the lower median is taken."""
    column_weights: Any = None
    """For a metric that skips missing cells."""
    one_hot: Any = None
    """The `OneHot` space, if a centre holds levels' shares and so is wider than a record."""

    @property
    def is_summed(self) -> bool:
        """Whether the centre follows from sums over the records."""
        return self.center in ("mean", "direction", "place")

    def lengths(self, distances: Any) -> Any:
        """What a record's cost is, or is the square of."""
        return 2 * np.sin(distances.astype(np.float64) / 2) if self.center == "place" else distances

    @property
    def squares_factor(self) -> float:
        """If `is_euclidean`, what makes a distance a squared length; 0 if it is the length itself."""
        return 0.0 if self.squares else 2.0 if self.center == "direction" else 1.0
