"""What the methods are asked to solve, and within what limits. `svm_core.svm.SvmSettings` adds the fit."""

from dataclasses import dataclass, field

import numpy as np

from svm_core.problems.classification import CClassification
from svm_core.problems.problem import Problem
from svm_core.stored.kernel import Kernel

# A task hands back what it has after this long, so that checkpoints are never a minute apart.
SLICE_SECONDS = 40.0


@dataclass(frozen=True)
class SolverSettings:
    kernel: Kernel
    problem: Problem = field(default_factory=CClassification)
    tol: float = 1e-3
    max_rows: int | None = None  # in one node of the cascade; None solves a single partition as it is
    max_steps: int | None = None
    shrinking: bool = True
    max_seconds: float = np.inf  # of a solve in memory
    cache_bytes: float = 200 << 20  # for kernel values, in one process
    against_rest: bool = False  # beyond two classes, a problem for each class and not for each pair
    device: str = "cpu"  # "cuda" computes kernel values on a GPU, where `KernelForm.of` finds that it can

    @property
    def needs_vectors(self) -> bool:
        """Whether its method handles the support vectors as rows, so that its cost grows with their number."""
        return self.kernel.name != "linear"

    def step_limit(self, variables: int) -> float:
        """Ten times LIBSVM's limit. Without bounds, a problem that needs more than LIBSVM's own is hopeless."""
        if self.max_steps is not None:
            return self.max_steps
        return max(1e7, 100.0 * variables) * (1 if np.inf == self.problem.C else 10)
