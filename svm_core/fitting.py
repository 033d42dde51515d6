"""What every type of model provides: `Settings` that can fit it, and the `Fit` that they return."""

from dataclasses import dataclass, field
from typing import Protocol

from svm_core.methods.settings import SolverSettings
from svm_core.methods.solutions import Solutions
from svm_core.monitor import Monitor
from svm_core.partitions.interface import Partitions
from svm_core.partitions.partition import Weighting
from svm_core.solver.outcome import Outcome
from svm_core.stored.machines import Machine


@dataclass(frozen=True)
class Fit:
    machine: Machine
    outcome: Outcome = Outcome.CONVERGED  # anything else is a failure; a perceptron that ends on max_epochs is none
    metrics: dict[str, float] = field(default_factory=dict)
    doubt: str | None = None  # about a fit that has converged
    pairwise: bool = False  # the machine has an output for each pair of classes, and not for each class
    log_odds: bool = False  # its outputs give probabilities without a calibration
    svm: SolverSettings | None = None  # this and `solutions` are None for any other model
    solutions: Solutions | None = None

    @property
    def converged(self) -> bool:
        """Whether the method met its own test for stopping, and did not just reach a limit."""
        return self.outcome is Outcome.CONVERGED

    def failure(self, tol: float) -> str:
        return self.solutions.certificate.failure(tol) if self.solutions else self.outcome.advice


class Settings(Protocol):
    """The parameters of one type of model. `training.fit` and `training.train` take any of them."""

    def fit(self, partitions: Partitions, weighting: Weighting, monitor: Monitor) -> Fit: ...
