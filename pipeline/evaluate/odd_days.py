"""Days whose labels differ from the rest of the window, as after a load that went wrong."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pipeline.columns.profiles import FAR, Shift
from pipeline.prepare.first_pass import DailyLabels
from svm_core.stored.matrices import Array

LEAST_DAYS = 5
LEAST_ROWS = 10  # of a day. Fewer tell too little of their own variance, and one large value would make their day odd
BEYOND_CHANCE = 4.5  # standard errors of a day's own rows, and as many times the spread of the other days


class _Days(NamedTuple):
    """For each day, the mean and variance of each class's indicator, or of the one value."""

    numbers: Array
    rows: Array
    means: Array  # (days, classes)
    variances: Array
    names: list[Any]


def odd_day_numbers(daily: DailyLabels) -> Array:
    days = _days(daily)
    return days.numbers[_odd(days, bool(daily.sums)).any(axis=1)]


def odd_days(daily: DailyLabels, column: str, foreseen: Sequence[int] = ()) -> list[Shift]:
    """The days that a model has `foreseen` from the other columns are no fault in the label."""
    days = _days(daily)
    if not (odd := _odd(days, bool(daily.sums)) & ~np.isin(days.numbers, foreseen)[:, None]).any():
        return []
    usual = np.median(days.means, axis=0)
    at = int(np.lexsort((usual, -odd.sum(axis=0)))[0])  # the class that shows it on most days, and then the rarer
    dates = list(days.numbers[odd.any(axis=1)].astype("M8[D]"))
    then = np.average(days.means[odd[:, at], at], weights=days.rows[odd[:, at]])
    if daily.sums:
        return [Shift(column, "odd means", (dates, then, usual[at]))]
    return [Shift(column, "odd shares", (dates, days.names[at], then, usual[at]))]


def _odd(days: _Days, of_values: bool) -> Array:
    """Returns which of the means are odd."""
    if len(days.numbers) < LEAST_DAYS:
        return np.zeros(days.means.shape, bool)
    usual, usual_variance = np.median(days.means, axis=0), np.median(days.variances, axis=0)
    far = 0.5 * np.sqrt(usual_variance) if of_values else np.clip(np.minimum(days.means, usual), 0.02, FAR)
    if of_values:
        chance = np.sqrt(np.maximum(days.variances, usual_variance) / days.rows[:, None])
    else:
        chance = 0.5 / np.sqrt(days.rows[:, None] + 0.5)

    def steadied(means: Array) -> Array:
        """Anscombe's transform gives every share the same noise, even one near 0 or 1."""
        rows = days.rows[:, None]
        return means if of_values else np.arcsin(np.sqrt((means * rows + 3 / 8) / (rows + 3 / 4)))

    expected = [_usual_for_weekday(days, usual), usual]
    deviations = [np.abs(steadied(days.means) - steadied(each)) for each in expected]
    spread = 1.48 * np.median(deviations[0], axis=0)  # a standard deviation that odd days do not move
    is_far = np.min([np.abs(days.means - each) for each in expected], axis=0) > far
    is_certain = np.min(deviations, axis=0) > BEYOND_CHANCE * np.maximum(chance, spread)
    return np.asarray(is_far & is_certain & (days.rows[:, None] >= LEAST_ROWS))


def _days(daily: DailyLabels) -> _Days:
    numbers, names = sorted({day for day, _ in daily.rows}), list(dict.fromkeys(name for _, name in daily.rows))
    day_at, name_at = ({key: at for at, key in enumerate(keys)} for keys in (numbers, names))
    counts = np.zeros((len(numbers), len(names)))
    for (day, name), count in daily.rows.items():
        counts[day_at[day], name_at[name]] = count
    rows = counts.sum(axis=1)
    sums = squares = counts
    if daily.sums:
        sums, squares = (np.array([[totals[day]] for day in numbers]) for totals in (daily.sums, daily.squares))
    means = sums / rows[:, None]
    return _Days(np.array(numbers), rows, means, np.maximum(squares / rows[:, None] - means**2, 0), names)


def _usual_for_weekday(days: _Days, usual: Array) -> Array:
    """So that a weekend which always differs is not odd."""
    expected = np.tile(usual, (len(days.numbers), 1))
    for weekday in range(7):
        alike = days.numbers % 7 == weekday
        if alike.sum() >= 3:
            expected[alike] = np.median(days.means[alike], axis=0)
    return expected
