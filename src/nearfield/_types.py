"""The names by which the whole package knows its arrays and tables."""

from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Reals: TypeAlias = NDArray[np.floating[Any]]
Integers: TypeAlias = NDArray[np.intp]
OnZero: TypeAlias = Literal["split", "first", "raise"]
Library: TypeAlias = Literal["pandas", "polars"]
Algorithm: TypeAlias = Literal["auto", "ball_tree", "kd_tree", "brute"]
"""scikit-learn's choice of route, which is accepted and changes nothing."""
Table: TypeAlias = Any
"""Records as given: anything with a `shape` and a `dtype` whose row slices are arrays, dense or sparse."""
Rows: TypeAlias = Any
"""A block of records in the form that one measure works on. It has a `shape`, and rows can be sliced."""
