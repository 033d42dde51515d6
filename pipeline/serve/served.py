"""One version of a model, from a request's bytes to its answer's."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pipeline.columns.kinds import kind_for
from pipeline.errors import DataError, brief
from pipeline.evaluate.attributions.explainer import Explainer
from pipeline.evaluate.explain import reasons
from pipeline.jsonable import finite
from pipeline.serve.bodies import JSON, PARQUET, read_body
from pipeline.serve.refusals import LacksAColumn, Refusal, too_large
from svm_core.stored.columns import Column, ColumnError, MissingColumnError, at_rows, count_rows
from svm_core.stored.intervals import IntervalError
from svm_core.stored.machines import KernelMachine
from svm_core.stored.matrices import Array
from svm_core.stored.model import Model

# Within both, an answer takes some milliseconds at most.
QUICK_BYTES, QUICK_MULTIPLY_ADDS = 32 << 10, 5e7
MOST_FEATURES_AT_ONCE = 1 << 22
BYTES_PER_REASON = 64
# The multiply-adds that reasons may take for each byte of the size limit. At the default limit that is about 20 s
# of one core (`make bench SUITE=reasons`), so that an admitted request ends within the usual timeout.
REASON_WORK_PER_BYTE = 4000


class Answer(NamedTuple):
    body: bytes
    columns: dict[str, Column]
    predictions: Array
    by: "Served"  # the version that gave it


@dataclass(frozen=True)
class Served:
    model: Model
    version: str  # digits, or hexadecimal: never a user's text

    def answer(self, body: bytes, kind: str, most_bytes: int, threads: int) -> Answer:
        try:
            columns, table = read_body(body, kind, self.model, most_bytes)
            params = table.params if isinstance(table.params, dict) else {}  # unknown ones are ignored, as by MLflow
            model = self.model.with_interval(params.get("interval"))
            outputs = self._outputs(model, columns, self._reasons_asked(params, _count(columns), most_bytes), threads)
        except IntervalError as error:
            raise Refusal(f"params.interval cannot be used: {error}") from None
        except MissingColumnError as error:
            raise LacksAColumn(brief(error), code="INVALID_PARAMETER_VALUE") from None
        except (ColumnError, OverflowError) as error:
            raise Refusal(brief(error), code="INVALID_PARAMETER_VALUE") from None
        fields = {name: values.tolist() for name, values in outputs.items()}
        for name, values in table.ids.items():
            while name in fields:  # as in a file of predictions
                name = f"input_{name}"
            fields[name] = finite(list(values))
        records = [dict(zip(fields, row, strict=True)) for row in zip(*fields.values(), strict=True)]
        text = json.dumps(records if table.bare else {"predictions": records}, default=str)
        return Answer(text.encode(), columns, outputs["prediction"], self)

    def _outputs(self, model: Model, columns: dict[str, Column], reason_count: int, threads: int) -> dict[str, Array]:
        """Scores a block of rows at a time, because one short cell can become a hundred features or more."""
        preprocessor = model.preprocessor

        def outputs_of(block: dict[str, Column]) -> dict[str, Array]:
            X = preprocessor.transform(block)
            scores = model.score(X, threads)
            outputs = model.outputs(scores)
            if reason_count:
                for name, values in reasons(self._explainer, block, X, scores, reason_count, threads).items():
                    outputs[name] = np.fromiter(values.to_pylist(), object, len(values))
            return outputs

        rows, height = _count(columns), self._block_rows
        if rows <= height:
            return outputs_of(columns)
        parts = [outputs_of(at_rows(columns, slice(top, top + height))) for top in range(0, rows, height)]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _reasons_asked(self, params: dict[str, Any], rows: int, most_bytes: int) -> int:
        """How many for each row."""
        count = params.get("reasons", 0)
        if type(count) is not int or count < 0:
            raise Refusal(f"params.reasons must be a whole number of at least 0, not {count!r:.50}")
        count = min(count, len(self.model.preprocessor.inputs))
        if count * rows * BYTES_PER_REASON > most_bytes:
            raise too_large("an answer with so many reasons", most_bytes)
        if count and rows > (most := max(1, int(most_bytes * REASON_WORK_PER_BYTE / self._explainer.row_work))):
            raise too_large(f"the work of this model's reasons for more than {most} rows", most_bytes)
        return count

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self.model)

    @cached_property
    def _block_rows(self) -> int:
        preprocessor = self.model.preprocessor
        widths = zip(preprocessor.inputs, (span.stop - span.start for span in preprocessor.spans), strict=True)
        dense = [width for spec, width in widths if not (preprocessor.sparse and kind_for(spec).is_wide)]
        return max(1, MOST_FEATURES_AT_ONCE // max(1, sum(dense)))

    def is_quick(self, body: bytes, kind: str) -> bool:
        """Whether handing the request to a thread would cost about as much as answering it."""
        if kind == PARQUET or len(body) > QUICK_BYTES or b'"reasons"' in body:
            return False
        machine, preprocessor = self.model.machine, self.model.preprocessor
        most_rows = max(
            len(body) / (2 * len(preprocessor.inputs)), body.count(b"{")
        )  # a record may leave out every key
        work_per_row = preprocessor.width + machine.row_work(0)
        if isinstance(machine, KernelMachine):  # a row of any width meets only the values that the vectors hold
            work_per_row = machine.vectors.size + 12 * len(machine.beta)
        return most_rows * work_per_row <= QUICK_MULTIPLY_ADDS

    def tried(self) -> "Served":
        """Answers one request, so that a damaged model shows now and no caller waits for code to compile."""
        record = {spec.name: spec.example for spec in self.model.preprocessor.inputs}
        try:
            self.answer(json.dumps({"dataframe_records": [record]}).encode(), JSON, len(record), 1)
        except (Refusal, ValueError, IndexError, TypeError) as error:
            raise DataError(
                f"version {self.version} of the model is damaged: it fails on a trial row ({brief(error)})"
            ) from None
        return self


def _count(columns: dict[str, Column]) -> int:
    return count_rows(next(iter(columns.values())))
