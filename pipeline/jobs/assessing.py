"""After the fit: the model on the test rows, its profile, and the files that describe it."""

import logging
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from pipeline.evaluate import report
from pipeline.evaluate.drift import profile_of
from pipeline.evaluate.explain import importance
from pipeline.evaluate.skill import Skill
from pipeline.jobs.fitting import Fitted
from pipeline.jobs.readiness import Ready
from pipeline.tasks.task import AnyTask
from svm_core.stored.model import Model
from svm_core.threads import usable_cores

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Assessed:
    model: Model  # with its profile
    metrics: dict[str, float]
    skill: Skill | None  # on the test rows
    slices: list[dict[str, Any]]


def assess(task: AnyTask, ready: Ready, fitted: Fitted, folder: Path) -> Assessed:
    model, statistics = fitted.model, ready.prepared.statistics
    assert statistics.sample is not None
    test = ready.test.score(model, ready.target, partial(task.summarise, ready.target), True) if ready.test else None
    test = test if test and test.summary.rows else None
    task.report(folder, model, {"training": fitted.training} | ({"test": test.summary} if test else {}))
    sample = test.sample if test and 2 * len(test.sample) > min(len(statistics.sample), 200) else statistics.sample
    report.write_importance(folder, importance(model, sample, statistics.rows, usable_cores()))

    skill = task.skill(model, test.summary) if test else None
    if skill is not None and skill < Skill.CLEAR:
        log.warning("on the test rows the model %s: %s", task.skill_words[skill], task.advice(fitted.config))
    for warning in task.warnings(fitted.config, test.summary, fitted.shortfall) if test else ():
        log.warning("%s", warning)
    profile = profile_of(model, statistics.sample, statistics.columns)
    profile |= task.profile(fitted.training, test.summary if test else None)
    model = replace(
        model, profile=profile, about=model.about | {"skill": None if skill is None else skill.name.lower()}
    )

    training, tested = task.metrics(fitted.training), task.metrics(test.summary) if test else {"rows": 0}
    metrics = {f"train_{key}": value for key, value in training.items() if key.startswith(task.training_metrics)}
    metrics |= {"train_scored_rows": training["rows"]} | {f"test_{key}": value for key, value in tested.items()}
    return Assessed(model, metrics, skill, test.slice_metrics(task.slice_metrics) if test else [])
