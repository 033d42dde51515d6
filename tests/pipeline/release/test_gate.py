"""The gate, by a table of cases. Each changes one thing in a sound challenger that faces a sound champion."""

from dataclasses import replace

import pytest

from pipeline.config.schema import Floor
from pipeline.evaluate.skill import Skill
from pipeline.release.evidence import Basis, Challenger, Criteria, Difference, Evidence, Incumbent, Purpose
from pipeline.release.gate import DAY, Verdict, fails_the_job, judge
from pipeline.report.verdicts import reason_for

CHURN = Purpose("classification", "churned", frozenset({"no", "yes"}), frozenset({"no", "yes"}))
OUTLIERS = Purpose("outliers")
BETTER, SAME, WORSE = (Difference.of(0.8, second, 0.03) for second in (0.9, 0.8, 0.7))
SLIGHTLY_WORSE = Difference.of(0.8, 0.79, 0.03)
RECALL_FLOOR = {"floors": [Floor("min_recall", 0.6)]}
NO_CHAMPION = None
FRESH, STALE = {"newest": 10 + DAY, "refitted": True}, {"newest": 10, "has_our_recipe": True}


def against(**changes):
    return {"against": {"roc_auc": SAME, "f1": SAME, "balanced_accuracy": SAME} | changes}


def evidence(criteria, challenger, champion):
    holder = Incumbent(1, CHURN, own_skill=Skill.CLEAR, skill=Skill.CLEAR, **against())
    return Evidence(
        replace(Criteria("roc_auc", 1, ("f1", "balanced_accuracy")), **criteria),
        replace(Challenger(CHURN, Skill.CLEAR, metrics={"roc_auc": 0.8, "recall": 0.7}), **challenger),
        None if champion is NO_CHAMPION else replace(holder, **champion),
    )


# Changes to the criteria, the challenger and the champion; then the verdict, its exit code, and words of its reason.
def days_fresher(days):
    return {"newest": 10 + days * DAY, "refitted": True}


