"""The driver's side of the scans: it keeps every partition's gradient at one version, and rebuilds what is lost."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from svm_core.kernels.narrow import most_skipped
from svm_core.kernels.rows import Rows
from svm_core.methods.cascade import first_scan, scan
from svm_core.methods.cascade.coefficients import Coefficients
from svm_core.methods.cascade.pieces import Columns, take_rows
from svm_core.methods.cascade.plan import Plan
from svm_core.methods.cascade.root import Move
from svm_core.methods.cascade.scan import Report
from svm_core.methods.conclusion import Share
from svm_core.partitions.interface import Partitions
from svm_core.partitions.partition import Partition, by_partition
from svm_core.solver.audit import demand_for, rounding_floor
from svm_core.solver.converge import Findings
from svm_core.solver.rounding import Rounding
from svm_core.solver.variables import Extremes
from svm_core.stored.matrices import Array

NARROW_BELOW = 0.6  # of the active variables may still move


@dataclass
class Layer:
    version: int
    changes: list[Coefficients] = field(default_factory=list)


class Scans:
    """`coefficients` gives the present ones, from which any gradient can be rebuilt."""

    def __init__(self, partitions: Partitions, plan: Plan, coefficients: Callable[[], Coefficients]) -> None:
        self.partitions, self.plan, self.coefficients = partitions, plan, coefficients
        self.quota = max(2 * len(plan.problem.fills), plan.max_rows // len(partitions))
        self.version = 0
        self.layers: list[Layer] = []
        support = coefficients()
        self.skipped = most_skipped(plan.form, support.values)  # by all the products behind any one gradient
        if first_scan.pays(plan, len(support.keys), len(partitions)):
            vectors = first_scan.SupportRows.of(plan, support.keys, self._columns(support), len(partitions))
            sums = partitions.total(first_scan.start, plan, self.version, vectors)
            self._step(first_scan.finish, support.keys, sums * vectors.unit)
        else:
            self.reports: list[Report] = self._rebuilt(list(range(len(partitions))))

    @property
    def extremes(self) -> Extremes:
        return Extremes.over([report.extremes for report in self.reports])

    @property
    def active(self) -> int:
        return sum(report.active for report in self.reports)

    def worth_narrowing(self) -> bool:
        offered = sum(len(report.candidates.variables) for report in self.reports)
        few = sum(report.movable for report in self.reports) < NARROW_BELOW * self.active
        return self.plan.settings.shrinking and self.active > offered and few

    def advance(self, move: Move, narrow: bool) -> None:
        if narrow:
            self.layers.append(Layer(self.version + 1))
        if self.layers:
            self.layers[-1].changes.append(move.change)
        self.skipped += most_skipped(self.plan.form, move.change.values)
        self._step(scan.advance, move.values, move.columns, self.extremes if narrow else None)

    def rescale(self, factor: float) -> None:
        """Follow coefficients that have all been multiplied by a factor of at most 1. There must be no layers."""
        self._step(scan.rescale, factor)

    def widen(self) -> None:
        layer = self.layers.pop()
        if self.layers:
            self.layers[-1].changes += layer.changes
        self._step(scan.widen, layer.version, self._columns(Coefficients.total(layer.changes)))

    def audit(self, objective: float) -> Findings:
        support, exact = self.plan.by_row(self.coefficients()), self.plan.in_float64()
        parts = self.partitions.map(_exact_rows, exact, each=by_partition(support.keys) or {0: support.keys})
        rows, norms = zip(*parts, strict=True)
        demand = demand_for(
            objective, len(support.keys), self.extremes, self.skipped, self.plan.rows, len(self.partitions)
        )
        while not self._step(scan.check, self.extremes, Columns(Rows.join(rows), support.values), demand, self.skipped):
            pass
        rounding = Rounding(*np.sum([report.rounding for report in self.reports], axis=0))
        scales = map(exact.form.rounding_scale, (np.concatenate(norms), exact.largest_norm))
        noise = rounding_floor(support.values, *scales) + most_skipped(exact.form, support.values)
        return Findings(self.extremes, rounding, noise)

    def shares(self, offsets: Array) -> list[Share] | None:
        """None if a partition has lost its audited gradient."""
        shares = self.partitions.map(scan.share, self.plan, self.version, offsets)
        if self._replace_lost([report if share else None for report, share in zip(self.reports, shares, strict=True)]):
            return None
        return [share for share in shares if share]

    def _step(self, action: Callable[..., None], *arguments: Any) -> bool:
        """Whether every partition took it. One that could not is rebuilt at the new version."""
        self.version += 1
        return not self._replace_lost(
            self.partitions.map(scan.step, self.plan, self.version, self.quota, action, *arguments)
        )

    def _replace_lost(self, reports: list[Report | None]) -> bool:
        lost = [index for index, report in enumerate(reports) if report is None]
        rebuilt = iter(self._rebuilt(lost) if lost else ())
        self.reports = [report or next(rebuilt) for report in reports]
        return bool(lost)

    def _rebuilt(self, indices: list[int]) -> list[Report]:
        support = self.coefficients()
        shared = (self.plan, self.version, self.quota, self._columns(support))
        return self.partitions.map(scan.rebuild, *shared, each={index: support.within(index) for index in indices})

    def _columns(self, coefficients: Coefficients) -> Columns:
        weights = self.plan.by_row(coefficients)
        parts = self.partitions.map(take_rows, self.plan, each=by_partition(weights.keys) or {0: weights.keys})
        return Columns(Rows.join(parts), weights.values)


def _exact_rows(partition: Partition, plan: Plan, positions: Array) -> tuple[Rows, Array]:
    X = partition.features(positions)
    return plan.form.rows(X), plan.form.norms(X)
