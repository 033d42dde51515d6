"""A regression's intervals, from the folds of its recipe.

A fold is fitted on fewer rows than the model, so its errors are larger. A second fit on a quarter of its rows shows how
the errors fall with the rows. That learning curve is extrapolated to all of them, and the intervals narrow to match.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pipeline.tasks.conformal import HeldOut, conformal_intervals
from pipeline.tasks.out_of_fold import FittedFold, FoldRows, OutOfFold
from svm_core.stored.columns import at_rows
from svm_core.stored.intervals import PREDICTION, Intervals
from svm_core.stored.matrices import Array, to_dense
from svm_core.stored.preprocessor import Preprocessor
from svm_core.stored.regression_model import RegressionModel

ENOUGH_ROWS = 3000  # a coverage of 0.9 then has a standard error of half a point
ENOUGH_LATEST_ROWS = 600  # in time, where older residuals say less about tomorrow's. They fill three bins
FEWER = 0.25  # of a fold's rows, for the learning curve
# A learning curve loses this share of its slope as it nears the noise, where its errors hardly fall. A steep one is far
# from there, and loses almost none. Set by hand with `make bench SUITE=intervals`.
FLATTENING = 0.4
MOST_FEATURES = 256  # that the noise level may follow, which bounds its memory and time
BLOCK_ROWS = 1024  # that are prepared at once, since a row may be wide
WORSE = 1.05  # times the folds' error. On their own rows, models that are not compacted stay under it


def intervals_for(model: RegressionModel, folds: OutOfFold) -> Intervals | None:
    """Returns None if the folds have too few rows. Each row counts once, whatever its weight, as in the metrics."""
    if not (taken := list(_enough(folds()))):
        return None
    features = _narrow_features(model.preprocessor)
    parts = [part for fold in taken for part in _features_and_predictions(model, fold.validation, features)]
    X, own = map(np.concatenate, zip(*parts, strict=True))
    truth = np.concatenate([fold.validation.truth for fold in taken])
    rows = HeldOut(X, truth, np.concatenate([fold.scores.score for fold in taken]))
    non_negative = all(side.truth.min() >= 0 for fold in taken for side in (fold.train, fold.validation))

    error, own_error = _typical_error(truth, rows.predictions), _typical_error(truth, own)
    if own_error > WORSE * error:  # a compacted model, which has too few vectors to remember its rows
        found = conformal_intervals(rows._replace(predictions=own), non_negative)
    else:  # no model does better on new rows than on its own
        found = conformal_intervals(rows, non_negative, min(1, max(_shrinkage(taken, rows), own_error / error)))
    if found is None:
        return None
    read = np.append(features, PREDICTION)[found.noise.features]  # PREDICTION is -1
    return replace(found, noise=replace(found.noise, features=read))


def _enough(folds: Iterator[FittedFold]) -> Iterator[FittedFold]:
    rows = 0
    for fold in folds:
        yield fold
        rows += len(fold.validation.truth)
        if rows >= (ENOUGH_ROWS if fold.validation.times is None else ENOUGH_LATEST_ROWS):
            return


def _shrinkage(folds: list[FittedFold], rows: HeldOut) -> float:
    """The factor by which the errors should fall, from the folds' rows to all the training rows, by a power law."""
    weaker = np.concatenate([(fold.scores_on_fewer(FEWER) or fold.scores).score for fold in folds])
    steps = np.mean([np.log(fold.share) for fold in folds]) / np.log(FEWER)
    ratio = min(1, _typical_error(rows.truth, rows.predictions) / _typical_error(rows.truth, weaker))
    return float(ratio ** (steps * (1 - FLATTENING * ratio**2)))


def _typical_error(truth: Array, predictions: Array) -> float:
    """It is above zero. Roots keep a heavy tail from deciding it."""
    return float(np.mean(np.sqrt(np.abs(truth - predictions))) ** 2) or 1e-300


def _narrow_features(preprocessor: Preprocessor) -> Array:
    """Returns the numbers of the features of the narrowest columns. A text's thousands say little one by one."""
    spans = sorted(preprocessor.spans, key=lambda span: span.stop - span.start)
    features = [at for span in spans if span.stop - span.start <= MOST_FEATURES for at in range(span.start, span.stop)]
    return np.array(features[:MOST_FEATURES], int)


def _features_and_predictions(model: RegressionModel, rows: FoldRows, features: Array) -> Iterator[tuple[Array, Array]]:
    for top in range(0, len(rows.truth), BLOCK_ROWS):
        X = model.preprocessor.transform(at_rows(rows.columns, slice(top, top + BLOCK_ROWS)))
        yield to_dense(X[:, features]), model.score(X).score
