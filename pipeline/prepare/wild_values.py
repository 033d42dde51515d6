"""Columns in which a few wild values, such as typos or -9999 for null, would erase the rest under standard scaling."""

from typing import NamedTuple

import numpy as np

from svm_core.stored.matrices import Array
from svm_core.stored.transforms import PiecewiseLinear

TAIL = 0.05  # of the rows, on each side, may be wild
ERASING = 5.0  # times the spread that the column has without them
LEAST_ROWS = 20


class Bulk(NamedTuple):
    """A column, were its values clipped to `limits`."""

    limits: Array
    mean: float
    spread: float

    @property
    def clip(self) -> PiecewiseLinear:
        return PiecewiseLinear(0, self.limits, self.limits, self.mean)


def erased_bulk(sample: Array, spread: float) -> Bulk | None:
    """None unless the `spread` of all the column's rows is far wider than the bulk of this sample of them."""
    values = sample[~np.isnan(sample)].astype(np.float64)
    if len(values) < LEAST_ROWS:
        return None
    low, high = np.quantile(values, [TAIL, 1 - TAIL])
    if low == high and len(others := values[values != low]) >= LEAST_ROWS:  # the bulk is then what differs from that
        ends = np.quantile(others, [TAIL, 1 - TAIL])
        low, high = min(low, ends[0]), max(high, ends[1])
    if high - low <= 1e-6 * abs(high):
        return None
    limits = np.array([2 * low - high, 2 * high - low])
    clipped = np.clip(values, *limits)
    return Bulk(limits, float(clipped.mean()), float(clipped.std())) if spread > ERASING * clipped.std() > 0 else None
