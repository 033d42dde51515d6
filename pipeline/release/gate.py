"""Whether a new model goes into service: one pure function from evidence to a verdict.

To add a rule, write it here, list it in `judge`, and give its verdict an `effect`, and words in `report/verdicts.py`.
mypy finds a verdict that lacks either.
"""

from enum import Enum, auto
from typing import assert_never

from pipeline.evaluate.skill import Skill
from pipeline.release.evidence import Basis, Difference, Evidence, Incumbent

# The share of the champion's loss by which its own recipe on newer rows may clearly be behind. Two nights' tested
# models differ by up to a sixth in `make bench SUITE=nights`, and that tells little about their refits. The daily
# share was set by hand, so that such a difference holds a champion for about three days.
FOR_EACH_DAY, AT_MOST = 0.04, 0.15
DAY = 86_400_000_000  # in the microseconds of `newest`


class Effect(Enum):
    PROMOTES = auto()
    HOLDS_BACK = auto()
    FAILS_THE_JOB = auto()  # and holds back


class Verdict(Enum):
    MISSES_A_GOAL = auto()
    FAILS_A_FLOOR = auto()
    HAS_NO_SKILL = auto()
    IS_THE_FIRST = auto()
    HAS_ANOTHER_TASK = auto()
    HAS_ANOTHER_LABEL = auto()
    LACKS_A_CLASS = auto()
    CHAMPION_IS_DAMAGED = auto()
    IS_UNTESTED = auto()
    CHAMPION_IS_USELESS = auto()
    CHAMPION_FAILS_A_FLOOR = auto()
    CHAMPION_LEAKED = auto()
    CHAMPION_SAW_THE_PERIOD = auto()
    IS_STALER = auto()
    IS_SOUND = auto()
    CANNOT_BE_COMPARED = auto()
    IS_WORSE = auto()
    DECIDES_WORSE = auto()
    IS_FRESHER = auto()
    IS_NO_WORSE = auto()

    @property
    def promotes(self) -> bool:
        return self.effect is Effect.PROMOTES

    @property
    def effect(self) -> Effect:
        match self:
            case Verdict.MISSES_A_GOAL | Verdict.FAILS_A_FLOOR:
                return Effect.FAILS_THE_JOB
            case Verdict.HAS_NO_SKILL | Verdict.IS_UNTESTED | Verdict.CANNOT_BE_COMPARED:
                return Effect.HOLDS_BACK
            case Verdict.HAS_ANOTHER_TASK | Verdict.HAS_ANOTHER_LABEL | Verdict.LACKS_A_CLASS:
                return Effect.HOLDS_BACK
            case Verdict.IS_WORSE | Verdict.DECIDES_WORSE | Verdict.IS_STALER:
                return Effect.HOLDS_BACK
            case Verdict.CHAMPION_IS_DAMAGED | Verdict.CHAMPION_IS_USELESS | Verdict.CHAMPION_FAILS_A_FLOOR:
                return Effect.PROMOTES
            case Verdict.CHAMPION_LEAKED | Verdict.CHAMPION_SAW_THE_PERIOD:
                return Effect.PROMOTES
            case Verdict.IS_THE_FIRST | Verdict.IS_SOUND | Verdict.IS_FRESHER | Verdict.IS_NO_WORSE:
                return Effect.PROMOTES
        assert_never(self)


def judge(evidence: Evidence) -> Verdict:
    """The first rule that has a verdict decides."""
    if verdict := _unfit_for_service(evidence):
        return verdict
    champion = evidence.champion
    if champion is None:
        return Verdict.IS_THE_FIRST
    unfit_champion = (_failing_champion, _champion_saw_the_period, _leaky_champion)
    for rule in (_other_purpose, _damaged_champion, _untested, *unfit_champion, _failed_refit, _ranking, _deciding):
        if verdict := rule(evidence, champion):
            return verdict
    return Verdict.IS_FRESHER if _is_behind(evidence, champion) else Verdict.IS_NO_WORSE


def fails_the_job(evidence: Evidence, verdict: Verdict) -> bool:
    """Whether someone must look: a condition of theirs is not met, or no model can serve."""
    if verdict.effect is Effect.FAILS_THE_JOB:
        return True
    return not verdict.promotes and (evidence.champion is None or evidence.champion.damaged)


