"""The vectors: spread by `Pivots` over the support vectors of an exact fit on a sample."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from svm_core.budget.passes import features_at, in_order
from svm_core.methods.problem_set import ProblemSet
from svm_core.methods.settings import SolverSettings
from svm_core.monitor import Event, Monitor
from svm_core.multiclass import solve_all
from svm_core.partitions.interface import InMemory, Partitions
from svm_core.partitions.partition import Partition, Weighting, positions_of
from svm_core.reduction import MOST_CANDIDATES, Pivots
from svm_core.stored.matrices import Array, Matrix, size_in_bytes, stack

FIRST_ROWS, MOST_ROWS, MOST_BYTES = 8192, 65_536, 128 << 20  # of the sample
CANDIDATES_PER_VECTOR = 4
ROUGH_TOL, STEPS_PER_ROW = 0.05, 40  # of the fit on it
OTHER_ROWS = 1e-3  # the preference for a row that is no support vector


class Pilot(NamedTuple):
    X: Matrix
    support: Array  # for each row, whether it is a support vector
    expected: float  # support vectors among all the rows, if they grow no faster than the rows
    duals: Array  # for each output. A solution on some rows is feasible for all, so the exact optimum is no lower


def pilot_fit(
    partitions: Partitions, settings: SolverSettings, weighting: Weighting, vectors: int, monitor: Monitor
) -> Pilot:
    """The sample grows until it has support vectors enough to choose from."""
    counts, wanted = in_order(partitions, _class_counts, weighting), max(FIRST_ROWS, 2 * vectors)
    rough = replace(settings, tol=max(settings.tol, ROUGH_TOL), max_rows=None)
    while True:
        chances = _chances(counts, wanted)
        parts = partitions.map(_drawn, weighting, chances)
        rows = {name: stack([part[name] for part in parts]) for name in parts[0]}
        sample, plain, count = Partition(0, rows), Weighting(np.ones(len(counts))), len(rows["codes"])
        problems = ProblemSet.of(settings.problem, plain, plain.class_totals(sample))
        limited = replace(rough, max_steps=STEPS_PER_ROW * count + 10**4)
        found = solve_all(InMemory([sample], partitions.threads), limited, problems, Monitor())
        support = np.zeros(count, bool)
        support[positions_of(found.support.listed.keys)] = True
        monitor.report(Event("pilot", count, {"n_support": int(support.sum())}))
        expected, enough = np.sum(1 / chances[sample.codes[support]]), CANDIDATES_PER_VECTOR * vectors
        most = min(MOST_ROWS, counts.sum(), MOST_BYTES * count / max(size_in_bytes(sample.X), 1))
        if expected <= enough or 2 * support.sum() >= enough or 1.5 * wanted > most:
            return Pilot(sample.X, support, float(expected), found.certificate.dual)
        wanted = int(min(most, wanted * enough / support.sum()))


def spread_vectors(pilot: Pilot, settings: SolverSettings, count: int, seed: int, threads: int) -> Matrix:
    draw = np.random.default_rng(seed)
    order = draw.permutation(len(pilot.support))
    order = order[np.argsort(~pilot.support[order], kind="stable")]
    kept = np.sort(order[: max(2 * count, min(int(pilot.support.sum()), MOST_CANDIDATES))])
    count, preference = min(count, len(kept)), np.where(pilot.support[kept], 1.0, OTHER_ROWS)
    return Pivots(settings.kernel, pilot.X[kept], count, draw, threads, preference).vectors(count)


def _chances(counts: Array, rows: int) -> Array:
    """For a row of each class. A class's part of the sample follows the root of its size, so a rare one is seen."""
    if counts.sum() <= rows:
        return np.ones(len(counts))
    roots = np.sqrt(np.maximum(counts, 1))
    level = rows / roots.sum()
    for _ in range(8):  # what a small class cannot supply goes to the others
        level *= rows / np.minimum(level * roots, counts).sum()
    return np.asarray(np.minimum(level / roots, 1))


def _class_counts(partition: Partition, weighting: Weighting) -> Array:
    return np.bincount(partition.codes[weighting.of(partition) > 0], minlength=len(weighting.classes))


def _drawn(partition: Partition, weighting: Weighting, chances: Array) -> dict[str, Matrix]:
    weights, lots = weighting.of(partition), np.random.default_rng([weighting.seed, 0, partition.index])
    at = np.flatnonzero((weights > 0) & (lots.random(len(partition)) < chances[partition.codes]))
    rows = {"X": features_at(partition, at), "codes": partition.codes[at], "weights": weights[at]}
    return rows if partition.targets is None else rows | {"targets": partition.targets[at]}
