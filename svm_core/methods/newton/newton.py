"""The linear SVM by Newton's method on a smoothed hinge (after Madsen and Nielsen's finite smoothing).

Each variable gets alpha = clip(stiffness * weight * slack, 0, C * weight), which makes the primal piecewise
quadratic. At its minimum w = sum(alpha y x) and sum(alpha y) = 0, so these alphas are feasible in the dual,
and their KKT gap is the largest slack of a free one. Stiffening therefore ends at the same certified optimum
as SMO, while no alpha is ever stored: w, the intercept and the stiffness determine them all.

A squared loss is this smoothed hinge at the stiffness 2 C, with no upper bound on alpha. So it needs no stiffening.
"""

import uuid
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from svm_core.kernels.form import KernelForm
from svm_core.methods.newton import passes
from svm_core.methods.newton.passes import NewtonTask, Point, Slope
from svm_core.methods.settings import SolverSettings
from svm_core.methods.solutions import Solutions, Support, Vectors
from svm_core.monitor import Event, Monitor
from svm_core.partitions.interface import Partitions
from svm_core.partitions.sample import sample_of
from svm_core.problems.certificate import Certificate, Ending, Sums
from svm_core.problems.problem import Problem
from svm_core.solver.outcome import Outcome
from svm_core.solver.rounding import Rounding
from svm_core.solver.variables import Extremes
from svm_core.stored.matrices import Array
from svm_core.threads import single_threaded_blas

MOST_FEATURES = 1024  # beyond this a Hessian costs more than SMO's extra passes
STIFFEN = 5.0
MOST_STEPS = 2000
POLISH_STEPS = 30
MOST_NOISE = 100.0  # beyond this the Hessian is singular in float64
MOST_IMBALANCE = 1e-7  # of sum(alpha y), as a share of sum(alpha)


def suits_newton(settings: SolverSettings, features: int) -> bool:
    """The intercept's derivative is the one fixed sum that it can hold, and only at zero."""
    return settings.kernel.name == "linear" and features <= MOST_FEATURES and settings.problem.fills == (0.0,)


def smo_trial_steps(variables: int, features: int) -> int:
    """The steps of SMO that cost about as much as Newton's method would, or 0 where SMO is not worth a try.

    SMO wins on few rows, or on few for each feature, unless the problem is ill-conditioned. Only a try tells.
    """
    if variables > max(2048, 8 * features):
        return 0
    newton_step = 2e5 + 2 * variables * features + min(variables, 2 * features) * features**2 / 20 + features**3 / 40
    return int(30 * newton_step / (50 + 0.7 * variables))  # both in nanoseconds


def solve_by_newton(partitions: Partitions, problem: Problem, settings: SolverSettings, monitor: Monitor) -> Solutions:
    form = KernelForm.of(settings.kernel, sample_of(partitions), centred=True)
    task = NewtonTask(problem, form, uuid.uuid4().hex)
    norms, widths, sides = zip(*partitions.map(passes.extent, task), strict=True)
    norm = max(norms)
    form.exact(norm)
    zeros = np.zeros(widths[0] + 1)
    stiffness = 2 * problem.C if problem.has_ridge else min(problem.C, 1e3 / max(norm, 1e-300))
    point, steps = Point(zeros, stiffness, zeros), 0
    if saved := monitor.saved("newton"):
        point, steps = Point(saved["theta"], float(saved["stiffness"]), saved["base"]), int(saved["steps"])
    method = _SquaredNewton if problem.has_ridge else _Newton
    newton = method(partitions, task, settings, monitor, np.sqrt(norm), point, steps)
    if not np.sum(sides, axis=0).all():  # with one class, alpha = 0 is the only feasible point
        newton.point = point._replace(stiffness=0.0)
        return newton.certify(partitions.total(passes.slope, task, newton.point), Outcome.STALLED)
    with single_threaded_blas():
        return newton.run()


def judge(gap: float, noise: float, balanced: bool, tol: float, if_over_tol: Outcome) -> Outcome:
    """How a solve ends at a point with this KKT gap.

    Noise comes first, as in `converge`: where it is over tol, the processor's rounding decides on which side of tol
    the gap falls, and must not decide what the user is told.
    """
    if noise > tol:
        return Outcome.ROUNDING
    if gap > tol:
        return if_over_tol
    return Outcome.CONVERGED if balanced else Outcome.UNBALANCED


