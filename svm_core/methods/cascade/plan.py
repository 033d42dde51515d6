"""What every node of one cascade agrees on, fixed once over all rows."""

import uuid
from dataclasses import dataclass, field, replace

from svm_core.kernels.form import KernelForm
from svm_core.methods.settings import Pair, SvmSettings
from svm_core.partitions.interface import Partitions
from svm_core.partitions.partition import Partition
from svm_core.partitions.sample import sample_of
from svm_core.problems import hard_margin
from svm_core.solver.converge import allowed_error


@dataclass(frozen=True)
class Plan:
    pair: Pair
    settings: SvmSettings
    form: KernelForm
    reach: float
    rows: int
    token: str = field(default_factory=lambda: uuid.uuid4().hex)  # names what partitions cache for this plan

    @property
    def max_rows(self) -> int:
        return self.settings.max_rows or self.rows

    @property
    def radius(self) -> float:
        return hard_margin.radius_of(self.form, self.reach)

    def in_float64(self) -> "Plan":
        return replace(self, form=self.form.exact(self.reach), token=self.token + "x")


def make_plan(partitions: Partitions, pair: Pair, settings: SvmSettings) -> Plan:
    form = KernelForm.of(settings.kernel, sample_of(partitions))
    reaches, bounds, rows = zip(*partitions.map(_extent, form, pair), strict=True)
    fast = form.fastest(max(reaches), allowed_error(settings.tol, max(*bounds, 1e-300)))
    return Plan(pair, settings, fast, max(reaches), sum(rows))


def _extent(partition: Partition, form: KernelForm, pair: Pair) -> tuple[float, float, int]:
    terms = pair.terms(partition)
    reach = form.norms(partition.features(terms.positions))
    return reach.max(initial=0), (terms.upper - terms.lower).max(initial=0), len(reach)
