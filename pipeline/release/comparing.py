"""Gathering the evidence: the champion scored on today's test rows, beside the new model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from pipeline.columns.profiles import Shift
from pipeline.columns.sampling import RowSample
from pipeline.columns.targets import Target
from pipeline.config.schema import Promotion
from pipeline.duplicates.seen import SeenRows
from pipeline.errors import DamagedModelError, DataError
from pipeline.evaluate.drift import drift_of
from pipeline.evaluate.fair_rows import knows_by_heart, paired
from pipeline.evaluate.intervals import Estimate, estimates, parts_of
from pipeline.evaluate.metrics import OF_DECISIONS, ONE_SIDED
from pipeline.evaluate.outcome_drift import moved_label, moved_predictions
from pipeline.evaluate.row_scores import RowScores
from pipeline.evaluate.skill import Skill
from pipeline.evaluate.testing import TestRows
from pipeline.release.champion import Champion, purpose_of
from pipeline.release.evidence import Basis, Criteria, Difference, Incumbent
from pipeline.results import ComparisonEntry
from pipeline.tasks import task_of
from pipeline.tasks.task import AnyTask
from svm_core.stored.model import Model

NOTICEABLE, CLEAR_ERRORS = 0.02, 4  # a change from the champion's own score: as a share of that, and in standard errors
FEW_MISTAKEN = 0.05  # of the rows that a champion takes for new. So few duplicates add little to its own score
MUCH_SEEN = 1 / 6  # of a test period. With a holdout of 0.2, FEW_MISTAKEN of the other rows then lie among those
MANY_ROWS = 144  # from here on, skill must show by the full three standard errors


@dataclass(frozen=True)
class Tested:
    """The new model, and its scores on the test rows that are new to it."""

    model: Model
    target: Target
    test: TestRows
    rows: RowScores
    later_is_harder: bool = False  # it is tested on later rows, and time is known to matter


@dataclass(frozen=True)
class Encounter:
    champion: Incumbent | None
    comparison: ComparisonEntry | None = None  # on the same rows
    drift: list[Shift] = field(default_factory=list)  # in the test rows, as the champion sees them


def criteria_of(task: AnyTask, target: Target, settings: Promotion, champion: Champion | None) -> Criteria:
    metric = settings.metric or task.default_metric(target)
    if champion and champion.model and champion.model.task == task.name:
        comparable = task.rival_target(champion.model, target)[1]
        metric = metric if metric in comparable else "balanced_accuracy"
    decisions = () if settings.metric in OF_DECISIONS else ("f1", "balanced_accuracy")
    return Criteria(metric, task.directions[metric], decisions, settings.floors)


def meet(champion: Champion, ours: Tested | None, metric: str) -> Encounter:
    """`ours` is None if there are no test rows. `metric` is the one that decides."""
    damaged = isinstance(champion.fault, DamagedModelError)
    known = Incumbent(champion.version, champion.purpose, damaged, champion.own_skill, newest=champion.newest)
    if champion.model is None:
        return Encounter(replace(known, loading_error=str(champion.fault)))
    if ours is None or purpose_of(ours.model)[:2] != champion.purpose[:2]:
        return Encounter(known)

    task, rival = task_of(ours.model), champion.model
    known = replace(known, has_our_recipe=champion.has_recipe_of(ours.model))
    target, names = task.rival_target(rival, ours.target)
    own_test = comparable(champion.own_test, rival, target, names)
    try:
        scored = replace(ours.test, by=()).score(rival, target, partial(task.summarise, target))
    except DataError as error:
        return Encounter(replace(known, scoring_error=str(error)))
    drift = drift_of(rival, scored.sample) + moved_predictions(rival, scored.summary)
    drift += moved_label(rival, target.classes, scored.summary)

    their_record, our_record = ours.test.record_of(rival), SeenRows.of_model(ours.model)
    assert our_record is not None
    by_id = our_record.rule.splits_by_id and ours.test.split.holdout > 0
    theirs, mine, mistaken = paired(scored.rows, their_record, ours.rows, our_record, by_id)
    parts = parts_of(mine)
    first, second = estimates_of(rival, target, theirs, parts), estimates_of(ours.model, ours.target, mine, parts)
    skill, errors = _skill(rival, target, theirs), _errors_above_own_test(task, own_test, first, len(theirs))
    capped = their_record is None or remembers(rival, own_test, first, metric, len(theirs), scored.sample)
    against = differences(task, names, first, second, own_test if capped else {}, {})
    if capped and skill is not None and champion.own_skill is not None:
        skill = min(skill, champion.own_skill)
    fallen = [name for name in (metric, "balanced_accuracy") if errors.get(name, 0) < -CLEAR_ERRORS]
    drift += [Shift("performance", "lost ground", (name, first[name].value, own_test[name])) for name in fallen[:1]]
    listed = {name: each._asdict() for name, each in against.items()}
    comparison = ComparisonEntry(rows=len(mine), metrics=listed) if mine else None
    too_few = len(mine) < len(ours.rows) and _skill(ours.model, ours.target, mine) is not Skill.CLEAR
    # A champion that lives up to its own test on many new rows was tested fairly: the duplicates came after it.
    vindicated = not too_few and len(mine) >= MANY_ROWS and errors.get(metric, 0) >= 0
    known = replace(known, leaked=mistaken > FEW_MISTAKEN and not vindicated)
    known = replace(known, saw_the_period=_saw_the_period(rival, their_record, scored.rows, ours))
    if too_few:
        return Encounter(_by_own_test(known, own_test, ours, len(mine)), comparison, drift)
    basis = Basis.CAPPED if capped else Basis.SAME_ROWS
    return Encounter(replace(known, skill=skill, basis=basis, against=against), comparison, drift)


def _saw_the_period(rival: Model, record: SeenRows | None, scored: RowScores, ours: Tested) -> bool:
    """Whether today's test is one in time, and the rows that the champion held out of it lie among its training rows.

    A champion that was tested in time has trained up to some moment, and the rows after that are a fair test of it.
    """
    had_holdout = rival.about.get("holdout", "trained_up_to" not in rival.about)  # 0.3.0 did not record its holdout
    if record is None or not (ours.later_is_harder and had_holdout):
        return False
    seen, known = record.duplicates(scored.take(np.isin(scored.lots, ours.rows.lots)).row_hashes)
    return bool(np.sum(seen & known) > MUCH_SEEN * known.sum())


def remembers(
    model: Model, own_test: dict[str, float], now: dict[str, Estimate], metric: str, rows: int, sample: RowSample
) -> bool:
    """Whether it has seen these rows in a form that its record does not know, such as rounded."""
    errors = _errors_above_own_test(task_of(model), own_test, now, rows)
    return errors.get(metric, 0) > CLEAR_ERRORS and knows_by_heart(model, sample)


def differences(
    task: AnyTask,
    names: Sequence[str],
    first: Mapping[str, Estimate],
    second: Mapping[str, Estimate],
    first_caps: Mapping[str, float],
    second_caps: Mapping[str, float],
) -> dict[str, Difference]:
    """Of the metrics that both models have, from the same rows. A cap is the best that a model may count for."""

    def counted(name: str, value: float, caps: Mapping[str, float]) -> float:
        return min(value, caps.get(name, value), key=lambda score: task.directions[name] * score)

    return {
        name: Difference.of(
            counted(name, first[name].value, first_caps),
            counted(name, second[name].value, second_caps),
            (second[name] - first[name]).margin,
        )
        for name in names
        if name in first and name in second
    }


def comparable(own_test: Mapping[str, float], model: Model, target: Any, names: Sequence[str]) -> dict[str, float]:
    """A model's own metrics, without those that were about another positive class."""
    classifier = getattr(model, "classifier", None)
    turned = classifier is not None and getattr(target, "positive", classifier.positive) != classifier.positive
    kept = [name for name in (*names, "rows") if not (turned and name in ONE_SIDED)]
    return {name: own_test[name] for name in kept if own_test.get(name) is not None}


