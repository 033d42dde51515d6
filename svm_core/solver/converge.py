"""The one loop of every SMO fit: descend with quick kernel values, audit in float64, change precision if need be."""

from typing import NamedTuple, Protocol

from svm_core.solver.descent import Budget
from svm_core.solver.outcome import Outcome
from svm_core.solver.rounding import Rounding
from svm_core.solver.variables import Extremes

AIM = 0.9  # of tol: the rest is room for what the audit corrects
AUDITS = 3  # failed audits before the tiles change to float64, and then before the fit is called stalled


class Findings(NamedTuple):
    """Of an audit, over all the variables."""

    extremes: Extremes
    rounding: Rounding
    noise: float  # in the float64 gradient itself


class Optimiser(Protocol):
    budget: Budget

    def descend(self, tol: float) -> bool:
        """Reach this gap, or return False."""

    def audit(self) -> Findings: ...

    def use_float64(self) -> None: ...


def allowed_error(tol: float, largest_bound: float) -> float:
    """The error in one kernel value that keeps a gradient's error well under `tol`."""
    return tol / (16 * max(largest_bound, 1e-300))


def converge(optimiser: Optimiser, tol: float) -> tuple[Outcome, Findings]:
    """CONVERGED means a gap of at most `tol` in float64, over all the variables."""
    for exact in (False, True):
        if exact:
            optimiser.use_float64()
        for _ in range(AUDITS):
            moving = optimiser.descend(AIM * tol)
            findings = optimiser.audit()
            if findings.noise > tol:
                return Outcome.ROUNDING, findings
            if findings.extremes.gap <= tol:
                return Outcome.CONVERGED, findings
            if optimiser.budget.spent:
                return Outcome.OUT_OF_BUDGET if optimiser.budget.steps <= 0 else Outcome.OUT_OF_TIME, findings
            if not moving:
                break
    return Outcome.STALLED, findings
