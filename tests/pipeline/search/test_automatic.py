"""The model that `train` gives with no settings."""

import json
from pathlib import Path

import mlflow
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import f1_score, r2_score

from pipeline import load_model
from pipeline.search.trials import Scorer
from pipeline.serve.served import Served


def write(frame, path):
    frame.to_parquet(path)
    return path


def steps(rows, seed=0):
    """Steps and a kink in columns of unlike units, a telling null, a category and a row counter."""
    draw = np.random.default_rng(seed)
    a, b, kind = draw.lognormal(0, 2, rows), draw.uniform(size=rows), draw.choice(list("xyz"), rows)
    lost = draw.random(rows) < 0.2
    label = 2.0 * (a > 1) + np.where(lost, -1, 4 * np.abs(b - 0.4)) + (kind == "y") + draw.normal(0, 0.2, rows)
    return pd.DataFrame({"row": np.arange(rows), "a": a, "b": np.where(lost, np.nan, b), "kind": kind, "label": label})


def linear(rows, seed=0):
    X = np.random.default_rng(seed).normal(size=(rows, 3))
    return pd.DataFrame(X, columns=list("abc")).assign(label=X[:, 0] + 0.3 * X[:, 1] > 0)


def predictions(outcome, frame):
    return np.asarray(load_model(outcome.result["model_uri"]).predict(frame))


def test_it_matches_boosting_and_works_wherever_a_model_goes(train, cli, tmp_path):
    frame, new = steps(700), steps(1000, seed=1)
    outcome = train(write(frame, tmp_path / "a.parquet"), "model.type=svr", "data.holdout=0", automatic=True)
    chosen, uri, needed = outcome.result["best_params"], outcome.result["model_uri"], new[["a", "b", "kind"]]
    assert (chosen["kernel"], chosen["preprocess.drop"]) == ("laplacian", ["row"])
    assert outcome.metrics["kkt_gap"] <= 1e-3
    assert outcome.metrics["cv_r2"] > outcome.metrics["cv_plain_r2"]

    ours = predictions(outcome, needed)
    X, other = (each.drop(columns="label").astype({"kind": "category"}) for each in (frame, new))
    assert (
        r2_score(new.label, ours) > HistGradientBoostingRegressor().fit(X, frame.label).score(other, new.label) - 0.01
    )
    assert np.allclose(mlflow.pyfunc.load_model(uri).predict(needed)["prediction"], ours)
    without = write(new.drop(columns="row"), tmp_path / "b.parquet")
    assert cli("evaluate", uri, without).metrics["r2"] == pytest.approx(r2_score(new.label, ours))
    assert cli("evaluate", uri, tmp_path / "a.parquet").metrics["repeated_test_rows"] == len(frame)
    cli("predict", uri, without, tmp_path / "c.parquet", "predict.reasons=1")
    assert {each[0]["column"] for each in pd.read_parquet(tmp_path / "c.parquet")["reasons"]} <= {"a", "b", "kind"}
    cli("export", uri, tmp_path / "m.onnx", "--format", "onnx")
    feed = {name: needed[[name]].to_numpy(object if name == "kind" else float) for name in needed}
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    for dropped in ({}, {"row": new[["row"]].to_numpy(float)}):
        assert np.allclose(session.run(None, feed | dropped)[0].ravel(), ours)


def test_transforms_and_a_dropped_column_survive_compaction_and_are_served(train, tmp_path):
    job = ("model.type=svr", "model.kernel=laplacian", "preprocess.scale=learned", "preprocess.drop=[row]")
    outcome = train(write(steps(400), tmp_path / "a.parquet"), *job, "compact.agreement=0.98")
    model, new = load_model(outcome.result["model_uri"]).model, steps(300, seed=1)
    assert model.preprocessor.transforms
    assert "approximation" in model.about
    for names in (["a", "b", "kind"], ["row", "a", "b", "kind"]):
        body = f'{{"dataframe_records": {new[names].to_json(orient="records", double_precision=15)}}}'
        answer = Served(model, "1").answer(body.encode(), "application/json", 1 << 20, 1)
        served = [row["prediction"] for row in json.loads(answer.body)["predictions"]]
        assert np.allclose(served, predictions(outcome, new).ravel())
    assert r2_score(new.label, served) > 0.9


