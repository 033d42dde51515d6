"""`status`, `compare` and the report, after a week of nightly jobs."""

import html
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import accuracy_score

from pipeline import load_model
from pipeline.cli.main import run
from pipeline.track import history
from tests.ports import free_port
from tests.releases import unpack_registry
from tests.samples import frame_of, noisy, write

MARKUP = "<script>alert('x')</script>"


def day(number, rows=200):
    X, y = noisy(rows, 3, seed=number)
    frame = frame_of(X, np.where(y, MARKUP, "no")).rename(columns={"x1": "<b>x1</b>"})
    return frame.assign(key=[f"{number}-{at}" for at in range(rows)])


def printed(capfd, *arguments):
    capfd.readouterr()
    assert run(list(map(str, arguments))) == 0
    return capfd.readouterr().out


def test_status_tells_what_happened_in_a_week(train, cli, name, home, tmp_path, capfd, monkeypatch):
    test, data, results = write(day(99, 600), tmp_path / "test.parquet"), tmp_path / "rows.parquet", []

    def night(rows, *settings, code=0):
        settings = (f"data.test={test}", "data.id=key", f"checkpoint.location={tmp_path}/saved", *settings)
        results.append(train(write(rows, data), *settings, code=code).result)

    night(day(0, 60))
    night(day(2, 600))
    night(day(3).assign(x0=lambda rows: 100 * rows.x0))
    night(day(4).drop(columns="label"), code=3)
    night(day(5), "model.max_iter=1", code=4)
    night(day(6).assign(label=day(7).label))
    night(day(6).assign(label=day(7).label))
    assert [each["status"] for each in results] == ["trained"] * 3 + ["failed"] * 2 + ["trained", "skipped"]

    monkeypatch.setattr(history, "PAGE", 3)
    status, trained = cli("status", name).result, [each for each in results if each["status"] == "trained"][::-1]
    assert (status["champion"], status["challenger"]) == (2, 4)
    assert [each["promoted"] for each in status["versions"]] == [False, False, True, True]
    for version, result in zip(status["versions"], trained, strict=True):
        assert (version["version"], version["reason"]) == (result["model_version"], result["promotion_reason"])
        assert version["metrics"]["test_roc_auc"] == result["metrics"]["test_roc_auc"]
        assert version["intervals"]["test_f1"] == result["intervals"]["test_f1"]
        assert [each["column"] for each in version["drift"]] == [each["column"] for each in result["drift"]]
    assert "x0" in [each["column"] for each in status["versions"][1]["drift"]]
    assert [each["error"] for each in status["failed_runs"]] == [results[4]["error"], results[3]["error"]]
    assert [each["version"] for each in cli("status", name, "--last", 1).result["versions"]] == [4, 2]

    screen = printed(capfd, "status", name)
    assert screen.startswith(f"{name}: version 2 is the champion")
    outcomes = re.findall(r"(?m)^\d{4}-\S+ \S+ +\d? +(not promoted|promoted|champion|FAILED)", screen)
    assert outcomes == ["not promoted", "FAILED", "FAILED", "not promoted", "champion", "promoted"]
    assert re.search(rf"(?m)^{name} +2 .* not promoted", printed(capfd, "status"))
    assert "did you mean" in cli("status", name + "x", code=2).error

    report = Path(results[2]["report"]).read_text()
    assert len(re.findall("<h2>", report)) == 7
    assert "Version 2 stays the champion" in report
    assert report.count("<circle") == 3
    assert "<b>x1</b>" in html.unescape(report)
    assert not re.search(r"<script|<b>|https?:|href=", report)
    cli("rollback", name)
    assert re.search(r" 2 +rolled back", printed(capfd, "status", name))
    assert not list((home / "locks").glob("[!.]*"))


def test_the_report_names_a_flipped_label_and_an_unfinished_fit(train, tracking, tmp_path):
    frame = frame_of(*noisy(300, noise=0)).assign(key=[f"k{at}" for at in range(300)])
    frame.loc[flipped := frame.x0.idxmax(), "label"] = 0
    settings = (write(frame, tmp_path / "a.parquet"), "data.id=key", "data.holdout=0", "model.kernel=linear")
    section = Path(train(*settings).result["report"]).read_text().partition("mislabelled")[2]
    assert re.search(r"k\d+", section)[0] == f"k{flipped}"
    failed = train(*settings[:-1], "model.max_iter=1", code=4).result
    assert "not converged" in Path(tracking.download_artifacts(failed["run_id"], "report.html", tmp_path)).read_text()


