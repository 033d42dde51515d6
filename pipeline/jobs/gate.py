"""Whether a new model goes into service."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pipeline.config.schema import Promotion
from pipeline.errors import ConfigError, DataError
from pipeline.evaluate.class_summary import ClassSummary
from pipeline.evaluate.drift import Drift
from pipeline.evaluate.metrics import metrics_of
from pipeline.evaluate.skill import Skill
from pipeline.jobs.assessing import Assessed
from pipeline.jobs.champion_drift import merged, test_drift, training_drift
from pipeline.jobs.preflight import Setup
from pipeline.jobs.readiness import Ready
from svm_core.stored.columns import category_name
from svm_core.stored.model import Model

log = logging.getLogger(__name__)


class Verdict(NamedTuple):
    promoted: bool
    reason: str
    drift: Drift


def failed_floors(rules: Promotion, metrics: dict[str, float]) -> list[str]:
    values = {name: metrics.get(f"test_{name}", np.nan) for name in rules.floors}
    return [
        f"test_{name} is {values[name]:.6g}, under promotion.min_{name}={floor:g}"
        for name, floor in rules.floors.items()
        if not values[name] >= floor
    ]


def challenge(setup: Setup, ready: Ready, ours: Assessed, champion: int, load: Callable[[], Model]) -> Verdict:
    """The champion is scored on the current test rows, with its own threshold, about the current positive class."""
    metric, drift = setup.config.promotion.metric, Drift()
    try:
        rival = load()
        drift = training_drift(setup, ready, rival)
        if ready.test is None:
            return Verdict(
                False, f"there are no test rows on which to compare its {metric} with that of version {champion}", drift
            )
        if setup.tests_training_rows:
            return Verdict(False, f"its test rows are its training rows, so version {champion} stays", drift)
        spelled, own = (list(map(category_name, each.classes)) for each in (rival, ours.model))
        alike = set(spelled) == set(own)
        positive = spelled.index(own[ready.positive]) if alike else rival.classifier.positive
        metric = metric if alike or metric == "accuracy" else "balanced_accuracy"  # the others depend on the classes
        theirs = replace(ready.test, by=()).score(rival, positive)
    except (DataError, ConfigError) as error:
        reason = f"version {champion} cannot be scored on the current test rows ({error}); `promote` overrides"
        return Verdict(False, reason, drift)
    drift = merged(drift, test_drift(rival, theirs.sample, theirs.summary.predicted))
    promoted, reason = _compare(ours, metric, f"version {champion}", rival, theirs.summary)
    if not promoted:
        reason += _doubts(setup, ready, rival, metrics_of(theirs.summary, False))
    return Verdict(promoted, reason, drift)


def _doubts(setup: Setup, ready: Ready, rival: Model, metrics: dict[str, float]) -> str:
    """What may make the champion's win a false one."""
    doubts, window = "", ready.prepared.training.split.window
    if window and window.has_test_rows and rival.about.get("trained_up_to", window.cut) > window.cut:
        doubts += "; the champion was trained on some of these test rows"
    if failed := failed_floors(setup.config.promotion, {f"test_{name}": value for name, value in metrics.items()}):
        log.warning("the champion stays, though its own %s: is promotion.metric the one that matters?", failed[0])
    return doubts


def _compare(ours: Assessed, metric: str, name: str, rival: Model, summary: ClassSummary) -> tuple[bool, str]:
    if ours.skill is None:
        return False, f"the test rows hold one class, so they cannot tell it from a constant; {name} stays"
    own, theirs = ours.metrics.get(f"test_{metric}", np.nan), metrics_of(summary, False).get(metric, np.nan)
    verdict = "no worse than" if own >= theirs else "worse than"
    reason = f"its {metric} of {own:.6g} is {verdict} {name}'s {theirs:.6g} on the same test rows"
    now = Skill.of(summary) or Skill.ONE_CLASS
    if better := _more_skilled(ours.skill, now, rival.about.get("skill"), name):
        return False, f"on the test rows it {ours.skill.words}; {better}" + f"; {reason}" * (own < theirs)
    if own < theirs and now <= Skill.NONE < ours.skill:
        reason += f", though {name} {now.words}: promotion.metric=balanced_accuracy would tell them apart"
    return own >= theirs, reason


def _more_skilled(ours: Skill, now: Skill, recorded: str | None, name: str) -> str | None:
    """Test rows that are broken make any champion look useless, so what it once showed counts too."""
    if ours < now:
        return f"{name} {now.words}"
    if recorded is None:
        return f"{name} may once have done better" if ours <= Skill.NONE else None
    once = Skill[recorded.upper()]
    return f"on its own test rows, {name} {once.words}" if ours < once else None
