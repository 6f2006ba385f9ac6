"""The names by which the whole package knows its arrays and tables."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Table: TypeAlias = Any
"""Records as given: anything with a `shape` and a `dtype` whose row slices are arrays, dense or sparse."""
Rows: TypeAlias = Any
"""A block of records in the form that one measure works on. It has a `shape`, and rows can be sliced."""
