"""`predict`: a stored model's answers for new rows, as one file."""

import operator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from pipeline.cluster.connect import open_engine
from pipeline.cluster.devices import obstacle_to_scoring, say_if_unused
from pipeline.columns.kinds import columns_of
from pipeline.columns.outputs import label_array, source_columns, with_ids
from pipeline.columns.roles import Roles, scoring_roles
from pipeline.columns.sampling import RowSample
from pipeline.config.schema import Config, Data
from pipeline.data.chunks import Batch, Chunk, Span
from pipeline.data.dataset import Dataset
from pipeline.data.listing import list_files
from pipeline.data.outputs import output_place
from pipeline.data.writers import columns_written, table_writer
from pipeline.errors import ConfigError, DataError
from pipeline.evaluate.attributions.explainer import Explainer
from pipeline.evaluate.drift import drift_of
from pipeline.evaluate.explain import reasons
from pipeline.evaluate.outcome_drift import moved_predictions, predictions_of
from pipeline.prepare.examples import scoring_chunks
from pipeline.report.drift import announce
from pipeline.results import PredictResult
from pipeline.splitting.sources import open_for_scoring
from pipeline.splitting.split import Split
from pipeline.track.models import model_files, open_to_score
from pipeline.training.journal import Listener
from svm_core.monitor import Event
from svm_core.stored.intervals import IntervalError
from svm_core.stored.model import Model


def predict(model_uri: str, source: str, output: str, config: Config, progress: Listener) -> PredictResult:
    dataset = open_for_scoring(source, config.data, allow_empty=True)
    listed = list_files(source)
    inputs = [*(file.place for file in listed), *model_files(model_uri)]
    target = output_place(output, "predictions.parquet", inputs, source)
    named = open_to_score(model_uri, config)
    model, origin = named.model, {"model_name": named.name, "model_version": named.version}
    answering = _with_interval(model, config.predict.interval)
    roles = scoring_roles(dataset, model.preprocessor.inputs, None, _id_columns(model, dataset, config.data))
    id_types = [dataset.columns[name].extension_type for name in roles.ids]
    # The output's n-th row answers the input's n-th only for one file, read whole.
    with_sources = not roles.ids and (len(listed) > 1 or bool(config.data.filters))
    split = Split.for_scoring(dataset, config.data)
    explainer = Explainer(model) if config.predict.reasons else None
    scorer = _Scorer(answering, roles, split, explainer, config.predict.reasons, id_types, with_sources)
    empty, sample, predicted = scorer.batch(1, Batch(roles.schema.empty_table(), (Span(dataset.files[0], 0, 0),)))

    with table_writer(target, empty.schema, origin) as write, open_engine(config.cluster) as engine:
        say_if_unused(engine.device, obstacle_to_scoring(model))
        scorer = replace(scorer, model=answering.on(engine.device))
        chunks = scoring_chunks(engine, dataset, roles, model.preprocessor)
        for done, part in enumerate(engine.stream(_predict_chunk, chunks, scorer, engine.threads_for(len(chunks))), 1):
            write(part.table)
            sample, predicted = sample + part.sample, predicted + part.predicted
            progress(Event("chunk", done, total=len(chunks)))
    drift = announce(drift_of(model, sample) + moved_predictions(model, predicted))
    columns = columns_written(target, empty.schema, origin)
    return PredictResult(
        rows=predicted.rows,
        output=str(target),
        columns=columns,
        model_name=named.name,
        model_version=named.version,
        drift=drift,
    )


def _with_interval(model: Model, coverage: float | None) -> Model:
    try:
        return model.with_interval(coverage)
    except IntervalError as error:
        raise ConfigError(f"predict.interval cannot be used: {error}") from None


def _id_columns(model: Model, dataset: Dataset, data: Data) -> list[str]:
    """The columns to copy to the output: those of `data.id` if that is set, even to none, and else the model's ids."""
    if "id" in data.model_fields_set:
        return data.id
    missing = [name for name in model.ids if dataset.find(name) not in dataset.columns]
    if missing:
        raise DataError(
            f"{dataset.location} lacks the model's id column {', '.join(map(repr, missing))}. "
            "Name other columns with data.id=COLUMN, or go on without an id with 'data.id=[]'"
        )
    return list(model.ids)


class _Predictions(NamedTuple):
    table: Any
    sample: RowSample
    predicted: Any  # the task's summary


@dataclass(frozen=True)
class _Scorer:
    model: Model
    roles: Roles
    split: Split
    explainer: Explainer | None
    reasons: int
    id_types: list[Any]  # where an id's is an extension, such as a UUID
    with_sources: bool  # each row's file and its place there stand in for ids

    def batch(self, threads: int, batch: Batch) -> _Predictions:
        model, columns = self.model, columns_of(batch.table, self.roles.inputs)
        X = model.preprocessor.transform(columns)
        scores = model.score(X, threads)
        outputs = model.outputs(scores)
        outputs["prediction"] = label_array(model, outputs["prediction"])
        if self.explainer:
            outputs |= reasons(self.explainer, columns, X, scores, self.reasons, threads)
        return _Predictions(
            with_ids(pa.table(outputs), self._ids(batch)),
            RowSample.of(batch, np.arange(len(batch)), columns, self.roles.row_bytes),
            predictions_of(model, scores),
        )

    def _ids(self, batch: Batch) -> Any:
        if self.with_sources:
            return source_columns(batch)
        ids = batch.table.select(self.roles.ids)
        for at, kind in enumerate(self.id_types):
            if kind is not None:
                ids = ids.set_column(at, ids.column_names[at], kind.wrap_array(ids[at].cast(kind.storage_type)))
        return ids


def _predict_chunk(chunk: Chunk, scorer: _Scorer, threads: int) -> _Predictions:
    batches = scorer.split.batches(chunk, scorer.roles.schema)
    tables, samples, counts = zip(*(batch.apply(partial(scorer.batch, threads)) for batch in batches), strict=True)
    return _Predictions(pa.concat_tables(tables), reduce(operator.add, samples), reduce(operator.add, counts))
