"""Epsilon-regression (Vapnik, 1995).

primal:  minimise |w|^2 / 2 + sum(C slack)  subject to  |y - g(x)| <= epsilon + slack
dual:    two variables a row, in [0, C] and [-C, 0], with p = y - epsilon and y + epsilon;  sum(beta) = 0
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from svm_core.partitions.partition import Partition
from svm_core.problems.certificate import Placement
from svm_core.problems.problem import Problem, Terms
from svm_core.stored.matrices import Array


@dataclass(frozen=True, kw_only=True)
class EpsilonRegression(Problem):
    per_row: ClassVar[int] = 2
    epsilon: float

    def terms(self, partition: Partition) -> Terms:
        positions, weights = self.members(partition)
        assert partition.targets is not None
        linear = np.add.outer(partition.targets[positions], [-self.epsilon, self.epsilon]).ravel()
        return Terms(positions.repeat(2), np.tile(np.array([0, 1], np.int8), len(positions)), linear, weights.repeat(2))

    def place(self, offsets: Array) -> Placement:
        return Placement(offsets[0], tube=self.epsilon)
