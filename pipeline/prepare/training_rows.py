"""From a dataset to its training rows: the split, the target and the fitted preprocessing."""

import logging
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from pipeline.cluster.engine import Engine
from pipeline.columns.inference import infer_kinds
from pipeline.columns.kinds import columns_of
from pipeline.columns.labels import NULL, too_many_classes
from pipeline.columns.roles import Roles, leave_out, require_features, scoring_roles
from pipeline.columns.sampling import RowSample
from pipeline.columns.targets import LabelCounts, Target
from pipeline.config.schema import Config
from pipeline.data.chunks import Batch, Chunk, batch_rows_for
from pipeline.data.dataset import Dataset
from pipeline.duplicates.disguised import rule_for_disguised
from pipeline.duplicates.sample import DuplicateSample, Sampler
from pipeline.duplicates.survey import Survey
from pipeline.errors import DataError
from pipeline.features.preprocessor import fit_preprocessor, require_width, unusable_columns
from pipeline.features.transforms import split_dropped
from pipeline.prepare.blocks import with_blocks
from pipeline.prepare.examples import Examples, TrainingRows
from pipeline.prepare.first_pass import RowStatistics, statistics_of
from pipeline.prepare.surveying import survey_of, with_links
from pipeline.splitting.split import Split, no_rows_meet_the_filters
from pipeline.splitting.target_leakage import Leakage, find_leakage
from svm_core.weights import MOST_CLASSES

log = logging.getLogger(__name__)


class TestFiles(NamedTuple):
    """Those of `data.test`."""

    dataset: Dataset
    label: str | None


def training_rows(
    engine: Engine,
    dataset: Dataset,
    roles: Roles,
    target: Target,
    config: Config,
    test_labels: Counter[Any] | None = None,
    test_files: TestFiles | None = None,
) -> TrainingRows:
    require_width(roles.inputs, sparse=True)
    window, chunks = Split.in_window(engine, dataset, config.data), roles.chunks(dataset)
    survey = survey_of(engine, chunks, roles, window)
    if survey is None:
        raise no_rows_meet_the_filters(dataset.location)
    roles, columns = infer_kinds(roles, survey.columns, config)
    survey, chunks = replace(survey, inputs=roles.inputs, columns=columns), roles.chunks(dataset)
    rule = survey.rule(survey.compared_inputs(config.preprocess), roles.ids)
    split = window.holding_out(rule, roles, config)
    all_rows = dataset.rows + (test_files.dataset.rows if test_files else 0)
    sampler = Sampler.for_table(all_rows, roles, filtered=bool(window.conditions or window.window))
    statistics, chunk_rows = _first_pass(engine, dataset, chunks, roles, target, split, config, sampler)
    sampler = replace(sampler, first_row=dataset.rows)
    drawn = _duplicate_sample(engine, statistics, test_files, roles, target, config, sampler)
    if drawn and (wider := rule_for_disguised(drawn, survey, rule, config.preprocess)):
        rule = with_links(engine, chunks, roles, window, wider)
        split = window.holding_out(rule, roles, config)
        statistics, chunk_rows = _first_pass(engine, dataset, chunks, roles, target, split, config, None)
    statistics.duplicate_sample = None  # which would otherwise stay in memory for the whole job
    counts = replace(statistics.labels, test=statistics.labels.test + Counter(test_labels))
    fitted = _fitted(target, counts, dataset, split, config)

    left_out = unusable_columns(roles.inputs, statistics.columns, config.preprocess)
    for name, reason in left_out.items():
        if name not in config.preprocess.drop:
            leave_out(name, reason, dataset, roles.asked)
    assert statistics.sample is not None
    whole, sample = config.preprocess.model_copy(update={"drop": []}), statistics.sample.columns
    preprocessor = fit_preprocessor(roles.inputs, statistics.columns, statistics.rows, whole, sample, fitted.clips)
    require_features(preprocessor.inputs, dataset.location, config.preprocess.drop)
    if any(spec.name in left_out for spec in rule.inputs):  # rows must be compared by what the model sees
        kept = tuple(spec for spec in roles.inputs if spec.name not in left_out)
        rows = training_rows(engine, dataset, roles.with_inputs(kept), target, config, test_labels, test_files)
        return replace(rows, leakage=_leakage(survey, rows.examples, config))  # a left-out column may be the id

    if statistics.labels.nulls:
        log.warning("%d row(s) have a null in %r and are not used", statistics.labels.nulls, config.data.label)
    row_bytes = statistics.row_bytes(preprocessor)
    batch_rows = batch_rows_for(max(row_bytes, roles.row_bytes))
    used = [at for at, rows in enumerate(chunk_rows) if rows]
    chunks, chunk_rows = [replace(chunks[at], batch_rows=batch_rows) for at in used], [chunk_rows[at] for at in used]
    examples = Examples(roles.with_inputs(preprocessor.inputs), preprocessor, fitted, split)
    assert statistics.seen is not None
    seen = statistics.seen.finished(preprocessor.inputs)
    if not (roles.ids or rule.near or split.window):
        examples = with_blocks(engine, examples, chunks)
    return TrainingRows(
        dataset, examples, statistics, chunks, chunk_rows, row_bytes, seen, _leakage(survey, examples, config)
    )


