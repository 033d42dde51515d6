"""nu-regression (Schölkopf, Smola, Williamson and Bartlett, 2000), in which the fit chooses the tube.

primal:  minimise |w|^2 / 2 + nu sum(C) epsilon + sum(C slack)  subject to  |y - g(x)| <= epsilon + slack
dual:    two variables a row, in [0, C] and [-C, 0], with p = y;  each side sums to nu sum(C) / 2 in size
"""

from dataclasses import dataclass

from svm_core.problems.certificate import Certificate, Placement
from svm_core.problems.regression import EpsilonRegression
from svm_core.stored.matrices import Array


@dataclass(frozen=True, kw_only=True)
class NuRegression(EpsilonRegression):
    nu: float
    epsilon: float = 0.0

    @property
    def fills(self) -> tuple[float, ...]:
        return (self.nu / 2, self.nu / 2)

    def place(self, offsets: Array) -> Placement:
        return Placement(offsets.mean(), tube=max((offsets[0] - offsets[1]) / 2, 0.0))

    def figures(self, certificate: Certificate) -> dict[str, float]:
        return {"epsilon": float(certificate.tube[0])}
