"""A set of test rows, on which any model can be scored."""

import logging
import operator
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.cluster.engine import Engine
from pipeline.cluster.partitioning import mix
from pipeline.columns.labels import read_labels
from pipeline.columns.roles import scoring_roles
from pipeline.columns.sampling import RowSample, select
from pipeline.columns.targets import Target
from pipeline.data.chunks import MOST_BATCH_ROWS, Batch, Chunk, plan_chunks
from pipeline.data.dataset import Dataset
from pipeline.duplicates.seen import SeenRows
from pipeline.errors import DataError
from pipeline.evaluate.repeats import Repeats
from pipeline.evaluate.row_scores import RowScores, scores_at
from pipeline.evaluate.slices import Slice, listed, require_few, slice_columns, slices_of
from pipeline.prepare.examples import Examples, scoring_chunks
from pipeline.results import SliceEntry
from pipeline.splitting.split import Split, no_rows_meet_the_filters
from svm_core.stored.matrices import Array, Matrix, stack
from svm_core.stored.model import Model
from svm_core.stored.preprocessor import Preprocessor

SLICE_VALUES = 20_000  # distinct scores that a slice's curves keep
log = logging.getLogger(__name__)


Summarise = Callable[..., Any]  # from a model's scores, the truth, and perhaps a size, to something that adds up


@dataclass(frozen=True)
class Scored:
    """What one pass over the test rows finds."""

    summary: Any
    slices: dict[Slice, Any]
    sample: RowSample
    rows: RowScores
    repeats: Repeats
    unknown: int  # rows with a label that the model lacks

    def __add__(self, other: "Scored") -> "Scored":
        both = {key: own + other.slices[key] for key, own in self.slices.items() if key in other.slices}
        slices = self.slices | other.slices | both
        require_few(slices)
        return Scored(
            self.summary + other.summary,
            slices,
            self.sample + other.sample,
            self.rows + other.rows,
            self.repeats + other.repeats,
            self.unknown + other.unknown,
        )

    def slice_metrics(self, metrics: Callable[[Any], dict[str, float]]) -> list[SliceEntry]:
        return listed({key: metrics(each) for key, each in self.slices.items()})


@dataclass(frozen=True)
class TestRows:
    engine: Engine
    dataset: Dataset
    label: str | None
    split: Split
    by: Sequence[str] = ()
    without: SeenRows | None = None  # duplicates of these training rows are left out

    def labels(self) -> Counter[Any]:
        chunks = plan_chunks(self.dataset, MOST_BATCH_ROWS, 8 * MOST_BATCH_ROWS)
        return sum(self.engine.stream(_labels, chunks, self.split, self.dataset.schema([self.label or ""])), Counter())

    def features(self, preprocessor: Preprocessor, target: Target, rows: int, most: int) -> Matrix:
        """Up to `most` of them, prepared, in seeded order. There are about `rows` in all."""
        examples = self.examples(preprocessor, target, None)[0]
        chunks = scoring_chunks(self.engine, self.dataset, examples.roles, preprocessor)
        parts = [
            part for found in self.engine.stream(_features, chunks, examples, most / max(rows, 1)) for part in found
        ]
        X, lots = (stack(column) for column in zip(*parts, strict=True))
        return X[np.argsort(lots)]

    def check(self, preprocessor: Preprocessor, target: Target, seen: SeenRows) -> Repeats:
        """Read every row once, so that a fault in them shows before a long fit and not after it."""
        examples, by = self.examples(preprocessor, target, seen)
        chunks = scoring_chunks(self.engine, self.dataset, examples.roles, preprocessor)
        repeats, unknown, slices = Repeats(), 0, set[Slice]()
        for found in self.engine.stream(_count, chunks, examples, by, seen):
            repeats, unknown, slices = repeats + found[0], unknown + found[1], slices | found[2]
            require_few(slices)
        if self.split.all_test:
            self._judge(repeats.rows, unknown, target)
        return repeats

    def score(self, model: Model, target: Target, summarise: Summarise, checked: bool = False) -> Scored:
        seen = self.record_of(model)
        examples, by = self.examples(model.preprocessor, target, seen)
        chunks = scoring_chunks(self.engine, self.dataset, examples.roles, model.preprocessor)
        tested = replace(model.for_testing(), seen_rows=None).on(self.engine.device)
        shared = (examples, tested, seen, summarise, by, self.engine.threads_for(len(chunks)))
        total: Scored = reduce(operator.add, self.engine.stream(_score_chunk, chunks, *shared))
        if not checked:
            self._judge(total.summary.rows, total.unknown, target)
        elif not self.split.all_test:  # which `check` does not judge
            self._warn_of_unknown(total.unknown)
        return total

    def record_of(self, model: Model) -> SeenRows | None:
        """Of its training rows. None if these rows lack a column of the record, which the model itself has dropped."""
        seen = SeenRows.of_model(model)
        dropped = tuple(spec for spec in seen.rule.inputs if spec in model.preprocessor.dropped) if seen else ()
        try:
            if dropped:
                scoring_roles(self.dataset, dropped, None, [])
        except DataError:
            return None
        return seen

    @property
    def _where(self) -> str:
        return f"{self.dataset.location}: column {self.label!r}"

    def _warn_of_unknown(self, rows: int) -> None:
        if rows:
            log.warning("%s has %d row(s) with a label that the model lacks; they count as errors", self._where, rows)

    def _judge(self, rows: int, unknown: int, target: Target) -> None:
        if not rows and self.split.conditions:
            raise no_rows_meet_the_filters(self.dataset.location)
        if rows == unknown:
            wanted = f"one of the model's classes, {list(target.classes)[:20]}" if target.classes[1:] else "a label"
            raise DataError(f"{self._where} has no row with {wanted}")
        self._warn_of_unknown(unknown)
        if self.split.all_test and not self.split.conditions and rows < self.dataset.rows:
            log.warning("%s has %d null(s); those rows are not scored", self._where, self.dataset.rows - rows)

    def examples(self, preprocessor: Preprocessor, target: Target, seen: SeenRows | None) -> tuple[Examples, list[str]]:
        """The rows with the model's columns, its ids where the files have them, and those of the slices."""
        ids = [self.dataset.find(name) for name in seen.rule.ids] if seen else []
        if not all(name in self.dataset.columns and not self.dataset.columns[name].absent for name in ids):
            ids = []
        roles = scoring_roles(self.dataset, preprocessor.inputs, self.label, ids)
        by = slice_columns(self.dataset, self.by)
        compared = self._compared_columns(preprocessor, seen)
        roles = replace(
            roles, schema=pa.schema({field.name: field for field in (*by, *compared, *roles.schema)}.values())
        )
        target = replace(target, column=roles.label)
        return Examples(roles, preprocessor, target, self.split, testing=True, without=self.without), by.names

    def _compared_columns(self, preprocessor: Preprocessor, seen: SeenRows | None) -> Any:
        """Those by which rows are known again, but which the model does not read."""
        read = {spec.name for spec in preprocessor.inputs}
        others = {spec.name: spec for each in (seen, self.without) if each for spec in each.rule.inputs}
        inputs = tuple(spec for name, spec in others.items() if name not in read)
        return scoring_roles(self.dataset, inputs, None, []).schema if inputs else ()


