"""Classification with squared slacks (Cortes and Vapnik, 1995). The second class is y = +1.

primal:  minimise |w|^2 / 2 + sum(C slack^2)  subject to  y g(x) >= 1 - slack
dual:    beta = y alpha with 0 <= alpha,  p = y,  sum(beta) = 0,  and a ridge of 1 / (2 C) on the diagonal of K

On overlapping classes the hinge's g tends to +1 or -1, whatever the odds. This g tends to 2 P(y = +1) - 1, so it
also puts the rows in order. Its price is that most rows become support vectors.
"""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from svm_core.partitions.partition import Partition
from svm_core.problems.classification import CClassification
from svm_core.solver.smo import DIAGONAL_RANGE
from svm_core.solver.variables import Variables
from svm_core.stored.matrices import Array

FOLD_GAP = 0.02  # between classes that weigh alike
LEAST_PRICE = DIAGONAL_RANGE  # a row's C times its weight counts as at least this, so that its ridge suits the tiles


@dataclass(frozen=True, kw_only=True)
class SquaredHinge(CClassification):
    in_batches: ClassVar[bool] = False
    has_ridge: ClassVar[bool] = True

    @property
    def bound(self) -> float:
        return np.inf

    def fold_tol(self, totals: Array) -> float:
        """All rows stay in play, so each tenth of the gap costs as much as the last.

        The commoner class's slack is about twice the rarer one's share, and the gap must be small beside that.
        """
        return float(FOLD_GAP * 2 * totals.min() / max(totals.min() + totals.max(), 1e-300))

    def variables(self, partition: Partition) -> Variables:
        boxed = super().variables(partition)
        prices, rises = np.maximum(boxed.upper - boxed.lower, LEAST_PRICE), boxed.linear > 0
        return replace(boxed, lower=np.where(rises, 0, -np.inf), upper=np.where(rises, np.inf, 0), ridge=0.5 / prices)
