"""Finding groups of adjacent rows with correlated targets, such as households, when no column names the groups.

Shuffled folds would reward a model for remembering the rest of a validation row's group, which it will not have in
service.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from pipeline.columns.kinds import kind_for
from svm_core.stored.columns import Column
from svm_core.stored.inputs import Input
from svm_core.stored.matrices import Array

ROWS = 8192  # that are looked at. A correlation over so many is good to about 0.01
LEAST_GROUPS = 50  # ten for each of five folds
GROUPS_IN_A_BLOCK = 20  # so that a block's ends split one group in twenty
# These were set by hand, on the public panel data in the quality suite.
CLOSE = 0.05  # of the rows, that may lie between two values of a number
LEAST_AGREEMENT = 0.4  # Cohen's kappa of adjacent rows in a column that groups share. In pairs it is a half
MEAN_SIZES = (1.5, 50)
LEAST_CORRELATION = 0.1  # of the target within a group, beyond that between two adjacent groups


def block_rows(inputs: Sequence[Input], columns: Mapping[str, Column], targets: Array) -> int:
    """Returns how many adjacent rows a fold should keep together, or zero if they form no such groups.

    The arguments are consecutive rows. A table that is sorted by its target, or runs in time or space, has none: there
    the targets are alike across the end of a group too.
    """
    if len(targets) < 2 * LEAST_GROUPS:
        return 0
    shared = list(_shared_columns(inputs, columns))
    if not shared:
        return 0
    related = np.mean([is_close for is_close, _ in shared], axis=0) > 0.5
    groups = 1 + np.sum(~related)
    size = len(targets) / groups
    if groups < LEAST_GROUPS or not MEAN_SIZES[0] <= size <= MEAN_SIZES[1]:
        return 0
    if any(names > groups / 2 for _, names in shared):  # the model can tell known ids from new ones: see `data.id`
        return 0
    within, across = _correlation(targets, related), _correlation(targets, ~related)
    chance = 3 / np.sqrt(min(groups, related.sum()))
    if within - across < max(LEAST_CORRELATION, chance) or across > max(LEAST_CORRELATION, chance):
        return 0
    return int(size * min(GROUPS_IN_A_BLOCK, groups / LEAST_GROUPS))


def _shared_columns(inputs: Sequence[Input], columns: Mapping[str, Column]) -> Iterator[tuple[Array, int]]:
    """For each column in which adjacent rows agree, yields which pairs do, and its size if it may be an id."""
    for spec in inputs:
        kind, column = kind_for(spec), columns[spec.name]
        if not (kind.is_scalar or kind.is_categorical):
            continue
        values = column.codes if kind.is_categorical else column[:, 0]
        places = values if kind.is_categorical else pd.Series(values).rank(pct=True, na_option="bottom").to_numpy()
        is_close = np.abs(np.diff(places)) < CLOSE
        by_chance = np.mean(np.abs(np.diff(np.random.default_rng(0).permutation(places))) < CLOSE)
        if by_chance < 0.9 and LEAST_AGREEMENT * (1 - by_chance) <= is_close.mean() - by_chance:
            is_rising = np.mean(np.diff(values) >= 0) > 0.99
            yield is_close, len(np.unique(values)) if kind.is_categorical or is_rising else 0


def _correlation(targets: Array, pairs: Array) -> float:
    """Of the ranks of the targets (rows, targets), between the two rows of these adjacent pairs."""
    ranks = pd.DataFrame(targets).rank().to_numpy()
    ranks = ranks - ranks.mean(axis=0)
    return float(np.mean((ranks[:-1] * ranks[1:])[pairs]) / (np.mean(ranks**2) or 1.0))
