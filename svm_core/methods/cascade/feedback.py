"""Feedback rounds: partitions name their worst violators, and the root solves for those alone.

Every other coefficient stays fixed and enters through the gradient, so the root never needs all the
support vectors. The objective rises with each round, until the KKT gap over all rows is within tol.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from svm_core.errors import NotSeparableError
from svm_core.kernels.cpu import Gram
from svm_core.kernels.rows import Rows
from svm_core.methods.cascade import scan
from svm_core.methods.cascade.coefficients import Coefficients
from svm_core.methods.cascade.plan import Plan
from svm_core.methods.cascade.scan import Columns, Report
from svm_core.methods.settings import SLICE_SECONDS
from svm_core.methods.solutions import Listed, PairFit
from svm_core.monitor import Event, Monitor, State
from svm_core.partitions.interface import Partitions
from svm_core.partitions.partition import Partition, by_partition
from svm_core.problems import hard_margin
from svm_core.problems.certificate import Certificate, Sums, intercept_of
from svm_core.solver.audit import rounding_floor
from svm_core.solver.converge import AIM, AUDITS, Outcome
from svm_core.solver.descent import Budget, Descent
from svm_core.solver.variables import Extremes, Variables
from svm_core.stored.matrices import Array

ROOT_REDUCTION = 0.1
NARROW_BELOW = 0.6


@dataclass
class Layer:
    version: int
    changes: list[Coefficients] = field(default_factory=list)


class Feedback:
    def __init__(self, partitions: Partitions, plan: Plan, monitor: Monitor, start: Coefficients, rounds: int) -> None:
        self.partitions, self.plan, self.monitor, self.rounds = partitions, plan, monitor, rounds
        self.history = [start]  # new values, in order
        self.n_support, self.alpha, self.objective = len(start.keys), float(np.abs(start.values).sum()), 0.0
        self.layers: list[Layer] = []
        self.reports: list[Report] = []
        self.version = 0
        self.quota = max(2, plan.max_rows // len(partitions))
        self.budget = Budget(plan.settings.step_limit(plan.rows))

    def run(self) -> PairFit:
        tol = self.plan.settings.tol
        for plan in (self.plan, self.plan.in_float64()):
            self.plan = plan
            self._rebuild_all()
            for _ in range(AUDITS):
                moving = self._descend(AIM * tol)
                noise = self._audit()
                if noise > tol:
                    return self._conclude(Outcome.STALLED)
                if self.extremes.gap <= tol:
                    return self._conclude(Outcome.CONVERGED)
                if self.budget.spent:
                    return self._conclude(Outcome.OUT_OF_BUDGET)
                if not moving:
                    break
        return self._conclude(Outcome.STALLED)

    @property
    def extremes(self) -> Extremes:
        return Extremes.over([report.extremes for report in self.reports])

    def coefficients(self) -> Coefficients:
        if len(self.history) > 1:
            self.history = [Coefficients.latest(self.history)]
        return self.history[0]

    def _descend(self, tol: float) -> bool:
        """Rounds until the gap is within `tol` on all rows, or nothing more can be done."""
        moving = True
        while True:
            if moving and self.extremes.gap > tol:
                moving = np.isfinite(self.extremes.gap) and not self.budget.spent and self._round(tol)
            elif self.layers:
                layer = self.layers.pop()
                if self.layers:
                    self.layers[-1].changes += layer.changes
                self._step(scan.widen, layer.version, self._columns(Coefficients.total(layer.changes)))
            else:
                return bool(moving)

    def _round(self, tol: float) -> bool:
        began, extremes = time.perf_counter(), self.extremes
        rows, keys, root = self._candidates()
        before = root.take(np.arange(len(root)))
        active = sum(report.active for report in self.reports)
        target = 0.95 * tol if len(root) == active else max(ROOT_REDUCTION * extremes.gap, 0.95 * tol)
        budget = Budget(steps := min(self.budget.steps, 300.0 * len(root)), time.monotonic() + SLICE_SECONDS)
        whole = self.plan.settings.hard and np.count_nonzero(root.beta) == self.n_support
        stretch = partial(hard_margin.stretch, self.plan.radius) if whole else None
        Descent(Gram(self.plan.form, rows, rows, self.partitions.threads), budget, before_step=stretch).run(
            root, target
        )
        self.budget.steps -= steps - budget.steps + len(root)  # a round has a price even if it takes few steps

        change = root.beta - before.beta
        if not len(moved := np.flatnonzero(change)):
            return False
        self.objective += float(np.sum(change * (before.gradient + root.gradient)) / 2)
        self.alpha += float(np.abs(root.beta).sum() - np.abs(before.beta).sum())
        self.n_support += int(np.count_nonzero(root.beta) - np.count_nonzero(before.beta))
        if self.plan.settings.hard:
            hard_margin.require_margin(self.alpha, 2 * (self.alpha - self.objective), self.plan.radius)
        self.history.append(values := Coefficients(keys[moved], root.beta[moved]))
        self.rounds += 1
        self._offer()

        narrow = active > len(root) and sum(report.movable for report in self.reports) < NARROW_BELOW * active
        if narrow:
            self.layers.append(Layer(self.version + 1))
        if self.layers:
            self.layers[-1].changes.append(Coefficients(keys[moved], change[moved]))
        columns, solved = Columns(rows.take(root.rows[moved]), change[moved]), time.perf_counter()
        self._step(scan.advance, values, columns, extremes if narrow else None)
        self._report(
            active_rows=active,
            root_rows=len(root),
            moved=len(moved),
            root_seconds=solved - began,
            scan_seconds=time.perf_counter() - solved,
            bytes_up=_size(*rows[:4], *vars(before).values()),
            bytes_down=_size(*columns.rows[:4], columns.weights, *values),
        )
        return True

    def _candidates(self) -> tuple[Rows, Array, Variables]:
        fields = zip(*(vars(report.candidates).values() for report in self.reports), strict=True)
        root = Variables(*map(np.concatenate, fields))
        keys, root.rows = root.rows, np.arange(len(root))
        if len(root) > self.plan.max_rows:  # there are more partitions than pairs of places in the root
            root = root.take(np.sort(root.working_set(self.plan.max_rows, keys[:0])))
        return Rows.join([report.rows for report in self.reports]), keys[root.rows], root

    def _audit(self) -> float:
        """Make the gap exact, and return the float64 noise on it."""
        support, exact = self.coefficients(), self.plan.in_float64()
        parts = self.partitions.map(_exact_rows, exact, each=by_partition(support.keys) or {0: support.keys})
        rows, reach = zip(*parts, strict=True)
        self._step(scan.check, self.extremes, Columns(Rows.join(rows), support.values))
        diagonal = exact.form.rounding_scale(np.concatenate(reach))
        return rounding_floor(support.values, diagonal, exact.form.rounding_scale(exact.reach))

    def _conclude(self, outcome: Outcome) -> PairFit:
        settings = self.plan.settings
        while True:
            balances = self.partitions.map(scan.balance, self.plan, self.version)
            intercept = intercept_of([each for each in balances if each])
            ends = self.partitions.map(scan.conclude, self.plan, self.version, intercept)
            if not (lost := [index for index, end in enumerate(ends) if end is None or balances[index] is None]):
                break
            self._rebuild(lost)
            self._audit()
        if outcome is Outcome.CONVERGED and self.extremes.gap > settings.tol:
            return self.run()
        sums, gap = Sums.over([end[0] for end in ends if end]), self.extremes.gap
        if settings.hard and settings.max_steps is None and gap >= hard_margin.SEPARATED_GAP:
            raise NotSeparableError(hard_margin.margin_bound(sums.alpha, sums.squared_norm))
        support = Listed.join([end[1] for end in ends if end])
        steps = int(settings.step_limit(self.plan.rows) - self.budget.steps)
        return PairFit(support, intercept, Certificate(outcome, gap, sums, settings.hard), self.rounds, steps)

    def _step(self, action: Callable[..., None], *arguments: Any) -> None:
        self.version += 1
        reports: list[Any] = self.partitions.map(scan.step, self.plan, self.version, self.quota, action, *arguments)
        self.reports = reports
        if lost := [index for index, report in enumerate(reports) if report is None]:
            self._rebuild(lost)

    def _rebuild_all(self) -> None:
        began, self.layers = time.perf_counter(), []
        reports: list[Any] = [None] * len(self.partitions)
        self.reports = reports
        self._rebuild(list(range(len(reports))))
        self.objective = sum(report.objective for report in self.reports)
        self._report(scan_seconds=time.perf_counter() - began)

    def _rebuild(self, indices: list[int]) -> None:
        support = self.coefficients()
        shared = (self.plan, self.version, self.quota, self._columns(support))
        rebuilt = self.partitions.map(scan.rebuild, *shared, each={index: support.within(index) for index in indices})
        for index, report in zip(indices, rebuilt, strict=True):
            self.reports[index] = report

    def _columns(self, weights: Coefficients) -> Columns:
        parts = self.partitions.map(scan.take_rows, self.plan, each=by_partition(weights.keys) or {0: weights.keys})
        return Columns(Rows.join(parts), weights.values)

    def _offer(self) -> None:
        if len(self.history) > 64:
            self.coefficients()
        history, rounds = list(self.history), np.array(self.rounds)

        def state() -> State:
            return Coefficients.latest(history)._asdict() | {"rounds": rounds}

        self.monitor.offer("cascade", state)

    def _report(self, **details: float) -> None:
        values = {"objective": self.objective, "gap": self.extremes.gap, "n_support": self.n_support}
        self.monitor.report(Event("round", self.rounds, values | details))


def _exact_rows(partition: Partition, plan: Plan, positions: Array) -> tuple[Rows, Array]:
    X = partition.features(positions)
    return plan.form.rows(X), plan.form.norms(X)


def _size(*arrays: Array) -> int:
    return sum(array.nbytes for array in arrays)
