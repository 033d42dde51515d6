"""The one pass over the rows that comes before a binned fit."""

from typing import NamedTuple

import numpy as np

from svm_core.binned.rows import Rows, rows_of
from svm_core.errors import CannotBinError
from svm_core.jit import compiled
from svm_core.partitions.interface import Partitions
from svm_core.partitions.partition import Partition, Weighting
from svm_core.stored.matrices import Array, is_sparse

SAMPLE_ROWS = 4096
LARGEST = np.finfo(np.float32).max
MOST_SPARSE_FEATURES = 1024  # sparse rows are made dense, a partition at a time


class Survey(NamedTuple):
    """Of the rows that have a weight in this fit."""

    counts: Array  # in each partition
    low: Array  # each feature's least value
    high: Array
    has_between: Array  # whether a feature has any value but those two
    class_totals: Array  # of the weights
    target_total: float  # weighted
    sample: Rows
    sample_places: Array  # among all the rows

    @property
    def starts(self) -> Array:
        """Where each partition's rows begin among all of them, and then their number."""
        return np.append(0, np.cumsum(self.counts))


def survey(partitions: Partitions, weighting: Weighting) -> Survey:
    parts = partitions.map(_survey, weighting, -(-SAMPLE_ROWS // len(partitions)))
    counts = np.concatenate([part.counts for part in parts])
    low, high = np.min([part.low for part in parts], axis=0), np.max([part.high for part in parts], axis=0)
    between = [part.has_between | ((low < end) & (end < high)) for part in parts for end in (part.low, part.high)]
    places = [start + part.sample_places for start, part in zip(np.cumsum(counts) - counts, parts, strict=True)]
    totals = np.sum([part.class_totals for part in parts], axis=0), sum(part.target_total for part in parts)
    sample = Rows.join([part.sample for part in parts])
    return Survey(counts, low, high, np.any(between, axis=0), *totals, sample, np.concatenate(places))


def _survey(partition: Partition, weighting: Weighting, wanted: int) -> Survey:
    if is_sparse(partition.X) and partition.width > MOST_SPARSE_FEATURES:
        raise CannotBinError(
            f"the binned kernel takes sparse rows of up to {MOST_SPARSE_FEATURES:,} features, and these have "
            f"{partition.width:,}. Use the linear kernel, or the exact one"
        )
    largest = np.full(partition.width, LARGEST)
    X, targets, weights = rows = rows_of(weighting, -largest, largest, partition)
    low, high, between = largest.copy(), -largest, np.zeros(partition.width, bool)
    _find_ranges(X, low, high, between)
    places = np.sort(np.random.default_rng(partition.index).choice(len(X), min(wanted, len(X)), replace=False))
    totals = weighting.class_totals(partition), float(np.sum(weights * targets))
    return Survey(np.array([len(X)]), low, high, between, *totals, rows.take(places), places)


@compiled
def _find_ranges(X: Array, low: Array, high: Array, between: Array) -> None:
    for row in range(X.shape[0]):
        for feature in range(X.shape[1]):
            low[feature], high[feature] = min(low[feature], X[row, feature]), max(high[feature], X[row, feature])
    for row in range(X.shape[0]):
        for feature in range(X.shape[1]):
            between[feature] |= (low[feature] < X[row, feature]) & (X[row, feature] < high[feature])