@dataclass
class _Newton:
    partitions: Partitions
    task: NewtonTask
    settings: SolverSettings
    monitor: Monitor
    radius: float
    point: Point
    steps: int

    def run(self) -> Solutions:
        tol, limit = self.settings.tol, self.settings.max_steps or MOST_STEPS
        best: Solutions | None = None
        while True:
            slope = self._minimise(limit, polish=False)
            exhausted = self.steps >= limit or self._noise() > MOST_NOISE
            if self._free_slack(slope) <= tol or exhausted:
                slope = self._minimise(limit, polish=True)
                solution = self.certify(slope, Outcome.OUT_OF_BUDGET if self.steps >= limit else Outcome.STALLED)
                if solution.certificate.worst_outcome is Outcome.CONVERGED:
                    # The primal is what a linear model's user sees, so go on while it gains and rounding allows.
                    if slope.excess <= tol / 100 * solution.certificate.primal[0]:
                        return solution
                    best = solution
                if exhausted or self._free_slack(slope) < tol / 1e4:
                    return best or solution
            self._stiffen(slope)

    def certify(self, slope: Slope, if_over_tol: Outcome) -> Solutions:
        """Judge the alphas that the point implies by their own w, exactly as SMO's would be judged."""
        problem, tol, w, imbalance = self.task.problem, self.settings.tol, slope.pull[:-1], abs(slope.pull[-1])
        extremes = Extremes.over(self.partitions.map(passes.extremes, self.task, self.point, w))
        state = (self.task, self.point, w, extremes.offsets)
        sums = Sums.over(self.partitions.map(passes.sums, *state, tol))
        noise = np.finfo(float).eps * self.radius**2 * slope.alpha / np.sqrt(max(slope.support, 1))
        outcome = judge(extremes.gap, noise, imbalance <= MOST_IMBALANCE * slope.alpha, tol, if_over_tol)
        placement, centre = problem.place(extremes.offsets), self.task.form.centre
        placement = placement._replace(intercept=placement.intercept - (0.0 if centre is None else w @ centre))
        doubt = 2 * imbalance * max(abs(extremes.offsets[0]), abs(placement.intercept))  # the sum is not quite zero
        ending, rounding = Ending(outcome, extremes.gap, noise, self.steps), Rounding(-doubt, doubt)
        certificate = Certificate.of(problem, ending, placement, sums, rounding)
        support = Support(Vectors.join([]), (partial(passes.vectors, *state),))
        return Solutions(np.array([problem.output]), certificate, support, {problem.output: w})

    def _free_slack(self, slope: Slope) -> float:
        """Twice the mean slack of the free rows: about their largest."""
        return 2 * slope.free_slack / slope.free if slope.free else 0.0

    def _noise(self) -> float:
        """How much the rounding of one row's slack moves the others' decision values."""
        return float(np.finfo(float).eps * self.point.stiffness * self.radius**2)

    def _minimise(self, limit: int, polish: bool) -> Slope:
        """Newton steps at one stiffness: roughly, or until the gradient is lost in rounding."""
        previous, first = np.inf, self.steps
        if self._noise() > self.settings.tol / 1e4:
            self.point = self.point.rebased()
        while True:
            slope = self.partitions.total(passes.slope, self.task, self.point)
            norm = np.linalg.norm(slope.pull[:-1]) + 2 * abs(slope.pull[-1]) * self.radius  # with the imbalance mended
            self.task.problem.require_bounded(slope.linear, norm**2, self.radius)
            gradient = np.append(self.point.w, 0.0) - slope.pull
            direction = self._direction(slope.curvature, gradient, self.point.stiffness)
            decrement = -float(gradient @ direction)
            residual = np.linalg.norm(gradient[:-1]) * self.radius
            if polish:
                exact = residual <= self.settings.tol / 100 and abs(gradient[-1]) <= 1e-10 * slope.alpha
                done = exact or self.steps - first >= POLISH_STEPS or (previous <= decrement <= 1e-24 * slope.alpha)
            else:
                done = decrement <= 1e-2 * slope.free_slack**2 / max(slope.free, 1) * self.point.stiffness
            if done or decrement <= 0 or self.steps >= limit or not self._move(direction, slope):
                return slope
            previous = decrement

    def _stiffen(self, slope: Slope) -> None:
        """Step to where the stiffer optimum would be if the same rows stayed free."""
        stiffness = self.point.stiffness * STIFFEN
        gradient = np.append(self.point.w, 0.0) - slope.pull - (STIFFEN - 1) * slope.free_pull
        self.point = self.point._replace(stiffness=stiffness)
        self._move(self._direction(slope.curvature, gradient, stiffness), slope)

    def _direction(self, curvature: Array, gradient: Array, stiffness: float) -> Array:
        hessian = stiffness * curvature
        diagonal = np.einsum("ii->i", hessian)
        diagonal[:-1] += 1
        diagonal[-1] = diagonal[-1] or stiffness  # with no free row, the line search sets the intercept's step
        for damping in (0.0, 1e-14, 1e-11, 1e-8, 1e-4):
            try:
                diagonal *= 1 + damping
                return np.asarray(
                    -cho_solve(cho_factor(hessian, lower=True, check_finite=False), gradient, check_finite=False)
                )
            except LinAlgError:
                continue
        return np.asarray(-gradient / diagonal)

    def _move(self, direction: Array, slope: Slope) -> bool:
        before, theta = self.point, self.point.theta + self._line_search(direction) * direction
        moved, self.steps = not np.array_equal(theta, self.point.theta), self.steps + 1
        self.point = self.point._replace(theta=theta)
        state = {name: np.array(value) for name, value in (self.point._asdict() | {"steps": self.steps}).items()}
        self.monitor.offer("newton", lambda: state)
        objective, gap = self._progress(before, slope)
        self.monitor.report(
            Event("newton", self.steps, {"objective": objective, "gap": gap, "n_support": slope.support})
        )
        return moved

    def _progress(self, before: Point, slope: Slope) -> tuple[float, float]:
        """Estimates of the objective and the KKT gap, for the monitor. `slope` was taken at `before`."""
        return slope.linear - float(np.sum(self.point.w**2)) / 2, self._free_slack(slope)

    def _line_search(self, direction: Array) -> float:
        """The zero of a rising, piecewise linear derivative, which one pass gives exactly on a whole grid."""
        w, change = self.point.w, direction[:-1]
        low, high = 2.0**-20, 2.0
        for attempt in range(8):
            constants, slopes = np.cumsum(
                self.partitions.total(passes.line, self.task, self.point, direction, low, high), axis=1
            )
            constants, slopes = constants + w @ change, slopes + change @ change
            edges = passes.line_edges(low, high)
            derivatives = constants + slopes * edges
            if derivatives[-1] < 0:
                low, high = high, high * 2.0**20
                continue
            at = int(np.argmax(derivatives >= 0))
            if at == 0:
                if attempt:
                    return low
                low, high = low * 2.0**-30, low
                continue
            low, high = edges[at - 1], edges[at]
            secant = (derivatives[at] - derivatives[at - 1]) / (high - low)
            if attempt >= 2 or max(secant, slopes[at]) <= 1.2 * slopes[at - 1]:
                return float(low - derivatives[at - 1] / secant)
        return low


class _SquaredNewton(_Newton):
    """For a squared loss, whose own primal is the piecewise quadratic that is minimised."""

    def run(self) -> Solutions:
        limit, stalled = self.settings.max_steps or MOST_STEPS, False
        while True:
            first = self.steps
            slope = self._minimise(limit, polish=True)
            solution = self.certify(slope, Outcome.OUT_OF_BUDGET if self.steps >= limit else Outcome.STALLED)
            if solution.certificate.worst_outcome is Outcome.CONVERGED or self.steps >= limit:
                return solution
            if self.steps - first < POLISH_STEPS:  # rounding stopped it, which a new base may mend
                if stalled:
                    return solution
                self.point, stalled = self.point.rebased(), True

    def _progress(self, before: Point, slope: Slope) -> tuple[float, float]:
        """The primal, whose loss is sum(alpha slack) / 2, and a bound on the gap."""
        loss = (slope.linear - (before.base + before.theta) @ slope.pull) / 2
        gap = 2 * self.radius * np.linalg.norm(before.w - slope.pull[:-1])
        return float(before.w @ before.w / 2 + loss), float(gap)
