"""The one pass over the training rows that fits the preprocessing."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from pipeline.columns.kinds import columns_of, kind_for, summarise
from pipeline.columns.labels import NULL, read_weights
from pipeline.columns.roles import Roles
from pipeline.columns.sampling import RowSample, select
from pipeline.columns.statistics import Moments
from pipeline.columns.targets import LabelCounts, Target
from pipeline.data.chunks import Batch, Chunk
from pipeline.data.times import days_of, on_the_clock
from pipeline.duplicates.rule import already_read
from pipeline.duplicates.sample import Sampler
from pipeline.duplicates.seen import SeenRows
from pipeline.features.preprocessor import entries_per_row
from pipeline.splitting.split import Split
from pipeline.splitting.windows import read_times
from svm_core.stored.columns import Categories
from svm_core.stored.matrices import Array
from svm_core.stored.preprocessor import Preprocessor

SECONDS, TESTED, LABEL = "\0seconds", "\0tested", "\0label"  # the further columns of `RowStatistics.dated`


@dataclass
class DailyLabels:
    """A day is its number since 1970, on the clocks of the time column's zone."""

    rows: Counter[tuple[int, Any]] = field(default_factory=Counter)  # by day and label
    sums: Counter[int] = field(default_factory=Counter)  # of a regression's values
    squares: Counter[int] = field(default_factory=Counter)

    @classmethod
    def of(cls, times: Array, zone: str | None, codes: Array, labels: list[Any], values: Array | None) -> "DailyLabels":
        places, days = pd.factorize(days_of(times, zone))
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


@dataclass
class RowStatistics:
    rows: int = 0  # for training
    labels: LabelCounts = field(default_factory=LabelCounts)
    columns: dict[str, Any] = field(default_factory=dict)  # Moments or Counts
    sample: RowSample | None = None
    seen: SeenRows | None = None
    tested: SeenRows | None = None  # the rows on the test side
    days: DailyLabels = field(default_factory=DailyLabels)  # of both sides
    duplicate_sample: RowSample | None = None  # of both sides
    dated: RowSample | None = None  # of both sides, with each row's local time, side and label

    def add(self, other: "RowStatistics") -> None:
        self.rows += other.rows
        self.labels.add(other.labels)
        self.days.add(other.days)
        self.sample = _sum(self.sample, other.sample)
        self.duplicate_sample = _sum(self.duplicate_sample, other.duplicate_sample)
        self.dated = _sum(self.dated, other.dated)
        self.seen = _sum(self.seen, other.seen)
        self.tested = _sum(self.tested, other.tested)
        for name, summary in other.columns.items():
            self.columns[name] = _sum(self.columns.get(name), summary)

    def row_bytes(self, preprocessor: Preprocessor) -> float:
        """Of a row's features, as float64."""
        summaries = [self.columns[spec.name] for spec in preprocessor.inputs]
        return 12 * entries_per_row(summaries, self.rows) + 8 if preprocessor.sparse else 8.0 * preprocessor.width


def _sum(first: Any, second: Any) -> Any:
    if first is None or second is None:
        return second if first is None else first
    return first + second


def statistics_of(
    chunk: Chunk, roles: Roles, target: Target, split: Split, refuse_nulls: bool, sampler: Sampler | None
) -> RowStatistics:
    def of_batch(batch: Batch) -> RowStatistics:
        assert split.duplicate_rule is not None
        codes, labels = target.labels(batch.table)
        columns, values = columns_of(batch.table, roles.inputs), target.values(batch.table)
        read = already_read(roles.inputs, columns)
        labelled, held = codes != NULL, split.tests(batch, read)
        for spec in roles.inputs:
            kind_for(spec).check(spec, columns[spec.name], labelled, refuse_nulls)
        rows = np.flatnonzero(labelled & ~held)
        weights = read_weights(batch.table, roles.weight, rows) if roles.weight else None

        def counted(chosen: Array, amounts: Array | None = None) -> Counter[Any]:
            return +Counter(dict(zip(labels, np.bincount(codes[chosen], amounts, len(labels)).tolist(), strict=True)))

        moments = None if values is None else Moments.of(values[rows, None])
        counts = LabelCounts(
            counted(rows), counted(rows, weights), counted(labelled & held), int(np.sum(~labelled)), moments
        )
        drawn = sampler.draw(batch, columns, target, roles.ids, labelled) if sampler else None
        whole = columns
        row_hashes, columns = split.duplicate_rule.row_hashes(batch, read), select(columns, rows)
        found = RowStatistics(len(rows), counts, summarise(columns, roles.inputs), duplicate_sample=drawn)
        found.sample = RowSample.of(batch, rows, columns, roles.row_bytes)
        found.seen = SeenRows.of(split.duplicate_rule, row_hashes, rows if weights is None else rows[weights > 0])
        found.tested = SeenRows.of(split.duplicate_rule, row_hashes, labelled & held)
        if split.window:
            times = read_times(batch.table, split.window.column)[labelled]
            found.days = DailyLabels.of(times, split.window.zone, codes[labelled], labels, values)
            dated = np.flatnonzero(labelled)
            further = {
                SECONDS: on_the_clock(times, split.window.zone).astype("M8[s]").astype(np.int64)[:, None],
                TESTED: held[dated, None],
                LABEL: Categories(codes[dated], list(map(str, labels))) if values is None else values[dated],
            }
            found.dated = RowSample.of(batch, dated, select(whole, dated) | further, roles.row_bytes)
        return found

    statistics = RowStatistics()
    for batch in split.batches(chunk, roles.schema):
        statistics.add(batch.apply(of_batch))
    return statistics
