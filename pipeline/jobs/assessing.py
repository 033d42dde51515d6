"""After the fit: the model on the test rows, its profile, and the files that describe it."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pipeline.evaluate import report
from pipeline.evaluate.class_summary import ClassSummary
from pipeline.evaluate.drift import profile_of
from pipeline.evaluate.explain import importance
from pipeline.evaluate.metrics import metrics_of
from pipeline.evaluate.skill import Skill
from pipeline.evaluate.thresholds import missed_goal
from pipeline.jobs.fitting import Fitted
from pipeline.jobs.readiness import Ready
from svm_core.stored.model import Model
from svm_core.threads import usable_cores

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Assessed:
    model: Model  # with its profile
    metrics: dict[str, float]
    skill: Skill | None  # on the test rows
    slices: list[dict[str, Any]]


def assess(ready: Ready, fitted: Fitted, folder: Path) -> Assessed:
    model, statistics = fitted.model, ready.prepared.statistics
    assert statistics.sample is not None
    test = ready.test.score(model, ready.positive, checked=True) if ready.test else None
    summaries = {"training": fitted.training} | ({"test": test.summary} if test else {})
    report.write_scores(folder, model, summaries)
    sample = test.sample if test and 2 * len(test.sample) > min(len(statistics.sample), 200) else statistics.sample
    report.write_importance(folder, importance(model, sample, statistics.rows, usable_cores()))

    skill = Skill.of(test.summary) if test else None
    if skill is not None and skill < Skill.CLEAR:
        untried = not (fitted.config.model.class_weight or fitted.config.threshold.rule)
        advice = "try model.class_weight=balanced, a threshold, or `tune`" if untried else "check the labels, or `tune`"
        log.warning("on the test rows the model %s: %s", skill.words, advice)
    if test and not fitted.shortfall and (missed := missed_goal(test.summary, fitted.config.threshold)):
        log.warning("%s", missed)
    profile = profile_of(
        model,
        statistics.sample,
        statistics.columns,
        fitted.training.predicted,
        test.summary.predicted if test else None,
    )
    model = replace(
        model, profile=profile, about=model.about | {"skill": None if skill is None else skill.name.lower()}
    )
    slices = test.slice_metrics(model.classifier.has_probabilities) if test else []
    return Assessed(model, _named_metrics(summaries, model), skill, slices)


def _named_metrics(summaries: dict[str, ClassSummary], model: Model) -> dict[str, float]:
    training = metrics_of(summaries["training"], False)
    named = {f"train_{key}": value for key, value in training.items() if key == "accuracy" or key.startswith("margin")}
    test = metrics_of(summaries["test"], model.classifier.has_probabilities) if "test" in summaries else {"rows": 0}
    return named | {"train_scored_rows": training["rows"]} | {f"test_{key}": value for key, value in test.items()}
