"""Times as whole microseconds since 1970 in UTC, which every type of time column can be compared in."""

import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.data.columns import distinct
from pipeline.data.types import is_time
from svm_core.stored.categories import PADDING
from svm_core.stored.columns import category_name
from svm_core.stored.matrices import Array
from svm_core.stored.timestamps import read_timestamp

NO_TIME = np.iinfo(np.int64).min
_HOURS = {"h": 1, "d": 24, "w": 7 * 24}
# Tables write "always" and "never" as the first and last days of the calendar, which a zone's offset can push off it.
_CLOCK_RANGE = range(*np.array(["0001-01-03", "9999-12-30"], "datetime64[us]").astype(np.int64))
# The commonest forms, which Arrow reads as `read_timestamp` does.
_USUAL_TIME = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d(:?\d\d)?)?)?$"


def zone_of(arrow_type: Any) -> str | None:
    return getattr(arrow_type, "tz", None)


def is_known_zone(zone: str | None) -> bool:
    try:
        pd.Timestamp(0, tz=zone)
    except (KeyError, ValueError):
        return False
    return True


def instants(array: Any) -> Array:
    """NO_TIME for null. Anything but timestamps and dates is read as ISO text, or raises ValueError."""
    if is_time(array.type):
        whole = array.cast(pa.timestamp("us", zone_of(array.type)), safe=False).cast(pa.int64())
        return np.asarray(whole.fill_null(NO_TIME).to_numpy())
    codes, values = distinct(array)
    return np.asarray(np.array([*(instant_of(category_name(value)) for value in values), NO_TIME], np.int64)[codes])


def as_timestamps(texts: Any, zone: str | None, nulls: Collection[str]) -> Any:
    """ISO text as timestamps, far quicker than cell by cell. Text that Arrow cannot read for certain stays as it is.

    Without a `zone`, offsets would be lost, so times that have one stay text too.
    """
    bare = pc.utf8_trim(texts.cast(pa.large_string()), PADDING)
    bare = pc.if_else(pc.is_in(bare, pa.array(list(nulls), bare.type)), None, bare)
    if pc.all(pc.match_substring_regex(bare, _USUAL_TIME), min_count=0).as_py():
        for kind in (pa.timestamp(unit, tz) for tz in ([None, "UTC"] if zone else [None]) for unit in ("us", "ns")):
            with suppress(pa.ArrowInvalid):
                bare[:100].cast(kind)  # a cast that fails takes as long as one that works
                return bare.cast(kind)
    return texts


def instant_of(text: str, zone: str | None = None) -> int:
    """A year or a month means its start. A time without an offset is on the clocks of `zone`."""
    if re.fullmatch(r"[0-9]{4}", text):
        text += "-01-01"
    elif re.fullmatch(r"[0-9]{4}-(0[1-9]|1[0-2])", text):
        text += "-01"
    return _instant(pd.Timestamp(read_timestamp(text)), zone)


def earlier(instant: int, span: str, zone: str | None) -> int:
    """Months are those of the calendar in `zone`. A day is 24 hours."""
    count, unit = int(span.rstrip("hdwmo")), span.lstrip("0123456789")
    if unit != "mo":
        return instant - count * _HOURS[unit] * 3_600_000_000
    if instant not in _CLOCK_RANGE:
        zone = None
    local = _timestamp(instant, zone).tz_localize(None)
    return _instant(local - pd.DateOffset(months=min(count, 12 * (local.year - 2))), zone)


def on_the_clock(times: Array, zone: str | None) -> Array:
    """Returns what the clocks of `zone` show at these instants."""
    local = pd.DatetimeIndex(times.view("M8[us]"), tz="UTC").tz_convert(zone or "UTC").tz_localize(None)
    return np.asarray(local.to_numpy())


def days_of(times: Array, zone: str | None) -> Array:
    """Returns each instant's day in `zone`, as its number since 1970."""
    return on_the_clock(times, zone).astype("M8[D]").astype(np.int64)


def day_text(day: int) -> str:
    return str(np.datetime64(day, "D"))


def time_text(instant: int, zone: str | None) -> str:
    if instant not in _CLOCK_RANGE:
        return str(np.datetime64(instant, "us").astype("datetime64[D]"))
    timestamp = _timestamp(instant, zone)
    return str(timestamp.date() if timestamp == timestamp.normalize() else timestamp.replace(microsecond=0))


def _timestamp(instant: int, zone: str | None) -> Any:
    return pd.Timestamp(instant, unit="us", tz=zone)


def _instant(timestamp: Any, zone: str | None) -> int:
    if zone and timestamp.tz is None:
        timestamp = timestamp.tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
    return int(timestamp.as_unit("us").asm8.astype(np.int64))
