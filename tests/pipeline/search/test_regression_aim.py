"""The automatic regression predicts the mean, unless the job's metric is the absolute error."""

import numpy as np
import pandas as pd
import pytest

from pipeline import AutoSVR, load_model
from pipeline.evaluate.skill import Skill
from pipeline.evaluate.value_summary import ValueSummary
from pipeline.report.words import skill_in_words
from tests.samples import write

QUICK = {"model.C": 1, "model.gamma": 0.5, "tune.folds": 2}


def claims(rows, seed=0):
    """Two thirds are zero, and the others have a long tail. The mean is known."""
    draw = np.random.default_rng(seed)
    frame = pd.DataFrame(draw.normal(size=(rows, 2)), columns=["a", "b"])
    chance = 1 / (1 + np.exp(1.3 - 2.5 * frame.a))
    return frame, (draw.random(rows) < chance) * draw.exponential(100, rows), 100 * chance


def incomes(rows, seed=0):
    """Their median is 73% of their mean."""
    draw = np.random.default_rng(seed)
    frame = pd.DataFrame(draw.normal(size=(rows, 2)), columns=["a", "b"])
    median = np.exp(5 + 0.5 * frame.a)
    return frame, median * draw.lognormal(0, 0.8, rows), median * np.exp(0.8**2 / 2)


@pytest.mark.parametrize("table", [claims, incomes])
def test_the_predictions_add_up_and_none_is_negative(table):
    (X, y, own_means), (new, _, means) = table(1000), table(3000, seed=1)
    found = AutoSVR(settings=QUICK).fit(X, y).predict(new)
    assert found.sum() / means.sum() == pytest.approx(y.sum() / own_means.sum(), abs=0.05)
    assert found.min() >= 0


@pytest.mark.parametrize(
    ("settings", "share"),
    [
        ({"preprocess.target": "log"}, 1),
        ({"preprocess.target": "log", "model.C": 300, "model.gamma": 8}, 1),  # which all but interpolates its rows
        ({"preprocess.target": "plain", "model.max_vectors": 20}, 1),
        ({"preprocess.target": "log", "model.mean_correction": False}, 0.73),
        ({"tune.metric": "mae"}, 0.73),
    ],
)
def test_a_model_of_the_median_is_corrected_unless_that_is_wanted(settings, share):
    (X, y, own_means), (new, _, means) = incomes(1500), incomes(3000, seed=1)
    found = AutoSVR(settings=QUICK | {"preprocess.scale": "learned"} | settings).fit(X, y).predict(new)
    assert found.sum() / means.sum() == pytest.approx(share * y.sum() / own_means.sum(), abs=0.05)


def test_a_target_with_negative_values_has_no_lower_limit():
    X, y, _ = incomes(200)
    assert AutoSVR(settings=QUICK).fit(X, np.log(y) - 5).predict(X).min() < 0


def test_a_named_model_of_the_logarithm_is_corrected_and_its_bias_reported(train, tmp_path):
    (X, y, _), (new, truth, _) = incomes(2000), incomes(4000, seed=1)
    test = write(new.assign(label=truth), tmp_path / "test.parquet")
    job = (write(X.assign(label=y), tmp_path / "a.parquet"), f"data.test={test}", "model.type=svr")
    outcome = train(*job, "preprocess.target=log")
    bias = np.mean(load_model(outcome.result["model_uri"]).predict(new)) - truth.mean()
    low, high = outcome.result["intervals"]["test_bias"]
    assert low < outcome.metrics["test_bias"] == pytest.approx(bias)
    assert bias < high
    assert abs(bias) < 0.05 * truth.mean()
    assert train(*job, "preprocess.target=log", "promotion.metric=mae").metrics["test_bias"] < -0.2 * truth.mean()


def test_under_the_absolute_error_skill_is_a_lead_over_the_median(train, tmp_path):
    draw = np.random.default_rng(0)
    a = draw.uniform(size=1500)
    frame = pd.DataFrame({"a": a, "label": 4 * a + (draw.random(1500) < 0.3) * 20})
    job = (write(frame, tmp_path / "a.parquet"), "model.type=svr", "model.epsilon=0.01")
    assert train(*job, code=5).metrics["test_r2"] < 0
    assert train(*job, "promotion.metric=mae").result["promoted"]


def test_a_model_of_the_median_predicts_zero_where_most_targets_are():
    (X, y, _), (new, _, means) = claims(600), claims(1000, seed=1)
    found = AutoSVR(settings=QUICK | {"tune.metric": "mae"}).fit(X, y).predict(new[means < 20])
    assert np.median(found) < 0.002 * y.std()


def test_the_median_is_the_baseline_of_the_absolute_error_on_many_equal_rows():
    _, truth, means = claims(40_000)
    predicted = np.where(means > 50, 30.0, 0)
    blocks = [ValueSummary.of(predicted[at::4], truth[at::4]) for at in range(4)]
    summary = sum(blocks[1:], blocks[0])
    assert np.mean(summary.points[:, 0] == 0) == pytest.approx(np.mean(truth == 0), abs=0.03)
    assert summary.metrics()["baseline_mae"] == pytest.approx(np.abs(truth - np.median(truth)).mean(), rel=0.03)
    assert skill_in_words("regression", Skill.NONE, "mae") == "does no better than their median"
