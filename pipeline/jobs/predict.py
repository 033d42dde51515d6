"""`predict`: a stored model's answers for new rows, as one file."""

import logging
import operator
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from pipeline.cluster.connect import open_engine
from pipeline.config.schema import Config
from pipeline.data.chunks import Batch, Chunk, Span
from pipeline.data.listing import list_files
from pipeline.data.outputs import output_place
from pipeline.data.writers import table_writer
from pipeline.evaluate.drift import drift_of, warn_of
from pipeline.evaluate.explain import reasons
from pipeline.jobs.models import model_files, open_to_score
from pipeline.prepare.encoders import columns_of
from pipeline.prepare.examples import scoring_chunks
from pipeline.prepare.roles import Roles, scoring_roles
from pipeline.prepare.sampling import RowSample
from pipeline.prepare.sources import open_for_scoring
from pipeline.prepare.split import Split
from pipeline.prepare.tables import label_array, with_ids
from pipeline.tasks import task_of
from pipeline.train.supervisor import Listener
from svm_core.monitor import Event
from svm_core.stored.model import Model

log = logging.getLogger(__name__)


def predict(model_uri: str, source: str, output: str, config: Config, progress: Listener) -> dict[str, Any]:
    dataset = open_for_scoring(source, config.data, allow_empty=True)
    inputs = [*(file.place for file in list_files(source)), *model_files(model_uri)]
    target = output_place(output, "predictions.parquet", inputs, source)
    model = open_to_score(model_uri, config)
    ids = config.data.id or [name for name in model.ids if dataset.find(name) in dataset.columns]
    if len(ids) < len(model.ids) and not config.data.id:
        log.warning("%s lacks some of the model's id columns, %s", source, list(model.ids))
    roles = scoring_roles(dataset, model.preprocessor.inputs, None, ids)
    id_types = [dataset.columns[name].extension_type for name in roles.ids]
    scorer = _Scorer(model, roles, Split.for_scoring(dataset, config.data), config.predict.reasons, id_types)
    empty, sample, predicted = scorer.batch(1, Batch(roles.schema.empty_table(), (Span(dataset.files[0], 0, 0),)))

    with table_writer(target, empty.schema) as write, open_engine(config.cluster) as engine:
        chunks = scoring_chunks(engine, dataset, roles, model.preprocessor)
        for done, part in enumerate(engine.stream(_predict_chunk, chunks, scorer, engine.threads_for(len(chunks))), 1):
            write(part.table)
            sample, predicted = sample + part.sample, predicted + part.predicted
            progress(Event("chunk", done, total=len(chunks)))
    warn_of(drift := drift_of(model, sample) + task_of(model).drift(model, predicted))
    return {
        "status": "predicted",
        "rows": predicted.rows,
        "output": str(target),
        "columns": empty.column_names,
        "drift": drift,
    }


class _Predictions(NamedTuple):
    table: Any
    sample: RowSample
    predicted: Any  # the task's summary


@dataclass(frozen=True)
class _Scorer:
    model: Model
    roles: Roles
    split: Split
    reasons: int
    id_types: list[Any]  # where an id's is an extension, such as a UUID

    def batch(self, threads: int, batch: Batch) -> _Predictions:
        model, columns = self.model, columns_of(batch.table, self.roles.inputs)
        scores = model.score(X := model.preprocessor.transform(columns), threads)
        outputs = (plain := model.outputs(scores)) | {"prediction": label_array(model, plain["prediction"])}
        outputs |= {"reasons": reasons(model, X, scores, self.reasons, threads)} if self.reasons else {}
        return _Predictions(
            with_ids(pa.table(outputs), self._ids(batch)),
            RowSample.of(batch, np.arange(len(batch)), columns, self.roles.row_bytes),
            task_of(model).unlabelled(model, scores),
        )

    def _ids(self, batch: Batch) -> Any:
        ids = batch.table.select(self.roles.ids)
        for at, kind in enumerate(self.id_types):
            if kind is not None:
                ids = ids.set_column(at, ids.column_names[at], kind.wrap_array(ids[at].cast(kind.storage_type)))
        return ids


def _predict_chunk(chunk: Chunk, scorer: _Scorer, threads: int) -> _Predictions:
    batches = scorer.split.batches(chunk, scorer.roles.schema)
    tables, samples, counts = zip(*(batch.apply(partial(scorer.batch, threads)) for batch in batches), strict=True)
    return _Predictions(pa.concat_tables(tables), reduce(operator.add, samples), reduce(operator.add, counts))
