"""The model that serves is the tested recipe, fitted again up to the newest row."""

import json
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from pipeline import load_model
from pipeline.report.status import status_lines
from tests.samples import write

WINDOWS = ("data.time=day", "data.train_last=8d", "data.test_last=3d")
FEATURES, ROWS_A_DAY = ["a", "b", "c"], 150


@pytest.fixture
def default_kernel():
    return "rbf"


def date(day):
    return str(np.datetime64("2025-03-01") + day)


def rows_of(day, rows=ROWS_A_DAY):
    draw = np.random.default_rng(day)
    X = draw.normal(size=(rows, 3))
    label = X[:, 0] + X[:, 1] ** 2 - 1 + 0.4 * draw.normal(size=rows) > 0
    return pd.DataFrame(X, columns=FEATURES).assign(day=pd.Timestamp(date(day)), label=label)


def history(days, flipped=()):
    rows = pd.concat(map(rows_of, range(days)), ignore_index=True)
    return rows.assign(label=rows["label"] ^ rows["day"].isin(pd.to_datetime(list(map(date, flipped)))))


def libsvm_scores(rows, days, others):
    rows = rows[rows["day"].isin(pd.to_datetime(list(map(date, days))))]
    scaler = StandardScaler().fit(rows[FEATURES])
    machine = SVC(tol=1e-6).fit(scaler.transform(rows[FEATURES]), rows["label"])
    return machine.decision_function(scaler.transform(others[FEATURES]))


def served_scores(name, rows):
    return load_model(f"models:/{name}@champion").outputs(rows)["score"].to_numpy()


def test_the_newest_window_serves_and_the_metrics_are_the_tested_model_s(train, cli, name, tmp_path):
    rows, later = history(14), rows_of(99)
    outcome = train(write(rows, tmp_path / "rows.parquet"), *WINDOWS, "model.tol=1e-6")
    assert served_scores(name, later) == pytest.approx(libsvm_scores(rows, range(6, 14), later), abs=1e-4)
    test = rows[rows["day"] >= date(11)]
    expected = roc_auc_score(test["label"], libsvm_scores(rows, range(3, 11), test))
    assert outcome.metrics["test_roc_auc"] == pytest.approx(expected, abs=1e-4)
    assert outcome.metrics["refit_rows"] == 8 * ROWS_A_DAY

    files = Path(outcome.result["report"]).parent
    tested, refitted = (json.loads((folder / "certificate.json").read_text()) for folder in (files, files / "refit"))
    assert refitted["converged"]
    assert "refitted on 1,200 rows" in "".join(status_lines(cli("status", name).result))
    assert "refitted on 1,200 rows" in Path(outcome.result["report"]).read_text()
    assert refitted["dual_objective"] == outcome.metrics["refit_dual_objective"] != tested["dual_objective"]


@pytest.mark.parametrize(
    ("settings", "refit_rows"),
    [((), None), (("refit=true",), 2100), ((*WINDOWS, "refit=false"), None), (WINDOWS[:2], 1200), (WINDOWS[::2], 2100)],
)
def test_which_jobs_refit(train, tmp_path, settings, refit_rows):
    assert train(write(history(14), tmp_path / "rows.parquet"), *settings).metrics.get("refit_rows") == refit_rows


def test_test_files_are_never_learnt(train, tmp_path):
    test = write(rows_of(20), tmp_path / "test.parquet")
    outcome = train(write(history(3), tmp_path / "rows.parquet"), f"data.test={test}", "refit=true")
    assert "refit_rows" not in outcome.metrics
    assert "refit=true has no effect" in outcome.log


@pytest.mark.parametrize("settings", [WINDOWS, ("refit=true",)])
def test_the_next_night_compares_the_tested_models(train, cli, name, tmp_path, settings):
    first, second = (train(write(history(days), tmp_path / "rows.parquet"), *settings) for days in (14, 15))
    comparison = second.result["comparison"]
    assert comparison["rows"] == second.metrics["test_rows"]
    if settings is WINDOWS:
        test = history(15).query(f"day >= '{date(12)}'")
        expected = roc_auc_score(test["label"], libsvm_scores(history(14), range(3, 11), test))
        assert comparison["metrics"]["roc_auc"]["first"] == pytest.approx(expected, abs=1e-3)
    on_own_rows = cli("evaluate", first.result["model_uri"], tmp_path / "rows.parquet")
    assert on_own_rows.metrics["repeated_test_rows"] == first.metrics["refit_rows"]


