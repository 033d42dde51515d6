"""What an SVM fit is asked for, and one pair of classes as a quadratic programme."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from svm_core.partitions.partition import Partition, Weighting
from svm_core.stored.kernel import Kernel
from svm_core.stored.matrices import Array

# A task hands back what it has after this long, so that checkpoints are never a minute apart.
SLICE_SECONDS = 40.0


@dataclass(frozen=True)
class SvmSettings:
    kernel: Kernel
    C: float = 1.0
    tol: float = 1e-3
    max_rows: int | None = None  # in one node of the cascade; None solves a single partition as it is
    max_steps: int | None = None
    shrinking: bool = True
    max_seconds: float = np.inf  # of a solve in memory

    @property
    def hard(self) -> bool:
        return np.inf == self.C

    def step_limit(self, rows: int) -> float:
        """Ten times LIBSVM's limit. A hard margin that needs more than LIBSVM's own is hopelessly thin."""
        if self.max_steps is not None:
            return self.max_steps
        return max(1e7, 100.0 * rows) * (1 if self.hard else 10)


class Terms(NamedTuple):
    """The rows of one partition that take part: y is the linear term, and the bounds are on y * alpha."""

    positions: Array
    y: Array
    lower: Array
    upper: Array


@dataclass(frozen=True)
class Pair:
    """The class `second` is +1."""

    first: int
    second: int
    weighting: Weighting
    C: float

    def terms(self, partition: Partition) -> Terms:
        codes, weights = partition.codes, self.weighting.of(partition)
        positions = np.flatnonzero(((codes == self.first) | (codes == self.second)) & (weights > 0))
        y = np.where(codes[positions] == self.second, 1.0, -1.0)
        bound = y * self.C * weights[positions]
        return Terms(positions, y, np.minimum(bound, 0), np.maximum(bound, 0))


def labels_of(upper: Array) -> Array:
    """y, from the upper bounds on y * alpha."""
    return np.where(upper > 0, 1.0, -1.0)
