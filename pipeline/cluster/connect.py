"""Starts or reaches the place where a job's tasks will run."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

import dask
from distributed import Client, LocalCluster, get_client

from pipeline.cluster.devices import as_job_errors, local_environment, on_device, require_local_device
from pipeline.cluster.engine import Engine, Threads
from pipeline.cluster.workers import DaskWorkers
from pipeline.config.schema import Cluster
from pipeline.errors import ConfigError, UnavailableError, brief
from svm_core.threads import thread_count, usable_cores

START_SECONDS = 120.0  # the least that local workers get to start
_LOCAL_SETTINGS = {
    # Partitions go to disk by themselves. A paused worker would wait for ever for memory that Dask cannot free.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    "distributed.worker.profile.enabled": False,
    "distributed.deploy.lost-worker-timeout": "1h",  # or a worker that is slow to restart is given up for good
    "distributed.scheduler.active-memory-manager.start": False,
    # Dask's housekeeping shares the cores with the workers here, and at its usual pace takes a tenth of them.
    "distributed.scheduler.work-stealing": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.tick.cycle": "10s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.worker.memory.monitor-interval": "1s",
    # glibc would otherwise hand every array back to the system, and pay a page fault for each 4 KiB of the next.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 64 << 20,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 32 << 20,
    "distributed.nanny.pre-spawn-environ.ARROW_DEFAULT_MEMORY_POOL": "system",
}


@contextmanager
def open_engine(cluster: Cluster, client: Any = None) -> Iterator[Engine]:
    """A caller's own `client` comes before the config, and stays open."""
    require_local_device(cluster, client)
    with as_job_errors(), _started(cluster, client) as engine, on_device(engine, cluster.device):
        yield engine


@contextmanager
def _started(cluster: Cluster, client: Any) -> Iterator[Engine]:
    with ExitStack() as stack:
        if client is not None:
            yield DaskWorkers(client, cluster.timeout, usable_cores())
        elif cluster.address:
            client = _connect(cluster.address, cluster.timeout)
            stack.callback(_close, client)
            _hurry([client.scheduler_comm])
            yield DaskWorkers(client, cluster.timeout, usable_cores())
        elif cluster.workers:
            stack.enter_context(dask.config.set(_LOCAL_SETTINGS))
            local = _start_local(cluster)
            stack.callback(_close, local)
            client = Client(local, set_as_default=False, direct_to_workers=True)
            stack.callback(_close, client)
            scheduler = local.scheduler
            _hurry([client.scheduler_comm, *scheduler.client_comms.values(), *scheduler.stream_comms.values()])
            # The root's solve runs here while the workers wait, so it may have as many cores as they do.
            yield DaskWorkers(client, max(cluster.timeout, 60), min(cluster.workers, usable_cores()), foreign=False)
        else:
            yield stack.enter_context(closing(Threads()))


@contextmanager
def ambient_engine(n_jobs: int | None, device: str = "cpu") -> Iterator[Engine]:
    """For the Python API: the current Dask client if there is one, else threads."""
    client = None
    with suppress(ValueError):
        client = get_client()
    with ExitStack() as stack:
        if client is None:
            engine: Engine = stack.enter_context(closing(Threads(thread_count(n_jobs))))
        else:
            engine = DaskWorkers(client, Cluster().timeout, thread_count(n_jobs))
        yield stack.enter_context(on_device(engine, device))


def _start_local(cluster: Cluster) -> LocalCluster:
    seconds = max(cluster.timeout, START_SECONDS)
    try:
        return LocalCluster(
            n_workers=cluster.workers,
            threads_per_worker=1,
            memory_limit=cluster.memory_limit or "auto",
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
            preload=[f"{__package__}.preload"],
            env=local_environment(cluster.device),
            death_timeout=seconds,
        )
    except TimeoutError:
        raise UnavailableError(f"the local workers did not start within {seconds:g} s (cluster.timeout)") from None


def _connect(address: str, timeout: float) -> Client:
    try:
        return Client(address, timeout=min(timeout, 10), set_as_default=False)
    except (OSError, TimeoutError) as error:
        raise UnavailableError(
            f"cannot reach the Dask scheduler at {address} (cluster.address): {brief(error)}"
        ) from None
    except (ValueError, TypeError) as error:
        raise ConfigError(f"bad value for cluster.address: {brief(error)}") from None


def _hurry(streams: list[Any]) -> None:
    """Dask holds messages for up to 10 ms to batch them. A round has few, and every worker waits for each."""
    for stream in streams:
        stream.interval = 0.0005


def _close(resource: Any) -> None:
    with suppress(Exception):  # the job's own outcome matters more than a slow goodbye
        resource.close(timeout=2)
