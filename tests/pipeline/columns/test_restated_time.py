"""Columns that restate the time are found by their values, and their rules allow what the calendar does next."""

import numpy as np
import pandas as pd
import pytest

from pipeline.columns.day_effects import day_correlation
from pipeline.columns.profiles import Judge
from pipeline.columns.restated_time import off_the_calendar, rule_of
from svm_core.stored.columns import Categories

SPANISH = np.array(
    [
        "enero",
        "febrero",
        "marzo",
        "abril",
        "mayo",
        "junio",
        "julio",
        "agosto",
        "septiembre",
        "octubre",
        "noviembre",
        "diciembre",
    ]
)
CALENDARS = {
    "month": lambda at: at.month,
    "month from 0": lambda at: at.month - 1,
    "month's name": lambda at: at.month_name(),
    "month in Spanish": lambda at: SPANISH[at.month - 1],
    "month as text": lambda at: at.strftime("%Y-%m"),
    "day": lambda at: at.day,
    "day as text": lambda at: at.strftime("%d"),
    "year": lambda at: at.year,
    "year from 0": lambda at: at.year - 2021,
    "weekday": lambda at: at.day_of_week,
    "weekday from Sunday": lambda at: (at.day_of_week + 1) % 7,
    "weekday's name": lambda at: at.day_name(),
    "weekend": lambda at: at.day_of_week > 4,
    "ISO week": lambda at: at.isocalendar().week,
    "week from Sunday": lambda at: at.strftime("%U").astype(int),
    "day of year": lambda at: at.day_of_year,
    "quarter": lambda at: at.quarter,
    "quarter as text": lambda at: "Q" + at.quarter.astype(str),
    "season": lambda at: at.month % 12 // 3 + 1,
    "season from the 21st": lambda at: (at.month - (at.day < 21)) % 12 // 3 + 1,
    "season's name": lambda at: np.array(["winter", "spring", "summer", "autumn"])[at.month % 12 // 3],
    "ordinal day": lambda at: (at - pd.Timestamp("2020-05-06")).days,
    "date as a number": lambda at: at.strftime("%Y%m%d").astype(int),
    "date as text": lambda at: at.strftime("%d %b %Y"),
    "day in another zone": lambda at: (at - pd.Timedelta(hours=5)).day,
    "hour": lambda at: at.hour,
    "counter": lambda at: (at - pd.Timestamp("2020-05-06")) // pd.Timedelta(hours=3),
    "seconds": lambda at: (at - pd.Timestamp(0)).total_seconds(),
}


def times(end, days):
    return pd.date_range(end=pd.Timestamp(end) + pd.Timedelta(hours=23), periods=8 * days, freq="3h")


def column_of(values):
    if isinstance((values := np.asarray(values))[0], str):
        names, codes = np.unique(values, return_inverse=True)
        return Categories(codes, names.tolist())
    return values.astype(float)[:, None]


def rule(values, at):
    return rule_of(column_of(values), at.to_numpy().astype("M8[s]").astype(np.int64))


def shifts(found, values):
    return list(off_the_calendar("x", column_of(values), found, 1000, Judge(25)))


@pytest.mark.parametrize("name", CALENDARS)
def test_a_calendar_column_may_go_on_as_the_calendar_does(name):
    for end, days in (("2021-12-31", 35), ("2022-02-28", 35), ("2022-03-20", 196), ("2022-03-31", 35)):
        at, later = times(end, days), times(pd.Timestamp(end) + pd.Timedelta(days=7), 7)
        if found := rule(CALENDARS[name](at), at):
            assert shifts(found, CALENDARS[name](later)) == [], end
        else:
            assert len(set(CALENDARS[name](at.append(later)))) == 1, end


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("month", "day of year"),
        ("month's name", "day as text"),
        ("year", "year from 0"),
        ("date as a number", "ordinal day"),
        ("ordinal day", "seconds"),
        ("counter", "seconds"),
        ("date as text", "month as text"),
        ("weekday's name", "month's name"),
    ],
)
def test_a_calendar_column_in_another_unit_is_reported(before, after):
    at = times("2022-03-20", 35)
    found = shifts(rule(CALENDARS[before](at), at), CALENDARS[after](times("2022-03-21", 1)))
    assert [shift.kind for shift in found] == ["off the calendar"]


def test_what_is_only_constant_within_a_day_is_no_calendar():
    at, random = times("2022-03-10", 35), np.random.default_rng(0)
    day = np.arange(len(at)) // 8
    others = {
        "weather": random.normal(size=35)[day],
        "sky": random.choice(["sun", "rain", "snow"], 35)[day],
        "a price that rose on the first": np.where(at.month == 3, 11, 10),
        "a price that rises daily": np.cumsum(random.uniform(size=35))[day],
        "a tariff that changed in mid-month": np.where(day > 10, "b", "a"),
        "a flag": np.zeros(len(at)),
        "a measurement with a trend": day + random.normal(size=len(at)),
    }
    assert [name for name, values in others.items() if rule(values, at)] == []


def test_a_constant_may_take_only_the_calendars_next_value():
    at = times("2022-03-31", 21)
    found = rule(np.full(len(at), 3), at)
    assert (len(shifts(found, [4] * 20)), len(shifts(found, [5] * 20))) == (0, 1)


@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_the_day_correlation_is_the_share_of_the_variance_between_days(share):
    random, days = np.random.default_rng(0), np.arange(4000) // 10
    values = share**0.5 * random.normal(size=400)[days] + (1 - share) ** 0.5 * random.normal(size=4000)
    of_ranks = 6 / np.pi * np.arcsin(share / 2)  # Pearson's formula for a normal pair
    assert day_correlation(values, days) == pytest.approx(of_ranks, abs=0.05 if 0 < share < 1 else 1e-9)
