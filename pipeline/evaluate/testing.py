"""A set of test rows, on which any model can be scored."""

import logging
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.cluster.engine import Engine
from pipeline.data.chunks import Batch, Chunk
from pipeline.data.dataset import Dataset
from pipeline.errors import DataError
from pipeline.evaluate.class_summary import ClassSummary, summarise_classes
from pipeline.evaluate.metrics import metrics_of
from pipeline.evaluate.slices import Slice, listed, require_few, slice_columns, slices_of
from pipeline.prepare.examples import Examples, scoring_chunks
from pipeline.prepare.labels import UNKNOWN
from pipeline.prepare.roles import scoring_roles
from pipeline.prepare.sampling import RowSample, select
from pipeline.prepare.split import Split, no_rows_meet_the_filters
from svm_core.stored.classifier import Classifier, Scores
from svm_core.stored.model import Model
from svm_core.stored.preprocessor import Preprocessor

SLICE_VALUES = 20_000  # distinct scores that a slice's curves keep
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scored:
    """What one pass over the test rows finds."""

    summary: ClassSummary
    slices: dict[Slice, ClassSummary]
    sample: RowSample

    def __add__(self, other: "Scored") -> "Scored":
        both = {key: own + other.slices[key] for key, own in self.slices.items() if key in other.slices}
        require_few(slices := self.slices | other.slices | both)
        return Scored(self.summary + other.summary, slices, self.sample + other.sample)

    def slice_metrics(self, with_probabilities: bool) -> list[dict[str, Any]]:
        def of(part: ClassSummary) -> dict[str, float]:
            positives = {"positive_rows": int(part.confusion[part.positive].sum())} if len(part.margins) == 2 else {}
            return metrics_of(part, with_probabilities, margins=False) | positives

        return listed({key: of(each) for key, each in self.slices.items()})


@dataclass(frozen=True)
class TestRows:
    engine: Engine
    dataset: Dataset
    label: str
    split: Split
    by: Sequence[str] = ()

    def check(self, preprocessor: Preprocessor, classes: tuple[Any, ...]) -> None:
        """Read every row once, so that a fault in them shows before a long fit and not after it."""
        examples, by = self._examples(preprocessor, classes)
        chunks = scoring_chunks(self.engine, self.dataset, examples.roles, preprocessor)
        rows, unknown, slices = 0, 0, set[Slice]()
        for found in self.engine.stream(_count, chunks, examples, by):
            rows, unknown = rows + found[0], unknown + found[1]
            require_few(slices := slices | found[2])
        if self.split.all_test:
            self._judge(rows, unknown, classes)

    def score(self, model: Model, positive: int, checked: bool = False) -> Scored:
        """`positive` is the class that the metrics are about, which need not be the model's own."""
        examples, by = self._examples(model.preprocessor, model.classes)
        chunks = scoring_chunks(self.engine, self.dataset, examples.roles, model.preprocessor)
        shared = (examples, model.classifier, positive, by, self.engine.threads_for(len(chunks)))
        total: Scored = reduce(operator.add, self.engine.stream(_score_chunk, chunks, *shared))
        if not checked:
            self._judge(total.summary.rows, total.summary.confusion[-1].sum(), model.classes)
        elif not self.split.all_test:  # which `check` does not judge
            self._warn_of_unknown(total.summary.confusion[-1].sum())
        return total

    @property
    def _where(self) -> str:
        return f"{self.dataset.location}: column {self.label!r}"

    def _warn_of_unknown(self, rows: int) -> None:
        if rows:
            log.warning("%s has %d row(s) with a label that the model lacks; they count as errors", self._where, rows)

    def _judge(self, rows: int, unknown: int, classes: tuple[Any, ...]) -> None:
        if not rows and self.split.conditions:
            raise no_rows_meet_the_filters(self.dataset.location)
        if rows == unknown:
            raise DataError(f"{self._where} has no row with one of the model's classes, {list(classes)[:20]}")
        self._warn_of_unknown(unknown)
        if self.split.all_test and not self.split.conditions and rows < self.dataset.rows:
            log.warning("%s has %d null(s); those rows are not scored", self._where, self.dataset.rows - rows)

    def _examples(self, preprocessor: Preprocessor, classes: tuple[Any, ...]) -> tuple[Examples, list[str]]:
        roles, by = (
            scoring_roles(self.dataset, preprocessor.inputs, self.label, []),
            slice_columns(self.dataset, self.by),
        )
        roles = replace(roles, schema=pa.schema({field.name: field for field in (*by, *roles.schema)}.values()))
        return Examples(roles, preprocessor, classes, self.split, testing=True), by.names


def _count(chunk: Chunk, examples: Examples, by: list[str]) -> tuple[int, int, set[Slice]]:
    def count(batch: Batch) -> tuple[int, int, set[Slice]]:
        rows, codes, columns = examples.choose(batch)
        examples.preprocessor.encode(select(columns, rows))
        return len(rows), int(np.sum(codes == UNKNOWN)), {key for key, _ in slices_of(batch.table, by, rows)}

    rows, unknown, slices = zip(*(batch.apply(count) for batch in examples.batches(chunk)), strict=True)
    return sum(rows), sum(unknown), set().union(*slices)


def _score_chunk(
    chunk: Chunk, examples: Examples, classifier: Classifier, positive: int, by: list[str], threads: int
) -> Scored:
    def score(batch: Batch) -> Scored:
        rows, codes, columns = examples.choose(batch)
        scores = classifier.score(examples.preprocessor.transform(columns := select(columns, rows)), threads)
        slices = {
            key: summarise_classes(
                Scores._make(None if each is None else each[at] for each in scores), codes[at], positive, SLICE_VALUES
            )
            for key, at in slices_of(batch.table, by, rows)
        }
        return Scored(
            summarise_classes(scores, codes, positive),
            slices,
            RowSample.of(batch, rows, columns, examples.roles.row_bytes),
        )

    return reduce(operator.add, (batch.apply(score) for batch in examples.batches(chunk)))
