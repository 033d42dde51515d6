"""Step 4: the model on the test rows, with the record and the profile that it takes into service."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from pipeline.evaluate.explain import importance
from pipeline.evaluate.fair_rows import new_rows
from pipeline.evaluate.partial_dependence import partial_dependence
from pipeline.evaluate.row_scores import RowScores
from pipeline.evaluate.skill import Skill
from pipeline.evaluate.testing import Scored, TestRows
from pipeline.jsonable import finite
from pipeline.release.champion import purpose_of
from pipeline.release.comparing import Tested
from pipeline.release.evidence import Challenger
from pipeline.release.moving_level import level_moves
from pipeline.report import files
from pipeline.report.choice import MORE_ROWS, TOO_FEW
from pipeline.report.words import advice, skill_in_words
from pipeline.results import SliceEntry
from pipeline.tasks import task_of
from pipeline.training.examining import Examined, examine, on_sound_days
from pipeline.training.fitting import Fitted
from pipeline.training.journal import Journal
from pipeline.training.preparing import Prepared
from pipeline.training.profiling import profile
from svm_core.stored.model import Model
from svm_core.threads import usable_cores

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Assessed:
    fitted: Fitted
    model: Model  # with its test's results, its profile and its record of rows
    challenger: Challenger  # as the gate sees it
    tested: Tested | None
    on_all_days: Tested | None  # the same, where `tested` leaves out broken days
    examined: Examined | None  # its scores by day, in a job that refits after a test in time
    slices: list[SliceEntry]
    intervals: dict[str, list[float]]


class _Judged(NamedTuple):
    """The test rows that the gate goes by."""

    rows: TestRows
    scored: Scored
    days_left_out: Sequence[str] = ()
    has_broken_days: bool = False


def assess(fitted: Fitted, journal: Journal) -> Assessed:
    prepared, task = fitted.chosen.prepared, task_of(fitted.model)
    statistics, target, seen = prepared.rows.statistics, prepared.target, prepared.rows.seen
    assert statistics.sample is not None
    model = replace(fitted.model, seen_rows=seen.stored())
    test = prepared.test.score(model, target, partial(task.summarise, target), checked=True) if prepared.test else None
    test = test if test and test.summary.rows else None
    for dataset in prepared.spec.datasets.values():
        dataset.require_unchanged()

    training, tested = task.metrics(fitted.training), task.metrics(test.summary) if test else {"rows": 0}
    journal.note({f"train_{key}": value for key, value in training.items() if key.startswith(task.training_metrics)})
    journal.note({"train_scored_rows": training["rows"], "repeated_test_rows": prepared.repeats.count})
    journal.note({f"test_{key}": value for key, value in tested.items()})
    files.write_scores(journal.folder, model, {"training": fitted.training} | ({"test": test.summary} if test else {}))
    sample = test.sample if test and 2 * len(test.sample) > min(len(statistics.sample), 200) else statistics.sample
    ranked = importance(model, sample, statistics.rows, usable_cores())
    files.write_importance(journal.folder, ranked)
    files.write_partial_dependence(journal.folder, model, partial_dependence(model, sample, ranked, usable_cores()))

    examined, judged = _for_the_gate(model, prepared, test)
    rows = new_rows(judged.scored.rows, seen) if judged else None
    challenger = _challenger(fitted, judged.scored if judged else None, rows)
    if examined and judged:
        challenger = replace(challenger, days_left_out=judged.days_left_out, on_broken_days=judged.has_broken_days)
    skill = challenger.skill if challenger.tested else None
    if skill is not None and skill < Skill.CLEAR:
        words = skill_in_words(model.task, skill, model.about.get("metric"))
        too_few = fitted.chosen.search.get("choice_reason") == TOO_FEW  # which no search or setting can mend
        mend = MORE_ROWS if too_few else advice(model, fitted.chosen.config.recipe)
        if prepared.found_time:
            column = prepared.spec.config.data.time
            mend = f"if {column!r} is not when each row happened, set data.time=none; otherwise {mend}"
        log.warning("on the test rows the model %s: %s", words, mend)
    record: dict[str, Any] = {"skill": None if skill is None else skill.name.lower()}
    record["test"] = finite(dict(challenger.metrics))
    record["holdout"] = prepared.spec.config.holdout
    found = profile(model, prepared.rows, fitted.training, test.summary if test else None)
    model = replace(model, profile=found, about=model.about | fitted.chosen.about | record)
    ours = Tested(model, target, judged.rows, rows, _later_is_harder(prepared)) if judged and rows else None
    whole = None
    if ours and test and prepared.test and challenger.days_left_out:
        whole = replace(ours, test=prepared.test, rows=new_rows(test.rows, seen))
    slices, intervals = (test.slice_metrics(task.slice_metrics), task.intervals(target, test)) if test else ([], {})
    return Assessed(
        fitted,
        model,
        challenger,
        ours,
        whole,
        examined,
        slices,
        {f"test_{key}": ends for key, ends in intervals.items()},
    )


def _for_the_gate(model: Model, prepared: Prepared, scored: Scored | None) -> tuple[Examined | None, _Judged | None]:
    """One broken day would drown any model's skill, and any difference between two models."""
    config, test, target = prepared.spec.config, prepared.test, prepared.target
    if test is None or scored is None:
        return None, None
    if not (config.examines_days and (window := test.split.window)):
        return None, _Judged(test, scored)
    examined = examine(model, target, test, prepared.rows.statistics.days)
    sound, left_out = on_sound_days(test, examined, prepared.broken_for_champion)
    if left_out:
        scored = replace(sound, by=()).score(model, target, partial(task_of(model).summarise, target), checked=True)
    broken = sum(day >= window.first_test_day for day in examined.broken.all)
    return examined, _Judged(sound, scored, left_out, broken > len(left_out))


def _later_is_harder(prepared: Prepared) -> bool:
    """A `data.time` that the user gave may not matter at all, and a champion then gains nothing by its neighbours."""
    config = prepared.spec.config
    if prepared.found_time:
        return not config.holdout
    return bool(config.data.test_last) and level_moves(prepared.rows.statistics.days)


def _challenger(fitted: Fitted, test: Scored | None, rows: RowScores | None) -> Challenger:
    """`rows` are the test rows that repeat no training row."""
    model, config, task = fitted.model, fitted.chosen.config, task_of(fitted.model)
    if test is None or not rows:
        skill = None if config.has_test_rows else task.skill(model, fitted.training)
        return Challenger(purpose_of(model), skill, config.has_test_rows, {}, fitted.shortfall)
    summary = (
        task.summarise(fitted.chosen.prepared.target, rows.scores, rows.truth)
        if test.repeats.duplicates
        else test.summary
    )
    skill, missed = task.skill(model, summary, rows.independence()), task.missed_goal(config.recipe, summary)
    return Challenger(purpose_of(model), skill, True, task.slice_metrics(summary), fitted.shortfall or missed)
