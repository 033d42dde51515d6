"""One problem on given vectors, by Newton's method on a smoothed hinge or a squared loss.

The alphas that a model implies are a point of the dual, so each step knows how far it is at most from the best model on
these vectors. It ends when that gap is within tol, as a share of the primal. The hinge's band narrows until then.
"""

import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from svm_core.budget import passes
from svm_core.budget.basis import Basis
from svm_core.budget.curvature import Curvature
from svm_core.budget.passes import BudgetTask, Point, Slope, in_order
from svm_core.kernels.cpu import terms_per_row
from svm_core.methods.settings import SolverSettings
from svm_core.monitor import Event, Monitor
from svm_core.partitions.interface import Partitions
from svm_core.solver.outcome import Outcome
from svm_core.stored.matrices import Array, Matrix, stack

MOST_STEPS = 2000
LEAST_NARROWING, MOST_NARROWING = 1.5, 4.0
ROWS_PER_VECTOR = 5  # in the Hessian's sample
LEAST_SAMPLE_ROWS, MOST_SAMPLE_ROWS, MOST_SAMPLE_VALUES = 4096, 1 << 17, 16 << 20
SHORT_STEP = 0.4  # of a Newton step. Under this, the Hessian was a poor one
MOST_IMBALANCE = 1e-4  # of sum(beta), as a share of sum(alpha): far below a mean's sampling error at a million rows
_LENGTHS = np.append(0, 2.0 ** np.arange(-5, 2.1, 0.5))


class Descended(NamedTuple):
    outcome: Outcome
    w: Array
    point: Point
    band: float
    slope: Slope
    primal: float
    gap: float  # to the best model on these vectors, as a share of the primal


