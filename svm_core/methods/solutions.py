"""The solution for one pair of classes."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from svm_core.monitor import State
from svm_core.partitions.partition import Partition, positions_of, span_of
from svm_core.problems.certificate import Certificate, Sums
from svm_core.solver.converge import Outcome
from svm_core.stored.matrices import Array


class SupportRows(NamedTuple):
    """Support vectors in one partition."""

    positions: Array
    beta: Array
    slack: Array


class Support(Protocol):
    def within(self, index: int) -> "Support":
        """No more than one partition needs to be sent."""

    def rows(self, partition: Partition) -> SupportRows: ...


@dataclass(frozen=True)
class Listed:
    """Support vectors by sorted key."""

    keys: Array
    beta: Array
    slack: Array

    def within(self, index: int) -> "Listed":
        span = span_of(index, self.keys)
        return Listed(self.keys[span], self.beta[span], self.slack[span])

    def rows(self, partition: Partition) -> SupportRows:
        own = self.within(partition.index)
        return SupportRows(positions_of(own.keys), own.beta, own.slack)

    @classmethod
    def join(cls, parts: "list[Listed]") -> "Listed":
        return cls(*(np.concatenate(arrays) for arrays in zip(*(vars(part).values() for part in parts), strict=True)))


@dataclass(frozen=True)
class PairFit:
    support: Any  # a Support
    intercept: float
    certificate: Certificate
    rounds: int = 0
    steps: int = 0
    w: Array | None = None  # of a linear kernel, where the method yields it

    def to_state(self) -> State:
        """For a checkpoint. Only listed support vectors need one: the linear method saves its own."""
        proof = self.certificate
        numbers = [self.intercept, self.rounds, self.steps, proof.outcome, proof.kkt_gap, proof.hard, *proof.sums]
        return vars(self.support) | {"numbers": np.array(numbers, float)} | ({} if self.w is None else {"w": self.w})

    @classmethod
    def from_state(cls, state: State) -> "PairFit":
        intercept, rounds, steps, outcome, gap, hard, *sums = state["numbers"].tolist()
        typed = Sums._make(kind(value) for kind, value in zip(Sums.__annotations__.values(), sums, strict=True))
        support = Listed(state["keys"], state["beta"], state["slack"])
        proof = Certificate(Outcome(int(outcome)), gap, typed, bool(hard))
        return cls(support, intercept, proof, int(rounds), int(steps), state.get("w"))
