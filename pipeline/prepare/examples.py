"""Labelled rows as features and truth: one side of a split."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pipeline.cluster.engine import Engine
from pipeline.cluster.partitioning import Block, Layout, mix, plan_layout
from pipeline.config.schema import Config
from pipeline.data.chunks import WINDOW, Batch, Chunk, batch_rows_for, plan_chunks
from pipeline.data.dataset import Dataset
from pipeline.errors import DataError
from pipeline.prepare.encoders import columns_of
from pipeline.prepare.first_pass import RowStatistics, entries_per_row, fit_preprocessor, require_width, statistics_of
from pipeline.prepare.holdout import id_hashes
from pipeline.prepare.labels import read_weights, too_many_classes
from pipeline.prepare.roles import Roles, leave_out
from pipeline.prepare.sampling import select
from pipeline.prepare.split import Split, no_rows_meet_the_filters
from pipeline.prepare.targets import LabelCounts, Target
from svm_core.stored.columns import Column
from svm_core.stored.matrices import Array
from svm_core.stored.preprocessor import Preprocessor
from svm_core.weights import MOST_CLASSES

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Examples:
    roles: Roles
    preprocessor: Preprocessor
    target: Target
    split: Split
    testing: bool = False  # which side
    grouped: bool = False  # blocks say which rows share an id

    def batches(self, chunk: Chunk) -> Iterator[Batch]:
        return self.split.batches(chunk, self.roles.schema)

    def choose(self, batch: Batch) -> tuple[Array, Array, dict[str, Column]]:
        """The positions of this side's rows, their truth, and the model's columns for the whole batch."""
        truth, known = self.target.truth(batch.table)
        columns = columns_of(batch.table, self.preprocessor.inputs)
        wanted = self.split.tests(batch, self.preprocessor.inputs, columns) == self.testing
        rows = np.flatnonzero(wanted if self.target.trains_unlabelled and not self.testing else wanted & known)
        return rows, truth[rows], columns

    def blocks(self, chunk: Chunk) -> Iterator[Block]:
        """Unscaled, as partitions store them."""
        return (batch.apply(self._block) for batch in self.batches(chunk))

    def groups(self, table: Any) -> Array:
        """Mixed anew, so that they are independent of the holdout."""
        return mix(id_hashes(table, self.roles.ids, refuse_nulls=False), 2**32)

    def _block(self, batch: Batch) -> Block:
        rows, truth, columns = self.choose(batch)
        block = {"X": self.preprocessor.encode(select(columns, rows)), "row_ids": batch.row_ids[rows]}
        block |= self.target.block(truth)
        if self.roles.weight and not self.testing:
            block["weights"] = read_weights(batch.table, self.roles.weight, rows)
        if self.roles.ids:
            block["ids"] = batch.table.select(self.roles.ids).take(rows)
        if self.grouped:
            block["groups"] = self.groups(block["ids"])
        return block


@dataclass(frozen=True)
class Prepared:
    dataset: Dataset
    training: Examples
    statistics: RowStatistics
    chunks: list[Chunk]
    chunk_rows: list[int]  # for training
    row_bytes: float  # of the features, as float64

    @property
    def class_totals(self) -> Array:
        return self.training.target.totals(self.statistics.labels)

    def layout(self, engine: Engine, config: Config) -> Layout:
        sizes, scaling = (self.chunk_rows, self.row_bytes, engine.memory), self.training.preprocessor.scaling
        limits = (config.cascade.partitions, config.cascade.max_rows)
        has_folds = config.model.probability or config.threshold.has_goal
        examples = replace(self.training, grouped=has_folds and bool(config.data.id))
        return plan_layout(examples.blocks, self.chunks, *sizes, scaling, config.seed, *limits)


def prepare(
    engine: Engine, dataset: Dataset, roles: Roles, target: Target, config: Config, test_labels: Iterable[Any] = ()
) -> Prepared:
    require_width(roles.inputs, sparse=True)
    split, chunks = Split.for_training(engine, dataset, roles, config), roles.chunks(dataset)
    statistics, chunk_rows = RowStatistics(), []
    for part in engine.stream(statistics_of, chunks, roles, target, split, config.preprocess.missing == "error"):
        statistics.add(part)
        chunk_rows.append(part.rows)
        if len(statistics.labels.training) > MOST_CLASSES:
            raise DataError(f"{dataset.location}: {too_many_classes(config.data.label)}")
    counts = replace(statistics.labels, test=statistics.labels.test + Counter(test_labels))
    target = _fitted(target, counts, dataset, split, config)
    if statistics.labels.nulls:
        log.warning("%d row(s) have a null in %r and are not used", statistics.labels.nulls, config.data.label)

    preprocessor = fit_preprocessor(
        roles.inputs,
        statistics.columns,
        statistics.rows,
        config.preprocess,
        partial(leave_out, dataset=dataset, asked=roles.asked),
    )
    if preprocessor.sparse and "scale" not in config.preprocess.model_fields_set:
        log.warning(
            "the rows are sparse, and standard scaling inflates rare features: for text, set preprocess.scale=none"
        )
    summaries = [statistics.columns[spec.name] for spec in preprocessor.inputs]
    row_bytes = (
        12 * entries_per_row(summaries, statistics.rows) + 8 if preprocessor.sparse else 8.0 * preprocessor.width
    )
    batch_rows = batch_rows_for(max(row_bytes, roles.row_bytes))
    used = [at for at, rows in enumerate(chunk_rows) if rows]
    chunks, chunk_rows = [replace(chunks[at], batch_rows=batch_rows) for at in used], [chunk_rows[at] for at in used]
    examples = Examples(roles.with_inputs(preprocessor.inputs), preprocessor, target, split)
    return Prepared(dataset, examples, statistics, chunks, chunk_rows, row_bytes)


def scoring_chunks(engine: Engine, dataset: Dataset, roles: Roles, preprocessor: Preprocessor) -> Sequence[Chunk]:
    """Scoring costs more than reading, so even one row group is shared among all the workers."""
    rows = batch_rows_for(max(roles.row_bytes, 0 if preprocessor.sparse else 8.0 * preprocessor.width))
    share = -(-dataset.rows // (4 * engine.width * WINDOW)) * WINDOW
    return plan_chunks(dataset, rows, int(np.clip(share, min(4 * WINDOW, rows), rows)), most_cuts=2 * engine.width)


def _fitted(target: Target, counts: LabelCounts, dataset: Dataset, split: Split, config: Config) -> Target:
    data, where = config.data, dataset.location + (f": column {config.data.label!r}" if target.column else "")
    if data.filters and not (counts.training or counts.test or counts.nulls):
        raise no_rows_meet_the_filters(dataset.location)
    keys = [f"data.{key}" for key in ("filters", "train_last", "test_last") if getattr(data, key)]
    notes = [split.window.training_text] if split.window else []
    notes += [f"chosen by {', '.join(keys)}"] if keys else []
    if split.holdout and counts.test:
        notes.append(f"{counts.test.total()} row(s) are held out: see data.holdout")
    aside = f" ({'; '.join(notes)})" if notes else ""
    if not counts.training:
        raise DataError(f"{where} has no {'labelled ' * (not target.trains_unlabelled)}training rows{aside}")
    target = target.fitted(counts, config, where, aside)
    if split.window and data.test_last and len(counts.test) < min(2, len(target.classes)):
        found = f"only one class, {next(iter(counts.test))!r}," if counts.test else "no label"
        raise DataError(f"{where} has {found} in the test rows ({split.window.test_text}): widen data.test_last")
    return target
