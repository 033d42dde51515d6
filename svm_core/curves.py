"""Fitting a calibration curve, by penalised maximum likelihood.

Platt's sigmoid takes the log-odds to be linear in the score. Neither hinge gives that: the squared one's score is near
2p - 1, and the plain one's stays near ±1 over a wide range of p. So here the log-odds are piecewise linear. The
unknowns are the logarithms of the segments' slopes, which keeps the curve rising. A penalty on their differences makes
it straight where the rows are few.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, log_softmax

from svm_core.stored.curve import CalibrationCurve
from svm_core.stored.matrices import Array
from svm_core.threads import single_threaded_blas

# The spreads are the standard deviations of normal priors. They and SEGMENTS were set on the quality suite, where one
# straight segment had 2% more log loss, and twice or half of a spread changed that by under 1%.
SEGMENTS = 8
BEND_SPREAD = 1.0  # of the difference between neighbouring log slopes
SLOPE, SLOPE_SPREAD = 2.0, 2.0  # in log-odds for one deviation of the leads; and the spread of the mean log slope
OFFSET_SPREAD = 1.5  # of a class's offset, where there are more than two
SIGNIFICANCE = 0.05  # the usual level of a test
BINS = 1000  # of each of two classes
MOST_STEPS, MOST_HALVINGS = 50, 30
LEAST_GAIN = 0.05  # in the log-likelihood of all the rows, far below their sampling error


class Leads(NamedTuple):
    """Rows to calibrate on."""

    codes: Array
    weights: Array
    values: Array  # (rows, classes), or with two classes (rows, 1) for the second


def fit_curve(rows: Leads, cut: float = 0.0) -> CalibrationCurve:
    """The weights must be above zero, and their scale does not matter.

    Of two classes, the second is predicted where its lead is above `cut`. Offsets make another class than the predicted
    one the likeliest for some rows, so they stay at zero unless Rao's score test asks for them.
    """
    weights = rows.weights / rows.weights.max()
    rows = rows._replace(weights=weights * weights.sum() / (weights**2).sum())  # Kish's effective number of rows
    knots, outputs = _knots(rows), rows.values.shape[1]
    with single_threaded_blas():
        objective = _Objective(_binned(rows) if outputs == 1 else rows, knots, cut)
        found = _minimise(objective, np.append(objective.prior[: len(knots)], np.zeros(outputs)), len(knots))
        if objective.step(found, objective(found)[1], len(found))[1] > chdtri(max(1, outputs - 1), SIGNIFICANCE):
            found = _minimise(objective, objective.prior if outputs == 1 else found, len(found))
        slopes, offsets = np.exp(found[: len(knots)]), found[len(knots) :]
        return CalibrationCurve(knots, _reach(knots, knots, cut) @ slopes, slopes, offsets)


def _reach(values: Array, knots: Array, cut: float) -> Array:
    """How much of each segment lies between the cut and each value, with a sign. The segments are a new last axis."""
    least, most = np.append(-np.inf, knots[1:]), np.append(knots[1:], np.inf)
    return np.asarray(np.clip(values[..., None], least, most) - np.clip(cut, least, most))


def _knots(rows: Leads) -> Array:
    """Quantiles of the leads that matter: half are of a row's own class, and half of its strongest rival."""
    codes, _, values = rows
    if values.shape[1] == 1:
        sides = [values[codes == code, 0] for code in np.unique(codes)]
    else:
        is_own = codes[:, None] == np.arange(values.shape[1])
        sides = [values[is_own], np.where(is_own, -np.inf, values).max(axis=1)]
    pooled = np.concatenate([np.quantile(side, np.linspace(0, 1, 201)) for side in sides])
    return np.unique(np.quantile(pooled, np.arange(SEGMENTS) / SEGMENTS))


def _binned(rows: Leads) -> Leads:
    """Of two classes, merges the rows of a class whose leads are close, so that many rows cost no more than few."""
    values = rows.values[:, 0]
    cells = 2 * np.quantile(values, np.arange(1, BINS) / BINS).searchsorted(values) + rows.codes
    weights, sums = np.bincount(cells, rows.weights), np.bincount(cells, rows.weights * values)
    used = np.flatnonzero(weights)
    return Leads(used % 2, weights[used], (sums[used] / weights[used])[:, None])


