"""The one place that says whether a row trains, tests or is left out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.cluster.engine import Engine
from pipeline.cluster.partitioning import mix
from pipeline.columns.roles import Roles
from pipeline.config.schema import Config, Data
from pipeline.data.chunks import MOST_BATCH_ROWS, Batch, Chunk, plan_chunks
from pipeline.data.dataset import Dataset
from pipeline.data.filters import Condition, conditions_on
from pipeline.data.times import zone_of
from pipeline.duplicates.rule import DuplicateRule, Read
from pipeline.errors import DataError
from pipeline.splitting.windows import NotOnDays, Window, read_times
from svm_core.stored.matrices import Array


@dataclass(frozen=True)
class Split:
    """The filters and the start of the window leave rows out. Of the rest, the newest or a holdout test."""

    fields: tuple[Any, ...]  # the columns that it reads
    conditions: tuple[Condition | NotOnDays, ...]
    window: Window | None = None
    all_test: bool = False  # the whole dataset is for scoring
    duplicate_rule: DuplicateRule | None = None  # of a training job's rows
    holdout: float = 0.0  # the share of them that is held out
    seed: int = 0

    @classmethod
    def for_scoring(cls, dataset: Dataset, data: Data) -> "Split":
        conditions = conditions_on(dataset, data.filters)
        return cls(tuple(dataset.schema([each.column for each in conditions])), conditions, all_test=True)

    @classmethod
    def in_window(cls, engine: Engine, dataset: Dataset, data: Data) -> "Split":
        """The rows of a training job. With `data.time`, this reads that column once."""
        split = replace(cls.for_scoring(dataset, data), all_test=False)
        if not data.time_column:
            return split
        name = dataset.column(dataset.find(data.time_column), "data.time").name
        split = split.skipping(name, data.skip_days)
        window = _find_window(engine, dataset, split, data)
        return replace(split, fields=(*split.fields, *dataset.schema([window.column])), window=window)

    def skipping(self, column: str, days: Sequence[str]) -> "Split":
        return replace(self, conditions=(*self.conditions, NotOnDays(column, tuple(days)))) if days else self

    def holding_out(self, duplicate_rule: DuplicateRule, roles: Roles, config: Config) -> "Split":
        """A row's side is a seeded hash of what it is, so it does not change as the data grows."""
        fields = (*self.fields, *map(roles.schema.field, duplicate_rule.columns))
        return replace(self, fields=fields, duplicate_rule=duplicate_rule, holdout=config.holdout, seed=config.seed)

    def batches(self, chunk: Chunk, schema: Any) -> Iterator[Batch]:
        """Without the rows that are left out, so that no fault in those can stop a job."""
        whole = pa.schema({field.name: field for field in (*self.fields, *schema)}.values())
        return (batch.apply(self._kept) for batch in chunk.batches(whole))

    def tests(self, batch: Batch, read: Read) -> Array:
        """Which rows lie on the test side."""
        if self.holdout and self.duplicate_rule:
            return np.asarray(
                mix(self.duplicate_rule.groups(batch, read), self.seed) < np.uint64(self.holdout * 2.0**64)
            )
        if self.window:
            return read_times(batch.table, self.window.column) > self.window.cut
        return np.full(len(batch), self.all_test)

    def _kept(self, batch: Batch) -> Batch:
        for each in self.conditions:  # in turn, since a filter may be what drops the rows without a time
            batch = batch.where(each.holds(batch.table[each.column]))
        if self.window:
            batch = batch.where(read_times(batch.table, self.window.column) > self.window.start)
        return batch


def no_rows_meet_the_filters(location: str) -> DataError:
    return DataError(f"{location} has no row that meets data.filters")


def _find_window(engine: Engine, dataset: Dataset, filtered: Split, data: Data) -> Window:
    column = dataset.column(dataset.find(data.time or ""), "data.time")
    schema = dataset.schema([column.name])
    if not (column.holds_times or column.kind in ("category", "null") or column.name in dataset.files[0].hive):
        kind = "a pandas period" if column.period else schema.field(0).type
        raise DataError(
            f"{dataset.location}: column {column.name!r} is {kind}, and data.time takes timestamps or dates"
        )
    chunks = plan_chunks(dataset, MOST_BATCH_ROWS, 8 * MOST_BATCH_ROWS)
    if not (ends := [end for found in engine.stream(_ends, chunks, filtered, schema) for end in found]):
        if data.skip_days:
            raise DataError(f"{dataset.location} has no row left after data.filters and data.skip_days")
        raise no_rows_meet_the_filters(dataset.location)
    window = Window.of(data, column.name, zone_of(schema.field(0).type), min(ends), max(ends))
    if window.cut < window.oldest:
        raise DataError(
            f"{dataset.location}: data.test_last={data.test_last} leaves no training rows: "
            f"the times run from {window.text(window.oldest)} to {window.text(window.newest)}"
        )
    return window


def _ends(chunk: Chunk, filtered: Split, schema: Any) -> list[int]:
    """The chunk's oldest and newest time, if it has rows."""
    ends: list[int] = []
    for batch in filtered.batches(chunk, schema):
        times = np.append(batch.apply(lambda part: read_times(part.table, schema.names[0])), np.array(ends, np.int64))
        ends = [int(times.min()), int(times.max())] if len(times) else []
    return ends
