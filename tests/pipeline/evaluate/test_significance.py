"""What counts as beyond chance: skill, paired intervals and odd days, against simulations."""

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix

from pipeline.evaluate.intervals import estimates, parts_of
from pipeline.evaluate.odd_days import odd_days
from pipeline.evaluate.row_scores import RowScores
from pipeline.evaluate.skill import Skill
from pipeline.prepare.first_pass import DailyLabels
from pipeline.report.drift import announce
from svm_core.stored.regression_model import Estimates


def scored(truth, scores, groups):
    return RowScores.of(np.arange(len(truth), dtype=np.uint64), truth, Estimates(scores), groups.astype(np.uint64), {})


@pytest.mark.parametrize(
    ("true_shares", "predicted_shares", "rows"),
    [
        ([0.5, 0.5], [0.5, 0.5], 150),
        ([0.96, 0.04], [0.999, 0.001], 1000),
        ([0.9, 0.06, 0.04], [0.9, 0.06, 0.04], 300),
        ([0.05] * 20, [0.05] * 20, 60),
    ],
)
def test_guessing_hardly_ever_shows_skill(true_shares, predicted_shares, rows):
    cells = np.outer(true_shares, predicted_shares)
    tables = np.random.default_rng(0).multinomial(rows, cells.ravel(), 1000).reshape(-1, *cells.shape)
    assert sum(Skill.of_classes(table, 1.0) is Skill.CLEAR for table in tables) <= 5


def test_few_rows_show_skill_only_by_a_large_lead():
    tables = ([[15, 5], [5, 15]], [[12, 8], [8, 12]], [[1, 0], [0, 1]], [[115, 85], [89, 111]])
    assert [Skill.of_classes(np.array(table), 1.0) for table in tables] == [Skill.CLEAR, *[Skill.DOUBTFUL] * 3]


def test_rows_that_come_ten_times_are_no_more_evidence():
    draw, lucky = np.random.default_rng(0), 0
    for _ in range(200):
        truth, scores = (each.repeat(10) for each in (draw.integers(0, 2, 50), draw.normal(size=50)))
        independence = scored(truth, scores, np.arange(500) // 10).independence()
        lucky += Skill.of_classes(confusion_matrix(truth, scores > 0), independence) is Skill.CLEAR
    assert (independence, lucky) == (pytest.approx(0.1), pytest.approx(0, abs=1))
    assert scored(draw.permutation(truth), scores, np.arange(500) // 10).independence() > 0.6


@pytest.mark.parametrize("copies", [1, 5])
def test_a_paired_interval_covers_the_true_difference_95_times_in_100(copies):
    draw, covered = np.random.default_rng(0), 0
    for _ in range(400):
        truth, shared, own = draw.normal(size=(3, 100)).repeat(copies, axis=1)
        sides = [scored(truth, truth + shared + weight * own, np.arange(len(truth)) // copies) for weight in (0, 0.5)]
        first, second = (
            estimates(rows, parts_of(rows), lambda some: {"mse": np.mean((some.truth - some.scores.score) ** 2)})["mse"]
            for rows in sides
        )
        covered += abs((second - first).value - 0.25) <= (second - first).margin
    assert covered == pytest.approx(380, abs=13)


def test_an_odd_day_is_named_and_a_weekend_that_always_differs_is_not():
    day = np.arange(56).repeat(500)
    share = np.where(day % 7 > 4, 0.4, 0.1)

    def found(share):
        codes = (np.random.default_rng(0).random(len(day)) < share).astype(int)
        return announce(odd_days(DailyLabels.of(day * 86_400_000_000, None, codes, ["ok", "fraud"], None), "outcome"))

    assert found(share) == []
    (entry,) = found(np.where(day == 31, 0, share))
    assert entry["reason"].startswith("on 1970-02-01 the share of 'fraud' is 0.0%")
