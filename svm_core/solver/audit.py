"""Makes the KKT gap a float64 fact, without a float64 pass over every row.

The solver's gradient carries the rounding of its tiles. Only variables within that rounding of the extremes
can decide the gap, so those are recomputed. The rounding is measured, not assumed: on a sample, on the rows
farthest from the centre, where it is worst, and again on every row that is recomputed.
"""

from collections.abc import Callable

import numpy as np

from svm_core.solver.variables import Extremes, Variables
from svm_core.stored.matrices import Array

SAFETY = 8  # no unchecked error is taken to exceed this many times the largest one seen


def audit(
    variables: Variables, extremes: Extremes, exact_gradient: Callable[[Array], Array], reach: Array, sample: int
) -> float:
    """Replace the deciding gradients by exact ones, and return the largest error found."""
    count, gradient = len(variables), variables.gradient
    unchecked, error = np.ones(count, bool), 0.0
    positions = np.arange(count)
    if count > 2 * sample:
        free = np.flatnonzero(variables.free())
        farthest = np.argpartition(reach, -sample // 4)[-sample // 4 :]
        spread = (positions[:: 2 * count // sample], free[:: max(1, 4 * len(free) // sample)])
        positions = np.unique(np.concatenate([farthest, *spread]))
    while len(positions):
        exact = exact_gradient(positions)
        error = max(error, float(np.abs(exact - gradient[positions]).max()))
        gradient[positions], unchecked[positions] = exact, False
        band = 2 * SAFETY * error  # one error on the extreme itself, and one on its rival
        rising = (variables.beta < variables.upper) & (gradient >= extremes.top - band)
        falling = (variables.beta > variables.lower) & (gradient <= extremes.bottom + band)
        positions = np.flatnonzero(unchecked & (rising | falling))
    return error


def rounding_floor(beta: Array, diagonal: Array | float, largest_diagonal: float) -> float:
    """The noise in a float64 gradient: no smaller gap can be certified."""
    return float(
        np.finfo(np.float64).eps * np.sqrt(largest_diagonal) * np.sqrt(np.einsum("i,i", beta, beta * diagonal))
    )
