"""Keeps a worker's partitions where Dask cannot reach them.

Dask pickles a task's result whole in order to spill it, to copy it or to retire its worker. Partitions may be larger
than the worker's memory, so they are not a result: the task that builds them puts them in the worker's cache, and
returns only its own key, as a *ticket*. Dask may do what it likes with a ticket. When the worker no longer holds it,
which includes the driver's death, the cache drops the partitions.
"""

import asyncio
from collections.abc import Sequence
from typing import Any

from distributed import Worker, WorkerPlugin, get_worker

from svm_core.partitions.partition import Partition

PLUGIN_NAME = "svm-pipeline-partitions"


class PartitionsLostError(Exception):
    """A worker was given tickets whose partitions it no longer has. They are the exception's `args`."""


class PartitionCache(WorkerPlugin):
    def __init__(self) -> None:
        self.partitions: dict[Any, list[Partition]] = {}  # by ticket

    def transition(self, key: Any, start: str, finish: str, **_: Any) -> None:
        if finish in ("released", "forgotten"):
            self.partitions.pop(key, None)

    def teardown(self, worker: Worker) -> None:
        self.partitions.clear()


def keep_partitions(partitions: list[Partition]) -> str:
    """Keep partitions on this worker, and return their ticket, which must be the running task's result."""
    worker: Any = get_worker()
    cache = asyncio.run_coroutine_threadsafe(_cache_of(worker), worker.loop.asyncio_loop).result()
    ticket = str(worker.get_current_task())
    cache.partitions[ticket] = partitions
    return ticket


def partitions_of(tickets: Sequence[str]) -> dict[int, Partition]:
    """The partitions of these tickets, by index, for a task on the worker that keeps them."""
    cache = get_worker().plugins.get(PLUGIN_NAME)
    kept = cache.partitions if isinstance(cache, PartitionCache) else {}
    found = {ticket: kept.get(ticket) for ticket in tickets}
    if lost := [ticket for ticket, partitions in found.items() if partitions is None]:
        raise PartitionsLostError(*lost)
    return {partition.index: partition for partitions in found.values() for partition in partitions or ()}


async def _cache_of(worker: Worker) -> Any:
    """The worker's cache, which is added on first use.

    `Client.register_plugin` would leave it with the scheduler, to be sent to every later worker of the cluster, even
    one without this package.
    """
    if PLUGIN_NAME not in worker.plugins:
        await worker.plugin_add(PartitionCache(), name=PLUGIN_NAME)
    return worker.plugins[PLUGIN_NAME]
