"""The interface to a set of partitions, and its implementation in this process's memory."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from svm_core.monitor import paced
from svm_core.partitions.partition import Partition
from svm_core.stored.matrices import Array, Matrix
from svm_core.threads import run_each

Result = TypeVar("Result")
BLOCK_ROWS = 16384


@dataclass(frozen=True)
class Gathering:
    """Rows from several partitions meet in one place: `finish([select(partition, argument), ...], threads)`."""

    select: Callable[[Partition, Any], Any]
    arguments: Mapping[int, Any]
    finish: Callable[[list[Any], int], Any]


class Partitions(ABC):
    threads: int  # that the caller may use for its own work
    width: int  # tasks that run at once

    def timings(self) -> dict[str, float]:
        """Seconds spent in tasks so far, where that is measured."""
        return {}

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def map(self, function: Callable[..., Result], *shared: Any, each: Mapping[int, Any] | None = None) -> list[Result]:
        """`function(partition, *shared)` for every partition, in order.

        With `each`, only for the partitions that it names, and with their own value as the last argument.
        """

    @abstractmethod
    def total(self, function: Callable[..., Result], *shared: Any) -> Result:
        """The sum of `map`'s results (tuples element by element), without holding them all at once."""

    @abstractmethod
    def gather(self, gatherings: Sequence[Gathering]) -> list[Any]:
        """Each gathering's result, in order. Its rows do not pass through the caller."""

    def waves(self, indices: Sequence[int], most: int, first: int = 1) -> Iterator[Sequence[int]]:
        """`paced` batches of partitions, strided to give every worker a share of each."""
        stride = -(-len(indices) // self.width)
        strided = [index for start in range(stride) for index in indices[start::stride]]
        return map(sorted, paced(strided, self.width, most, first))


def add(a: Any, b: Any) -> Any:
    if not isinstance(a, tuple):
        return a + b
    sums = map(operator.add, a, b)
    return type(a)(*sums) if hasattr(a, "_fields") else tuple(sums)


class InMemory(Partitions):
    def __init__(self, partitions: Sequence[Partition], threads: int = 1) -> None:
        self.partitions = partitions
        self.threads = self.width = threads

    @classmethod
    def of(
        cls,
        X: Matrix,
        codes: Array,
        weights: Array | None,
        threads: int,
        block_rows: int = BLOCK_ROWS,
        targets: Array | None = None,
    ) -> "InMemory":
        """Consecutive blocks of equal size, as views."""
        count, blocks = len(codes), max(1, -(-len(codes) // block_rows))
        whole = {"X": X, "codes": codes, "row_ids": np.arange(count), "weights": weights, "targets": targets}
        whole = {name: values for name, values in whole.items() if values is not None}
        if blocks == 1:
            return cls([Partition(0, whole)], threads)
        spans = [slice(count * at // blocks, count * (at + 1) // blocks) for at in range(blocks)]
        stores = [{name: values[span] for name, values in whole.items()} for span in spans]
        return cls([Partition(index, store) for index, store in enumerate(stores)], threads)

    def __len__(self) -> int:
        return len(self.partitions)

    def run(self, function: Callable[[Any], Result], items: Sequence[Any]) -> list[Result]:
        return run_each(function, items, self.threads)

    def map(self, function: Callable[..., Result], *shared: Any, each: Mapping[int, Any] | None = None) -> list[Result]:
        if each is None:
            return self.run(lambda partition: function(partition, *shared), self.partitions)
        return self.run(lambda index: function(self.partitions[index], *shared, each[index]), list(each))

    def total(self, function: Callable[..., Result], *shared: Any) -> Result:
        def sum_of(partitions: Sequence[Partition]) -> Result:
            return reduce(add, (function(partition, *shared) for partition in partitions))

        size = -(-len(self) // 64)  # not a function of the threads, so that they cannot change the rounding
        return reduce(add, self.run(sum_of, [self.partitions[i : i + size] for i in range(0, len(self), size)]))

    def gather(self, gatherings: Sequence[Gathering]) -> list[Any]:
        def run(gathering: Gathering) -> Any:
            pieces = [gathering.select(self.partitions[index], value) for index, value in gathering.arguments.items()]
            return gathering.finish(pieces, max(1, self.threads // len(gatherings)))

        return self.run(run, gatherings)
