"""Every output of a model, on the same vectors. Small class pairs run side by side; a large one has all the workers."""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from svm_core.budget import passes
from svm_core.budget.basis import Basis
from svm_core.budget.bound import exact_bounds
from svm_core.budget.descent import Descent
from svm_core.budget.small_pairs import MOST_FEATURE_VALUES, MOST_PAIR_ROWS, SmallPairs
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
from svm_core.threads import run_each

MOST_SHARED_VECTORS = 2500  # with more, their square matrices are too large for a task on a worker
LEAST_BUNDLE = 128  # of small pairs, which then cost more than the basis and the features that they share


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
    def of_one(cls, *fields: Any) -> "Solved":
        return cls(*(np.array([each]) for each in fields))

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
        return Solved.of_one(*fields)

    def solve_small(self, pairs: SmallPairs, problem: Problem) -> Solved:
        """By SMO, or else by Newton's method."""
        if not (found := pairs.solve(problem, self.settings.tol, self.bounded)):
            own = Partition(0, pairs.partition.arrays)  # with a cache that no other thread uses
            return self.solve(InMemory([own]), pairs.basis, problem, Monitor())
        model = (pairs.basis.coefficients(found.w), found.intercept, found.w @ found.w)
        return Solved.of_one(problem.output, int(Outcome.CONVERGED), *model, found.primal, found.dual, found.gap, 0)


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

    if len(problems) > 1:
        fresh = [at for at in np.flatnonzero(~done).tolist() if not monitor.saved(f"pair{at}.descent")]
        for part in _solve_in_bundles(partitions, plan, basis, problems.take(fresh)) if fresh else ():
            add(part)
    for output in np.flatnonzero(~done).tolist():
        own = Scoped(monitor, f"pair{output}") if len(problems) > 1 else monitor
        add(plan.solve(partitions, basis, problems[output], own))
    partitions.map(passes.forget)
    return basis, Solved.join(parts)


def _solve_in_bundles(partitions: Partitions, plan: _Plan, basis: Basis, problems: ProblemSet) -> Iterator[Solved]:
    """Solves the pairs whose rows fit in one place, several to a task. The caller solves the rest."""
    counts, max_rows = partitions.total(class_counts, len(problems.totals)), plan.settings.max_rows
    sizes, room = problems.sizes(counts), max_rows or int(counts.sum())
    is_small, on_workers = sizes <= min(room, MOST_PAIR_ROWS), bool(max_rows) and len(basis) <= MOST_SHARED_VECTORS
    bundles = []
    for small, chosen, rows, least in (
        (True, is_small, min(room, MOST_FEATURE_VALUES // len(basis)), LEAST_BUNDLE),
        (False, ~is_small & (sizes <= room) & on_workers, room, 1),
    ):
        most = max(least, -(-int(chosen.sum()) // BUNDLES))
        for outputs in pair_bundles(problems.take(chosen), counts, rows, most):
            bundles.append(_Bundle(plan, problems.take(np.searchsorted(problems.outputs, outputs)), small))
    if on_workers:
        for wave in partitions.waves(range(len(bundles)), 2):
            yield from partitions.gather([bundles[at].gathering(len(partitions), basis.vectors) for at in wave])
        return
    for bundle in bundles:
        pieces = partitions.map(partial(class_rows, problems.weighting), np.unique(bundle.problems.classes))
        yield bundle.solve(basis, pieces, partitions.threads)


@dataclass(frozen=True)
class _Bundle:
    """Pairs that share classes, and are solved where their rows have been gathered."""

    plan: _Plan
    problems: ProblemSet
    small: bool  # whether they are for `SmallPairs`

    def gathering(self, partitions: int, vectors: Matrix) -> Gathering:
        """Only the vectors travel, since their basis is as large as their number squared."""
        arguments = dict.fromkeys(range(partitions), np.unique(self.problems.classes))
        return Gathering(partial(class_rows, self.problems.weighting), arguments, partial(self._on_worker, vectors))

    def _on_worker(self, vectors: Matrix, pieces: list[Any], threads: int) -> Solved:
        return self.solve(Basis.of_independent(self.plan.settings.kernel, vectors, threads), pieces, threads)

    def solve(self, basis: Basis, pieces: list[Any], threads: int) -> Solved:
        _, X, codes, weights = (stack(column) for column in zip(*pieces, strict=True))
        rows = Partition(0, {"X": X, "codes": codes, "weights": weights})
        plain = Weighting(np.ones(len(self.problems.totals)), seed=self.problems.weighting.seed)
        problems = list(replace(self.problems, weighting=plain))
        if self.small:
            pairs = SmallPairs.of(rows, basis, threads)
            return Solved.join(run_each(partial(self.plan.solve_small, pairs), problems, threads))
        return Solved.join([self.plan.solve(InMemory([rows], threads), basis, each, Monitor()) for each in problems])
