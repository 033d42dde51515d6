"""Thirty days of predictions, of which the last seven are test days."""

import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn.metrics import matthews_corrcoef, roc_auc_score

from pipeline.evaluate import broken_days as module
from pipeline.evaluate.broken_days import Predictions, broken_days
from pipeline.evaluate.odd_days import odd_day_numbers
from pipeline.prepare.first_pass import DailyLabels

DAYS, FIRST_TEST_DAY = np.repeat(np.arange(30), 400), 23


def predictions(kind, seed=0):
    draw = np.random.default_rng(seed)
    signal, noise = draw.normal(size=(2, len(DAYS)))
    if kind in ("values", "claims"):
        truth = signal + 0.7 * noise
        return Predictions(DAYS, truth if kind == "values" else np.exp(truth) * (truth > 1.5), signal, False)
    cuts = {"two": [0], "rare": [2.2], "tenth": [1.4], "five": [-1, -0.3, 0.3, 1]}[kind]
    return Predictions(
        DAYS, np.digitize(signal + 0.4 * noise, cuts), np.digitize(signal, cuts), True, None if cuts[1:] else signal
    )


def shuffled_on(rows, days):
    truth = rows.truth.copy()
    for day in days:
        truth[day == DAYS] = np.random.default_rng(day).permutation(truth[day == DAYS])
    return rows._replace(truth=truth)


def raised_on(days, foreseen=False):
    rows, step = predictions("values"), 5 * np.isin(DAYS, days)
    return rows._replace(truth=rows.truth + step, predicted=rows.predicted + foreseen * step)


@pytest.mark.parametrize("kind", ["two", "rare", "tenth", "five", "values", "claims"])
def test_sound_days_are_not_broken(kind):
    assert not any(broken_days(predictions(kind, seed), [], FIRST_TEST_DAY).all for seed in range(20))


@pytest.mark.parametrize("kind", ["two", "tenth", "five", "values"])
@pytest.mark.parametrize("days", [[29], [4, 26, 27, 28], [24, 25, 26, 27, 28, 29]])
def test_days_whose_labels_were_joined_to_the_wrong_rows(kind, days):
    assert broken_days(shuffled_on(predictions(kind), days), [], FIRST_TEST_DAY) == ([], days, [])


def test_a_day_whose_values_are_in_another_unit():
    rows = predictions("values")
    assert broken_days(rows._replace(truth=rows.truth * np.where(DAYS == 28, 10, 1)), [], FIRST_TEST_DAY).all == [28]


@pytest.mark.parametrize("rows_a_day", [1, 3, 12])
@pytest.mark.parametrize("of_values", [False, True])
def test_a_rare_event_does_not_make_a_day_of_few_rows_odd(rows_a_day, of_values):
    draw, times = np.random.default_rng(0), np.repeat(np.arange(400), rows_a_day) * 86_400_000_000
    events = draw.random(len(times)) < 0.05
    labels = (0 * events, [0], events * draw.lognormal(size=len(times))) if of_values else (1 * events, [0, 1], None)
    assert not len(odd_day_numbers(DailyLabels.of(times, None, *labels)))


def test_a_day_on_which_the_model_gives_every_row_one_class():
    rows = predictions("two")
    assert broken_days(rows._replace(predicted=rows.predicted | (DAYS == 28)), [], FIRST_TEST_DAY).all == [28]


@pytest.mark.parametrize(("foreseen", "broken"), [(False, [27]), (True, [])])
def test_an_odd_day_is_broken_unless_the_model_foresaw_it(foreseen, broken):
    assert broken_days(raised_on([27], foreseen), [27], FIRST_TEST_DAY) == (broken, [], [27] * foreseen)


@pytest.mark.parametrize(("first", "broken"), [(23, [3, *range(23, 30)]), (22, [3])])
def test_a_change_that_outlasts_the_test_window_is_learnt(first, broken):
    odd = [3, *range(first, 30)]
    assert broken_days(raised_on(odd), odd, FIRST_TEST_DAY).all == broken


def test_most_of_the_training_days_are_never_left_out():
    assert broken_days(raised_on(range(13)), range(13), FIRST_TEST_DAY).all == []


def test_the_daily_correlations_are_the_usual_ones():
    five, two, values = map(predictions, ("five", "tenth", "values"))

    def daily(measure, truth, other):
        return pytest.approx([measure(truth[day == DAYS], other[day == DAYS]) for day in range(30)])

    assert module._matthews(five, DAYS)[0] == daily(matthews_corrcoef, five.truth, five.predicted)
    assert (module._rank_correlation(two.truth, two.scores, DAYS)[0] + 1) / 2 == daily(
        roc_auc_score, two.truth, two.scores
    )
    spearman = daily(lambda *both: spearmanr(*both)[0], values.truth, values.predicted)
    assert module._rank_correlation(values.truth, values.predicted, DAYS)[0] == spearman


def test_a_day_whose_labels_are_not_filled_in_is_odd():
    days = np.repeat(np.arange(28), 250)
    labels = (np.random.default_rng(0).random(len(days)) < 0.1) & (days != 27)
    assert odd_day_numbers(DailyLabels.of(days * 86_400_000_000, None, 1 * labels, [0, 1], None)).tolist() == [27]
