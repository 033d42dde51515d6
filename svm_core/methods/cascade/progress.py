"""The coefficients as the rounds change them: the cascade's checkpoint, and what it reports."""

import numpy as np

from svm_core.methods.cascade.coefficients import Coefficients
from svm_core.methods.cascade.root import Move
from svm_core.monitor import Event, Monitor, State

MOST_HISTORY = 64  # rounds kept apart before they are merged


class Progress:
    def __init__(self, monitor: Monitor, start: Coefficients, rounds: int) -> None:
        self.monitor, self.rounds, self.n_support = monitor, rounds, len(start.keys)
        self.objective = self.linear = 0.0
        self._history = [start]  # new values, in order

    def coefficients(self) -> Coefficients:
        if len(self._history) > 1:
            self._history = [Coefficients.latest(self._history)]
        return self._history[0]

    def rescale(self, factor: float) -> None:
        keys, values = self.coefficients()
        self._history = [Coefficients.latest([Coefficients(keys, factor * values)])]
        self.n_support = len(self._history[0].keys)

    def add(self, move: Move) -> None:
        self.objective, self.linear = self.objective + move.objective, self.linear + move.linear
        self.n_support, self.rounds = self.n_support + move.n_support, self.rounds + 1
        self._history.append(move.values)
        if len(self._history) > MOST_HISTORY:
            self.coefficients()
        history, rounds = list(self._history), np.array(self.rounds)

        def state() -> State:
            return Coefficients.latest(history)._asdict() | {"rounds": rounds}

        self.monitor.offer("cascade", state)

    def report(self, gap: float, details: dict[str, float]) -> None:
        values = {"objective": self.objective, "gap": gap, "n_support": self.n_support}
        self.monitor.report(Event("round", self.rounds, values | details))
