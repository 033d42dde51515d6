"""Platt scaling, fitted on the decision values of rows that the fit did not see."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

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
ANCHOR_ROWS = 1000  # on which two models' values are aligned: a mean is then good to 3% of a deviation


class Decided(NamedTuple):
    codes: Array
    weights: Array  # what each row counts for
    values: Array  # of a pairwise model, one for each rival class in order; else one for each output

    @classmethod
    def of(cls, partition: Partition, weighting: Weighting, values: Array) -> "Decided":
        """From values for all the rows."""
        kept = (weights := _own_weights(partition, weighting)) > 0
        return cls(partition.codes[kept], weights[kept], values[kept])


class Calibration:
    """Class weights take no part, so the probabilities follow the true frequencies."""

    def __init__(self, partitions: Partitions) -> None:
        self.partitions = partitions
        self._gathered: list[Decided] = []
        self._forward_folds: list[Fold] = []

    def add(self, fold: Fold) -> None:
        if self.partitions.total(_has_periods):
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
        """A fold in time trains on fewer rows, with other class shares, so it has another intercept and scale.

        Its values are given the final model's mean and standard deviation, on rows that both have trained on.
        """
        most = -(-ANCHOR_ROWS // len(self.partitions))
        own, wanted = np.concatenate(self.partitions.map(_decide_anchors, fold, final, most), axis=1)
        if not len(own):
            return self._gather(fold)
        varies = (np.ptp(own, axis=0) > 0) & (np.ptp(wanted, axis=0) > 0)
        stretch = np.divide(wanted.std(axis=0), own.std(axis=0), out=np.ones(len(varies)), where=varies)
        return self._gather(fold, stretch, wanted.mean(axis=0) - stretch * own.mean(axis=0))

    def _gather(self, fold: Fold, stretch: Array | float = 1.0, shift: Array | float = 0.0) -> list[Decided]:
        return self.partitions.map(_decide, *fold, max(16, MOST_ROWS // len(self.partitions)), stretch, shift)


def _has_periods(partition: Partition) -> int:
    return int(partition.periods is not None)


def _decide_anchors(partition: Partition, fold: Fold, final: Classifier, most: int) -> Array:
    """Both models' values for up to `most` of the fold's training rows."""
    rows = np.flatnonzero(fold.weighting.of(partition) > 0)
    X = partition.features(rows[:: max(1, -(-len(rows) // most))])
    return np.stack([fold.classifier.decide(X), final.decide(X)])


def _fit(parts: list[Decided], sides: Array) -> Array:
    codes, weights, values = map(np.concatenate, zip(*parts, strict=True))
    return fit_sigmoids(codes, weights, values, sides)


def _own_weights(partition: Partition, weighting: Weighting) -> Array:
    return replace(weighting, classes=1.0 * (weighting.classes > 0), held_out=None).of(partition)


def _decide_at_once(
    partition: Partition, settings: SolverSettings, weighting: Weighting, threads: int
) -> list[Decided]:
    problems = ProblemSet.of(settings.problem, weighting, weighting.class_totals(partition), settings.against_rest)
    values = unseen_values(partition, settings, problems, threads)
    return [] if values is None else [Decided.of(partition, weighting, values)]


def _decide(
    partition: Partition,
    classifier: Classifier,
    weighting: Weighting,
    most: int,
    stretch: Array | float,
    shift: Array | float,
) -> Decided:
    """The held-out rows, or all if none is held out, thinned to about `most` of a class."""
    weights, classes = _own_weights(partition, weighting), classifier.n_classes
    rows = np.flatnonzero((weights > 0) & (weighting.held_out is None or weighting.unseen(partition)))
    rows = rows[np.argsort(partition.codes[rows], kind="stable")]
    codes = partition.codes[rows]
    sizes = np.bincount(codes, minlength=classes)
    kept = (np.arange(len(rows)) - (np.cumsum(sizes) - sizes)[codes]) % -(-sizes[codes] // most) == 0
    rows, codes = rows[kept], codes[kept]
    values = []
    for span in classifier.blocks(np.arange(len(rows))):
        decisions = stretch * classifier.decide(partition.features(rows[span])) + shift
        values.append(
            np.take_along_axis(decisions, _own_pairs(codes[span], classes), 1) if classifier.pairwise else decisions
        )
    return Decided(codes, weights[rows] * sizes[codes] / np.bincount(codes)[codes], np.concatenate(values))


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
