"""C-classification (Cortes and Vapnik, 1995), for one pair of classes. The second is y = +1.

primal:  minimise |w|^2 / 2 + sum(C slack)  subject to  y g(x) >= 1 - slack
dual:    beta = y alpha with 0 <= alpha <= C,  p = y,  sum(beta) = 0
"""

from dataclasses import dataclass

import numpy as np

from svm_core.partitions.partition import Partition
from svm_core.problems.certificate import Certificate
from svm_core.problems.problem import Problem, Terms


@dataclass(frozen=True, kw_only=True)
class Classification(Problem):
    def terms(self, partition: Partition) -> Terms:
        positions, weights = self.members(partition)
        sides = (partition.codes[positions] == self.classes[0]).astype(np.int8)
        return Terms(positions, sides, 1.0 - 2 * sides, weights)

    def figures(self, certificate: Certificate) -> dict[str, float]:
        return {"n_misclassified": int(certificate.misclassified.sum()), "margin": float(certificate.margin.min())}
