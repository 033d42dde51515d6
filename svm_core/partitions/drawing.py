"""A seeded sample of the rows, brought to one place for a trial fit."""

import numpy as np

from svm_core.partitions.interface import Partitions
from svm_core.partitions.partition import Partition, Weighting
from svm_core.stored.matrices import Array, Matrix, stack


def counted_rows(partitions: Partitions, weighting: Weighting) -> Array:
    """Each class's rows of any weight."""
    return partitions.total(_counts, weighting)


def draw_rows(partitions: Partitions, weighting: Weighting, chances: Array) -> Partition:
    """Each row with its class's chance. They are scaled, and their weights include their classes'."""
    parts = partitions.map(_drawn, weighting, chances)
    return Partition(0, {name: stack([part[name] for part in parts]) for name in parts[0]})


def _counts(partition: Partition, weighting: Weighting) -> Array:
    return np.bincount(partition.codes[weighting.of(partition) > 0], minlength=len(weighting.classes))


def _drawn(partition: Partition, weighting: Weighting, chances: Array) -> dict[str, Matrix]:
    weights, lots = weighting.of(partition), np.random.default_rng([weighting.seed, 0, partition.index])
    at = np.flatnonzero((weights > 0) & (lots.random(len(partition)) < chances[partition.codes]))
    X = partition.features(at).astype(np.float64, copy=False)
    rows = {"X": X, "codes": partition.codes[at], "row_ids": partition.row_ids[at], "weights": weights[at]}
    return rows if partition.targets is None else rows | {"targets": partition.targets[at]}
