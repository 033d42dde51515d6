"""From a dataset to its training rows: the split, the target and the fitted preprocessing."""

import logging
from collections import Counter
from dataclasses import replace
from typing import Any

from pipeline.cluster.engine import Engine
from pipeline.config.schema import Config
from pipeline.data.chunks import Chunk, batch_rows_for
from pipeline.data.dataset import Dataset
from pipeline.errors import DataError
from pipeline.prepare.examples import Examples, TrainingRows
from pipeline.prepare.first_pass import (
    RowStatistics,
    fit_preprocessor,
    require_width,
    statistics_of,
    unusable_columns,
)
from pipeline.prepare.inference import infer_kinds
from pipeline.prepare.labels import too_many_classes
from pipeline.prepare.leaks import leaking_columns
from pipeline.prepare.roles import Roles, leave_out
from pipeline.prepare.split import Split, no_rows_meet_the_filters
from pipeline.prepare.survey import survey_of
from pipeline.prepare.targets import LabelCounts, Target
from svm_core.weights import MOST_CLASSES

log = logging.getLogger(__name__)


def training_rows(
    engine: Engine,
    dataset: Dataset,
    roles: Roles,
    target: Target,
    config: Config,
    test_labels: Counter[Any] | None = None,
) -> TrainingRows:
    require_width(roles.inputs, sparse=True)
    window, chunks = Split.in_window(engine, dataset, config.data), roles.chunks(dataset)
    survey = survey_of(engine, chunks, roles, window)
    if survey is None:
        raise no_rows_meet_the_filters(dataset.location)
    roles, columns = infer_kinds(roles, survey.columns, config)
    survey, chunks = replace(survey, inputs=roles.inputs, columns=columns), roles.chunks(dataset)
    likeness = survey.likeness(survey.compared_inputs(config.preprocess), roles.ids)
    split = window.holding_out(likeness, roles, config)
    statistics, chunk_rows = _first_pass(engine, dataset, chunks, roles, target, split, config)
    counts = replace(statistics.labels, test=statistics.labels.test + Counter(test_labels))
    fitted = _fitted(target, counts, dataset, split, config)

    left_out = unusable_columns(roles.inputs, statistics.columns, config.preprocess)
    for name, reason in left_out.items():
        leave_out(name, reason, dataset, roles.asked)
    assert statistics.sample is not None
    whole, sample = config.preprocess.model_copy(update={"drop": []}), statistics.sample.columns
    steps = fit_preprocessor(roles.inputs, statistics.columns, statistics.rows, whole, sample, fitted.clips)
    if any(spec.name in left_out for spec in likeness.inputs):  # rows must be compared by what the model sees
        kept = tuple(spec for spec in roles.inputs if spec.name not in left_out)
        return training_rows(engine, dataset, roles.with_inputs(kept), target, config, test_labels)

    if statistics.labels.nulls:
        log.warning("%d row(s) have a null in %r and are not used", statistics.labels.nulls, config.data.label)
    row_bytes = statistics.row_bytes(steps)
    batch_rows = batch_rows_for(max(row_bytes, roles.row_bytes))
    used = [at for at, rows in enumerate(chunk_rows) if rows]
    chunks, chunk_rows = [replace(chunks[at], batch_rows=batch_rows) for at in used], [chunk_rows[at] for at in used]
    examples = Examples(roles.with_inputs(steps.inputs), steps, fitted, split)
    leaks = leaking_columns(survey, likeness, steps.inputs, fitted)
    assert statistics.seen is not None
    seen = statistics.seen.finished(steps.inputs)
    return TrainingRows(dataset, examples, statistics, chunks, chunk_rows, row_bytes, seen, leaks)


def _first_pass(
    engine: Engine, dataset: Dataset, chunks: list[Chunk], roles: Roles, target: Target, split: Split, config: Config
) -> tuple[RowStatistics, list[int]]:
    """The statistics, and each chunk's number of training rows."""
    statistics, chunk_rows = RowStatistics(), []
    for part in engine.stream(statistics_of, chunks, roles, target, split, config.preprocess.missing == "error"):
        statistics.add(part)
        chunk_rows.append(part.rows)
        if len(statistics.labels.training) > MOST_CLASSES:
            raise DataError(f"{dataset.location}: {too_many_classes(config.data.label)}")
    return statistics, chunk_rows


def _fitted(target: Target, counts: LabelCounts, dataset: Dataset, split: Split, config: Config) -> Target:
    data = config.data
    where = f"{dataset.location}: column {data.label!r}" if target.column else dataset.location
    keys = [f"data.{key}" for key in ("filters", "train_last", "test_last") if getattr(data, key)]
    notes = [split.window.training_text] if split.window else []
    notes += [f"chosen by {', '.join(keys)}"] if keys else []
    if split.holdout and counts.test:
        notes.append(f"{counts.test.total()} row(s) are held out: see data.holdout")
    aside = f" ({'; '.join(notes)})" if notes else ""
    if not counts.training:
        rows = "training rows" if target.trains_unlabelled else "labelled training rows"
        raise DataError(f"{where} has no {rows}{aside}")
    target = target.fitted(counts, config, where, aside)
    if split.window and data.test_last and len(counts.test) < min(2, len(target.classes)):
        found = f"only one class, {next(iter(counts.test))!r}," if counts.test else "no label"
        raise DataError(f"{where} has {found} in the test rows ({split.window.test_text}): widen data.test_last")
    return target
