"""The quantile transform of a number, which makes its unit and its outliers harmless."""

from collections.abc import Iterator

import numpy as np

from pipeline.columns.statistics import Moments
from pipeline.features.transforms import Feature
from svm_core.stored.matrices import Array
from svm_core.stored.transforms import PiecewiseLinear

QUANTILES = np.linspace(0, 1, 17)  # set by hand on the quality suite
MOST_KNOTS = 2 * len(QUANTILES)  # those of the rows, and those of the distinct values


def knots_of(values: Array) -> Array:
    """Returns the quantiles of the rows and of the distinct values. Fractions that are equal in float32 count once."""
    values = values[~np.isnan(values)].astype(np.float64)
    fraction, exponent = np.frexp(values)
    values = np.where(values == np.round(values), values, np.ldexp(fraction.astype(np.float32).astype(float), exponent))
    distinct = np.unique(values)
    if len(distinct) <= MOST_KNOTS:
        return distinct
    return np.unique([np.quantile(each, QUANTILES, method="nearest") for each in (values, distinct)])


def quantile_features(column: str, readings: Array, moments: Moments) -> Iterator[Feature]:
    """Yields a feature for each of a column's numbers that varies, and an indicator if it has nulls.

    `readings` is a sample of the column, (rows, numbers), and `moments` are those of all its rows.
    """
    for part in np.flatnonzero(moments.varies).tolist():
        values = readings[~np.isnan(readings[:, part]), part]
        if len(knots := knots_of(values)) < 2:  # a rare flag can be constant in the sample
            knots = np.array([moments.least[part], moments.most[part]])
        median = np.median(values) if len(values) else moments.mean[part]
        yield Feature.evenly_weighted(column, PiecewiseLinear(part, knots, knots, float(median)), knots)
    if np.isnan(readings[:, 0]).any():
        yield null_indicator(column)


def null_indicator(column: str) -> Feature:
    return Feature.evenly_weighted(column, PiecewiseLinear(0, np.zeros(1), np.zeros(1), 1.0), np.arange(2.0))


def constant_feature(column: str) -> Feature:
    """Holds the place of a column that has no other feature of its own."""
    return Feature.evenly_weighted(column, PiecewiseLinear(0, np.zeros(1), np.zeros(1), 0.0), np.arange(2.0))