def test_a_broken_day_is_never_learnt_and_the_config_repeats_that(train, cli, name, tmp_path):
    later, path = rows_of(99), tmp_path / "rows.parquet"
    tonight = train(write(history(14, flipped=[12]), path), *WINDOWS)
    assert tonight.result["skipped_days"] == [date(12)]
    assert any(date(12) in each["reason"] for each in tonight.result["drift"])
    expected = libsvm_scores(history(14), [6, 7, 8, 9, 10, 11, 13], later)
    assert served_scores(name, later) == pytest.approx(expected, abs=0.01)

    afterwards = train(write(history(17, flipped=[12]), path), *WINDOWS)  # it is now among the training days
    assert (afterwards.metrics["train_rows"], afterwards.result["promoted"]) == (7 * ROWS_A_DAY, True)
    config = Path(afterwards.result["report"]).with_name("config.yaml")
    again = cli("train", config, f"mlflow.model_name={name}-again")
    assert served_scores(f"{name}-again", later) == pytest.approx(served_scores(name, later))
    assert again.metrics["test_roc_auc"] == afterwards.metrics["test_roc_auc"]


def test_a_refit_that_cannot_be_made_does_not_put_an_older_model_in_service(train, name, tmp_path):
    rows, path = history(15).assign(weight=1.0), tmp_path / "rows.parquet"
    train(write(rows[:-ROWS_A_DAY], path), *WINDOWS, "data.weight=weight")
    rows.loc[len(rows) - 1, "weight"] = -1
    outcome = train(write(rows, path), *WINDOWS, "data.weight=weight")
    assert not outcome.result["promoted"]
    assert "the refit failed" in outcome.result["promotion_reason"]
    assert "'weight'" in outcome.result["promotion_reason"]


def test_a_refit_that_one_row_spoils_is_not_served(train, name, tmp_path):
    rows = history(14)
    rows.loc[len(rows) - 1, "b"] = 1e6  # which squeezes the column's other values together
    outcome = train(write(rows, tmp_path / "rows.parquet"), *WINDOWS, "preprocess.scale=minmax")
    assert "the refitted model is not registered" in outcome.log
    assert "refit_rows" not in outcome.metrics
    later = rows_of(99)
    assert roc_auc_score(later["label"], served_scores(name, later)) > 0.9


def test_a_run_of_refusals_renews_the_champion(train, name, tmp_path):
    path, later = tmp_path / "rows.parquet", rows_of(99)
    train(write(history(14), path), *WINDOWS)
    nights = [train(write(history(days), path), *WINDOWS, "model.kernel=linear") for days in (15, 16)]
    assert [(each.result["promoted"], each.result.get("renewed_version")) for each in nights] == [
        (False, None),
        (False, 4),
    ]
    assert served_scores(name, later) == pytest.approx(libsvm_scores(history(16), range(8, 16), later), abs=0.01)
    again = train(path, *WINDOWS, "model.kernel=linear").result
    assert (again["status"], again["renewed_version"]) == ("skipped", 4)
    assert len(mlflow.search_model_versions(filter_string=f"name = '{name}'")) == 4


@pytest.mark.parametrize("change", ["preprocess.drop=b", "data.exclude=b"])
def test_no_renewal_brings_back_a_column_that_the_config_leaves_out(train, tmp_path, change):
    train(write(history(14), tmp_path / "rows.parquet"), *WINDOWS)
    nights = [train(write(history(days), tmp_path / "rows.parquet"), *WINDOWS, change).result for days in (15, 16)]
    assert [(each["model_version"], each["promoted"], "renewed_version" in each) for each in nights] == [
        (2, False, False),
        (3, False, False),
    ]


