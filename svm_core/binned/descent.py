"""Epochs of dual coordinate descent over all the partitions, until the duality gap is within tol.

The driver holds the coefficients and the weights, and a partition holds nothing. So a lost worker loses nothing.
"""

import time
import weakref
from functools import partial

import numpy as np

from svm_core.binned.audit import BinnedCertificate, audit_rows
from svm_core.binned.cells import BATCH, Layout, width_for
from svm_core.binned.drawing import Drawn
from svm_core.binned.groups import Group, Groups
from svm_core.binned.losses import Loss, Sums
from svm_core.binned.predict import scores_of
from svm_core.binned.survey import Survey
from svm_core.binned.sweep import Sweep
from svm_core.jit import compiled, read_only
from svm_core.kernels.simd import aligned_zeros
from svm_core.monitor import Event, Monitor, State
from svm_core.solver.outcome import Outcome
from svm_core.stored.matrices import Array

# Two parallel sweeps take about (2 + ridge) / (1 + ridge) times the epochs of one: up to this mean cost, at most 4/3.
MOST_PARALLEL_COST = 0.25
AUDIT_BYTES = 256 << 20  # of the sums that the audits of several groups bring back at once
ROUNDING = 1e-6  # of |w|^2, from a sweep's additions in float32
PATIENCE = 30  # epochs in which neither the gap falls nor the dual objective rises, before the descent has stalled
LEAST_RISE = 1e-9  # of the dual objective, in an epoch


