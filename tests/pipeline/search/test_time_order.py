"""A time column that the job finds by itself, and what the search then does with it."""

from contextlib import closing
from types import SimpleNamespace

import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

from pipeline import load_model
from pipeline.cluster.engine import Threads
from pipeline.config.loading import load_config
from pipeline.training.preparing import prepare
from pipeline.training.spec import job_spec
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
    assert outcome.metrics["refit_rows"] == len(frame)
    version = mlflow.artifacts.download_artifacts(outcome.result["model_uri"], dst_path=tmp_path / "version")
    found = load_model(f"{version}/tested").predict(newest)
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
        (days().sample(frac=1, random_state=0), (), False),
        (days().assign(who=np.arange(800) % 90), ("data.id=who",), False),
        (days().assign(who=np.arange(800)), ("data.id=who",), True),
        (days().rename(columns={"at": "customerDOB"}), (), False),
        (days().rename(columns={"at": "date_of_birth"}), (), False),
        (days().rename(columns={"at": "airborne_at"}), (), True),
        (days().assign(visit=pd.to_datetime(21_000 + np.arange(800) * 37 % 101, unit="D")), (), False),
        (days().assign(sent=lambda rows: rows["at"] + pd.to_timedelta(rows.index % 4, "D")), (), True),
    ],
)
def test_it_must_order_the_rows_and_matter(tmp_path, frame, settings, found):
    assert bool(window_of(frame, tmp_path, *settings)) == found


@pytest.mark.parametrize(
    ("frame", "label", "settings", "found"),
    [
        (days(wander=0), "label", (), True),
        (days(wander=0), "other", (), False),
        (days(wander=0), "label", ("tune.from_champion=false",), False),
        (days().sample(frac=1, random_state=0), "label", (), False),
    ],
)
def test_the_champions_column_holds_while_it_orders_the_rows(tmp_path, frame, label, settings, found):
    champion = SimpleNamespace(task="regression", label=label, about={"search": {"found_time": "at"}})
    spec = job_spec(
        load_config([f"data.train={write(frame, tmp_path / 'a.parquet')}", SVR, "refit=false", *settings]), tune=False
    )
    with closing(Threads()) as engine:
        assert prepare(spec, engine, lambda: champion).found_time == found


def with_time(frame, row, time):
    frame = frame.astype({"at": "datetime64[us]"})
    frame.loc[row, "at"] = pd.Timestamp(time)
    return frame


def prepared(frame, tmp_path, *settings):
    spec = job_spec(load_config([f"data.train={write(frame, tmp_path / 'a.parquet')}", SVR, *settings]), tune=False)
    with closing(Threads()) as engine:
        return prepare(spec, engine, lambda: None)


@pytest.mark.parametrize(("far", "window"), [("2035-03-01", True), ("9999-12-31", False), ("1900-01-01", True)])
def test_one_far_date_leaves_the_usual_share_of_test_rows(tmp_path, caplog, far, window):
    for row in (300, 301):
        found = prepared(with_time(days(), row, far), tmp_path)
        assert (found.spec.config.data.time, bool(found.spec.config.data.test_last)) == ("at", window)
        assert found.rows.statistics.labels.test.total() == pytest.approx(160, abs=30)
    assert ("keeps the random holdout" in caplog.text) != window


def test_a_last_day_with_most_of_the_newest_rows_keeps_the_holdout(tmp_path, caplog):
    frame = days().assign(at=lambda rows: rows["at"].clip(upper=rows["at"][630]))
    frame["label"] += 5 * (frame.index >= 630)
    config = prepared(frame, tmp_path, "data.holdout=0.05").spec.config
    assert (config.data.time, config.holdout, "keeps the random holdout" in caplog.text) == ("at", 0.05, True)


def test_the_span_is_measured_on_the_columns_clock(tmp_path):
    at = pd.date_range("2025-01-01", periods=800, freq="3min", tz="Asia/Tokyo")
    found = prepared(days().assign(at=at), tmp_path)
    assert found.spec.config.data.test_last in ("8h", "9h")


def test_a_null_time_is_named_with_the_filter_that_drops_it(tmp_path, caplog):
    frame = with_time(days(), 5, None)
    assert not window_of(frame, tmp_path)
    assert "data.filters=[[at, '!=', null]]" in caplog.text
    assert window_of(frame, tmp_path, "data.filters=[[at, '!=', null]]")
    test = write(with_time(days(1000), 900, None)[800:], tmp_path / "test.parquet")
    assert window_of(days(1000)[:800], tmp_path, f"data.test={test}")


def test_a_model_without_skill_names_the_way_out(train, tmp_path):
    frame = days(wander=0).assign(label=lambda rows: rows["label"] + 20 * np.abs(np.sin(rows.index / 210)))
    outcome = train(write(frame.drop(columns="a"), tmp_path / "a.parquet"), *QUICK, code=5)
    assert "if 'at' is not when each row happened, set data.time=none" in outcome.log


def test_chance_does_not_find_it_in_small_steady_tables(tmp_path):
    for seed in range(12):
        draw = np.random.default_rng(seed)
        frame = days(320).assign(a=draw.normal(size=320))
        frame["label"] = 3 * frame.a + draw.logistic(size=320) > 1
        with context_of(frame, tmp_path) as context:
            assert context.data.rows.examples.split.window is None, seed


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
