"""Models that each leave out some of the rows, for whatever must be learnt from rows that a fit has not seen."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from svm_core.monitor import Event, Monitor, Scoped
from svm_core.partitions.interface import Partitions
from svm_core.partitions.partition import FOLDS, Partition, Weighting
from svm_core.stored.classifier import Classifier
from svm_core.stored.matrices import Array

# A sigmoid or a threshold needs no more rows of a class than this, so large data stops after its first fold.
ENOUGH_ROWS = 2000
SAMPLED_GROUPS = 1024


class Fold(NamedTuple):
    classifier: Classifier
    weighting: Weighting  # of its fit; `unseen` tells which rows that left out


def cross_fit(
    partitions: Partitions, fit: Callable[[Weighting, Monitor], Classifier], weighting: Weighting, monitor: Monitor
) -> Iterator[Fold]:
    grouped, counts = groups_repeat(partitions), np.zeros(len(weighting.classes), int)
    for number in range(FOLDS):
        held_out = replace(weighting, held_out=number, grouped=grouped)
        unseen = partitions.total(_unseen_counts, held_out)
        if unseen.any():
            yield Fold(fit(held_out, Scoped(monitor, f"fold{number}")), held_out)
        monitor.report(Event("fold", number + 1, total=FOLDS))
        counts += unseen
        if counts.min() >= ENOUGH_ROWS:
            return


def _unseen_counts(partition: Partition, weighting: Weighting) -> Array:
    counted = weighting.unseen(partition) & (replace(weighting, held_out=None).of(partition) > 0)
    return np.bincount(partition.codes[counted], minlength=len(weighting.classes))


def groups_repeat(partitions: Partitions) -> bool:
    """Groups are hashes, so the lowest are a fair sample in which each has all its rows."""
    lowest = np.sort(np.concatenate(partitions.map(_lowest_groups)))[:SAMPLED_GROUPS]
    return len(np.unique(lowest)) < len(lowest)


def _lowest_groups(partition: Partition) -> Array:
    groups = partition.groups
    return np.zeros(0, np.uint64) if groups is None else np.sort(groups)[:SAMPLED_GROUPS]
