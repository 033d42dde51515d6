"""A set of test rows, on which any model can be scored."""

import logging
import operator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from pipeline.cluster.engine import Engine
from pipeline.data.chunks import Batch, Chunk
from pipeline.data.dataset import Dataset
from pipeline.errors import DataError
from pipeline.evaluate.tally import Tally, tally_chunk
from pipeline.prepare.examples import Examples, scoring_chunks
from pipeline.prepare.labels import UNKNOWN
from pipeline.prepare.roles import scoring_roles
from pipeline.prepare.split import Split, no_rows_meet_the_filters
from pipeline.prepare.survey import select
from svm_core.stored.matrices import Array
from svm_core.stored.model import Model
from svm_core.stored.preprocessor import Preprocessor

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TestRows:
    engine: Engine
    dataset: Dataset
    label: str
    split: Split

    def check(self, preprocessor: Preprocessor, classes: tuple[Any, ...]) -> None:
        """Read every row once, so that a fault in them shows before a long fit and not after it."""
        examples = self._examples(preprocessor, classes)
        chunks = scoring_chunks(self.engine, self.dataset, examples.roles, preprocessor)
        rows, unknown = sum(self.engine.stream(_count, chunks, examples), np.zeros(2, int))
        self._judge(rows, unknown, classes)

    def score(self, model: Model, checked: bool = False) -> Tally:
        examples = self._examples(model.preprocessor, model.classes)
        chunks = scoring_chunks(self.engine, self.dataset, examples.roles, model.preprocessor)
        threads = self.engine.threads_for(len(chunks))
        total: Tally = reduce(
            operator.add, self.engine.stream(tally_chunk, chunks, examples, model.classifier, threads)
        )
        if not checked:
            self._judge(total.rows, total.confusion[-1].sum(), model.classes)
        elif not self.split.all_test:  # which `check` never reads
            self._warn_of_unknown(total.confusion[-1].sum())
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

    def _examples(self, preprocessor: Preprocessor, classes: tuple[Any, ...]) -> Examples:
        roles = scoring_roles(self.dataset, preprocessor.inputs, self.label, [])
        return Examples(roles, preprocessor, classes, self.split, testing=True)


def _count(chunk: Chunk, examples: Examples) -> Array:
    def count(batch: Batch) -> Array:
        rows, codes, columns = examples.choose(batch)
        examples.preprocessor.encode(select(columns, rows))
        return np.array([len(rows), np.sum(codes == UNKNOWN)])

    return sum((batch.apply(count) for batch in examples.batches(chunk)), np.zeros(2, int))
