"""What a regression's metrics and pictures need from scored rows, in a form that adds up across blocks."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pipeline.cluster.partitioning import mix
from pipeline.columns.statistics import Moments
from svm_core.stored.matrices import Array

MOST_POINTS = 3000


@dataclass(frozen=True)
class ValueSummary:
    moments: Moments  # of the truth, the prediction, the error and its size
    points: Array  # (rows, 2): truth and prediction, for the rows of lowest hash
    lots: Array  # those hashes
    covered: int | None = None  # the rows whose truth is within their interval, if they have one

    @classmethod
    def of(cls, predicted: Array, truth: Array, low: Array | None = None, high: Array | None = None) -> "ValueSummary":
        errors = truth - predicted
        moments = Moments.of(np.column_stack([truth, predicted, errors, np.abs(errors)]))
        points = np.column_stack([truth, predicted]).astype(np.float64, copy=False)
        covered = None if low is None or high is None else int(np.sum((low <= truth) & (truth <= high)))
        return cls(moments, *_lowest(points, _lots(points)), covered)

    def __add__(self, other: "ValueSummary") -> "ValueSummary":
        points, lots = np.vstack([self.points, other.points]), np.append(self.lots, other.lots)
        covered = None if self.covered is None or other.covered is None else self.covered + other.covered
        return ValueSummary(self.moments + other.moments, *_lowest(points, lots), covered)

    @property
    def rows(self) -> int:
        return int(self.moments.count[0])

    @property
    def predicts_a_constant(self) -> bool:
        return bool(self.moments.least[1] == self.moments.most[1])

    @property
    def lead_over_the_median(self) -> float:
        """By how many standard errors its absolute error is under that of the best constant, on the kept points."""
        gains = self._gains_over_the_median()
        return float(gains.sum() / (np.linalg.norm(gains) or 1.0))

    def _gains_over_the_median(self) -> Array:
        truth, predicted = self.points.T
        return np.asarray(np.abs(truth - np.median(truth)) - np.abs(truth - predicted))

    def metrics(self) -> dict[str, float]:
        """As scikit-learn's, but with no R² where the truth is constant.

        The baselines predict these rows' mean and their median. The latter is an estimate beyond `MOST_POINTS` rows.
        """
        if not self.rows:
            return {"rows": 0}
        (spread, _, error_spread, _), (*_, mean_error, mae) = self.moments.squares / self.rows, self.moments.mean
        squared = error_spread + mean_error**2
        found = {"rmse": np.sqrt(squared), "mae": mae, "bias": -mean_error, "baseline_rmse": np.sqrt(spread)}
        found["baseline_mae"] = max(mae + self._gains_over_the_median().mean(), 0)
        found |= {"r2": 1 - squared / spread} if self.moments.least[0] < self.moments.most[0] else {}
        found |= {} if self.covered is None else {"interval_coverage": self.covered / self.rows}
        return {"rows": self.rows} | {name: float(value) for name, value in found.items()}


def _lots(points: Array) -> Array:
    """Equal points get different hashes. The zeros of a count would otherwise be kept, or left out, all together."""
    bits = points.view(np.uint64)
    lots = mix(mix(bits[:, 0]) + bits[:, 1])
    repeats = np.flatnonzero(pd.Index(lots).duplicated())
    lots[repeats] = mix(lots.sum() + repeats.astype(np.uint64))
    return lots


def _lowest(points: Array, lots: Array) -> tuple[Array, Array]:
    kept = np.argpartition(lots, MOST_POINTS)[:MOST_POINTS] if len(lots) > MOST_POINTS else slice(None)
    return points[kept], lots[kept]
