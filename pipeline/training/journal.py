"""Where the steps of a job leave what they find: its metrics, its files, its progress and its checkpoints."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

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
        self.log_metrics(metrics)

    def log_metrics(self, metrics: Mapping[str, float]) -> None:
        """Metrics for the run alone."""
        self.run.log_metrics(metrics)

    def log_params(self, params: Mapping[str, Any]) -> None:
        self.run.log_params(params)

    def part(self, name: str) -> "Journal":
        """Returns a journal for a second fit, which has a folder of this name, and it as the prefix of all else."""
        return _Part(self, name)

    def log_late_pictures(self) -> None:
        """Waits for the pictures that another process is drawing, and adds them to the run."""
        if finish_pictures():
            for plots in self.folder.glob("**/plots"):
                self.run.log_folder(plots, plots.relative_to(self.folder).as_posix())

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
        self._show(event)

    def _show(self, event: Event) -> None:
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


class _Part(Journal):
    def __init__(self, whole: Journal, name: str) -> None:
        super().__init__(whole.run, whole.folder / name, whole.checkpoints, whole._progress, whole._max_seconds)
        self._whole, self._name, self._began = whole, name, whole._began
        self.folder.mkdir()

    def note(self, metrics: Mapping[str, float]) -> None:
        self._whole.note(self._named(metrics))

    def log_metrics(self, metrics: Mapping[str, float]) -> None:
        super().log_metrics(self._named(metrics))

    def _named(self, metrics: Mapping[str, float]) -> dict[str, float]:
        return {f"{self._name}_{key}": value for key, value in metrics.items()}

    def log_params(self, params: Mapping[str, Any]) -> None:
        super().log_params({f"{self._name}.{key}": value for key, value in params.items()})

    def report(self, event: Event) -> None:
        self.events.append(event)
        self._show(replace(event, scope=f"{self._name}/{event.scope}".rstrip("/")))

    def offer(self, name: str, state: Callable[[], State]) -> None:
        super().offer(f"{self._name}.{name}", state)

    def saved(self, name: str) -> State | None:
        return super().saved(f"{self._name}.{name}")


def _by_class(event: Event) -> Event:
    return replace(event, stage=event.stage.replace("pair", "class"), scope=event.scope.replace("pair", "class"))
