"""The vectors: those rows of a sample that best reproduce an exact fit on it, the *pilot*."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from svm_core.methods.problem_set import ProblemSet
from svm_core.methods.settings import SolverSettings
from svm_core.monitor import Event, Monitor
from svm_core.multiclass import solve_all
from svm_core.partitions.drawing import counted_rows, draw_rows
from svm_core.partitions.interface import InMemory, Partitions
from svm_core.partitions.partition import Weighting, positions_of
from svm_core.partitions.sample import sample_of
from svm_core.reduction import MOST_CANDIDATES, GuidedPivots, machine_on
from svm_core.stored.kernel import Kernel
from svm_core.stored.machines import KernelMachine
from svm_core.stored.matrices import Array, Matrix, size_in_bytes, to_sparse

FIRST_ROWS, MOST_ROWS, MOST_BYTES = 8192, 65_536, 128 << 20  # of the sample
CANDIDATES_PER_VECTOR = 4
ROUGH_TOL, STEPS_PER_ROW = 0.05, 40  # of the fit on it
MOST_GUIDES = 64  # functions. More outputs are mixed at random


class Pilot(NamedTuple):
    X: Matrix
    beta: Matrix  # CSR, (rows, outputs)
    expected: float  # support vectors among all the rows, if they grow no faster than the rows
    duals: Array  # for each output. A solution on some rows is feasible for all, so the exact optimum is no lower

    @classmethod
    def of_all_rows(cls, machine: KernelMachine, duals: Array) -> "Pilot":
        count = machine.vectors.shape[0]
        beta = to_sparse((machine.beta, machine.index, machine.starts), (len(duals), count))
        return cls(machine.vectors, to_sparse(beta.T), count, duals)


def pilot_fit(
    partitions: Partitions, settings: SolverSettings, weighting: Weighting, vectors: int, monitor: Monitor
) -> Pilot:
    """It starts at about the cost of one pass, and grows until it has support vectors enough to choose from."""
    counts, few = counted_rows(partitions, weighting), sample_of(partitions)
    most = min(MOST_ROWS, counts.sum(), MOST_BYTES * few.shape[0] / max(size_in_bytes(few), 1))
    wanted = int(max(2 * vectors, min(most, max(FIRST_ROWS, np.sqrt(counts.sum() * vectors)))))
    rough, plain = replace(settings, tol=max(settings.tol, ROUGH_TOL), max_rows=None), Weighting(np.ones(len(counts)))
    while True:
        chances = _chances(counts, wanted)
        sample = draw_rows(partitions, weighting, chances)
        problems = ProblemSet.of(settings.problem, plain, plain.class_totals(sample))
        limited = replace(rough, max_steps=STEPS_PER_ROW * len(sample) + 10**4)
        found = solve_all(InMemory([sample], partitions.threads), limited, problems, Monitor())
        listed = found.support.listed
        beta = to_sparse((listed.beta, (positions_of(listed.keys), listed.outputs)), (len(sample), len(problems)))
        support = np.flatnonzero(np.diff(beta.indptr))
        monitor.report(Event("pilot", len(sample), {"n_support": len(support)}))
        expected, enough = np.sum(1 / chances[sample.codes[support]]), CANDIDATES_PER_VECTOR * vectors
        if expected <= enough or 2 * len(support) >= enough or 1.5 * wanted > most:
            return Pilot(sample.X, beta, float(expected), found.certificate.dual)
        wanted = int(min(most, wanted * enough / len(support)))


def choose_vectors(pilot: Pilot, kernel: Kernel, count: int, seed: int, threads: int) -> Matrix:
    """The candidates are its support vectors, and other rows where those are few."""
    draw, is_support = np.random.default_rng(seed), np.diff(pilot.beta.indptr) > 0
    order, support = draw.permutation(len(is_support)), np.flatnonzero(is_support)
    order = order[np.argsort(~is_support[order], kind="stable")]
    candidates = pilot.X[np.sort(order[: max(2 * count, min(len(support), MOST_CANDIDATES))])]
    count, outputs = min(count, candidates.shape[0]), pilot.beta.shape[1]
    mixing = np.eye(outputs) if outputs <= MOST_GUIDES else draw.normal(size=(outputs, MOST_GUIDES))
    guides = machine_on(kernel, pilot.X[support], (pilot.beta[support] @ mixing).T, np.zeros(mixing.shape[1]))
    pivots = GuidedPivots(kernel, candidates, count, draw, threads)
    pivots.follow(guides.decide(candidates, threads))
    return pivots.vectors(count)


def _chances(counts: Array, rows: int) -> Array:
    """For a row of each class. A class's part of the sample follows the root of its size, so a rare one is seen."""
    if counts.sum() <= rows:
        return np.ones(len(counts))
    roots = np.sqrt(np.maximum(counts, 1))
    level = rows / roots.sum()
    for _ in range(8):  # what a small class cannot supply goes to the others
        level *= rows / np.minimum(level * roots, counts).sum()
    return np.asarray(np.minimum(level / roots, 1))
