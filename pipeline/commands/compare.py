"""`compare`: two stored models on the same labelled rows."""

import logging
from dataclasses import replace
from typing import Any

from pipeline.cluster.connect import open_engine
from pipeline.cluster.devices import obstacle_to_scoring, say_if_unused
from pipeline.config.schema import Config
from pipeline.evaluate.testing import TestRows
from pipeline.release.champion import own_test_of
from pipeline.release.side_by_side import NoNewRowsError, Side, require_comparable, side_by_side
from pipeline.results import CompareResult
from pipeline.splitting.sources import open_for_scoring
from pipeline.splitting.split import Split
from pipeline.tasks import task_of
from pipeline.track.models import Named, open_named, open_tested

# The keys of a run that decide which model comes of a table.
_SETTINGS = (
    "model.",
    "preprocess.",
    "threshold.",
    "compact.",
    "data.weight",
    "data.filters",
    "data.train_last",
    "seed",
)
log = logging.getLogger(__name__)


def compare(first_uri: str, second_uri: str, source: str, config: Config) -> CompareResult:
    dataset = open_for_scoring(source, config.data)
    named = [open_named(uri, config) for uri in (first_uri, second_uri)]
    histories = [each.history() for each in named]
    first, second = (
        Side(each.uri, each.model, own_test_of(each.model, metrics))
        for each, (_, metrics) in zip(named, histories, strict=True)
    )
    require_comparable(first, second)
    target = task_of(second.model).target_of(second.model, dataset, config.data)
    label = config.data.label if "label" in config.data.model_fields_set else target.column
    with open_engine(config.cluster) as engine:
        for side in (first, second):
            say_if_unused(engine.device, obstacle_to_scoring(side.model))
        test = TestRows(engine, dataset, label, Split.for_scoring(dataset, config.data))
        try:
            found = side_by_side(first, second, test, target)
        except NoNewRowsError:
            if not any("refit" in each.model.about for each in named):
                raise
            first, second = (
                replace(side, model=open_tested(each, config.mlflow))
                for side, each in zip((first, second), named, strict=True)
            )
            target = task_of(second.model).target_of(second.model, dataset, config.data)
            found = side_by_side(first, second, test, target)
            log.warning("a refit has trained on these rows, so the models that were tested before it are compared")

    for side in found.unsure:
        cap = "counts for no more than it scored on its own test rows" if side.own_test else "may be flattered"
        log.warning("%s cannot tell which of these rows it trained on, so it %s", side.uri, cap)
    in_runs = all(params for params, _ in histories)
    settings = [_of_a_run(params) for params, _ in histories] if in_runs else list(map(_of_a_model, named))
    return CompareResult(
        first=first.uri,
        second=second.uri,
        comparison=found.comparison,
        left_out_rows=found.left_out,
        sampled_rows=found.sample,
        disagreement=found.disagreement,
        positive=target.positive_label,
        settings=_differing(*settings),
        columns=_differing(*({spec.name: spec.noun for spec in each.model.preprocessor.inputs} for each in named)),
    )


def _of_a_run(params: dict[str, str]) -> dict[str, Any]:
    return {key: value for key, value in params.items() if key.startswith(_SETTINGS) and value not in ("None", "[]")}


def _of_a_model(named: Named) -> dict[str, Any]:
    about = named.model.about
    settings = {f"model.{key}": value for key, value in about.get("settings", {}).items()}
    return settings | {key: about.get(key) for key in ("threshold", "approximation")}


def _differing(first: dict[str, Any], second: dict[str, Any]) -> dict[str, dict[str, Any]]:
    keys = (key for key in first | second if first.get(key) != second.get(key))
    return {key: {"first": first.get(key), "second": second.get(key)} for key in keys}
