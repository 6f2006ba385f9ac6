"""A metric bound to its parameters and a dtype: all that a reduction sees of it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nearfield._engine.filling import pairs_before
from nearfield._engine.geometry import Geometry
from nearfield._engine.reduction import Job, Reduction
from nearfield._engine.sweep import sweep_ready
from nearfield._runtime import tuning
from nearfield._runtime.memory import allocate
from nearfield._types import Array, Rows, Table


class Measure:
    """Subclasses give `rows`, `fill` and `zip`. Methods that return an int give 1 if a result may not be finite."""

    symmetric = True
    geometry = Geometry()
    skips_missing = False
    fills_missing = False
    is_plain = False
    """Whether working rows are just the records in the working dtype."""
    parallel = True
    signed_name = ""
    """The metric's name, if its distances are negative by design."""
    undefined = "the metric is NaN for it"
    """Why a pair of finite rows may have no distance."""

    def __init__(self, dtype: np.dtype[Any], columns: int, cost: float = 1) -> None:
        self.dtype, self.columns = dtype, columns
        self.pair_ns = (columns * cost + tuning.PAIR_STEPS) * dtype.itemsize * tuning.STEP_NS
        self.row_ns = columns * dtype.itemsize * tuning.READ_NS
        self.for_dense = self
        """The same measure for dense tables on both sides."""
        self.adapts = type(self).against is not Measure.against

    @property
    def allows_missing(self) -> bool:
        return self.skips_missing or self.fills_missing

    @property
    def for_centers(self) -> "Measure":
        """The same measure, for rows that may be means of records too."""
        return self

    def is_short(self, records: int, others: int) -> bool:
        """Whether a job is best done in one piece, on the calling thread."""
        return records * others * self.pair_ns + (records + others) * self.row_ns < tuning.HANDOFF_NS

    def against(self, records: Table, others: Table) -> "Measure":
        """This measure, or one adapted to the values in these tables."""
        return self

    def rows(self, block: Any, packed: bool = False) -> Rows:
        """A block in working form. It may stay column-major if it is only going to be `packed`."""
        raise NotImplementedError

    def arrays(self, rows: Rows) -> list[Array]:
        """Those in which working rows lie."""
        return [rows] if isinstance(rows, np.ndarray) else list(getattr(rows, "arrays", ()))

    def temporary_bytes(self, table: Table) -> int:
        """The memory that `rows` takes for one row of `table`."""
        return self.columns * self.dtype.itemsize

    def fill(self, records: Rows, others: Rows, out: Array) -> int:
        """Each record against each of the (packed) others. The rows of `out` must be contiguous."""
        raise NotImplementedError

    def zip(self, records: Rows, others: Rows, out: Array) -> None:
        """Each record against the same row of the others."""
        raise NotImplementedError

    def block(self, records: Rows, others: Rows) -> tuple[Array, int]:
        """`fill` into a new array."""
        distances = allocate((records.shape[0], others.shape[0]), self.dtype)
        return distances, self.fill(records, others, distances)

    def coordinates(self, sample: Array | None = None) -> Callable[[Array], Array]:
        """If Euclidean: the function that gives a block as float64 points, from an origin among the `sample` if any."""
        origin = 0 if sample is None else np.quantile(self.rows(sample), 0.5, axis=0, method="lower")

        def points(block: Array) -> Array:
            offsets = np.subtract(self.rows(block), origin, dtype=np.float64)
            is_split = offsets.shape[1] > block.shape[1]
            return (offsets[:, ::2] + offsets[:, 1::2] if is_split else offsets) * self.geometry.scales

        return points

    def fill_condensed(self, rows: Rows, first: int, stop: int, out: Array) -> None:
        """Each row from `first` to `stop` against all that follow it."""
        count = rows.shape[0]
        height = max(1, tuning.BLOCK_BYTES // (count * self.dtype.itemsize))
        for top in range(first, stop, height):
            distances, _ = self.block(rows[top : min(top + height, stop)], rows)
            cells = distances[np.arange(count) > np.arange(top, top + len(distances))[:, None]]
            out[pairs_before(top, count) - pairs_before(first, count) :][: len(cells)] = cells

    def fuses(self, records: int, others: int) -> bool:
        """Whether `sweep` works without a block of distances."""
        return False

    def sweep(self, reduction: Reduction, records: Rows, others: Rows, job: Job, first: int = 0) -> int:
        """Run a reduction over the (packed) records. The others are numbered from `first`."""
        distances, flag = self.block(records, others)
        return flag | sweep_ready(reduction, distances, job, first)
