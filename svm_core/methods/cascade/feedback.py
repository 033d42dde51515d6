"""Feedback rounds: partitions name their worst violators, the root solves for those, and partitions scan the change.

The objective rises with each round, until the KKT gap over all rows is within tol.
"""

import time

import numpy as np

from svm_core.methods.cascade.coefficients import Coefficients
from svm_core.methods.cascade.plan import Plan
from svm_core.methods.cascade.progress import Progress
from svm_core.methods.cascade.root import solve_root
from svm_core.methods.cascade.scans import Scans
from svm_core.methods.conclusion import Share
from svm_core.monitor import Monitor
from svm_core.partitions.interface import Partitions
from svm_core.solver.converge import Findings
from svm_core.solver.descent import Budget


class Feedback:
    """An `Optimiser` whose variables stay in their partitions."""

    def __init__(self, partitions: Partitions, plan: Plan, monitor: Monitor, start: Coefficients, rounds: int) -> None:
        self.partitions, self.progress = partitions, Progress(monitor, start, rounds)
        self._limit = plan.settings.step_limit(plan.rows * plan.problem.per_row)
        self.budget = Budget(self._limit)
        self._scan_all(plan)

    @property
    def steps(self) -> float:
        return self._limit - self.budget.steps

    def descend(self, tol: float) -> bool:
        moving = True
        while True:
            if moving and (gap := self.scans.extremes.gap) > tol:
                moving = bool(np.isfinite(gap)) and not self.budget.spent and self._round(tol)
            elif self.scans.layers:
                self.scans.widen()
            else:
                return moving

    def audit(self) -> Findings:
        return self.scans.audit(self.progress.objective)

    def use_float64(self) -> None:
        self._scan_all(self.scans.plan.in_float64())

    def shares(self, findings: Findings) -> list[Share] | None:
        return self.scans.shares(self.scans.plan.problem.offsets(findings.extremes))

    def _round(self, tol: float) -> bool:
        scans, progress, plan = self.scans, self.progress, self.scans.plan
        move = solve_root(plan, scans.reports, tol, self.budget.steps, progress.n_support, self.partitions.threads)
        self.budget.steps -= move.steps
        if not len(move.change.keys):
            return False
        progress.add(move)
        plan.problem.require_bounded(progress.linear, 2 * (progress.linear - progress.objective), plan.radius)
        began, active = time.perf_counter(), scans.active
        scans.advance(move, scans.worth_narrowing())
        details = move.details | {"active_rows": active, "scan_seconds": time.perf_counter() - began}
        progress.report(scans.extremes.gap, details)
        return True

    def _scan_all(self, plan: Plan) -> None:
        began = time.perf_counter()
        self.scans = Scans(self.partitions, plan, self.progress.coefficients)
        self.progress.objective = sum(report.objective for report in self.scans.reports)
        self.progress.linear = sum(report.linear for report in self.scans.reports)
        self.progress.report(self.scans.extremes.gap, {"scan_seconds": time.perf_counter() - began})
