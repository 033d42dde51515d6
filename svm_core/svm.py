"""The whole SVM fit: pose a problem for each output, solve them, and make one machine of the solutions."""

from dataclasses import dataclass

import numpy as np

from svm_core.fitting import Fit
from svm_core.kernels.gram import run_starts
from svm_core.kernels.sources import PRECOMPUTED
from svm_core.methods.problem_set import ProblemSet
from svm_core.methods.settings import SolverSettings
from svm_core.methods.solutions import Solutions, Support
from svm_core.monitor import Monitor
from svm_core.multiclass import solve_all
from svm_core.partitions.interface import Partitions
from svm_core.partitions.partition import Partition, Weighting, by_partition
from svm_core.solver.outcome import Outcome
from svm_core.stored.kernel import Kernel
from svm_core.stored.machines import KernelMachine, LinearMachine
from svm_core.stored.matrices import is_sparse, stack, to_dense, to_sparse

MOST_DENSE_WEIGHTS = 1024  # features


@dataclass(frozen=True)
class SvmSettings(SolverSettings):
    def fit(self, partitions: Partitions, weighting: Weighting, monitor: Monitor) -> Fit:
        totals = partitions.total(weighting.class_totals)
        if weighting.held_out is None:  # a fold makes do with the rows that it has
            self.problem.require_feasible(totals)
        solutions = solve_all(partitions, self, ProblemSet.of(self.problem, weighting, totals), monitor)
        machine, n_support = _assemble(partitions, self.kernel, solutions)
        certificate, definite = solutions.certificate, self.kernel.definite
        metrics = certificate.summary(self.problem, definite)
        metrics |= {"n_support": n_support, "feedback_rounds": int(certificate.rounds.max())}
        outcome = certificate.worst_outcome
        doubt = self.problem.doubt(certificate) if definite and outcome is Outcome.CONVERGED else None
        return Fit(machine, outcome, metrics, doubt, pairwise=True, svm=self, solutions=solutions)


def _assemble(
    partitions: Partitions, kernel: Kernel, solutions: Solutions
) -> tuple[KernelMachine | LinearMachine, int]:
    """The machine, and how many rows are support vectors."""
    intercepts, listed, count = solutions.certificate.intercept.copy(), solutions.support.listed, len(solutions.outputs)
    if len(solutions.w) == count:
        n_support = sum(partitions.map(_count, each=solutions.support.by_partition(range(len(partitions)))))
        return LinearMachine(np.array([solutions.w[output] for output in range(count)]), intercepts), n_support

    order, firsts = np.argsort(listed.outputs, kind="stable"), run_starts(listed.keys)
    keys, beta = listed.keys[firsts], listed.beta[order]
    index = np.repeat(np.arange(len(keys)), np.diff(firsts, append=len(order)))[order]
    starts = np.searchsorted(listed.outputs[order], np.arange(count + 1))
    if kernel == PRECOMPUTED:  # a row to predict holds its kernel values with every training row
        weights = to_sparse((beta, keys[index], starts), (count, partitions.total(len)))
        return LinearMachine(weights, intercepts), len(keys)
    vectors = stack(partitions.map(Partition.features, each=by_partition(keys) or {0: keys})).astype(np.float64)
    if kernel.name != "linear":
        return KernelMachine(kernel, vectors, beta, index, starts, intercepts), len(keys)
    w = to_sparse((beta, index, starts), (count, len(keys))) @ vectors
    if is_sparse(w) and w.shape[1] > MOST_DENSE_WEIGHTS:
        return LinearMachine(to_sparse(w), intercepts), len(keys)
    w = to_dense(w)
    for output, known in solutions.w.items():
        w[output] = known
    return LinearMachine(w, intercepts), len(keys)


def _count(partition: Partition, support: Support) -> int:
    return len(run_starts(support.of(partition).keys))
