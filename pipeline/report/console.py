"""Standard error: progress bars on a terminal, plain log lines anywhere else."""

import logging
import math
import sys
import time
from contextlib import suppress
from typing import Any

from pipeline import secrets
from pipeline.report.activity import duration
from pipeline.report.heartbeat import Heartbeat, Pace

LINE_SECONDS = 5.0
_STAGES = {
    "leaves": "leaves",
    "level": "cascade level",
    "round": "feedback round",
    "newton": "Newton step",
    "pilot": "rows sampled for vectors",
    "budget": "Newton step",
    "bound": "rows sampled for the bound",
    "pair": "class pairs",
    "class": "classes",
    "candidate": "candidates",
    "trial": "trials",
}
_SHOWN = ("gap", "objective", "n_support", "mistakes", "best")
log = logging.getLogger("pipeline.progress")


def described(event: Any) -> str:
    """A solver's event in one line."""
    name, count, details = _parts(event)
    step = f"{event.scope} {name} {count}".strip()
    return f"{step}: {details}" if details else step


def _parts(event: Any) -> tuple[str, str, str]:
    count = f"{event.step}/{event.total}" if event.total else str(event.step)
    details = ", ".join(f"{key} {event.values[key]:.6g}" for key in _SHOWN if key in event.values)
    return _STAGES.get(event.stage, event.stage), count, details


class _Lines(logging.Handler):
    def __init__(self, heartbeat: Heartbeat) -> None:
        super().__init__()
        self._heartbeat = heartbeat

    def filter(self, record: logging.LogRecord) -> bool:
        """Dask, MLflow and their clients complain at length about what our own message then says in a line."""
        return record.name.partition(".")[0] in ("pipeline", "py", "uvicorn")

    def emit(self, record: logging.LogRecord) -> None:
        self._heartbeat.heard()
        level = "" if record.levelno < logging.WARNING else f"{record.levelname.lower()}: "
        text = "".join(letter if letter.isprintable() else " " for letter in secrets.redact(record.getMessage()))
        with suppress(OSError):  # a log that cannot be written is no reason to lose the job
            print(f"{time.strftime('%H:%M:%S')} {level}{text}", file=sys.stderr)


class Console:
    """A listener for the solvers' events, and for the length of a `with` block the home of all logging."""

    def __init__(self) -> None:
        self._heartbeat, self._pace = Heartbeat(log.info), Pace()
        self._handler = _Lines(self._heartbeat)
        self._bars: Any = None
        self._tasks: dict[str, Any] = {}
        self._next_line: dict[str, float] = {}
        self._first_gap = 0.0

    def __enter__(self) -> None:
        logging.getLogger().addHandler(self._handler)
        logging.getLogger("pipeline").setLevel(logging.INFO)
        logging.captureWarnings(True)
        logging.getLogger("asyncio").addFilter(self._handler)  # it reports each Dask transfer that we cancel
        self._heartbeat.__enter__()

    def __exit__(self, *_: object) -> None:
        self._heartbeat.__exit__()
        if self._bars is not None:
            self._bars.stop()
        logging.captureWarnings(False)
        logging.getLogger().removeHandler(self._handler)

    def __call__(self, event: Any) -> None:
        name, count, details = _parts(event)
        left = self._time_left(event)
        if sys.stderr.isatty():
            self._heartbeat.heard()
            self._draw(name, event, f"{event.scope} {count}  {details}{left}".strip())
        elif (
            event.step == event.total
            or time.monotonic() >= self._next_line.get(name, 0)
            or (event.stage == "level" and not event.scope)
        ):
            self._next_line[name] = time.monotonic() + LINE_SECONDS
            log.info("%s%s", described(event), left)

    def _time_left(self, event: Any) -> str:
        """Of the event's own series if that has a total, or else of the whole step. Nothing if it is short."""
        own = self._pace.left(event, time.monotonic())
        if own is not None and own >= LINE_SECONDS:
            return f"; about {duration(own)} left of these"
        whole = self._heartbeat.left()
        return f"; about {duration(whole)} left" if whole is not None and whole >= LINE_SECONDS else ""

    def _draw(self, name: str, event: Any, text: str) -> None:
        if self._bars is None:
            from rich.console import Console as Terminal
            from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

            columns = (
                TextColumn("{task.description}"),
                BarColumn(24),
                TimeElapsedColumn(),
                TextColumn("{task.fields[text]}"),
            )
            self._bars = Progress(*columns, console=Terminal(file=sys.stderr), transient=True, redirect_stdout=False)
            self._bars.start()
        if name not in self._tasks:
            self._tasks[name] = self._bars.add_task(name, total=1, text="")
        share = event.step / event.total if event.total else 1.0
        if not event.total and event.stage != "level" and (gap := event.values.get("gap")):
            self._first_gap = max(self._first_gap, gap)  # the gap falls about geometrically, most often to 1e-3
            share = min(1.0, math.log(self._first_gap / gap) / math.log(max(self._first_gap / 1e-3, 2)))
        self._bars.update(self._tasks[name], completed=share, text=text)
