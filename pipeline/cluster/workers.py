"""Partitions that stay on their workers from round to round.

Each has a *home*, and its tasks run only there, so that what it caches stays with it. It lies in that worker's cache,
and Dask holds only its ticket (see `partition_cache`). When a worker goes or stays paused, only its own partitions are
read again elsewhere. So are those whose ticket Dask has moved away.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import Any, TypeVar

import dask
from dask.delayed import Delayed
from distributed import get_worker

from pipeline.cluster.calls import OUT_OF_MEMORY, POLL_SECONDS
from pipeline.cluster.partition_cache import PartitionsLostError, keep_partitions, partitions_of
from pipeline.cluster.partitioning import Layout, build_partitions
from pipeline.cluster.remote import Parcel, Remote
from pipeline.errors import UnavailableError
from svm_core.partitions.interface import Gathering, Partitions, add
from svm_core.threads import single_threaded_blas

Result = TypeVar("Result")
MOST_LOSSES = 4  # in one call
ROLL_CALL_SECONDS = 2.0
INLINE_WORKERS = 4  # up to this many, sending shared arguments with each task is quicker than a task of their own

Launched = dict[Any, tuple[Any, set[str]]]  # by name: a task, and the workers that it cannot do without


class DaskWorkers(Remote):
    @contextmanager
    def partitions(self, layout: Layout) -> Iterator[Partitions]:
        partitions = WorkerPartitions(self, layout)
        try:
            yield partitions
        finally:
            partitions.release()


class WorkerPartitions(Partitions):
    def __init__(self, engine: Remote, layout: Layout) -> None:
        self.engine, self.layout, self.threads = engine, layout, engine.driver_threads
        self._homes: dict[int, str] = {}
        self._tickets: dict[int, Any] = {}  # a future for each partition, which it shares with others of its group
        self._workers: dict[str, int] = {}
        self._counted = self._task_seconds = self._longest_seconds = 0.0
        self._settle()
        self.total(len)  # waits for the loading, which is no part of the fit
        self._task_seconds = self._longest_seconds = 0.0

    def __len__(self) -> int:
        return self.layout.count

    def timings(self) -> dict[str, float]:
        """All tasks; and the longest of each step, which is the time that the driver spent waiting for work."""
        return {"task_seconds": self._task_seconds, "longest_task_seconds": self._longest_seconds}

    def release(self) -> None:
        self._tickets.clear()

    def map(self, function: Callable[..., Result], *shared: Any, each: Mapping[int, Any] | None = None) -> list[Result]:
        arguments = dict.fromkeys(range(len(self)), ()) if each is None else {i: (value,) for i, value in each.items()}
        results: dict[int, Result] = {}
        for indices, values in self._visit(function, shared, arguments, summed=False).items():
            results.update(zip(indices, values, strict=True))
        return [results[index] for index in arguments]

    def total(self, function: Callable[..., Result], *shared: Any) -> Result:
        parts = self._visit(function, shared, dict.fromkeys(range(len(self)), ()), summed=True)
        return reduce(add, (parts[indices] for indices in sorted(parts)))

    def gather(self, gatherings: Sequence[Gathering]) -> list[Any]:
        def launch(done: Mapping[Any, Any]) -> Launched:
            return {number: self._launch(each) for number, each in enumerate(gatherings) if number not in done}

        results = self._complete(launch)
        return [results[number] for number in range(len(gatherings))]

    def _launch(self, gathering: Gathering) -> tuple[Any, set[str]]:
        """Select on each home and finish on any worker. Returns the last task, and the homes that it needs."""
        select, arguments = Parcel((gathering.select, ())), gathering.arguments
        batches = self._batches(list(arguments), split=False)
        parts = [self._task(select, {index: (arguments[index],) for index in batch}, False) for batch in batches]
        task = self.engine.submit(_finish, Parcel((gathering.finish, batches, list(arguments))), *parts)
        return task, {self._homes[batch[0]] for batch in batches}

    def _visit(self, function: Any, shared: Any, arguments: Mapping[int, Any], summed: bool) -> dict[Any, Any]:
        def launch(done: Mapping[Any, Any]) -> Launched:
            finished = {index for indices in done for index in indices}
            batches = self._batches([index for index in arguments if index not in finished], split=True)
            send = Parcel if len(batches) <= INLINE_WORKERS else self.engine.share
            common, launched = send((function, shared)), {}
            for batch in batches:
                task = self._task(common, {index: arguments[index] for index in batch}, summed)
                launched[batch] = (task, {self._homes[batch[0]]})
            return launched

        done = self._complete(launch)
        self._task_seconds += sum(seconds for _, seconds in done.values())
        self._longest_seconds += max((seconds for _, seconds in done.values()), default=0)
        return {indices: result for indices, (result, _) in done.items()}

    def _batches(self, indices: list[int], split: bool) -> list[tuple[int, ...]]:
        """One batch for each home, or for each of its threads: a task for each partition would swamp the scheduler."""
        by_home = defaultdict(list)
        for index in indices:
            by_home[self._homes[index]].append(index)
        slots = {home: min(self._workers[home], len(own)) if split else 1 for home, own in by_home.items()}
        return [tuple(own[slot :: slots[home]]) for home, own in by_home.items() for slot in range(slots[home])]

    def _task(self, common: Any, arguments: dict[int, Any], summed: bool) -> Any:
        tickets = {self._tickets[index].key: self._tickets[index] for index in arguments}
        home = self._homes[next(iter(arguments))]
        return self.engine.submit(_run_batch, common, Parcel(arguments), summed, *tickets.values(), worker=home)

    def _complete(self, launch: Callable[[Mapping[Any, Any]], Launched]) -> dict[Any, Any]:
        """Run tasks to their end. Those that lose a worker are launched again; the others keep their results."""
        done: dict[Any, Any] = {}
        for _ in range(MOST_LOSSES):
            if time.monotonic() > self._counted + ROLL_CALL_SECONDS:
                self._settle()
            launched = launch(done)
            fetches = {name: self.engine.fetch(task) for name, (task, _) in launched.items()}
            try:
                while not self._wait(fetches, launched):
                    pass
                done |= {name: fetch.result() for name, fetch in fetches.items()}
            finally:
                for fetch in fetches.values():
                    fetch.cancel()
            if len(fetches) == len(launched):
                return done
            launched.clear()
            time.sleep(POLL_SECONDS)
            self._settle()
        raise UnavailableError(OUT_OF_MEMORY)

    def _wait(self, fetches: dict[Any, Any], launched: Launched) -> bool:
        """Wait a moment, and drop the tasks whose workers are gone. Dask cancels those that need scattered rows."""
        failure = None
        try:
            if self.engine.wait(list(fetches.values())):
                return True
        except PartitionsLostError:
            self._drop_lost(fetches)
            return False
        except UnavailableError as error:
            failure = error
        alive = self.engine.workers().keys()
        unfinished = [
            name for name, fetch in fetches.items() if not fetch.done() or fetch.cancelled() or fetch.exception()
        ]
        lost = [name for name in unfinished if not launched[name][1] <= alive]
        if failure and not lost:
            raise failure
        for name in lost:
            fetches.pop(name).cancel()
        return False

    def _drop_lost(self, fetches: dict[Any, Any]) -> None:
        """Drop the tasks that missed partitions in their worker's cache, and make those partitions homeless."""
        lost: set[str] = set()
        for name, fetch in list(fetches.items()):
            error = fetch.exception() if fetch.done() and not fetch.cancelled() else None
            if isinstance(error, PartitionsLostError):
                lost.update(error.args)
                del fetches[name]
        self._homes = {index: home for index, home in self._homes.items() if self._tickets[index].key not in lost}

    def _settle(self) -> None:
        """Give every partition a living home, and a new worker its share."""
        workers, self._counted = self.engine.workers(), time.monotonic()
        if workers == self._workers and len(self._homes) == len(self):
            return
        self._workers, self.width = workers, sum(workers.values())
        share = {home: len(self) * threads / self.width for home, threads in workers.items()}
        loads: Counter[str] = Counter()
        homeless = []
        for index in range(len(self)):
            if (home := self._homes.get(index)) in workers and home and loads[home] < share[home]:
                loads[home] += 1
            else:
                homeless.append(index)
        places = []
        for _ in homeless:
            home = min(workers, key=lambda each: loads[each] - share[each])
            places.append(home)
            loads[home] += 1
        self._homes |= dict(zip(homeless, sorted(places), strict=True))  # sorted, so that groups stay together
        for group in self.layout.groups:
            for wanted in self._batches([index for index in homeless if index in group.partitions], split=False):
                self._tickets |= dict.fromkeys(wanted, self._load(group.sources, group.partitions, list(wanted)))

    def _load(self, sources: list[Any], group: range, wanted: list[int]) -> Any:
        order, home = Parcel((self.layout.dealing, group, wanted)), self._homes[wanted[0]]
        if not isinstance(sources[0], Delayed):
            return self.engine.submit(_build, order, *map(Parcel, sources), worker=home)
        if self.layout.dealing.in_driver:
            values = dask.compute(*sources, scheduler="sync", traverse=False)
            inputs = self.engine.send(list(map(Parcel, values)), home)
        else:
            inputs = self.engine.compute(sources)
        return self.engine.submit(_build, order, *inputs, worker=home)


def _build(order: Parcel, *sources: Any) -> str:
    folder = dask.config.get("temporary-directory", None) or get_worker().local_directory
    values = (source.value if isinstance(source, Parcel) else source for source in sources)
    dealing, group, wanted = order.value
    return keep_partitions(build_partitions(dealing, group, wanted, str(folder), 1, *values))


def _run_batch(common: Parcel, arguments: Parcel, summed: bool, *tickets: str) -> Parcel:
    (function, shared), began = common.value, time.perf_counter()
    partitions = partitions_of(tickets)
    results = (function(partitions[index], *shared, *own) for index, own in arguments.value.items())
    with single_threaded_blas():
        return Parcel((reduce(add, results) if summed else list(results), time.perf_counter() - began))


def _finish(order: Parcel, *parts: Parcel) -> Parcel:
    finish, batches, indices = order.value
    pieces: dict[int, Any] = {}
    for batch, part in zip(batches, parts, strict=True):
        pieces.update(zip(batch, part.value[0], strict=True))
    with single_threaded_blas():
        return Parcel(finish([pieces[index] for index in indices], 1))
