"""Windows in time, counted back from the newest row, so that one config follows data that grows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline.config.schema import Data
from pipeline.data.times import NO_TIME, days_of, earlier, instants, time_text, zone_of
from svm_core.stored.columns import ColumnError
from svm_core.stored.matrices import Array


@dataclass(frozen=True)
class Window:
    """Rows in (start, cut] train, and later rows test."""

    column: str
    zone: str | None
    start: int
    cut: int
    oldest: int
    newest: int

    @classmethod
    def of(cls, data: Data, column: str, zone: str | None, oldest: int, newest: int) -> "Window":
        cut = earlier(newest, data.test_last, zone) if data.test_last else newest
        return cls(
            column, zone, earlier(cut, data.train_last, zone) if data.train_last else NO_TIME, cut, oldest, newest
        )

    @property
    def has_test_rows(self) -> bool:
        return self.cut < self.newest

    @property
    def first_test_day(self) -> int:
        """A day that the cut divides counts as a training day, unless it is the newest."""
        of_cut, newest = days_of(np.array([self.cut, self.newest]), self.zone)
        return int(min(of_cut + 1, newest))

    def text(self, instant: int) -> str:
        return time_text(instant, self.zone)

    @property
    def training_text(self) -> str:
        start = f"after {self.text(self.start)}" if self.start >= self.oldest else f"from {self.text(self.oldest)}"
        return f"{start} up to {self.text(self.cut)}"

    @property
    def test_text(self) -> str:
        return f"after {self.text(self.cut)} up to {self.text(self.newest)}"


@dataclass(frozen=True)
class NotOnDays:
    """The condition that `data.skip_days` sets on the rows."""

    column: str
    days: tuple[str, ...]

    def holds(self, array: Any) -> Array:
        days = days_of(read_times({self.column: array}, self.column), zone_of(array.type))
        return ~np.isin(days, np.array(self.days, "M8[D]").astype(np.int64))


def read_times(table: Any, name: str) -> Array:
    try:
        times = instants(table[name])
    except ValueError as error:
        raise ColumnError(name, f"cannot be data.time: {error}") from None
    if (times == NO_TIME).any():
        raise ColumnError(
            name, f"has a null, so it cannot be data.time; data.filters=[[{name}, '!=', null]] drops those"
        )
    return times
