"""The coefficients of a problem across partitions. The driver's are the state, and each partition has a copy."""

import uuid
from collections.abc import Callable
from typing import Any

import numpy as np

from svm_core.methods.sparse import passes
from svm_core.methods.sparse.descent import balance
from svm_core.methods.sparse.passes import Extent, SparseTask
from svm_core.partitions.interface import Partitions
from svm_core.problems.problem import Problem
from svm_core.stored.matrices import Array


class SharedCoefficients:
    """Runs passes under the current coefficients, and sends those again to a partition that has lost them."""

    def __init__(self, partitions: Partitions, problem: Problem) -> None:
        self.partitions, self.task = partitions, SparseTask(problem, uuid.uuid4().hex, len(partitions))
        each = Extent._make(map(np.array, zip(*partitions.map(passes.extent, self.task), strict=True)))
        self.starts, self.width = np.append(0, np.cumsum(each.variables)), int(np.max(each.width))
        self.weight, self.radius = float(np.sum(each.weight)), float(np.sqrt(np.max(each.largest_norm)))
        self.mean_norm = float(np.sum(each.norms)) / self.weight if self.weight else 0.0  # squared
        self.beta, self.version = np.zeros(self.starts[-1]), 0
        self.passes = 0

    def set(self, beta: Array) -> None:
        """`beta` must not change afterwards, since a checkpoint may still hold it."""
        self.beta, self.version = beta, self.version + 1
        self._send()

    def balance(self) -> None:
        """Make their sum zero."""
        beta, room = self.beta.copy(), np.concatenate(self.map(passes.rooms))
        balance(beta, beta - room, beta + room)
        self.set(beta)

    def own(self, index: int) -> Array:
        return self.beta[self.starts[index] : self.starts[index + 1]]

    def map(self, function: Callable[..., Any], *shared: Any) -> list[Any]:
        self.passes += 1
        while True:
            found = self.partitions.map(passes.if_loaded, self.task, self.version, function, *shared)
            if all(each is not None for each in found):
                return found
            self._send()

    def total(
        self, function: Callable[..., Any], *shared: Any, after_loss: Callable[[], object] | None = None
    ) -> tuple[Array, float]:
        """The sums of a vector and of a number. `after_loss` rebuilds whatever else the pass needs."""
        while True:
            lost, vector, slots = self.partitions.total(passes.summand, self.task, self.version, function, *shared)
            if not lost:
                self.passes += 1
                return vector, float(slots.sum())
            self._send()
            if after_loss:
                after_loss()

    def _send(self) -> None:
        each = {index: self.own(index) for index in range(len(self.partitions))}
        self.partitions.map(passes.load, self.task, self.version, each=each)