def _labels(chunk: Chunk, split: Split, schema: Any) -> Counter[Any]:
    counts = Counter[Any]()
    for batch in split.batches(chunk, schema):
        codes, labels = batch.apply(lambda part: read_labels(part.table, schema.names[0]))
        counts.update(dict(zip(labels, np.bincount(codes[codes >= 0]).tolist(), strict=True)))
    return counts


def _features(chunk: Chunk, examples: Examples, share: float) -> list[tuple[Matrix, Array]]:
    def draw(batch: Batch) -> tuple[Matrix, Array]:
        rows, _, columns = examples.choose(batch)
        drawn = (lots := mix(batch.row_ids[rows], 2**32 + 2) / 2.0**64) <= share
        return examples.preprocessor.transform(select(columns, rows[drawn])), lots[drawn]

    return [batch.apply(draw) for batch in examples.batches(chunk)]


def _count(chunk: Chunk, examples: Examples, by: list[str], seen: SeenRows) -> tuple[Repeats, int, set[Slice]]:
    def count(batch: Batch) -> tuple[Repeats, int, set[Slice]]:
        rows, truth, columns = examples.choose(batch)
        examples.preprocessor.encode(select(columns, rows))
        row_hashes = {name: each[rows] for name, each in seen.rule.row_hashes(batch, examples.read(columns)).items()}
        slices = {key for key, _ in slices_of(batch.table, by, rows)}
        return Repeats.of(seen, row_hashes), examples.target.unknown(truth), slices

    repeats, unknown, slices = zip(*(batch.apply(count) for batch in examples.batches(chunk)), strict=True)
    return sum(repeats, Repeats()), sum(unknown), set().union(*slices)


def _score_chunk(
    chunk: Chunk,
    examples: Examples,
    model: Model,
    seen: SeenRows | None,
    summarise: Summarise,
    by: list[str],
    threads: int,
) -> Scored:
    def score(batch: Batch) -> Scored:
        rows, truth, columns = examples.choose(batch)
        lots = mix(batch.row_ids[rows], 2**32 + 3)
        groups, row_hashes, repeats = lots, {}, Repeats()
        if seen:
            row_hashes = seen.rule.row_hashes(batch, examples.read(columns))
            groups = seen.rule.groups_of(batch, row_hashes)[rows]
            row_hashes = {name: each[rows] for name, each in row_hashes.items()}
            repeats = Repeats.of(seen, row_hashes)
        columns = select(columns, rows)
        scores = model.score(examples.preprocessor.transform(columns), threads)
        slices = {
            key: summarise(scores_at(scores, at), truth[at], SLICE_VALUES)
            for key, at in slices_of(batch.table, by, rows)
        }
        sample = RowSample.of(batch, rows, columns, examples.roles.row_bytes)
        kept = RowScores.of(lots, truth, scores, groups, row_hashes)
        return Scored(summarise(scores, truth), slices, sample, kept, repeats, examples.target.unknown(truth))

    return reduce(operator.add, (batch.apply(score) for batch in examples.batches(chunk)))
