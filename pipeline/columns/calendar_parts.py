"""The parts of a date, such as its month, in the codes that tables use for them."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pandas as pd

from svm_core.stored.matrices import Array

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NAMED = {name: at for at, name in enumerate(MONTHS, 1)} | {"win": 1, "spr": 2, "sum": 3, "aut": 4, "fal": 4}
# Codes that may start at any place of their cycle, with its length.
CYCLES = {"weekday": 7, "season": 4, "solar season": 4}
SOLSTICE_DAYS = range(19, 25)  # of every third month: tables start a season on any of them


@lru_cache(maxsize=8)
def parts_between(first: int, last: int) -> dict[str, Array]:
    """Returns each part for the days `first` to `last`, counted from 1970. NaN is a day that may go either way."""
    days = np.arange(first, last + 1)
    dates = pd.DatetimeIndex(days.astype("M8[D]"))
    year, month, day, weekday, of_year = (
        np.asarray(each, np.int64)
        for each in (dates.year, dates.month, dates.day, dates.day_of_week, dates.day_of_year)
    )
    iso_year, iso_week = dates.isocalendar().to_numpy(np.int64).T[:2]
    quarter, turning = (month + 2) // 3, month % 3 == 0
    solar = (month - (day < SOLSTICE_DAYS.start)) % 12 // 3 + 1
    parts = {
        "month": month,
        "year": year,
        "quarter": quarter,
        "season": month % 12 // 3 + 1,
        "solar season": np.where(turning & np.isin(day, SOLSTICE_DAYS), np.nan, solar),
        "weekday": weekday + 1,
        "day": day,
        "day of year": of_year,
        "week": iso_week,
        "week from Monday": (of_year + 6 - weekday) // 7,
        "week from Sunday": (of_year + 6 - (weekday + 1) % 7) // 7,
        "week from New Year": (of_year + 6) // 7,
        "week of month": (day + 6) // 7,
        "yyyyq": 10 * year + quarter,
        "yyyymm": 100 * year + month,
        "yyyyww": 100 * iso_year + iso_week,
        "mmdd": 100 * month + day,
        "yyyymmdd": 10_000 * year + 100 * month + day,
        "ordinal day": days,
        "ordinal month": 12 * year + month,
        **{f"ordinal week {start}": (days + start) // 7 for start in range(7)},
    }
    return {name: values.astype(np.float64) for name, values in parts.items()}


def codes_of(names: Sequence[str]) -> Array:
    """Returns the number that each name would stand for in a calendar, or NaN: 3 for "March", 20131 for "2013-Q1"."""

    def code(name: str) -> float:
        digits = "".join(letter for letter in name[:40] if "0" <= letter <= "9")
        return float(digits) if digits else _NAMED.get(name.strip()[:3].lower(), np.nan)

    return np.array([code(name) for name in names], np.float64)
