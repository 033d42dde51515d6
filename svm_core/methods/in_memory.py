"""Problems whose rows fit in one place, each solved whole."""

import time
from collections.abc import Callable
from dataclasses import replace
from enum import Enum, auto
from functools import cache, partial
from math import ceil

import numpy as np

from svm_core.kernels.sources import GramSource, source_of
from svm_core.methods.batches import solve_in_batches
from svm_core.methods.cascade_in_memory import solve_in_leaves, suits_cascade
from svm_core.methods.conclusion import Share, conclude
from svm_core.methods.cross_checked import audit_on_device
from svm_core.methods.newton.newton import smo_trial_steps, solve_by_newton
from svm_core.methods.problem_set import ProblemSet
from svm_core.methods.settings import SolverSettings
from svm_core.methods.solutions import Solutions, Support, Vectors
from svm_core.methods.sparse.descent import rows_of
from svm_core.methods.sparse.whole import solve_whole, worth_another_method
from svm_core.methods.starts import start_in_memory
from svm_core.monitor import Monitor
from svm_core.partitions.interface import BLOCK_ROWS, InMemory
from svm_core.partitions.partition import Partition, Weighting
from svm_core.problems.problem import Problem
from svm_core.solver.audit import demand_for, rounding_floor
from svm_core.solver.converge import Findings, allowed_error, converge
from svm_core.solver.descent import Budget
from svm_core.solver.outcome import Outcome
from svm_core.solver.patches import descent_on
from svm_core.solver.variables import Variables
from svm_core.stored.matrices import Array
from svm_core.threads import run_each

# Problems under this many rows are too short for threads to help within one, so they run side by side.
SIDE_BY_SIDE_ROWS, MOST_ABREAST = 20_000, 8
FLOAT64_ROWS = 256  # for no more rows, float32 saves nothing


class Method(Enum):
    GENERAL = auto()  # SMO, or the cascade
    NEWTON = auto()
    SPARSE = auto()


def solve_in_memory(
    partition: Partition, settings: SolverSettings, problems: ProblemSet, method: Method, threads: int
) -> Solutions:
    """Solve the smallest problems in batches, and each of the others by `method`.

    `partition` has the index 0, so the keys of the support vectors are positions in it.
    """
    deadline = time.monotonic() + settings.max_seconds
    parts = solve_in_batches(partition, settings, problems, threads)
    if sum(len(part.outputs) for part in parts) < len(problems):
        left = ~np.isin(problems.outputs, np.concatenate([[], *(part.outputs for part in parts)]))
        parts += _solve_singly(partition, settings, problems.take(left), method, deadline, threads)
    return Solutions.join(parts)


