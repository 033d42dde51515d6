"""A regression's intervals, against new rows from the distribution that it was trained on."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from pipeline.learners.learning import fit_inputs, learn
from pipeline.search.out_of_fold import calibrated
from pipeline.tasks.conformal import HeldOut, conformal_intervals
from svm_core.monitor import Monitor
from svm_core.stored.intervals import PREDICTION, IntervalError
from tests.pipeline.searched import context_of

TARGETS = {
    "normal": lambda mean, draw: draw.normal(mean),
    "skewed": lambda mean, draw: mean * draw.lognormal(-0.72, 1.2, len(mean)),
    "counts": lambda mean, draw: draw.negative_binomial(1, 1 / (1 + mean)),
    "mostly zero": lambda mean, draw: (draw.random(len(mean)) < mean / 20) * draw.exponential(20, len(mean)),
    "zero or one": lambda mean, draw: draw.random(len(mean)) < mean / 25,
    "capped": lambda mean, draw: np.minimum(draw.normal(mean), 3.5),
}


def held_out(kind, rows, seed):
    draw = np.random.default_rng(seed)
    mean = draw.uniform(1, 4, rows)
    return HeldOut(draw.normal(size=(rows, 5)), TARGETS[kind](mean, draw).astype(float), mean)


def covered(truth, low, high):
    return np.asarray((low <= truth) & (truth <= high))


def fitted(frame, folder, *settings):
    with (
        context_of(frame, folder, "model.type=svr", *settings) as context,
        fit_inputs(context.plan.recipe, context.data) as inputs,
    ):
        return calibrated(learn(inputs, Monitor()).model, inputs.recipe, context.data)


def coverage_of(model, frame):
    found = model.with_interval(0.9).predict(frame)
    return covered(frame["label"], found["prediction_low"], found["prediction_high"]).mean()


def noisy(rows, seed=0):
    """The noise follows `b`, which says nothing about the mean."""
    draw = np.random.default_rng(seed)
    frame = pd.DataFrame(draw.uniform(-1, 1, (rows, 3)), columns=list("abc"))
    return frame.assign(label=10 + 3 * frame["a"] + draw.normal(size=rows) * np.where(frame["b"] > 0, 1.0, 0.2))


@pytest.mark.parametrize("kind", TARGETS)
def test_each_third_of_the_predictions_is_covered_as_asked_by_nested_intervals(kind):
    intervals, new = conformal_intervals(held_out(kind, 6000, 0), False), held_out(kind, 30_000, 1)
    inner = new.predictions, new.predictions
    for coverage in (0.5, 0.8, 0.9, 0.99):
        low, high = intervals.ends(new.X, new.predictions, coverage)
        hits = covered(new.truth, low, high)[np.argsort(new.predictions)]
        assert hits.mean() == pytest.approx(coverage, abs=0.02)
        assert hits.reshape(3, -1).mean(axis=1) == pytest.approx([coverage] * 3, abs=0.04)
        assert np.isfinite([low, high]).all()
        assert (low <= inner[0]).all()
        assert (high >= inner[1]).all()
        inner = low, high


def test_normal_noise_gets_the_normal_quantiles_and_follows_no_feature():
    intervals, new = conformal_intervals(held_out("normal", 12_000, 0), False), held_out("normal", 1000, 1)
    low, high = intervals.ends(new.X, new.predictions, 0.9) - new.predictions
    assert [low.mean(), high.mean()] == pytest.approx(norm.ppf([0.05, 0.95]), abs=0.05)
    assert intervals.noise.features.tolist() == [PREDICTION]


def test_an_interval_reaches_to_a_limit_that_many_rows_have_and_no_further():
    counts, capped = (held_out(kind, 6000, 0) for kind in ("counts", "capped"))
    assert not conformal_intervals(counts, True).ends(counts.X, counts.predictions, 0.9)[0].any()
    high = conformal_intervals(capped, False).ends(capped.X, capped.predictions, 0.9)[1]
    assert (high <= np.maximum(3.5, capped.predictions)).all()


def test_the_other_rows_make_up_for_predictions_that_are_exactly_right():
    rows = held_out("normal", 12_000, 0)
    exact = np.arange(12_000) % 4 == 0
    rows = rows._replace(truth=np.where(exact, 0, rows.truth), predictions=np.where(exact, 0, rows.predictions))
    ends = conformal_intervals(rows, False).ends(rows.X, rows.predictions, 0.9)
    assert covered(rows.truth, *ends).mean() == pytest.approx(0.9, abs=0.005)


def test_few_residuals_cover_as_asked_on_average():
    new = held_out("normal", 2000, 0)
    found = (conformal_intervals(held_out("normal", 40, seed), False) for seed in range(1, 101))
    shares = [covered(new.truth, *each.ends(new.X, new.predictions, 0.9)).mean() for each in found]
    assert np.mean(shares) == pytest.approx(0.9, abs=0.02)


def test_the_width_follows_a_feature_that_does_not_move_the_prediction(tmp_path):
    model, new = fitted(noisy(2000), tmp_path, "model.kernel=linear"), noisy(6000, seed=1)
    for side, noise in ((new["b"] < -0.3, 0.2), (new["b"] > 0.3, 1.0)):
        found = model.with_interval(0.9).predict(new[side])
        width = found["prediction_high"] - found["prediction_low"]
        assert width.mean() == pytest.approx(2 * norm.ppf(0.95) * noise, rel=0.15)


@pytest.mark.parametrize(
    "settings",
    [
        ("model.kernel=rbf", "model.gamma=100", "model.C=3"),  # which remembers its own rows
        ("model.kernel=laplacian", "model.grids=128", "model.loss=squared_epsilon_insensitive"),
        ("model.kernel=rbf", "model.max_vectors=20", "model.non_negative=true"),
        ("model.kernel=rbf", "data.weight=w"),
    ],
)
def test_named_models_cover_new_rows(tmp_path, settings):
    frame = noisy(3000).assign(w=np.arange(3000) % 4)
    model = fitted(frame, tmp_path, "data.features=a,b,c", *settings)
    assert coverage_of(model, noisy(4000, seed=1)) == pytest.approx(0.9, abs=0.03)


def test_with_a_time_the_latest_residuals_count(tmp_path):
    draw = np.random.default_rng(0)
    frame = pd.DataFrame({"a": draw.normal(size=7000), "day": pd.date_range("2024-01-01", periods=7000, freq="h")})
    frame["label"] = frame["a"] + draw.normal(size=7000) * np.where(frame.index < 2500, 0.2, 1.0)
    model = fitted(frame[:4000], tmp_path, "model.kernel=linear", "data.time=day", "data.features=a")
    assert coverage_of(model, frame[4000:]) == pytest.approx(0.9, abs=0.03)


def test_a_coverage_that_the_rows_cannot_support_is_refused(tmp_path):
    model = fitted(noisy(39), tmp_path, "model.kernel=linear")
    assert model.with_interval(0.95).coverage == 0.95  # one of 39 residuals is beyond each end
    with pytest.raises(IntervalError, match=r"at most 0\.95, and not 0\.96"):
        model.with_interval(0.96)
    with pytest.raises(IntervalError, match="too few rows"):
        fitted(noisy(3), tmp_path, "model.kernel=linear").with_interval(0.5)


def test_the_folds_fewer_rows_do_not_widen_the_intervals(tmp_path):
    """Without noise, the error halves as the rows double."""

    def smooth(rows, seed):
        return noisy(rows, seed).eval("label = sin(4 * a) * cos(3 * b) + sin(5 * c * a)")

    settings = ("model.kernel=laplacian", "model.loss=squared_epsilon_insensitive", "model.epsilon=0", "model.gamma=1")
    model = fitted(smooth(12_000, 0), tmp_path, *settings)
    assert coverage_of(model, smooth(5000, 1)) == pytest.approx(0.9, abs=0.02)


def test_a_model_that_is_too_slow_for_a_search_has_intervals(tmp_path):
    model = fitted(noisy(300), tmp_path, "model.kernel=laplacian", "model.grids=32", "model.C=30")
    assert coverage_of(model, noisy(3000, seed=1)) == pytest.approx(0.9, abs=0.05)
