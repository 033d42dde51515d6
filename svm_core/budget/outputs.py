"""Every output of a model, on the same vectors. Small class pairs run side by side; a large one has all the workers."""

import uuid
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from svm_core.budget import passes
from svm_core.budget.basis import Basis
from svm_core.budget.bound import exact_bounds
from svm_core.budget.descent import Descent
from svm_core.kernels.form import KernelForm
from svm_core.methods.problem_set import ProblemSet
from svm_core.methods.settings import SolverSettings
from svm_core.monitor import Event, Monitor, Scoped
from svm_core.multiclass import BUNDLES, class_counts, class_rows, pair_bundles
from svm_core.partitions.interface import Gathering, InMemory, Partitions
from svm_core.partitions.partition import Partition, Weighting
from svm_core.partitions.sample import sample_rows
from svm_core.problems.problem import Problem
from svm_core.solver.outcome import Outcome
from svm_core.stored.matrices import Array, Matrix, stack

MOST_SHARED_VECTORS = 2500  # with more, their square matrices are too large for a task on a worker


class Solved(NamedTuple):
    """Each field has one entry for each of some outputs. The exact optimum lies between `dual` and `primal`."""

    output: Array
    outcome: Array
    coefficients: Array
    intercept: Array
    squared_norm: Array
    primal: Array
    dual: Array
    budget_gap: Array  # to the best model on these vectors, as a share of the primal
    steps: Array

    @classmethod
    def join(cls, parts: "list[Solved]") -> "Solved":
        whole = cls(*map(np.concatenate, zip(*parts, strict=True)))
        return whole.take(np.argsort(whole.output))

    def take(self, positions: Array | list[int]) -> "Solved":
        return Solved._make(column[positions] for column in self)


@dataclass(frozen=True)
class _Plan:
    settings: SolverSettings
    form: KernelForm
    bounded: bool  # whether the exact optimum's lower bound is wanted. Without, it is zero

    def solve(self, partitions: Partitions, basis: Basis, problem: Problem, monitor: Monitor) -> Solved:
        task = passes.BudgetTask(problem, self.form, self.form.rows(basis.vectors), uuid.uuid4().hex)
        found = Descent(partitions, task, basis, self.settings, monitor).run()
        dual, primal = exact_bounds(partitions, task, basis, found, monitor) if self.bounded else (0.0, found.primal)
        model = (found.point.coefficients, found.point.intercept, found.w @ found.w)
        fields = (problem.output, int(found.outcome), *model, primal, dual, found.gap, found.point.number)
        return Solved(*(np.array([each]) for each in fields))


def solve_on(
    vectors: Matrix,
    partitions: Partitions,
    settings: SolverSettings,
    problems: ProblemSet,
    bounded: bool,
    monitor: Monitor,
) -> tuple[Basis, Solved]:
    basis = Basis.of(settings.kernel, vectors, partitions.threads)
    form = KernelForm.of(settings.kernel, sample_rows(basis.vectors))
    plan = _Plan(settings, form.exact(max(partitions.map(passes.largest_norm, form))), bounded)
    saved = (monitor.saved(f"output{at}") for at in range(len(problems)))
    parts, done = [Solved(**state) for state in saved if state], np.zeros(len(problems), bool)
    for part in parts:
        done[part.output] = True

    def add(part: Solved) -> None:
        parts.append(part)
        done[part.output] = True
        if (part.outcome == Outcome.CONVERGED).all():
            monitor.offer(f"output{part.output[0]}", part._asdict)
        if len(done) > 1:
            values = {"objective": part.primal.mean(), "gap": part.budget_gap.max()}
            monitor.report(Event("pair", int(done.sum()), values, len(done)))

    if len(problems) > 1 and settings.max_rows and len(basis) <= MOST_SHARED_VECTORS:
        counts = partitions.total(class_counts, len(problems.totals))
        small = np.flatnonzero((problems.sizes(counts) <= settings.max_rows) & ~done).tolist()
        small = [at for at in small if not monitor.saved(f"pair{at}.descent")]
        most = -(-len(small) // BUNDLES)
        groups = list(pair_bundles(problems.take(small), counts, settings.max_rows, most))
        for wave in partitions.waves(range(len(groups)), 2):
            gatherings = [_gathering(len(partitions), plan, basis, problems.take(groups[at])) for at in wave]
            for part in partitions.gather(gatherings):
                add(part)
    for output in np.flatnonzero(~done).tolist():
        own = Scoped(monitor, f"pair{output}") if len(problems) > 1 else monitor
        add(plan.solve(partitions, basis, problems[output], own))
    partitions.map(passes.forget)
    return basis, Solved.join(parts)


def _gathering(partitions: int, plan: _Plan, basis: Basis, problems: ProblemSet) -> Gathering:
    """Only the vectors travel, since their basis is as large as their number squared."""
    arguments = dict.fromkeys(range(partitions), np.unique(problems.classes))
    finish = partial(_solve_gathered, plan, basis.vectors, problems)
    return Gathering(partial(class_rows, problems.weighting), arguments, finish)


def _solve_gathered(plan: _Plan, vectors: Matrix, problems: ProblemSet, pieces: list[Any], threads: int) -> Solved:
    _, X, codes, weights = (stack(column) for column in zip(*pieces, strict=True))
    node = InMemory([Partition(0, {"X": X, "codes": codes, "weights": weights})], threads)
    weighted = replace(problems, weighting=Weighting(np.ones(len(problems.totals)), seed=problems.weighting.seed))
    basis = Basis.of_independent(plan.settings.kernel, vectors, threads)
    return Solved.join([plan.solve(node, basis, problem, Monitor()) for problem in weighted])
