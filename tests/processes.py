"""Real processes on loopback, which a test starts and ends itself."""

import json
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import suppress

import pandas as pd
import psutil

PATIENCE = 180  # only so that a hang ends; no test measures speed
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def wait_until(condition, *watched):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        for process in watched:
            assert process.popen.poll() is None, f"{process.popen.args} ended early:\n{process.log[-3000:]}"
        assert time.monotonic() < deadline, "\n".join(process.log[-3000:] for process in watched)
        time.sleep(0.02)
    return value


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def http(port, path, body=None, kind="application/json"):
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    try:
        with _DIRECT.open(
            urllib.request.Request(f"http://127.0.0.1:{port}{path}", data, {"Content-Type": kind}), timeout=PATIENCE
        ) as answer:
            return answer.status, answer.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def ask(port, body, kind="application/json"):
    status, text = http(port, "/invocations", body, kind)
    assert status == 200, text
    return pd.DataFrame(json.loads(text)["predictions"])


class Process:
    def __init__(self, command, stem, **options):
        self._out, self._log = stem.with_suffix(".out"), stem.with_suffix(".log")
        with open(self._out, "w") as out, open(self._log, "w") as log:
            self.popen = subprocess.Popen(
                list(map(str, command)), stdin=subprocess.DEVNULL, stdout=out, stderr=log, **options
            )

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def wait_for_log(self, text):
        wait_until(lambda: text in self.log, self)

    def finish(self, code=0):
        """The JSON result."""
        assert self.popen.wait(PATIENCE) == code, self.log[-3000:]
        assert "Traceback" not in self.log, self.log[-3000:]
        return json.loads(self._out.read_text() or "null")

    def family(self):
        with suppress(psutil.NoSuchProcess):
            if self.popen.poll() is None:
                return [(own := psutil.Process(self.popen.pid)), *own.children(recursive=True)]
        return []

    def kill(self):
        for process in self.family():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.popen.wait()


class Processes:
    def __init__(self, folder):
        self.folder, self.started = folder, []

    def start(self, *command, **options):
        self.started.append(
            Process(command, self.folder / f"process-{len(self.started)}", **{"cwd": self.folder} | options)
        )
        return self.started[-1]

    def job(self, *arguments, **options):
        return self.start(sys.executable, "-m", "pipeline", *arguments, "--json", **options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in reversed(self.started):
            process.kill()
