"""Drift, slices, importance, reasons and descriptions: what tells a user that something has gone wrong."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from pipeline.cli.main import run
from pipeline.commands.models import open_model
from pipeline.config.schema import Mlflow
from tests.samples import ROOT, frame_of, noisy, write


def accounts(rows, seed):
    draw = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "amount": draw.lognormal(3, 1.5, rows),
            "change": draw.standard_t(2, rows),
            "refund": draw.lognormal(2, 1, rows) * (draw.random(rows) < 0.08),
            "celsius": draw.normal(15, 8, rows).round(1).astype("float32"),
            "plan": pd.Series(draw.choice(["basic", "pro", "team"], rows, p=[0.6, 0.3, 0.1])),
            "city": [f"c{each}" for each in draw.zipf(1.5, rows)],
            "trace": list(draw.normal(size=(rows, 3))),
        }
    )
    risk = np.log(frame["amount"]) + 2 * (frame["plan"] == "team") + draw.normal(0, 0.3, rows)
    return frame.assign(label=risk > 5, celsius=frame["celsius"].mask(draw.random(rows) < 0.02))


@pytest.fixture(scope="module")
def model(tmp_path_factory, tracking):
    path = write(accounts(6000, 0), tmp_path_factory.mktemp("accounts") / "a.parquet")
    assert run(["train", f"data.train={path}", "mlflow.model_name=accounts", "model.type=logistic", "model.C=100"]) == 0
    return "models:/accounts@champion"


def drift(cli, model, frame, tmp_path):
    outcome = cli("predict", model, write(frame, tmp_path / "new.parquet"), tmp_path / "out.parquet")
    found = {each["column"]: each["reason"] for each in outcome.result["drift"]}
    assert all(f"warning: drift in {column!r}" in outcome.log for column in found)
    return found


@pytest.mark.parametrize("rows", [1, 5, 30, 200, 2000, 20_000])
def test_fresh_rows_of_the_same_kind_raise_no_drift(cli, model, tmp_path, rows):
    for seed in (1, 2, 3):
        assert drift(cli, model, accounts(rows, seed).astype({"celsius": float}), tmp_path) == {}


@pytest.mark.parametrize(
    ("column", "change", "words"),
    [
        ("amount", lambda values: values / 100, "another unit"),
        ("amount", lambda values: values * 2.2, "another unit"),
        ("amount", lambda values: values.mask(values.index % 14 == 0, values * 100), "some in another unit"),
        ("celsius", lambda values: values.mask(values.index % 28 == 0, values + 273), "some in another unit"),
        ("change", lambda values: values * 100, "another unit"),
        ("refund", lambda values: values * 100, "another unit"),
        ("refund", lambda values: values + 1, "zeros went"),
        ("celsius", lambda values: values * 1.8 + 32, "another unit"),
        ("celsius", lambda values: values.mask(values.index % 6 == 0), "nulls went"),
        ("plan", lambda values: values.replace("team", "Team"), "'Team'"),
        ("plan", lambda values: values.replace("basic", "pro"), "share of"),
        ("plan", lambda values: None, "to 100.0%"),
        ("city", lambda values: values.str.upper(), "'C1'"),
        ("trace", lambda values: values * 10, "lengths"),
    ],
)
def test_drift_names_the_column_that_changed(cli, model, tmp_path, column, change, words):
    frame = accounts(2000, 1)
    found = drift(cli, model, frame.assign(**{column: change(frame[column])}), tmp_path)
    assert found.keys() - {"prediction"} == {column}
    assert words in found[column]


def test_evaluate_reports_moved_predictions_as_predict_does(cli, model, tmp_path):
    found = drift(cli, model, (frame := accounts(2000, 1)).assign(amount=frame["amount"] * 100), tmp_path)
    assert "predicted as True" in found["prediction"]
    evaluated = cli("evaluate", model, tmp_path / "new.parquet").result["drift"]
    assert {each["column"]: each["reason"] for each in evaluated} == found


def test_a_model_without_a_profile_says_so(cli, tmp_path):
    folder = ROOT / "tests" / "fixtures" / "format-1" / "rbf-categories"
    outcome = cli("predict", folder, folder / "rows.parquet", tmp_path / "out.parquet", "predict.reasons=1")
    assert outcome.result["drift"] == []
    assert "no profile" in outcome.log


def test_slices_are_the_metrics_of_their_rows(train, cli, tmp_path, cluster):
    frame = accounts(3000, 1)
    frame = frame.assign(plan=frame["plan"].mask(frame.index < 99), odd=frame.index % 2 == 1)
    test, by = write(frame, tmp_path / "test.parquet", row_group_size=1024), "evaluate.by=Plan,odd"
    job = (write(accounts(1000, 0), tmp_path / "a.parquet"), f"data.test={test}", "model.type=lda", by)
    result = train(*job, f"cluster.address={cluster.scheduler_address}").result
    cli("predict", result["model_uri"], test, tmp_path / "out.parquet")
    scores = pd.read_parquet(tmp_path / "out.parquet")
    values = [(each["column"], each["value"]) for each in result["slices"]]
    assert values == [
        ("plan", "basic"),
        ("plan", "pro"),
        ("plan", "team"),
        ("plan", None),
        ("odd", False),
        ("odd", True),
    ]
    for (column, value), each in zip(values, result["slices"], strict=True):
        own = frame[column].isna() if value is None else frame[column] == value
        assert each["metrics"]["rows"] == own.sum()
        assert each["metrics"]["f1"] == pytest.approx(metrics.f1_score(frame["label"][own], scores["prediction"][own]))
        assert each["metrics"]["roc_auc"] == pytest.approx(
            metrics.roc_auc_score(frame["label"][own], scores["score"][own])
        )
    assert cli("evaluate", result["model_uri"], test, by).result["slices"] == result["slices"]
    assert train(*job).result == result | {"status": "skipped", "metrics": pytest.approx(result["metrics"])}


@pytest.mark.parametrize("setting", ["evaluate.by=amount", "evaluate.by=trace", "evaluate.by=nothing"])
def test_a_column_that_cannot_slice_is_refused_before_the_fit(train, tmp_path, setting):
    assert (
        "evaluate.by" in train(write(accounts(2000, 0), tmp_path / "a.parquet"), setting, code=3, command="check").error
    )


@pytest.mark.pictures
def test_importance_finds_columns_that_matter_only_together(train, tmp_path):
    X = np.random.default_rng(0).normal(size=(2000, 5))
    frame = frame_of(X, X[:, 1] * X[:, 3] > 0)
    plots = Path(train(write(frame, tmp_path / "a.parquet")).result["plots"])
    table = json.loads((plots.parent / "importance.json").read_text())
    assert {each["column"] for each in table[:2]} == {"x1", "x3"}
    assert table[1]["importance"] > 3 * table[2]["importance"]
    assert (plots / "importance.png").exists()


def test_reasons_of_a_linear_model_add_up_to_its_score(cli, model, tmp_path):
    rows = write(frame := accounts(300, 1), tmp_path / "a.parquet")
    cli("predict", model, rows, tmp_path / "out.parquet", "predict.reasons=9")
    found, loaded = pd.read_parquet(tmp_path / "out.parquet"), open_model(model, Mlflow())
    effects = pd.DataFrame([{each["column"]: each["effect"] for each in row} for row in found["reasons"]])
    assert np.ptp(found["score"] - effects.sum(axis=1)) < 1e-9
    at_mean = loaded.predict(frame.assign(amount=loaded.preprocessor.fill[0]))["score"]
    np.testing.assert_allclose(effects["amount"], found["score"] - at_mean, atol=1e-9)
    assert [row[0]["column"] for row in found["reasons"]] == effects.abs().idxmax(axis=1).tolist()


@pytest.mark.parametrize("fixture", ["rbf-classes", "rbf-sparse"])
def test_reasons_leave_the_predictions_as_they_are(cli, tmp_path, fixture):
    folder = ROOT / "tests" / "fixtures" / "format-1" / fixture
    cli("predict", folder, folder / "rows.parquet", tmp_path / "out.parquet", "predict.reasons=1")
    found = pd.read_parquet(tmp_path / "out.parquet")
    np.testing.assert_allclose(found["score"], pd.read_parquet(folder / "expected.parquet")["score"], atol=1e-9)
    assert all(len(row) == 1 for row in found["reasons"])
    assert any(row[0]["effect"] for row in found["reasons"])


def test_the_summary_and_the_descriptions_tell_what_was_trained(tracking, name, tmp_path, capfd):
    X, y = noisy(300)
    frame = frame_of(X, np.where(y, "`<b>yes\x1b[2J", "no")).assign(day=pd.date_range("2025-01-01", periods=300))
    path, window = write(frame, tmp_path / "visits.parquet"), ("data.time=day", "data.test_last=2mo")
    assert run(["train", f"data.train={path}", f"mlflow.model_name={name}", *window, "model.C=10"]) == 0
    lines = dict(line.split(maxsplit=1) for line in capfd.readouterr().out.splitlines())
    assert {"test_precision", "test_recall", "test_f1", "test_baseline_accuracy"} < lines.keys()
    assert Path(lines["plots"], "margins.png").exists()
    assert lines["next"].startswith(f"svm-pipeline predict models:/{name}/1 ")

    logged, description = tracking.get_run(lines["run_id"]), tracking.get_model_version(name, "1").description
    assert logged.info.run_name == "rbf svm, C=10, on visits up to 2025-10-27"
    assert logged.data.tags["mlflow.note.content"] == description
    for words in (
        "visits.parquet",
        "tested after 2025-08-27",
        "`model.C=10.0`",
        "baseline accuracy",
        "not a probability",
    ):
        assert words in description


@pytest.mark.slow
def test_one_config_through_a_week(cli, tracking, name, tmp_path):
    (config := tmp_path / f"{name}.yaml").write_text(
        f"data: {{train: {tmp_path}/days, time: day, test_last: 1d, train_last: 3d}}\nmodel: {{class_weight: balanced}}"
    )

    def night(day, change=lambda frame: frame):
        write(change(accounts(1000 + day, day)), tmp_path / "days" / f"day=2025-03-{day:02}" / "part.parquet")
        result = cli("train", config).result
        assert (result["metrics"]["train_rows"], result["metrics"]["test_rows"]) == (2994 + 3 * day, 1000 + day)
        return result

    def champion():
        return int(tracking.get_model_version_by_alias(name, "champion").version)

    for day in (1, 2, 3):
        write(accounts(1000 + day, day), tmp_path / "days" / f"day=2025-03-{day:02}" / "part.parquet")
    assert [night(day)["drift"] for day in (4, 5, 6)] == [[], [], []]
    (tmp_path / "days" / "day=2025-03-01" / "part.parquet").write_text("outside the window")
    assert cli("train", config).result["status"] == "skipped"

    good, broken = champion(), night(7, lambda frame: frame.assign(label=frame["label"].to_numpy()[::-1]))
    assert "no better than a constant" in broken["promotion_reason"]
    in_cents = night(8, lambda frame: frame.assign(amount=frame["amount"] * 100))
    assert [each["column"] for each in in_cents["drift"]] == ["amount", "prediction"]
    assert cli("train", config).result["drift"] == in_cents["drift"]
    assert champion() == good

    for day in (9, 10):  # the day in cents is now among the training rows
        result = night(day)
        assert [each["column"] for each in result["drift"]] == ["amount"]
        assert "in the training rows" in result["drift"][0]["reason"]
    rows = write(accounts(3000, 99), tmp_path / "fresh.parquet")
    assert cli("evaluate", f"models:/{name}@champion", rows).metrics["balanced_accuracy"] > 0.85
