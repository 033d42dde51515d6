"""Days that a model must not learn from, told from its predictions for each day of a window.

A day is broken if its labels are odd and the model did not foresee that, or if they no longer follow the columns.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.evaluate.odd_days import BEYOND_CHANCE, LEAST_DAYS
from svm_core.stored.matrices import Array

FORESEEN = 0.5  # of an odd day's change, that the predictions must follow
LOST = 1 / 3  # a day whose correlation is under this share of a sound day's has lost it. Set by hand
FAR_OFF = 4  # times a usual test day's median error. Set by hand: a wrong unit gives ten or more


class Predictions(NamedTuple):
    """One entry for each row."""

    days: Array
    truth: Array
    predicted: Array
    of_classes: bool  # both hold codes, and else values
    scores: Array | None = None  # of two classes: they rise with the code of the likelier one


class BrokenDays(NamedTuple):
    """By their numbers."""

    odd: list[int]
    unrelated: list[int]  # the labels do not follow the columns
    foreseen: list[int]  # not broken: their labels stand out, and so do the predictions

    @property
    def all(self) -> list[int]:
        return sorted({*self.odd, *self.unrelated})


def broken_days(rows: Predictions, odd_days: Collection[int], first_test_day: int) -> BrokenDays:
    """`odd_days` are those whose labels stand out. The model has not trained on the days from `first_test_day` on."""
    days, places = np.unique(rows.days, return_inverse=True)
    tested = days >= first_test_day
    if len(days) < LEAST_DAYS or not tested.any():
        return BrokenDays([], [], [])
    stands_out, foreseen = np.isin(days, list(odd_days)), _foreseen(rows, places)
    odd = stands_out & ~foreseen
    unrelated = _unrelated(*_matthews(rows, places), tested) if rows.of_classes else _far_off(rows, places, tested)
    if (scores := rows.scores if rows.of_classes else rows.predicted) is not None:
        unrelated |= _unrelated(*_rank_correlation(rows.truth, scores, places), tested)
    unrelated &= ~odd
    broken = (odd | unrelated) & ~_lasting(odd | unrelated, tested)
    return BrokenDays(*(days[each].tolist() for each in (odd & broken, unrelated & broken, stands_out & foreseen)))


def _lasting(suspect: Array, tested: Array) -> Array:
    """Marks the suspect days that are the world as it now is, and no accident."""
    training, lasting = suspect[~tested], np.zeros(len(suspect), bool)
    if 2 * training.sum() > len(training):
        lasting[~tested] = True
    if training[-1:].any() and 2 * suspect[tested].sum() > tested.sum():  # it has outlasted the test window
        lasting[np.max(np.flatnonzero(~training), initial=-1) + 1 :] = True
    return lasting


def _foreseen(rows: Predictions, places: Array) -> Array:
    """Tells for each day whether its predictions moved with its labels, as on a holiday that a column marks."""
    truth, predicted = (means - np.median(means, axis=0) for means in _daily_means(rows, places))
    return np.asarray(np.sum(truth * predicted, axis=1) > FORESEEN * np.sum(truth**2, axis=1))


def _daily_means(rows: Predictions, places: Array) -> list[Array]:
    """Returns the means of the truth and of the predictions: (days, classes), or (days, 1) for values."""
    sizes, sides = np.bincount(places)[:, None], (rows.truth, rows.predicted)
    if not rows.of_classes:
        return [np.bincount(places, each)[:, None] / sizes for each in sides]
    classes, codes = np.unique(sides, return_inverse=True)
    cells = places * len(classes) + codes.reshape(2, -1)
    return [np.bincount(each, minlength=len(sizes) * len(classes)).reshape(len(sizes), -1) / sizes for each in cells]


def _unrelated(correlation: Array, worth: Array, tested: Array) -> Array:
    """Compares each day's correlation of labels and predictions with a sound test day's, by Fisher's z."""
    z, telling = np.arctanh(np.clip(correlation, -0.95, 0.95)), worth > 3
    if not (telling & tested).any():
        return np.zeros(len(tested), bool)
    chance = 1 / np.sqrt(np.maximum(worth - 3, 1))
    # The upper quartile holds while a quarter of the test days are sound, and the best one's lower bound while any is.
    sound = max(np.quantile(z[telling & tested], 0.75), np.max((z - 3 * chance)[telling & tested]))
    error = np.maximum(chance, _spread(z[telling]))
    return np.asarray(telling & (correlation < LOST * np.tanh(sound)) & (sound - z > BEYOND_CHANCE * error))


def _far_off(rows: Predictions, places: Array, tested: Array) -> Array:
    """Finds values in another unit, which keep their order, and their mean too if that is near zero."""
    errors = pd.Series(np.abs(rows.truth - rows.predicted)).groupby(places).median().to_numpy()
    if not errors.all():
        return np.zeros(len(tested), bool)
    excess = np.log(errors / np.quantile(errors[tested], 0.25))
    chance = 1.2 / np.sqrt(np.bincount(places))  # of the logarithm of a half-normal sample's median
    return np.asarray(excess > np.maximum(np.log(FAR_OFF), BEYOND_CHANCE * np.maximum(chance, _spread(excess))))


def _spread(values: Array) -> float:
    """A standard deviation that a few broken days do not move."""
    return float(1.48 * np.median(np.abs(values - np.median(values))))


def _matthews(rows: Predictions, places: Array) -> tuple[Array, Array]:
    """Returns each day's Matthews correlation, and what its rows are worth: about twice those of a rare class."""
    truth, predicted = _daily_means(rows, places)
    sizes = np.bincount(places)
    covariance = np.bincount(places, rows.truth == rows.predicted) / sizes - np.sum(truth * predicted, axis=1)
    of_truth, of_predicted = (1 - np.sum(shares**2, axis=1) for shares in (truth, predicted))
    return _ratio(covariance, of_truth * of_predicted), sizes * of_truth


def _rank_correlation(truth: Array, scores: Array, places: Array) -> tuple[Array, Array]:
    """Returns each day's slope of the scores' ranks on the labels', and what its rows are worth.

    That is Spearman's correlation without ties, and twice the ROC AUC less one for two classes, however rare one is.
    """
    sizes = np.bincount(places)
    ranks = pd.DataFrame({"truth": truth, "scores": scores}).groupby(places).rank().to_numpy()
    ours, theirs = (ranks - (sizes[places, None] + 1) / 2).T
    variance = np.bincount(places, ours**2)
    return _ratio(np.bincount(places, ours * theirs), variance**2), 12 * variance / sizes**2


def _ratio(covariance: Array, variances: Array) -> Array:
    """A constant correlates with nothing."""
    return np.asarray(np.divide(covariance, np.sqrt(variances), out=np.zeros(len(variances)), where=variances > 1e-12))
