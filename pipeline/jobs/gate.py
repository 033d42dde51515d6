"""Whether a new model goes into service."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pipeline.config.schema import Promotion
from pipeline.errors import ConfigError, DamagedModelError, DataError
from pipeline.evaluate.drift import Drift, drift_of
from pipeline.evaluate.skill import Skill
from pipeline.jobs.assessing import Assessed
from pipeline.jobs.champion_drift import merged, test_drift, training_drift
from pipeline.jobs.preflight import Setup
from pipeline.jobs.readiness import Ready
from pipeline.tasks.task import AnyTask
from svm_core.stored.model import Model

log = logging.getLogger(__name__)


class Verdict(NamedTuple):
    promoted: bool
    reason: str
    drift: Drift


def failed_floors(rules: Promotion, metrics: dict[str, float]) -> list[str]:
    return [
        failure for floor in rules.floors if (failure := floor.failure(metrics.get(f"test_{floor.metric}", np.nan)))
    ]


class Champion(NamedTuple):
    version: int
    task: str  # as the registry has it, for a model that cannot be loaded
    load: Callable[[], Model]


def challenge(setup: Setup, ready: Ready, ours: Assessed, holder: Champion) -> Verdict:
    """The champion is scored on the current test rows, with its own threshold, about the current positive class."""
    task, metric, drift, champion = setup.task, str(setup.config.promotion.metric), Drift(), holder.version
    try:
        if (rival := holder.load()).task != task.name:
            return Verdict(False, _of_another_task(champion, rival.task, task), drift)
        drift = training_drift(setup, ready, rival)
        if ready.test is None:
            return Verdict(
                False, f"there are no test rows on which to compare its {metric} with that of version {champion}", drift
            )
        if setup.tests_training_rows:
            return Verdict(False, f"its test rows are its training rows, so version {champion} stays", drift)
        target, metric = task.rival_target(rival, ready.target, metric)
        theirs = replace(ready.test, by=()).score(rival, target, partial(task.summarise, target))
    except DamagedModelError as error:
        log.warning("the champion cannot be loaded: %s", error)
        return _against_damaged(setup, ours, holder)
    except (DataError, ConfigError) as error:
        reason = f"version {champion} cannot be scored on the current test rows ({error}); `promote` overrides"
        log.warning("%s", reason)
        return Verdict(False, reason, drift)
    drift = merged(drift, test_drift(drift_of(rival, theirs.sample) + task.drift(rival, theirs.summary)))
    promoted, reason = _compare(task, ours, metric, f"version {champion}", rival, theirs.summary)
    if not promoted:
        reason += _doubts(setup, ready, rival, task.metrics(theirs.summary))
    return Verdict(promoted, reason, drift)


def _of_another_task(version: int, theirs: str, task: AnyTask) -> str:
    return f"version {version} is for {theirs}, not {task.name}; `promote` overrides"


def _against_damaged(setup: Setup, ours: Assessed, champion: Champion) -> Verdict:
    """No service can start from it, so it yields without a comparison. One that runs already may still hold it."""
    task, damaged = setup.task, f"version {champion.version} is damaged"
    if champion.task != task.name:
        return Verdict(False, _of_another_task(champion.version, champion.task, task), [])
    if setup.tests_training_rows:
        return Verdict(False, f"{damaged}, but this one's test rows are its training rows", [])
    if ours.skill is not None and ours.skill <= Skill.NONE:
        return Verdict(False, f"{damaged}, but this one {task.skill_words[ours.skill]}", [])
    return Verdict(True, damaged, [])


def _doubts(setup: Setup, ready: Ready, rival: Model, metrics: dict[str, float]) -> str:
    """What may make the champion's win a false one."""
    doubts, window = "", ready.prepared.training.split.window
    if window and window.has_test_rows and rival.about.get("trained_up_to", window.cut) > window.cut:
        doubts += "; the champion was trained on some of these test rows"
    if failed := failed_floors(setup.config.promotion, {f"test_{name}": value for name, value in metrics.items()}):
        log.warning("the champion stays, though its own %s: is promotion.metric the one that matters?", failed[0])
    return doubts


def _compare(task: AnyTask, ours: Assessed, metric: str, name: str, rival: Model, summary: Any) -> tuple[bool, str]:
    if ours.skill is None:
        return False, f"the test rows hold one {task.alike}, so they cannot tell it from a constant; {name} stays"
    words, now = task.skill_words, task.skill(rival, summary) or Skill.DEGENERATE
    own, theirs = ours.metrics.get(f"test_{metric}"), task.metrics(summary).get(metric, np.nan)
    wins = task.unmeasured is not None if own is None else task.directions[metric] * (own - theirs) >= 0
    reason = task.unmeasured or f"its {metric} cannot be measured on these test rows"
    if own is not None:
        verdict = "no worse than" if wins else "worse than"
        reason = f"its {metric} of {own:.6g} is {verdict} {name}'s {theirs:.6g} on the same test rows"
    if better := _more_skilled(words, ours.skill, now, rival.about.get("skill"), name):
        return False, f"on the test rows it {words[ours.skill]}; {better}" + f"; {reason}" * (not wins)
    if own is None and ours.skill < Skill.CLEAR:
        return False, f"on the test rows it {words[ours.skill]}; {name} stays"
    if not wins and now <= Skill.NONE < ours.skill:
        reason += f", though {name} {words[now]}"
        reason += ": promotion.metric=balanced_accuracy would tell them apart" * (
            "balanced_accuracy" in task.directions
        )
    return wins, reason


def _more_skilled(words: dict[Skill, str], ours: Skill, now: Skill, recorded: str | None, name: str) -> str | None:
    """Test rows that are broken make any champion look useless, so what it once showed counts too."""
    if ours < now:
        return f"{name} {words[now]}"
    if recorded is None:
        return f"{name} may once have done better" if ours <= Skill.NONE else None
    once = Skill[recorded.upper()]
    return f"on its own test rows, {name} {words[once]}" if ours < once else None
