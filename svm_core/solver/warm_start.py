"""Starts a large problem from the solution of a sample of its rows, which starts from a sample of its own.

From zero every row is a violator, so none can be set aside, and the first steps move variables that later ones move
back, each at the price of a product over all the rows. A sample's model tells at once which rows lie near the margin.
"""

import numpy as np

from svm_core.kernels.sources import distinct_rows
from svm_core.solver.descent import SHRINK_BELOW, Descent
from svm_core.solver.variables import Variables

STRIDE = 3
LEAST_VARIABLES = 4096  # fewer start from zero
SAMPLE_GAP, LAST_GAP = 0.4, 0.06  # as shares of the gap at zero
SPARE, LEAST_SPARE = 1.1, 512  # rows kept beyond the violators


def warm_start(descent: Descent, variables: Variables, tol: float) -> None:
    """Only where zero is the feasible start, since a sample's solution is then feasible for all."""
    if len(variables) > LEAST_VARIABLES and not variables.beta.any() and (gap := variables.extremes().gap) > tol:
        _grow(descent, variables, max(SAMPLE_GAP * gap, tol), max(LAST_GAP * gap, tol))


def _grow(descent: Descent, variables: Variables, sample_tol: float, tol: float | None = None) -> None:
    """Without a `tol` of their own, the variables are themselves a sample."""
    if len(variables) > LEAST_VARIABLES:
        drawn = _drawn(distinct_rows(variables.kernel_rows)[1])
        positions = np.flatnonzero(drawn)
        sample = variables.take(positions)
        _grow(descent, sample, sample_tol)
        descent.catch_up(variables, positions, np.flatnonzero(~drawn), sample)
        excess = variables.excess(sample.extremes().offsets)
        if (count := int(SPARE * np.count_nonzero(excess > 0)) + LEAST_SPARE) < SHRINK_BELOW * len(variables):
            near = excess >= np.partition(excess, -count)[-count]
            descent.run_shrunken(variables, near | (variables.beta != 0), tol or sample_tol)
            return
    if tol is None:
        descent.run(variables, sample_tol)


def _drawn(numbers: np.ndarray) -> np.ndarray:
    """By the golden ratio, which no period in the order of the rows can match."""
    return np.asarray(numbers.astype(np.uint32) * np.uint32(0x9E3779B9) < 2**32 // STRIDE)
