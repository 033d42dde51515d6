"""From out-of-fold predictions to intervals, by split conformal prediction.

Each residual is divided by its row's noise level. The quantiles are then taken within bins of the predictions, which is
known as Mondrian conformal prediction.
"""

from typing import NamedTuple

import numpy as np

from pipeline.tasks.noise_level import fit_noise_level
from svm_core.stored.intervals import Intervals
from svm_core.stored.matrices import Array

COVERAGES = np.append(np.arange(5, 1000, 5), [996, 997, 998, 999]) / 1000  # those that are stored
# The number of bins, and the rows that each needs. 200 rows support a coverage of 0.99; with 500, a bin's coverage of
# 0.9 has a standard error of 1.3 points. Each third of the predictions has its own bins.
BINS = ((12, 500), (6, 500), (3, 200), (1, 0))
COMMON = 0.01  # of the rows. A least or a greatest value that so many have is a limit of the target
LEAST_COMMON_ROWS = 5
MOST_MISSES = 1.5  # times the share that was asked for, in a bin that makes up for others: 85% in the place of 90%


class HeldOut(NamedTuple):
    """Rows that a fit did not see."""

    X: Array  # some of their features
    truth: Array
    predictions: Array


class _Bin(NamedTuple):
    residuals: Array  # sorted, in noise levels
    at_limits: Array  # the shares of its rows that are at the target's least and at its greatest value

    def misses(self, coverages: Array) -> Array:
        """Returns (2, coverages): the shares of the rows that are to lie under the interval, and over it.

        They are equal as a rule. Where many rows are at a limit, as the zeros of a count are, the interval reaches to
        that limit and misses on the other side. It holds the prediction, which bounds what either side can miss.
        """
        wanted, lean = 1 - coverages, self.at_limits[0] - self.at_limits[1]
        near_limit = np.clip(wanted - 2 * abs(lean), 0, wanted / 2)
        most_under, most_over = np.mean(self.residuals < 0), np.mean(self.residuals > 0)
        over = np.minimum(wanted - near_limit if lean > 0 else near_limit, most_over)
        under = np.minimum(wanted - over, most_under)
        return np.array([under, np.minimum(wanted - under, most_over)])

    def offsets(self, coverages: Array) -> Array:
        """Returns (2, coverages). A new row is under the k-th of n residuals with a chance of k / (n + 1)."""
        (under, over), ranks = self.misses(coverages), np.arange(1, len(self.residuals) + 1) / (len(self.residuals) + 1)
        low, high = np.interp([under, 1 - over], ranks, self.residuals)
        low[(under == 0) & (self.at_limits[0] > 0)] = -np.inf
        high[(over == 0) & (self.at_limits[1] > 0)] = np.inf
        return np.array([np.minimum(low, 0), np.maximum(high, 0)])


def conformal_intervals(rows: HeldOut, non_negative: bool, shrinkage: float = 1.0) -> Intervals | None:
    """Returns None if the rows are too few for any coverage. The model's errors are `shrinkage` times these rows'."""
    residuals, edges = rows.truth - rows.predictions, _edges(rows.predictions)
    noise, levels = fit_noise_level(rows.X, rows.predictions, residuals)
    limits, places = _limits(rows.truth, non_negative), edges.searchsorted(rows.predictions)
    # The residual of a row at a limit follows from its prediction alone, so no correction applies to it.
    at_limits = rows.truth[:, None] == limits
    residuals /= np.where(at_limits.any(axis=1), noise.of(rows.X, rows.predictions), levels / shrinkage)
    residuals[rows.truth == rows.predictions.clip(*limits)] = 0  # an interval always reaches back to a limit
    members = [places == each for each in range(len(edges) + 1)]
    bins = [_Bin(np.sort(residuals[at]), at_limits[at].mean(axis=0)) for at in members]
    coverages = COVERAGES[(1 - COVERAGES) * (np.bincount(places).min() + 1) >= 2 - 1e-9]  # a residual beyond each end
    if not len(coverages):
        return None
    asked = _made_up(coverages, bins)
    offsets = np.array([each.offsets(asked) for each in bins], np.float32).T
    return Intervals(noise, edges, coverages, np.ascontiguousarray(offsets), limits)


def _made_up(coverages: Array, bins: list[_Bin]) -> Array:
    """Returns what to ask of each bin. One with exact predictions covers more, so the others cover less."""
    asked, sizes = np.linspace(0, 1, 1001), [len(each.residuals) for each in bins]
    reached = 1 - np.average([each.misses(asked).sum(axis=0) for each in bins], axis=0, weights=sizes)
    return np.asarray(np.maximum(np.interp(coverages, reached, asked), 1 - MOST_MISSES * (1 - coverages)))


def _edges(predictions: Array) -> Array:
    """Bins of equal size, as far as ties allow. One that ties leave under half of that size joins its neighbour."""
    count = next(count for count, rows in BINS if len(predictions) >= count * rows)
    ordered, size = np.sort(predictions), len(predictions) // count
    edges, taken = [], 0
    for edge in ordered[size - 1 :: size][: count - 1]:
        end = int(ordered.searchsorted(edge, "right"))
        if min(end - taken, len(ordered) - end) >= size / 2:
            edges.append(edge)
            taken = end
    return np.array(edges, np.float64)


def _limits(truth: Array, non_negative: bool) -> Array:
    enough = max(COMMON * len(truth), LEAST_COMMON_ROWS)
    least, most = truth.min(), truth.max()
    floor = least if np.sum(truth == least) >= enough else 0.0 if non_negative and least >= 0 else -np.inf
    return np.array([floor, most if np.sum(truth == most) >= enough else np.inf])