def _unfit_for_service(evidence: Evidence) -> Verdict | None:
    model = evidence.challenger
    if model.missed_goal:
        return Verdict.MISSES_A_GOAL
    if evidence.floors_failed(model.metrics):
        return Verdict.FAILS_A_FLOOR
    least = Skill.CLEAR if model.tested else Skill.DOUBTFUL  # training rows can show no more than that it learnt
    return Verdict.HAS_NO_SKILL if model.skill is None or model.skill < least else None


def _other_purpose(evidence: Evidence, champion: Incumbent) -> Verdict | None:
    ours, theirs = evidence.challenger.purpose, champion.purpose
    if ours.task != theirs.task:
        return Verdict.HAS_ANOTHER_TASK
    if ours.label and theirs.label and ours.label != theirs.label:
        return Verdict.HAS_ANOTHER_LABEL
    return Verdict.LACKS_A_CLASS if theirs.main_classes - ours.classes else None


def _damaged_champion(evidence: Evidence, champion: Incumbent) -> Verdict | None:
    """No service can start from it."""
    return Verdict.CHAMPION_IS_DAMAGED if champion.damaged else None


def _untested(evidence: Evidence, champion: Incumbent) -> Verdict | None:
    return None if evidence.challenger.tested else Verdict.IS_UNTESTED


def _failing_champion(evidence: Evidence, champion: Incumbent) -> Verdict | None:
    """A champion that would not get into service today yields to a model that would, whatever the metric says."""
    useless_now = champion.skill is not None and champion.skill <= Skill.NONE
    never_useful = champion.own_skill not in (None, Skill.CLEAR) and champion.skill is not Skill.CLEAR
    if useless_now or never_useful:
        return Verdict.CHAMPION_IS_USELESS
    return Verdict.CHAMPION_FAILS_A_FLOOR if evidence.floors_failed_by(champion) else None


def _champion_saw_the_period(evidence: Evidence, champion: Incumbent) -> Verdict | None:
    """It never passed a test on later rows, and today's would reward its memory of their neighbours."""
    return Verdict.CHAMPION_SAW_THE_PERIOD if champion.saw_the_period else None


def _leaky_champion(evidence: Evidence, champion: Incumbent) -> Verdict | None:
    """It never passed a fair test, and has seen most of today's rows. It stays only if the rest clearly favour it."""
    if not champion.leaked:
        return None
    criteria = evidence.criteria
    scores = champion.against.get(criteria.metric) if champion.basis is not Basis.OWN_TEST else None
    clearly_better = scores is not None and max(criteria.direction * end for end in (scores.low, scores.high)) < 0
    return None if clearly_better else Verdict.CHAMPION_LEAKED


def _failed_refit(evidence: Evidence, champion: Incumbent) -> Verdict | None:
    """The tested model may beat the champion's tested one, and still be weeks older than the model in service."""
    return Verdict.IS_STALER if evidence.challenger.refit_fault and evidence.lead_in_time < 0 else None


def _is_behind(evidence: Evidence, champion: Incumbent) -> bool:
    scores = champion.against.get(evidence.criteria.metric)
    return scores is not None and evidence.criteria.direction * scores.difference < 0


def _is_excused(scores: Difference, direction: int, evidence: Evidence, champion: Incumbent) -> bool:
    """Whether it is so little behind that its refit on newer rows makes up for it."""
    model, days = evidence.challenger, evidence.lead_in_time / DAY
    is_fair = champion.has_our_recipe and champion.basis is Basis.SAME_ROWS and not model.on_broken_days
    return is_fair and model.refitted and days > 0 and scores.shortfall(direction) <= min(FOR_EACH_DAY * days, AT_MOST)


def _ranking(evidence: Evidence, champion: Incumbent) -> Verdict | None:
    criteria, model = evidence.criteria, evidence.challenger
    if scores := champion.against.get(criteria.metric):
        excused = _is_excused(scores, criteria.direction, evidence, champion)
        return Verdict.IS_WORSE if _is_behind(evidence, champion) and not excused else None
    nothing_to_measure = model.purpose.label is None and criteria.metric not in model.metrics
    return Verdict.IS_SOUND if nothing_to_measure else Verdict.CANNOT_BE_COMPARED


def _deciding(evidence: Evidence, champion: Incumbent) -> Verdict | None:
    """A model can rank rows well and still cut them in the wrong place."""
    changes = [champion.against[name] for name in evidence.criteria.decisions if name in champion.against]
    clearly_worse = any(each.high < 0 and not _is_excused(each, 1, evidence, champion) for each in changes)
    clearly_better = any(each.low > 0 for each in changes)
    return Verdict.DECIDES_WORSE if clearly_worse and not clearly_better else None
