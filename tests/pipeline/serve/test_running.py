"""A running server: its limits, its metrics, its workers, and following an alias."""

import json
import os
import signal
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlparse

import mlflow
import pandas as pd
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.processes import PATIENCE, ask, free_port, http, listening, wait_until
from tests.samples import ROOT, frame_of, messy, noisy, write

ROW = {"dataframe_records": [{f"x{at}": 1.5 for at in range(5)}]}
LDA = ROOT / "tests" / "fixtures" / "format-1" / "lda"


def start(processes, *arguments):
    server = processes.job("serve", *arguments, "--port", port := free_port())
    wait_until(lambda: listening(port), server)
    return server, port


def connect(port):
    return closing(HTTPConnection("127.0.0.1", port, timeout=PATIENCE))


def exchange(connection, body, path="/invocations"):
    connection.request("POST", path, body, {"Content-Type": "application/json"})
    answer = connection.getresponse()
    return answer.status, answer.getheader("X-Model-Version"), answer.read()


def metrics(port):
    families = text_string_to_metric_families(http(port, "/metrics")[1])
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


def test_routes_limits_and_the_version_of_a_folder(processes):
    server, port = start(processes, LDA, "--max-request-mb", 0.25)
    assert [http(port, path) for path in ("/ping", "/health")] == [(200, "\n")] * 2
    assert http(port, "/version") == (200, mlflow.__version__)
    assert http(port, "/invocations", b"{}", "text/plain")[0] == 415

    with socket.create_connection(("127.0.0.1", port)) as client:  # the body is never sent
        client.sendall(b"POST /invocations HTTP/1.1\r\nHost: localhost\r\nContent-Length: 262145\r\n\r\n")
        assert client.recv(12) == b"HTTP/1.1 413"
    status, text = http(port, "/invocations", b" " * (20 << 20))
    assert (status, "--max-request-mb" in json.loads(text)["message"]) == (413, True)

    good = json.dumps({"inputs": pd.read_parquet(LDA / "rows.parquet").to_dict("list")}, default=str).encode()
    with connect(port) as connection:
        bodies = (iter([b" " * 100_000] * 4), b"[" * 100_000, rb'{"\ud800": 1}', good.ljust(1 << 18))
        answers = [exchange(connection, body) for body in bodies] + [exchange(connection, b"", "/nowhere")]
    assert [status for status, _, _ in answers] == [413, 400, 400, 200, 404]
    assert json.loads(answers[1][2])["error_code"] == "BAD_REQUEST"
    (version,) = {version for _, version, _ in answers}
    assert metrics(port)["svm_model_workers", version] == 1
    server.popen.send_signal(signal.SIGINT)
    server.finish(130)


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_metrics_count_every_request_once_even_when_workers_die(train, processes, tmp_path, workers):
    odd = 'a"b\\\n{é}'
    frame = messy().rename(columns={"colour": odd}).replace({"label": {">50K": odd}})
    uri = train(write(frame, tmp_path / "a.parquet"), "model.type=lda").result["model_uri"]
    server, port = start(processes, uri, "--workers", workers)
    usual = {"size": 90, odd: "red", "shape": "flat", "count": 1, "flag": True}
    body = {"instances": [usual, usual | {"size": 10, odd: "pink"}, usual | {odd: None, "count": None}]}
    with ThreadPoolExecutor(8) as pool:
        assert [len(each) for each in pool.map(lambda _: ask(port, body), range(40))] == [3] * 40
    assert http(port, "/invocations", {"instances": [usual | {"size": "big"}]})[0] == 400
    expected = {
        ("svm_requests_total", "200"): 40,
        ("svm_requests_total", "400"): 1,
        ("svm_errors_total",): 1,
        ("svm_request_seconds_count",): 41,
        ("svm_rows_total",): 120,
        ("svm_predictions_total", odd): 80,
        ("svm_predictions_total", "<=50K"): 40,
        ("svm_nulls_total", odd): 40,
        ("svm_nulls_total", "count"): 40,
        ("svm_unseen_categories_total", odd): 40,
    }

    def counted():
        return {key: value for key, value in metrics(port).items() if key[0].endswith(("_total", "_count"))}

    assert counted() == expected
    if workers > 1:
        wait_until(lambda: metrics(port)["svm_model_workers", "1"] == workers, server)
        for child in server.family()[1:]:
            if "spawn_main" in " ".join(child.cmdline()):
                child.kill()
        wait_until(lambda: server.log.count("starting another") == workers, server)
        assert counted() == expected
        wait_until(lambda: metrics(port)["svm_model_workers", "1"] == workers, server)
    children = server.family()[1:]
    server.popen.send_signal(signal.SIGTERM)
    server.finish(143)
    wait_until(lambda: not any(map(alive, children)))


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.slow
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


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.slow)])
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


@pytest.mark.slow
def test_the_model_stays_while_the_registry_is_down(train, processes, name, tmp_path):
    address = ["--host", "127.0.0.1", "--port", registry_port := free_port(), "--workers", 1]
    store = ["--backend-store-uri", f"sqlite:///{tmp_path}/own.db", "--artifacts-destination", tmp_path / "files"]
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
