"""Classification with squared slacks (Cortes and Vapnik, 1995). The second class is y = +1.

primal:  minimise |w|^2 / 2 + sum(C slack^2)  subject to  y g(x) >= 1 - slack
dual:    beta = y alpha with 0 <= alpha,  p = y,  sum(beta) = 0,  and a ridge of 1 / (2 C) on the diagonal of K

On overlapping classes the hinge's g tends to +1 or -1, whatever the odds. This g tends to 2 P(y = +1) - 1, so it
also puts the rows in order. Its price is that most rows become support vectors.
"""

from dataclasses import dataclass

from svm_core.problems.classification import CClassification
from svm_core.problems.squared_slacks import SquaredSlacks
from svm_core.stored.matrices import Array

FOLD_GAP = 0.02  # between classes that weigh alike


@dataclass(frozen=True, kw_only=True)
class SquaredHinge(SquaredSlacks, CClassification):
    def fold_tol(self, totals: Array) -> float:
        """All rows stay in play, so each tenth of the gap costs as much as the last.

        The commoner class's slack is about twice the rarer one's share, and the gap must be small beside that.
        """
        return float(FOLD_GAP * 2 * totals.min() / max(totals.min() + totals.max(), 1e-300))
