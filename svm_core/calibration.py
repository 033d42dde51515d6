"""Platt scaling, fitted on the decision values of rows that the fit did not see."""

from typing import NamedTuple

import numpy as np

from svm_core.alignment import Alignment, anchors, folds_are_in_time, own_weights
from svm_core.folds import Fold
from svm_core.methods.batches import unseen_values
from svm_core.methods.problem_set import ProblemSet
from svm_core.methods.settings import SolverSettings
from svm_core.partitions.interface import Partitions
from svm_core.partitions.partition import FOLDS, Partition, Weighting
from svm_core.sigmoids import FEWEST, FLAT, OFFSET, PRIOR, SLOPE, fit_sigmoids
from svm_core.stored.classifier import Classifier
from svm_core.stored.matrices import Array

MOST_ROWS = 10_000  # of a class, from one fold


class Decided(NamedTuple):
    codes: Array
    weights: Array  # what each row counts for
    values: Array  # of a pairwise model, one for each rival class in order; else one for each output

    @classmethod
    def of(cls, partition: Partition, weighting: Weighting, values: Array) -> "Decided":
        """From values for all the rows."""
        kept = (weights := own_weights(partition, weighting)) > 0
        return cls(partition.codes[kept], weights[kept], values[kept])


class Calibration:
    """Class weights take no part, so the probabilities follow the true frequencies."""

    def __init__(self, partitions: Partitions) -> None:
        self.partitions = partitions
        self._gathered: list[Decided] = []
        self._forward_folds: list[Fold] = []

    def add(self, fold: Fold) -> None:
        if folds_are_in_time(self.partitions):
            self._forward_folds.append(fold)
        else:
            self._gathered += self._gather(fold)

    def add_at_once(self, settings: SolverSettings | None, weighting: Weighting) -> bool:
        """Small SVMs in memory need no model for each fold. False if this is not one."""
        if settings is not None and settings.max_rows is None:
            self._gathered += self.partitions.map(_decide_at_once, settings, weighting, self.partitions.threads)[0]
        return bool(self._gathered)

    def sigmoids(self, classifier: Classifier, weighting: Weighting) -> Array:
        """(outputs, 2): a > 0 and b of P(positive) = sigmoid(a * g + b), for the model of all rows."""
        sides = _sides(classifier)
        aligned = [part for fold in self._forward_folds for part in self._aligned(fold, classifier)]
        found = _fit(self._gathered + aligned, sides)
        # Without one of its few rows a class is gone, or is another class: its folds say nothing of the model.
        fewest, rises = found[:, FEWEST], found[:, SLOPE] > 0
        if (doubtful := (fewest == 1) | ((fewest > 0) & (fewest < FOLDS) & ~rises)).any():
            found[doubtful] = _fit(self._gather(Fold(classifier, weighting)), sides[doubtful])
        return np.where(found[:, [SLOPE]] > 0, found[:, [SLOPE, OFFSET]], found[:, [FLAT, PRIOR]])

    def _aligned(self, fold: Fold, final: Classifier) -> list[Decided]:
        """A fold in time trains on fewer rows, with other class shares, so it has another intercept and scale."""
        own, wanted = (anchors(self.partitions, fold.weighting, each.decide) for each in (fold.classifier, final))
        return self._gather(fold, Alignment.between(own.values, wanted.values))

    def _gather(self, fold: Fold, aligned: Alignment | None = None) -> list[Decided]:
        return self.partitions.map(_decide, *fold, len(self.partitions), aligned or Alignment())


def calibration_rows(partition: Partition, weighting: Weighting, partitions: int) -> tuple[Array, Array]:
    """Returns the held-out rows, or all if none is held out, and their weights. A large class is thinned."""
    weights, most = own_weights(partition, weighting), max(16, MOST_ROWS // partitions)
    rows = np.flatnonzero((weights > 0) & (weighting.held_out is None or weighting.unseen(partition)))
    rows = rows[np.argsort(partition.codes[rows], kind="stable")]
    codes = partition.codes[rows]
    sizes = np.bincount(codes, minlength=len(weighting.classes))
    kept = (np.arange(len(rows)) - (np.cumsum(sizes) - sizes)[codes]) % -(-sizes[codes] // most) == 0
    rows, codes = rows[kept], codes[kept]
    return rows, weights[rows] * sizes[codes] / np.bincount(codes)[codes]


def _fit(parts: list[Decided], sides: Array) -> Array:
    codes, weights, values = map(np.concatenate, zip(*parts, strict=True))
    return fit_sigmoids(codes, weights, values, sides)


def _decide_at_once(
    partition: Partition, settings: SolverSettings, weighting: Weighting, threads: int
) -> list[Decided]:
    problems = ProblemSet.of(settings.problem, weighting, weighting.class_totals(partition), settings.against_rest)
    values = unseen_values(partition, settings, problems, threads)
    return [] if values is None else [Decided.of(partition, weighting, values)]


def _decide(
    partition: Partition, classifier: Classifier, weighting: Weighting, partitions: int, aligned: Alignment
) -> Decided:
    rows, weights = calibration_rows(partition, weighting, partitions)
    codes, classes, values = partition.codes[rows], classifier.n_classes, []
    for span in classifier.blocks(np.arange(len(rows))):
        decisions = aligned(classifier.decide(partition.features(rows[span])))
        values.append(
            np.take_along_axis(decisions, _own_pairs(codes[span], classes), 1) if classifier.pairwise else decisions
        )
    return Decided(codes, weights, np.concatenate(values))


def _own_pairs(codes: Array, classes: int) -> Array:
    """For each row, the outputs of its class against each rival."""
    own, rivals = codes.astype(int)[:, None], np.arange(classes - 1)
    first, second = np.minimum(own, rivals), np.maximum(own, rivals + 1)
    return np.asarray(first * (2 * classes - first - 1) // 2 + second - first - 1)


def _sides(classifier: Classifier) -> Array:
    if classifier.pairwise or classifier.n_classes == 2:
        first, second = classifier.pairs.T
        return np.column_stack([first, second - 1, second, first])
    codes = np.arange(classifier.n_classes)
    return np.column_stack([np.full_like(codes, -1), codes, codes, codes])
