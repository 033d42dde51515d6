"""Makes the KKT gap a float64 fact, without a float64 pass over every row.

The solver's gradient carries the rounding of its tiles. Only variables within that rounding of the extremes
can decide the gap, so those are recomputed. The rounding is measured, not assumed: on a sample, on the rows
farthest from the centre, where it is worst, and again on every row that is recomputed. What a narrow kernel's
products have skipped is not measured but bounded, and that bound is added.
"""

from collections.abc import Callable

import numpy as np

from svm_core.solver.rounding import Demand, Rounding, measure_rounding
from svm_core.solver.variables import Extremes, Variables
from svm_core.stored.matrices import Array

SAFETY = 8  # no unchecked error is taken to exceed this many times the largest one seen
SAMPLE, LEAST_SAMPLE = 256, 64  # over all blocks of variables, and in each


def audit(
    variables: Variables,
    extremes: Extremes,
    exact_product: Callable[[Array], Array],
    norms: Array,
    demand: Demand,
    known_error: float = 0.0,
) -> Rounding:
    """Replace the deciding gradients by exact ones, and measure what the others do to the objectives.

    `exact_product` gives Kb at some positions among the variables, and `norms` has one entry for each variable.
    `known_error` is an error that any one gradient may have beside its rounding: a bound on what a narrow kernel's
    products have skipped, or the largest fault that was measured in a GPU's.
    """

    def exact_gradient(positions: Array) -> Array:
        return variables.gradient_from(exact_product(positions), positions)

    gradient, unchecked, error = variables.gradient, np.ones(len(variables), bool), 0.0
    positions = _probes(variables, norms, max(LEAST_SAMPLE, 0 if demand.whole else int(SAMPLE * demand.share)))
    if demand.whole:  # they are needed anyway, and stand in for most of the sample
        positions = np.union1d(positions, np.flatnonzero(variables.beta))
    while len(positions):
        exact = exact_gradient(positions)
        error = max(error, float(np.abs(exact - gradient[positions]).max()))
        gradient[positions], unchecked[positions] = exact, False
        band = 2 * (SAFETY * error + known_error)  # one error on the extreme itself, and one on its rival
        rising = (variables.beta < variables.upper) & (gradient >= (extremes.top - band)[variables.groups])
        falling = (variables.beta > variables.lower) & (gradient <= (extremes.bottom + band)[variables.groups])
        positions = np.flatnonzero(unchecked & (rising | falling))
    if not unchecked.any():
        return Rounding()
    offsets = extremes.offsets
    counting = (variables.beta != 0) | (variables.excess(offsets) > -2 * (SAFETY * error + known_error))
    return measure_rounding(variables, np.flatnonzero(unchecked & counting), offsets, exact_gradient, demand)


def demand_for(
    objective: float, n_support: int, extremes: Extremes, skipped: float, rows: int, blocks: int = 1
) -> Demand:
    """A bound on what was skipped tends to leave every free variable in doubt. Those then cost a whole pass nothing."""
    return Demand.of(objective, n_support - (int(extremes.free.sum()) if skipped else 0), rows, blocks)


def _probes(variables: Variables, norms: Array, sample: int) -> Array:
    if (count := len(variables)) <= 2 * sample:
        return np.arange(count)
    free = np.flatnonzero(variables.free())
    farthest = np.argpartition(norms, -sample // 4)[-sample // 4 :]
    spread = (np.arange(0, count, 2 * count // sample), free[:: max(1, 4 * len(free) // sample)])
    return np.unique(np.concatenate([farthest, *spread]))


def rounding_floor(beta: Array, diagonal: Array | float, largest_diagonal: float) -> float:
    """The noise in a float64 gradient: no smaller gap can be certified."""
    return float(
        np.finfo(np.float64).eps * np.sqrt(largest_diagonal) * np.sqrt(np.einsum("i,i", beta, beta * diagonal))
    )
