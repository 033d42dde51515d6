"""How far a metric may be off by chance: the jackknife, leaving out a twentieth of the rows at a time."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from pipeline.cluster.partitioning import mix
from pipeline.evaluate.row_scores import RowScores
from svm_core.stored.matrices import Array

PARTS = 20
Measure = Callable[[RowScores], dict[str, float]]


@dataclass(frozen=True)
class Estimate:
    value: float
    without_each: Array  # the value without each part of the rows

    def __sub__(self, other: "Estimate") -> "Estimate":
        """Paired, for estimates from the same parts of the same rows."""
        return Estimate(self.value - other.value, self.without_each - other.without_each)

    @property
    def error(self) -> float:
        """The standard error; infinite where the rows are too few to tell."""
        known = self.without_each[np.isfinite(self.without_each)]
        return float(np.sqrt((len(known) - 1) * known.var())) if len(known) > 1 else np.inf

    @property
    def margin(self) -> float:
        """Half the width of the 95% interval."""
        return float(stdtrit(max(len(self.without_each) - 1, 1), 0.975) * self.error)


def parts_of(rows: RowScores) -> Array:
    """Each row's part. The rows of one group share a part, unless there are fewer groups than parts."""
    enough = len(np.unique(rows.groups)) >= PARTS
    return np.asarray(np.unique(mix(rows.groups if enough else rows.lots, 7), return_inverse=True)[1] % PARTS)


def estimates(rows: RowScores, parts: Array, measure: Measure) -> dict[str, Estimate]:
    order = np.argsort(rows.scores.score)  # once, and not in each measurement
    rows, parts = rows.take(order), parts[order]
    without = [measure(rows.take(parts != part)) for part in np.unique(parts)]
    return {
        name: Estimate(value, np.array([each.get(name, np.nan) for each in without]))
        for name, value in measure(rows).items()
    }
