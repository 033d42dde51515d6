"""`evaluate`: a stored model's metrics on labelled rows."""

import logging
from functools import partial

from pipeline.cluster.connect import open_engine
from pipeline.cluster.devices import obstacle_to_scoring, say_if_unused
from pipeline.config.schema import Config
from pipeline.evaluate.drift import drift_of
from pipeline.evaluate.outcome_drift import moved_label, moved_predictions
from pipeline.evaluate.testing import TestRows
from pipeline.report.drift import announce
from pipeline.results import EvaluateResult
from pipeline.splitting.sources import open_for_scoring
from pipeline.splitting.split import Split
from pipeline.tasks import task_of
from pipeline.track.models import open_to_score

log = logging.getLogger(__name__)


def evaluate(model_uri: str, source: str, config: Config) -> EvaluateResult:
    dataset, model = open_for_scoring(source, config.data), open_to_score(model_uri, config).model
    task = task_of(model)
    target = task.target_of(model, dataset, config.data)
    label = config.data.label if "label" in config.data.model_fields_set else target.column
    with open_engine(config.cluster) as engine:
        say_if_unused(engine.device, obstacle_to_scoring(model))
        rows = TestRows(engine, dataset, label, Split.for_scoring(dataset, config.data), config.evaluate.by)
        scored = rows.score(model, target, partial(task.summarise, target))

    summary, repeated = scored.summary, scored.repeats.count
    metrics = task.metrics(summary) | task.cut_of(model)
    if model.seen_rows:
        metrics["repeated_test_rows"] = repeated
    if scored.repeats.duplicates:
        log.warning("%s of these rows repeat a training row, so the metrics flatter the model", f"{repeated:,}")
    moves = drift_of(model, scored.sample) + moved_predictions(model, summary)
    has_classes = "accuracy" in metrics
    return EvaluateResult(
        metrics=metrics,
        intervals=task.intervals(target, scored),
        classes=getattr(model, "classes", None) if has_classes else None,
        confusion_matrix=summary.confusion[:-1].tolist() if has_classes else None,
        positive=target.positive_label,
        drift=announce(moves + moved_label(model, target.classes, summary)),
        slices=scored.slice_metrics(task.slice_metrics) if config.evaluate.by else None,
    )
