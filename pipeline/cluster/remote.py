"""Tasks on Dask worker processes, local or behind a running scheduler."""

import concurrent.futures as waiting
import logging
import pickle
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeVar
from weakref import WeakSet

import cloudpickle
from distributed import Client, futures_of

from pipeline.cluster.calls import POLL_SECONDS, WORKER_SECONDS, ask, explained, require_connection, start
from pipeline.cluster.engine import Engine
from pipeline.cluster.worker_registry import Member, WorkerRegistry
from pipeline.errors import UnavailableError
from svm_core.threads import single_threaded_blas

Result = TypeVar("Result")
log = logging.getLogger(__name__)


class Parcel:
    """A value that Dask carries without looking inside: it would search tuples and lists for keys and tasks.

    It is unpacked only where it is used, so the scheduler passes it on as bytes.
    """

    def __init__(self, value: Any, packed: bytes | None = None) -> None:
        self._held = (value, packed)

    @property
    def value(self) -> Any:
        value, packed = self._held
        if packed is not None:
            value = pickle.loads(packed)
            self._held = (value, None)
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        value, packed = self._held
        return Parcel, (None, packed or cloudpickle.dumps(value, protocol=5))

    def __sizeof__(self) -> int:
        return 1024  # what it holds is soon used, so Dask should not spill it


def _same(parcel: Parcel) -> Parcel:
    return parcel


def _apply(shared: Parcel, item: Parcel) -> Parcel:
    function, arguments = shared.value
    with single_threaded_blas():
        return Parcel(function(item.value, *arguments))


class Remote(Engine):
    """Tasks that keep no state. `workers.DaskWorkers` adds the partitions."""

    def __init__(self, client: Client, timeout: float, driver_threads: int, foreign: bool = True) -> None:
        super().__init__()
        self.client, self.timeout, self.driver_threads = client, timeout, driver_threads
        self._registry = WorkerRegistry(client, timeout, foreign)
        self._placed_by_dask: WeakSet[Any] = WeakSet()
        self._computed: WeakSet[Any] = WeakSet()  # the ends of graphs, whose other keys are not known here
        members = self._members().values()
        self.width = sum(each.threads for each in members)
        self.memory = min(each.memory or 4 << 30 for each in members) * len(members)
        self.description = f"{len(members)} worker(s) with {self.width} thread(s)"

    def workers(self) -> dict[str, int]:
        """Threads by address, of the workers that take tasks, waiting up to the timeout for there to be any."""
        members = self._members()
        self._require_none_stranded()
        return {address: each.threads for address, each in members.items()}

    def _members(self) -> dict[str, Member]:
        if members := self._registry.refresh():
            return members
        log.warning("waiting up to %g s for a Dask worker (cluster.timeout)", self.timeout)
        # An adaptive cluster grows only for a task that waits, and keeps its last worker while that holds a result.
        with explained():
            self._demand = self.client.submit(int, pure=False)
        deadline = time.monotonic() + self.timeout
        while not (members := self._registry.refresh()):
            if time.monotonic() > deadline:
                raise UnavailableError(self._registry.why_empty())
            self.tick()
            time.sleep(POLL_SECONDS)
        return members

    def _require_none_stranded(self) -> None:
        """Dask leaves a task with a worker that paused before starting it."""
        if not (paused := self._registry.long_paused()):
            return
        scheduler: Any = self.client.scheduler
        ours = {future.key for future in self._placed_by_dask}
        in_graph = any(not future.done() for future in self._computed)
        for address, keys in ask(self.client, scheduler.processing, self.timeout).items():
            if address in paused and keys and (in_graph or ours.intersection(keys)):
                raise UnavailableError(
                    f"worker {address} has been paused for {2 * self.timeout:g} s (twice cluster.timeout) with a task "
                    "of this job, probably for lack of memory: give it more, or restart it"
                )

    def submit(self, function: Callable[..., Any], *arguments: Any, worker: str | None = None) -> Any:
        require_connection(self.client)
        with explained(), warnings.catch_warnings():
            # Scattering would avoid the warning, but scattered data dies with its worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            future = self.client.submit(function, *arguments, pure=False, workers=worker and [worker])
        if worker is None:
            self._placed_by_dask.add(future)
        return future

    def compute(self, collections: list[Any]) -> list[Any]:
        """Futures for Dask's own collections."""
        with explained():
            futures = self.client.compute(collections, optimize_graph=True)
        self._computed.update(futures)
        return list(futures)

    def send(self, values: list[Any], worker: str) -> list[Any]:
        """Futures for values put on a worker. If it is gone, the values themselves: its next task shows the loss."""
        sending = start(self.client, lambda: self.client.scatter(values, workers=[worker], hash=False, timeout=2))
        try:
            while waiting.wait([sending], POLL_SECONDS).not_done:
                self.tick()
                if worker not in self.workers():
                    return values
            with explained(), suppress(OSError):
                return list(sending.result())
            return values
        finally:
            sending.cancel()

    def share(self, value: Any) -> Any:
        """A future for a value that many tasks need."""
        return self.submit(_same, Parcel(value))

    def fetch(self, future: Any) -> "waiting.Future[Any]":
        """Start bringing a task's result here. Dask's own `result` cannot be polled without ending the transfer."""

        async def get() -> Any:
            result = await self.client.gather(future, asynchronous=True)
            return result.value if isinstance(result, Parcel) else result

        return start(self.client, get)

    def wait(self, fetches: Sequence["waiting.Future[Any]"]) -> bool:
        """Whether all have ended, after waiting a moment. The first failure is raised."""
        self.tick()
        done, pending = waiting.wait(fetches, POLL_SECONDS, waiting.FIRST_EXCEPTION)
        with explained():
            for each in done:
                each.result()
        return not pending

    def result(self, fetch: "waiting.Future[Any]") -> Any:
        """Wait for one fetch, for as long as the cluster has workers."""
        try:
            while not self.wait([fetch]):
                self.workers()
            return fetch.result()
        finally:
            fetch.cancel()

    def stream(self, function: Callable[..., Result], items: Sequence[Any], *shared: Any) -> Iterator[Result]:
        common, queue = self.share((function, shared)), iter(items)
        running: deque[waiting.Future[Any]] = deque()
        try:
            for _ in items:
                while len(running) < 3 * self.width and (item := next(queue, self)) is not self:
                    running.append(self.fetch(self.submit(_apply, common, Parcel(item))))
                yield self.result(running.popleft())
        finally:
            for each in running:
                each.cancel()

    def everywhere(self, function: Callable[[], None]) -> None:
        self._errands = [self.submit(function, worker=address) for address in self.workers()]
        function()

    def on_every_worker(self, function: Callable[[], Result]) -> list[Result]:
        addresses, seconds = list(self.workers()), max(self.timeout, WORKER_SECONDS)
        answers = ask(self.client, lambda: self.client.run(function, workers=addresses), seconds, "a Dask worker")
        return list(answers.values())

    @property
    def scheduler(self) -> Any:
        """Not the client itself: dask-ml would retry a failed task, and wait for workers, for ever."""

        def get(graph: Any, keys: Any, **_: Any) -> Any:
            with explained():
                futures = self.client.get(graph, keys, sync=False)
            self._computed.update(futures_of(futures))
            return self.result(self.fetch(futures))

        return get
