"""The smallest model found that agrees with the exact one on a given share of unseen rows."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import eye_array

from pipeline.tasks.task import AnyTask
from svm_core.partitions.interface import Partitions
from svm_core.partitions.partition import Partition
from svm_core.reduction import BLOCK_ROWS, Reduction
from svm_core.stored.machines import KernelMachine, LinearMachine
from svm_core.stored.matrices import Array, Matrix, stack
from svm_core.stored.model import Model

MOST_VECTORS, MOST_COEFFICIENTS, MOST_SHARE = 4096, 2e7, 0.75
ROWS_PER_VECTOR, LEAST_ROWS = 10, 20_000  # that the coefficients are fitted on
MOST_BYTES = 256 << 20  # of those rows and their decision values
CHOOSING_ROWS, UNSEEN_ROWS = 25_000, 50_000
ENOUGH_ROWS = 1000  # to show any share
log = logging.getLogger(__name__)


class Compacted(NamedTuple):
    model: Model  # the exact one, if nothing smaller agrees
    agreement: float  # on the test rows, if there are any


def rows_within_memory(model: Model, row_bytes: float, most: int) -> int:
    return int(np.clip(MOST_BYTES // (row_bytes + 8 * len(model.machine.intercepts)), 1, most))


def compact(
    task: AnyTask,
    exact: Model,
    share: float,
    partitions: Partitions,
    row_bytes: float,
    test: Matrix | None,
    seed: int,
) -> Compacted:
    """`test` are prepared rows in random order. Where they are too few, held-back training rows join them."""
    machine, test_rows = exact.machine, 0 if test is None else test.shape[0]
    assert isinstance(machine, KernelMachine)
    most = int(min(MOST_VECTORS, MOST_SHARE * machine.vectors.shape[0], MOST_COEFFICIENTS / len(machine.intercepts)))
    wanted = rows_within_memory(exact, row_bytes, max(LEAST_ROWS, ROWS_PER_VECTOR * most))
    parts = partitions.map(_decided, machine, min(wanted / partitions.total(len), 1.0))
    order = np.random.default_rng(seed).permutation(sum(len(decisions) for _, decisions in parts))
    X, decisions = (stack(column)[order] for column in zip(*parts, strict=True))

    least = 1 / max(1 - share, 1 / ENOUGH_ROWS)  # among fewer, not one row is expected to differ
    held = int(np.clip(5 * least - test_rows if test_rows else np.inf, 0, len(order) // 4))
    if test_rows + held < round(least):
        log.warning("%d rows are too few to show an agreement of %g", test_rows + held, share)
        return Compacted(exact, 1.0)
    if test is None:
        log.warning("without test rows the agreement is measured on training rows, and may not hold for new ones")
    unseen, X, decisions = X[:held] if test is None else stack([test, X[:held]]), X[held:], decisions[held:]

    expected = _predicted(exact, unseen, partitions.threads)
    reduction, choosing = Reduction(machine, most, seed, partitions.threads), min(CHOOSING_ROWS, len(expected))
    needed = min(1.0, share + np.sqrt(share * (1 - share) / choosing))  # a standard error to spare
    weights, size, best = task.closeness(exact, _from_decisions(exact, decisions)), 0, -np.inf
    while size < most:
        largest = min(most, max(16, int(size * (2 if 1 - best > 1.7 * (1 - needed) else 1.35))))
        sizes = np.unique(np.linspace(size, largest, 7)[1:].round().clip(1).astype(int)).tolist()
        rows = slice(max(LEAST_ROWS, ROWS_PER_VECTOR * largest))
        fits = reduction.fit(sizes, X[rows], decisions[rows], weights[rows])
        for fit, predicted in zip(fits, _predictions(exact, reduction, fits, unseen[:choosing]), strict=True):
            best = task.agreement(predicted, expected[:choosing])
            if best >= needed and task.spares_the_rare(predicted, expected[:choosing], share):
                small, tested = exact.with_machine(reduction.machine(fit)), slice(test_rows or None)
                agreement = task.agreement(_predicted(small, unseen[tested], partitions.threads), expected[tested])
                if agreement >= share:
                    return Compacted(small, agreement)
        size = largest
    return Compacted(exact, 1.0)


def _predicted(model: Model, X: Matrix, threads: int) -> Array:
    return model.outputs(model.score(X, threads))["prediction"]


def _decided(partition: Partition, machine: KernelMachine, share: float) -> tuple[Matrix, Array]:
    X = partition.features(np.linspace(0, len(partition), round(share * len(partition)), endpoint=False).astype(int))
    return X, machine.decide(X)


def _from_decisions(model: Model, decisions: Array) -> object:
    """A model's scores, were these its machine's values."""
    outputs = decisions.shape[1]
    return model.with_machine(LinearMachine(eye_array(outputs, format="csr"), np.zeros(outputs))).score(decisions)


def _predictions(model: Model, reduction: Reduction, fits: list[Array], X: Matrix) -> Iterator[Array]:
    """Of several nested fits, from one set of kernel values."""
    vectors, found = reduction.vectors(len(fits[-1]) - 1), list[list[Array]]()
    for top in range(0, X.shape[0], BLOCK_ROWS):
        values = reduction.values(X[top : top + BLOCK_ROWS], vectors)
        scores = (_from_decisions(model, values[:, : len(fit) - 1] @ fit[1:] + fit[0]) for fit in fits)
        found.append([model.outputs(each)["prediction"] for each in scores])
    return map(np.concatenate, zip(*found, strict=True))
