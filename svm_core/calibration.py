"""Platt scaling, fitted on the decision values of rows that the fit did not see."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from svm_core.monitor import Event, Monitor, Scoped
from svm_core.partitions.interface import Partitions
from svm_core.partitions.partition import FOLDS, Partition, Weighting
from svm_core.stored.classifier import Classifier
from svm_core.stored.matrices import Array

# Two parameters need no more rows of a class than this, so large data stops after its first fold.
ENOUGH_ROWS = 2000
MOST_ROWS = 10_000  # of a class, from one fold


def calibrate(
    partitions: Partitions, fit: Callable[[Weighting, Monitor], Classifier], weighting: Weighting, monitor: Monitor
) -> Array:
    """(outputs, 2): a and b of P(positive) = sigmoid(a * g + b)."""
    classes = len(weighting.classes)
    gathered: list[list[tuple[Array, Array]]] = [[] for _ in range(classes)]
    for fold in range(FOLDS):
        held_out = replace(weighting, held_out=fold)
        classifier = fit(held_out, Scoped(monitor, f"fold{fold}"))
        for shares in partitions.map(_unseen, classifier, held_out, max(16, MOST_ROWS // len(partitions))):
            for rows, share in zip(gathered, shares, strict=True):
                rows.append(share)
        monitor.report(Event("fold", fold + 1, total=FOLDS))
        if min(sum(len(weights) for _, weights in rows) for rows in gathered) >= ENOUGH_ROWS:
            break
    values, weights = ([np.concatenate([share[at] for share in rows]) for rows in gathered] for at in (0, 1))
    if classifier.pairwise or classes == 2:  # a class's columns are its pairs, in the order of its rivals
        sides = [((values[a][:, b - 1], weights[a]), (values[b][:, a], weights[b])) for a, b in classifier.pairs]
    else:
        sides = [
            (
                (
                    np.concatenate([v[:, c] for v in values[:c] + values[c + 1 :]]),
                    np.concatenate(weights[:c] + weights[c + 1 :]),
                ),
                (values[c][:, c], weights[c]),
            )
            for c in range(classes)
        ]
    return np.array([fit_sigmoid(*negative, *positive) for negative, positive in sides])


def _unseen(partition: Partition, classifier: Classifier, weighting: Weighting, most: int) -> list[tuple[Array, Array]]:
    """For each class: its held-out rows' values on the outputs that concern it, and their weights."""
    weights = replace(weighting, classes=1.0 * (weighting.classes > 0), held_out=None).of(partition)
    unseen = (partition.folds(weighting.seed) == weighting.held_out) & (weights > 0)
    shares = []
    for code in range(classifier.n_classes):
        members = np.flatnonzero(unseen & (partition.codes == code))
        chosen = members[:: max(1, -(-len(members) // most))]
        values = classifier.decide(partition.features(chosen))
        if classifier.pairwise:
            values = values[:, (classifier.pairs == code).any(axis=1)]
        shares.append((values, weights[chosen] * len(members) / max(len(chosen), 1)))
    return shares


def fit_sigmoid(negatives: Array, negative_weights: Array, positives: Array, positive_weights: Array) -> Array:
    """Maximum likelihood on Platt's softened targets, which keep the slope finite on separable values."""
    values, weights = np.append(negatives, positives), np.append(negative_weights, positive_weights)
    if not len(values):
        return np.zeros(2)
    weights = weights / min(weights.mean(), 1)
    minus, plus = weights[: len(negatives)].sum(), weights[len(negatives) :].sum()
    targets = np.repeat([1 / (minus + 2), (plus + 1) / (plus + 2)], [len(negatives), len(positives)])
    scale = np.sqrt(np.mean(values**2)) or 1.0
    design, weights = np.column_stack([values / scale, np.ones(len(values))]), weights / weights.sum()

    def loss(theta: Array) -> tuple[float, Array]:
        logits = design @ theta
        return weights @ (np.logaddexp(0, logits) - targets * logits), (weights * (expit(logits) - targets)) @ design

    start = [0.0, np.log((plus + 1) / (minus + 1))]
    return np.asarray(minimize(loss, start, jac=True, method="BFGS", options={"gtol": 1e-8}).x / [scale, 1])
