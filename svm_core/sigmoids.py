"""Platt's sigmoid for each output of a classifier, by Newton's method (Lin, Lin and Weng, 2007)."""

import numpy as np

from svm_core.jit import compiled
from svm_core.stored.matrices import Array

FLAT_SLOPE = 1e-3  # in log-odds for a typical decision value
SLOPE, OFFSET, FLAT, PRIOR, FEWEST = range(5)  # the columns of the result


def fit_sigmoids(codes: Array, weights: Array, values: Array, sides: Array) -> Array:
    """One row for each row of `sides`: (negative class, its column of `values`, positive class, its column).

    A negative class of -1 means all others. SLOPE and OFFSET are the maximum likelihood, whatever the slope's sign.
    FLAT and PRIOR give the classes' shares, with just enough slope to keep the model's order. FEWEST counts the rows
    of the smaller side.
    """
    order = np.argsort(codes, kind="stable")
    starts = np.searchsorted(codes[order], np.arange(max(sides[:, ::2].max(), codes.max(initial=0)) + 2))
    out = np.zeros((len(sides), 5))
    _fit_each(starts, weights[order], values[order], sides, np.empty((3, len(codes))), out)
    return out


@compiled
def _fit_each(starts: Array, weights: Array, values: Array, sides: Array, scratch: Array, out: Array) -> None:
    for output in range(len(sides)):
        negative, positive, count = sides[output, 0], sides[output, 2], 0
        for code in range(len(starts) - 1) if negative < 0 else range(negative, negative + 1):
            for row in range(starts[code], starts[code + 1] if code != positive else 0):
                scratch[0, count], scratch[1, count], count = values[row, sides[output, 1]], weights[row], count + 1
        negatives = count
        for row in range(starts[positive], starts[positive + 1]):
            scratch[0, count], scratch[1, count], count = values[row, sides[output, 3]], weights[row], count + 1
        out[output, FEWEST], out[output, FLAT] = min(negatives, count - negatives), FLAT_SLOPE
        if count:
            _fit(scratch[0, :count], scratch[1, :count], scratch[2, :count], negatives, out[output])


@compiled
def _fit(x: Array, weights: Array, targets: Array, negatives: int, out: Array) -> None:
    minus = plus = squares = prior = 0.0
    for t in range(len(x)):
        minus, plus = minus + weights[t] * (t < negatives), plus + weights[t] * (t >= negatives)
        squares += x[t] ** 2
    total, scale = minus + plus, np.sqrt(squares / len(x)) if squares > 0 else 1.0
    unit = min(total / len(x), 1.0)
    for t in range(len(x)):  # Platt's targets keep the slope finite on separable values
        targets[t] = 1 / (minus / unit + 2) if t < negatives else (plus / unit + 1) / (plus / unit + 2)
        x[t], weights[t] = x[t] / scale, weights[t] / total
        prior += weights[t] * targets[t]
    out[FLAT], out[PRIOR] = FLAT_SLOPE / scale, np.log(prior / (1 - prior))
    a, b = 0.0, out[PRIOR]
    best, step_a, step_b, length = np.inf, 0.0, 0.0, 1.0
    for _ in range(200):
        loss, ga, gb, haa, hab, hbb = _derivatives(x, weights, targets, a + length * step_a, b + length * step_b)
        if loss > best + 1e-14:
            length /= 2
            continue
        a, b, best, length = a + length * step_a, b + length * step_b, loss, 1.0
        if max(abs(ga), abs(gb)) < 1e-9:
            break
        determinant = haa * hbb - hab**2
        step_a, step_b = (hab * gb - hbb * ga) / determinant, (hab * ga - haa * gb) / determinant
    out[SLOPE], out[OFFSET] = a / scale, b


@compiled
def _derivatives(
    x: Array, weights: Array, targets: Array, a: float, b: float
) -> tuple[float, float, float, float, float, float]:
    loss = ga = gb = hab = 0.0
    haa = hbb = 1e-12
    for t in range(len(x)):
        logit = a * x[t] + b
        decay = np.exp(-abs(logit))
        chance = (1.0 if logit > 0 else decay) / (1 + decay)
        error, bend = weights[t] * (chance - targets[t]), weights[t] * decay / (1 + decay) ** 2
        loss += weights[t] * (max(logit, 0.0) + np.log1p(decay) - targets[t] * logit)
        ga, gb, haa, hab, hbb = ga + error * x[t], gb + error, haa + bend * x[t] ** 2, hab + bend * x[t], hbb + bend
    return loss, ga, gb, haa, hab, hbb
