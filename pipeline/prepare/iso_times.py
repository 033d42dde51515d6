"""Recognises a column of strings that holds ISO 8601 dates or times."""

import re
from collections.abc import Mapping
from datetime import datetime, timedelta

from svm_core.stored.categories import unpadded
from svm_core.stored.inputs import Calendar, is_null_time
from svm_core.stored.moments import YEAR_MONTH, read_time

# Stricter than `read_time`, which also takes forms that are as often codes: 20250301, 2025-03-01-17.
_CLEARLY_A_TIME = re.compile(rf"\d{{4}}-(\d\d-\d\d|W\d\d(-\d)?)([T ]\d.*)?|\d{{8}}T\d.*|{YEAR_MONTH}", re.I | re.ASCII)
# Text that is no time is tolerated in a few rows, as typos are; or as a few words in any number of rows, as "never" is.
MOST_STRAY_SHARE, MOST_STRAY_WORDS = 0.1, 3


def calendar_of(name: str, counts: Mapping[str, int]) -> Calendar | None:
    """The input for a column whose texts have these numbers of rows, or None if they are not times."""
    candidates = {text for text in counts if _CLEARLY_A_TIME.fullmatch(unpadded(text))}
    if not candidates:
        return None
    filled = {text: rows for text, rows in counts.items() if not is_null_time(text)}
    times = {text: time for text in filled if (time := _time_or_none(text))}
    strays = filled.keys() - times.keys()
    if 2 * len(candidates & times.keys()) <= len(times):
        return None
    has_digits = any(character.isdigit() for text in strays for character in text)
    if has_digits and all(re.fullmatch(YEAR_MONTH, unpadded(text)) for text in times):
        return None  # 2011-12 beside 2012-13 is a season
    few_rows = sum(filled[text] for text in strays) <= MOST_STRAY_SHARE * sum(filled.values())
    if not (few_rows or len(strays) <= min(MOST_STRAY_WORDS, len(times) - 1)):
        return None
    offsets = {offset for time in times.values() if (offset := time.utcoffset()) is not None}
    return Calendar(name, _zone(offsets), tuple(sorted(set(map(unpadded, strays)))))


def _time_or_none(text: str) -> datetime | None:
    try:
        return read_time(unpadded(text))
    except ValueError:
        return None


def _zone(offsets: set[timedelta]) -> str | None:
    """The one offset that the times have. With several it is UTC, as in `convert`."""
    if not offsets:
        return None
    minutes, seconds = divmod(int(min(offsets).total_seconds()), 60)
    if len(offsets) > 1 or seconds or not minutes:
        return "UTC"
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"
