"""Platt scaling, fitted on the decision values of rows that the fit did not see."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from svm_core.folds import Fold
from svm_core.partitions.interface import Partitions
from svm_core.partitions.partition import FOLDS, Partition, Weighting
from svm_core.stored.classifier import Classifier
from svm_core.stored.matrices import Array

MOST_ROWS = 10_000  # of a class, from one fold
FLAT_SLOPE = 1e-3  # in log-odds for a typical decision value


class Side(NamedTuple):
    """Decision values of some rows, and what each row counts for."""

    values: Array
    weights: Array

    @classmethod
    def join(cls, sides: "list[Side]") -> "Side":
        return cls(*map(np.concatenate, zip(*sides, strict=True)))

    def output(self, at: int) -> "Side":
        return Side(self.values[:, at], self.weights)


class Calibration:
    """Class weights take no part, so the probabilities follow the true frequencies."""

    def __init__(self, partitions: Partitions) -> None:
        self.partitions = partitions
        self._gathered: list[list[Side]] = []

    def add(self, fold: Fold) -> None:
        self._gathered += self._gather(fold)

    def sigmoids(self, classifier: Classifier, weighting: Weighting) -> Array:
        """(outputs, 2): a > 0 and b of P(positive) = sigmoid(a * g + b), for the model of all rows."""
        sides = _sides(self._gathered, classifier)
        found = [fit_sigmoid(*each) for each in sides]
        # Without one of its few rows a class is gone, or is another class: its folds say nothing of the model.
        fewest = [min(len(side.weights) for side in each) for each in sides]
        doubtful = [at for at, rows in enumerate(fewest) if rows == 1 or (0 < rows < FOLDS and found[at][0] <= 0)]
        if doubtful:
            sides = _sides(self._gather(Fold(classifier, weighting)), classifier)
            for at in doubtful:
                found[at] = fit_sigmoid(*sides[at])
        return np.array([each if each[0] > 0 else flat_sigmoid(*sides[at]) for at, each in enumerate(found)])

    def _gather(self, fold: Fold) -> list[list[Side]]:
        return self.partitions.map(_by_class, *fold, max(16, MOST_ROWS // len(self.partitions)))


def _by_class(partition: Partition, classifier: Classifier, weighting: Weighting, most: int) -> list[Side]:
    """Each class's held-out rows, or all its rows if none is held out, on the outputs that concern it."""
    weights = replace(weighting, classes=1.0 * (weighting.classes > 0), held_out=None).of(partition)
    counted = (weights > 0) & (weighting.held_out is None or weighting.unseen(partition))
    sides = []
    for code in range(classifier.n_classes):
        members = np.flatnonzero(counted & (partition.codes == code))
        chosen = members[:: max(1, -(-len(members) // most))]
        values = classifier.decide(partition.features(chosen))
        if classifier.pairwise:
            values = values[:, (classifier.pairs == code).any(axis=1)]
        sides.append(Side(values, weights[chosen] * len(members) / max(len(chosen), 1)))
    return sides


def _sides(gathered: list[list[Side]], classifier: Classifier) -> list[tuple[Side, Side]]:
    """The negative and the positive rows of each output."""
    classes = [Side.join(list(parts)) for parts in zip(*gathered, strict=True)]
    if classifier.pairwise or len(classes) == 2:  # a class's columns are its pairs, in the order of its rivals
        return [(classes[a].output(b - 1), classes[b].output(a)) for a, b in classifier.pairs]
    return [
        (Side.join([other.output(code) for other in classes if other is not own]), own.output(code))
        for code, own in enumerate(classes)
    ]


def fit_sigmoid(negative: Side, positive: Side) -> Array:
    """Maximum likelihood, whatever the sign of its slope."""
    values, targets, weights, scale = _softened(negative, positive)
    design = np.column_stack([values / scale, np.ones(len(values))])

    def loss(theta: Array) -> tuple[float, Array]:
        logits = design @ theta
        return weights @ (np.logaddexp(0, logits) - targets * logits), (weights * (expit(logits) - targets)) @ design

    start = [0.0, logit(weights @ targets)] if len(values) else np.zeros(2)
    return np.asarray(minimize(loss, start, jac=True, method="BFGS", options={"gtol": 1e-8}).x / [scale, 1])


def flat_sigmoid(negative: Side, positive: Side) -> Array:
    """For values that tell nothing: the classes' shares, with just enough slope to keep the model's order."""
    values, targets, weights, scale = _softened(negative, positive)
    return np.array([FLAT_SLOPE / scale, logit(weights @ targets) if len(values) else 0.0])


def _softened(negative: Side, positive: Side) -> tuple[Array, Array, Array, float]:
    """Values, Platt's targets (which keep the slope finite on separable values), weights that sum to 1, and a scale."""
    values, weights = Side.join([negative, positive])
    if not len(values):
        return values, values, weights, 1.0
    weights, count = weights / min(weights.mean(), 1), len(negative.values)
    minus, plus = weights[:count].sum(), weights[count:].sum()
    targets = np.repeat([1 / (minus + 2), (plus + 1) / (plus + 2)], [count, len(positive.values)])
    return values, targets, weights / weights.sum(), float(np.sqrt(np.mean(values**2))) or 1.0
