"""`evaluate`: a stored model's metrics on labelled rows."""

import logging
from functools import partial
from typing import Any

from pipeline.cluster.connect import open_engine
from pipeline.config.schema import Config
from pipeline.evaluate.drift import drift_of, warn_of
from pipeline.evaluate.testing import TestRows
from pipeline.prepare.sources import open_for_scoring
from pipeline.prepare.split import Split
from pipeline.tasks import task_of
from pipeline.track.models import open_to_score

log = logging.getLogger(__name__)


def evaluate(model_uri: str, source: str, config: Config) -> dict[str, Any]:
    dataset, model = open_for_scoring(source, config.data), open_to_score(model_uri, config)
    target = (task := task_of(model)).target_of(model, dataset, config.data)
    label = config.data.label if "label" in config.data.model_fields_set else target.column
    with open_engine(config.cluster) as engine:
        rows = TestRows(engine, dataset, label, Split.for_scoring(dataset, config.data), config.evaluate.by)
        scored = rows.score(model, target, partial(task.summarise, target))
    drift = drift_of(model, scored.sample) + task.drift(model, scored.summary)
    drift += task.label_drift(model, target, scored.summary)
    warn_of(drift)
    slices = {"slices": scored.slice_metrics(task.slice_metrics)} if config.evaluate.by else {}
    found = task.evaluation(model, scored.summary) | task.result(model, target)
    if model.seen_rows:
        found["metrics"]["repeated_test_rows"] = scored.repeats.count
    if scored.repeats.copies:
        log.warning(
            "%s of these rows repeat a training row, so the metrics flatter the model", f"{scored.repeats.count:,}"
        )
    return {"status": "evaluated", **found, "drift": drift, **slices}
