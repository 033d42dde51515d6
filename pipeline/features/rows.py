"""Rows with their target, in the form that features are learnt from."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from svm_core.stored.columns import Column
from svm_core.stored.matrices import Array


@dataclass(frozen=True)
class LabelledRows:
    columns: Mapping[str, Column]
    targets: Array  # (rows, targets): a regression's standardised value, or 0/1 columns for the classes
    weights: Array | None
    groups: Array  # equal for rows that must share a fold: those of one id, and duplicates
    times: Array | None = None

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def relative_weights(self) -> Array:
        """The weights, scaled to a mean of one."""
        return np.ones(len(self)) if self.weights is None else self.weights / (self.weights.mean() or 1.0)

    def halves_in_time(self) -> Array | None:
        """Returns 0 for each earlier row and 1 for each later one, or None if the rows have no order in time."""
        times = self.times
        if times is None or not np.ptp(times):
            return None
        middle = np.sort(times)[len(times) // 2]
        return np.where(times < middle if middle > times.min() else times == middle, 0, 1)
