"""How a fit reports its progress and offers its state for checkpoints."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from svm_core.stored.matrices import Array

State = Mapping[str, Array]


@dataclass(frozen=True)
class Event:
    stage: str  # "leaves", "level", "round", "newton", "pair", "epoch" or "fold"
    step: int
    values: Mapping[str, float] = field(default_factory=dict)
    total: int | None = None
    scope: str = ""  # which class pair or calibration fold, when there are several


class Monitor:
    """The default does nothing. Any method may raise to stop the fit."""

    def report(self, event: Event) -> None:
        """A step is done."""

    def offer(self, name: str, state: Callable[[], State]) -> None:
        """The fit could resume from `state()`, which replaces any earlier state of this name."""

    def saved(self, name: str) -> State | None:
        """What an interrupted run of the same fit last offered under this name."""
        return None


@dataclass
class Scoped(Monitor):
    """Keeps the events and states of one part of a fit apart from the others'."""

    parent: Monitor
    scope: str

    def report(self, event: Event) -> None:
        scope = f"{self.scope}/{event.scope}".rstrip("/")
        self.parent.report(Event(event.stage, event.step, event.values, event.total, scope))

    def offer(self, name: str, state: Callable[[], State]) -> None:
        self.parent.offer(f"{self.scope}.{name}", state)

    def saved(self, name: str) -> State | None:
        return self.parent.saved(f"{self.scope}.{name}")
