"""A set of test rows, on which any model can be scored."""

import logging
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.cluster.engine import Engine
from pipeline.cluster.partitioning import mix
from pipeline.data.chunks import MOST_BATCH_ROWS, Batch, Chunk, plan_chunks
from pipeline.data.dataset import Dataset
from pipeline.errors import DataError
from pipeline.evaluate.explain import scores_at
from pipeline.evaluate.slices import Slice, listed, require_few, slice_columns, slices_of
from pipeline.prepare.examples import Examples, scoring_chunks
from pipeline.prepare.labels import read_labels
from pipeline.prepare.roles import scoring_roles
from pipeline.prepare.sampling import RowSample, select
from pipeline.prepare.split import Split, no_rows_meet_the_filters
from pipeline.prepare.targets import Target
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
    unknown: int  # rows with a label that the model lacks

    def __add__(self, other: "Scored") -> "Scored":
        both = {key: own + other.slices[key] for key, own in self.slices.items() if key in other.slices}
        require_few(slices := self.slices | other.slices | both)
        return Scored(self.summary + other.summary, slices, self.sample + other.sample, self.unknown + other.unknown)

    def slice_metrics(self, metrics: Callable[[Any], dict[str, float]]) -> list[dict[str, Any]]:
        return listed({key: metrics(each) for key, each in self.slices.items()})


@dataclass(frozen=True)
class TestRows:
    engine: Engine
    dataset: Dataset
    label: str | None
    split: Split
    by: Sequence[str] = ()

    def labels(self) -> set[Any]:
        chunks = plan_chunks(self.dataset, MOST_BATCH_ROWS, 8 * MOST_BATCH_ROWS)
        return set().union(*self.engine.stream(_labels, chunks, self.split, self.dataset.schema([self.label or ""])))

    def features(self, preprocessor: Preprocessor, target: Target, rows: int, most: int) -> Matrix:
        """Up to `most` of them, prepared, in seeded order. There are about `rows` in all."""
        examples = self._examples(preprocessor, target)[0]
        chunks = scoring_chunks(self.engine, self.dataset, examples.roles, preprocessor)
        parts = [
            part for found in self.engine.stream(_features, chunks, examples, most / max(rows, 1)) for part in found
        ]
        X, lots = (stack(column) for column in zip(*parts, strict=True))
        return X[np.argsort(lots)]

    def check(self, preprocessor: Preprocessor, target: Target) -> None:
        """Read every row once, so that a fault in them shows before a long fit and not after it."""
        examples, by = self._examples(preprocessor, target)
        chunks = scoring_chunks(self.engine, self.dataset, examples.roles, preprocessor)
        rows, unknown, slices = 0, 0, set[Slice]()
        for found in self.engine.stream(_count, chunks, examples, by):
            rows, unknown = rows + found[0], unknown + found[1]
            require_few(slices := slices | found[2])
        if self.split.all_test:
            self._judge(rows, unknown, target)

    def score(self, model: Model, target: Target, summarise: Summarise, checked: bool = False) -> Scored:
        examples, by = self._examples(model.preprocessor, target)
        chunks = scoring_chunks(self.engine, self.dataset, examples.roles, model.preprocessor)
        shared = (examples, model, summarise, by, self.engine.threads_for(len(chunks)))
        total: Scored = reduce(operator.add, self.engine.stream(_score_chunk, chunks, *shared))
        if not checked:
            self._judge(total.summary.rows, total.unknown, target)
        elif not self.split.all_test:  # which `check` does not judge
            self._warn_of_unknown(total.unknown)
        return total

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

    def _examples(self, preprocessor: Preprocessor, target: Target) -> tuple[Examples, list[str]]:
        roles = scoring_roles(self.dataset, preprocessor.inputs, self.label, [])
        by = slice_columns(self.dataset, self.by)
        roles = replace(roles, schema=pa.schema({field.name: field for field in (*by, *roles.schema)}.values()))
        return Examples(roles, preprocessor, replace(target, column=roles.label), self.split, testing=True), by.names


def _labels(chunk: Chunk, split: Split, schema: Any) -> set[Any]:
    found = (
        batch.apply(lambda part: read_labels(part.table, schema.names[0])) for batch in split.batches(chunk, schema)
    )
    return {label for _, labels in found for label in labels}


def _features(chunk: Chunk, examples: Examples, share: float) -> list[tuple[Matrix, Array]]:
    def draw(batch: Batch) -> tuple[Matrix, Array]:
        rows, _, columns = examples.choose(batch)
        drawn = (lots := mix(batch.row_ids[rows], 2**32 + 2) / 2.0**64) <= share
        return examples.preprocessor.transform(select(columns, rows[drawn])), lots[drawn]

    return [batch.apply(draw) for batch in examples.batches(chunk)]


def _count(chunk: Chunk, examples: Examples, by: list[str]) -> tuple[int, int, set[Slice]]:
    def count(batch: Batch) -> tuple[int, int, set[Slice]]:
        rows, truth, columns = examples.choose(batch)
        examples.preprocessor.encode(select(columns, rows))
        return len(rows), examples.target.unknown(truth), {key for key, _ in slices_of(batch.table, by, rows)}

    rows, unknown, slices = zip(*(batch.apply(count) for batch in examples.batches(chunk)), strict=True)
    return sum(rows), sum(unknown), set().union(*slices)


def _score_chunk(
    chunk: Chunk, examples: Examples, model: Model, summarise: Summarise, by: list[str], threads: int
) -> Scored:
    def score(batch: Batch) -> Scored:
        rows, truth, columns = examples.choose(batch)
        scores = model.score(examples.preprocessor.transform(columns := select(columns, rows)), threads)
        slices = {
            key: summarise(scores_at(scores, at), truth[at], SLICE_VALUES)
            for key, at in slices_of(batch.table, by, rows)
        }
        sample = RowSample.of(batch, rows, columns, examples.roles.row_bytes)
        return Scored(summarise(scores, truth), slices, sample, examples.target.unknown(truth))

    return reduce(operator.add, (batch.apply(score) for batch in examples.batches(chunk)))
