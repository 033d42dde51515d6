"""A few rows from across the data, from which its shape and its centre are judged."""

import numpy as np

from svm_core.partitions.interface import Partitions
from svm_core.partitions.partition import Partition
from svm_core.stored.matrices import Matrix, stack

SAMPLE_ROWS = 128


def sample_rows(X: Matrix, count: int = SAMPLE_ROWS) -> Matrix:
    return X[:: max(1, X.shape[0] // count)]


def sample_of(partitions: Partitions, count: int = SAMPLE_ROWS) -> Matrix:
    """About `count` rows, with at least 16 from each partition that is asked."""
    chosen = range(0, len(partitions), -(-len(partitions) // (count // 16)))
    return stack(partitions.map(_sample, each=dict.fromkeys(chosen, count // len(chosen))))


def _sample(partition: Partition, count: int) -> Matrix:
    return partition.features(sample_rows(np.arange(len(partition)), count))
