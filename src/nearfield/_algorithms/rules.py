"""What Lloyd's iteration asks of a way to find centres."""

import numpy as np

from nearfield._types import Array, Rows


class Rule:
    """One that is a sum over the records adds up each block as it is assigned. Others wait for all the labels."""

    def origins(self, centers: Array) -> Array:
        """What `partial` needs of the old centres."""
        return centers

    def partial(self, block: slice, labels: Array, origins: Array, rows: Rows | None = None) -> Array:
        """The sums of one block, on any thread. Its working `rows` may be at hand."""
        return np.zeros(0)

    def centers(self, sums: Array, labels: Array, old: Array) -> Array:
        raise NotImplementedError