class Descent:
    def __init__(self, groups: Groups, survey: Survey, drawn: Drawn, loss: Loss, seed: int) -> None:
        self.groups, self.survey, self.drawn, self.loss, self.seed = groups, survey, drawn, loss, seed
        self.grids, self.outputs = drawn.grids, len(loss.intercepts)
        self.beta = np.zeros((survey.counts.sum(), self.outputs), np.float32)
        self._held: weakref.WeakValueDictionary[str, Array] = weakref.WeakValueDictionary()  # by a checkpoint
        self.weights = aligned_zeros(self.grids.offsets[-1] * width_for(self.outputs), np.float32)
        self.dual_terms, self.squared_norm = np.zeros((2, self.outputs))
        self.epochs = self.idle_epochs = 0
        self.batch = int(np.clip(len(self.grids) // 2, 1, BATCH))  # fewer grids are further from the Laplacian kernel
        self.least_gap, self.gap_ratio = np.inf, 1.0  # the ratio is the last audit's gap over the sample's
        mean_cost = loss.C * survey.class_totals.sum() / len(self.beta)
        is_cheap = loss.is_squared and round(mean_cost, 6) <= MOST_PARALLEL_COST
        self.parallel_sweeps = 2 if groups.count > 1 and is_cheap else 1

    def run(self, tol: float, most_epochs: int, deadline: float, monitor: Monitor) -> tuple[Outcome, BinnedCertificate]:
        """A sample can miss the rows that weigh most, so its gap only tells when to audit all the rows."""
        if saved := monitor.saved("binned"):
            self._restore(saved)
        else:
            self._run_epoch(deadline, monitor)
        while True:
            found, limit = self._estimate(), self._limit(most_epochs, deadline)
            estimate, cell_sums = found.gap.max(), None
            if limit or estimate * self.gap_ratio <= tol:
                found, cell_sums = self._audit(tol)
            gap = float(found.gap.max())
            monitor.report(Event("epoch", self.epochs, {"objective": float(found.dual.sum()), "gap": gap}))
            if gap <= tol or limit:
                return Outcome.CONVERGED if gap <= tol or not limit else limit, found
            if cell_sums is not None:  # they are the weights without the rounding that has piled up
                self.gap_ratio = min(gap / max(estimate, 1e-300), 100.0)
                self.weights = (cell_sums / len(self.grids)).astype(np.float32)
                self.squared_norm = self._squared_norm(self.weights)
            if gap < self.least_gap:
                self.least_gap, self.idle_epochs = gap, 0
            self._run_epoch(deadline, monitor)

    def _limit(self, most_epochs: int, deadline: float) -> Outcome | None:
        if self.epochs >= most_epochs:
            return Outcome.OUT_OF_BUDGET
        if self.idle_epochs >= PATIENCE:
            return Outcome.STALLED
        return Outcome.OUT_OF_TIME if time.monotonic() > deadline else None

    def _run_epoch(self, deadline: float, monitor: Monitor) -> None:
        if self._held.pop("beta", None) is not None:
            self.beta = self.beta.copy()
        promised = 0.0
        for number, wave in enumerate(
            self.groups.deal(self.parallel_sweeps, np.random.default_rng([self.seed, self.epochs]))
        ):
            promised += self._sweep(wave, number)
            if time.monotonic() > deadline:
                break
        self.epochs += 1
        self.idle_epochs = 0 if promised > LEAST_RISE * self.dual_terms.sum() else self.idle_epochs + 1
        counts, figures = (
            np.array([self.epochs, self.idle_epochs, self.batch]),
            np.array([self.least_gap, self.gap_ratio]),
        )
        self._held["beta"] = offered = self.beta.view()  # the entry lasts as long as the monitor keeps this view
        state = {"beta": offered, "weights": self.weights, "dual_terms": self.dual_terms}
        monitor.offer("binned", partial(dict, state, counts=counts, figures=figures))

    def _restore(self, saved: State) -> None:
        self.beta, self.weights, self.dual_terms = saved["beta"].copy(), saved["weights"], saved["dual_terms"]
        self.epochs, self.idle_epochs, self.batch = saved["counts"].tolist()
        self.least_gap, self.gap_ratio = saved["figures"].tolist()
        self.squared_norm = self._squared_norm(self.weights)

    def _sweep(self, wave: list[Group], number: int) -> float:
        """Sweep the groups side by side, and return the rise in the dual objective that they promised."""
        sweep = Sweep(self.weights, self.drawn, self.loss, self.batch, self.parallel_sweeps, may_skip=self.epochs > 1)
        jobs = [
            partial(sweep.run, beta=self.groups.take(self.beta, group), seed=[self.seed, self.epochs, number, at + 1])
            for at, group in enumerate(wave)
        ]
        found = self.groups.run(wave, jobs)
        weights = found[0].weights if len(found) == 1 else np.mean([each.weights for each in found], axis=0)
        dual_terms, promised = sum(each.dual_terms for each in found), sum(each.promised for each in found)
        squared_norm = self._squared_norm(weights)
        rise = np.sum(dual_terms - (squared_norm - self.squared_norm) / 2 + ROUNDING * self.squared_norm)
        if self.batch > 1 and not rise >= promised / 2:
            self.batch //= 2
            if not rise > 0:
                return self._sweep(wave, number)
        for group, each in zip(wave, found, strict=True):
            self.groups.put(self.beta, group, each.beta)
        self.weights, self.squared_norm, self.dual_terms = weights, squared_norm, self.dual_terms + dual_terms
        return float(promised)

    def _estimate(self) -> BinnedCertificate:
        """The gap is a sum over the rows, of terms that are never negative. So a sample tells its size."""
        sample, beta = self.survey.sample, self.beta[self.survey.sample_places]
        sums = Sums.of(self.loss, sample, beta, scores_of(sample.X, Layout.of(self.grids), self.weights, self.outputs))
        gap = (sums.penalty - sums.dual_terms + sums.products) * len(self.beta) / len(beta)
        dual = self.dual_terms - self.squared_norm / 2
        return BinnedCertificate(dual + gap, dual, self.squared_norm, self.loss.intercepts)

    def _audit(self, tol: float) -> tuple[BinnedCertificate, Array]:
        """Also returns the sum of beta in each cell."""
        groups = [group for wave in self.groups.deal(min(2, self.groups.count)) for group in wave]
        totals, cell_sums = np.zeros((len(Sums._fields), self.outputs)), np.zeros(len(self.weights))
        audit = partial(audit_rows, weights=self.weights, grids=self.grids, loss=self.loss)
        at_once = max(1, min(self.groups.partitions.width, AUDIT_BYTES // cell_sums.nbytes))
        for first in range(0, len(groups), at_once):
            wave = groups[first : first + at_once]
            jobs = [partial(audit, beta=self.groups.take(self.beta, group)) for group in wave]
            for own_sums, own_cell_sums in self.groups.run(wave, jobs):  # in one order, whatever the workers
                totals += own_sums
                cell_sums += own_cell_sums
        sums = Sums(*totals)
        dual = sums.dual_terms - self._squared_norm(cell_sums) / (2 * len(self.grids) ** 2)
        primal = self.squared_norm / 2 + sums.penalty
        found = BinnedCertificate(primal, dual, self.squared_norm, self.loss.intercepts)
        if self.loss.is_least_squares:
            centred = found.centred(sums, self.loss.C * self.survey.class_totals.sum())
            found = centred if centred.gap.max() <= max(tol, found.gap.max()) else found
        return found, cell_sums

    def _squared_norm(self, weights: Array) -> Array:
        """|w|^2 of each output. A row's features are 1 / sqrt(grids), so w is sqrt(grids) times the weights."""
        sums = np.zeros(width_for(self.outputs))
        _add_squares(read_only(weights).reshape(-1, len(sums)), sums)
        return np.asarray(len(self.grids) * sums[: self.outputs])


@compiled
def _add_squares(values: Array, sums: Array) -> None:
    if len(sums) == 1:
        total = 0.0
        for cell in range(len(values)):
            total += np.float64(values[cell, 0]) ** 2
        sums[0] = total
        return
    for cell in range(len(values)):
        for output in range(len(sums)):
            sums[output] += np.float64(values[cell, output]) ** 2
