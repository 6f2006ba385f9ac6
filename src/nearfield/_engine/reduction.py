"""What a reduction declares."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearfield._runtime.compiler import Kernel, Native, helper
from nearfield._runtime.once import cached_property


@dataclass
class Reduction:
    """Three compiled helpers. `job` is the tuple of arrays and numbers that the caller passed in.

    - `start(job, state, record, lanes)` readies the state of a panel whose first record is `record`.
    - `fold(job, state, record, lanes, tile, first, count)` takes in other rows `first` and on.
    - `finish(job, state, record, lanes, root, width, parameters, spare)` writes the results. If `root`
      is not 0 the tiles held keys, and it returns False to have them again as distances.
    """

    name: str
    """With the dtype and the job, it identifies the compiled code."""
    dtype: np.dtype[Any]
    start: Kernel
    fold: Kernel
    finish: Kernel
    job: Any
    state_rows: int = 1
    """Vectors of state for each panel."""
    bound_row: int = 0
    """The one of them beyond which a distance cannot matter."""
    on_keys: bool = False
    take: Kernel | None = None
    """`take(job, state, record, lane, other, distance, spare)` folds one pair, in any order, for a screen."""
    keeps: int = 0
    """How many nearest rows it keeps, in its state alone until `finish`; 0 if its bound is a radius."""

    @cached_property
    def compiled(self) -> Callable[[Callable[["Reduction"], Kernel]], Kernel]:
        """`compiled(make)` is `make(self)`, made once: the kernel of this reduction for another route."""
        return functools.cache(lambda make: make(self))


@helper
def no_state(job: Native, state: Native, record: int, lanes: int) -> None:
    """The `start` of a reduction that keeps everything in its job."""


@helper
def always_sure(
    job: Native, state: Native, record: int, lanes: int, root: int, width: int, parameters: Native, spare: Native
) -> bool:
    """The `finish` of a reduction that writes as it folds."""
    return True
