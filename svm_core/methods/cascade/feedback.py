"""Feedback rounds: partitions name their worst violators, the root solves for those, and partitions scan the change.

While they scan, the root already solves the next round, from candidates that are one round old and that it brings up
to date itself. Whether it does depends on sizes alone, never on timing.

The objective rises with each round, until the KKT gap over all rows is within tol.
"""

import time
from collections.abc import Callable
from functools import partial

import numpy as np

from svm_core.methods.cascade.coefficients import Coefficients
from svm_core.methods.cascade.plan import Plan
from svm_core.methods.cascade.progress import Progress
from svm_core.methods.cascade.root import Move, solve_root, worth_overlapping
from svm_core.methods.cascade.scan import Report
from svm_core.methods.cascade.scans import Scans
from svm_core.methods.conclusion import Share
from svm_core.methods.settings import SLICE_SECONDS
from svm_core.monitor import Monitor
from svm_core.partitions.interface import Partitions
from svm_core.solver.converge import Findings
from svm_core.solver.descent import Budget
from svm_core.threads import in_background


class Feedback:
    """An `Optimiser` whose variables stay in their partitions."""

    def __init__(self, partitions: Partitions, plan: Plan, monitor: Monitor, start: Coefficients, rounds: int) -> None:
        self.partitions, self.progress = partitions, Progress(monitor, start, rounds)
        self._limit = plan.settings.step_limit(plan.rows * plan.problem.per_row)
        self.budget = Budget(self._limit)
        self._next: Move | None = None  # solved while the last one was scanned
        self._scan_all(plan)

    @property
    def steps(self) -> float:
        return self._limit - self.budget.steps

    def descend(self, tol: float) -> bool:
        moving, self._next = True, None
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
        asked = time.perf_counter()
        narrow, active, ready = scans.worth_narrowing(), scans.active, self._next
        # Narrowing may set aside rows that a move from the older reports needs.
        overlap = not narrow and worth_overlapping(scans.reports)
        move, self._next = ready or self._first_move(tol, overlap), None
        self.budget.steps -= move.steps
        if not len(move.change.keys):
            return False
        progress.add(move)
        plan.problem.require_bounded(progress.linear, 2 * (progress.linear - progress.objective), plan.radius)
        began, ahead = time.perf_counter(), in_background(self._root(scans.reports, move, tol)) if overlap else None
        try:
            scans.advance(move, narrow)
            scanned = time.perf_counter()
            if ahead and scans.extremes.gap > tol:
                following = ahead.result()
                if len(following.change.keys):
                    self._next = following
        finally:
            self._root_budget.deadline = 0  # stops a root that nobody waits for
        times = {"scan_seconds": scanned - began, "root_wait_seconds": time.perf_counter() - scanned + began - asked}
        progress.report(scans.extremes.gap, move.details | times | {"active_rows": active, "ahead": bool(ready)})
        return True

    def _first_move(self, tol: float, overlap: bool) -> Move:
        """Of a run of rounds. It leaves half of the candidates, or the next solve would have nothing to work on."""
        reports = self.scans.reports
        if overlap:
            move = self._root(reports[::2], None, tol)()
            if len(move.change.keys):
                return move
        return self._root(reports, None, tol)()

    def _root(self, reports: list[Report], unseen: Move | None, tol: float) -> Callable[[], Move]:
        self._root_budget = Budget(self.budget.steps, time.monotonic() + SLICE_SECONDS)
        limits = (tol, self._root_budget, self.progress.n_support, self.partitions.threads)
        return partial(solve_root, self.scans.plan, reports, unseen, *limits)

    def _scan_all(self, plan: Plan) -> None:
        began = time.perf_counter()
        self.scans = Scans(self.partitions, plan, self.progress.coefficients)
        self._add_up()
        if self.progress.objective < 0 and not any(plan.problem.fills):
            self._shrink_start()
        self.progress.report(self.scans.extremes.gap, {"scan_seconds": time.perf_counter() - began})

    def _add_up(self) -> None:
        self.progress.objective = sum(report.objective for report in self.scans.reports)
        self.progress.linear = sum(report.linear for report in self.scans.reports)

    def _shrink_start(self) -> None:
        """Go to the best point between zero and a start that is worse than zero.

        That happens where each node has fitted the whole function, so that their sum is many times too large.
        """
        linear = max(self.progress.linear, 0.0)
        factor = linear / (2 * (linear - self.progress.objective))
        self.progress.rescale(factor)
        self.scans.rescale(factor)
        self._add_up()
