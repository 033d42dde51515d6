"""The compiled loops over sparse rows."""

from typing import NamedTuple

import numpy as np

from svm_core.jit import compiled
from svm_core.kernels.rows import Rows, add_row, dot_row
from svm_core.kernels.simd import item
from svm_core.stored.matrices import Array

INTERCEPT, IMBALANCE, TOP, BOTTOM = range(4)  # the entries of `Sweep.state`
LEAST_CURVATURE = 1e-300


class Sweep(NamedTuple):
    """What coordinate descent reads and changes. The arrays up to `active` have one entry for each variable."""

    positions: Array  # of its row
    linear: Array
    lower: Array
    upper: Array
    beta: Array
    norms: Array  # squared, of its row
    ridge: Array  # or empty, where the problem has none
    active: Array  # the variables still in play come first
    w: Array
    state: Array  # the intercept, sum(beta), and the ends of the last pass's projected gradient
    random: Array  # one uint64
    penalty: float  # on the square of sum(beta)


@compiled
def sweep(rows: Rows, at: Sweep, count: int) -> int:
    """One pass over the first `count` active variables, in a new random order. Returns how many stay in play."""
    active, beta, state = at.active, at.beta, at.state
    _shuffle(active, count, at.random)
    intercept, imbalance, top, bottom, kept = state[INTERCEPT], state[IMBALANCE], 0.0, 0.0, 0
    for slot in range(count):
        t = active[slot]
        if len(at.ridge) and _waits_for_twin(at.positions, beta, t):
            active[kept] = t
            kept += 1
            continue
        gradient = at.linear[t] - intercept - dot_row(rows, at.positions[t], at.w)
        ridge = at.ridge[t] if len(at.ridge) else 0.0
        gradient -= ridge * beta[t]
        at_lower, at_upper = beta[t] <= at.lower[t], beta[t] >= at.upper[t]
        if (at_lower and gradient < state[BOTTOM]) or (at_upper and gradient > state[TOP]):
            continue
        active[kept] = t
        kept += 1
        if (at_lower and gradient <= 0) or (at_upper and gradient >= 0):
            continue
        top, bottom = max(top, gradient), min(bottom, gradient)
        curvature = max(at.norms[t] + at.penalty + ridge, LEAST_CURVATURE)
        moved = min(max(beta[t] + gradient / curvature, at.lower[t]), at.upper[t])
        change, beta[t] = moved - beta[t], moved
        add_row(rows, at.positions[t], change, at.w)
        intercept, imbalance = intercept + at.penalty * change, imbalance + change
    state[INTERCEPT], state[IMBALANCE] = intercept + at.penalty * imbalance, imbalance
    state[TOP], state[BOTTOM] = top, bottom
    return kept


@compiled
def _waits_for_twin(positions: Array, beta: Array, t: int) -> bool:
    """Whether this variable is zero while the other of its row, in a regression, is not.

    At most one of the two is non-zero at the optimum. With a ridge that one is free, so it stays in play for both.
    """
    twin = t ^ 1
    return bool(beta[t] == 0 and twin < len(beta) and beta[twin] != 0 and positions[twin] == positions[t])


@compiled
def _shuffle(values: Array, count: int, random: Array) -> None:
    """Fisher and Yates, with Knuth's linear congruential generator."""
    bits = random[0]
    for slot in range(count - 1, 0, -1):
        bits = bits * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = ((bits >> np.uint64(32)) * np.uint64(slot + 1)) >> np.uint64(32)
        values[slot], values[other] = values[other], values[slot]
    random[0] = bits


@compiled
def add_curvature(rows: Rows, positions: Array, weights: Array, direction: Array, out: Array) -> None:
    """Add sum(weight x x') times `direction`, with x extended by a 1."""
    for at in range(len(positions)):
        factor = weights[at] * (dot_row(rows, positions[at], direction) + direction[rows.width])
        add_row(rows, positions[at], factor, out)
        out[rows.width] += factor


@compiled
def add_squares(rows: Rows, positions: Array, weights: Array, out: Array) -> None:
    """Add the diagonal of the same matrix."""
    for at in range(len(positions)):
        for entry in range(rows.starts[positions[at]], rows.starts[positions[at] + 1]):
            out[np.uint64(item(rows.features, entry))] += weights[at] * item(rows.values, entry) ** 2
        out[rows.width] += weights[at]


@compiled
def fill_norms(rows: Rows, out: Array) -> None:
    for row in range(len(out)):
        total = 0.0
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            total += item(rows.values, entry) ** 2
        out[row] = total
