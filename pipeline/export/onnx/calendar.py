"""From seconds since 1970 to the hour, weekday and month on their circles, and the date."""

import numpy as np
import pandas as pd

from pipeline.export.onnx.graph import DOUBLE, INT64, Graph, Value
from svm_core.stored.matrices import Array

HOUR, DAY = 3600, 86_400
CYCLE_DAYS = 146_097  # 400 years, after which dates and weekdays repeat
THURSDAY = 3  # the first day of 1970
ZONE_YEARS = ("1900", "2100")  # between which a zone's clock changes are in the graph
MOST_SECONDS = 1e12  # some 30,000 years


def calendar_features(g: Graph, column: Value, zone: str | None, has_date: bool) -> Value:
    """(rows, 1) to the readings of `Calendar`, with NaN for null."""
    null = g("IsNaN", column)
    seconds = g("Where", null, 0.0, column)
    too_far = g("Greater", g("Abs", seconds), MOST_SECONDS)
    seconds = g.refusing(seconds, too_far, f"column {column.name!r} has a time out of range: give seconds since 1970")
    clock = g("Cast", g("Floor", seconds), to=INT64)
    if zone:
        changes, offsets = clock_changes(zone)
        offset = g("Gather", offsets, _passed(g, clock, changes)) if len(changes) else offsets
        clock = g("Add", clock, offset)
    date = [g("Cast", clock, to=DOUBLE)] if has_date else []
    clock = g("Mod", clock, CYCLE_DAYS * DAY)
    days = g("Div", clock, DAY)
    places = [(g("Div", clock, HOUR), 24), (g("Add", days, THURSDAY), 7), (_months(g, days), 12)]
    return g("Where", null, np.nan, g("Concat", *(_on_circle(g, *each) for each in places), *date, axis=1))


def clock_changes(zone: str) -> tuple[Array, Array]:
    """The seconds at which the zone's offset from UTC changes, and the offsets before, between and after them."""

    def offset(seconds: Array) -> Array:
        timestamps = pd.DatetimeIndex(seconds.astype("datetime64[s]"), tz="UTC")
        return np.asarray(timestamps.tz_convert(zone).tz_localize(None), "datetime64[s]").astype(np.int64) - seconds

    first, last = np.array(ZONE_YEARS, "datetime64[s]").astype(np.int64)
    days = np.arange(first, last, DAY)
    daily = offset(days)
    changed = np.flatnonzero(np.diff(daily))
    before, after = days[changed], days[changed + 1]
    while (after - before > 1).any():
        middle = (before + after) // 2
        same = offset(middle) == daily[changed]
        before, after = np.where(same, middle, before), np.where(same, after, middle)
    return after, daily[np.append(0, changed + 1)]


def _passed(g: Graph, values: Value, edges: Array) -> Value:
    """How many of the sorted `edges` each value has reached, by bisection."""
    bits = len(edges).bit_length()
    table = g.constant(np.pad(edges, (1, 2**bits), constant_values=np.iinfo(np.int64).max))
    count = g.constant(0)
    for bit in reversed(range(bits)):
        further = g("Add", count, 1 << bit)
        count = g("Where", g("Less", values, g("Gather", table, further)), count, further)
    return count


def _months(g: Graph, days: Value) -> Value:
    """Whole months since 1970, of days within one cycle."""
    starts = np.arange("1970-02", "2370-01", dtype="datetime64[M]").astype("datetime64[D]").astype(np.int64)
    return _passed(g, days, starts)


def _on_circle(g: Graph, steps: Value, period: int) -> Value:
    angles = 2 * np.pi * np.arange(period) / period
    return g("Gather", np.column_stack([np.sin(angles), np.cos(angles)]), g("Squeeze", g("Mod", steps, period), [1]))
