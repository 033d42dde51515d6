"""Draws a command's pictures in a second process, while the job goes on.

Importing Matplotlib and drawing take a fifth of a small job, and hold the GIL, so a thread would not help. Whatever
the second process cannot draw is drawn here: it only ever saves time.
"""

import io
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial, wraps
from pathlib import Path
from typing import Any, ParamSpec

Arguments = ParamSpec("Arguments")
# Larger arguments are not copied. They hold a model whose fit took far longer than its pictures will.
MOST_SENT_BYTES = 32 << 20


class _SmallBuffer(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > MOST_SENT_BYTES:
            raise OverflowError
        return super().write(data)


class _Process:
    """Runs `pipeline.report.painter`, which answers each pickled call with its PNG files by path."""

    def __init__(self) -> None:
        # It imports what this process does, and nothing from the working directory.
        path = os.pathsep.join(filter(None, sys.path))  # an empty entry stands for that directory
        environment = os.environ | {"PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"}
        self._child: Any = subprocess.Popen(
            [sys.executable, "-P", "-m", "pipeline.report.painter"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=environment,
        )
        self._line = ThreadPoolExecutor(1, "pictures")
        self.pending: list[tuple[Future[dict[Path, bytes]], Callable[[], None]]] = []

    def send(self, call: Callable[[], None]) -> Future[dict[Path, bytes]]:
        pickle.dump(call, request := _SmallBuffer(), pickle.HIGHEST_PROTOCOL)
        return self._line.submit(self._exchange, request.getvalue())

    def _exchange(self, request: bytes) -> dict[Path, bytes]:
        self._child.stdin.write(request)
        self._child.stdin.flush()
        return dict(pickle.load(self._child.stdout))

    def close(self) -> None:
        self._child.kill()
        self._line.shutdown(cancel_futures=True)
        with suppress(OSError), self._child:  # closes its pipes, and waits for it
            pass


_process: _Process | None = None


@contextmanager
def drawing_in_background() -> Iterator[None]:
    """Starts the second process. For a command, whose process runs one job."""
    global _process
    with suppress(OSError):  # no more processes are allowed
        _process = _Process()
    try:
        yield
    finally:
        if _process:
            _process.close()
        _process = None


def in_background(plot: Callable[Arguments, None]) -> Callable[Arguments, None]:
    """For a function that only draws pictures. Its files may not exist until `finish_pictures` has been called."""

    @wraps(plot)
    def start(*given: Arguments.args, **options: Arguments.kwargs) -> None:
        if _process:
            with suppress(OverflowError, pickle.PicklingError, TypeError, AttributeError):  # it cannot be sent
                answer = _process.send(partial(start, *given, **options))
                _process.pending.append((answer, partial(plot, *given, **options)))
                return
        plot(*given, **options)

    return start


def finish_pictures() -> bool:
    """Waits for the pictures that are being drawn, and writes their files. Returns whether there were any."""
    pending = _process.pending if _process else []
    any_pending = bool(pending)
    while pending:
        answer, draw_here = pending.pop(0)
        if answer.exception():  # the process has ended. If the picture was the cause, the error comes again here.
            draw_here()
            continue
        for path, png in answer.result().items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(png)
    return any_pending
