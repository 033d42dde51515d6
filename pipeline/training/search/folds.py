"""The folds of a search: in time, or else stratified. Copies stay together, and so do the rows of one id."""

from typing import Any

import numpy as np
from sklearn.model_selection import PredefinedSplit, StratifiedKFold, check_cv

from pipeline.errors import DataError
from pipeline.prepare.periods import Periods, Sendings
from pipeline.prepare.targets import Values
from pipeline.training.search.sample import Sample
from svm_core.stored.matrices import Array


def splitter_for(sample: Sample, most: int, seed: int) -> Any:
    """Up to `most` folds, each of which has two classes if there are any.

    scikit-learn's StratifiedGroupKFold would take seconds over so many groups, for every batch of candidates.
    """
    if sample.times is not None and np.ptp(sample.times):
        return _in_time(sample, sample.times, most)
    groups = np.arange(len(sample)) if sample.groups is None else np.unique(sample.groups, return_inverse=True)[1]
    sizes = np.bincount(sample.codes)
    if isinstance(sample.target, Values):  # each fold needs two rows for its R²
        if (folds := min(most, (groups.max() + 1) // 2)) < 2:
            raise DataError("tuning needs at least four training rows that differ, or four values of data.id")
        return PredefinedSplit((np.random.default_rng(seed).permutation(groups.max() + 1) % folds)[groups])
    if len(sizes) < 2:
        raise DataError("tuning needs two classes with at least two training rows each")
    ranks = np.argsort(np.argsort(sizes, kind="stable"))
    rarest = np.full(groups.max() + 1, len(sizes))  # each group stands for the rarest class that it has
    np.minimum.at(rarest, groups, ranks[sample.codes])
    if len(rarest) == len(sample):
        if (folds := min(most, int(np.sort(sizes)[-2]))) < 2:
            raise DataError("tuning needs two classes with at least two training rows each")
        return StratifiedKFold(folds, shuffle=True, random_state=seed)
    holders = [len(np.unique(groups[sample.codes == code])) for code in range(len(sizes))]
    if (folds := min(most, sorted(holders)[-2])) < 2:
        raise DataError("tuning needs two classes that each occur in two rows that differ, under two values of data.id")
    dealt = np.empty(len(rarest), int)
    dealt[np.lexsort((np.random.default_rng(seed).random(len(rarest)), rarest))] = np.arange(len(rarest)) % folds
    return PredefinedSplit(dealt[groups])


def _in_time(sample: Sample, times: Array, most: int) -> Any:
    """Each fold tests on one period and trains on the rows before it. One with a single label on a side is dropped."""
    rows = np.arange(len(sample))
    periods = Periods.of(Sendings.of(rows, times, times), most)
    assert periods is not None
    folds = periods.folds(rows, times)
    splits = [(rows[folds > fold], rows[folds == fold]) for fold in range(len(periods.cuts))]
    splits = [sides for sides in splits if all(len(np.unique(sample.truth[side])) > 1 for side in sides)]
    if not splits:
        raise DataError("tuning with data.time needs two labels among the earlier rows, and two among the later ones")
    return check_cv(splits)
