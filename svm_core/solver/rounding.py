"""What the rounding in the gradient does to the two objectives, so that they stay true bounds.

Where few variables count, their gradients are all recomputed in float64. Otherwise a weighted sample of them is,
which estimates the error of the rest without bias (Horvitz and Thompson), and grows until its allowance is small.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from svm_core.solver.variables import Variables
from svm_core.stored.matrices import Array

STANDARD_ERRORS = 6  # in an allowance: it falls short once in 10^9 fits
DUAL_ALLOWANCE, PRIMAL_ALLOWANCE = 4e-6, 4e-5  # at most, as shares of the objective
FIRST_SAMPLE, LEAST_SAMPLE = 512, 32  # over all blocks of variables, and in each
# A float64 pass over so few support vectors costs milliseconds, or under a tenth of a fit.
FEW_VECTORS, FEW_AMONG_ROWS = 2048, 1 / 12


class Demand(NamedTuple):
    """What is asked of one block of a problem's variables."""

    objective: float  # what the allowances are shares of
    share: float  # the block's, of the sample and of the variance
    whole: bool  # recompute all that count

    @classmethod
    def of(cls, objective: float, n_support: int, rows: int, blocks: int = 1) -> "Demand":
        return cls(abs(objective), 1 / blocks, n_support <= max(FEW_VECTORS, FEW_AMONG_ROWS * rows))


class Rounding(NamedTuple):
    """What to add to objectives that are summed from the gradient. All four add up over blocks."""

    dual: float = 0.0
    primal: float = 0.0
    dual_variance: float = 0.0
    primal_variance: float = 0.0


def measure_rounding(
    variables: Variables, positions: Array, offsets: Array, exact_gradient: Callable[[Array], Array], demand: Demand
) -> Rounding:
    """`positions` are the variables that count in an objective and are still rough. Those drawn become exact."""
    if demand.whole or not len(positions):
        variables.gradient[positions] = exact_gradient(positions)
        return Rounding()
    rough = variables.take(positions)
    exact, sizes = rough.copy(), np.abs(rough.beta) + rough.widths() / 8
    sizes = sizes / (sizes.sum() or 1) + 1 / (8 * len(sizes))
    lots, known = np.random.default_rng(len(positions)).random(len(positions)), np.zeros(len(positions), bool)
    dual_limit, primal_limit = (
        (allowance * demand.objective / STANDARD_ERRORS) ** 2 * demand.share
        for allowance in (DUAL_ALLOWANCE, PRIMAL_ALLOWANCE)
    )
    count = max(LEAST_SAMPLE, FIRST_SAMPLE * demand.share)
    while True:
        chances = np.minimum(count * sizes, 1)
        fresh = np.flatnonzero((lots < chances) & ~known)
        exact.gradient[fresh], known[fresh] = exact_gradient(positions[fresh]), True
        dual = rough.beta * (exact.gradient - rough.gradient) / 2
        primal = exact.penalties(offsets) - rough.penalties(offsets) - dual
        others = 1 / chances - 1  # that each drawn variable stands for
        sums = (dual * others, primal * others, dual**2 * others / chances, primal**2 * others / chances)
        found = Rounding(*(float(terms.sum()) for terms in sums))
        if known.all() or (found.dual_variance <= dual_limit and found.primal_variance <= primal_limit):
            variables.put(positions, exact)
            return Rounding() if known.all() else found
        count *= 2
