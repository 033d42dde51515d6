"""Choosing a threshold for a goal, from the scores of rows that the scoring model did not fit."""

from typing import NamedTuple

import numpy as np

from pipeline.config.schema import Threshold
from pipeline.evaluate.class_summary import SKETCH_VALUES, ClassSummary, Sketch
from svm_core.folds import Fold
from svm_core.partitions.interface import Partitions
from svm_core.partitions.partition import Partition

LEAST_FLAGGED = 10  # the precision of fewer rows is luck


class Choice(NamedTuple):
    value: float | None
    shortfall: str = ""  # why the goal is not met


class ThresholdSearch:
    """Gathers the folds of a cross-validation."""

    def __init__(self, partitions: Partitions, rule: Threshold, positive: int) -> None:
        self.partitions, self.rule, self.positive = partitions, rule, positive
        self._ranking = Sketch.of(np.zeros(0), np.zeros((0, 2)), SKETCH_VALUES)

    def add(self, fold: Fold) -> None:
        if self.partitions.total(fold.weighting.class_totals).all():  # a fit that lacks a class says nothing of it
            self._ranking += self.partitions.total(_rank_unseen, fold, self.positive)

    def choice(self) -> Choice:
        return choose(self._ranking, self.rule)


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
