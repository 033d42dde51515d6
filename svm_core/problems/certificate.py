"""The proof of optimality, from sums that each block of rows computes for itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from svm_core.methods.settings import labels_of
from svm_core.solver.converge import Outcome
from svm_core.solver.variables import Extremes, Variables
from svm_core.stored.matrices import Array


class Balance(NamedTuple):
    """What the intercept depends on."""

    extremes: Extremes
    free_gradient: float
    free: int

    @classmethod
    def of(cls, variables: Variables) -> "Balance":
        free = variables.gradient[variables.free()]
        return cls(variables.extremes(), float(free.sum()), len(free))


def intercept_of(parts: Sequence[Balance]) -> float:
    """As LIBSVM: the mean over the free support vectors, else the middle of the optimal range."""
    if free := sum(part.free for part in parts):
        return sum(part.free_gradient for part in parts) / free
    limits = [limit for limit in Extremes.over([part.extremes for part in parts]) if np.isfinite(limit)]
    return float(np.mean(limits)) if limits else 0.0


def slack_of(variables: Variables, intercept: float) -> Array:
    """max(0, 1 - y g), where g = y - G + intercept."""
    return np.asarray(np.maximum(labels_of(variables.upper) * (variables.gradient - intercept), 0))


class Sums(NamedTuple):
    rows: int
    alpha: float
    squared_norm: float  # of w
    penalty: float  # the sum of C * slack
    slack: float
    largest_slack: float
    free: int
    bounded: int
    inside: int  # rows inside the margin by more than tol
    misclassified: int

    @classmethod
    def of(cls, variables: Variables, intercept: float, tol: float) -> "Sums":
        beta, slack, bounds = variables.beta, slack_of(variables, intercept), variables.upper - variables.lower
        free = int(np.count_nonzero(variables.free()))
        return cls(
            len(beta),
            float(np.abs(beta).sum()),
            float(np.sum(beta * (labels_of(variables.upper) - variables.gradient))),
            float(np.sum(np.where(np.isfinite(bounds), bounds, 0) * slack)),
            float(slack.sum()),
            float(slack.max(initial=0)),
            free,
            int(np.count_nonzero(beta)) - free,
            int(np.count_nonzero(slack > tol)),
            int(np.count_nonzero(slack > 1)),
        )

    @classmethod
    def over(cls, parts: Sequence["Sums"]) -> "Sums":
        total = cls._make(map(sum, zip(*parts, strict=True)))
        return total._replace(largest_slack=max(part.largest_slack for part in parts))


@dataclass(frozen=True)
class Certificate:
    outcome: Outcome
    kkt_gap: float
    sums: Sums
    hard: bool = False

    @property
    def dual_objective(self) -> float:
        return self.sums.alpha - self.sums.squared_norm / 2

    @property
    def primal_objective(self) -> float:
        if not self.hard:
            return self.sums.squared_norm / 2 + self.sums.penalty
        least = 1 - self.sums.largest_slack  # w / least meets every constraint
        return self.sums.squared_norm / 2 / least**2 if least > 0 else np.inf

    @property
    def duality_gap(self) -> float:
        primal = self.primal_objective
        return max(1 - self.dual_objective / primal, 0.0) if primal > 0 else 0.0

    @property
    def margin(self) -> float:
        return self.sums.squared_norm**-0.5 if self.sums.squared_norm > 0 else np.inf


def summarise(certificates: Sequence[Certificate], definite: bool) -> dict[str, float]:
    """Over the class pairs: objectives and counts add up, gaps are the worst, the margin is the least."""
    sums = Sums.over([each.sums for each in certificates])
    summary = {
        "kkt_gap": max(each.kkt_gap for each in certificates),
        "dual_objective": sum(each.dual_objective for each in certificates),
        "n_free_support": sums.free,
        "n_bounded_support": sums.bounded,
        "slack_sum": sums.slack,
        "slack_mean": sums.slack / max(sums.rows, 1),
        "slack_max": sums.largest_slack,
        "n_margin_violations": sums.inside,
        "n_misclassified": sums.misclassified,
    }
    if not definite:  # there is no w, so no margin, and no primal to bound the optimum
        return summary
    return summary | {
        "primal_objective": sum(each.primal_objective for each in certificates),
        "duality_gap": max(each.duality_gap for each in certificates),
        "margin": min(each.margin for each in certificates),
    }
