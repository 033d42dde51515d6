"""What every node of one cascade agrees on, fixed once over all rows."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from svm_core.kernels import narrow
from svm_core.kernels.form import KernelForm
from svm_core.kernels.leeway import fast_form
from svm_core.kernels.regions import MOST_SAMPLED, Regions
from svm_core.methods.cascade.coefficients import Coefficients
from svm_core.methods.settings import SolverSettings
from svm_core.partitions.interface import Partitions
from svm_core.partitions.partition import Partition
from svm_core.partitions.sample import sample_of, sample_rows
from svm_core.problems.problem import Problem
from svm_core.solver.converge import allowed_error
from svm_core.solver.variables import Variables

LEAST_SAMPLE, SAMPLE_STRIDE = 4096, 256  # of the rows, for the tree of regions, which travels with every task


@dataclass(frozen=True)
class Plan:
    problem: Problem
    settings: SolverSettings
    form: KernelForm
    largest_norm: float
    rows: int
    regions: Regions | None = None  # for a narrow kernel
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
    glance, sample = sample_of(partitions), None
    form = KernelForm.of(settings.kernel, glance, device=settings.device)
    norms, weights, rows = zip(*partitions.map(_extent, form, problem), strict=True)
    if narrow.may_be_narrow(form, glance, sum(rows)):
        sample = sample_of(partitions, min(max(LEAST_SAMPLE, sum(rows) // SAMPLE_STRIDE), MOST_SAMPLED))
        centred, form = (
            form.centre is not None,
            narrow.narrowed(form, sample_rows(sample, narrow.SAMPLE_ROWS), sum(rows)),
        )
        if form.centre is not None and not centred:
            norms = next(zip(*partitions.map(_extent, form, problem), strict=True))
    fast = fast_form(form, glance, max(norms), allowed_error(settings.tol, problem.C * max(*weights, 1e-300)))
    regions = Regions.of(fast.rows(sample), stride=1) if isinstance(fast, narrow.NarrowForm) else None
    return Plan(problem, settings, fast, max(norms), sum(rows), regions)


def _extent(partition: Partition, form: KernelForm, problem: Problem) -> tuple[float, float, int]:
    positions, weights = problem.members(partition)
    return form.norms(partition.features(positions)).max(initial=0), weights.max(initial=0), len(positions)
