"""Where a solve in memory begins. Where zero is feasible, no start is worse."""

from svm_core.problems.problem import Problem
from svm_core.solver.descent import Descent
from svm_core.solver.patches import PatchDescent
from svm_core.solver.region_start import solve_regions
from svm_core.solver.variables import Variables
from svm_core.solver.warm_start import warm_start


def start_in_memory(descent: Descent, problem: Problem, variables: Variables, tol: float) -> None:
    """From variables at zero to a feasible point with its gradient: by regions, else from a sample, else plainly."""
    if isinstance(descent, PatchDescent):
        solve_regions(descent, variables, problem.start, tol)
        variables.refresh(descent.gram)
        if any(problem.fills) or variables.objective >= 0:
            return
        variables.beta[:] = 0
    problem.start(variables)
    variables.refresh(descent.gram)
    if descent.shrinking:
        warm_start(descent, variables, tol)
