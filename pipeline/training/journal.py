"""Where the steps of a job leave what they find: its metrics, its files, its progress and its checkpoints."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.cluster.engine import Engine
from pipeline.errors import NotConvergedError
from pipeline.report.background import finish_pictures
from pipeline.training.checkpoints import Checkpoints
from svm_core.monitor import Event, Monitor, State

if TYPE_CHECKING:
    from pipeline.track.run import Run

Listener = Callable[[Event], None]


class Journal(Monitor):
    """The files go into `folder`. A fit or a search takes it as its monitor, which also keeps the time limit."""

    def __init__(
        self, run: "Run", folder: Path, checkpoints: Checkpoints, progress: Listener, max_seconds: float | None
    ) -> None:
        self.run, self.folder, self.checkpoints = run, folder, checkpoints
        self.metrics: dict[str, float] = {}
        self.events: list[Event] = []
        self._progress, self._max_seconds = progress, max_seconds
        self._began: float | None = None
        self._has_state = False
        self.against_rest = False  # what the solver calls a pair is then one class against all the others

    def note(self, metrics: Mapping[str, float]) -> None:
        """Metrics for the run and for the job's result."""
        self.metrics |= metrics
        self.run.log_metrics(metrics)

    def log_late_pictures(self) -> None:
        """Waits for the pictures that another process is drawing, and adds them to the run."""
        if finish_pictures() and (self.folder / "plots").exists():
            self.run.log_folder(self.folder / "plots", "plots")

    @contextmanager
    def watching(self, engine: Engine) -> Iterator[None]:
        """Saves checkpoints while the engine waits, and at the end. The time limit counts from the first such block."""
        self._began = self._began or time.monotonic()
        engine.watchers.append(self._tick)
        try:
            yield
        finally:
            engine.watchers.remove(self._tick)
            self.checkpoints.flush()

    def report(self, event: Event) -> None:
        self.events.append(event)
        self.run.log_event(event)
        self._progress(_by_class(event) if self.against_rest else event)
        if event.stage != "round":  # a round is saved while the workers are busy with its scan
            self._tick()

    def offer(self, name: str, state: Callable[[], State]) -> None:
        self._has_state = True
        self.checkpoints.offer(name, state)

    def saved(self, name: str) -> State | None:
        return self.checkpoints.saved(name)

    def _tick(self) -> None:
        """The limit waits for a step to be saved, so that even the shortest one lets repeated runs finish."""
        self.checkpoints.tick()
        if self._max_seconds and self._began and self._has_state and time.monotonic() - self._began > self._max_seconds:
            raise NotConvergedError(
                f"not converged within max_seconds={self._max_seconds:g}: run the job again to resume it"
            )


def _by_class(event: Event) -> Event:
    return replace(event, stage=event.stage.replace("pair", "class"), scope=event.scope.replace("pair", "class"))
