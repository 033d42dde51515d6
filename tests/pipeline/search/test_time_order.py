"""A time column that the job finds by itself, and what the search then does with it."""

import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

from pipeline import load_model
from tests.pipeline.searched import context_of, searched
from tests.samples import write

SVR = "model.type=svr"
QUICK = (SVR, "model.kernel=auto", "model.C=1", "model.gamma=0.5")


def days(rows=800, wander=1.0, slope=0.0):
    """Eight rows a day. Each week has its own level, which neighbours give away and which no one can foresee."""
    draw = np.random.default_rng(0)
    day, a = np.arange(rows) // 8, draw.normal(size=rows)
    label = a + wander * draw.normal(size=rows)[day // 7] + slope * day + draw.normal(0, 0.3, rows)
    return pd.DataFrame({"at": pd.Timestamp("2025-01-01") + pd.to_timedelta(day, "D"), "a": a, "label": label})


def window_of(frame, tmp_path, *settings):
    with context_of(frame, tmp_path, SVR, *settings) as context:
        return context.data.rows.examples.split.window


def test_it_is_taken_said_and_tested_on_the_newest_rows(train, cli, tmp_path):
    frame = days(wander=0.3, slope=0.1).assign(at=lambda rows: rows["at"].astype(str))
    outcome = train(write(frame, tmp_path / "a.parquet"), *QUICK)
    assert "the job takes data.time=at data.test_last=" in outcome.log
    newest = frame[-int(outcome.metrics["test_rows"]) :]
    assert len(newest) == pytest.approx(0.2 * len(frame), abs=16)
    found = load_model(outcome.result["model_uri"]).predict(newest)
    assert outcome.metrics["test_rmse"] == pytest.approx(np.sqrt(np.mean((np.ravel(found) - newest.label) ** 2)))
    run = mlflow.artifacts.download_artifacts(run_id=outcome.result["run_id"], dst_path=tmp_path / "run")
    assert cli("train", f"{run}/config.yaml").metrics["test_rmse"] == pytest.approx(outcome.metrics["test_rmse"])


@pytest.mark.parametrize(
    ("frame", "settings", "found"),
    [
        (days(), (), True),
        (days()[::-1], (), True),
        (days(), ("data.time=none",), False),
        (days(), ("model.C=1",), False),
        (days(), ("preprocess.drop=at",), False),
        (days(wander=0), (), False),
        (days().sample(frac=1, random_state=0), (), False),  # as a date of birth would be
        (days().assign(at=lambda rows: rows["at"].where(rows.index != 5)), (), False),
    ],
)
def test_it_must_order_the_rows_and_matter(tmp_path, frame, settings, found):
    assert bool(window_of(frame, tmp_path, *settings)) == found


@pytest.mark.parametrize("later", [True, False])
def test_test_files_tell_whether_service_comes_later(tmp_path, later):
    frame = days(1000).sample(frac=1, random_state=0) if later else days(1000)
    is_tested = frame.index >= 800 if later else frame.index % 5 == 0
    test = write(frame[is_tested], tmp_path / "test.parquet")
    assert bool(window_of(frame[~is_tested], tmp_path, f"data.test={test}")) == later


def test_a_trend_goes_on_past_the_training_range(train, tmp_path):
    frame = days(1200, wander=0, slope=0.05)
    outcome = train(write(frame[:800], tmp_path / "a.parquet"), *QUICK, "data.holdout=0")
    assert outcome.result["best_params"]["preprocess.timestamps"] == "trend"
    assert r2_score(frame.label[800:], load_model(outcome.result["model_uri"]).predict(frame[800:])) > 0.85


def test_a_time_that_does_not_help_is_not_required(tmp_path):
    assert searched(days(wander=0), tmp_path, *QUICK, "data.time=at").chosen.drop == ["at"]
