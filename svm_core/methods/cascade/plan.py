"""What every node of one cascade agrees on, fixed once over all rows."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from svm_core.kernels.form import KernelForm
from svm_core.methods.cascade.coefficients import Coefficients
from svm_core.methods.settings import SolverSettings
from svm_core.partitions.interface import Partitions
from svm_core.partitions.partition import Partition
from svm_core.partitions.sample import sample_of
from svm_core.problems.problem import Problem
from svm_core.solver.converge import allowed_error
from svm_core.solver.variables import Variables


@dataclass(frozen=True)
class Plan:
    problem: Problem
    settings: SolverSettings
    form: KernelForm
    largest_norm: float
    rows: int
    token: str = field(default_factory=lambda: uuid.uuid4().hex)  # names what partitions cache for this plan

    @property
    def max_rows(self) -> int:
        return self.settings.max_rows or self.rows

    @property
    def radius(self) -> float:
        return self.form.radius(self.largest_norm)

    @property
    def before_step(self) -> Callable[[Variables], None] | None:
        return self.problem.before_step(self.radius)

    def in_float64(self) -> "Plan":
        return replace(self, form=self.form.exact(self.largest_norm), token=self.token + "x")

    def by_row(self, coefficients: Coefficients) -> Coefficients:
        if self.problem.per_row == 1:
            return coefficients
        return Coefficients.total([coefficients._replace(keys=self.problem.row_keys(coefficients.keys))])


def make_plan(partitions: Partitions, problem: Problem, settings: SolverSettings) -> Plan:
    form = KernelForm.of(settings.kernel, sample_of(partitions))
    norms, weights, rows = zip(*partitions.map(_extent, form, problem), strict=True)
    fast = form.fastest(max(norms), allowed_error(settings.tol, problem.C * max(*weights, 1e-300)))
    return Plan(problem, settings, fast, max(norms), sum(rows))


def _extent(partition: Partition, form: KernelForm, problem: Problem) -> tuple[float, float, int]:
    positions, weights = problem.members(partition)
    return form.norms(partition.features(positions)).max(initial=0), weights.max(initial=0), len(positions)
