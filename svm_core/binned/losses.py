"""The four losses in one form, for one row and one output.

primal:  minimise |w|^2 / 2 + sum(cost slack), or sum(cost slack^2), where a row's cost C_i is C times its weight
dual:    maximise sum(beta y - epsilon |beta| - ridge beta^2 / 2) - |w(beta)|^2 / 2

y is the centred target: the target less the intercept. A class's target is +1 or -1, and beta has that sign. Squared
slacks have a ridge of 1 / (2 cost). Plain ones have none, and keep |beta| within the cost.
"""

from typing import NamedTuple

import numpy as np

from svm_core.binned.rows import Rows
from svm_core.binned.survey import Survey
from svm_core.errors import CannotBinError
from svm_core.jit import compiled, inlined, read_only
from svm_core.problems.classification import CClassification
from svm_core.problems.problem import Problem
from svm_core.problems.regression import EpsilonRegression
from svm_core.problems.squared_hinge import SquaredHinge
from svm_core.problems.squared_regression import SquaredEpsilonRegression
from svm_core.stored.matrices import Array

PROBLEMS = (CClassification, SquaredHinge, EpsilonRegression, SquaredEpsilonRegression)


class Loss(NamedTuple):
    C: float
    is_squared: bool
    epsilon: float
    first_class: int  # that of the first output: 1 of two classes, and 0 of more. A regression has -1
    intercepts: Array

    @classmethod
    def of(cls, problem: Problem, survey: Survey) -> "Loss":
        """Each intercept is the weighted mean of its output's targets."""
        if type(problem) not in PROBLEMS or not np.isfinite(problem.C):
            raise CannotBinError("the binned kernel needs C-classification or epsilon-regression, with a finite C")
        totals = survey.class_totals
        if isinstance(problem, EpsilonRegression):
            epsilon, first_class, means = problem.epsilon, -1, survey.target_total / totals
        else:
            epsilon, first_class = 0.0, int(len(totals) == 2)
            means = 2 * totals[first_class:] / totals.sum() - 1
        return cls(float(problem.C), problem.has_ridge, float(epsilon), first_class, read_only(means))

    @property
    def is_least_squares(self) -> bool:
        return self.is_squared and self.first_class < 0 and not self.epsilon


@inlined
def _centred_target(loss: Loss, target: float, output: int) -> tuple[float, float]:
    """And the sign that beta must have, or 0 if it may have either."""
    if loss.first_class < 0:
        return target - loss.intercepts[output], 0.0
    sign = 1.0 if target == output + loss.first_class else -1.0
    return sign - loss.intercepts[output], sign


@inlined
def best_beta(
    loss: Loss, target: float, weight: float, output: int, score: float, beta: float, diagonal: float
) -> float:
    """The best value for one coefficient while the others stay, given the kernel's diagonal."""
    centred, sign = _centred_target(loss, target, output)
    pull, cost = centred - score + diagonal * beta, loss.C * weight
    size = max(abs(pull) - loss.epsilon, 0.0) if pull * sign >= 0 else 0.0
    size = size * (cost / (diagonal * cost + 0.5)) if loss.is_squared else min(size / diagonal, cost)
    return float(np.copysign(size, pull))


@inlined
def dual_term(loss: Loss, target: float, weight: float, output: int, beta: float) -> float:
    ridge_term = beta * beta / (4 * loss.C * weight) if loss.is_squared and beta else 0.0
    return beta * _centred_target(loss, target, output)[0] - loss.epsilon * abs(beta) - ridge_term


class Sums(NamedTuple):
    """Over some rows, with an entry for each output."""

    penalty: Array  # the primal's term for the slacks
    dual_terms: Array
    products: Array  # sum(beta score), which over all rows is |w|^2
    residuals: Array  # each times its row's cost
    beta: Array

    @classmethod
    def of(cls, loss: Loss, rows: Rows, beta: Array, scores: Array) -> "Sums":
        sums = np.zeros((len(cls._fields), beta.shape[1]))
        _add_up(loss, *map(read_only, (rows.targets, rows.weights, beta, scores)), sums)
        return cls(*sums)


@compiled
def _add_up(loss: Loss, targets: Array, weights: Array, beta: Array, scores: Array, sums: Array) -> None:
    for row in range(len(targets)):
        for output in range(beta.shape[1]):
            centred, sign = _centred_target(loss, targets[row], output)
            miss, own = centred - scores[row, output], np.float64(beta[row, output])
            slack = max(sign * miss if sign else abs(miss) - loss.epsilon, 0.0)
            sums[0, output] += loss.C * weights[row] * (slack * slack if loss.is_squared else slack)
            sums[1, output] += dual_term(loss, targets[row], weights[row], output, own)
            sums[2, output] += own * scores[row, output]
            sums[3, output] += loss.C * weights[row] * miss
            sums[4, output] += own
