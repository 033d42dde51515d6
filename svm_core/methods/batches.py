"""Small pairs of classes, many at a time: one Gram matrix for a block of classes, and one compiled call."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from svm_core.kernels.sources import PRECOMPUTED, whole_matrix
from svm_core.methods.problem_set import ProblemSet
from svm_core.methods.settings import SolverSettings
from svm_core.methods.solutions import Solutions, Support, Vectors
from svm_core.methods.sparse.whole import suits_sparse
from svm_core.partitions.partition import FOLDS, Partition
from svm_core.problems.certificate import Certificate, Ending, Placement, Sums
from svm_core.solver.many import GAP, NOISE, OFFSET, STEPS, Many, solve_many
from svm_core.solver.outcome import Outcome
from svm_core.solver.rounding import Rounding
from svm_core.stored.matrices import Array, is_sparse, size_in_bytes

BLOCK_ROWS = 1024  # a batch has the classes of two blocks
# A pair of more rows needs too few of its kernel values to compute them all, unless other pairs use them again.
MOST_PAIR_ROWS, MOST_SHARED_ROWS = 512, 2 * BLOCK_ROWS
MOST_FOLD_VARIABLES = 3.2e6
WIDE_BYTES = 256  # of a row whose kernel values are worth sharing
# Of a sparse row, and of a pair's rows, from which coordinate descent beat a batch on generated texts.
LONG_BYTES, DESCENT_ROWS = 6000, 200


class _Batch(NamedTuple):
    positions: Array  # of its rows, in class order
    class_starts: Array
    matrix: Array
    noise_factor: float  # by which the kernel values themselves round worse than their size suggests


def solve_in_batches(
    partition: Partition, settings: SolverSettings, problems: ProblemSet, threads: int
) -> list[Solutions]:
    """Those that are small enough and converge. The caller solves the rest."""
    counts = np.bincount(partition.codes, minlength=len(problems.totals))
    weights, found = problems.weighting.of(partition), []
    for own in _blocks(problems, counts, _most_rows(partition, settings, problems)):
        batch = _batch(partition, settings, own, counts, threads)
        starts, terms = own.template.terms_of_pairs(own.classes, batch.class_starts, weights[batch.positions])
        many = Many.of(starts, terms.positions, terms.linear, terms.bounds(own.template.C))
        solve_many(batch.matrix, many, settings.tol, settings.max_steps, threads)
        solutions = _concluded(own, batch, many, settings.tol)
        done = np.maximum(solutions.certificate.kkt_gap, solutions.certificate.noise) <= settings.tol
        if done.any():
            found.append(solutions if done.all() else solutions.only(done))
    return found


def unseen_values(partition: Partition, settings: SolverSettings, problems: ProblemSet, threads: int) -> Array | None:
    """Each row's decision values against its rivals, from the fold that leaves it out; None if too large or hard.

    A row of no weight is a variable that cannot move, and its gradient is its decision value at no further cost.
    """
    counts = np.bincount(partition.codes, minlength=len(problems.totals))
    too_many = len(partition) > MOST_SHARED_ROWS or FOLDS * len(partition) * len(counts) > MOST_FOLD_VARIABLES
    if too_many or problems.sizes(counts).max() > _most_rows(partition, settings, problems):
        return None
    batch, weights = _batch(partition, settings, problems, counts, threads), problems.weighting.of(partition)
    starts, terms = problems.template.terms_of_pairs(problems.classes, batch.class_starts, weights[batch.positions])
    rows, size = batch.positions[terms.positions], len(terms.positions)
    folds, every = partition.folds(problems.weighting.seed)[rows], np.arange(FOLDS)[:, None]
    bounds = terms.bounds(problems.template.C) * (folds != every)
    all_starts = np.append(starts[:-1] + size * every, FOLDS * size)
    many = Many.of(all_starts, np.tile(terms.positions, FOLDS), np.tile(terms.linear, FOLDS), bounds.ravel())
    solve_many(batch.matrix, many, settings.tol, settings.max_steps, threads)
    if many.ends[GAP].max() > settings.tol:
        return None
    pairs = np.arange(len(problems)).repeat(starts[1:] - starts[:-1])
    folds, values = folds.astype(int), np.empty((len(partition), len(counts) - 1))
    decisions = (
        terms.linear - many.gradient[folds * size + np.arange(size)] + many.ends[OFFSET, folds * len(problems) + pairs]
    )
    values[rows, problems.classes[pairs, terms.sides] - terms.sides] = decisions
    return values


def _most_rows(partition: Partition, settings: SolverSettings, problems: ProblemSet) -> int:
    if not problems.template.in_batches or problems.against_rest:
        return -1
    if _descent_is_cheaper(partition, settings, problems):
        return -1
    wide = settings.kernel == PRECOMPUTED or size_in_bytes(partition.X) >= WIDE_BYTES * len(partition)
    return MOST_SHARED_ROWS if wide and len(partition) <= MOST_SHARED_ROWS else MOST_PAIR_ROWS


def _descent_is_cheaper(partition: Partition, settings: SolverSettings, problems: ProblemSet) -> bool:
    """A Gram matrix takes a pass over the rows for each row. On long sparse rows, coordinate descent takes fewer."""
    X, rivals = partition.X, len(problems.totals) - 1
    is_long = size_in_bytes(X) >= LONG_BYTES * len(partition)
    return is_long and suits_sparse(settings, X.shape[1], is_sparse(X)) and len(partition) > DESCENT_ROWS * rivals


def _blocks(problems: ProblemSet, counts: Array, most_rows: int) -> Iterator[ProblemSet]:
    sizes = problems.sizes(counts)
    small = (sizes > 0) & (sizes <= most_rows)
    if counts.sum() <= MOST_SHARED_ROWS:
        if small.any():
            yield problems if small.all() else problems.take(small)
        return
    first, last = (np.cumsum(counts * (counts <= most_rows)) // BLOCK_ROWS)[problems.classes[:, [0, -1]]].T
    blocks = np.where(small, first * len(counts) + last, -1)
    yield from (problems.take(blocks == block) for block in np.unique(blocks[small]))


def _batch(partition: Partition, settings: SolverSettings, problems: ProblemSet, counts: Array, threads: int) -> _Batch:
    used = np.bincount(problems.classes.ravel(), minlength=len(counts)) > 0

    def build() -> _Batch:
        partition.cache.pop("batch", None)
        positions = np.argsort(partition.codes, kind="stable")
        positions = positions[used[partition.codes[positions]]]
        X = partition.features(positions)
        matrix, noise_factor = whole_matrix(
            settings.kernel, X[:, positions] if settings.kernel == PRECOMPUTED else X, threads
        )
        return _Batch(positions, np.append(0, np.cumsum(counts * used)), matrix, noise_factor)

    return partition.remember("batch", (settings.kernel, used.tobytes()), build)  # for the folds


def _concluded(problems: ProblemSet, batch: _Batch, many: Many, tol: float) -> Solutions:
    ends, sums = many.ends, Sums.of_many(many, tol)
    ending = Ending(Outcome.CONVERGED, ends[GAP], ends[NOISE] * batch.noise_factor, ends[STEPS])
    certificate = Certificate.of(problems.template, ending, Placement(ends[OFFSET]), sums, Rounding())
    support = np.flatnonzero(many.beta)
    owners, keys = np.searchsorted(many.starts, support, "right") - 1, batch.positions[many.kernel_rows[support]]
    beta, order = many.beta[support], np.argsort(keys.astype(np.int32), kind="stable")
    slack = np.maximum(np.sign(beta) * (many.gradient[support] - ends[OFFSET, owners]), 0)
    return Solutions(
        problems.outputs, certificate, Support(Vectors(keys, problems.outputs[owners], beta, slack).take(order))
    )
