"""What every node of one cascade agrees on, fixed once over all rows."""

import uuid
from dataclasses import dataclass, field, replace

import numpy as np

from svm_core.kernels.space import SAMPLE_ROWS, Space, sample_rows
from svm_core.partitions.interface import Partitions
from svm_core.partitions.partition import Partition
from svm_core.solver.solve import allowed_error
from svm_core.stored.matrices import Matrix, stack
from svm_core.svm import hard_margin
from svm_core.svm.problem import Pair, SvmSettings


@dataclass(frozen=True)
class Plan:
    pair: Pair
    settings: SvmSettings
    space: Space
    reach: float
    rows: int
    token: str = field(default_factory=lambda: uuid.uuid4().hex)  # names what partitions cache for this plan

    @property
    def max_rows(self) -> int:
        return self.settings.max_rows or self.rows

    @property
    def radius(self) -> float:
        return hard_margin.radius_of(self.space, self.reach)

    def in_float64(self) -> "Plan":
        return replace(self, space=self.space.exact(self.reach), token=self.token + "x")


def sample_of(partitions: Partitions) -> Matrix:
    """A few rows from across the data."""
    chosen = range(0, len(partitions), -(-len(partitions) // 8))
    return stack(partitions.map(_sample, each=dict.fromkeys(chosen, SAMPLE_ROWS // len(chosen))))


def make_plan(partitions: Partitions, pair: Pair, settings: SvmSettings) -> Plan:
    space = Space.of(settings.kernel, sample_of(partitions))
    reaches, bounds, rows = zip(*partitions.map(_extent, space, pair), strict=True)
    fast = space.fastest(max(reaches), allowed_error(settings.tol, max(*bounds, 1e-300)))
    return Plan(pair, settings, fast, max(reaches), sum(rows))


def _sample(partition: Partition, count: int) -> Matrix:
    return partition.features(sample_rows(np.arange(len(partition)), count))


def _extent(partition: Partition, space: Space, pair: Pair) -> tuple[float, float, int]:
    terms = pair.terms(partition)
    reach = space.reach(partition.features(terms.positions))
    return reach.max(initial=0), (terms.upper - terms.lower).max(initial=0), len(reach)
