"""The folds of a search: stratified, and with the rows of one id together."""

from typing import Any

import numpy as np
from sklearn.model_selection import PredefinedSplit, StratifiedKFold

from pipeline.errors import DataError
from pipeline.prepare.targets import Values
from pipeline.tune.sample import Sample


def splitter_for(sample: Sample, most: int, seed: int) -> Any:
    """Up to `most` folds, each of which has two classes if there are any.

    scikit-learn's StratifiedGroupKFold would take seconds over so many groups, for every batch of candidates.
    """
    groups = np.arange(len(sample)) if sample.groups is None else np.unique(sample.groups, return_inverse=True)[1]
    sizes = np.bincount(sample.codes)
    if isinstance(sample.target, Values):  # each fold needs two rows for its R²
        if (folds := min(most, (groups.max() + 1) // 2)) < 2:
            raise DataError("tuning needs at least four training rows, or four values of data.id")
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
        raise DataError("tuning needs two classes that each occur under at least two values of data.id")
    dealt = np.empty(len(rarest), int)
    dealt[np.lexsort((np.random.default_rng(seed).random(len(rarest)), rarest))] = np.arange(len(rarest)) % folds
    return PredefinedSplit(dealt[groups])
