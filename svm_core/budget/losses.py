"""The losses that a budget can minimise, each as the alpha that a slack implies.

A variable's alpha is its price (C times its weight) times its *share*: clip(slack / band + centre, 0, cap).
"""

from dataclasses import dataclass

import numpy as np

from svm_core.problems.problem import Problem
from svm_core.stored.matrices import Array


@dataclass(frozen=True)
class Loss:
    power: int  # of the slack
    centre: float  # the share at a slack of zero
    cap: float
    fixed_band: float | None  # None if the loss is smoothed, and its band must narrow

    def shares(self, widths: Array) -> Array:
        """Returns the shares of slacks that are given in units of the band."""
        return np.asarray((widths + self.centre).clip(0, self.cap))

    def curved(self, widths: Array) -> Array:
        """Returns which of those slacks lie where the loss has curvature."""
        return np.asarray((widths > -self.centre) & (widths < self.cap - self.centre))

    def penalty(self, prices: Array, slacks: Array) -> float:
        """Returns the true loss, with no smoothing."""
        return float(np.sum(prices * np.maximum(slacks, 0) ** self.power))

    def ridges(self, prices: Array) -> Array:
        """Returns what the dual adds to the diagonal of K."""
        return np.zeros_like(prices) if self.fixed_band is None else np.asarray(self.fixed_band / prices)


HINGE = Loss(power=1, centre=0.5, cap=1.0, fixed_band=None)  # rounded off within half a band on each side of zero
SQUARED = Loss(power=2, centre=0.0, cap=np.inf, fixed_band=0.5)  # alpha = 2 price slack, which is its own derivative


def loss_of(problem: Problem) -> Loss:
    return SQUARED if problem.has_ridge else HINGE
