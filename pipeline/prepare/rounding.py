"""Telling a feature that varies from a constant that has only been rounded in several ways.

Scaling would blow such rounding up to the size of a real feature, and the next way of rounding far beyond it.
"""

import numpy as np

from svm_core.stored.matrices import Array

# How far rounding may move a value, as a share of it. float64 has digits to spare, so a long sum's errors fit too.
DOUBLE_ROUNDING = 256 * float(np.finfo(np.float64).eps)
SINGLE_ROUNDING = 4 * float(np.finfo(np.float32).eps)


def varies(least: Array, most: Array, doubles: Array | None) -> Array:
    """For each feature, whether its values differ by more than rounding. `doubles` is its `range_of_doubles`."""
    rounded = _close(least, most, DOUBLE_ROUNDING)
    if doubles is not None:
        # Epoch times and coordinates can lie as close as float32's rounding, but then they need float64's digits.
        one_double_at_most = (doubles[0] > doubles[1]) | _close(doubles[0], doubles[1], DOUBLE_ROUNDING)
        rounded |= _close(least, most, SINGLE_ROUNDING) & one_double_at_most
    return np.asarray((most > least) & ~rounded)


def range_of_doubles(X: Array, least: Array, most: Array) -> Array:
    """(2, features): the least and the most of the values that cannot have come from a float32, or inf and -inf.

    Only features that lie within float32's rounding are looked at, because the others vary anyway.
    """
    found = np.full((2, len(least)), [[np.inf], [-np.inf]])
    close = _close(least, most, SINGLE_ROUNDING)
    if X.dtype == np.float64 and close.any():
        values = X[:, close] if (most > least)[close].any() else least[None, close]
        distinct, places = np.unique(values, return_inverse=True)
        doubles = np.where(_is_single(distinct)[places], np.nan, values)
        found[:, close] = np.fmin.reduce(doubles, initial=np.inf), np.fmax.reduce(doubles, initial=-np.inf)
    return found


def _close(least: Array, most: Array, share: float) -> Array:
    """Whether each range is within this share of its values. A step of 1 always counts, as between two long ids."""
    with np.errstate(over="ignore", invalid="ignore"):  # an infinite value is refused later
        span = most - least
    return np.asarray((span >= 0) & (span < 1) & (span <= share * np.abs(most)))


def _is_single(values: Array) -> Array:
    """Whether each value is a float32, either exactly or as a CSV file prints it."""
    with np.errstate(over="ignore"):
        singles = values.astype(np.float32)
    return np.asarray((singles == values) | (singles.astype(str).astype(np.float64) == values))
