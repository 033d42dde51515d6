"""The whole binned fit: survey the rows, draw the grids, and descend to the best weights for their cells."""

import time
from dataclasses import dataclass

import numpy as np

from svm_core.binned.audit import BinnedCertificate
from svm_core.binned.descent import Descent
from svm_core.binned.drawing import draw
from svm_core.binned.groups import Groups
from svm_core.binned.losses import Loss
from svm_core.binned.survey import survey
from svm_core.errors import CannotBinError
from svm_core.fitting import Fit
from svm_core.monitor import Monitor
from svm_core.partitions.interface import Partitions
from svm_core.partitions.partition import Weighting
from svm_core.solver.outcome import Outcome
from svm_core.stored.machines import BinnedMachine
from svm_core.svm import SvmSettings
from svm_core.weights import require_weight

MOST_EPOCHS = 1000
MOST_COEFFICIENTS = 500_000_000  # rows x outputs: 2 GB in the driver, and as much again for a checkpoint's copy
FOLD_GAP = 0.02  # takes about half the epochs of the usual tol
_ADVICE = {
    Outcome.OUT_OF_BUDGET: "the solver used up its epochs; lower C, use a squared loss, or raise tol or max_iter",
    Outcome.STALLED: "the float32 rounding of the cells' weights undoes each further step; raise tol, or lower C",
}


def require_coefficients_fit(rows: int, classes: int) -> None:
    coefficients = rows * (classes if classes > 2 else 1)
    if coefficients > MOST_COEFFICIENTS:
        raise CannotBinError(
            f"the binned kernel keeps a coefficient in memory for each row and output, which makes {coefficients:,}, "
            f"and the limit is {MOST_COEFFICIENTS:,}. Train on fewer rows or classes, or use the linear kernel"
        )


@dataclass(frozen=True, kw_only=True)
class BinnedFit(Fit):
    """It has `converged` if each output's relative duality gap is within tol, on the kernel of its own grids."""

    certificate: BinnedCertificate

    def failure(self, tol: float) -> str:
        advice = _ADVICE.get(self.outcome, self.outcome.advice)
        return f"the duality gap is {self.certificate.gap.max():.3g}, over tol={tol:g}: {advice}"


@dataclass(frozen=True)
class BinnedSettings:
    """For C-classification and epsilon-regression, with plain or squared slacks. Many classes go against the rest.

    The intercept is not a variable. It is the weighted mean of the targets, which for classes are +1 and -1, and the
    cells' weights fit what is left. Least squares then shifts it a little, so that the residuals add up to zero, unless
    that would put the gap over tol. The certificate is for the intercept that is stored.

    A fold's fit stops at a rough gap.
    """

    exact: SvmSettings  # gives gamma, the problem, tol, max_seconds, and max_steps, which counts epochs
    grids: int

    def fit(self, partitions: Partitions, weighting: Weighting, monitor: Monitor) -> BinnedFit:
        exact, is_fold = self.exact, weighting.held_out is not None
        deadline, gamma = time.monotonic() + exact.max_seconds, exact.kernel.gamma
        seen = survey(partitions, weighting)
        if not is_fold or not seen.counts.any():  # a fold makes do with the classes that it has
            require_weight(seen.class_totals)
        require_coefficients_fit(int(seen.counts.sum()), len(seen.class_totals))
        loss = Loss.of(exact.problem, seen)
        outputs = len(loss.intercepts)
        drawn = draw(seen, gamma, self.grids, outputs, weighting.seed)
        descent = Descent(Groups(partitions, weighting, seen, drawn, outputs), seen, drawn, loss, weighting.seed)
        tol = max(exact.tol, FOLD_GAP) if is_fold else exact.tol
        outcome, certificate = descent.run(tol, exact.max_steps or MOST_EPOCHS, deadline, monitor)

        weights = np.array(descent.weights.reshape(drawn.grids.offsets[-1], -1)[:, :outputs])
        machine = BinnedMachine(exact.kernel, drawn.grids, weights, np.array(certificate.intercept))
        metrics = {
            "n_grids": self.grids,
            "n_cells": len(weights),
            "duality_gap": float(certificate.gap.max()),
            "primal_objective": float(certificate.primal.sum()),
            "dual_objective": float(certificate.dual.sum()),
            "epochs": descent.epochs,
        }
        if len(weighting.classes) > 1:
            with np.errstate(divide="ignore"):
                metrics["margin"] = float(certificate.squared_norm.max() ** -0.5)
        return BinnedFit(machine, outcome, metrics, pairwise=len(weighting.classes) <= 2, certificate=certificate)
