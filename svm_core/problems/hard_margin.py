"""Classification with no slack: C is infinite, and the dual is unbounded if the classes overlap.

Any feasible alpha names a point in each class's convex hull, 2|w| / sum(alpha) apart. So |w| / sum(alpha)
bounds the margin from above, and it falls toward zero when the hulls overlap. Here sum(alpha) is p'beta.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from svm_core.errors import NotSeparableError
from svm_core.problems.certificate import Sums
from svm_core.problems.classification import CClassification
from svm_core.solver.variables import Variables

# Alpha grows as 1 / margin^2. Below this share of the data's radius, float64 cannot resolve the gradient.
THINNEST_MARGIN = 1e-6
SEPARATED_GAP = 2.0  # under this KKT gap, every row is on its own side


@dataclass(frozen=True, kw_only=True)
class HardMargin(CClassification):
    in_batches: ClassVar[bool] = False
    C: float = np.inf

    def primal(self, sums: Sums) -> Any:
        least = 1 - sums.largest_slack  # w / least meets every constraint
        return sums.squared_norm / 2 / least**2 if least > 0 else np.inf

    def before_step(self, radius: float) -> Callable[[Variables], None]:
        return partial(self._stretch, radius)

    def require_bounded(self, linear: float, squared_norm: float, radius: float) -> None:
        if (bound := _margin_bound(linear, squared_norm)) <= THINNEST_MARGIN * radius:
            raise NotSeparableError(max(bound, THINNEST_MARGIN * radius))

    def explain_stop(self, gap: float, sums: Sums) -> None:
        if gap >= SEPARATED_GAP:
            raise NotSeparableError(_margin_bound(sums.linear, sums.squared_norm))

    def _stretch(self, radius: float, variables: Variables) -> None:
        """Rescale alpha optimally. SMO alone makes it grow linearly on overlapping classes; this, geometrically."""
        sums = variables.linear - variables.gradient
        alpha, squared_norm = np.abs(variables.beta).sum(), np.einsum("i,i", variables.beta, sums)
        self.require_bounded(alpha, squared_norm, radius)
        if alpha > 1.05 * squared_norm > 0:
            variables.beta *= alpha / squared_norm
            variables.gradient[:] = variables.linear - alpha / squared_norm * sums


def _margin_bound(alpha: float, squared_norm: float) -> float:
    if alpha == 0:
        return np.inf
    ran_away = not 0 < squared_norm < np.inf  # as an indefinite kernel can
    return 0.0 if ran_away else float(np.sqrt(squared_norm) / alpha)