def _by_own_test(known: Incumbent, own_test: dict[str, float], ours: Tested, new_rows: int) -> Incumbent:
    """Each model on its own test rows. The champion's error is taken to be ours, scaled to its number of rows."""
    mine = estimates_of(ours.model, ours.target, ours.rows, parts_of(ours.rows))
    widening = np.sqrt(1 + len(ours.rows) / max(own_test.get("rows", 1), 1))
    against = {
        name: Difference.of(own_test[name], each.value, widening * each.margin)
        for name, each in mine.items()
        if name in own_test
    }
    return replace(known, basis=Basis.OWN_TEST, against=against, new_rows=new_rows)


def _errors_above_own_test(
    task: AnyTask, own_test: dict[str, float], now: dict[str, Estimate], rows: int
) -> dict[str, float]:
    """By how many standard errors the champion now does better, in each metric that has changed noticeably."""
    widening, errors = np.sqrt(1 + rows / max(own_test.get("rows", 1), 1)), {}
    for name in own_test.keys() & now.keys():
        gain = task.directions[name] * (now[name].value - own_test[name])
        if abs(gain) > NOTICEABLE * abs(own_test[name]):
            errors[name] = gain / max(widening * now[name].error, 1e-300)
    return errors


def _skill(model: Model, target: Target, rows: RowScores) -> Skill | None:
    task = task_of(model)
    return task.skill(model, task.summarise(target, rows.scores, rows.truth), rows.independence()) if rows else None


def estimates_of(model: Model, target: Target, rows: RowScores, parts: Any) -> dict[str, Estimate]:
    task = task_of(model)

    def measure(some: RowScores) -> dict[str, float]:
        metrics = task.slice_metrics(task.summarise(target, some.scores, some.truth))
        return {name: value for name, value in metrics.items() if name in task.directions}

    return estimates(rows, parts, measure) if rows else {}
