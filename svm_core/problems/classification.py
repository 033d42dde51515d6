"""C-classification (Cortes and Vapnik, 1995), for one pair of classes. The second is y = +1.

primal:  minimise |w|^2 / 2 + sum(C slack)  subject to  y g(x) >= 1 - slack
dual:    beta = y alpha with 0 <= alpha <= C,  p = y,  sum(beta) = 0
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from svm_core.partitions.partition import Partition
from svm_core.problems.certificate import Certificate
from svm_core.problems.problem import Problem, Terms
from svm_core.stored.matrices import Array


@dataclass(frozen=True, kw_only=True)
class CClassification(Problem):
    in_batches: ClassVar[bool] = True

    def terms(self, partition: Partition) -> Terms:
        positions, weights = self.members(partition)
        sides = (partition.codes[positions] != self.classes[-1]).astype(np.int8)
        return Terms(positions, sides, 1.0 - 2 * sides, weights)

    def terms_of_pairs(self, classes: Array, starts: Array, weights: Array) -> tuple[Array, Terms]:
        runs = classes.ravel()
        lengths = (starts[1:] - starts[:-1])[runs]
        ends = np.cumsum(lengths)
        positions = np.arange(ends[-1]) + (starts[runs] - ends + lengths).repeat(lengths)
        sides = (1 - np.arange(len(runs)) % 2).astype(np.int8).repeat(lengths)
        return np.append(0, ends[1::2]), Terms(positions, sides, 1.0 - 2 * sides, weights[positions])

    def figures(self, certificate: Certificate) -> dict[str, float]:
        return {"n_misclassified": int(certificate.misclassified.sum()), "margin": float(certificate.margin.min())}
