"""Wide, sparse rows in partitions. Each round moves the coefficients in one of two ways, and measures their gap.

Where the variables that can move fit in one node, they meet there with those nearest to the margin, for coordinate
descent. Otherwise the round is a proximal step over all the rows.
"""

import time
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from svm_core.kernels.rows import Rows
from svm_core.methods.conclusion import conclude
from svm_core.methods.newton.newton import MOST_IMBALANCE, judge
from svm_core.methods.settings import SolverSettings
from svm_core.methods.solutions import Solutions
from svm_core.methods.sparse import passes
from svm_core.methods.sparse.descent import CoordinateDescent, weights_of
from svm_core.methods.sparse.passes import Point
from svm_core.methods.sparse.proximal import ProximalStep
from svm_core.methods.sparse.state import SharedCoefficients
from svm_core.monitor import Event, Monitor
from svm_core.partitions.interface import Gathering, Partitions
from svm_core.problems.problem import Problem
from svm_core.solver.converge import Findings
from svm_core.solver.outcome import Outcome
from svm_core.solver.rounding import Rounding
from svm_core.solver.variables import Extremes, Variables
from svm_core.stored.matrices import Array

MOST_PASSES = 50_000
MOST_DESCENT_PASSES = 1000  # beyond this the rows are ill-conditioned, which Newton's method minds less
MOST_ROUNDS = 100
FIRST_STIFFNESS, STIFFEN = 2.0, 1.4  # the first is for rows of norm 1
MOST_STIFFENINGS = 50


def solve_across(
    partitions: Partitions,
    problem: Problem,
    settings: SolverSettings,
    monitor: Monitor,
    start: tuple[Array, Array] | None = None,
    deadline: float = np.inf,
) -> Solutions:
    """`start` is the coefficients and a primal point. Without `settings.max_rows`, every round is a proximal step."""
    shared = SharedCoefficients(partitions, problem)
    beta, theta = start or (shared.beta, np.zeros(shared.width + 1))
    rounds = _Rounds(shared, settings, monitor, deadline, theta, settings.max_rows or 0)
    if saved := monitor.saved("sparse"):
        beta, rounds.theta = saved["beta"], saved["theta"]
        rounds.done, rounds.stiffenings, rounds.node_rows, shared.passes = saved["counts"].tolist()
    shared.set(beta)
    return rounds.run()


@dataclass
class _Rounds:
    shared: SharedCoefficients
    settings: SolverSettings
    monitor: Monitor
    deadline: float
    theta: Array  # w and the intercept. After a proximal step they are nearer the optimum than sum(beta x) is
    node_rows: int  # 0 once coordinate descent has proved too slow
    done: int = 0
    stiffenings: int = 0

    def run(self) -> Solutions:
        shared = self.shared
        while True:
            w, linear = shared.total(passes.weights, np.abs(shared.beta).sum() * shared.radius)
            extremes = Extremes.over(shared.map(passes.extremes, w))
            if self.done:
                values = {"objective": linear - w @ w / 2, "gap": extremes.gap, "n_support": np.sum(shared.beta != 0)}
                self.monitor.report(Event("round", self.done, values))
            finished = extremes.gap <= self.settings.tol or self._noise() > self.settings.tol
            if finished or self.done >= MOST_ROUNDS or not self._may_go_on():
                return self._conclude(w, extremes)
            if not self._solve_in_one_node(w):
                self._take_proximal_step()
            self.done += 1
            counts = np.array([self.done, self.stiffenings, self.node_rows, shared.passes])
            self.monitor.offer("sparse", partial(dict, beta=shared.beta, theta=self.theta, counts=counts))

    @property
    def _passes_left(self) -> int:
        return (self.settings.max_steps or MOST_PASSES) - self.shared.passes

    def _may_go_on(self) -> bool:
        return self._passes_left > 0 and time.monotonic() <= self.deadline

    def _noise(self) -> float:
        """In a gradient, from the rounding of each partition's share of w."""
        shared = self.shared
        return float(np.finfo(float).eps * shared.radius**2 * np.abs(shared.beta).sum() * len(shared.partitions) ** 0.5)

    def _take_proximal_step(self) -> None:
        shared, problem = self.shared, self.shared.task.problem
        first = min(FIRST_STIFFNESS / (shared.mean_norm or 1.0), problem.C)
        stiffness = first * STIFFEN ** min(self.stiffenings, MOST_STIFFENINGS)
        if problem.has_ridge:  # its curvature adds to that of the proximal term
            stiffness = 1 / (1 / stiffness + 0.5 / problem.C)
        self.theta = ProximalStep(shared, Point(self.theta, stiffness), self._may_go_on).take()
        self.stiffenings += 1
        shared.balance()

    def _solve_in_one_node(self, w: Array) -> bool:
        """False if too many variables can move. At the start all can, and a sample of them is solved."""
        shared = self.shared
        if not self.node_rows:
            return False
        counts = np.sum(shared.map(passes.count_by_reach, self.theta), axis=0)
        if self.done and counts[0] > self.node_rows:
            return False
        reach = min(int(np.searchsorted(np.cumsum(counts), self.node_rows)), len(counts) - 1)
        part = min((self.node_rows - counts[:reach].sum()) / max(counts[reach], 1), 1.0)
        places = shared.map(passes.candidates, self.theta, reach, part)
        chosen = np.concatenate([start + own for start, own in zip(shared.starts, places, strict=False)])
        rough = not self.done and len(chosen) < len(shared.beta)
        tol = max(0.1, self.settings.tol) if rough else 0.9 * self.settings.tol
        most_passes = min(self._passes_left, MOST_DESCENT_PASSES)
        finish = partial(_descend, np.append(w, self.theta[-1]), np.delete(shared.beta, chosen).sum(), tol, most_passes)
        choices = {index: (own, shared.own(index)[own]) for index, own in enumerate(places)}
        ((moved, self.theta, taken),) = shared.partitions.gather(
            [Gathering(partial(passes.selected, shared.task), choices, finish)]
        )
        beta = shared.beta.copy()
        beta[chosen] = moved
        shared.set(beta)
        shared.passes += taken
        if taken >= most_passes or not taken:
            self.node_rows = 0
        return True

    def _conclude(self, w: Array, extremes: Extremes) -> Solutions:
        shared, settings, problem = self.shared, self.settings, self.shared.task.problem
        if_over_tol = Outcome.OUT_OF_TIME if time.monotonic() > self.deadline else Outcome.OUT_OF_BUDGET
        balanced = abs(shared.beta.sum()) <= MOST_IMBALANCE * np.abs(shared.beta).sum()
        outcome = judge(extremes.gap, self._noise(), balanced, settings.tol, if_over_tol)
        steps, shares = shared.passes, shared.map(passes.share, w, extremes.offsets, settings.tol)
        findings = Findings(extremes, Rounding(), self._noise())
        return conclude(problem, settings, outcome, findings, shares, steps, self.done)


def _descend(
    theta: Array, others_sum: float, tol: float, most_passes: int, pieces: list[Any], threads: int
) -> tuple[Array, Array, int]:
    """The gathered variables' new coefficients, the primal point, and the passes that it took."""
    rows, variables = Rows.join([piece[0] for piece in pieces]), Variables.join([piece[1] for piece in pieces])
    variables.kernel_rows = np.arange(len(variables))
    others_w = theta[:-1] - weights_of(rows, variables)
    descent = CoordinateDescent(rows, variables, float(theta[-1]), others_w, others_sum)
    descent.run(tol, most_passes)
    return variables.beta, np.append(others_w + weights_of(rows, variables), descent.intercept), descent.passes
