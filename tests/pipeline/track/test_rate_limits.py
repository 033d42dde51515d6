"""A server that answers 429, "too many requests"."""

import os
import sys
import threading
import urllib.error
import urllib.request
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count, cycle
from types import SimpleNamespace

import pytest
from mlflow import MlflowClient
from mlflow.exceptions import RestException

from pipeline.config.schema import Mlflow
from pipeline.errors import UnavailableError
from pipeline.track import throttling
from pipeline.track.globals import borrowed_mlflow
from pipeline.track.registry import Registry
from pipeline.track.store import Store
from tests.ports import free_port
from tests.processes import listening, wait_until

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@pytest.fixture
def waits(monkeypatch):
    """Our waits take no time, but move our clock. Gives the list of them."""
    slept = []
    monkeypatch.setattr(throttling, "time", SimpleNamespace(sleep=slept.append, monotonic=lambda: sum(slept)))
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", "0")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_BACKOFF_JITTER", "0")
    with borrowed_mlflow:
        yield slept


@contextmanager
def limiter(refusal, port=None, headers=()):
    """`refusal(method, path)` gives the error code of a 429, or None to let the request through to `port`."""

    class Handler(BaseHTTPRequestHandler):
        def reply(self):
            body, status, data = self.rfile.read(int(self.headers.get("Content-Length", 0))), 200, b"{}"
            if code := refusal(self.command, self.path):
                status, data = 429, b'{"error_code": "%s", "message": "not found"}' % code.encode()
            elif port:
                kind = {"Content-Type": self.headers.get("Content-Type", "application/json")}
                url = f"http://127.0.0.1:{port}{self.path}"
                try:
                    data = DIRECT.open(urllib.request.Request(url, body or None, kind, method=self.command)).read()
                except urllib.error.HTTPError as error:
                    status, data = error.code, error.read()
            self.send_response(status)
            for header in (("Content-Length", str(len(data))), *headers):
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = reply

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    "code", ["REQUEST_LIMIT_EXCEEDED", "RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE", "OWN"]
)
def test_a_limit_on_one_route_is_waited_for_until_the_timeout_and_is_never_taken_for_absence(waits, code):
    with limiter(lambda _, path: "registered-models/get" in path and code) as uri:
        registry = Registry(Store(Mlflow(tracking_uri=uri, timeout=20)), "churn")
        with pytest.raises(UnavailableError, match="429"):
            registry.alias("champion")
    assert sum(waits) == 20
    assert os.environ["MLFLOW_HTTP_REQUEST_MAX_RETRIES"] == "1"


@pytest.mark.parametrize(("asked", "waited"), [("7", [7, 7, 6]), ("3600", [20])])
def test_retry_after_is_honoured_within_the_timeout(waits, asked, waited):
    with limiter(lambda *_: "OWN", headers=[("Retry-After", asked)]) as uri, pytest.raises(UnavailableError):
        Store(Mlflow(tracking_uri=uri, timeout=20))
    assert waits == waited


def test_a_rollback_that_meets_the_limit_halfway_goes_back_one_version(waits, cli, tracking, name, monkeypatch):
    tracking.create_registered_model(name)
    for version in (1, 2, 3):
        tracking.create_model_version(name, "s3://bucket/model")
        Registry(Store(Mlflow()), name).promote(version, "")
    real, calls = MlflowClient.set_registered_model_tag, count()

    def limited(*arguments):
        if not next(calls):
            raise RestException({"error_code": "RESOURCE_EXHAUSTED"})
        return real(*arguments)

    monkeypatch.setattr(MlflowClient, "set_registered_model_tag", limited)
    assert [cli("rollback", name).result["model_version"] for _ in range(2)] == [2, 1]
    assert len(waits) == 1


def test_every_command_gets_through_a_limit_on_every_route(
    waits, train, cli, processes, new_store, name, small, tmp_path
):
    address = ["--host", "127.0.0.1", "--port", port := free_port(), "--workers", 1]
    store = ["--backend-store-uri", new_store(tmp_path / "own.db"), "--artifacts-destination", tmp_path / "files"]
    quiet = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    server = processes.start(sys.executable, "-m", "mlflow", "server", *address, *store, env=quiet)
    wait_until(lambda: listening(port), server)
    codes, refused = cycle(["REQUEST_LIMIT_EXCEEDED", "PERMISSION_DENIED", "BAD_REQUEST", "INTERNAL_ERROR"]), {}

    def refusal(method, path):
        """Each request is refused twice, which outlasts MLflow's own retry, and then for good let through."""
        refused[method, path] = refused.get((method, path), 0) + 1
        return next(codes) if refused[method, path] <= 2 else None

    with limiter(refusal, port) as uri:
        setting = f"mlflow.tracking_uri={uri}"
        train(small, "model.type=lda", setting, command="check")
        for version in (1, 2):
            refused.clear()
            assert train(small, "model.type=lda", "force=true", setting).result["model_version"] == version
        scoring = ("predict", f"models:/{name}@champion", small, tmp_path / "scores.parquet")
        for command in (scoring, ("rollback", name), ("promote", name, 2), ("status", name)):
            refused.clear()
            result = cli(*command, setting).result
    assert (result["champion"], len(result["versions"]), result["failed_runs"]) == (2, 2, [])
    assert len(list((tmp_path / "files").rglob("report.html"))) == 2