FRESH_ROWS = {"newest": FRESH["newest"]}
A_TENTH_WORSE = Difference.of(0.8, 0.775, 0.005)
CASES = {
    "fresher and a little behind, on a test with broken days": (
        ({}, FRESH | {"on_broken_days": True}, STALE | against(roc_auc=SLIGHTLY_WORSE), Verdict.IS_WORSE, 0, "worse")
    ),
    "the same recipe a day later, a tenth worse": (
        ({}, days_fresher(1), STALE | against(roc_auc=A_TENTH_WORSE), Verdict.IS_WORSE, 0, "worse")
    ),
    "the same recipe three days later, a tenth worse": (
        (
            {},
            days_fresher(3),
            STALE | against(roc_auc=A_TENTH_WORSE, f1=A_TENTH_WORSE),
            Verdict.IS_FRESHER,
            0,
            "same recipe",
        )
    ),
    "another recipe three days later, behind by what may be chance": (
        ({}, days_fresher(3), {"newest": 10} | against(roc_auc=SLIGHTLY_WORSE), Verdict.IS_WORSE, 0, "worse")
    ),
    "the same recipe a year later, far worse": (
        ({}, days_fresher(365), STALE | against(roc_auc=WORSE), Verdict.IS_WORSE, 0, "worse")
    ),
    "fresher, and behind by chance": (
        ({}, FRESH, STALE | against(roc_auc=SLIGHTLY_WORSE), Verdict.IS_FRESHER, 0, "not clearly far")
    ),
    "fresher, and surely but barely behind": (
        ({}, FRESH, STALE | against(roc_auc=Difference.of(0.8, 0.7985, 0.0001)), Verdict.IS_FRESHER, 0, "newer rows")
    ),
    "fresher, but clearly worse": ({}, FRESH, STALE | against(roc_auc=WORSE), Verdict.IS_WORSE, 0, "worse"),
    "fresher, but with a clearly higher error": (
        ({"direction": -1}, FRESH, STALE | against(roc_auc=BETTER), Verdict.IS_WORSE, 0, "worse")
    ),
    "fresher, but it decides worse": (
        ({}, FRESH, STALE | against(roc_auc=SLIGHTLY_WORSE, f1=WORSE), Verdict.DECIDES_WORSE, 0, "its f1")
    ),
    "refitted on the same rows, and a little worse": (
        ({}, FRESH, STALE | FRESH_ROWS | against(roc_auc=SLIGHTLY_WORSE), Verdict.IS_WORSE, 0, "worse")
    ),
    "a failed refit, and a champion that is fresher": (
        ({}, {"newest": 5, "refit_fault": "it is odd"}, STALE | against(roc_auc=BETTER), Verdict.IS_STALER, 0, "is odd")
    ),
    "a failed refit, and a champion that is older still": (
        ({}, {"newest": 15, "refit_fault": "it is odd"}, STALE, Verdict.IS_NO_WORSE, 0, "no worse")
    ),
    "a leaky champion, by its own test": (
        ({}, {}, {"leaked": True, "basis": Basis.OWN_TEST} | against(roc_auc=WORSE), Verdict.CHAMPION_LEAKED, 0, "dupl")
    ),
    "a leaky champion, slightly ahead": (
        ({}, {}, {"leaked": True} | against(roc_auc=SLIGHTLY_WORSE), Verdict.CHAMPION_LEAKED, 0, "not clearly better")
    ),
    "a leaky champion, far ahead": ({}, {}, {"leaked": True} | against(roc_auc=WORSE), Verdict.IS_WORSE, 0, "worse"),
    "a leaky champion, with a far lower error": (
        ({"direction": -1}, {}, {"leaked": True} | against(roc_auc=BETTER), Verdict.IS_WORSE, 0, "worse")
    ),
    "a champion that has trained on the test period": (
        ({}, {}, {"saw_the_period": True} | against(roc_auc=WORSE), Verdict.CHAMPION_SAW_THE_PERIOD, 0, "test period")
    ),
    "no skill, and a champion that has trained on the test period": (
        ({}, {"skill": Skill.DOUBTFUL}, {"saw_the_period": True}, Verdict.HAS_NO_SKILL, 0, "few rows")
    ),
    "a tie": ({}, {}, {}, Verdict.IS_NO_WORSE, 0, "0.8 is no worse than version 1's 0.8"),
    "the first": ({}, {}, NO_CHAMPION, Verdict.IS_THE_FIRST, 0, "no champion"),
    "the first, a constant": ({}, {"skill": Skill.DEGENERATE}, NO_CHAMPION, Verdict.HAS_NO_SKILL, 5, "one class"),
    "the first, perhaps lucky": ({}, {"skill": Skill.DOUBTFUL}, NO_CHAMPION, Verdict.HAS_NO_SKILL, 5, "few rows"),
    "the first, on one class": ({}, {"skill": None}, NO_CHAMPION, Verdict.HAS_NO_SKILL, 5, "hold one class"),
    "the first, untested": ({}, {"skill": Skill.DOUBTFUL, "tested": False}, NO_CHAMPION, Verdict.IS_THE_FIRST, 0, "no"),
    "the first, which learnt nothing": (
        ({}, {"skill": Skill.NONE, "tested": False}, NO_CHAMPION, Verdict.HAS_NO_SKILL, 5, "training rows")
    ),
    "no skill, but ahead": ({}, {"skill": Skill.NONE}, against(roc_auc=BETTER), Verdict.HAS_NO_SKILL, 0, "constant"),
    "untested": ({}, {"tested": False}, {}, Verdict.IS_UNTESTED, 0, "no test rows"),
    "under a floor": (RECALL_FLOOR, {"metrics": {"recall": 0.5}}, {}, Verdict.FAILS_A_FLOOR, 5, "0.5, under"),
    "a floor that cannot be measured": (RECALL_FLOOR, {"metrics": {}}, {}, Verdict.FAILS_A_FLOOR, 5, "nan"),
    "over a ceiling": (
        ({"floors": [Floor("max_mae", 2)]}, {"metrics": {"mae": 3}}, NO_CHAMPION, Verdict.FAILS_A_FLOOR, 5, "over")
    ),
    "a missed goal": ({}, {"missed_goal": "recall is low"}, {}, Verdict.MISSES_A_GOAL, 5, "recall is low"),
    "another task": ({}, {"purpose": Purpose("regression", "churned")}, {}, Verdict.HAS_ANOTHER_TASK, 0, "regression"),
    "another label": ({}, {"purpose": CHURN._replace(label="paid")}, {}, Verdict.HAS_ANOTHER_LABEL, 0, "'paid'"),
    "a respelt class": (
        ({}, {"purpose": CHURN._replace(classes=frozenset({"no", "y"}))}, {}, Verdict.LACKS_A_CLASS, 0, "['yes']")
    ),
    "without a very rare class": (
        ({}, {}, {"purpose": CHURN._replace(classes=CHURN.classes | {"?"})}, Verdict.IS_NO_WORSE, 0, "no worse")
    ),
    "one more class": (
        ({}, {"purpose": CHURN._replace(classes=CHURN.classes | {"paused"})}, {}, Verdict.IS_NO_WORSE, 0, "no worse")
    ),
    "another label, against a useless champion": (
        ({}, {"purpose": CHURN._replace(label="paid")}, {"skill": Skill.NONE}, Verdict.HAS_ANOTHER_LABEL, 0, "'paid'")
    ),
    "a damaged champion": ({}, {}, {"damaged": True, "against": {}}, Verdict.CHAMPION_IS_DAMAGED, 0, "damaged"),
    "no skill, and a damaged champion": ({}, {"skill": Skill.NONE}, {"damaged": True}, Verdict.HAS_NO_SKILL, 5, "no"),
    "a champion that is a constant": (
        ({}, {}, {"skill": Skill.DEGENERATE} | against(roc_auc=WORSE), Verdict.CHAMPION_IS_USELESS, 0, "one class")
    ),
    "a champion that never had skill": (
        ({}, {}, {"own_skill": Skill.NONE, "skill": None, "against": {}}, Verdict.CHAMPION_IS_USELESS, 0, "constant")
    ),
    "a champion that was just unlucky today": (
        ({}, {}, {"skill": Skill.DOUBTFUL} | against(roc_auc=WORSE), Verdict.IS_WORSE, 0, "worse than")
    ),
    "a champion under today's floor": (
        RECALL_FLOOR,
        {},
        against(roc_auc=WORSE, recall=Difference.of(0.1, 0.7, 0.1)),
        Verdict.CHAMPION_FAILS_A_FLOOR,
        0,
        "version 1's test_recall is 0.1",
    ),
    "a floor that the champion cannot be measured by": (
        (RECALL_FLOOR, {}, against(roc_auc=WORSE), Verdict.IS_WORSE, 0, "worse than")
    ),
    "ranks a little worse": ({}, {}, against(roc_auc=SLIGHTLY_WORSE, f1=BETTER), Verdict.IS_WORSE, 0, "0.79 is worse"),
    "a lower error": ({"metric": "mae", "direction": -1}, {}, against(mae=WORSE), Verdict.IS_NO_WORSE, 0, "mae"),
    "a higher error": ({"metric": "mae", "direction": -1}, {}, against(mae=BETTER), Verdict.IS_WORSE, 0, "mae"),
    "clearly worse in F1": ({}, {}, against(roc_auc=BETTER, f1=WORSE), Verdict.DECIDES_WORSE, 0, "its f1 of 0.7"),
    "clearly worse in balanced accuracy": (
        ({}, {}, against(balanced_accuracy=WORSE), Verdict.DECIDES_WORSE, 0, "its balanced_accuracy of 0.7")
    ),
    "worse in F1 by chance": ({}, {}, against(f1=SLIGHTLY_WORSE), Verdict.IS_NO_WORSE, 0, "no worse"),
    "a trade of F1 for recall": ({}, {}, against(f1=WORSE, balanced_accuracy=BETTER), Verdict.IS_NO_WORSE, 0, "no"),
    "the user chose a metric of the decisions": (
        {"decisions": ()},
        {},
        against(f1=WORSE),
        Verdict.IS_NO_WORSE,
        0,
        "no",
    ),
    "nothing to compare": (
        ({}, {}, {"against": {}, "scoring_error": "x is gone"}, Verdict.CANNOT_BE_COMPARED, 0, "rows: x is gone")
    ),
    "by the champion's own test": (
        ({}, {}, {"basis": Basis.OWN_TEST, "new_rows": 7}, Verdict.IS_NO_WORSE, 0, "own test rows, since only 7")
    ),
    "outliers without labels": (
        ({}, {"purpose": OUTLIERS, "metrics": {}}, {"purpose": OUTLIERS, "against": {}}, Verdict.IS_SOUND, 0, "sound")
    ),
}
PROMOTED = ("IS_THE_FIRST", "IS_NO_WORSE", "IS_FRESHER", "IS_SOUND", "CHAMPION_")


@pytest.mark.parametrize("case", CASES)
def test_the_verdict(case):
    *changes, expected, code, words = CASES[case]
    verdict = judge(known := evidence(*changes))
    assert (verdict, 5 if fails_the_job(known, verdict) else 0) == (expected, code)
    assert verdict.promotes == verdict.name.startswith(PROMOTED)
    assert words in reason_for(verdict, known)


def test_every_verdict_has_a_case():
    assert {case[3] for case in CASES.values()} == set(Verdict)
