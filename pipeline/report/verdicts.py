"""The gate's verdict as a sentence."""

from collections.abc import Mapping
from typing import assert_never

from pipeline.config.schema import Floor
from pipeline.evaluate.skill import Skill
from pipeline.release.evidence import Basis, Evidence, Incumbent
from pipeline.release.gate import Verdict
from pipeline.report.words import skill_in_words
from pipeline.track.registry import Obstacle

_OVERRIDE = "`promote` overrides"


def reason_for(verdict: Verdict, evidence: Evidence) -> str:
    reason, days = _reason(verdict, evidence), evidence.challenger.days_left_out
    return f"{reason} (the gate leaves out the broken day(s) {', '.join(days)})" if days else reason


def _reason(verdict: Verdict, evidence: Evidence) -> str:
    model = evidence.challenger
    match verdict:
        case Verdict.MISSES_A_GOAL | Verdict.FAILS_A_FLOOR:
            floors = [_failure(floor, model.metrics) for floor in evidence.floors_failed(model.metrics)]
            return "; ".join(filter(None, [model.missed_goal, *floors]))
        case Verdict.HAS_NO_SKILL:
            if model.skill is None:
                return f"the test rows are too few, or hold one class or value, so they show no skill; {_OVERRIDE}"
            rows = "test" if model.tested else "training"
            words = skill_in_words(model.purpose.task, model.skill, evidence.criteria.metric)
            return f"on the {rows} rows it {words}; {_OVERRIDE}"
        case Verdict.IS_THE_FIRST:
            return "there was no champion"

    champion = evidence.champion
    assert champion is not None  # all other verdicts are about one
    name, ours, metric = f"version {champion.version}", model.purpose, evidence.criteria.metric
    match verdict:
        case Verdict.HAS_ANOTHER_TASK:
            return f"{name} is for {champion.purpose.task}, not {ours.task}; {_OVERRIDE}"
        case Verdict.HAS_ANOTHER_LABEL:
            return (
                f"{name} predicts another label, {champion.purpose.label!r:.100}, not {ours.label!r:.100}; {_OVERRIDE}"
            )
        case Verdict.LACKS_A_CLASS:
            lost = sorted(champion.purpose.main_classes - ours.classes)[:5]
            return f"{name} predicts another label, with the classes {lost!r:.200} that this one lacks; {_OVERRIDE}"
        case Verdict.CHAMPION_IS_DAMAGED:
            return f"{name} is damaged"
        case Verdict.IS_UNTESTED:
            return f"there are no test rows on which to compare its {metric} with that of {name}; {_OVERRIDE}"
        case Verdict.CHAMPION_IS_USELESS:
            shown = champion.own_skill if champion.skill is None else champion.skill
            return f"it has skill, and {name} {skill_in_words(ours.task, shown or Skill.DEGENERATE, metric)}"
        case Verdict.CHAMPION_FAILS_A_FLOOR:
            floor = evidence.floors_failed_by(champion)[0]
            return f"it meets the floors, and {name}'s {_failure(floor, champion.metrics)}"
        case Verdict.CHAMPION_LEAKED:
            return (
                f"it has skill, and {name} was tested on duplicates of its training rows, "
                "and is not clearly better on rows that are new to both"
            )
        case Verdict.CHAMPION_SAW_THE_PERIOD:
            return (
                f"it has skill on later rows, and {name} was tested on a random holdout "
                "and has trained on much of the test period, so the two cannot be compared there"
            )
        case Verdict.IS_SOUND:
            return "no test row is labelled as an outlier, and it flags a sound share of them"
        case Verdict.CANNOT_BE_COMPARED:
            return f"its {metric} cannot be compared with {name}'s ({_obstacle(champion)}); {_OVERRIDE}"
        case Verdict.DECIDES_WORSE:
            worse = (key for key in evidence.criteria.decisions if key in champion.against)
            key = min(worse, key=lambda key: champion.against[key].high)
            return f"{_standing(champion, key, 'clearly worse than')}, though its {metric} is no worse"
        case Verdict.IS_WORSE:
            return _standing(champion, metric, "worse than")
        case Verdict.IS_STALER:
            return f"{name} has learnt from newer rows, and the refit failed: {model.refit_fault}; {_OVERRIDE}"
        case Verdict.IS_FRESHER:
            return f"it is the same recipe on newer rows, and {_standing(champion, metric, 'not clearly far behind')}"
        case Verdict.IS_NO_WORSE:
            return _standing(champion, metric, "no worse than")
    assert_never(verdict)


def overtaken(reason: str, promoted: bool, champion: int | None) -> str:
    """An earlier run's reason, now that the alias has moved to its version or away from it."""
    if champion is None:
        return f"{reason}; there is no champion now"
    return f"{reason}; it was promoted since" if promoted else f"{reason}; version {champion} has replaced it since"


def thwarted(obstacle: Obstacle, champion: int | None) -> str:
    """Why a verdict was not carried out."""
    return {
        Obstacle.WITHDRAWN: "it was deleted or rolled back meanwhile",
        Obstacle.REPLACED: f"it was the champion, and version {champion} has replaced it",
        Obstacle.OTHER_CHAMPION: f"version {champion} became the champion meanwhile",
    }[obstacle]


def rolled_back(restored: int, replaced: int | None) -> tuple[str, str]:
    """The reason for each of the two versions."""
    return f"rolled back from version {replaced}", f"replaced by version {restored} with `rollback`"


def _standing(champion: Incumbent, metric: str, relation: str) -> str:
    scores = champion.against[metric]
    where = {
        Basis.SAME_ROWS: "on test rows that neither trained on",
        Basis.CAPPED: "which is at most what that scored on its own test rows, since it may have seen these",
        Basis.OWN_TEST: f"each on its own test rows, since {_obstacle(champion)}",
    }[champion.basis]
    return f"its {metric} of {scores.second:.6g} is {relation} version {champion.version}'s {scores.first:.6g}, {where}"


def _obstacle(champion: Incumbent) -> str:
    if champion.basis is Basis.OWN_TEST:
        return f"only {champion.new_rows:,} of the test rows are new to both, too few to tell"
    if champion.scoring_error:
        return f"it cannot score the test rows: {champion.scoring_error}"
    return champion.loading_error or "these test rows cannot measure it"


def _failure(floor: Floor, metrics: Mapping[str, float]) -> str:
    value, side = metrics.get(floor.metric, float("nan")), "over" if floor.is_ceiling else "under"
    return f"test_{floor.metric} is {value:.6g}, {side} promotion.{floor.key}={floor.limit:g}"
