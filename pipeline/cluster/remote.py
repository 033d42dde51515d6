"""Tasks on Dask worker processes, local or behind a running scheduler."""

import asyncio
import concurrent.futures as waiting
import pickle
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import cloudpickle
from distributed import Client, KilledWorker
from distributed.comm import CommClosedError

from pipeline.cluster.engine import Engine
from pipeline.errors import UnavailableError, brief
from svm_core.threads import single_threaded_blas

Result = TypeVar("Result")
POLL_SECONDS = 0.25
OUT_OF_MEMORY = "workers keep dying, probably for lack of memory: give them more, or lower cascade.max_rows"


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
            self._held = (value := pickle.loads(packed), None)
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        value, packed = self._held
        return Parcel, (None, packed or cloudpickle.dumps(value, protocol=5))

    def __sizeof__(self) -> int:
        return 1024  # what it holds manages its own memory, and must not be spilled by Dask


def _same(parcel: Parcel) -> Parcel:
    return parcel


def _apply(shared: Parcel, item: Parcel) -> Parcel:
    function, arguments = shared.value
    with single_threaded_blas():
        return Parcel(function(item.value, *arguments))


class Remote(Engine):
    """Tasks that keep no state. `workers.Workers` adds the partitions."""

    def __init__(self, client: Client, timeout: float, driver_threads: int) -> None:
        super().__init__()
        self.client, self.timeout, self.driver_threads = client, timeout, driver_threads
        self.width = sum(self.workers().values())
        details = client.scheduler_info(n_workers=-1)["workers"].values()
        self.memory = min(each["memory_limit"] or 4 << 30 for each in details) * len(details)
        self.description = f"{len(details)} worker(s) with {self.width} thread(s)"

    def workers(self) -> dict[str, int]:
        """Threads by address, waiting up to the timeout for there to be any."""
        deadline = time.monotonic() + self.timeout
        while True:
            with self.explained():
                if self.client.status != "running":
                    raise CommClosedError("the connection is closed")
                if found := self.client.sync(self.client.scheduler.ncores, callback_timeout=self.timeout):
                    return dict(sorted(found.items()))
            if time.monotonic() > deadline:
                raise UnavailableError(f"the cluster has had no workers for {self.timeout:g} s (cluster.timeout)")
            self.tick()
            time.sleep(POLL_SECONDS)

    def submit(self, function: Callable[..., Any], *arguments: Any, worker: str | None = None) -> Any:
        with self.explained(), warnings.catch_warnings():
            # Scattering would avoid the warning, but scattered data dies with its worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            if self.client.status != "running":
                raise CommClosedError("the connection is closed")
            return self.client.submit(function, *arguments, pure=False, workers=worker and [worker])

    def share(self, value: Any) -> Any:
        """A future for a value that many tasks need."""
        return self.submit(_same, Parcel(value))

    def fetch(self, future: Any) -> "waiting.Future[Any]":
        """Start bringing a task's result here. Dask's own `result` cannot be polled without ending the transfer."""

        async def get() -> Any:
            result = await self.client.gather(future, asynchronous=True)
            return result.value if isinstance(result, Parcel) else result

        loop: Any = self.client.loop
        return asyncio.run_coroutine_threadsafe(get(), loop.asyncio_loop)

    def wait(self, fetches: Sequence["waiting.Future[Any]"]) -> bool:
        """Whether all have ended, after waiting a moment. The first failure is raised."""
        self.tick()
        done, pending = waiting.wait(fetches, POLL_SECONDS, waiting.FIRST_EXCEPTION)
        with self.explained():
            for each in done:
                each.result()
        return not pending

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except KilledWorker:
            raise UnavailableError(OUT_OF_MEMORY) from None
        except (CommClosedError, waiting.CancelledError, TimeoutError) as error:
            raise UnavailableError(f"lost the Dask scheduler: {brief(error)}") from None
        except OSError as error:
            if "Timed out" not in str(error):
                raise
            raise UnavailableError(f"lost the Dask scheduler: {brief(error)}") from None

    def stream(self, function: Callable[..., Result], items: Sequence[Any], *shared: Any) -> Iterator[Result]:
        common, queue = self.share((function, shared)), iter(items)
        running: deque[waiting.Future[Any]] = deque()
        try:
            for _ in items:
                while len(running) < 3 * self.width and (item := next(queue, self)) is not self:
                    running.append(self.fetch(self.submit(_apply, common, Parcel(item))))
                while not self.wait([running[0]]):
                    self.workers()
                yield running.popleft().result()
        finally:
            for each in running:
                each.cancel()

    def everywhere(self, function: Callable[[], None]) -> None:
        self._errands = [self.submit(function, worker=address) for address in self.workers()]
        function()

    def on_every_worker(self, function: Callable[[], Result]) -> list[Result]:
        with self.explained():
            return list(self.client.run(function).values())

    @property
    def scheduler(self) -> Any:
        """Not the client itself: dask-ml would retry a failed task, and wait for workers, for ever."""

        def get(graph: Any, keys: Any, **_: Any) -> Any:
            with self.explained():
                fetch = self.fetch(self.client.get(graph, keys, sync=False))
            try:
                while not self.wait([fetch]):
                    self.workers()
                return fetch.result()
            finally:
                fetch.cancel()

        return get
