"""Solves the programme on rows in memory: quick tiles first, and a float64 verdict at the end."""

from collections.abc import Callable
from enum import IntEnum
from functools import cached_property

import numpy as np

from svm_core.kernels.cpu import Gram
from svm_core.kernels.form import KernelForm
from svm_core.kernels.rows import Rows
from svm_core.partitions.sample import sample_rows
from svm_core.solver.audit import audit, rounding_floor
from svm_core.solver.descent import Budget, Descent
from svm_core.solver.variables import Variables
from svm_core.stored.kernel import Kernel
from svm_core.stored.matrices import Array, Matrix

AIM = 0.95  # of tol: the rest is room for what the audit corrects
AUDITS = 3  # failed audits before the tiles change to float64, and then before the fit is called stalled


class Outcome(IntEnum):
    CONVERGED = 0
    OUT_OF_BUDGET = 1
    STALLED = 2

    @property
    def advice(self) -> str:
        if self is Outcome.OUT_OF_BUDGET:
            return "the solver used up its steps; scale the features, or lower C"
        return "float64 rounding is too coarse for this tol; scale the features, lower C, or raise tol"


def allowed_error(tol: float, largest_bound: float) -> float:
    """The error in one kernel value that keeps a gradient's error well under `tol`."""
    return tol / (16 * largest_bound)


class KernelRows:
    """Rows, ready to give kernel values both quickly and exactly."""

    def __init__(self, kernel: Kernel, X: Matrix, allowed: float) -> None:
        form = KernelForm.of(kernel, sample_rows(X))
        self.X, self.reach = X, form.norms(X)
        self.exact = form.exact(self.reach.max())
        self.fast = form.fastest(self.reach.max(), allowed)
        self._fast_rows = self.fast.rows(X)

    @cached_property
    def _exact_rows(self) -> Rows:
        return self._fast_rows if self.fast.dtype is np.float64 else self.exact.rows(self.X)

    def gram(self, exact: bool, threads: int) -> Gram:
        rows = self._exact_rows if exact else self._fast_rows
        return Gram(self.exact if exact else self.fast, rows, rows, threads)

    def exact_product(self, columns: Array, weights: Array, threads: int) -> Callable[[Array], Array]:
        """A function from some rows to K[rows, columns] @ weights, which converts only what it needs."""
        prepared = self.exact.rows(self.X[columns])

        def product(rows: Array) -> Array:
            gram = Gram(self.exact, self.exact.rows(self.X[rows]), prepared, threads)
            return gram.product(np.arange(len(rows)), np.arange(len(columns)), weights)

        return product


def start(gram: Gram, rows: Array, linear: Array, lower: Array, upper: Array, beta: Array | None = None) -> Variables:
    """Variables at a feasible `beta` (zero by default), with their gradient."""
    beta = np.zeros(len(rows)) if beta is None else beta.copy()
    support = np.flatnonzero(beta)
    gradient = linear - gram.product(rows, rows[support], beta[support]) if len(support) else linear.copy()
    return Variables(rows, beta, lower, upper, gradient)


def solve(
    data: KernelRows,
    variables: Variables,
    linear: Array,
    tol: float,
    budget: Budget,
    threads: int = 1,
    shrinking: bool = True,
    before_step: Callable[[Variables], None] | None = None,
) -> Outcome:
    """Optimise `variables` in place. CONVERGED means a gap of at most `tol` in float64, over all of them."""
    reach = data.reach[variables.rows]
    for exact in (False, True):
        gram = data.gram(exact, threads)
        if exact:
            fresh = start(gram, variables.rows, linear, variables.lower, variables.upper, variables.beta)
            variables.gradient = fresh.gradient
        descent = Descent(gram, budget, shrinking, before_step)
        for _ in range(AUDITS):
            moving = descent.run(variables, AIM * tol)
            _audit(data, variables, linear, reach, threads)
            diagonal = data.exact.rounding_scale(reach)
            if rounding_floor(variables.beta, diagonal, np.max(diagonal)) > tol:
                return Outcome.STALLED
            if variables.extremes().gap <= tol:
                return Outcome.CONVERGED
            if budget.spent:
                return Outcome.OUT_OF_BUDGET
            if not moving:
                break
    return Outcome.STALLED


def _audit(data: KernelRows, variables: Variables, linear: Array, reach: Array, threads: int) -> None:
    support = np.flatnonzero(variables.beta)
    product = data.exact_product(variables.rows[support], variables.beta[support], threads)
    audit(variables, variables.extremes(), lambda at: linear[at] - product(variables.rows[at]), reach, sample=256)
