"""Prediction intervals: quantiles of a regression's out-of-fold residuals, stretched by each row's noise level."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, Self

import numpy as np

from .matrices import Array, Matrix, to_dense

TESTED_COVERAGE = 0.9  # of the interval that the metric `interval_coverage` is about
PREDICTION = -1  # in the place of a feature's number
_PREFIX = "interval_"


class IntervalError(ValueError):
    """The model cannot give the interval that was asked for."""


def require_coverage(coverage: Any) -> None:
    if not isinstance(coverage, Real) or not 0 < float(coverage) < 1:
        raise IntervalError(
            f"an interval's coverage must be a number between 0 and 1, such as 0.9, not {coverage!r:.50}"
        )


@dataclass(frozen=True)
class NoiseLevel:
    """The typical size of a row's residual. Its logarithm is a sum of piecewise-linear terms, each of one value."""

    features: Array  # for each term, the number of the feature that it reads, or PREDICTION
    knots: Array  # (terms, knots), rising. A term with fewer knots repeats its last
    logarithms: Array  # (terms, knots)

    def of(self, X: Matrix, predictions: Array) -> Array:
        total = np.zeros(len(predictions))
        for feature, knots, logarithms in zip(self.features.tolist(), self.knots, self.logarithms, strict=True):
            values = predictions if feature == PREDICTION else to_dense(X[:, feature : feature + 1])[:, 0]
            total += np.interp(values, knots, logarithms)
        return np.exp(total)


@dataclass(frozen=True)
class Intervals:
    """The predictions are cut into bins, since the residuals' skew changes with them. It holds no training row."""

    noise: NoiseLevel
    edges: Array  # rising. A prediction that equals an edge is in the bin under it
    coverages: Array  # rising. Any other coverage gets the next larger one's interval
    offsets: Array  # (coverages, 2, bins): from the prediction to the low and the high end, in noise levels
    limits: Array  # the least and the greatest value that the target can have, or infinities

    def supports(self, coverage: float) -> bool:
        return bool(coverage <= self.coverages[-1])

    def ends(self, X: Matrix, predictions: Array, coverage: float) -> tuple[Array, Array]:
        """Returns the low and the high ends. The prediction lies between them."""
        offsets = self.offsets[self.coverages.searchsorted(coverage)][:, self.edges.searchsorted(predictions)]
        low, high = np.clip(predictions + offsets * self.noise.of(X, predictions), *self.limits)
        return np.minimum(low, predictions), np.maximum(high, predictions)

    def stored(self) -> dict[str, Array]:
        own = {name: array for name, array in vars(self).items() if name != "noise"}
        return {_PREFIX + name: array for name, array in (vars(self.noise) | own).items()}

    @classmethod
    def restored(cls, arrays: Mapping[str, Array]) -> Self | None:
        """Returns None for a model that was stored without intervals."""
        if _PREFIX + "offsets" not in arrays:
            return None
        noise = NoiseLevel(*(arrays[_PREFIX + each.name] for each in fields(NoiseLevel)))
        return cls(noise, *(arrays[_PREFIX + each.name] for each in fields(cls)[1:]))
