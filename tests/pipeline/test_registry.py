"""Promotion, stored models and serving."""

import json
import shutil
import signal
import socket
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

from svm_core.stored.files import load_model
from svm_core.stored.machines import KernelMachine
from tests.processes import free_port, http, listening, wait_until
from tests.samples import ROOT, frame_of, messy, noisy, write

FIXTURES = sorted(path for path in (ROOT / "tests" / "fixtures").glob("format-*/*") if path.is_dir())


def test_only_a_model_that_is_no_worse_goes_into_service(train, cli, tracking, name, tmp_path):
    def aliases():
        return {alias: int(version) for alias, version in tracking.get_registered_model(name).aliases.items()}

    data = write(frame_of(*noisy(1000, noise=0.1)), tmp_path / "a.parquet")
    first = train(data, "model.type=lda", "data.exclude=x4")
    worse = train(data, "model.type=lda", "data.features=x2,x3")
    assert (first.result["promoted"], worse.result["promoted"], aliases()) == (
        True,
        False,
        {"champion": 1, "challenger": 2},
    )
    assert "worse than version 1" in tracking.get_model_version(name, "2").tags["promotion_reason"]
    floored = train(data, "promotion.min_accuracy=0.9999", code=5)
    assert (floored.result["status"], floored.result["model_version"], floored.result["promoted"]) == (
        "trained",
        3,
        False,
    )
    assert "no test rows" in train(data, "data.holdout=0").result["promotion_reason"]
    assert aliases() == {"champion": 1, "challenger": 4}
    assert train(data, "promotion.min_accuracy=0.8").result["promoted"]

    cli("promote", name, 4)
    assert aliases() == {"champion": 4}
    assert [cli("rollback", name).result["model_version"] for _ in range(2)] == [5, 1]
    assert "no earlier champion" in cli("rollback", name, code=2).error
    assert "99" in cli("promote", name, 99, code=2).error
    assert "nobody" in cli("evaluate", "models:/nobody@champion", data, code=2).error
    assert aliases() == {"champion": 1}


def test_the_champion_is_scored_on_the_current_test_rows(train, tmp_path):
    X, y = noisy(600, noise=0)
    old = train(write(frame_of(X, y), tmp_path / "a.parquet"))
    X, y = noisy(600, noise=1, seed=1)
    new = train(write(frame_of(X, 1 - y), tmp_path / "b.parquet"))
    assert new.metrics["test_accuracy"] < old.metrics["test_accuracy"]
    assert new.result["promoted"]
    blind = train(write(frame_of(X[:, :3], y), tmp_path / "c.parquet")).result
    assert not blind["promoted"]
    assert "'x3'" in blind["promotion_reason"]


def test_a_logged_model_that_predicts_otherwise_is_not_registered(train, tracking, name, tmp_path, monkeypatch):
    savez = np.savez
    monkeypatch.setattr(
        np, "savez", lambda file, **arrays: savez(file, **arrays | {"intercepts": arrays["intercepts"] + 0.01})
    )
    assert "does not repeat" in train(write(frame_of(*noisy(100)), tmp_path / "a.parquet"), code=1).error
    assert not tracking.search_model_versions(f"name = '{name}'")


@pytest.mark.parametrize("folder", FIXTURES, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_models_of_every_released_format_still_predict_the_same(cli, folder, tmp_path, monkeypatch):
    expected, rows = pd.read_parquet(folder / "expected.parquet"), folder / "rows.parquet"
    cli("predict", folder, rows, tmp_path / "out.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), expected, rtol=1e-9)
    monkeypatch.setattr(KernelMachine, "_compiled", None)
    plain = load_model(folder).predict(pd.read_parquet(rows))
    pd.testing.assert_frame_equal(plain, expected[plain.columns], rtol=1e-9)


def test_a_newer_or_damaged_model_is_refused(cli, tmp_path):
    folder, rows = Path(shutil.copytree(FIXTURES[0], tmp_path / "model")), FIXTURES[0] / "rows.parquet"
    (folder / "arrays.npz").write_bytes((folder / "arrays.npz").read_bytes()[:-40])
    assert "damaged" in cli("evaluate", folder, rows, code=3).error
    (folder / "model.json").write_text(json.dumps({"format": "svm-pipeline-model", "format_version": 2}))
    assert "format version 2, newer" in cli("evaluate", folder, rows, code=3).error


def test_serve_answers_as_the_batch_does_and_names_a_bad_column(train, processes, name, tmp_path):
    frame = messy().assign(code=np.resize(["01", "02"], 600))
    uri, port = train(write(frame, tmp_path / "a.parquet"), "model.probability=true").result["model_uri"], free_port()
    server, rows = processes.job("serve", f"models:/{name}@champion", "--port", port), frame[:60].drop(columns="seen")
    expected, records = (
        mlflow.pyfunc.load_model(uri).predict(rows),
        json.loads(rows.to_json(orient="records", double_precision=15)),
    )
    wait_until(lambda: listening(port), server)
    assert http(port, "/ping")[0] == 200
    assert {each.laddr.ip for each in server.family()[0].net_connections() if each.status == "LISTEN"} == {"127.0.0.1"}
    for body, kind in (
        ({"dataframe_records": records}, "application/json"),
        ({"dataframe_records": [dict(reversed(record.items())) for record in records]}, "application/json"),
        (rows.to_csv(index=False).encode(), "text/csv"),
    ):
        pd.testing.assert_frame_equal(
            pd.DataFrame(json.loads(http(port, "/invocations", body, kind)[1])["predictions"]), expected
        )
    for record in (
        records[0] | {"size": "big"},
        records[0] | {"size": [1, 2]},
        {key: records[0][key] for key in records[0] if key != "size"},
    ):
        status, text = http(port, "/invocations", {"dataframe_records": [record]})
        assert status == 400
        assert "'size'" in json.loads(text)["message"].rpartition("Error:")[2]
    server.popen.send_signal(signal.SIGTERM)
    server.finish(143)


def test_a_port_in_use_is_named(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot listen" in cli("serve", FIXTURES[0], "--port", taken.getsockname()[1], code=2).error
