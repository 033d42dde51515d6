"""Logistic regression: minimise |W|^2 / 2 + C * sum(weight * log loss). Multinomial beyond two classes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lstsq
from scipy.optimize import minimize
from scipy.special import logsumexp

from svm_core.fitting import Fit
from svm_core.linear.used_columns import UsedColumns
from svm_core.monitor import Event, Monitor
from svm_core.partitions.interface import Partitions
from svm_core.partitions.partition import Partition, Weighting
from svm_core.partitions.sample import sample_of
from svm_core.solver.outcome import Outcome
from svm_core.stored.machines import LinearMachine
from svm_core.stored.matrices import Array, Matrix, is_sparse, to_dense

MOST_NEWTON_UNKNOWNS = 800  # more are left to L-BFGS, which needs no Hessian
BLOCK_VALUES = 1 << 20
ABSENT = -1e3  # the intercept of a class with no weight


@dataclass(frozen=True)
class LogisticSettings:
    C: float = 1.0
    tol: float = 1e-3
    max_steps: int = 2000

    def fit(self, partitions: Partitions, weighting: Weighting, monitor: Monitor) -> Fit:
        machine, outcome = fit_logistic(partitions, self, weighting, sample_of(partitions), monitor)
        return Fit(machine, outcome, log_odds=True)


class _Objective(NamedTuple):
    value: float
    gradient: Array
    hessian: Array


def fit_logistic(
    partitions: Partitions, settings: LogisticSettings, weighting: Weighting, sample: Matrix, monitor: Monitor
) -> tuple[LinearMachine, Outcome]:
    present = np.flatnonzero(partitions.total(weighting.class_totals))
    classes, used = len(weighting.classes), UsedColumns.of(partitions, sample)
    if len(present) < 2:
        full = np.zeros((classes, used.width + 1))
        full[:, -1] = np.where(np.isin(np.arange(classes), present), 0, ABSENT)
        return _machine(full), Outcome.CONVERGED
    problem = _Problem(partitions, settings, weighting, used, present, monitor)
    theta = np.zeros((1 if len(present) == 2 else len(present), used.count + 1))
    if saved := monitor.saved("logistic"):
        theta, problem.steps = used.narrow(saved["theta"]), int(saved["steps"])
    theta, outcome = problem.newton(theta) if theta.size <= MOST_NEWTON_UNKNOWNS else problem.quasi_newton(theta)
    full = np.zeros((classes, used.count + 1))
    full[:, -1] = ABSENT
    full[present] = np.vstack([-theta, theta]) / 2 if len(theta) == 1 else theta
    return _machine(used.widen(full)), outcome


def _machine(by_class: Array) -> LinearMachine:
    outputs = by_class[1:] - by_class[:1] if len(by_class) == 2 else by_class
    return LinearMachine(outputs[:, :-1].copy(), outputs[:, -1].copy())


@dataclass
class _Problem:
    partitions: Partitions
    settings: LogisticSettings
    weighting: Weighting
    used: UsedColumns
    present: Array
    monitor: Monitor
    steps: int = 0

    def evaluate(self, theta: Array, with_hessian: bool) -> _Objective:
        loss = self.partitions.total(_loss, self.weighting, self.used, self.present, theta, with_hessian)
        penalised, C = np.broadcast_to(np.arange(theta.shape[1]) < theta.shape[1] - 1, theta.shape), self.settings.C
        hessian = C * loss.hessian + np.diag(penalised.ravel()) if with_hessian else loss.hessian
        return _Objective(
            C * loss.value + np.sum(penalised * theta**2) / 2, C * loss.gradient + penalised * theta, hessian
        )

    def note(self, theta: Array, objective: float) -> None:
        self.steps += 1
        state = {"theta": theta, "steps": np.array(self.steps)}
        self.monitor.offer("logistic", lambda: state)
        self.monitor.report(Event("newton", self.steps, {"objective": objective}))

    def newton(self, theta: Array) -> tuple[Array, Outcome]:
        here = self.evaluate(theta, True)
        while self.steps < self.settings.max_steps:
            # Least squares, because shifting every class's intercept alike changes nothing.
            scale = np.maximum(np.diag(here.hessian), 1e-300) ** -0.5
            solved = lstsq(
                here.hessian * np.outer(scale, scale), -scale * here.gradient.ravel(), 1e-14, lapack_driver="gelsy"
            )
            step = (scale * solved[0]).reshape(theta.shape)
            step[:, -1] -= step[:, -1].mean() if len(theta) > 1 else 0
            decrement, length = -float(np.sum(step * here.gradient)), 1.0
            if decrement <= self.settings.tol**2 * 1e-4 * here.value:
                return theta + step, Outcome.CONVERGED
            while (there := self.evaluate(theta + length * step, True)).value > here.value - 1e-4 * length * decrement:
                if (length := length / 2) < 1e-10:
                    return theta, Outcome.STALLED
            theta, here = theta + length * step, there
            self.note(theta, here.value)
        return theta, Outcome.OUT_OF_BUDGET

    def quasi_newton(self, theta: Array) -> tuple[Array, Outcome]:
        scale = (1 + self.settings.C / 4 * self.partitions.total(_squares, self.weighting, self.used)) ** -0.5

        def evaluate(scaled: Array) -> tuple[float, Array]:
            value, gradient, _ = self.evaluate(scaled.reshape(theta.shape) * scale, False)
            return value, (gradient * scale).ravel()

        def note(intermediate_result: dict[str, Array]) -> None:
            self.note(intermediate_result["x"].reshape(theta.shape) * scale, float(intermediate_result["fun"]))

        options = {"maxiter": self.settings.max_steps, "ftol": self.settings.tol**2 * 1e-6, "gtol": 0}
        result = minimize(
            evaluate, (theta / scale).ravel(), jac=True, method="L-BFGS-B", callback=note, options=options
        )
        theta = result.x.reshape(theta.shape) * scale
        theta[:, -1] -= theta[:, -1].mean() if len(theta) > 1 else 0
        return theta, Outcome(result.status)


def _squares(partition: Partition, weighting: Weighting, used: UsedColumns) -> Array:
    X, weights = used.features(partition), weighting.of(partition)
    return np.append(weights @ (X.multiply(X) if is_sparse(X) else X * X), weights.sum())


def _loss(
    partition: Partition, weighting: Weighting, used: UsedColumns, present: Array, theta: Array, with_hessian: bool
) -> _Objective:
    X = partition.remember("rows", ("features", used.count), lambda: used.features(partition))
    weights = weighting.of(partition)
    logits = X @ theta[:, :-1].T + theta[:, -1]
    if len(theta) == 1:
        logits = np.hstack([np.zeros_like(logits), logits])
    logs, truth = logits - logsumexp(logits, axis=1, keepdims=True), partition.codes[:, None] == present
    chances = np.exp(logs)[:, -len(theta) :]
    residuals = weights[:, None] * (chances - truth[:, -len(theta) :])
    gradient = np.column_stack([(X.T @ residuals).T, residuals.sum(axis=0)])
    hessian = np.zeros((theta.size, theta.size) if with_hessian else 0)
    height, width = max(1, BLOCK_VALUES // theta.size), theta.shape[1]
    for top in range(0, len(weights) if with_hessian else 0, height):
        p, root = chances[top : top + height], np.sqrt(weights[top : top + height, None])
        rows = root * np.column_stack([to_dense(X[top : top + height]), np.ones(len(p))])
        spread = (p[:, :, None] * rows[:, None, :]).reshape(len(p), -1)
        hessian -= spread.T @ spread
        for at in range(0, theta.size, width):
            hessian[at : at + width, at : at + width] += spread[:, at : at + width].T @ rows
    return _Objective(-float(weights @ np.sum(logs * truth, axis=1)), gradient, hessian)
