"""A column of timestamps or dates, as the hour, weekday and month, each on a circle, and perhaps the date."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from pipeline.columns.dates import calendar_transforms, without_sentinels
from pipeline.columns.kinds.base import ColumnKind, Encoding, Sweep
from pipeline.columns.profiles import (
    MIDDLES,
    POINTS,
    Judge,
    Shift,
    stratified,
)
from pipeline.config.schema import Preprocess
from pipeline.data.dataset import ColumnInfo
from pipeline.data.times import as_timestamps, zone_of
from pipeline.data.types import common_type, is_text, is_time, kind_of
from svm_core.stored.columns import Column
from svm_core.stored.inputs import Calendar, Category, Input
from svm_core.stored.matrices import Array
from svm_core.stored.transforms import PiecewiseLinear

DATE = Calendar.DATE
SWEPT_DATES = np.linspace(0.02, 0.98, 7)  # quantiles, as a number's; fewer, since their labels are long
PERIODS = {"hours": 24, "weekdays": 7, "months": 12}  # in the order of a timestamp's readings
# The places on each circle of a timestamp, in the order of its readings.
CIRCLES: dict[str, Sequence[Any]] = {
    "hour": range(24),
    "weekday": ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"),
    "month": ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"),
}


class TimestampKind(ColumnKind):
    input = Calendar
    export_formats = ("onnx",)

    def accepts(self, arrow_type: Any) -> bool:
        return is_time(arrow_type) or kind_of(arrow_type) == "category"

    def propose(self, column: ColumnInfo, settings: Preprocess) -> Input:
        return Calendar(column.name, zone_of(common_type(column.types)), has_date=settings.uses_date)

    def read(self, array: Any, spec: Calendar) -> Column:
        return super().read(as_timestamps(array, spec.zone, spec.null_words) if is_text(array.type) else array, spec)

    def fit(self, spec: Any, summary: Any, rows: int, settings: Preprocess) -> Encoding:
        """Leaves the circles unscaled, and switches off one on which training never moved, as a constant is.

        A date is filled and scaled by its map in `transforms`.
        """
        moves = np.repeat((summary.most > summary.least)[:DATE].reshape(-1, 2).any(axis=1), 2)
        encoding = Encoding.unscaled(spec, spec.width)
        encoding.fill[:DATE], encoding.factor[:DATE] = summary.mean[:DATE], moves
        return encoding

    def transforms(
        self, spec: Calendar, sample: Mapping[str, Column], summary: Any, settings: Preprocess
    ) -> tuple[PiecewiseLinear, ...]:
        return calendar_transforms(sample[spec.name], summary, settings) if spec.has_date else ()

    def readings_for_quantiles(self, spec: Calendar, column: Column, summary: Any) -> Array:
        readings = spec.readings(column)
        return without_sentinels(readings, summary) if spec.has_date else readings

    def compared(self, column: Column) -> Column:
        return column[:, :DATE]  # so that the date changes no split and no record

    def trend_keys(self, column: Column) -> Array | None:
        return column[:, DATE] if column.shape[1] > DATE else None

    def duplicates_agree(self, column: Column, settings: Preprocess) -> bool:
        return False  # a row that comes again may get a new time

    def profile(self, spec: Calendar, column: Column, summary: Any) -> dict[str, Any]:
        periods = enumerate(PERIODS.items())
        counts = {name: np.bincount(_places_in_period(column, at), minlength=n).tolist() for at, (name, n) in periods}
        return counts | ({"dates": _dates(column, MIDDLES).tolist()} if spec.has_date else {})

    def drift(self, spec: Calendar, column: Column, profile: dict[str, Any], judge: Judge) -> Iterable[Shift]:
        return ()  # the calendar always moves

    def drifting_values(self, column: Column) -> None:
        return None

    def background(self, spec: Calendar, profile: Mapping[str, Any]) -> tuple[Column, Array] | None:
        if "hours" not in profile:
            return None
        return np.vstack([_timestamps(profile), np.full(spec.width, np.nan)]), np.ones(POINTS)

    def sweeps(self, column: Column) -> list[Sweep]:
        null = [None] if np.isnan(column[:, 0]).any() else []
        sweeps = [Sweep(_places(column, part) + null, part) for part in CIRCLES]
        return [*sweeps, Sweep(_date_texts(column) + null, "date")] if column.shape[1] > DATE else sweeps

    def put(self, column: Column, row: int, value: Any, part: str | None) -> None:
        """The other parts are the same for all of a sweep's values, which tells the caller to leave them alone."""
        if value is None or part is None:
            column[row] = np.nan
            return
        if part == "date":
            column[row, :DATE], column[row, DATE] = 0, np.datetime64(value, "s").astype(np.int64)
            return
        first, angle = 2 * list(CIRCLES).index(part), 2 * np.pi * CIRCLES[part].index(value) / len(CIRCLES[part])
        column[row, DATE:] = column[np.isnan(column[:, 0]).argmin(), DATE:]  # the first date that is not null
        column[row, :DATE] = 0
        column[row, first : first + 2] = np.sin(angle), np.cos(angle)

    @property
    def features_noun(self) -> str:
        return "calendar features"

    def libraries(self, spec: Calendar) -> list[str]:
        return ["tzdata"] if spec.zone else []  # a slim image lacks some zones, or all

    def breaking_change(self, old: Input, new: Calendar, was_sparse: bool) -> str | None:
        if isinstance(old, Category) and old.categories:  # which may have been ISO dates
            with suppress(ValueError):
                new.read_list(old.categories)
                return None
        return super().breaking_change(old, new, was_sparse)


def _places_in_period(column: Array, part: int) -> Array:
    """The hour (part 0), weekday (1) or month (2) of each timestamp that is not null, counted from zero."""
    period = list(PERIODS.values())[part]
    sines, cosines = column[~np.isnan(column[:, 0]), 2 * part : 2 * part + 2].T
    return np.asarray(np.round(np.arctan2(sines, cosines) / (2 * np.pi) * period).astype(int) % period)


def _timestamps(known: Mapping[str, Any]) -> Array:
    """Readings whose hours, weekdays, months and dates are spread as the profile's, independently of each other."""
    draw = np.random.default_rng(0)
    places = [draw.permutation(stratified(known[name], POINTS)) / period for name, period in PERIODS.items()]
    dates = [draw.permutation(known["dates"] or np.zeros(POINTS))] if "dates" in known else []
    return np.column_stack([*(wave(2 * np.pi * each) for each in places for wave in (np.sin, np.cos)), *dates])


def _dates(column: Array, quantiles: Array) -> Array:
    """Returns the dates at these quantiles, or none if all are null."""
    dates = column[~np.isnan(column[:, DATE]), DATE]
    return np.quantile(dates, quantiles, method="nearest") if len(dates) else dates


def _date_texts(column: Array) -> list[Any]:
    """Returns rising dates as ISO text. They have a time of day only where the days cannot tell them apart."""
    times = np.unique(_dates(column, SWEPT_DATES)).astype(np.int64).astype("datetime64[s]")
    days = np.unique(times.astype("datetime64[D]"))
    return list((days if len(days) == len(times) else times).astype(str).tolist())


def _places(column: Array, part: str) -> list[Any]:
    """Returns the places on this circle that occur."""
    return [CIRCLES[part][at] for at in np.unique(_places_in_period(column, list(CIRCLES).index(part)))]
