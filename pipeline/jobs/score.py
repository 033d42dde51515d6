"""`predict` and `evaluate`: a stored model on new data."""

import logging
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from pipeline.cluster.connect import open_engine
from pipeline.config.schema import Config
from pipeline.data.chunks import Batch, Chunk
from pipeline.data.listing import list_files
from pipeline.data.storage import locate
from pipeline.errors import ConfigError
from pipeline.evaluate.metrics import metrics_of
from pipeline.evaluate.testing import TestRows
from pipeline.jobs.models import open_model
from pipeline.prepare.encoders import columns_of
from pipeline.prepare.examples import scoring_chunks
from pipeline.prepare.roles import Roles, scoring_roles
from pipeline.prepare.sources import open_for_scoring
from pipeline.prepare.split import Split
from pipeline.train.supervisor import Listener
from pipeline.train.support_table import label_array, with_ids
from svm_core.monitor import Event
from svm_core.stored.model import Model

log = logging.getLogger(__name__)


def predict(model_uri: str, source: str, output: str, config: Config, progress: Listener) -> dict[str, Any]:
    dataset, target = open_for_scoring(source, config.data, allow_empty=True), locate(output)
    if output.endswith("/") or target.info().type == fs.FileType.Directory:
        target = target / "predictions.parquet"
    inside = f"{target}".startswith(f"{locate(source)}/") and not target.path.rpartition("/")[2].startswith(("_", "."))
    if inside or str(target) in {str(file.place) for file in list_files(source)}:
        raise ConfigError(f"the output {target} would {'become part of' if inside else 'replace'} the input")
    model = open_model(model_uri, config.mlflow)
    ids = config.data.id or [name for name in model.ids if dataset.find(name) in dataset.columns]
    if len(ids) < len(model.ids) and not config.data.id:
        log.warning("%s lacks some of the model's id columns, %s", source, list(model.ids))
    roles = scoring_roles(dataset, model.preprocessor.inputs, None, ids)
    split, rows = Split.for_scoring(dataset, config.data), 0
    empty = _predictions(model, roles, 1, Batch(roles.schema.empty_table(), ()))

    with (
        open_engine(config.cluster) as engine,
        target.written_whole() as stream,
        pq.ParquetWriter(stream, empty.schema) as writer,
    ):
        chunks = scoring_chunks(engine, dataset, roles, model.preprocessor)
        for done, table in enumerate(
            engine.stream(_predict_chunk, chunks, split, model, roles, engine.threads_for(len(chunks))), 1
        ):
            writer.write_table(table)
            rows += len(table)
            progress(Event("chunk", done, total=len(chunks)))
    return {"status": "predicted", "rows": rows, "output": str(target), "columns": empty.column_names}


def evaluate(model_uri: str, source: str, config: Config) -> dict[str, Any]:
    dataset, model = open_for_scoring(source, config.data), open_model(model_uri, config.mlflow)
    label = config.data.label if "label" in config.data.model_fields_set else model.label
    with open_engine(config.cluster) as engine:
        tally = TestRows(engine, dataset, label, Split.for_scoring(dataset, config.data)).score(model)
    metrics = metrics_of(tally, model.classifier.has_probabilities)
    return {
        "status": "evaluated",
        "metrics": metrics,
        "classes": model.classes,
        "confusion_matrix": tally.confusion[:-1].tolist(),
    }


def _predict_chunk(chunk: Chunk, split: Split, model: Model, roles: Roles, threads: int) -> Any:
    return pa.concat_tables(
        batch.apply(lambda part: _predictions(model, roles, threads, part))
        for batch in split.batches(chunk, roles.schema)
    )


def _predictions(model: Model, roles: Roles, threads: int, batch: Batch) -> Any:
    scores = model.classifier.score(model.preprocessor.transform(columns_of(batch.table, roles.inputs)), threads)
    table = pa.table(model.outputs(scores) | {"prediction": label_array(model).take(scores.codes)})
    return with_ids(table, batch.table.select(roles.ids))
