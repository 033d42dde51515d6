"""nu-classification (Schölkopf, Smola, Williamson and Bartlett, 2000), scaled as in LIBSVM.

primal:  minimise |w|^2 / 2 - nu sum(weight) rho + sum(weight slack)  subject to  y g(x) >= rho - slack
dual:    beta = y alpha with 0 <= alpha <= weight,  p = 0,  sum(alpha) = nu sum(weight) / 2 in each class

The model is divided by rho, which puts the margin at 1. The objectives and the KKT gap are not.
"""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from svm_core.errors import InfeasibleNuError
from svm_core.partitions.partition import Partition, Weighting
from svm_core.problems.certificate import Certificate, Placement
from svm_core.problems.classification import CClassification
from svm_core.problems.problem import Problem, Terms
from svm_core.stored.matrices import Array

LEAST_RHO = 1e-9  # w is zero where nu is too small for the overlap of the classes, and so is rho


@dataclass(frozen=True, kw_only=True)
class NuClassification(CClassification):
    in_batches: ClassVar[bool] = False
    nu: float
    totals: tuple[float, float] = (1.0, 1.0)  # the weight of the second class, then of the first

    def require_feasible(self, totals: Array) -> None:
        least = totals[totals > 0].min()
        if self.nu > (most := 2 * least / (least + totals.max())) * (1 + 1e-12):
            raise InfeasibleNuError(self.nu, most)

    def posed(self, weighting: Weighting, totals: Array, classes: tuple[int, ...], output: int) -> Problem:
        first, second = totals[list(classes)].tolist()
        if not (first and second):  # the class that is there wins
            return CClassification().posed(weighting, totals, classes, output)
        posed = replace(self, nu=min(self.nu, 2 * min(first, second) / (first + second)), totals=(second, first))
        return Problem.posed(posed, weighting, totals, classes, output)

    def terms(self, partition: Partition) -> Terms:
        terms = super().terms(partition)
        return terms._replace(linear=np.zeros(len(terms.linear)))

    @property
    def fills(self) -> tuple[float, ...]:
        return tuple(self.nu * sum(self.totals) / 2 / total for total in self.totals)

    def place(self, offsets: Array) -> Placement:
        rho = max((offsets[1] - offsets[0]) / 2, LEAST_RHO)
        return Placement(offsets.mean() / rho, 1 / rho)

    def doubt(self, certificate: Certificate) -> str | None:
        return certificate.doubt_without_linear_term("nu is too small for the overlap of the classes: raise it")
