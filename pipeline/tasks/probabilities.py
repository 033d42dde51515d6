"""`model.calibration=curve`: probabilities for a fitted classifier, whose predictions and scores stay as they are."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from pipeline.tasks.out_of_fold import FittedFold
from svm_core.alignment import Alignment, anchor_rows, anchors
from svm_core.curves import Leads, fit_curve
from svm_core.partitions.interface import Partitions
from svm_core.partitions.partition import Weighting
from svm_core.stored.class_model import ClassModel
from svm_core.stored.classifier import Classifier, Scores
from svm_core.stored.columns import at_rows
from svm_core.stored.matrices import Array, Matrix

# To fit the ten or so unknowns of a curve. Each unknown adds about 1 / (2 * rows) to the log loss.
ENOUGH_ROWS, ENOUGH_RARE_ROWS = 2000, 200
MOST_LEADS = 100_000  # rows times classes, which keeps the curve's fit to a fraction of a second


def with_curve(classifier: Classifier, parts: list[Leads]) -> Classifier:
    rows = Leads._make(map(np.concatenate, zip(*parts, strict=True)))
    return replace(classifier, curve=fit_curve(rows, classifier.cut if classifier.positive else -classifier.cut))


def on_training_rows(classifier: Classifier, partitions: Partitions, weighting: Weighting) -> Leads:
    """The last resort, where a class is too small for any fold."""
    found = anchors(partitions, weighting, partial(_leads_of_rows, classifier))
    rows = slice(None, None, 1 + 10 * found.values.size // MOST_LEADS)  # this fit is seldom kept, so it must be quick
    return Leads(found.codes[rows], (found.counts * found.weights)[rows], found.values[rows])


def out_of_fold_leads(model: ClassModel, folds: Iterable[FittedFold]) -> list[Leads]:
    """Returns each fold's leads, on the scale of `model`. No fold is fitted once there are enough."""
    parts, counts = [], np.zeros(len(model.classes), int)
    for fold in folds:
        if len((part := _aligned(fold, model)).codes):
            parts.append(part)
            counts += np.bincount(part.codes, minlength=len(counts))
        has_rare_rows = len(counts) > 2 or counts.min() >= ENOUGH_RARE_ROWS
        if has_rare_rows and counts.sum() >= min(ENOUGH_ROWS, MOST_LEADS / len(counts) / 2):
            break
    return parts


def _aligned(fold: FittedFold, final: ClassModel) -> Leads:
    train, validation, classes = fold.train, fold.validation, len(final.classes)
    sampled = train._replace(columns=at_rows(train.columns, anchor_rows(train.truth, classes)[0]))
    own, wanted = (_leads(sampled.scored_by(each)) for each in (fold.model, final))
    rows = np.flatnonzero(np.isin(validation.truth, train.truth))  # a fit that lacks a class says nothing of it
    rows = rows[:: 1 + len(rows) * classes // MOST_LEADS]
    if classes > 2:  # a lead of zero is a tie in both models, so these are only stretched
        own, wanted = (np.append(each, -each) for each in (own, wanted))
    leads = Alignment.between(own, wanted)(_leads(fold.scores)[rows])
    return Leads(validation.truth[rows], validation.weights[rows], leads)


def _leads(scores: Scores) -> Array:
    return scores.leads[:, 1:] if scores.leads.shape[1] == 2 else scores.leads


def _leads_of_rows(classifier: Classifier, X: Matrix) -> Array:
    return _leads(classifier.score(X))
