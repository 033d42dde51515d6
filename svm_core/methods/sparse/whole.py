"""Wide, sparse rows in one place: coordinate descent, then proximal steps if that proves too slow."""

import time
from dataclasses import replace

import numpy as np

from svm_core.kernels.rows import Rows
from svm_core.methods.conclusion import Share, conclude
from svm_core.methods.newton.newton import MOST_FEATURES, MOST_IMBALANCE, judge
from svm_core.methods.settings import SolverSettings
from svm_core.methods.solutions import Solutions
from svm_core.methods.sparse.across import MOST_DESCENT_PASSES, MOST_PASSES, solve_across
from svm_core.methods.sparse.descent import CoordinateDescent, weights_of
from svm_core.monitor import Monitor
from svm_core.partitions.interface import InMemory
from svm_core.partitions.partition import Partition
from svm_core.problems.problem import Problem
from svm_core.solver.converge import Findings
from svm_core.solver.outcome import Outcome
from svm_core.solver.rounding import Rounding


def suits_sparse(settings: SolverSettings, features: int, sparse: bool) -> bool:
    """Like Newton's method, it holds one sum, at zero. It has no test for an unbounded dual, so C must be finite."""
    bounded = settings.problem.fills == (0.0,) and np.isfinite(settings.problem.C)
    return bool(settings.kernel.name == "linear" and sparse and features > MOST_FEATURES and bounded)


def worth_another_method(solutions: Solutions, settings: SolverSettings) -> bool:
    """Whether it gave up by itself, and not at a limit that the user set."""
    outcome = solutions.certificate.worst_outcome
    return outcome not in (Outcome.CONVERGED, Outcome.OUT_OF_TIME) and settings.max_steps is None


def solve_whole(
    partition: Partition, rows: Rows, problem: Problem, settings: SolverSettings, deadline: float
) -> Solutions:
    """`rows` are the partition's."""
    variables, limit = problem.variables(partition), settings.max_steps or MOST_PASSES
    descent = CoordinateDescent(rows, variables, shrinking=settings.shrinking)
    converged = descent.run(settings.tol, min(limit, MOST_DESCENT_PASSES), deadline)
    late = time.monotonic() > deadline
    if not (converged or late or descent.passes >= limit):
        start = (variables.beta, np.append(weights_of(rows, variables), descent.intercept))
        alone = InMemory([replace(partition, cache={})])  # other threads may be solving other problems on these rows
        left = replace(settings, max_steps=min(limit - descent.passes, MOST_PASSES))
        found = solve_across(alone, problem, left, Monitor(), start, deadline)
        return replace(found, certificate=found.certificate._replace(steps=found.certificate.steps + descent.passes))
    extremes, beta, norms = variables.extremes(), variables.beta, rows.offsets[variables.kernel_rows]
    noise = np.finfo(float).eps * np.sqrt(norms.max(initial=0) * np.sum(beta**2 * norms))
    balanced = abs(beta.sum()) <= MOST_IMBALANCE * np.abs(beta).sum()
    if_over_tol = Outcome.OUT_OF_TIME if late else Outcome.OUT_OF_BUDGET
    outcome = judge(extremes.gap, noise, balanced, settings.tol, if_over_tol)
    share = Share.of(problem, variables, extremes.offsets, settings.tol)
    return conclude(problem, settings, outcome, Findings(extremes, Rounding(), noise), [share], descent.passes)
