"""What a regression's metrics and pictures need from scored rows, in a form that adds up across blocks."""

from dataclasses import dataclass

import numpy as np

from pipeline.cluster.partitioning import mix
from pipeline.columns.statistics import Moments
from svm_core.stored.matrices import Array

MOST_POINTS = 3000


@dataclass(frozen=True)
class ValueSummary:
    moments: Moments  # of the truth, the prediction, the error and its size
    points: Array  # (rows, 2): truth and prediction, for the rows of lowest hash

    @classmethod
    def of(cls, predicted: Array, truth: Array) -> "ValueSummary":
        errors = truth - predicted
        moments = Moments.of(np.column_stack([truth, predicted, errors, np.abs(errors)]))
        return cls(moments, _some(np.column_stack([truth, predicted])))

    def __add__(self, other: "ValueSummary") -> "ValueSummary":
        return ValueSummary(self.moments + other.moments, _some(np.vstack([self.points, other.points])))

    @property
    def rows(self) -> int:
        return int(self.moments.count[0])

    @property
    def predicts_a_constant(self) -> bool:
        return bool(self.moments.least[1] == self.moments.most[1])

    @property
    def lead_over_the_median(self) -> float:
        """By how many standard errors its absolute error is under that of the best constant, on the kept points."""
        truth, predicted = self.points.T
        gains = np.abs(truth - np.median(truth)) - np.abs(truth - predicted)
        return float(gains.sum() / (np.linalg.norm(gains) or 1.0))

    def metrics(self) -> dict[str, float]:
        """As scikit-learn's, but with no R² where the truth is constant. The baseline predicts these rows' mean."""
        if not self.rows:
            return {"rows": 0}
        (spread, _, error_spread, _), (*_, mean_error, mae) = self.moments.squares / self.rows, self.moments.mean
        squared = error_spread + mean_error**2
        found = {"rmse": np.sqrt(squared), "mae": mae, "bias": -mean_error, "baseline_rmse": np.sqrt(spread)}
        found |= {"r2": 1 - squared / spread} if self.moments.least[0] < self.moments.most[0] else {}
        return {"rows": self.rows} | {name: float(value) for name, value in found.items()}


def _some(points: Array) -> Array:
    if len(points) <= MOST_POINTS:
        return points
    bits = points.view(np.uint64)
    return points[np.argpartition(mix(mix(bits[:, 0]) + bits[:, 1]), MOST_POINTS)[:MOST_POINTS]]
