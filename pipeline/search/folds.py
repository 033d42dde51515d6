"""The folds of a search: forward in time, or else stratified. Duplicates share a fold, and so do the rows of one id."""

from typing import NamedTuple

import numpy as np

from pipeline.columns.targets import Values
from pipeline.errors import DataError
from pipeline.search.sample import Sample
from pipeline.splitting.periods import Occurrences, Periods
from svm_core.stored.matrices import Array


class Fold(NamedTuple):
    """Positions in a sample."""

    train: Array
    validation: Array


def make_folds(sample: Sample, most: int, seed: int) -> list[Fold]:
    """Returns up to `most` folds, each with two classes if there are any. Raises DataError if the rows are too few.

    scikit-learn's StratifiedGroupKFold would take seconds over so many groups.
    """
    if sample.times is not None and np.ptp(sample.times):
        return _in_time(sample, sample.times, most)
    groups = np.arange(len(sample)) if sample.groups is None else np.unique(sample.groups, return_inverse=True)[1]
    sizes = np.bincount(sample.codes)
    if isinstance(sample.target, Values):  # each fold needs two rows for its R²
        if (count := min(most, (groups.max() + 1) // 2)) < 2:
            raise DataError("tuning needs at least four training rows that differ, or four values of data.id")
        return _numbered((np.random.default_rng(seed).permutation(groups.max() + 1) % count)[groups])
    if len(sizes) < 2:
        raise DataError("tuning needs two classes with at least two training rows each")
    ranks = np.argsort(np.argsort(sizes, kind="stable"))
    rarest = np.full(groups.max() + 1, len(sizes))  # each group stands for the rarest class that it has
    np.minimum.at(rarest, groups, ranks[sample.codes])
    if len(rarest) == len(sample):
        if (count := min(most, int(np.sort(sizes)[-2]))) < 2:
            raise DataError("tuning needs two classes with at least two training rows each")
        return _stratified(sample.codes, count, seed)
    holders = [len(np.unique(groups[sample.codes == code])) for code in range(len(sizes))]
    if (count := min(most, sorted(holders)[-2])) < 2:
        raise DataError("tuning needs two classes that each occur in two rows that differ, under two values of data.id")
    dealt = np.empty(len(rarest), int)
    dealt[np.lexsort((np.random.default_rng(seed).random(len(rarest)), rarest))] = np.arange(len(rarest)) % count
    return _numbered(dealt[groups])


def trimmed(fold: Fold, sample: Sample, fit_rows: int) -> Fold | None:
    """Cuts a fold's training side to `fit_rows`, and resamples its validation side by weight. None if one is empty.

    Plain metrics of the resampled rows are then weighted ones. Each of two classes keeps its number of rows, however
    little it weighs.
    """
    weights = np.ones(len(sample)) if sample.weights is None else sample.weights
    train, validation = fold.train[weights[fold.train] > 0], fold.validation
    if not len(train) or not weights[validation].any():
        return None
    sides = sample.codes[validation] if len(sample.target.classes) == 2 else np.zeros(len(validation))
    parts = [validation[sides == side] for side in np.unique(sides)]
    validation = np.concatenate([_resampled(part, weights[part]) for part in parts if weights[part].any()])
    return Fold(train[sample[train].first(fit_rows)], validation)


def _resampled(rows: Array, weights: Array) -> Array:
    """Systematic resampling: each row comes about as often as its weight says."""
    totals = np.cumsum(weights)
    return rows[totals.searchsorted((np.arange(len(rows)) + 0.5) / len(rows) * totals[-1])]


def _numbered(numbers: Array) -> list[Fold]:
    return [Fold(np.flatnonzero(numbers != each), np.flatnonzero(numbers == each)) for each in np.unique(numbers)]


def _stratified(codes: Array, count: int, seed: int) -> list[Fold]:
    """Gives the folds of scikit-learn's shuffled StratifiedKFold, whose import would take a tenth of a small job."""
    numbers, draw, dealt = np.empty(len(codes), int), np.random.RandomState(seed), 0
    for first in np.sort(np.unique(codes, return_index=True)[1]):
        rows = np.flatnonzero(codes == codes[first])
        numbers[rows] = draw.permutation(np.sort((dealt + np.arange(len(rows))) % count))
        dealt += len(rows)
    return _numbered(numbers)


def _in_time(sample: Sample, times: Array, most: int) -> list[Fold]:
    """Each fold validates on one period and trains on the rows before it. Both sides need two labels."""
    rows = np.arange(len(sample))
    periods = Periods.of(Occurrences.of(rows, times, times), most)
    assert periods is not None
    numbers = periods.folds(rows, times)
    folds = [Fold(rows[numbers > each], rows[numbers == each]) for each in range(len(periods.cuts))]
    folds = [fold for fold in folds if all(len(np.unique(sample.truth[side])) > 1 for side in fold)]
    if not folds:
        raise DataError("tuning with data.time needs two labels among the earlier rows, and two among the later ones")
    return folds
