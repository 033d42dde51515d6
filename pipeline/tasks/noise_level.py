"""Learning how the size of a regression's residuals follows the prediction and the features.

It is a generalised additive model with a logarithmic link, fitted to the roots of the residuals' sizes, which a heavy
tail disturbs little. The prediction always has a term. Features join one at a time, while their effect is significant.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from svm_core.stored.intervals import PREDICTION, NoiseLevel
from svm_core.stored.matrices import Array

MOST_FEATURES = 6
MOST_KNOTS, ROWS_PER_KNOT = 12, 150  # the mean of so many roots is good to about 4%
PRIOR_ROWS = 2  # of the usual size, added to each bin, since a rare category may have one row
LEAST_SIZE = 0.02  # of the mean, added to each size, so that exact predictions do not make a noise level of zero
FALSE_ALARMS = 0.01  # the chance that a feature joins where none has an effect
SWEEPS = 3  # of backfitting, once the features are chosen


class _Term(NamedTuple):
    """One value of each row, cut into bins."""

    feature: int
    bins: Array
    counts: Array
    knots: Array  # the median of each bin

    @classmethod
    def of(cls, feature: int, values: Array) -> "_Term":
        """The outer bins are the smallest, since that is where the noise changes fastest."""
        ordered, count = np.sort(values), int(np.clip(len(values) // ROWS_PER_KNOT, 2, MOST_KNOTS))
        shares = (1 - np.cos(np.pi * np.arange(1, count) / count)) / 2
        edges = np.unique(ordered[(shares * len(values)).astype(int)])
        ends = np.append(ordered.searchsorted(edges, "right"), len(values))
        if edges[-1] == ordered[-1]:  # the greatest value is common, and gets a bin of its own
            ends = np.append(ends, ordered.searchsorted(edges[-1]))
        ends = np.unique(ends[ends > 0])
        counts = np.diff(ends, prepend=0)
        return cls(feature, ordered[ends - 1].searchsorted(values), counts, ordered[ends - (counts + 1) // 2])

    def logarithms(self, roots: Array) -> Array:
        """At each knot, that of the mean of the roots, which have a mean of about one."""
        return np.asarray(np.log((np.bincount(self.bins, roots) + PRIOR_ROWS) / (self.counts + PRIOR_ROWS)))

    def without_each(self, roots: Array) -> Array:
        """For each row, the factor by which its bin's mean changes if it is left out."""
        sums, counts = (each[self.bins] + PRIOR_ROWS for each in (np.bincount(self.bins, roots), self.counts))
        return np.asarray((1 - roots / sums) / (1 - 1 / counts))

    def excess(self, roots: Array, tests: int) -> float:
        """By how much the chi-square of the bins' means is over its critical value, with Bonferroni's correction."""
        if len(self.counts) < 2 or not roots.var():
            return 0.0
        between = np.sum(np.bincount(self.bins, roots - roots.mean()) ** 2 / self.counts) / roots.var()
        return float(between - chdtri(len(self.counts) - 1, FALSE_ALARMS / tests))


def fit_noise_level(X: Array, predictions: Array, residuals: Array) -> tuple[NoiseLevel, Array]:
    """Also returns each row's level as it would be without that row, so that its residual is like a new row's."""
    sizes = np.abs(residuals)
    roots = np.sqrt(sizes + LEAST_SIZE * sizes.mean())
    mean = roots.mean() or 1.0
    left, terms, curves = roots / mean, list[_Term](), list[Array]()  # `left` is what the terms do not explain

    def refit(at: int) -> None:
        bins = terms[at].bins
        left[:] *= np.exp(curves[at])[bins]
        curves[at] = terms[at].logarithms(left)
        left[:] /= np.exp(curves[at])[bins]

    def add(term: _Term) -> None:
        terms.append(term)
        curves.append(np.zeros(len(term.knots)))
        refit(-1)

    add(_Term.of(PREDICTION, predictions))
    others = [_Term.of(feature, values) for feature, values in enumerate(X.T)]
    while others and len(terms) <= MOST_FEATURES:
        excesses = [term.excess(left, X.shape[1]) for term in others]
        if max(excesses) <= 0:
            break
        add(others.pop(int(np.argmax(excesses))))
    for at in list(range(len(terms))) * SWEEPS:
        refit(at)
    curves[0] += np.log(mean)
    knots = _padded([term.knots for term in terms])
    noise = NoiseLevel(np.array([term.feature for term in terms]), knots, 2 * _padded(curves))
    return noise, noise.of(X, predictions) * np.prod([term.without_each(left) for term in terms], axis=0) ** 2


def _padded(rows: list[Array]) -> Array:
    width = max(map(len, rows))
    return np.array([np.pad(row, (0, width - len(row)), "edge") for row in rows], np.float64)
