"""A running server follows an alias."""

import json
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlparse

import mlflow
import pandas as pd
import pytest

from tests.pipeline.serve.servers import LDA, alive, connect, exchange, metrics, start
from tests.ports import free_port
from tests.processes import ask, listening, wait_until
from tests.samples import frame_of, noisy, write

ROW = {"dataframe_records": [{f"x{at}": 1.5 for at in range(5)}]}


@pytest.mark.parametrize("workers", [1, 2])
def test_a_champion_changes_under_load_and_a_damaged_one_is_kept_out(
    train, tracking, processes, name, tmp_path, workers
):
    X, y = noisy(300)
    data, expected = write(frame_of(X, y), tmp_path / "a.parquet"), {}
    for version, settings in (("1", []), ("2", ["model.type=svr"]), ("3", ["model.type=lda"])):
        model = mlflow.pyfunc.load_model(train(data, *settings).result["model_uri"])
        expected[version] = model.predict(pd.DataFrame(ROW["dataframe_records"])).to_dict("records")[0]
    place = tracking.get_logged_model(tracking.get_model_version(name, "3").source.removeprefix("models:/"))
    Path(urlparse(place.artifact_location).path, "data", "model", "arrays.npz").write_bytes(b"damaged")
    tracking.set_registered_model_alias(name, "champion", "1")
    server, port = start(processes, f"models:/{name}@champion", "--reload", 0.1, "--workers", workers)
    done, latest = threading.Event(), {}

    def load(client):
        with connect(port) as connection:
            while not done.is_set():
                status, version, body = exchange(connection, json.dumps(ROW))
                assert (status, json.loads(body)) == (200, {"predictions": [pytest.approx(expected[version])]})
                latest[client] = version

    def all_get(version):
        latest.clear()
        wait_until(lambda: list(latest.values()) == [version] * 16 or any(each.done() for each in clients), server)

    with ThreadPoolExecutor(16) as pool:
        clients = [pool.submit(load, client) for client in range(16)]
        try:
            all_get("1")
            tracking.set_registered_model_alias(name, "champion", "2")
            all_get("2")
            tracking.set_registered_model_alias(name, "champion", "3")
            server.wait_for_log("is damaged")
            wait_until(lambda: metrics(port).get(("svm_model_held_back", "3")) == 1, server)
            all_get("2")
            tracking.delete_registered_model_alias(name, "champion")
            server.wait_for_log("there is no model")
            all_get("2")
            tracking.set_registered_model_alias(name, "champion", "1")
            all_get("1")
        finally:
            done.set()
    for client in clients:
        client.result()
    assert metrics(port)["svm_errors_total",] == 0
    children = server.family()[1:]
    server.popen.kill()
    wait_until(lambda: not any(map(alive, children)))


@pytest.mark.parametrize("workers", [1, 2])
def test_a_version_that_needs_a_new_column_is_held_back(train, tracking, processes, name, tmp_path, workers):
    data = write(frame_of(*noisy(300, 6)), tmp_path / "a.parquet")
    for settings in (["data.exclude=x5"], [], ["data.features=x0,x1"]):
        train(data, "model.type=lda", *settings)
    tracking.set_registered_model_alias(name, "champion", "1")
    server, port = start(processes, f"models:/{name}@champion", "--reload", 0.1, "--workers", workers)

    def answered_by():
        with connect(port) as connection:
            status, version, _ = exchange(connection, json.dumps(ROW))
        assert status == 200
        return version

    tracking.set_registered_model_alias(name, "champion", "2")
    server.wait_for_log("still serving version 1, because version 2 would break its callers: it needs the new column")
    wait_until(lambda: metrics(port).get(("svm_model_held_back", "2")) == 1, server)
    assert answered_by() == "1"
    tracking.set_registered_model_alias(name, "champion", "3")
    wait_until(lambda: metrics(port)["svm_model_held_back", "2"] == 0, server)
    assert answered_by() == "3"
    assert server.log.count("still serving") == 1


def test_the_model_stays_while_the_registry_is_down(train, processes, new_store, name, tmp_path):
    address = ["--host", "127.0.0.1", "--port", registry_port := free_port(), "--workers", 1]
    store = ["--backend-store-uri", new_store(tmp_path / "own.db"), "--artifacts-destination", tmp_path / "files"]
    quiet = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    registry = processes.start(sys.executable, "-m", "mlflow", "server", *address, *store, env=quiet)
    wait_until(lambda: listening(registry_port), registry)
    setting = f"mlflow.tracking_uri=http://127.0.0.1:{registry_port}"
    train(write(frame_of(*noisy(100)), tmp_path / "a.parquet"), "model.type=lda", setting)
    server, port = start(processes, f"models:/{name}@champion", setting, "--reload", 0.1)
    before = ask(port, ROW)
    registry.kill()
    server.wait_for_log("still serving version 1: cannot reach MLflow")
    pd.testing.assert_frame_equal(ask(port, ROW), before)


def test_what_cannot_be_followed_or_found_is_named(cli, name):
    for model in (LDA, f"models:/{name}/1"):
        assert "--reload follows an alias" in cli("serve", model, "--reload", 1, code=2).error
    for selector in ("@champion", "/1", "/latest"):
        assert "there is no model" in cli("serve", f"models:/{name}{selector}", code=2).error
    assert "--max-request-mb" in cli("serve", LDA, "--max-request-mb", "inf", code=2).error
