"""Random grids over the feature space. The share of them in which two rows share a cell is a kernel."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .matrices import Array


@dataclass(frozen=True)
class Grids:
    """Grid g has the cuts `starts[g]:starts[g + 1]`, and `sizes[g]` cells.

    A row's cell in a grid is the sum of the `keys` of those cuts that it lies above, modulo the grid's size. In a
    shallow grid the keys are place values, so every box has its own cell. In a deep one they are random: a hash.
    """

    features: Array  # int32: the feature that each cut divides
    cuts: Array  # float32. A feature is rounded to float32 before it is compared
    keys: Array  # uint16
    starts: Array
    sizes: Array  # powers of two, up to 65,536

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def offsets(self) -> Array:
        """The number of each grid's first cell, and then the number of all the cells."""
        return np.append(0, np.cumsum(self.sizes))

    def cells(self, X: Array) -> Array:
        """Returns (rows, grids) of cell numbers. It takes memory for rows x cuts, so give it few rows."""
        with np.errstate(over="ignore"):
            is_above = X.astype(np.float32)[:, self.features] > self.cuts
        sums = np.zeros((len(X), len(self.cuts) + 1), np.uint16)
        np.cumsum(is_above * self.keys, axis=1, dtype=np.uint16, out=sums[:, 1:])
        return np.asarray(self.offsets[:-1] + (np.diff(sums[:, self.starts], axis=1) & (self.sizes - 1)))
