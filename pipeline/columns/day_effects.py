"""How much the rows of one day resemble each other, as they do in the day's weather or its delays.

The measure is the intraclass correlation of a one-way analysis of variance by day: 0 for independent rows, and 1 for a
value that is constant within a day. `profiles.Judge` turns it into an effective number of rows.
"""

import numpy as np
from scipy.special import fdtrc

from svm_core.stored.columns import Categories, Column
from svm_core.stored.matrices import Array

LEAST_DAYS = 5  # as for odd days: with fewer, one broken day would pass for the usual spread
BY_CHANCE = 1e-4  # the F-test's level. Under it the rows count as independent, and the drift tests lose no power
MOST_CATEGORIES = 10  # the commonest: no other can have a share that moves far


def day_correlation(column: Column, days: Array) -> float:
    """Of `Categories`, or of one number in each row. Numbers count by their rank, as they do in the drift tests."""
    if isinstance(column, Categories):
        codes, days = column.codes[column.codes >= 0], days[column.codes >= 0]
        commonest = np.argsort(-np.bincount(codes), kind="stable")[:MOST_CATEGORIES]
        return max((_intraclass(codes == code, days) for code in commonest), default=0.0)
    known = ~np.isnan(column)
    _, places, counts = np.unique(column[known], return_inverse=True, return_counts=True)
    return _intraclass((np.cumsum(counts) - counts / 2)[places], days[known])


def _intraclass(values: Array, days: Array) -> float:
    if not len(values) or values.min() == values.max():
        return 0.0
    places = days - days.min()
    rows, centred = np.bincount(places), values - values.mean()
    sums, rows = np.bincount(places, centred)[rows > 0], rows[rows > 0]
    count, total = len(rows), len(values)
    if count < LEAST_DAYS or total == count:
        return 0.0
    explained = np.sum(sums**2 / rows)
    between, within = explained / (count - 1), max(centred @ centred - explained, 0) / (total - count)
    if within and fdtrc(count - 1, total - count, between / within) > BY_CHANCE:
        return 0.0
    usual_rows = (total - np.sum(rows**2) / total) / (count - 1)
    return float((between - within) / (between + (usual_rows - 1) * within))
