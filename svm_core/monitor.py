"""How a fit reports its progress and offers its state for checkpoints."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from svm_core.stored.matrices import Array

State = Mapping[str, Array]
Item = TypeVar("Item")
WAVE_SECONDS = 10.0


@dataclass(frozen=True)
class Event:
    stage: str  # such as "leaves", "level", "round", "newton", "budget", "pair", "epoch", "fold" or "candidate"
    step: int
    values: Mapping[str, float] = field(default_factory=dict)
    total: int | None = None
    scope: str = ""  # which class pair or calibration fold, when there are several


class Monitor:
    """The default does nothing. Any method may raise to stop the fit."""

    def report(self, event: Event) -> None:
        """A step is done."""

    def offer(self, name: str, state: Callable[[], State]) -> None:
        """The fit could resume from `state()`, which replaces any earlier state of this name.

        `state` may be called much later, even after the fit has ended and its partitions are gone. So it must hold
        its own values, and read nothing that can still change.
        """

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


def paced(items: Sequence[Item], slots: int, most: int, first: int) -> Iterator[Sequence[Item]]:
    """Batches of `first` items for each task slot, growing to `most` while they are quick, so that a caller who
    saves its state after each never goes long without."""
    size = first
    while items:
        wave, items = items[: size * slots], items[size * slots :]
        began = time.monotonic()
        yield wave
        size = int(min(max(size * WAVE_SECONDS / (time.monotonic() - began + 1e-6), 1), most))
