"""Several processes that answer on one socket. This one hands them each model, and replaces any that dies."""

import logging
import multiprocessing
import os
import signal
import socket
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection, wait
from typing import Any

from pipeline.errors import JobError
from pipeline.serve.served import Served

STOP_SECONDS = 5
log = logging.getLogger(__name__)


class Workers:
    def __init__(self, served: Served, most_bytes: int, threads: int, count: int) -> None:
        self._served, self._most_bytes, self._threads, self._count = served, most_bytes, threads, count
        self._held_back: str | None = None
        self._pipes: dict[Any, Connection] = {}  # by process
        self._lock = threading.Lock()

    def switch(self, served: Served) -> None:
        with self._lock:
            self._served = served
            for pipe in self._pipes.values():
                _send(pipe, served)

    def hold_back(self, version: str | None) -> None:
        with self._lock:
            self._held_back = version
            for pipe in self._pipes.values():
                _send(pipe, version)

    def run(self, listener: socket.socket) -> None:
        with tempfile.TemporaryDirectory(prefix="svm-metrics-") as folder:
            try:
                for pipe in self._start(self._count, listener, folder):
                    try:
                        pipe.recv()
                    except (EOFError, OSError):
                        raise JobError("a worker of the server ended as it started") from None
                while True:
                    self._replace_the_dead(listener, folder)
            finally:
                listener.close()
                self._stop()

    def _start(self, count: int, listener: socket.socket, folder: str) -> list[Connection]:
        context, pipes = multiprocessing.get_context("spawn"), []
        with self._lock:
            for _ in range(count):
                ours, theirs = context.Pipe()
                process = context.Process(
                    target=_work, args=(theirs, listener, self._most_bytes, self._threads, folder)
                )
                with _sigint_held_back():
                    process.start()
                    self._pipes[process] = ours
                theirs.close()
                pipes.append(ours)
            for pipe in pipes:
                _send(pipe, self._served)
                _send(pipe, self._held_back)
        return pipes

    def _replace_the_dead(self, listener: socket.socket, folder: str) -> None:
        from prometheus_client.multiprocess import mark_process_dead

        ended = wait([process.sentinel for process in self._pipes])
        time.sleep(0.5)  # so that one that cannot start does not spin, and a signal to the whole group arrives here too
        for process in [each for each in self._pipes if each.sentinel in ended]:
            process.join()
            log.warning("worker %d ended with %s; starting another", process.pid, process.exitcode)
            mark_process_dead(process.pid, folder)
            with self._lock:
                self._pipes.pop(process).close()
            self._start(1, listener, folder)

    def _stop(self) -> None:
        deadline = time.monotonic() + STOP_SECONDS
        for process in self._pipes:
            process.terminate()
        for process in self._pipes:
            process.join(max(0, deadline - time.monotonic()))
            process.kill()


@contextmanager
def _sigint_held_back() -> Iterator[None]:
    """A new process inherits this. Ctrl-C would otherwise make a worker that is still importing print a traceback."""
    resource_tracker.ensure_running()  # starting it lets the signal through again
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _send(pipe: Connection, news: Served | str | None) -> None:
    """Tells a worker of a model to serve, or of the version that is held back."""
    with suppress(OSError):  # it has died, and its successor will be told
        pipe.send(news)


def _work(pipe: Connection, listener: socket.socket, most_bytes: int, threads: int, folder: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    logging.basicConfig(format="%(asctime)s worker %(process)d: %(message)s", datefmt="%H:%M:%S")
    os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder  # prometheus_client reads it as it is imported
    from pipeline.serve.app import App

    app = App(pipe.recv().tried(), most_bytes, threads, folder)

    def follow() -> None:
        try:
            with suppress(EOFError, OSError):
                while True:
                    news = pipe.recv()
                    if isinstance(news, Served):
                        app.switch(news.tried())
                    else:
                        app.hold_back(news)
        finally:  # the parent is gone, or this worker would be left behind on an old version
            os.kill(os.getpid(), signal.SIGTERM)

    pipe.send("ready")
    threading.Thread(target=follow, daemon=True).start()
    app.run(listener)
