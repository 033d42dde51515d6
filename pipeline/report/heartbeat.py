"""A line for the log whenever a step has been silent for long."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from pipeline.report.activity import ACTIVITY, duration

SILENT_SECONDS = 15.0


class _Step(NamedTuple):
    doing: str
    began: float
    seconds: float | None  # that it should take


class Pace:
    """The time left in each series of events that has a total, at its pace so far."""

    def __init__(self) -> None:
        self._firsts: dict[str, tuple[Any, int, float]] = {}

    def left(self, event: Any, now: float) -> float | None:
        series, first = (event.scope, event.total), self._firsts.get(event.stage)
        if first is None or first[0] != series or event.step <= first[1]:
            self._firsts[event.stage] = (series, event.step, now)
            return None
        if not event.total or event.step >= event.total:
            return None
        return float((now - first[2]) * (event.total - event.step) / (event.step - first[1]))


class Heartbeat(logging.Handler):
    """Listens to `begin_step`. It says nothing before the first step, so a server stays quiet."""

    def __init__(self, say: Callable[[str], None]) -> None:
        super().__init__()
        self._say, self._stopped = say, threading.Event()
        self._step: _Step | None = None
        self._thread: threading.Thread | None = None
        self._heard = time.monotonic()

    def __enter__(self) -> None:
        self._stopped.clear()
        ACTIVITY.addHandler(self)

    def __exit__(self, *_: object) -> None:
        ACTIVITY.removeHandler(self)
        self._stopped.set()
        if self._thread:
            self._thread.join(1)
        self._step = self._thread = None

    def emit(self, record: logging.LogRecord) -> None:
        self._step = _Step(record.getMessage(), time.monotonic(), getattr(record, "seconds", None))
        if self._thread is None:
            self._thread = threading.Thread(target=self._beat, name="heartbeat", daemon=True)
            self._thread.start()

    def heard(self) -> None:
        """The log has had a line."""
        self._heard = time.monotonic()

    def left(self) -> float | None:
        """Of the present step, by its estimate. None once that is used up."""
        step = self._step
        left = step.began + step.seconds - time.monotonic() if step and step.seconds else 0
        return left if left > 0 else None

    def _beat(self) -> None:
        while not self._stopped.wait(self._heard + SILENT_SECONDS - time.monotonic()):
            step, now = self._step, time.monotonic()
            if step and now >= self._heard + SILENT_SECONDS:
                self.heard()
                line = f"still {step.doing} after {duration(now - step.began)}"
                if left := self.left():
                    line += f", about {duration(left)} left"
                elif step.seconds:
                    line += f", which is over the estimate of {duration(step.seconds)}"
                self._say(line)
