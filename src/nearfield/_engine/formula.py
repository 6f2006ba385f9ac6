"""What a metric tells the engine: a few hooks in plain arithmetic on symbolic values."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from nearfield._codegen import elementary  # noqa: F401  (gives symbolic values NumPy's functions)
from nearfield._codegen.symbolic import Value

BLUR_SHARE = 1e-5
"""See `Formula.carried`."""


class Given:
    """A formula's run-time parameters by name, beside `columns` and the rows' extras `x` and `y`.

    A rescue has `read_x` and `read_y` for any element of the rows, the pointer `parameters`, and the `doubted` lanes.
    """

    def __init__(self, read: Callable[[str], Any]) -> None:
        self._read = read

    def __getattr__(self, name: str) -> Any:
        return self._read(name)


class Fold(Protocol):
    """Another pass over the columns of the same pairs."""

    def __call__(self, term: Callable[[Any, Any, Given], Any], combine: Any = ...) -> Value: ...


class Traits(NamedTuple):
    """What holds for one formula's arithmetic, and lets the engine skip work. A subclass inherits none of it."""

    of_differences: bool = False
    """term(x, y) is term(x - y, 0), to the last bit."""
    grows: bool = False
    """The result grows as any y moves away from its x, so the formula is its own `floor`."""
    squares_factor: float | None = None
    """The result times this is the squared Euclidean distance between the rows times `scales`. With 0, the result is
    that distance itself."""
    is_negative_dot: bool = False


@dataclass(frozen=True, kw_only=True)
class Formula:
    """distance = root(finish(combine of term(x[k], y[k]) over the columns k)).

    A non-finite cell must make the result non-finite: that is how searches find bad input without a pass
    of their own. The repr names the compiled code, so whatever changes the code must be a field.
    """

    split: bool = False
    """Each column comes as two floats whose sum is the value; `x - y` and `x != y` use both."""
    carried: int = 0
    """Blocks, each as long as the folded columns, that follow them and that only the rescue reads.

    The last extra is then the row's blur. A rescued result differs from the fold's by at most BLUR_SHARE of the two
    rows' blurs, which a tree and a screen allow for.
    """

    symmetric: ClassVar[bool] = True
    traits: ClassVar[Traits] = Traits()
    totals: ClassVar[int] = 1
    """How many values `term` returns; `finish` gets as many totals."""
    start: ClassVar[float] = 0
    root_ulps: ClassVar[int] = 0
    """By how many units in the last place `root` may fail to be monotonic."""
    extras: ClassVar[int] = 0
    """Trailing columns of a prepared row that are not folded. `finish` reads them from `given.x` and `given.y`."""
    extras_lower_it: ClassVar[bool] = False
    """For a floor: whether it falls as the other row's extras grow, rather than rising."""
    skips_missing: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        cls.traits = vars(cls).get("traits", Traits())

    def scales(self, parameters: Any) -> Any:
        """See `Traits.squares_factor`."""
        return 1.0

    def spreads(self, parameters: Any) -> tuple[Any, Any]:
        """About what a difference of 1 counts for in each column, and the most that any can. A tree splits by these."""
        return self.scales(parameters), math.inf

    @property
    def has_length(self) -> bool:
        return self.traits.squares_factor is not None

    @property
    def is_norm(self) -> bool:
        """Whether, in few columns, a box's floor is sure to be near its rows' results."""
        return self.has_length or self.traits.of_differences

    def length(self, result: Value) -> Any:
        """If `has_length`: the greatest Euclidean distance, times `scales`, between rows that have this result."""
        result, factor = result + float(result.limits.smallest_normal), self.traits.squares_factor  # for underflow
        return np.sqrt(result * factor) if factor else result

    @property
    def cost(self) -> float:
        """The time of one term, relative to a squared difference."""
        return 1

    @property
    def scalars(self) -> Sequence[str]:
        return ()

    @property
    def per_column(self) -> Sequence[str]:
        return ()

    def term(self, x: Any, y: Any, given: Given) -> Any:
        raise NotImplementedError

    def combine(self, total: Any, term: Any) -> Any:
        return total + term

    def finish(self, total: Any, given: Given) -> Any:
        return total

    def root(self, key: Any, given: Given) -> Any:
        """A costly, increasing last step. Searches rank without it and apply it to the winners."""
        return key

    def trusted(self, limits: Any, given: Given) -> tuple[Any, Any] | None:
        """The results that need no `rescue`, as (low, high or None for any finite one), from the dtype's `finfo`."""
        return None

    def rescue(self, fold: Fold, result: Any, given: Given) -> Any:
        """The result again, by a slower route that is right over the whole range."""
        raise NotImplementedError

    @property
    def floor(self) -> "Formula | None":
        """A formula that never exceeds this one and grows with each |x - y|, which lets a tree skip boxes."""
        return self if self.traits.grows else None

    @property
    def squared(self) -> "Formula | None":
        """The formula of which this one is the square root."""
        return None

    def folded_columns(self, width: Any) -> Any:
        """Of a prepared row of this width."""
        return (width - self.extras) // (1 + self.split + self.carried)

    @property
    def has_root(self) -> bool:
        return type(self).root is not Formula.root


@dataclass(frozen=True, kw_only=True)
class DotProduct(Formula):
    """For products of matrices. Unlike BLAS, the tile's bits ignore a row's position."""

    def term(self, x: Any, y: Any, given: Given) -> Any:
        return x * y
