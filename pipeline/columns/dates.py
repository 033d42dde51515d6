"""A timestamp's date as a feature: `preprocess.timestamps=date` and `trend`.

Tables write "always" and "never" as dates such as 0001-01-01 and 9999-12-31, often in most of their rows. These
*sentinels* count as the oldest or the newest real date, so that they do not squeeze the real ones together.
"""

import numpy as np

from pipeline.columns.statistics import Moments
from pipeline.config.schema import Preprocess
from svm_core.stored.inputs import Calendar
from svm_core.stored.matrices import Array
from svm_core.stored.transforms import PiecewiseLinear

YEAR = 366 * 86_400.0
# How far a trend goes on, in lengths of the training range or in years if that is shorter. Set by hand: past any
# forecast, and short of the sentinels that training did not see.
HORIZON = 10


def without_sentinels(readings: Array, summary: Moments) -> Array:
    """Returns a sample's readings, with the date clipped to the range of the real ones."""
    dates = readings[:, Calendar.DATE]
    clipped = np.clip(dates, *real_range(_distinct(dates, summary)))
    return np.column_stack([readings[:, : Calendar.DATE], clipped])


def real_range(distinct: Array) -> tuple[float, float]:
    """Returns the oldest and the newest of these sorted, distinct dates that are no sentinels.

    A sentinel lies beyond a gap of over a year that is also over twice as long as the middle half of the dates. If
    the real dates are evenly spread, such a gap is longer than all of them together.
    """
    if len(distinct) < 3:
        return distinct[0], distinct[-1]
    first = (len(distinct) + 2) // 4
    last, gaps = len(distinct) - 1 - first, np.diff(distinct)
    wide = np.flatnonzero(gaps > max(YEAR, 2 * (distinct[last] - distinct[first]), 2 * gaps.min()))
    return distinct[wide[wide < first].max(initial=-1) + 1], distinct[wide[wide >= last].min(initial=len(gaps))]


def calendar_transforms(sample: Array, summary: Moments, settings: Preprocess) -> tuple[PiecewiseLinear, ...]:
    """Returns a timestamp's features under any scale but `learned`: its circles as they are, then its date."""
    ends = np.array([-1.0, 1.0])
    circles = (PiecewiseLinear(part, ends, ends, float(summary.mean[part])) for part in range(Calendar.DATE))
    return (*circles, _date_transform(sample[:, Calendar.DATE], summary, settings))


def _date_transform(dates: Array, summary: Moments, settings: Preprocess) -> PiecewiseLinear:
    """The map also scales the date, even under `scale=none`: no user could, and sparse rows are never shifted."""
    distinct = _distinct(dates, summary)
    oldest, newest = real_range(distinct)
    if oldest == newest:
        return PiecewiseLinear(Calendar.DATE, np.zeros(1), np.zeros(1), 0.0)
    known = np.clip(dates[~np.isnan(dates)], oldest, newest)
    if not len(known) or known.min() == known.max():  # the sample has missed the few rows that differ
        known = np.append(known, [oldest, newest])
    shift, spread = known.mean(), known.std()
    if settings.scale == "minmax":
        shift, spread = (oldest + newest) / 2, (newest - oldest) / 2
    knots = counts_as = np.array([oldest, newest])
    if settings.timestamps == "trend":
        reach = HORIZON * max(newest - oldest, YEAR)
        start = oldest - np.min((oldest - distinct[distinct < oldest]) / 2, initial=reach)
        end = newest + np.min((distinct[distinct > newest] - newest) / 2, initial=reach)
        knots, counts_as = np.array([start - 1, start, end, end + 1]), np.array([oldest, start, end, newest])
    return PiecewiseLinear(Calendar.DATE, knots, (counts_as - shift) / spread, float((known.mean() - shift) / spread))


def _distinct(dates: Array, summary: Moments) -> Array:
    """Returns a sample's distinct dates, with the first and the last of all the rows."""
    return np.union1d(dates[~np.isnan(dates)], [summary.least[Calendar.DATE], summary.most[Calendar.DATE]])
