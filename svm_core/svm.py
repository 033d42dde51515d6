"""The whole SVM fit: pose a problem for each output, solve them, and make one machine of the solutions."""

from dataclasses import dataclass, replace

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
from svm_core.stored.matrices import Matrix, is_sparse, size_in_bytes, stack, to_dense, to_sparse

MOST_DENSE_WEIGHTS = 1024  # features
WAVE_PARTITIONS = 8


@dataclass(frozen=True)
class SvmSettings(SolverSettings):
    def fit(self, partitions: Partitions, weighting: Weighting, monitor: Monitor) -> Fit:
        totals = partitions.total(weighting.class_totals)
        tol = self.tol
        if weighting.held_out is None:  # a fold makes do with the rows that it has
            self.problem.require_feasible(totals)
        else:
            tol = max(tol, self.problem.fold_tol(totals))
        problems = ProblemSet.of(self.problem, weighting, totals, self.against_rest)
        solutions = solve_all(partitions, replace(self, tol=tol), problems, monitor)
        machine, n_support = _assemble(partitions, self.kernel, solutions)
        if problems.against_rest and isinstance(machine, LinearMachine):
            machine = _smallest(machine)
        certificate, definite = solutions.certificate, self.kernel.definite
        metrics = certificate.summary(self.problem, definite)
        metrics |= {"n_support": n_support, "feedback_rounds": int(certificate.rounds.max())}
        outcome = certificate.worst_outcome
        doubt = self.problem.doubt(certificate) if definite and outcome is Outcome.CONVERGED else None
        machine = machine.on(self.device)
        return Fit(machine, outcome, metrics, doubt, pairwise=not problems.against_rest, svm=self, solutions=solutions)


def _assemble(
    partitions: Partitions, kernel: Kernel, solutions: Solutions
) -> tuple[KernelMachine | LinearMachine, int]:
    """The machine, and how many rows are support vectors."""
    intercepts, listed, count = solutions.certificate.intercept.copy(), solutions.support.listed, len(solutions.outputs)
    if len(solutions.w) == count:
        n_support = sum(partitions.map(_count, each=solutions.support.by_partition(range(len(partitions)))))
        return LinearMachine(np.array([solutions.w[output] for output in range(count)]), intercepts), n_support

    if kernel.name == "linear" and partitions.map(_is_wide_and_sparse, each={0: None})[0]:
        return LinearMachine(_sparse_weights(partitions, solutions), intercepts), len(run_starts(listed.keys))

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
    w = to_dense(to_sparse((beta, index, starts), (count, len(keys))) @ vectors)
    for output, known in solutions.w.items():
        w[output] = known
    return LinearMachine(w, intercepts), len(keys)


def _is_wide_and_sparse(partition: Partition, _: None) -> bool:
    X = partition.X
    return is_sparse(X) and X.shape[1] > MOST_DENSE_WEIGHTS


def _sparse_weights(partitions: Partitions, solutions: Solutions) -> Matrix:
    """Added up a few partitions at a time, so that the support vectors stay where they are."""
    total, waves = None, -(-len(partitions) // WAVE_PARTITIONS)
    for first in range(waves):
        each = solutions.support.by_partition(range(first, len(partitions), waves))
        for part in partitions.map(_share_of_weights, len(solutions.outputs), each=each):
            total = part if total is None else total + part
    weights = to_sparse(total)
    weights.sort_indices()
    return weights


def _share_of_weights(partition: Partition, outputs: int, support: Support) -> Matrix:
    found = support.of(partition)
    X = to_sparse(partition.features())
    places = (found.outputs.astype(np.int32), found.positions.astype(np.int32))  # or SciPy would widen all of X's
    return to_sparse((found.beta, places), (outputs, X.shape[0])) @ X


def _smallest(machine: LinearMachine) -> LinearMachine:
    """With dense weights where those take less room. By columns, since that is how sparse rows read them."""
    weights = machine.weights
    if is_sparse(weights) and size_in_bytes(weights) > 8 * weights.shape[0] * weights.shape[1]:
        return LinearMachine(weights.toarray(order="F"), machine.intercepts)
    return machine


def _count(partition: Partition, support: Support) -> int:
    return len(run_starts(support.of(partition).keys))
