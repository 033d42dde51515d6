"""Columns that only restate the time, such as a month, a date as a number, or a row counter.

They move whenever the window does, so their distribution says nothing. They are found by their values beside the
time column, never by name. Each gets a *rule* in the model's profile: which values the calendar could go on to give.
Only values outside that rule are drift. docs/format.md has the form of a rule.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from pipeline.columns.calendar_parts import CYCLES, codes_of, parts_between
from pipeline.columns.profiles import FAR_FOR_TAILS, Judge, Shift
from svm_core.stored.columns import Categories, Column
from svm_core.stored.matrices import Array

Rule = dict[str, Any]
DAY = 86_400
YEAR_DAYS = 366  # a rule holds this far before and after the window, or for the window's length if that is more
# A constant may be a calendar's by chance. So it may take only the values of the next days: two weeks of failed jobs.
CONSTANT_DAYS = 14
LEAST_COUNTER_ROWS, LEAST_COUNTER_CORRELATION = 30, 0.99  # set by hand: ids may be given out a little out of order
_ZONE_OFFSETS = sorted(range(-12 * 3600, 14 * 3600 + 1, 1800), key=abs)
_FROM_ZERO = ("month", "quarter", "day", "day of year", "week", "week of month")  # may count from 0 or from 1
_STAMPS = {"yyyyq": 2e4, "yyyymm": 2e5, "yyyyww": 2e5, "mmdd": 0, "yyyymmdd": 2e7}  # and what the century adds


def rule_of(column: Column, seconds: Array) -> Rule | None:
    """Returns the rule of a column of numbers or categories that restates the time, or else None.

    `seconds` are the rows' times on the local clock, in rising order.
    """
    is_named = isinstance(column, Categories)
    values = np.where(column.codes < 0, np.nan, column.codes) if is_named else column[:, 0].astype(np.float64)
    values, seconds = values[known := np.isfinite(values)], seconds[known]
    if not len(values):
        return None
    if (days := _days_if_daily(values, seconds)) is None:
        return None if is_named else _hour_rule(values, seconds) or _counter_rule(values, seconds)
    days, firsts = np.unique(days, return_index=True)
    if is_named:
        return _rule_of_names([column.names[int(code)] for code in values[firsts]], days)
    return _rule_of_numbers(values[firsts], days)


def off_the_calendar(name: str, column: Column, rule: Mapping[str, Any], rows: int, judge: Judge) -> Iterator[Shift]:
    """Yields a shift if some values break the rule, which `rows` rows gave. Some row is not null."""
    if isinstance(column, Categories):
        codes = column.codes[column.codes >= 0]
        strays = [column.names[code] for code in codes[~_allows_names(rule, column.names)[codes]]]
        count = len(codes)
    else:
        values = column[~np.isnan(column[:, 0]), 0]
        strays, count = values[~_allows(rule, values)].tolist(), len(values)
        strays = [int(value) if value.is_integer() else value for value in strays]
    if judge.moved(0.0, rows, len(strays) / count, count, FAR_FOR_TAILS) is not None:
        yield Shift(name, "off the calendar", (len(strays) / count, list(dict.fromkeys(strays))[:3]))


def _allows(rule: Mapping[str, Any], values: Array) -> Array:
    if "values" in rule:
        return np.isin(values, rule["values"])
    low, high = rule["range"]
    slack = 1e-6 * max(abs(low), abs(high))  # float32's rounding
    return np.asarray((values >= low - slack) & (values <= high + slack))


def _allows_names(rule: Mapping[str, Any], names: Sequence[str]) -> Array:
    if "names" in rule:
        return np.array([name in rule["names"] for name in names], bool)
    shaped = np.array([_shape(name) in rule["shapes"] for name in names], bool)
    return shaped & _allows(rule, codes_of(names)) if rule.keys() & {"values", "range"} else shaped


def _shape(name: str) -> str:
    """Returns "9 a 9" for both "5 Jan 2013" and "17 March 2014"."""
    return re.sub(r"\d+", "9", re.sub(r"[^\W\d]+", "a", name))


def _days_if_daily(values: Array, seconds: Array) -> Array | None:
    """Returns each row's day, if the values change only at midnight. That may be the midnight of another zone."""
    changes = np.flatnonzero(np.diff(values))
    if len(changes) <= (seconds[-1] - seconds[0]) // DAY + 1:
        for offset in _ZONE_OFFSETS:
            if ((seconds[changes] + offset) // DAY < (seconds[changes + 1] + offset) // DAY).all():
                return np.asarray((seconds + offset) // DAY)
    return None


def _parts(days: Array) -> Iterator[tuple[str, Array, Array, Array]]:
    """Yields each part's name, and its values: on these days, on the days that follow, and all that a rule allows."""
    reach = max(YEAR_DAYS, days[-1] - days[0])
    first = int(days[0] - reach)
    for name, every in parts_between(first, int(days[-1] + reach)).items():
        soon = every[days[0] - first : days[-1] - first + CONSTANT_DAYS + 1]
        yield name, every[days - first], soon[~np.isnan(soon)], every[~np.isnan(every)]


def _rule_of_numbers(values: Array, days: Array) -> Rule | None:
    """From one value for each of these days."""
    distinct = np.unique(values)
    if len(distinct) == 1:
        return _rule_of_a_constant(float(distinct[0]), days)
    found: dict[str, Array] = {}  # within one year, a day of the year and an ordinal day look alike
    for name, part, _, every in _parts(days):
        ours, part = values[sure := ~np.isnan(part)], part[sure]
        if not len(part):
            continue
        if name in CYCLES:
            if rule := _rule_of_a_cycle(name, ours, part, distinct):
                return rule
        elif (line := _line(part, ours)) and _is_a_code(name, *line, len(distinct)):
            found[name] = line[0] * every + line[1]
    return _ranging(next(iter(found)), np.hstack([*found.values()])) if found else None


def _is_a_code(part: str, slope: float, intercept: float, points: int) -> bool:
    """Any step fits a line through two points, so there the code must be a usual one. So must that of a stamp."""
    if part in _STAMPS:
        return slope == 1 and intercept in (0, -_STAMPS[part])
    return points > 2 or (slope == 1 and (intercept == 0 or part == "year" or (intercept == -1 and part in _FROM_ZERO)))


def _rule_of_a_cycle(name: str, values: Array, part: Array, distinct: Array) -> Rule | None:
    length = CYCLES[name]
    for start in (1, 0):
        codes = np.arange(start, start + length)
        if np.isin(distinct, codes).all() and len(np.unique((values - part) % length)) == 1:
            return {"part": name, "range": [0, length]} if len(distinct) < length else _ranging(name, codes)
    # Any other code, or a flag for the weekend, must show on each weekday twice.
    if name == "weekday" and _has_each_weekday_twice(part) and _decides(part, values):
        return {"part": name, "range": [float(distinct[0]), float(distinct[-1])]}
    return None


def _rule_of_a_constant(value: float, days: Array) -> Rule | None:
    """A year is constant in most windows, and a month in short ones."""
    if not value.is_integer():
        return None
    found: dict[str, Array] = {}
    for name, part, soon, every in _parts(days):
        part = part[~np.isnan(part)]
        if not len(part) or np.ptp(part):
            continue
        if name in ("year", *_STAMPS) and value == part[0]:  # no other column has such a value by chance
            return _ranging(name, every)
        if np.ptp(soon) and (value == part[0] or name == "year"):  # years are counted from anywhere
            found[name] = soon + value - part[0]
    return {"part": next(iter(found)), "values": np.unique(np.hstack([*found.values()])).tolist()} if found else None


def _rule_of_names(names: list[str], days: Array) -> Rule | None:
    """From one name for each of these days. In any language, each name must stand for one value of a part."""
    distinct, codes = np.unique(names, return_inverse=True)
    shapes = {"shapes": sorted(set(map(_shape, distinct)))}
    if len(distinct) == 1:
        rule = _rule_of_a_constant(float(codes_of(names[:1])[0]), days)
        return rule and rule | shapes
    for name, part, _, _ in _parts(days):
        ours, part = codes[sure := ~np.isnan(part)], part[sure]
        if not (len(part) and _decides(part, ours)):
            continue
        if name == "weekday" and _has_each_weekday_twice(part):
            return {"part": name, "names": distinct.tolist()}
        if _decides(ours, part) and len(distinct) <= len(np.unique(part)) + (not sure.all()):
            return {"part": name} | shapes
    return None


def _hour_rule(values: Array, seconds: Array) -> Rule | None:
    hours = seconds // 3600 % 24
    is_hour = values.min() >= 0 and values.max() <= 24 and not np.ptp((values - hours) % 24)
    return {"part": "hour", "range": [0, 24]} if is_hour else None


def _counter_rule(values: Array, seconds: Array) -> Rule | None:
    """A counter, or the time itself as a number. Unlike a measurement with a trend, it is whole or never falls."""
    if len(values) < LEAST_COUNTER_ROWS or seconds[0] == seconds[-1]:
        return None
    order = np.argsort(values, kind="stable")
    if not np.corrcoef(seconds, seconds[order])[0, 1] > LEAST_COUNTER_CORRELATION:
        return None
    distinct, moments = len(np.unique(values)), len(np.unique(seconds))
    is_id = distinct > 0.9 * len(values) and not (values % 1).any()
    if not (is_id or (distinct >= moments > 2 and (seconds[order] == seconds).all())):
        return None
    reach = np.ptp(values) * max(1, YEAR_DAYS * DAY / np.ptp(seconds))
    return _ranging("counter", np.array([values.min() - reach, values.max() + reach]))


def _line(x: Array, y: Array) -> tuple[float, float] | None:
    """Returns the slope and the intercept, if the points lie on one line."""
    low, high = x.argmin(), x.argmax()
    if x[low] == x[high] or y[low] == y[high]:
        return None
    slope = (y[high] - y[low]) / (x[high] - x[low])
    fits = np.abs(y[low] + slope * (x - x[low]) - y).max() <= 0.01 * abs(slope)  # a hundredth of a step, for rounding
    return (slope, y[low] - slope * x[low]) if fits else None


def _has_each_weekday_twice(weekdays: Array) -> bool:
    return bool(np.bincount(weekdays.astype(int), minlength=8)[1:].min() > 1)


def _decides(keys: Array, values: Array) -> bool:
    """Whether equal keys have equal values."""
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    return bool((values[firsts][places] == values).all())


def _ranging(part: str, values: Array) -> Rule:
    return {"part": part, "range": [float(values.min()), float(values.max())]}