@pytest.mark.slow
def test_its_config_repeats_it_on_other_workers(train, cli, cluster, tmp_path):
    frame = steps(400).assign(label=lambda rows: rows.label > 2.5)
    first = train(write(frame, tmp_path / "a.parquet"), automatic=True)
    run = mlflow.artifacts.download_artifacts(run_id=first.result["run_id"], dst_path=tmp_path / "run")
    assert json.loads((tmp_path / "run/search.json").read_text())["chosen"] == first.result["best_params"]
    named = cli("train", f"{run}/config.yaml")
    remote = train(tmp_path / "a.parquet", f"cluster.address={cluster.scheduler_address}", "force=true", automatic=True)
    assert "best_params" not in named.result
    for other in (named, remote):
        assert other.metrics["dual_objective"] == pytest.approx(first.metrics["dual_objective"], rel=1e-4)


def test_a_search_that_is_stopped_goes_on_to_the_same_model(train, tmp_path):
    path = write(steps(200), tmp_path / "a.parquet")
    train(path, "model.type=svr", "max_seconds=1e-6", code=4, automatic=True)
    resumed = train(path, "model.type=svr", automatic=True).result
    assert resumed["resumed"]
    assert resumed["best_params"] == train(path, "model.type=svr", "force=true", automatic=True).result["best_params"]


def test_a_timestamp_carries_its_hour(train, tmp_path):
    at = pd.Timestamp("2025-01-01") + pd.to_timedelta(np.random.default_rng(0).uniform(0, 400, 300), "D")
    outcome = train(write(pd.DataFrame({"at": at, "label": at.hour < 9}), tmp_path / "a.parquet"), automatic=True)
    assert outcome.metrics["test_accuracy"] > 0.95


def test_a_timestamp_that_gives_the_label_away_is_named(train, tmp_path):
    frame = linear(300)
    frame["cancelled_at"] = (pd.Timestamp("2025-01-01") + pd.to_timedelta(np.arange(300), "h")).where(frame.label)
    assert "'cancelled_at' alone gives" in train(write(frame, tmp_path / "a.parquet"), automatic=True).log


@pytest.mark.slow
def test_categories_that_look_like_ids_in_a_fold_carry_their_signal(train, tmp_path):
    draw = np.random.default_rng(0)
    user, item = draw.integers(700, size=(2, 2400))
    label = draw.normal(size=700)[user] + draw.normal(0, 0.1, 2400)
    frame = pd.DataFrame({"user": user.astype(str), "item": item.astype(str), "label": label})
    assert train(write(frame, tmp_path / "a.parquet"), "model.type=svr", automatic=True).metrics["test_r2"] > 0.6


def test_in_time_a_category_keeps_means_that_last(train, tmp_path):
    draw = np.random.default_rng(0)
    shop = draw.integers(80, size=400)
    label = draw.normal(size=80)[shop] + draw.normal(0, 0.1, 400)
    frame = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=400), "shop": shop.astype(str), "label": label})
    job = ("model.type=svr", "model.kernel=laplacian", "preprocess.scale=learned", "data.time=day")
    assert train(write(frame, tmp_path / "a.parquet"), *job, "data.features=[shop]").metrics["test_r2"] > 0.8


def test_a_counter_goes_whatever_the_validation_says_unless_it_tells(train, tmp_path, monkeypatch):
    monkeypatch.setattr(Scorer, "beats", lambda self, trial, other, margin=0: bool(other.candidate.drop))
    frame = linear(150).assign(row=np.arange(150) + 1000, sparse=np.arange(150) * 7)
    frame["rank"] = frame.a.rank()
    named = ("model.kernel=auto", "model.C=1", "model.gamma=1")
    chosen = train(write(frame, tmp_path / "a.parquet"), *named).result["best_params"]
    assert chosen["preprocess.drop"] == ["row"]


def test_a_light_class_still_judges_and_an_empty_string_is_no_refused_null(train, tmp_path):
    frame = linear(200).assign(w=lambda rows: np.where(rows.label, 1, 1000), kind=[""] + ["x", "y"] * 99 + ["x"])
    job = ("data.weight=w", "preprocess.missing=error", "data.holdout=0", "model.class_weight=balanced")
    assert train(write(frame, tmp_path / "a.parquet"), *job, automatic=True).result["best_score"] > 0.9


