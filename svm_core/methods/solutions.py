"""What the methods return: support vectors and certificates, for one output of a model or for many."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from svm_core.monitor import State
from svm_core.partitions.partition import Partition, positions_of, span_of
from svm_core.problems.certificate import Certificate
from svm_core.stored.matrices import Array


class Vectors(NamedTuple):
    """Support vectors, once for each output that uses them."""

    keys: Array  # of their rows
    outputs: Array
    beta: Array
    slack: Array

    @classmethod
    def join(cls, parts: "Sequence[Vectors]") -> "Vectors":
        """In the order of the keys."""
        nothing = cls(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0), np.zeros(0))
        joined = cls._make(map(np.concatenate, zip(nothing, *parts, strict=True)))
        return joined.take(np.argsort(joined.keys, kind="stable"))

    def take(self, positions: Array | slice) -> "Vectors":
        return Vectors._make(column[positions] for column in self)

    @property
    def positions(self) -> Array:
        return positions_of(self.keys)


@dataclass(frozen=True)
class Support:
    listed: Vectors  # in the order of the keys
    implied: tuple[Callable[[Partition], Vectors], ...] = ()  # those that each partition works out for itself

    def within(self, index: int) -> "Support":
        """No more than one partition needs to be sent."""
        return replace(self, listed=self.listed.take(span_of(index, self.listed.keys)))

    def by_partition(self, indices: Sequence[int]) -> dict[int, "Support"]:
        return {index: self.within(index) for index in indices}

    def of(self, partition: Partition) -> Vectors:
        listed = self.within(partition.index).listed
        return Vectors.join([listed, *(find(partition) for find in self.implied)]) if self.implied else listed


@dataclass(frozen=True)
class Solutions:
    outputs: Array  # rising
    certificate: Certificate
    support: Support
    w: dict[int, Array] = field(default_factory=dict)  # by output, where the method yields it

    @classmethod
    def join(cls, parts: "Sequence[Solutions]") -> "Solutions":
        if len(parts) == 1:
            return parts[0]
        outputs = np.concatenate([part.outputs for part in parts])
        order = np.argsort(outputs)
        certificate = Certificate(*np.hstack([part.certificate for part in parts])[:, order])
        listed = Vectors.join([part.support.listed for part in parts])
        support = Support(listed, tuple(find for part in parts for find in part.support.implied))
        return cls(outputs[order], certificate, support, {at: w for part in parts for at, w in part.w.items()})

    def only(self, kept: Array) -> "Solutions":
        """`kept` is a mask over the outputs, whose support vectors are all listed."""
        outputs, listed = self.outputs[kept], self.support.listed
        w = {output: self.w[output] for output in outputs.tolist() if output in self.w}
        return Solutions(
            outputs, self.certificate.take(kept), Support(listed.take(np.isin(listed.outputs, outputs))), w
        )

    def rekeyed(self, keys: Array) -> "Solutions":
        """From positions among some rows to those rows' keys, which rise."""
        listed = self.support.listed
        return replace(self, support=Support(listed._replace(keys=keys[listed.keys])))

    def to_state(self) -> State:
        """For a checkpoint. Only listed support vectors need one: Newton's method saves its own."""
        w = {"w_outputs": np.array(list(self.w), np.int64), "w": np.array(list(self.w.values()))}
        proof = {f"certificate_{name}": column for name, column in self.certificate._asdict().items()}
        return self.support.listed._asdict() | {"solved": self.outputs} | proof | w

    @classmethod
    def from_state(cls, state: State) -> "Solutions":
        certificate = Certificate._make(state[f"certificate_{name}"] for name in Certificate._fields)
        w = dict(zip(state["w_outputs"].tolist(), state["w"], strict=True))
        return cls(state["solved"], certificate, Support(Vectors._make(map(state.__getitem__, Vectors._fields))), w)
