"""Epochs of dual coordinate descent over all the partitions, until the duality gap is within tol.

The driver holds the coefficients and the weights, and a partition holds nothing. So a lost worker loses nothing.
"""

import time
from functools import partial

import numpy as np

from svm_core.binned.audit import BinnedCertificate, audit_rows, squares_by_output
from svm_core.binned.cells import BATCH, Layout, width_for
from svm_core.binned.drawing import Drawn
from svm_core.binned.groups import Groups
from svm_core.binned.losses import Loss, Sums
from svm_core.binned.predict import scores_of
from svm_core.binned.rows import Rows
from svm_core.binned.survey import Survey
from svm_core.binned.sweep import Swept, sweep
from svm_core.monitor import Event, Monitor
from svm_core.solver.outcome import Outcome
from svm_core.stored.matrices import Array


class Descent:
    def __init__(self, groups: Groups, survey: Survey, drawn: Drawn, gamma: float, loss: Loss, seed: int) -> None:
        self.groups, self.survey, self.drawn, self.gamma, self.loss, self.seed = (
            groups,
            survey,
            drawn,
            gamma,
            loss,
            seed,
        )
        self.grids, self.outputs = drawn.grids, len(loss.intercepts)
        self.beta = np.zeros((survey.counts.sum(), self.outputs), np.float32)
        self.weights = np.zeros(self.grids.offsets[-1] * width_for(self.outputs), np.float32)
        self.dual_terms, self.squared_norm = np.zeros((2, self.outputs))
        self.epochs, self.batch = 0, int(np.clip(len(self.grids) // 2, 1, BATCH))

    @property
    def dual(self) -> Array:
        return np.asarray(self.dual_terms - self.squared_norm / 2)

    def run(
        self, tol: float, most_epochs: int, deadline: float, audited: bool, monitor: Monitor
    ) -> tuple[Outcome, BinnedCertificate]:
        """Unless it is `audited`, the gap is that of a sample."""
        if saved := monitor.saved("binned"):
            self.beta, self.weights, self.dual_terms = np.array(saved["beta"]), saved["weights"], saved["dual_terms"]
            self.epochs, self.batch = saved["counts"].tolist()
            self.squared_norm = self._squared_norm(self.weights)
        while True:
            found = self._estimate()
            if self.epochs:
                values = {"objective": float(found.dual.sum()), "gap": float(found.gap.max())}
                monitor.report(Event("epoch", self.epochs, values))
            limit = Outcome.OUT_OF_BUDGET if self.epochs >= most_epochs else None
            limit = Outcome.OUT_OF_TIME if self.epochs and time.monotonic() > deadline else limit
            if audited and (limit or found.gap.max() <= tol):
                found = self._audit()
            if found.gap.max() <= tol:
                return Outcome.CONVERGED, found
            if limit:
                return limit, found
            self._run_epoch()
            state = {"beta": self.beta, "weights": self.weights, "dual_terms": self.dual_terms}
            monitor.offer("binned", partial(dict, state, counts=np.array([self.epochs, self.batch])))

    def _run_epoch(self) -> None:
        self.beta = self.beta.copy()  # a checkpoint may still hold the old one
        for number, group in enumerate(self.groups.deal(np.random.default_rng([self.seed, self.epochs]))):
            places = self.groups.places(group)
            fixed = self.weights, self.drawn, self.gamma, self.loss, self.batch
            work = partial(_sweep_shuffled, [self.seed, self.epochs, number + 1], self.beta[places], fixed)
            (swept,) = self.groups.run([(group, work)])
            squared_norm = self._squared_norm(swept.weights)
            rise = np.sum(swept.dual_terms - (squared_norm - self.squared_norm) / 2)
            if self.batch > 1 and not rise >= 0.5 * swept.promised:
                self.batch //= 2
                if not rise > 0:
                    continue
            self.beta[places], self.weights, self.squared_norm = swept.beta, swept.weights, squared_norm
            self.dual_terms = self.dual_terms + swept.dual_terms
        self.epochs += 1

    def _squared_norm(self, weights: Array) -> Array:
        return len(self.grids) * squares_by_output(weights, self.grids, self.outputs)

    def _estimate(self) -> BinnedCertificate:
        """The gap is a sum over the rows, of terms that are never negative. So a sample tells its size."""
        sample, beta = self.survey.sample, self.beta[self.survey.sample_places]
        sums = Sums.of(self.loss, sample, beta, scores_of(sample.X, Layout.of(self.grids), self.weights, self.outputs))
        gap = (sums.penalty - sums.dual_terms + sums.products) * len(self.beta) / len(beta)
        return BinnedCertificate(self.dual + gap, self.dual, self.squared_norm, self.loss.intercepts)

    def _audit(self) -> BinnedCertificate:
        groups, at_once = self.groups.deal(), self.groups.partitions.width
        totals, cell_sums = np.zeros((3, self.outputs)), np.zeros(len(self.weights))
        work = partial(audit_rows, weights=self.weights, grids=self.grids, loss=self.loss)
        for first in range(0, len(groups), at_once):
            wave = groups[first : first + at_once]
            for sums, own in self.groups.run([(g, partial(work, beta=self.beta[self.groups.places(g)])) for g in wave]):
                totals += sums
                cell_sums += own
        sums = Sums(*totals)
        dual = sums.dual_terms - squares_by_output(cell_sums, self.grids, self.outputs) / (2 * len(self.grids))
        return BinnedCertificate(self.squared_norm / 2 + sums.penalty, dual, self.squared_norm, self.loss.intercepts)


def _sweep_shuffled(seed: list[int], beta: Array, fixed: tuple[Array, Drawn, float, Loss, int], rows: Rows) -> Swept:
    return sweep(rows, np.random.default_rng(seed).permutation(len(beta)), beta, *fixed)
