"""After the fit: the model on the test rows, its profile, and the files that describe it."""

import logging
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from pipeline.evaluate.drift import profile_of
from pipeline.evaluate.explain import importance
from pipeline.evaluate.fair_rows import new_rows
from pipeline.evaluate.skill import Skill
from pipeline.jsonable import finite
from pipeline.release.champion import purpose_of
from pipeline.release.comparing import Tested
from pipeline.release.evidence import Challenger
from pipeline.report import files as report
from pipeline.tasks.task import AnyTask
from pipeline.training.fitting import Fitted
from pipeline.training.preparing import Ready
from svm_core.stored.model import Model
from svm_core.threads import usable_cores

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Assessed:
    model: Model  # with its profile
    metrics: dict[str, float]
    slices: list[dict[str, Any]]
    challenger: Challenger  # as the gate sees it
    tested: Tested | None
    training: Any  # the task's summary of the training rows


def assess(task: AnyTask, ready: Ready, fitted: Fitted, folder: Path) -> Assessed:
    statistics, target, seen = ready.prepared.statistics, ready.target, ready.prepared.seen
    assert statistics.sample is not None
    model = replace(fitted.model, seen_rows=seen.stored())
    test = ready.test.score(model, target, partial(task.summarise, target), True) if ready.test else None
    test = test if test and test.summary.rows else None
    task.report(folder, model, {"training": fitted.training} | ({"test": test.summary} if test else {}))
    sample = test.sample if test and 2 * len(test.sample) > min(len(statistics.sample), 200) else statistics.sample
    report.write_importance(folder, importance(model, sample, statistics.rows, usable_cores()))

    challenger = Challenger(purpose_of(model), None, fitted.config.has_test_rows, {}, fitted.shortfall)
    rows = new_rows(test.rows, seen) if test else None
    if test and rows:
        summary = task.summarise(target, rows.scores, rows.truth) if test.repeats.copies else test.summary
        challenger = replace(
            challenger,
            skill=task.skill(model, summary, rows.independence()),
            metrics=task.slice_metrics(summary),
            missed_goal=fitted.shortfall or task.missed_goal(fitted.config, summary),
        )
    elif not challenger.tested:
        challenger = replace(challenger, skill=task.skill(model, fitted.training))
    skill = challenger.skill if challenger.tested else None
    if skill is not None and skill < Skill.CLEAR:
        log.warning("on the test rows the model %s: %s", task.skill_words[skill], task.advice(fitted.config))
    profile = profile_of(model, statistics.sample, statistics.columns)
    profile |= task.profile(model, fitted.training, test.summary if test else None)
    record = {"skill": None if skill is None else skill.name.lower(), "test": finite(dict(challenger.metrics))}
    model = replace(model, profile=profile, about=model.about | record)

    training, tested = task.metrics(fitted.training), task.metrics(test.summary) if test else {"rows": 0}
    metrics = {f"train_{key}": value for key, value in training.items() if key.startswith(task.training_metrics)}
    metrics |= {"train_scored_rows": training["rows"]} | {f"test_{key}": value for key, value in tested.items()}
    metrics["repeated_test_rows"] = ready.repeats.count
    slices = test.slice_metrics(task.slice_metrics) if test else []
    ours = Tested(model, target, ready.test, rows) if ready.test and rows else None
    return Assessed(model, metrics, slices, challenger, ours, fitted.training)