def _solve_singly(
    partition: Partition, settings: SolverSettings, problems: ProblemSet, method: Method, deadline: float, threads: int
) -> list[Solutions]:
    largest = problems.sizes(np.bincount(partition.codes, minlength=len(problems.totals))).max()
    abreast = MOST_ABREAST if len(problems.totals) > 2 and largest <= SIDE_BY_SIDE_ROWS else 1
    outer = min(threads, abreast) if len(problems) >= 2 * min(threads, abreast) else 1
    settings = replace(settings, cache_bytes=settings.cache_bytes / abreast)  # whatever the threads, for one result
    source = cache(partial(_source, partition, settings, problems.weighting, threads, int(largest)))
    by_smo = partial(_by_smo, partition, source, deadline, threads // outer)
    if method is Method.GENERAL:
        source()

        def solve_general(problem: Problem) -> Solutions:
            if suits_cascade(partition, source(), problem, settings, threads):
                return solve_in_leaves(partition, problem, settings, threads)
            return by_smo(settings, problem)

        return run_each(solve_general, list(problems), outer)
    if method is Method.SPARSE:
        rows = rows_of(partition.features())

        def solve_sparse(problem: Problem) -> Solutions:
            found = solve_whole(partition, rows, problem, settings, deadline)
            return by_smo(settings, problem) if worth_another_method(found, settings) else found

        return run_each(solve_sparse, list(problems), threads)

    def solve_linear(problem: Problem) -> Solutions:
        members, weights = problem.members(partition)
        if steps := smo_trial_steps(len(members) * problem.per_row, partition.width):
            trial = by_smo(replace(settings, max_steps=min(steps, settings.max_steps or steps)), problem)
            if trial.certificate.worst_outcome is Outcome.CONVERGED:
                return trial
        return _by_newton(partition, settings, threads // outer, problem, members, weights)

    return run_each(solve_linear, list(problems), outer)


def _source(
    partition: Partition, settings: SolverSettings, weighting: Weighting, threads: int, rows: int
) -> GramSource:
    allowed = allowed_error(settings.tol, settings.problem.C * max(weighting.of(partition).max(), 1e-300))
    allowed = allowed if len(partition) > FLOAT64_ROWS else 0.0
    return source_of(settings.kernel, partition.features(), allowed, threads, rows, settings.device)


class Whole:
    """An `Optimiser` that holds all of a problem's variables."""

    def __init__(
        self,
        source: GramSource,
        problem: Problem,
        variables: Variables,
        settings: SolverSettings,
        budget: Budget,
        threads: int,
    ) -> None:
        self.source, self.variables, self.budget, self.threads = source, variables, budget, threads
        self.norms, self.rows = source.norms[variables.kernel_rows], len(variables) // problem.per_row
        self.cache_bytes, self.tol = settings.cache_bytes, settings.tol
        before_step = problem.before_step(source.radius(self.norms.max(initial=0)))
        self.descent = descent_on(
            source.gram(False, threads, settings.cache_bytes), budget, settings.shrinking, before_step
        )
        start_in_memory(self.descent, problem, variables, settings.tol)

    def descend(self, tol: float) -> bool:
        return self.descent.run(self.variables, tol)

    def audit(self) -> Findings:
        variables, support = self.variables, self.variables.support()
        extremes, skipped = variables.extremes(), self.descent.gram.skipped
        demand = demand_for(support.objective, len(support), extremes, skipped, self.rows)
        product = self.source.exact_product(support.kernel_rows, support.beta, self.threads, self.descent.gram.dtype)
        rounding = audit_on_device(variables, extremes, product, self.norms, demand, skipped, self.tol)
        own, largest = map(
            self.source.rounding_scale, (self.source.norms[support.kernel_rows], self.norms.max(initial=0))
        )
        noise = rounding_floor(support.beta, own, float(largest)) + self.source.exactly_skipped(support.beta)
        return Findings(variables.extremes(), rounding, noise)

    def use_float64(self) -> None:
        self.descent.gram = self.source.gram(True, self.threads, self.cache_bytes)
        self.variables.refresh(self.descent.gram)


def _by_smo(
    partition: Partition,
    source: Callable[[], GramSource],
    deadline: float,
    threads: int,
    settings: SolverSettings,
    problem: Problem,
) -> Solutions:
    variables = problem.variables(partition)
    limit = settings.step_limit(len(variables))
    budget = Budget(limit, deadline)
    outcome, findings = converge(Whole(source(), problem, variables, settings, budget, threads), settings.tol)
    share = Share.of(problem, variables, problem.offsets(findings.extremes), settings.tol)
    return conclude(problem, settings, outcome, findings, [share], limit - budget.steps)


def _by_newton(
    partition: Partition, settings: SolverSettings, threads: int, problem: Problem, members: Array, weights: Array
) -> Solutions:
    targets = None if partition.targets is None else partition.targets[members]
    fours = ceil(len(members) / (4 * BLOCK_ROWS))  # blocks in fours share out evenly
    rows = ceil(len(members) / (4 * fours)) if len(members) > BLOCK_ROWS else BLOCK_ROWS
    blocks = InMemory.of(partition.features(members), partition.codes[members], weights, threads, rows, targets)
    plain = replace(problem, weighting=Weighting(np.ones_like(problem.weighting.classes)))
    solution = solve_by_newton(blocks, plain, settings, Monitor())

    def listed(block: Partition) -> Vectors:
        vectors = solution.support.of(block)
        return vectors._replace(keys=members[block.row_ids[vectors.positions]])

    return replace(solution, support=Support(Vectors.join(blocks.map(listed))))
