"""Putting a fold's scores on the final model's scale.

A fold's intercept and scale can be far from the final model's: under strong regularisation, the intercept jumps to
whichever class is larger. So its scores are shifted and stretched until, on *anchor* rows that both models have
trained on, they have the mean and the standard deviation of the final model's.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from svm_core.partitions.interface import Partitions
from svm_core.partitions.partition import Partition, Weighting
from svm_core.stored.matrices import Array, Matrix

ANCHOR_ROWS = 1000  # a mean is then good to 3% of a deviation


class Anchors(NamedTuple):
    values: Array
    codes: Array
    counts: Array  # the rows that each stands for
    weights: Array  # each row's own


class Alignment(NamedTuple):
    """Has one number for each output, or one for all."""

    centre: Array | float = 0.0
    stretch: Array | float = 1.0
    new_centre: Array | float = 0.0

    @classmethod
    def between(cls, own: Array, wanted: Array) -> "Alignment":
        """From both models' values on the same anchor rows."""
        if not len(own):
            return cls()
        varies = (np.ptp(own, axis=0) > 0) & (np.ptp(wanted, axis=0) > 0)
        stretch = np.divide(wanted.std(axis=0), own.std(axis=0), out=np.ones(own.shape[1:]), where=varies)
        return cls(own.mean(axis=0), stretch, wanted.mean(axis=0))

    def __call__(self, values: Array) -> Array:
        return np.asarray(self.new_centre + self.stretch * (values - self.centre))


def anchors(partitions: Partitions, weighting: Weighting, measure: Callable[[Matrix], Array]) -> Anchors:
    """Measures a sample of the rows that a fit with this weighting trains on."""
    parts = partitions.map(_measure_anchors, weighting, measure, len(partitions))
    measured = [part for part in parts if len(part.codes)] or parts
    return Anchors._make(map(np.concatenate, zip(*measured, strict=True)))


def anchor_rows(codes: Array, classes: int, partitions: int = 1) -> tuple[Array, Array]:
    """Returns evenly spaced positions, and the rows that each stands for. Of two classes, each gives half of them."""
    strata = [codes == 0, codes == 1] if classes == 2 else [np.ones(len(codes), bool)]
    most, counts = -(-ANCHOR_ROWS // (len(strata) * partitions)), np.zeros(len(codes), np.int64)
    for members in map(np.flatnonzero, strata):
        step = max(1, -(-len(members) // most))
        counts[members[::step]] = step
    return np.flatnonzero(counts), counts[counts > 0]


def folds_are_in_time(partitions: Partitions) -> bool:
    return bool(partitions.total(_has_periods))


def own_weights(partition: Partition, weighting: Weighting) -> Array:
    """The rows' weights without those of their classes, whether or not they are held out."""
    return replace(weighting, classes=1.0 * (weighting.classes > 0), held_out=None).of(partition)


def _has_periods(partition: Partition) -> int:
    return int(partition.periods is not None)


def _measure_anchors(
    partition: Partition, weighting: Weighting, measure: Callable[[Matrix], Array], partitions: int
) -> Anchors:
    trained = np.flatnonzero(weighting.of(partition) > 0)
    places, counts = anchor_rows(partition.codes[trained], len(weighting.classes), partitions)
    rows = trained[places]
    values = measure(partition.features(rows)) if len(rows) else np.zeros(0)
    return Anchors(values, partition.codes[rows], counts, own_weights(partition, weighting)[rows])
