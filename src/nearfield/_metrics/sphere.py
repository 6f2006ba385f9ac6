"""Great-circle distance on the unit sphere, between rows of (latitude, longitude) in radians.

A prepared row is a unit vector, which only the tree reads, and then latitude, longitude and cos(latitude).
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearfield._codegen.control import Pointer
from nearfield._codegen.elementary import arcsin, is_finite, sin_squared
from nearfield._codegen.symbolic import Value, constant, greater, lesser
from nearfield._engine.formula import Fold, Formula, Given
from nearfield._engine.geometry import Geometry
from nearfield._engine.inline import Inline
from nearfield._engine.measure import Measure
from nearfield._engine.preparation import Preparation, Preparer
from nearfield._engine.tiled import Tiled
from nearfield._metrics.base import Named, Setting

_LIMITS = math.pi / 2 * (1 + 1e-6), 2 * math.pi * (1 + 1e-6)
"""On the size of a latitude and of a longitude. A pole in float32 lies just beyond pi / 2."""
_IN_RADIANS = (
    "haversine takes (latitude, longitude) in radians, but a latitude is beyond pi/2 or a longitude beyond 2 pi. "
    "Use np.radians(X), or np.remainder for longitudes of several turns."
)


@dataclass(frozen=True, kw_only=True)
class _FromChord(Formula):
    """Less than the angle by more than the rounding of the unit vectors."""

    carried: int = 1

    def term(self, x: Any, y: Any, given: Given) -> Any:
        return (x - y) ** 2

    def finish(self, total: Any, given: Given) -> Any:
        """The first two terms of 2 arcsin(chord / 2), whose terms are all positive."""
        chord = greater(np.sqrt(total) - 32 * float(total.limits.eps), 0)
        return chord + chord * chord * chord * (1 / 24)


@dataclass(frozen=True, kw_only=True)
class Haversine(Formula):
    """From differences of angles, which unlike the chord keep their digits for points close together."""

    cost = 8
    extras = 3
    root_ulps = 16
    floor = _FromChord()
    has_length = True

    def length(self, result: Value) -> Any:
        """The chord is 2 sin(angle / 2), whose series is too great when it stops at a positive term."""
        square = lesser(10, result * result)  # beyond pi squared, so that an infinite bound stays so
        return result * (1 + square * (square * (1 / 1920) - 1 / 24)) + 32 * float(result.limits.eps)

    def term(self, x: Any, y: Any, given: Given) -> Any:
        return constant(0, x.element, x.count)

    def finish(self, total: Any, given: Given) -> Any:
        x, y = given.x, given.y
        across, along = (sin_squared(abs(x[at] - y[at]) / 2) for at in (0, 1))
        return lesser(1, across.rounded + x[2] * y[2] * along)

    def root(self, key: Any, given: Given) -> Any:
        return 2 * arcsin(np.sqrt(key))

    def trusted(self, limits: Any, given: Given) -> tuple[Any, Any]:
        return 0.0, 3.1

    def rescue(self, fold: Fold, result: Any, given: Given) -> Any:
        """Near opposite points the arcsine loses half the digits, so measure from the antipode."""
        return math.pi - 2 * arcsin(np.sqrt(fold(lambda x, y, given: (x + y) ** 2)) / 2)


@dataclass(frozen=True, kw_only=True)
class OnSphere(Preparation):
    refusal = _IN_RADIANS

    def width(self, columns: int, dtype: np.dtype[Any]) -> int:
        return 6

    def emit(self, row: Pointer, columns: Value, parameters: Pointer, out: Pointer) -> Value:
        angles: Any = row.load(2).wide
        sines, cosines = np.sin(angles), np.cos(angles)
        across = greater(0, cosines.lane(0))
        cells = across * cosines.lane(1), across * sines.lane(1), sines.lane(0), angles.lane(0), angles.lane(1), across
        for at, cell in enumerate(cells):
            (out + at).store(cell)
        sizes = [abs(angles.lane(at)) for at in range(2)]
        return ((sizes[0] > _LIMITS[0]) & is_finite(sizes[0])) | ((sizes[1] > _LIMITS[1]) & is_finite(sizes[1]))


def _haversine_measure(setting: Setting) -> Measure:
    if setting.columns != 2:
        raise ValueError(f"haversine takes 2 columns, latitude and longitude; got {setting.columns}")
    measure = Tiled(
        Haversine(), setting.dtype, 6, (), Preparer(OnSphere(), 2, setting.dtype), geometry=Geometry("place", True)
    )
    measure.row_ns, measure.cells = measure.row_ns + 10, slice(3, 5)
    return measure


METRICS = (
    Named(
        "haversine",
        _haversine_measure,
        data="angles",
        formula=r"2 \arcsin \sqrt{\sin^2 \frac{\Delta\phi}2 + \cos\phi_x \cos\phi_y \sin^2 \frac{\Delta\lambda}2}",
        inline=Inline(Haversine(), OnSphere(), columns=2),
        good_for="places, as latitude and longitude in radians; times 6371 for kilometres",
    ),
)
