"""The label day by day, gathered in the first pass."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from svm_core.stored.matrices import Array


@dataclass
class DailyLabels:
    """A day is its number since 1970, on the clocks of the time column's zone."""

    rows: Counter[tuple[int, Any]] = field(default_factory=Counter)  # by day and label
    sums: Counter[int] = field(default_factory=Counter)  # of a regression's values
    squares: Counter[int] = field(default_factory=Counter)

    @classmethod
    def of(cls, times: Array, zone: str | None, codes: Array, labels: list[Any], values: Array | None) -> "DailyLabels":
        local = pd.DatetimeIndex(times.view("M8[us]"), tz="UTC").tz_convert(zone or "UTC").tz_localize(None)
        places, days = pd.factorize(local.to_numpy().astype("M8[D]").astype(np.int64))
        cells, counts = np.unique(places * len(labels) + codes, return_counts=True)
        keys = [(int(days[cell // len(labels)]), labels[cell % len(labels)]) for cell in cells.tolist()]
        found = cls(Counter(dict(zip(keys, counts.tolist(), strict=True))))
        if values is not None:
            with np.errstate(over="ignore"):  # such a target is refused after the pass
                for totals, amounts in ((found.sums, values), (found.squares, values**2)):
                    totals.update(dict(zip(days.tolist(), np.bincount(places, amounts).tolist(), strict=True)))
        return found

    def add(self, other: "DailyLabels") -> None:
        self.rows.update(other.rows)
        self.sums.update(other.sums)
        self.squares.update(other.squares)
