"""Choosing a threshold for a goal, from the scores of rows that the scoring model did not fit."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from pipeline.config.schema import Threshold
from pipeline.evaluate.class_summary import SKETCH_VALUES, ClassSummary, Sketch
from svm_core.alignment import Alignment, Anchors, anchors, folds_are_in_time
from svm_core.calibration import calibration_rows
from svm_core.curves import Leads
from svm_core.folds import Fold
from svm_core.partitions.interface import Partitions
from svm_core.partitions.partition import Partition, Weighting
from svm_core.stored.classifier import Classifier
from svm_core.stored.matrices import Array, Matrix

LEAST_FLAGGED = 10  # the precision of fewer rows is luck
LEAST_PERIODS = 3  # for a standard error over them


class Choice(NamedTuple):
    value: float | None
    shortfall: str = ""  # why the goal is not met


class _FoldScores(NamedTuple):
    weighting: Weighting
    unseen: Sketch
    sample: list[Leads]  # of the unseen rows, with their weights
    anchors: Array


class ThresholdSearch:
    """Gathers the folds of a cross-validation, and aligns their scores to the final model's."""

    def __init__(self, partitions: Partitions, rule: Threshold, positive: int) -> None:
        self.partitions, self.rule, self.positive = partitions, rule, positive
        self._folds: list[_FoldScores] = []

    def add(self, fold: Fold) -> None:
        if self.partitions.total(fold.weighting.class_totals).all():  # a fit that lacks a class says nothing of it
            unseen, sample = self.partitions.total(_score_unseen, fold, self.positive, len(self.partitions))
            own = self._anchors(fold.classifier, fold.weighting).values
            self._folds.append(_FoldScores(fold.weighting, unseen, sample, own))

    def align_to(self, final: Classifier) -> None:
        """Call it once, after the last fold."""
        for at, fold in enumerate(self._folds):
            aligned = Alignment.between(fold.anchors, self._anchors(final, fold.weighting).values)
            unseen = replace(fold.unseen, values=aligned(fold.unseen.values))
            sample = [part._replace(values=aligned(part.values)) for part in fold.sample]
            self._folds[at] = fold._replace(unseen=unseen, sample=sample)

    def leads(self) -> list[Leads]:
        """The same rows serve a calibration curve. There are none unless both classes are among them."""
        parts, sign = [part for fold in self._folds for part in fold.sample], 1 if self.positive else -1
        has_both = all(any((part.codes == code).any() for part in parts) for code in (0, 1))
        return [part._replace(values=sign * part.values) for part in parts if has_both]

    def choice(self, final: Classifier) -> Choice:
        folds = [fold.unseen for fold in self._folds]
        pooled = choose(sum(folds, Sketch.of(np.zeros(0), np.zeros((0, 2)), SKETCH_VALUES)), self.rule)
        if self.rule.maximize != "accuracy" or len(folds) < LEAST_PERIODS or not folds_are_in_time(self.partitions):
            return pooled
        if not shares_differ(folds):  # then every row counts as evidence
            return pooled
        scores, codes, counts, _ = self._anchors(final, replace(self._folds[0].weighting, held_out=None))
        sides = np.column_stack([codes != self.positive, codes == self.positive])
        own = choose(Sketch.of(scores, sides * counts[:, None], SKETCH_VALUES), self.rule)
        return pooled if is_steadily_better(folds, pooled.value or 0.0, own.value or 0.0) else own

    def _anchors(self, classifier: Classifier, weighting: Weighting) -> Anchors:
        return anchors(self.partitions, weighting, partial(_score, classifier, self.positive))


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


def _score(classifier: Classifier, positive: int, X: Matrix) -> Array:
    return classifier.score(X).by_class[:, positive]


def _score_unseen(partition: Partition, fold: Fold, positive: int, partitions: int) -> tuple[Sketch, list[Leads]]:
    rows = np.flatnonzero(fold.weighting.unseen(partition))
    scores, hits = _score(fold.classifier, positive, partition.features(rows)), partition.codes[rows] == positive
    kept, weights = calibration_rows(partition, fold.weighting, partitions)
    sample = Leads(partition.codes[kept], weights, scores[rows.searchsorted(kept), None])
    return Sketch.of(scores, np.column_stack([~hits, hits]), SKETCH_VALUES), [sample]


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
