"""What squaring the slacks does to any formulation's dual: the boxes lose their far ends, and K gains a ridge."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from svm_core.partitions.partition import Partition
from svm_core.problems.problem import Problem
from svm_core.solver.smo import DIAGONAL_RANGE
from svm_core.solver.variables import Variables
from svm_core.stored.matrices import Array

LEAST_PRICE = DIAGONAL_RANGE  # a row's C times its weight counts as at least this, so that its ridge suits the tiles


@dataclass(frozen=True, kw_only=True)
class SquaredSlacks(Problem):
    """Comes first among the bases of a formulation."""

    in_batches: ClassVar[bool] = False
    has_ridge: ClassVar[bool] = True

    @property
    def bound(self) -> float:
        return np.inf

    def members(self, partition: Partition) -> tuple[Array, Array]:
        positions, weights = super().members(partition)
        return positions, np.maximum(weights, LEAST_PRICE / self.C)

    def variables(self, partition: Partition) -> Variables:
        boxed = super().variables(partition)
        prices, rises = boxed.upper - boxed.lower, boxed.lower == 0
        return replace(boxed, lower=np.where(rises, 0, -np.inf), upper=np.where(rises, np.inf, 0), ridge=0.5 / prices)
