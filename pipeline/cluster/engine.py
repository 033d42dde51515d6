"""What the jobs ask of a place to run tasks, and the default one: Dask's threads in this process."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any, TypeVar

import dask
import dask.threaded

from pipeline.cluster.partitioning import Layout, build_partitions
from svm_core.partitions.interface import InMemory, Partitions
from svm_core.partitions.partition import Partition
from svm_core.threads import usable_cores

Result = TypeVar("Result")


class Engine(ABC):
    width: int  # tasks that run at once
    memory: int  # bytes, over all workers
    description: str
    device = "cpu"  # that its tasks may compute kernel values on

    def __init__(self) -> None:
        self.watchers: list[Callable[[], None]] = []  # called while waiting; they may raise to stop the wait

    def tick(self) -> None:
        for watcher in self.watchers:
            watcher()

    @abstractmethod
    def stream(self, function: Callable[..., Result], items: Sequence[Any], *shared: Any) -> Iterator[Result]:
        """`function(item, *shared)` in order, with few results held at a time. `shared` is sent once."""

    @abstractmethod
    def partitions(self, layout: Layout) -> AbstractContextManager[Partitions]:
        """Read the rows, deal them into partitions and keep those for the length of the block."""

    @abstractmethod
    def on_every_worker(self, function: Callable[[], Result]) -> list[Result]: ...

    @property
    @abstractmethod
    def scheduler(self) -> Any:
        """For `dask.compute`."""

    def everywhere(self, function: Callable[[], None]) -> None:
        """Run here and, at the same time, on the workers, without waiting for them."""
        function()

    def threads_for(self, tasks: int) -> int:
        """The threads that each of so many tasks may use."""
        return 1


def spill_folder() -> str:
    return str(dask.config.get("temporary-directory", None) or tempfile.gettempdir())


class Threads(Engine):
    def __init__(self, width: int | None = None, memory: int | None = None) -> None:
        """Rows that need over a share of `memory` go to disk. By default it is the machine's, or its container's."""
        super().__init__()
        if memory is None:
            from distributed.system import MEMORY_LIMIT  # slow to import

            memory = MEMORY_LIMIT
        self.width, self.memory = width or usable_cores(), memory
        self.description = f"{self.width} thread(s)"
        self._pool = ThreadPoolExecutor(self.width, thread_name_prefix="dask")

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def run(self, function: Callable[[Any], Result], items: Sequence[Any]) -> list[Result]:
        """One Dask task for each item. The items are bound into the tasks, where Dask does not search them."""
        graph = {("task", number): (partial(function, item),) for number, item in enumerate(items)}
        after_each = (None, None, None, lambda *_: self.tick(), None)
        return list(dask.threaded.get(graph, list(graph), pool=self._pool, callbacks=[after_each]))

    def stream(self, function: Callable[..., Result], items: Sequence[Any], *shared: Any) -> Iterator[Result]:
        for start in range(0, len(items), 8 * self.width):
            yield from self.run(lambda item: function(item, *shared), items[start : start + 8 * self.width])

    @contextmanager
    def partitions(self, layout: Layout) -> Iterator[Partitions]:
        def build(group: Any) -> list[Partition]:
            sources = dask.compute(*group.sources, scheduler="sync", traverse=False)
            wanted, threads = list(group.partitions), self.threads_for(len(layout.groups))
            return build_partitions(layout.dealing, group.partitions, wanted, spill_folder(), threads, *sources)

        built = [partition for group in self.run(build, layout.groups) for partition in group]
        try:
            yield _OnThreads(built, self)
        finally:
            built.clear()

    def on_every_worker(self, function: Callable[[], Result]) -> list[Result]:
        return [function()]

    @property
    def scheduler(self) -> Any:
        return partial(dask.threaded.get, pool=self._pool)

    def threads_for(self, tasks: int) -> int:
        return max(1, self.width // max(tasks, 1))


class _OnThreads(InMemory):
    def __init__(self, partitions: list[Partition], engine: Threads) -> None:
        super().__init__(partitions, engine.width)
        self._engine = engine

    def run(self, function: Callable[[Any], Result], items: Sequence[Any]) -> list[Result]:
        return self._engine.run(function, items)
