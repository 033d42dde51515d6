"""Whether a new model goes into service, and what has moved since the champion was trained."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pipeline.config.schema import Promotion
from pipeline.errors import ConfigError, DataError
from pipeline.evaluate.drift import Drift, drift_of
from pipeline.evaluate.metrics import metrics_of
from pipeline.evaluate.skill import Skill
from pipeline.evaluate.tally import Tally
from pipeline.jobs.assessing import Assessed
from pipeline.jobs.preflight import Setup
from pipeline.jobs.readiness import Ready
from svm_core.stored.model import Model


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
        drift = _training_drift(setup, ready, rival)
        if ready.test is None:
            return Verdict(
                False, f"there are no test rows on which to compare its {metric} with that of version {champion}", drift
            )
        positive = ready.positive if rival.classes == ours.model.classes else rival.classifier.positive
        theirs = replace(ready.test, by=()).score(rival, positive)
    except (DataError, ConfigError) as error:
        reason = f"version {champion} cannot be scored on the current test rows ({error}); `promote` overrides"
        return Verdict(False, reason, drift)
    drift = _merged(drift, _in("test", drift_of(rival, theirs.sample, theirs.tally.predicted)))
    return Verdict(*_compare(ours, metric, f"version {champion}", rival, theirs.tally), drift)


def _compare(ours: Assessed, metric: str, name: str, rival: Model, tally: Tally) -> tuple[bool, str]:
    if ours.skill is None:
        return False, f"the test rows hold one class, so they cannot tell it from a constant; {name} stays"
    # Test rows that are broken make any champion look useless, so what it once showed counts too.
    now, once = Skill.of(tally) or Skill.ONE_CLASS, Skill[(rival.about.get("skill") or "one_class").upper()]
    if ours.skill < max(now, once):
        past = "" if now >= once else "on its own test rows, "
        return False, f"on the test rows it {ours.skill.words}; {past}{name} {max(now, once).words}"
    own, theirs = ours.metrics.get(f"test_{metric}", np.nan), metrics_of(tally, False).get(metric, np.nan)
    verdict = "no worse than" if own >= theirs else "worse than"
    reason = f"its {metric} of {own:.6g} is {verdict} {name}'s {theirs:.6g} on the same test rows"
    if own < theirs and now <= Skill.NONE < ours.skill:
        reason += f", though {name} {now.words}: promotion.metric=balanced_accuracy would tell them apart"
    return own >= theirs, reason


def _training_drift(setup: Setup, ready: Ready, rival: Model) -> Drift:
    """A column that the config now leaves out has not drifted. One that is gone, or of another kind, has."""
    sample, ours, changed = ready.prepared.survey.sample, {each.name: each for each in setup.roles.inputs}, Drift()
    assert sample is not None
    for spec in rival.preprocessor.inputs:
        column = setup.datasets["train"].columns.get(spec.name)
        if column is None or column.kind == "null":
            changed.append({"column": spec.name, "reason": "it is gone" if column is None else "it has only nulls"})
        elif spec.name in ours and ours[spec.name].kind != spec.kind:
            changed.append({"column": spec.name, "reason": f"it was a {spec.noun}, and is a {ours[spec.name].noun}"})
    alike = {name: column for name, column in sample.columns.items() if all(each["column"] != name for each in changed)}
    return _in("training", changed + drift_of(rival, replace(sample, columns=alike)))


def _in(side: str, drift: Drift) -> Drift:
    return [each | {"reason": f"in the {side} rows, {each['reason']}"} for each in drift]


def _merged(training: Drift, test: Drift) -> Drift:
    """One entry for each column. The test rows are the newer."""
    return list({each["column"]: each for each in (*training, *test)}.values())