class _Objective:
    """The negative log posterior of the log slopes, followed by the offsets."""

    def __init__(self, rows: Leads, knots: Array, cut: float) -> None:
        codes, weights, values = rows
        self.segments, self.is_binary = len(knots), values.shape[1] == 1
        self.reach = _reach(values, knots, cut)
        self.weights = weights
        classes = max(2, values.shape[1])
        sizes = np.bincount(codes, self.weights, classes)
        # As Platt's targets do, a little doubt about each label keeps the slopes finite on separable rows.
        doubt = 1 / (2 + (sizes[codes, None] if self.is_binary else sizes.sum()))
        self.targets = np.where(codes[:, None] == np.arange(classes), 1 - doubt, doubt / (classes - 1))

        slope = SLOPE / (values.std() or 1.0)
        self.prior = np.append(np.full(len(knots), np.log(slope)), np.zeros(values.shape[1]))
        bends = np.diff(np.eye(len(knots)), axis=0) / BEND_SPREAD
        self.precision = np.eye(len(self.prior)) * (1e-6 if self.is_binary else OFFSET_SPREAD**-2)
        self.precision[: len(knots), : len(knots)] = bends.T @ bends + (len(knots) * SLOPE_SPREAD) ** -2
        if self.is_binary:
            self.prior[-1] = np.log((sizes[1] + 1) / (sizes[0] + 1)) - slope * (values.mean() - cut)

    def __call__(self, unknowns: Array) -> tuple[float, Array]:
        """Returns the value, and the probabilities (rows, outputs)."""
        logits = self.reach @ np.exp(unknowns[: self.segments]) + unknowns[self.segments :]
        logs = log_softmax(np.hstack([np.zeros_like(logits), logits]) if self.is_binary else logits, axis=1)
        away = unknowns - self.prior
        value = away @ self.precision @ away / 2 - self.weights @ np.sum(self.targets * logs, axis=1)
        return float(value), np.exp(logs[:, self.is_binary :])

    def step(self, unknowns: Array, chances: Array, free: int) -> tuple[Array, float]:
        """Returns a Gauss-Newton step for the first `free` unknowns, and the gain that it promises to first order."""
        rises, weighted = self.reach * np.exp(unknowns[: self.segments]), self.weights[:, None] * chances
        errors = weighted - self.weights[:, None] * self.targets[:, self.is_binary :]
        gradient = np.append(np.tensordot(errors, rises, 2), errors.sum(axis=0))
        gradient += self.precision @ (unknowns - self.prior)
        # A row's Fisher information is the covariance of the logits' derivatives over its classes.
        scaled, means = rises * weighted[:, :, None], np.hstack([np.einsum("rc,rcs->rs", chances, rises), chances])
        mixed, squares = scaled.sum(axis=0), np.tensordot(scaled, rises, ((0, 1), (0, 1)))
        information = np.block([[squares, mixed.T], [mixed, np.diag(weighted.sum(axis=0))]])
        information -= means.T @ (self.weights[:, None] * means)
        step = np.zeros(len(unknowns))
        step[:free] = -np.linalg.lstsq((information + self.precision)[:free, :free], gradient[:free])[0]
        return step, float(-gradient @ step)


def _minimise(objective: _Objective, unknowns: Array, free: int) -> Array:
    value, chances = objective(unknowns)
    for _ in range(MOST_STEPS):
        step, promise = objective.step(unknowns, chances, free)
        if promise < LEAST_GAIN:
            break
        step /= max(1.0, np.abs(step[: objective.segments]).max() / 2)  # no slope changes by more than e² at once
        for _ in range(MOST_HALVINGS):
            if (trial := objective(unknowns + step))[0] < value:
                break
            step /= 2
        else:
            break
        unknowns, (value, chances) = unknowns + step, trial
    return unknowns
