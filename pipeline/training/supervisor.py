"""Connects a running fit to its listeners, its checkpoints and its time limit."""

import time
from collections.abc import Callable, Sequence

from pipeline.errors import NotConvergedError
from pipeline.training.checkpoints import Checkpoints
from svm_core.monitor import Event, Monitor, State

Listener = Callable[[Event], None]


class Supervisor(Monitor):
    def __init__(self, checkpoints: Checkpoints, listeners: Sequence[Listener], max_seconds: float | None) -> None:
        self.checkpoints, self.listeners, self.max_seconds = checkpoints, listeners, max_seconds
        self.events: list[Event] = []
        self._began = time.monotonic()
        self._offers = 0

    def report(self, event: Event) -> None:
        self.events.append(event)
        for listener in self.listeners:
            listener(event)
        if event.stage != "round":  # a round is saved while the workers are busy with its scan
            self.tick()

    def offer(self, name: str, state: Callable[[], State]) -> None:
        self._offers += 1
        self.checkpoints.offer(name, state)

    def saved(self, name: str) -> State | None:
        return self.checkpoints.saved(name)

    def tick(self) -> None:
        """The limit waits for a step to be saved, so that even the shortest one lets repeated runs finish."""
        self.checkpoints.tick()
        if self.max_seconds and self._offers and time.monotonic() - self._began > self.max_seconds:
            raise NotConvergedError(
                f"not converged within max_seconds={self.max_seconds:g}: run the job again to resume it"
            )
