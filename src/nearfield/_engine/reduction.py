"""What a reduction declares: the fields of its job, what it does with a tile, its bound, and how results merge."""

import functools
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numba
import numpy as np

from nearfield._codegen.control import Pointer
from nearfield._codegen.staging import staged
from nearfield._codegen.symbolic import Value, lane_numbers, where
from nearfield._runtime.compiler import Kernel, Native, array_type, helper
from nearfield._runtime.once import cached_property
from nearfield._types import Array

Job = Any
"""A reduction's inputs and results: a named tuple whose fields are `Annotated` with a `Field`."""

Numbers = Value | Pointer
"""Which rows a tile holds: the number of the first of a run, or the address of a list of their numbers."""


def number_at(numbers: Numbers, at: Value) -> Value:
    return numbers[at].to(at.element) if isinstance(numbers, Pointer) else numbers + at


class Field(NamedTuple):
    dtype: Any = None
    """None for the working dtype."""
    dimensions: int = 1
    """0 for a number."""
    role: Literal["shared", "of records", "result"] = "shared"
    """The last axis of the last two runs over the records, and the driver cuts it to each block's."""


@helper
def no_state(job: Native, state: Native, record: int, lanes: int) -> None:
    """The `start` of a reduction that keeps everything in its job."""


@helper
def always_sure(job: Native, state: Native, record: int, lanes: int, root: Native, spare: Native) -> bool:
    """The `finish` of a reduction that writes as it folds."""
    return True


@dataclass(frozen=True, eq=False)
class Reduction:
    """Compiled helpers that work on a panel of records, of which the first is `record`, and on that panel's `state`.

    - `start(job, state, record, lanes)` readies the state.
    - `fold(job, state, record, lanes, tile, numbers, count)` takes in `count` others. NaN counts for nothing.
    - `take(job, state, record, lane, other, distance, spare)` takes in one pair, in any order.
    - `finish(job, state, record, lanes, root, spare)` writes the results. `root` is (address, width, parameters). If
      the address is not 0 the tiles held keys, and it returns False to have them again as distances.
    """

    job_type: Any
    dtype: np.dtype[Any]
    fold: Kernel
    start: Kernel = no_state
    finish: Kernel = always_sure
    take: Kernel | None = None
    bound: Literal["radius", "k-th nearest", "other"] | None = None
    """What the state's `bound_row` holds: the distance beyond which no pair matters. Having one needs a `take`."""
    bound_row: int = 0
    state_rows: int = 1
    """Vectors of state for each panel."""
    k: int = 0
    copies: int = 0
    """Of rows that are equal, only so many, with the lowest numbers, can matter. 0 if any can."""
    on_keys: bool = False
    is_mutual: bool = False
    """Whether a pair also matters if it is within the other row's bound, which is in the job's `other_bounds`."""
    splits_others: bool = False
    """Whether the others may come in parts, each with a job of its own."""
    merge: Callable[[Job, Job, Array], None] | None = None
    """`merge(job, a part's job, which records have results yet)`. The order of the parts must not matter."""

    @cached_property
    def _fields(self) -> dict[str, Field]:
        hints = typing.get_type_hints(self.job_type, include_extras=True)
        fields: dict[str, Field] = {name: hint.__metadata__[0] for name, hint in hints.items()}
        return {name: field._replace(dtype=np.dtype(field.dtype or self.dtype)) for name, field in fields.items()}

    @property
    def numba_job(self) -> Any:
        kinds = [
            array_type(dtype, dimensions, writable=True) if dimensions else numba.from_dtype(dtype)
            for dtype, dimensions, _ in self._fields.values()
        ]
        return numba.types.BaseTuple.from_types(kinds, self.job_type)

    def job(self, **values: Any) -> Job:
        """A job, checked: kernels take their arrays on trust."""
        for name, (dtype, dimensions, _) in self._fields.items():
            if dimensions and (values[name].dtype != dtype or values[name].ndim != dimensions):
                raise TypeError(f"{name} of a {self.job_type.__name__} must be {dimensions}-dimensional {dtype}")
        return self.job_type(**values)

    def of_records(self, job: Job, rows: slice | Array, afresh: bool = False) -> Job:
        """The job for some of its records. Results are views if they can be, and else, or if `afresh`, start at 0."""

        def cut(value: Any, field: Field) -> Any:
            if field.role == "result" and not isinstance(rows, slice):
                return np.zeros((*value.shape[:-1], len(rows)), value.dtype, "F" if np.isfortran(value) else "C")
            if field.role == "result" and afresh:
                return np.zeros_like(value[..., rows])
            return value if field.role == "shared" else value[..., rows]

        return self.job_type(*map(cut, job, self._fields.values()))

    def put_back(self, job: Job, rows: Array, own: Job) -> None:
        for whole, part, field in zip(job, own, self._fields.values(), strict=True):
            if field.role == "result" and np.isfortran(whole):  # NumPy is fastest with one item for each record
                record = f"V{whole[:, 0].nbytes}"
                whole.T.view(record)[:, 0][rows] = part.T.view(record)[:, 0]
            elif field.role == "result":
                for target, values in zip(np.atleast_2d(whole), np.atleast_2d(part), strict=True):
                    target[rows] = values

    @cached_property
    def compiled(self) -> Callable[[Callable[["Reduction"], Any]], Any]:
        """`compiled(make)` is `make(self)`, made once: such as this reduction's kernel for one route."""
        return functools.cache(lambda make: make(self))


@staged
def _alone(row: Pointer, lane: Value, distance: Value) -> None:
    row.store(where(lane_numbers(row.panel_lanes) == lane, distance, np.nan))


def taking_by(fold: Kernel) -> Kernel:
    """The `take` of a reduction whose `fold` does not mind the order: a tile of one row, with one lane that counts."""

    def take(job: Native, state: Native, record: int, lane: int, other: int, distance: float, spare: Native) -> None:
        _alone(spare, lane, distance)
        fold(job, state, record, lane + 1, spare, other, 1)

    return helper(take)
