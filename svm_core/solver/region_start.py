"""Starts a narrow kernel's problem from the solutions of its regions, each found alone (Hsieh, Si and Dhillon, 2014).

Regions share no rows and each keeps its share of the fixed sums, so together they are feasible. They are wrong mainly
near their borders, where the neighbours' rows would have counted.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from svm_core.kernels.near import NearGram
from svm_core.kernels.sources import distinct_rows
from svm_core.solver.descent import Budget
from svm_core.solver.patches import PatchDescent
from svm_core.solver.variables import Variables
from svm_core.stored.matrices import Array
from svm_core.threads import run_each

LEAST_ROWS = 3072  # that a region may hold
NEAR_SHARE = 1 / 8  # of the rows within a row's reach. A region much narrower than the kernel is all border
REDUCTION = 0.15  # a region is solved to this share of its first gap
STEPS_PER_VARIABLE = 100


def solve_regions(descent: PatchDescent, variables: Variables, start: Callable[[Variables], None], tol: float) -> float:
    """Set the coefficients, which are still zero, and return the sum of the regions' objectives.

    `start` makes some variables feasible. The gradient is left to the caller.
    """
    gram, budget = descent.gram, descent.budget
    allowed = min(STEPS_PER_VARIABLE, budget.steps / max(len(variables), 1))

    def solve(positions: Array) -> tuple[float, float]:
        own, steps = variables.take(positions), int(allowed * len(positions))
        distinct, index = distinct_rows(own.kernel_rows)
        own, rows = replace(own, kernel_rows=index), gram.rows.take(distinct)
        left, own_gram = Budget(steps, budget.deadline), NearGram(gram.form, rows, rows, 1)
        start(own)
        own.refresh(own_gram)
        alone = PatchDescent(own_gram, left, descent.shrinking, descent.before_step)
        alone.run(own, max(tol, REDUCTION * own.extremes().gap))
        variables.beta[positions] = own.beta
        return own.objective, steps - left.steps

    solved = run_each(solve, _regions(gram, variables), gram.threads)
    budget.steps -= sum(steps for _, steps in solved)
    return sum(objective for objective, _ in solved)


def _regions(gram: NearGram, variables: Variables) -> list[Array]:
    """The rising positions of each one's variables."""
    regions, row_places = gram.placed
    places, rows = row_places[variables.kernel_rows], distinct_rows(variables.kernel_rows)[0]
    most = max(LEAST_ROWS, int(NEAR_SHARE * gram.form.near * gram.form.count))
    edges = regions.cut(np.bincount(row_places[rows], minlength=regions.size), most)
    order = np.argsort(places, kind="stable")
    return [np.sort(own) for own in np.split(order, np.searchsorted(places[order], edges[1:-1])) if len(own)]
