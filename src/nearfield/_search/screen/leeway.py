"""How far a pair's result may lie from its key, which is worked out from the rounded rows.

Let d be the distance between two rows, r that between their rounded forms, and e a row's rounding error. Then

    |d - r|     <= e_x + e_y               by the triangle inequality, which is the tighter for close rows;
    |d^2 - r^2| <= 2 (e_x |y| + e_y |x|)   by Cauchy-Schwarz, as rounding keeps lengths.

Half the second also bounds the error of a dot product. So the k-th least key bounds the k-th least result, and a bound
on the result gives a greatest key that can matter.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nearfield._codegen.symbolic import Value, greater, lesser, where
from nearfield._search.screen.rounding import FAR, KEY_ERROR, SMALLEST

MARGIN = 1 + 1e-4  # for the rounding of the exact distances, and of the bounds here
_FLOOR = 10 * SMALLEST  # for all that underflows
_DOT_ERROR = 2e-5  # of |x| |y|: the rounding of a float32 dot product, summed in chunks, and of its key


class Extremes(NamedTuple):
    """What holds for all the others, or for one of them."""

    error: Any
    """The greatest e_y."""
    share: Any
    """The greatest e_y / |y|."""
    length: Any
    """The greatest |y|."""
    stretch: Any
    """The relative error of a rounded row's squared length."""
    blur: Any
    """How far a result may lie from the distance between the rows that were rounded."""


class DistanceLeeway:
    """For a record with this squared length and rounding error. Results are Euclidean lengths."""

    def __init__(self, squares: Value, error: Value, others: Extremes) -> None:
        self.squares, self.own, self.size, self.others = squares, error + _FLOOR, np.sqrt(squares) * MARGIN, others
        products = 2 * (self.own * others.length + others.error * self.size)
        self.squared = (products + others.stretch * (squares + others.length * others.length)) * MARGIN + _FLOOR**2

    def greatest_result(self, key: Value) -> Any:
        """As |y| <= |x| + r, a few long others need not loosen the bound for the rest."""
        r = np.sqrt(greater(key + 7 * KEY_ERROR * self.squares, 0)) * MARGIN
        other = lesser(self.others.share * (self.size + r), self.others.error)
        result = lesser(r + self.own + other, np.sqrt(r * r + self.squared)) + self.others.blur
        return where(r < FAR / 2, result, math.inf)

    def greatest_key(self, result: Value) -> Any:
        d, others = (result + self.others.blur) * MARGIN + _FLOOR, self.others
        r = lesser((d + self.own + others.share * self.size) / (1 - others.share), d + self.own + others.error)
        return lesser(r * r, d * d + self.squared) * MARGIN


class DotLeeway:
    """The same where results and keys are negative dot products."""

    def __init__(self, squares: Value, error: Value, others: Extremes) -> None:
        own, theirs = error + _FLOOR, others.error + _FLOOR
        size, length = np.sqrt(squares) + own, others.length + theirs
        self.leeway = (own * length + theirs * size + _DOT_ERROR * size * length) * MARGIN

    def greatest_result(self, key: Value) -> Any:
        return key + self.leeway

    greatest_key = greatest_result