def _leakage(survey: Survey, examples: Examples, config: Config) -> Leakage:
    assert examples.split.duplicate_rule is not None
    features, _ = split_dropped(examples.preprocessor.inputs, config.preprocess)
    return find_leakage(survey, examples.split.duplicate_rule, features, examples.target)


def _first_pass(
    engine: Engine,
    dataset: Dataset,
    chunks: list[Chunk],
    roles: Roles,
    target: Target,
    split: Split,
    config: Config,
    sampler: Sampler | None,
) -> tuple[RowStatistics, list[int]]:
    """The statistics, and each chunk's number of training rows."""
    statistics, chunk_rows = RowStatistics(), []
    refuse_nulls = config.preprocess.missing == "error"
    for part in engine.stream(statistics_of, chunks, roles, target, split, refuse_nulls, sampler):
        statistics.add(part)
        chunk_rows.append(part.rows)
        if len(statistics.labels.training) > MOST_CLASSES:
            raise DataError(f"{dataset.location}: {too_many_classes(config.data.label)}")
    return statistics, chunk_rows


def _duplicate_sample(
    engine: Engine,
    statistics: RowStatistics,
    test: TestFiles | None,
    roles: Roles,
    target: Target,
    config: Config,
    sampler: Sampler,
) -> DuplicateSample | None:
    """The first pass's, and a like share of the test files: the training rows may have their duplicates only there."""
    drawn, rows = statistics.duplicate_sample, statistics.rows + statistics.labels.test.total()
    if not drawn:
        return None
    if test:
        with suppress(DataError):  # the check of the test rows names any fault that matters to the model
            theirs = scoring_roles(test.dataset, roles.inputs, test.label, [])
            shared = (
                theirs,
                replace(target, column=theirs.label),
                Split.for_scoring(test.dataset, config.data),
                sampler,
            )
            for parts in engine.stream(_draw, theirs.chunks(test.dataset), *shared):
                for part, usable in parts:
                    drawn, rows = drawn + part, rows + usable
    return DuplicateSample.of(drawn, rows)


def _draw(chunk: Chunk, roles: Roles, target: Target, split: Split, sampler: Sampler) -> list[tuple[RowSample, int]]:
    """Each batch's part of the sample, and its number of labelled rows."""

    def of_batch(batch: Batch) -> tuple[RowSample, int]:
        labelled = target.labels(batch.table)[0] != NULL
        return sampler.draw(batch, columns_of(batch.table, roles.inputs), target, (), labelled), int(labelled.sum())

    return [batch.apply(of_batch) for batch in split.batches(chunk, roles.schema)]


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