def test_compare_is_the_gates_comparison_and_leaves_out_training_rows(train, cli, name, tmp_path, capfd):
    old, new, later = day(1), day(2), day(3)
    test = write(later, tmp_path / "test.parquet")
    train(write(old, tmp_path / "a.parquet"), f"data.test={test}", "data.id=key", "data.exclude=x2", "model.C=1")
    job = train(write(new, tmp_path / "b.parquet"), f"data.test={test}", "data.id=key", "model.C=30").result
    uris = [f"models:/{name}/{version}" for version in (1, 2)]
    assert cli("compare", *uris, test).result["comparison"] == job["comparison"]

    everything = write(pd.concat([old, later, new]), tmp_path / "all.parquet")
    found, (first, second) = cli("compare", *uris, everything).result, (load_model(uri).predict(later) for uri in uris)
    assert (found["comparison"]["rows"], found["left_out_rows"]) == (200, 400)
    assert found["disagreement"] == pytest.approx(np.mean(first != second))
    assert found["comparison"]["metrics"]["accuracy"]["first"] == pytest.approx(accuracy_score(later.label, first))
    assert found["settings"] == {"model.C": {"first": "1.0", "second": "30.0"}}
    assert found["columns"] == {"x2": {"first": None, "second": "number"}}
    swapped = cli("compare", *uris[::-1], everything).result["comparison"]["metrics"]["f1"]
    assert swapped["low"] == pytest.approx(-found["comparison"]["metrics"]["f1"]["high"])
    assert "model.C: 1.0 to 30.0" in printed(capfd, "compare", *uris, everything)

    assert "no row that is new to both" in cli("compare", *uris, tmp_path / "a.parquet", code=3).error
    assert "'x2'" in cli("compare", *uris, write(later.drop(columns="x2"), tmp_path / "c.parquet"), code=3).error
    assert "no model" in cli("compare", uris[0], f"models:/{name}/9", test, code=2).error

    cli("predict", f"models:/{name}/latest", test, tmp_path / "out" / "a.parquet")
    cli("predict", uris[1], test, tmp_path / "out" / "a.csv")
    assert pq.read_metadata(tmp_path / "out" / "a.parquet").metadata[b"model_version"] == b"2"
    assert set(pd.read_csv(tmp_path / "out" / "a.csv")[["model_name", "model_version"]].itertuples(False)) == {
        (name, 2)
    }


def test_versions_of_an_earlier_release_appear_and_are_not_flattered(cli, tmp_path):
    old = unpack_registry(tmp_path)
    status = cli("status", "churn", old.setting).result
    assert (status["champion"], status["challenger"]) == (2, 3)
    assert [each["promoted"] for each in status["versions"]] == [False, True, True]
    assert len(cli("status", old.setting).result["models"]) == 10
    found = cli("compare", "models:/churn/1", "models:/churn/2", old.rows("churn"), old.setting)
    own_test = status["versions"][1]["metrics"]["test_accuracy"]
    assert found.result["comparison"]["metrics"]["accuracy"]["second"] <= own_test
    assert "cannot tell which of these rows" in found.log
    for other, words in (("regression", "for regression"), ("linear", "predicts the label")):
        assert (
            words in cli("compare", "models:/churn/1", f"models:/{other}/1", old.rows(other), old.setting, code=2).error
        )


def test_a_name_with_quotes_is_only_itself(train, cli, name, small):
    for own in (f"{name}'a\"", f"{name}-a-"):
        train(small, "model.type=lda", f"mlflow.model_name={own}")
    assert len(cli("status", f"{name}'a\"").result["versions"]) == 1


def test_a_mistyped_store_is_named_and_not_made(cli, tmp_path):
    assert "no MLflow store" in cli("status", "a", f"mlflow.tracking_uri=sqlite:///{tmp_path}/typo.db", code=2).error
    assert not list(tmp_path.iterdir())


def test_a_registry_that_is_down_is_worth_a_retry(cli):
    assert "MLflow" in cli("status", f"mlflow.tracking_uri=http://127.0.0.1:{free_port()}", code=75).error