def test_a_job_that_is_stopped_again_and_again_ends_with_one_version(train, name, tmp_path, capfd):
    from pipeline.cli.main import run

    rows, later = history(14), rows_of(99)
    job = [f"data.train={write(rows, tmp_path / 'rows.parquet')}", *WINDOWS, "model.kernel=rbf", "cascade.max_rows=400"]
    job += [f"mlflow.model_name={name}", f"mlflow.experiment={name}", "max_seconds=1e-6"]
    logs = []
    while run(["train", *job]) == 4 and len(logs) < 60:
        logs.append(capfd.readouterr().err)
    assert any("refitting on" in each for each in logs)
    assert [each.version for each in mlflow.search_model_versions(filter_string=f"name = '{name}'")] == [1]
    assert served_scores(name, later) == pytest.approx(libsvm_scores(rows, range(6, 14), later), abs=0.01)


@pytest.mark.parametrize(
    "settings",
    [
        ("model.type=svr", "data.label=a", "preprocess.target=log", "model.kernel=rbf"),
        ("model.type=perceptron", "model.max_epochs=3"),
        ("model.kernel=auto", "threshold.min_recall=0.8"),
        ("model.grids=64", "model.kernel=laplacian", "preprocess.scale=learned"),
        ("compact.agreement=0.95",),
    ],
)
def test_every_kind_of_model_is_refitted(train, tmp_path, settings):
    rows = history(14)
    rows["a"] = np.exp(rows["a"] + rows["c"])
    assert train(write(rows, tmp_path / "rows.parquet"), *WINDOWS, *settings).metrics["refit_rows"] == 8 * ROWS_A_DAY


def test_a_day_that_a_one_class_model_flags_is_not_learnt_as_ordinary(train, name, tmp_path):
    rows = history(14).drop(columns="label")
    rows.loc[rows.index[-ROWS_A_DAY::3], "a"] += 8
    outcome = train(write(rows, tmp_path / "rows.parquet"), *WINDOWS, "model.type=one_class")
    assert outcome.result["skipped_days"] == [date(13)]
    assert load_model(f"models:/{name}@champion").predict(rows[-ROWS_A_DAY::3]).all()


def test_the_windows_count_back_from_the_newest_day_that_is_not_skipped(train, name, tmp_path):
    rows, later = history(16), rows_of(99)
    for day, own in rows.groupby("day"):
        write(own.drop(columns="day"), tmp_path / "rows" / f"day={day.date()}" / "part.parquet")
    outcome = train(tmp_path / "rows", *WINDOWS, f"data.skip_days=[{date(15)}, {date(14)}, {date(7)}]")
    assert (outcome.metrics["train_rows"], outcome.metrics["test_rows"]) == (7 * ROWS_A_DAY, 3 * ROWS_A_DAY)
    assert served_scores(name, later) == pytest.approx(libsvm_scores(rows, [6, *range(8, 14)], later), abs=0.01)


def test_compare_takes_the_tested_models_where_the_refitted_ones_have_seen_every_row(train, cli, tmp_path):
    path = write(history(14), tmp_path / "rows.parquet")
    first, second = (train(path, "refit=true", f"model.C={C}", "model.kernel=rbf") for C in (0.1, 1))
    compared = cli("compare", first.result["model_uri"], second.result["model_uri"], path)
    assert compared.result["comparison"] == second.result["comparison"]
    assert "the models that were tested" in compared.log


def test_a_day_in_another_unit_neither_stops_a_good_model_nor_hides_a_bad_one(train, tmp_path):
    rows, path, job = history(16), tmp_path / "rows.parquet", (*WINDOWS, "model.type=svr")
    rows["label"] = (3 * rows["a"] + 2 * rows["b"] + 0.3 * rows.pop("c")) * np.where(rows["day"] == date(13), 100, 1)
    first = train(write(rows[rows["day"] <= date(13)], path), *job)
    assert (first.metrics["test_r2"] < 0.1, first.result["promoted"]) == (True, True)
    assert f"leaves out the broken day(s) {date(13)}" in first.result["promotion_reason"]
    assert not train(write(rows[rows["day"] <= date(14)], path), *job, "data.exclude=b").result["promoted"]
    assert train(write(rows, path), *job).result["promoted"]
