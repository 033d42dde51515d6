"""Dual coordinate descent with shrinking (Hsieh, Chang, Lin, Keerthi and Sundararajan, 2008), with an intercept.

A step on one variable cannot keep sum(beta) = 0, so an augmented Lagrangian holds it: the intercept is the
multiplier, and moves after each pass. `balance` then removes what is left of the sum, before any gap is measured.
"""

import time
from dataclasses import dataclass

import numpy as np

from svm_core.kernels.rows import Rows
from svm_core.methods.sparse import loops
from svm_core.methods.sparse.loops import BOTTOM, IMBALANCE, INTERCEPT, TOP, Sweep
from svm_core.solver.variables import Variables
from svm_core.stored.matrices import Array, Matrix, to_sparse

PENALTY_SHARE = 0.1  # of a row's mean squared norm
FIRST_GAP = 0.1  # at which the variables that were set aside are first looked at again
SUMMING_ERROR = 1e-13  # of sum(beta), as a share of sum(|beta|)


def rows_of(X: Matrix) -> Rows:
    """Without a copy where the types allow. The offsets are the squared norms."""
    X = X if getattr(X, "format", None) == "csr" else to_sparse(X)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    arrays = (np.asarray(X.data, np.float64), np.asarray(X.indices, np.int32), np.asarray(X.indptr, np.int64))
    rows = Rows(*arrays, np.empty(X.shape[0]), X.shape[1]).writable()
    loops.fill_norms(rows, rows.offsets)
    return rows


def weights_of(rows: Rows, variables: Variables) -> Array:
    """w = sum(beta x)"""
    support = np.flatnonzero(variables.beta)
    return rows.combine(variables.kernel_rows[support], variables.beta[support])


def prices_of(variables: Variables) -> Array:
    """C times the weight of each one's row."""
    return np.asarray(variables.upper - variables.lower if variables.ridge is None else 0.5 / variables.ridge)


def balance(beta: Array, lower: Array, upper: Array, others: float = 0.0) -> None:
    """Make sum(beta) + others zero: by the free variables where they have the room, else by shrinking one side."""
    imbalance, room = beta.sum() + others, np.minimum(beta - lower, upper - beta)
    if room.sum() <= abs(imbalance):
        if abs(imbalance) <= SUMMING_ERROR * (np.abs(beta).sum() + abs(others)):
            return
        room = np.maximum(np.sign(imbalance) * beta, 0)
    if imbalance and room.any():
        beta -= room * np.clip(imbalance / room.sum(), -1, 1)


@dataclass
class CoordinateDescent:
    """Moves `variables`, while all others stay as they are."""

    rows: Rows
    variables: Variables
    intercept: float = 0.0
    others_w: Array | float = 0.0  # the other variables' share of w
    others_sum: float = 0.0  # and of sum(beta)
    shrinking: bool = True
    passes: int = 0

    def run(self, tol: float, most_passes: float, deadline: float = np.inf) -> bool:
        """Whether the gap came within `tol`. Either way the variables end balanced, with their exact gradient."""
        variables, random = self.variables, np.ones(1, np.uint64)
        norms, target = self.rows.offsets[variables.kernel_rows], max(FIRST_GAP, tol)
        box = (variables.kernel_rows, variables.linear, variables.lower, variables.upper, variables.beta, norms)
        ridge = np.zeros(0) if variables.ridge is None else variables.ridge
        penalty, w = self._penalty(norms), self._refresh()
        while (extremes := variables.extremes()).gap > tol:
            if self.passes >= most_passes or time.monotonic() > deadline:
                return False
            active = np.flatnonzero(variables.movable(extremes)) if self.shrinking else np.arange(len(variables))
            state = np.array([self.intercept, 0.0, np.inf, -np.inf])
            self._sweep(Sweep(*box, ridge, active, w, state, random, penalty), target, most_passes, deadline)
            self.intercept = float(state[INTERCEPT])
            balance(variables.beta, variables.lower, variables.upper, self.others_sum)
            w, target = self._refresh(), 0.8 * min(target, tol)
        return True

    def _sweep(self, at: Sweep, target: float, most_passes: float, deadline: float) -> None:
        """Until the variables in play are within `target` of their optimum."""
        count, state = len(at.active), at.state
        while self.passes < most_passes and time.monotonic() <= deadline:
            count, self.passes = loops.sweep(self.rows, at, count), self.passes + 1
            if state[TOP] - state[BOTTOM] + 2 * at.penalty * abs(state[IMBALANCE]) <= target or not count:
                return
            if not (self.shrinking and state[TOP]):
                state[TOP] = np.inf
            if not (self.shrinking and state[BOTTOM]):
                state[BOTTOM] = -np.inf

    def _penalty(self, norms: Array) -> float:
        """Where C is tiny, so is any imbalance, and it must still be able to move the intercept."""
        if not len(norms):
            return 1.0
        return float(max(PENALTY_SHARE * norms.mean(), 1 / (prices_of(self.variables).mean() * len(norms))))

    def _refresh(self) -> Array:
        """w, with the gradient computed anew from it."""
        variables = self.variables
        w = weights_of(self.rows, variables) + self.others_w
        product = self.rows.times(w, variables.kernel_rows) if w.any() else np.zeros(len(variables))
        variables.gradient = variables.gradient_from(product, slice(None))
        return w
