"""`serve` beside `mlflow models serve`, on one model of 180 columns."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil

from benchmarks.measuring import header, row, run_job
from benchmarks.shapes import clouds
from pipeline.track.globals import use_defaults

ROWS, COLUMNS, CLASSES = 2000, 180, 3
SECONDS = 2.0  # of each measurement
LOADS = ((1, 1), (1, 16), (1000, 1))  # rows in a request, and connections
PINGS, SLACK, FACTOR = 4, 1.5, 5  # the targets: one row within PINGS pings and SLACK ms, at FACTOR times MLflow's rate


def serving(options: Namespace) -> None:
    use_defaults()
    X, y = clouds(ROWS, COLUMNS, CLASSES)
    frame = pd.DataFrame(X.round(4), columns=[f"x{at}" for at in range(COLUMNS)])
    with tempfile.TemporaryDirectory() as temporary:
        home = Path(temporary)
        data = home / "rows.parquet"
        frame.assign(label=y).to_parquet(data)
        trained = run_job(home, "train", f"data.train={data}", "model.kernel=rbf").result
        print(f"{trained['metrics']['n_support']:.0f} support vectors; load average {os.getloadavg()[0]:.1f}\n")
        folder = next(home.rglob("MLmodel")).parent
        servers = {
            "serve": ["pipeline", "serve", folder],
            "mlflow models serve": ["mlflow", "models", "serve", "-m", folder, "--env-manager", "local"],
        }
        header("server", "request", "connections", "median ms", "p99 ms", "rows/s")
        (ping, ours, our_rate), (_, _, their_rate) = (_measure(*each, frame) for each in servers.items())
        print(f"\none row: {ours:.2f} ms, against {PINGS} pings + {SLACK} ms = {PINGS * ping + SLACK:.2f} ms")
        print(f"one-row rate: {our_rate / their_rate:.1f} times MLflow's, against {FACTOR}\n")
        _in_process(folder, frame[:1])


def _measure(name: str, command: list[Any], frame: pd.DataFrame) -> tuple[float, float, float]:
    """The median milliseconds of a ping and of one row, and the one-row rate, all on one connection."""
    with _server(command) as port:
        ping = _load(port, None, 1)[0]
        row(name, "ping", 1, *np.percentile(ping, [50, 99]), "")
        found = {}
        for rows, connections in LOADS:
            body = json.dumps({"dataframe_split": frame[:rows].to_dict("split", index=False)}).encode()
            times, rate = found[rows, connections] = _load(port, body, connections)
            row(name, f"{rows} row(s)", connections, *np.percentile(times, [50, 99]), round(rows * rate))
    return float(np.median(ping)), float(np.median(found[1, 1][0])), found[1, 1][1]


def _load(port: int, body: bytes | None, connections: int) -> tuple[list[float], float]:
    """Each request's milliseconds, and requests a second. A connection waits for one answer before it asks again."""

    def client(seconds: float) -> list[float]:
        with closing(HTTPConnection("127.0.0.1", port, timeout=120)) as connection:

            def ask() -> None:
                route = ("POST", "/invocations") if body else ("GET", "/ping")
                connection.request(*route, body, {"Content-Type": "application/json"})
                answer = connection.getresponse()
                text = answer.read()
                assert answer.status == 200, text

            return _repeat(ask, seconds)

    client(0.2)
    began = time.perf_counter()
    with ThreadPoolExecutor(connections) as pool:
        times = [each for own in pool.map(client, [SECONDS] * connections) for each in own]
    return times, len(times) / (time.perf_counter() - began)


def _repeat(call: Callable[[], Any], seconds: float) -> list[float]:
    marks = [time.perf_counter()]
    while marks[-1] - marks[0] < seconds:
        call()
        marks.append(time.perf_counter())
    return list(1e3 * np.diff(marks))


def _in_process(folder: Path, one: pd.DataFrame) -> None:
    import mlflow.pyfunc

    model = mlflow.pyfunc.load_model(str(folder))
    header("one row in process", "median ms")
    row("mlflow.pyfunc", np.median(_repeat(lambda: model.predict(one), SECONDS)))
    row("its get_raw_model()", np.median(_repeat(lambda: model.get_raw_model().predict(one), SECONDS)))


@contextmanager
def _server(command: list[Any]) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    command = [sys.executable, "-m", *map(str, command), "--host", "127.0.0.1", "--port", str(port)]
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen(command, stdout=log, stderr=subprocess.STDOUT, env=environment)
        try:
            while not _listening(port):
                if process.poll() is not None:
                    log.seek(0)
                    sys.exit(f"{' '.join(command)} ended:\n{log.read()[-3000:]}")
                time.sleep(0.1)
            yield port
        finally:
            with suppress(psutil.NoSuchProcess):
                for each in [*process.children(recursive=True), process]:
                    each.kill()
            process.wait()


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
