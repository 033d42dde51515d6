"""Drift names the columns that changed, and no others."""

import pytest

from tests.samples import ROOT, accounts, write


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
    assert [each["column"] for each in in_cents["drift"]] == ["amount", "prediction", "performance"]
    assert cli("train", config).result["drift"] == in_cents["drift"]
    assert champion() == good

    for day in (9, 10):  # the day in cents is now among the training rows
        result = night(day)
        assert [each["column"] for each in result["drift"]] == ["amount"]
        assert "in the training rows" in result["drift"][0]["reason"]
    rows = write(accounts(3000, 99), tmp_path / "fresh.parquet")
    assert cli("evaluate", f"models:/{name}@champion", rows).metrics["balanced_accuracy"] > 0.85
