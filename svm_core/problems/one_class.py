"""The one-class SVM (Schölkopf, Platt, Shawe-Taylor, Smola and Williamson, 2001), scaled as in LIBSVM.

primal:  minimise |w|^2 / 2 - nu sum(weight) rho + sum(weight slack)  subject to  w'x >= rho - slack
dual:    0 <= beta <= weight,  p = 0,  sum(beta) = nu sum(weight)

The model is g(x) = w'x - rho, which is negative for an outlier.
"""

from dataclasses import dataclass

import numpy as np

from svm_core.partitions.partition import Partition
from svm_core.problems.certificate import Certificate
from svm_core.problems.problem import Problem, Terms
from svm_core.solver.variables import Extremes
from svm_core.stored.matrices import Array


@dataclass(frozen=True, kw_only=True)
class OneClass(Problem):
    nu: float

    def terms(self, partition: Partition) -> Terms:
        positions, weights = self.members(partition)
        return Terms(positions, np.zeros(len(positions), np.int8), np.zeros(len(positions)), weights)

    @property
    def fills(self) -> tuple[float, ...]:
        return (self.nu,)

    def offsets(self, extremes: Extremes) -> Array:
        """Rows on the frontier go inside it. Left to rounding, a row with many copies there could far exceed nu."""
        return np.asarray(np.maximum(extremes.offsets, extremes.top * (1 + 1e-10 * np.sign(extremes.top)) + 1e-12))

    def doubt(self, certificate: Certificate) -> str | None:
        return certificate.doubt_without_linear_term("the kernel's origin lies among the rows: use rbf")
