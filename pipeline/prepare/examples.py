"""Labelled rows as features and truth: one side of a split."""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from pipeline.cluster.engine import Engine
from pipeline.cluster.partitioning import Block, Layout, mix, plan_layout
from pipeline.columns.kinds import columns_of
from pipeline.columns.labels import read_weights
from pipeline.columns.roles import Roles
from pipeline.columns.sampling import select
from pipeline.columns.targets import Target, Values
from pipeline.config.schema import Cascade, Recipe
from pipeline.data.chunks import WINDOW, Batch, Chunk, batch_rows_for, plan_chunks
from pipeline.data.dataset import Dataset
from pipeline.duplicates.rule import Read, already_read
from pipeline.duplicates.seen import SeenRows
from pipeline.features.transforms import has_target_encodings, training_features
from pipeline.prepare.first_pass import RowStatistics
from pipeline.splitting.periods import Occurrences, Periods
from pipeline.splitting.split import Split
from pipeline.splitting.target_leakage import Leakage
from pipeline.splitting.windows import read_times
from svm_core.partitions.partition import FOLDS
from svm_core.stored.columns import Column
from svm_core.stored.matrices import Array
from svm_core.stored.preprocessor import Preprocessor


@dataclass(frozen=True)
class Examples:
    roles: Roles
    preprocessor: Preprocessor
    target: Target
    split: Split
    testing: bool = False  # which side
    has_folds: bool = False  # blocks say which rows a fold keeps together
    periods: Periods | None = None  # the folds are in time
    block_rows: int = 0  # a fold keeps so many adjacent rows together, because their targets are correlated
    across_blocks: Occurrences | None = None  # duplicates in several blocks, which all go with the first of those
    without: SeenRows | None = None  # the test side leaves out the duplicates of these rows

    def batches(self, chunk: Chunk) -> Iterator[Batch]:
        return self.split.batches(chunk, self.roles.schema)

    def choose(self, batch: Batch) -> tuple[Array, Array, dict[str, Column]]:
        """The positions of this side's rows, their truth, and the model's columns for the whole batch."""
        truth, known = self.target.truth(batch.table)
        columns = columns_of(batch.table, self.preprocessor.inputs)
        wanted = self.split.tests(batch, self.read(columns)) == self.testing
        if self.without:
            duplicates = self.without.duplicates(self.without.rule.row_hashes(batch, self.read(columns)))
            wanted &= duplicates.known & ~duplicates.seen
        rows = np.flatnonzero(wanted if self.target.trains_unlabelled and not self.testing else wanted & known)
        return rows, truth[rows], columns

    def read(self, columns: dict[str, Column]) -> Read:
        return already_read(self.preprocessor.inputs, columns)

    def blocks(self, chunk: Chunk) -> Iterator[Block]:
        """Unscaled, as partitions store them."""
        return (batch.apply(self._block) for batch in self.batches(chunk))

    def groups(self, batch: Batch, columns: dict[str, Column]) -> Array:
        """Equal for the rows that a fold keeps together. They are mixed anew, to be independent of the holdout."""
        assert self.split.duplicate_rule is not None
        groups = mix(self.split.duplicate_rule.groups(batch, self.read(columns)), 2**32)
        if not self.block_rows:
            return groups
        blocks = batch.row_ids // self.block_rows
        return mix(self.across_blocks.first_of(groups, blocks) if self.across_blocks else blocks, 2**32)

    def occurrences(self, batch: Batch, columns: dict[str, Column]) -> tuple[Array, Array]:
        """Returns a hash that the duplicates of a row share, and each row's time."""
        rule, window = self.split.duplicate_rule, self.split.window
        assert rule is not None
        assert window is not None
        row_hashes = rule.row_hashes(batch, self.read(columns))
        return rule.originals(batch, row_hashes), read_times(batch.table, window.column)

    def _block(self, batch: Batch) -> Block:
        rows, truth, columns = self.choose(batch)
        grouped = has_target_encodings(self.preprocessor) or (self.has_folds and not self.periods)
        groups = self.groups(batch, columns)[rows] if grouped else None
        block = {
            "X": training_features(self.preprocessor, select(columns, rows), groups),
            "row_ids": batch.row_ids[rows],
        }
        block |= self.target.block(truth)
        if self.roles.weight and not self.testing:
            block["weights"] = read_weights(batch.table, self.roles.weight, rows)
        if self.roles.ids:
            block["ids"] = batch.table.select(self.roles.ids).take(rows)
        if self.periods:
            block["periods"] = self.periods.folds(*self.occurrences(batch, columns))[rows]
        elif self.has_folds:
            block["groups"] = groups
        return block


@dataclass(frozen=True)
class TrainingRows:
    """What the first pass has found."""

    dataset: Dataset
    examples: Examples
    statistics: RowStatistics
    chunks: list[Chunk]
    chunk_rows: list[int]  # for training
    row_bytes: float  # of the features, as float64
    seen: SeenRows  # the record of them
    leakage: Leakage

    @property
    def class_totals(self) -> Array:
        return self.examples.target.totals(self.statistics.labels)

    def bytes_of(self, preprocessor: Preprocessor) -> float:
        """`row_bytes` under another preprocessing."""
        return self.statistics.row_bytes(preprocessor)

    def layout(
        self, engine: Engine, recipe: Recipe, cascade: Cascade, preprocessor: Preprocessor, device: str = "cpu"
    ) -> Layout:
        """How the rows are dealt into partitions for this recipe, whose fitted preprocessing is `preprocessor`."""
        target = self.examples.target.prepared_by(recipe.preprocess)
        model = recipe.model
        has_folds = model.has_deciding_probabilities or recipe.threshold.needs_folds or model.mean_correction
        examples = replace(self.examples, preprocessor=preprocessor, target=target, has_folds=has_folds)
        # The mean correction's fold stays random, since one in time would mix drift into the correction.
        if has_folds and examples.split.window and not isinstance(target, Values):
            occurrences = reduce(operator.add, engine.stream(_occurrences, self.chunks, examples))
            examples = replace(examples, periods=Periods.of(occurrences, FOLDS))
        sizes, limits = (
            (self.chunk_rows, self.bytes_of(preprocessor), engine.memory),
            (cascade.partitions, cascade.max_rows, device),
        )
        return plan_layout(examples.blocks, self.chunks, *sizes, preprocessor.scaling, recipe.seed, *limits)


def _occurrences(chunk: Chunk, examples: Examples) -> Occurrences:
    def of_batch(batch: Batch) -> Occurrences:
        rows, _, columns = examples.choose(batch)
        hashes, times = examples.occurrences(batch, columns)
        return Occurrences.of(hashes[rows], times[rows], times[rows])

    return reduce(operator.add, (batch.apply(of_batch) for batch in examples.batches(chunk)))


def scoring_chunks(engine: Engine, dataset: Dataset, roles: Roles, preprocessor: Preprocessor) -> Sequence[Chunk]:
    """Scoring costs more than reading, so even one row group is shared among all the workers."""
    rows = batch_rows_for(max(roles.row_bytes, 0 if preprocessor.sparse else 8.0 * preprocessor.width))
    share = -(-dataset.rows // (4 * engine.width * WINDOW)) * WINDOW
    return plan_chunks(dataset, rows, int(np.clip(share, min(4 * WINDOW, rows), rows)), most_cuts=2 * engine.width)
