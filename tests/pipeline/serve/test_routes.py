"""A running server's routes and limits."""

import json
import signal
import socket

import mlflow
import pandas as pd

from tests.pipeline.serve.servers import LDA, connect, exchange, metrics, start
from tests.processes import http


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
