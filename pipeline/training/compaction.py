"""The smallest model found that agrees with the exact one on a given share of unseen rows."""

import logging
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import eye_array

from pipeline.evaluate.value_summary import ValueSummary
from pipeline.report.words import approximation
from pipeline.tasks.task import FitInputs
from pipeline.training.journal import Journal
from pipeline.training.preparing import Prepared
from svm_core.partitions.interface import Partitions
from svm_core.partitions.partition import Partition
from svm_core.reduction import BLOCK_ROWS, Reduction
from svm_core.stored.class_model import ClassModel
from svm_core.stored.files import save_model
from svm_core.stored.machines import KernelMachine, LinearMachine
from svm_core.stored.matrices import Array, Matrix, stack
from svm_core.stored.model import Model

MOST_VECTORS, MOST_COEFFICIENTS, MOST_SHARE = 4096, 2e7, 0.75
ROWS_PER_VECTOR, LEAST_ROWS = 10, 20_000  # that the coefficients are fitted on
MOST_BYTES = 256 << 20  # of those rows and their decision values
CHOOSING_ROWS, UNSEEN_ROWS = 25_000, 50_000
ENOUGH_ROWS = 1000  # to show any share
log = logging.getLogger(__name__)


def compacted(exact: Model, share: float, inputs: FitInputs[Any], prepared: Prepared, journal: Journal) -> Model:
    """The model to serve. If it is a smaller one, the exact one stays among the run's files."""
    if not isinstance(exact.machine, KernelMachine):
        kind = "linear" if isinstance(exact.machine, LinearMachine) else "binned"
        log.warning(
            "compact.agreement has no effect: a %s model has no vectors to spare, and is registered as it is", kind
        )
        return exact
    began, rows, test, unseen = time.perf_counter(), prepared.rows, prepared.test, None
    row_bytes = rows.bytes_of(exact.preprocessor)
    if test:
        count = test.dataset.rows if test.split.all_test else rows.statistics.labels.test.total()
        most = _rows_within_memory(exact, row_bytes, UNSEEN_ROWS)
        unseen = test.features(exact.preprocessor, prepared.target, count, most)
        unseen = unseen if unseen.shape[0] else None
    model, agreement = _smallest(exact, share, inputs.partitions, row_bytes, unseen, inputs.recipe.seed)
    assert isinstance(model.machine, KernelMachine)
    vectors = model.machine.vectors.shape[0]
    journal.note({"n_vectors": vectors, "compact_seconds": time.perf_counter() - began})
    if unseen is not None:
        journal.note({"test_agreement": agreement})
    if model is exact:
        log.warning("no smaller model was found that meets compact.agreement=%g, so the exact one is registered", share)
        return exact
    save_model(exact, journal.folder / "exact_model")
    words = approximation(vectors, exact.machine.vectors.shape[0], agreement)
    log.info("the model to register is %s", words)
    return replace(model, about=exact.about | {"approximation": words})


def _rows_within_memory(model: Model, row_bytes: float, most: int) -> int:
    return int(np.clip(MOST_BYTES // (row_bytes + 8 * len(model.machine.intercepts)), 1, most))


def _smallest(
    exact: Model, share: float, partitions: Partitions, row_bytes: float, test: Matrix | None, seed: int
) -> tuple[Model, float]:
    """The smallest model found, or else the exact one, and its agreement on the test rows.

    `test` are prepared rows in random order. Where they are too few, held-back training rows join them.
    """
    machine, test_rows = exact.machine, 0 if test is None else test.shape[0]
    assert isinstance(machine, KernelMachine)
    most = int(min(MOST_VECTORS, MOST_SHARE * machine.vectors.shape[0], MOST_COEFFICIENTS / len(machine.intercepts)))
    wanted = _rows_within_memory(exact, row_bytes, max(LEAST_ROWS, ROWS_PER_VECTOR * most))
    parts = partitions.map(_decided, machine, min(wanted / partitions.total(len), 1.0))
    order = np.random.default_rng(seed).permutation(sum(len(decisions) for _, decisions in parts))
    X, decisions = (stack(column)[order] for column in zip(*parts, strict=True))

    least = 1 / max(1 - share, 1 / ENOUGH_ROWS)  # among fewer, not one row is expected to differ
    held = int(np.clip(5 * least - test_rows if test_rows else np.inf, 0, len(order) // 4))
    if test_rows + held < round(least):
        log.warning("%d rows are too few to show an agreement of %g", test_rows + held, share)
        return exact, 1.0
    if test is None:
        log.warning("this fit has no test rows, so its agreement is measured on training rows, and may not hold")
    unseen, X, decisions = X[:held] if test is None else stack([test, X[:held]]), X[held:], decisions[held:]

    expected = _predicted(exact, unseen, partitions.threads)
    reduction, choosing = Reduction(machine, most, seed, partitions.threads), min(CHOOSING_ROWS, len(expected))
    needed = min(1.0, share + np.sqrt(share * (1 - share) / choosing))  # a standard error to spare
    weights, size, best = _closeness(exact, _from_decisions(exact, decisions)), 0, -np.inf
    while size < most:
        largest = min(most, max(16, int(size * (2 if 1 - best > 1.7 * (1 - needed) else 1.35))))
        sizes = np.unique(np.linspace(size, largest, 7)[1:].round().clip(1).astype(int)).tolist()
        rows = slice(max(LEAST_ROWS, ROWS_PER_VECTOR * largest))
        fits = reduction.fit(sizes, X[rows], decisions[rows], weights[rows])
        for fit, predicted in zip(fits, _predictions(exact, reduction, fits, unseen[:choosing]), strict=True):
            best = _agreement(exact, predicted, expected[:choosing])
            if best >= needed and _spares_the_rare(exact, predicted, expected[:choosing], share):
                small, tested = exact.with_machine(reduction.machine(fit)), slice(test_rows or None)
                agreement = _agreement(exact, _predicted(small, unseen[tested], partitions.threads), expected[tested])
                if agreement >= share:
                    return small, agreement
        size = largest
    return exact, 1.0


def _agreement(model: Model, predicted: Array, expected: Array) -> float:
    """The share of equal classes, or the R² of values."""
    if isinstance(model, ClassModel):
        return float(np.mean(predicted == expected))
    return ValueSummary.of(predicted, expected).metrics().get("r2", 0.0)


def _spares_the_rare(model: Model, predicted: Array, expected: Array, share: float) -> bool:
    """Whether each class differs at most ten times as often as allowed. A constant agrees well with a fraud model."""
    if not isinstance(model, ClassModel):
        return True
    classes, codes = np.unique(np.concatenate([predicted, expected]), return_inverse=True)
    ours, theirs = codes.reshape(2, -1)
    counts = [np.bincount(each, minlength=len(classes)) for each in (ours, theirs, ours[ours == theirs])]
    return bool(np.all(counts[2] >= max(min(share, 0.8), 1 - 10 * (1 - share)) * np.maximum(*counts[:2])))


def _closeness(model: Model, scores: Any) -> Array:
    """How much an error in each row's decision values would matter."""
    if not isinstance(model, ClassModel):
        return np.ones(len(scores.score))
    distances = np.abs(scores.score - (model.classifier.cut if len(model.classes) == 2 else 0))
    return np.asarray(1 / (1 + (distances / (np.quantile(distances, 0.15) or 1.0)) ** 2))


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
