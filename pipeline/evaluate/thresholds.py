"""Choosing a threshold for a goal, from the scores of rows that the scoring model did not fit."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from pipeline.config.schema import Threshold
from pipeline.evaluate.class_summary import SKETCH_VALUES, ClassSummary, Sketch
from svm_core.folds import Fold
from svm_core.partitions.interface import Partitions
from svm_core.partitions.partition import Partition, Weighting
from svm_core.stored.classifier import Classifier
from svm_core.stored.matrices import Array

LEAST_FLAGGED = 10  # the precision of fewer rows is luck
LEAST_PERIODS = 3  # for a standard error over them
ANCHOR_ROWS = 500  # of each class, on which two models' scores are aligned: a mean is then good to 3% of a deviation


class Choice(NamedTuple):
    value: float | None
    shortfall: str = ""  # why the goal is not met


class _FoldScores(NamedTuple):
    weighting: Weighting
    unseen: Sketch
    anchors: Array  # of some of the fold's training rows


class ThresholdSearch:
    """Gathers the folds of a cross-validation, and puts their scores on the final model's scale.

    A fold's intercept and scale can be far from the final model's: under strong regularisation, the intercept jumps to
    whichever class is larger. So each fold's scores are shifted and stretched until, on rows that both models have
    trained on, they have the mean and the standard deviation of the final model's.
    """

    def __init__(self, partitions: Partitions, rule: Threshold, positive: int) -> None:
        self.partitions, self.rule, self.positive = partitions, rule, positive
        self._folds: list[_FoldScores] = []

    def add(self, fold: Fold) -> None:
        if self.partitions.total(fold.weighting.class_totals).all():  # a fit that lacks a class says nothing of it
            unseen = self.partitions.total(_rank_unseen, fold, self.positive)
            self._folds.append(_FoldScores(fold.weighting, unseen, self._anchors(fold.classifier, fold.weighting)[0]))

    def choice(self, final: Classifier) -> Choice:
        folds = [self._aligned(fold, final) for fold in self._folds]
        pooled = choose(sum(folds, Sketch.of(np.zeros(0), np.zeros((0, 2)), SKETCH_VALUES)), self.rule)
        if self.rule.maximize != "accuracy" or len(folds) < LEAST_PERIODS or not self.partitions.total(_has_periods):
            return pooled
        if not shares_differ(folds):  # then every row counts as evidence
            return pooled
        training = Sketch.of(*self._anchors(final, replace(self._folds[0].weighting, held_out=None)), SKETCH_VALUES)
        own = choose(training, self.rule)
        return pooled if is_steadily_better(folds, pooled.value or 0.0, own.value or 0.0) else own

    def _aligned(self, fold: _FoldScores, final: Classifier) -> Sketch:
        wanted = self._anchors(final, fold.weighting)[0]
        stretch = wanted.std() / fold.anchors.std() if np.ptp(wanted) and np.ptp(fold.anchors) else 1.0
        return replace(fold.unseen, values=wanted.mean() + stretch * (fold.unseen.values - fold.anchors.mean()))

    def _anchors(self, classifier: Classifier, weighting: Weighting) -> tuple[Array, Array]:
        rows = -(-ANCHOR_ROWS // len(self.partitions))
        parts = self.partitions.map(_score_anchors, classifier, weighting, rows, self.positive)
        scores, counts = map(np.concatenate, zip(*parts, strict=True))
        return scores, counts


def shares_differ(periods: list[Sketch]) -> bool:
    """A chi-squared test of the classes' shares in the periods, which steady rows pass once in a thousand times."""
    counts = np.array([period.counts.sum(axis=0) for period in periods], float)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    return bool(expected.all() and chdtrc(len(periods) - 1, np.sum((counts - expected) ** 2 / expected)) < 1e-3)