def test_rare_positives_are_found(train, tmp_path):
    draw = np.random.default_rng(0)
    frame = linear(3000).assign(label=lambda rows: rows.a + draw.normal(size=3000) > 2)
    outcome = train(write(frame[:800], tmp_path / "a.parquet"), "data.holdout=0", automatic=True)
    assert outcome.result["best_params"]["threshold.maximize"] == "f1"
    best = max(f1_score(frame.label[800:], frame.a[800:] > cut) for cut in np.linspace(0, 3, 31))
    assert f1_score(frame.label[800:], predictions(outcome, frame[800:])) > best - 0.1


def test_what_is_named_is_kept(train, tmp_path):
    named = ("model.kernel=auto", "model.C=3", "preprocess.scale=minmax", "threshold.value=0.1")
    outcome = train(write(linear(200), tmp_path / "a.parquet"), *named)
    assert outcome.result["best_params"].keys() <= {"kernel", "gamma"}
    about = load_model(outcome.result["model_uri"]).model.about
    assert (about["settings"]["C"], outcome.metrics["threshold"]) == (3, 0.1)


def test_a_skewed_target_is_fitted_by_its_logarithm(train, tmp_path):
    frame = linear(900).assign(label=lambda rows: np.exp(4 + 2 * rows.a + 0.3 * rows.c**2))
    outcome = train(write(frame[:400], tmp_path / "a.parquet"), "model.type=svr", "data.holdout=0", automatic=True)
    assert outcome.result["best_params"]["preprocess.target"] == "log"
    assert "logarithm" in outcome.result["choice_reason"]
    assert np.median(np.abs(predictions(outcome, frame[400:]) / frame.label[400:] - 1)) < 0.25
    model = load_model(outcome.result["model_uri"]).model
    assert model.scores_of(np.array([[-50.0]])).score == pytest.approx(frame.label[:400].min() / 2)


def test_too_few_rows_give_the_plain_model_and_say_so(train, tmp_path):
    outcome = train(write(linear(40), tmp_path / "a.parquet"), "data.holdout=0", automatic=True)
    assert outcome.result["best_params"] == {"kernel": "rbf"}
    assert "too few to search on" in outcome.log


def test_too_few_positives_call_for_rows_and_not_for_tuning(train, tmp_path):
    frame, test = linear(200).assign(label=np.arange(200) < 6), linear(200, 1).assign(label=np.arange(200) < 100)
    job = (write(frame, tmp_path / "a.parquet"), f"data.test={write(test, tmp_path / 'b.parquet')}")
    log = train(*job, code=5, automatic=True).log
    assert "needs more training rows" in log
    assert "`tune`" not in log


def test_tune_is_a_wider_and_finer_search(train, tracking, tmp_path):
    result = train(write(linear(150), tmp_path / "a.parquet"), command="tune", automatic=True).result
    tried = [
        each["params"] for each in json.loads((Path(result["plots"]).parent / "search.json").read_text())["candidates"]
    ]
    pairs = [(one, other) for one in tried for other in tried if "C" in one and "C" in other]
    ratios = [a["C"] / b["C"] for a, b in pairs if a["kernel"] == b["kernel"]]
    assert max(ratios) > 9000
    assert any(1.3 < ratio < 2 for ratio in ratios)
    run = tracking.get_run(result["run_id"])
    assert len(tracking.search_runs([run.info.experiment_id], f"tags.mlflow.parentRunId = '{run.info.run_id}'")) > 5
    assert result["best_score"] > 0.99


@pytest.mark.parametrize("wild", [[1e9, -1e7], [-9999] * 12])
def test_wild_values_do_not_erase_a_column_of_a_named_model(train, tmp_path, wild):
    frame = linear(600)
    frame.loc[: len(wild) - 1, "a"] = wild
    job = (write(frame, tmp_path / "a.parquet"), f"data.test={write(linear(500, 1), tmp_path / 'b.parquet')}")
    assert train(*job).metrics["test_accuracy"] > 0.95
    assert train(*job, "preprocess.scale=standard").metrics["test_accuracy"] < 0.7


def test_one_class_still_finds_wild_values_and_the_outliers_that_they_would_hide(train, tmp_path):
    frame = linear(600).drop(columns="label")
    frame.loc[:1, "a"] = [1e9, -1e7]
    outcome = train(write(frame, tmp_path / "a.parquet"), "model.type=one_class", "data.holdout=0")
    flags = predictions(outcome, pd.DataFrame({"a": [0, 6, 3e8], "b": 0.5, "c": 0.5}))
    assert flags[0] != flags[1] == flags[2]