@dataclass
class Descent:
    partitions: Partitions
    task: BudgetTask
    basis: Basis
    settings: SolverSettings
    monitor: Monitor

    def run(self) -> Descended:
        deadline, limit = time.monotonic() + self.settings.max_seconds, self.settings.max_steps or MOST_STEPS
        self._start()
        while True:
            primal, gap = self._objectives()
            if gap <= self.settings.tol:
                if self.point.number < limit and self._centre():
                    continue
                outcome = Outcome.CONVERGED
            elif self.point.number >= limit:
                outcome = Outcome.OUT_OF_BUDGET
            elif time.monotonic() > deadline:
                outcome = Outcome.OUT_OF_TIME
            elif self._step(primal):
                continue
            else:
                outcome = Outcome.STALLED
            return Descended(outcome, self.theta[:-1], self.point, self.band, self.slope, primal, gap)

    def _start(self) -> None:
        """From a constant, with nearly every row in the band: the first step is then one of least squares."""
        count, total, squares = in_order(self.partitions, passes.moments, self.task.problem)
        self.variables, mean = count, total / max(count, 1)
        self.theta, steps = np.append(np.zeros(len(self.basis)), mean), 0
        spread = float(np.sqrt(max(squares / max(count, 1) - mean**2, 0)))
        self.band = self.task.loss.fixed_band or 4 * spread or 1.0
        if saved := self.monitor.saved("descent"):
            self.theta, self.band, steps = saved["theta"], float(saved["band"]), int(saved["steps"])
        self.point = self._as_point(self.theta, steps)
        self.curvature: Curvature | None = None
        self.effort = 1.0  # the factor on the Hessian's sample, which grows when its steps are poor
        self.credit = 0.0  # the work of the passes since the last Hessian, less that Hessian's
        self._measure()

    def _as_point(self, theta: Array, number: int, length: float = 0.0) -> Point:
        return Point(self.basis.coefficients(theta[:-1]), float(theta[-1]), number, length)

    def _measure(self) -> None:
        self.slope = slope = in_order(self.partitions, passes.slope, self.task, self.point, self.band)
        self.pulls = slope.pull @ self.basis.whitener.T
        self.gradient = np.append(self.theta[:-1] - self.pulls.sum(axis=0), slope.alpha[1] - slope.alpha[0])

    def _objectives(self) -> tuple[float, float]:
        """The primal of the true loss, and its gap to the dual on these vectors."""
        w, balance = self.theta[:-1], self.slope.balance
        primal = float(w @ w / 2 + self.slope.penalty)
        squared_norm = np.sum((balance @ self.pulls) ** 2) + balance**2 @ self.slope.ridge
        dual = max(0.0, float(balance @ self.slope.linear - squared_norm / 2))
        gap = max(0.0, 1 - dual / primal) if primal else 0.0
        self.monitor.report(Event("budget", self.point.number, {"objective": primal, "gap": gap}))
        return primal, gap

    def _step(self, primal: float) -> bool:
        """False if nothing can be gained."""
        direction, allowed = self._direction(), 0.7 * self.settings.tol * primal
        may_narrow = self.task.loss.fixed_band is None and self.slope.excess > allowed
        if may_narrow and -(self.gradient @ direction) < 0.5 * self.slope.excess:
            self.band /= float(np.clip(1.3 * np.sqrt(self.slope.excess / allowed), LEAST_NARROWING, MOST_NARROWING))
            self.curvature = None
            self._measure()
            direction = self._direction()
        gradient = self.gradient
        if not (length := self._move(direction)):
            return False
        assert self.curvature is not None
        self.curvature.learn(length * direction, self.gradient - gradient)
        self.credit += self._pass_work
        if self.credit >= 0 and (self.complete or not SHORT_STEP < length < 1 / SHORT_STEP):
            self.curvature, self.effort = None, self.effort * (1 if self.complete else 2)
        return True

    def _centre(self) -> bool:
        """Moves the intercept of a squared loss to its own optimum. False if it is there.

        A gap of tol would let the residuals' mean be sqrt(tol) of their spread, which would bias a regression.
        """
        imbalance, slope = self.gradient[-1], self.slope
        if not self.task.problem.has_ridge or abs(imbalance) <= MOST_IMBALANCE * slope.alpha.sum():
            return False
        return bool(self._move(np.append(np.zeros(len(self.basis)), -imbalance * self.band / slope.band_bounds)))

    def _move(self, direction: Array) -> float:
        """Steps to the minimum along `direction`. Returns the step's length, or 0 if it changes nothing."""
        length = self._line_search(direction)
        theta = self.theta + length * direction
        if np.array_equal(theta, self.theta):
            return 0.0
        self.theta, self.point = theta, self._as_point(theta, self.point.number + 1, length)
        state = {"theta": theta, "band": np.array(self.band), "steps": np.array(self.point.number)}
        self.monitor.offer("descent", lambda: state)
        self._measure()
        return length

    @property
    def _pass_work(self) -> float:
        """In multiply-adds, as are the Hessian's costs. Counting work and not seconds keeps the model repeatable."""
        rows = self.variables / self.task.problem.per_row
        return float(2 * rows * len(self.basis) * terms_per_row(self.task.vectors))

    def _direction(self) -> Array:
        if self.curvature is None:
            X, bounds = self._band_sample()
            pulling = float(self.slope.alpha.sum()) / self.band
            self.curvature = Curvature(self.basis, X, bounds / self.band, pulling, self.partitions.threads)
            self.credit = -1.5 * len(bounds) * len(self.basis) ** 2
        return self.curvature.direction(self.gradient)

    def _band_sample(self) -> tuple[Matrix, Array]:
        """Rows for the Hessian, and the bounds that they stand for."""
        size, slope = len(self.basis), self.slope
        room = min(MOST_SAMPLE_ROWS, MOST_SAMPLE_VALUES * size / max(len(self.task.vectors.values), size))
        wanted = self.effort * max(ROWS_PER_VECTOR * size, LEAST_SAMPLE_ROWS, self._pass_work / size**2)
        wanted = max(2 * size, min(wanted, room))
        self.complete = slope.in_band <= wanted
        rate = np.inf if self.complete else wanted / slope.band_bounds
        parts = self.partitions.map(passes.band_rows, self.task, self.point, self.band, rate)
        X, bounds = (stack(column) for column in zip(*parts, strict=True))
        return X, bounds

    def _line_search(self, direction: Array) -> float:
        """The zero of a rising derivative. Only the first of its passes computes kernel values."""
        w, change, lengths = self.theta[:-1], direction[:-1], _LENGTHS
        along, found = self._as_point(direction, self.point.number + 1), 0.0
        for _ in range(12):
            derivatives = in_order(self.partitions, passes.line, self.task, self.point, self.band, along, lengths)
            derivatives = derivatives + w @ change + lengths * (change @ change)
            at = int(np.argmax(derivatives >= 0))
            if derivatives[-1] < 0:
                found, lengths = lengths[-1], lengths[-1] * 2.0 ** np.arange(16)
                continue
            if at == 0:
                return float(lengths[0])
            slopes = np.diff(derivatives) / np.diff(lengths)
            found, near = lengths[at] - derivatives[at] / slopes[at - 1], slopes[max(at - 2, 0) : at + 1]
            if lengths[at - 1] > 0 and (near.max() <= 1.5 * near.min() or lengths[at] < 1.01 * lengths[at - 1]):
                break
            lengths = np.linspace(lengths[at - 1], lengths[at], 16)
        return float(found)
