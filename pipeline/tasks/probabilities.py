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

MOST_LEADS = 200_000  # of one fold, over all classes, which bounds the time of the curve's fit


def with_curve(classifier: Classifier, parts: list[Leads]) -> Classifier:
    rows = Leads._make(map(np.concatenate, zip(*parts, strict=True)))
    return replace(classifier, curve=fit_curve(rows, classifier.cut if classifier.positive else -classifier.cut))


def on_training_rows(classifier: Classifier, partitions: Partitions, weighting: Weighting) -> Leads:
    """The last resort, where a class is too small for any fold."""
    found = anchors(partitions, weighting, partial(_leads_of_rows, classifier))
    return Leads(found.codes, found.counts * found.weights, found.values)


def out_of_fold_leads(model: ClassModel, folds: Iterable[FittedFold]) -> list[Leads]:
    """Each fold's leads, on the scale of `model`."""
    return [part for fold in folds if len((part := _aligned(fold, model)).codes)]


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