def is_steadily_better(periods: list[Sketch], cut: float, other: float) -> bool:
    """Whether `cut` is more accurate than `other` by two standard errors over the periods.

    The rows of a period share its level, so a few periods are little evidence, however many rows they have.
    """

    def accuracy(period: Sketch, at: float) -> float:
        return float(np.where(period.values > at, period.counts[:, 1], period.counts[:, 0]).sum() / period.counts.sum())

    gains = np.array([accuracy(period, cut) - accuracy(period, other) for period in periods])
    return bool(gains.mean() > 2 * gains.std(ddof=1) / np.sqrt(len(gains)))


def _has_periods(partition: Partition) -> int:
    return int(partition.periods is not None)


def _score_anchors(
    partition: Partition, classifier: Classifier, weighting: Weighting, most: int, positive: int
) -> tuple[Array, Array]:
    """Scores up to `most` training rows of each class. Also returns the negatives and positives each stands for."""
    trains, hits = weighting.of(partition) > 0, partition.codes == positive
    counts = np.zeros((len(partition), 2), np.int64)
    for side in (0, 1):
        members = np.flatnonzero(trains & (hits == side))
        step = max(1, -(-len(members) // most))
        counts[members[::step], side] = step
    rows = np.flatnonzero(counts.any(axis=1))
    return classifier.score(partition.features(rows)).by_class[:, positive] if len(rows) else np.zeros(0), counts[rows]


def _rank_unseen(partition: Partition, fold: Fold, positive: int) -> Sketch:
    rows = np.flatnonzero(fold.weighting.unseen(partition))
    scores, hits = (
        fold.classifier.score(partition.features(rows)).by_class[:, positive],
        partition.codes[rows] == positive,
    )
    return Sketch.of(scores, np.column_stack([~hits, hits]), SKETCH_VALUES)


def choose(ranking: Sketch, rule: Threshold) -> Choice:
    """The threshold lies halfway between the last score that it flags and the next."""
    if not rule.has_goal:
        return Choice(rule.value)
    if not ranking.counts.sum(axis=0).all():
        cause = "a class has too few rows, or too few values of data.id, to be cross-validated"
        return Choice(0.0, f"{rule.rule} cannot be met: {cause}")
    values = ranking.values[::-1]
    wrong, right = np.cumsum(ranking.counts[::-1], axis=0).T
    recall, precision, shortfall = right / max(right[-1], 1), right / (right + wrong), ""
    if rule.maximize == "f1":
        merit = right / (right + wrong + right[-1])
    elif rule.maximize == "accuracy":
        # Its peak is flat, so chance would move the cut from night to night. Of those that tie, the most even wins.
        gain, flagged = right - wrong, right + wrong
        ties = gain.max() - gain <= np.sqrt(np.abs(flagged - flagged[gain.argmax()]))
        merit = np.where(ties, recall - wrong / max(wrong[-1], 1), -np.inf)
    elif rule.maximize:
        merit = recall - wrong / max(wrong[-1], 1)
    elif rule.min_recall:
        merit = np.where(recall >= rule.min_recall, precision + 1e-12 * recall, -1)
    else:
        assert rule.min_precision is not None
        precision = np.where(right + wrong >= min(LEAST_FLAGGED, right[-1]), precision, 0)
        if precision.max() < rule.min_precision:
            shortfall = f"{rule.rule} cannot be met: the best cross-validated precision is {precision.max():.3g}"
        merit = np.where(precision >= min(rule.min_precision, precision.max()), recall, -1)
    best = int(np.argmax(merit))
    below = values[best + 1] if best + 1 < len(values) else values[best] - 1
    return Choice(float(values[best] / 2 + below / 2), shortfall)


def missed_goal(test: ClassSummary, rule: Threshold) -> str:
    """How the test rows miss the goal, if by more than three standard errors: the threshold has an error too."""
    goal, name = (rule.min_recall, "recall") if rule.min_recall else (rule.min_precision, "precision")
    if goal is None:
        return ""
    at = test.positive
    right, rows = test.confusion[at, at], test.confusion[at].sum() if rule.min_recall else test.predicted[at]
    if right >= goal * rows - 3 * np.sqrt(goal * (1 - goal) * rows):
        return ""
    return f"the test rows' {name} is {right / rows:.3g}, clearly under {rule.rule}"
