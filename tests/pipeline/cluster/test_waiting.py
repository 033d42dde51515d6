"""Clusters that are empty, paused, frozen or of another make."""

import signal
import sys
import threading
import time
from types import SimpleNamespace

import dask.array as da
import pytest
from distributed import Client, get_worker
from distributed.core import Status

from pipeline import CascadeSVC
from pipeline.cluster import worker_registry
from pipeline.cluster.connect import open_engine
from pipeline.cluster.workers import WorkerPartitions
from pipeline.config.schema import Cluster
from pipeline.errors import ConfigError, UnavailableError
from svm_core import SVC
from tests.ports import free_port
from tests.processes import listening, wait_until
from tests.samples import noisy

QUIET = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@pytest.fixture
def quick_roll(monkeypatch):
    """A pause counts for four times its length. The scheduler still has the whole timeout for each answer."""
    monkeypatch.setattr(worker_registry, "time", SimpleNamespace(monotonic=lambda: 4 * time.monotonic()))


def engine_on(cluster, workers=0, timeout=1):
    if workers:
        cluster.scale(workers)
        cluster.wait_for_workers(workers)
    return open_engine(Cluster(address=cluster.scheduler_address, timeout=timeout))


def pause(cluster, worker):
    cluster.loop.add_callback(setattr, worker, "status", Status.paused)
    wait_until(lambda: cluster.scheduler.workers[worker.address].status == Status.paused)


def test_an_adaptive_cluster_without_workers_is_asked_for_one(local):
    local.adapt(minimum=0, maximum=1, interval="100ms")
    with engine_on(local, timeout=60) as engine:
        assert list(engine.stream(abs, [-1, -2])) == [1, 2]


def test_a_cluster_that_stays_empty_is_given_up(local, caplog):
    with pytest.raises(UnavailableError, match=r"no workers for 1 s \(cluster.timeout\)"), engine_on(local):
        pass
    assert "waiting up to 1 s for a Dask worker" in caplog.text


def test_a_cluster_whose_only_worker_pauses_is_given_up(local, quick_roll):
    with engine_on(local, 1) as engine:
        pause(local, local.workers[0])
        with pytest.raises(UnavailableError, match=r"paused .* lack of memory"):
            list(engine.stream(abs, [-1]))


def test_a_paused_workers_partitions_go_to_the_others(local, quick_roll, monkeypatch, caplog):
    X, y = noisy(2000)
    rows, settle = (da.from_array(X, chunks=(250, -1)), da.from_array(y, chunks=250)), WorkerPartitions.__init__
    optimum = SVC().fit(X, y).dual_objective_

    def pause_once_loaded(self, engine, layout):
        settle(self, engine, layout)
        pause(local, local.workers[0])

    monkeypatch.setattr(WorkerPartitions, "__init__", pause_once_loaded)
    monkeypatch.setattr("pipeline.cluster.connect.Cluster", lambda: Cluster(timeout=2))
    local.scale(2)
    local.wait_for_workers(2)
    with Client(local):
        assert CascadeSVC(partitions=4, max_rows=256).fit(*rows).dual_objective_ == pytest.approx(optimum, rel=1e-4)
    assert "going on without it" in caplog.text


def test_a_task_left_with_a_paused_worker_ends_the_job(local, quick_roll):
    with engine_on(local, 2) as engine:
        # Without a word to the scheduler, as when the task is on its way at the moment of the pause.
        for worker in local.workers.values():
            worker.state.running = False
        fetch = engine.fetch(task := engine.submit(abs, -1))
        holder = wait_until(lambda: [each for each in local.workers.values() if task.key in each.state.tasks])[0]
        pause(local, holder)
        with pytest.raises(UnavailableError, match=f"worker {holder.address} has been paused"):
            wait_until(lambda: engine.wait([fetch]) or not engine.workers())


@pytest.mark.slow
def test_a_long_task_is_not_cut_off_even_if_its_worker_pauses_meanwhile(local):
    def long(seconds):
        worker = get_worker()
        worker.loop.add_callback(setattr, worker, "status", Status.paused)
        time.sleep(seconds)
        worker.loop.add_callback(setattr, worker, "status", Status.running)
        return "done"

    with engine_on(local, 1, timeout=1.5) as engine:
        assert list(engine.stream(long, [5])) == ["done"]


def member(processes, module, *arguments, python=None):
    """A scheduler or a worker, which may claim another version of Python and then dies of any function sent to it."""
    script = f"""
import os, sys, distributed.core, distributed.versions, distributed.worker
from distributed.cli.{module} import main
if python := {python}:
    real = distributed.versions.get_package_info
    distributed.versions.get_package_info = lambda names: real(names) | {{"python": python}}
    distributed.worker.run = lambda *_, **__: os.abort()
main()
"""
    return processes.start(sys.executable, "-c", script, *arguments, *QUIET)


def scheduler_process(processes, **options):
    process = member(processes, "dask_scheduler", "--port", port := free_port(), **options)
    wait_until(lambda: listening(port), process)
    return process, f"tcp://127.0.0.1:{port}"


def worker_process(processes, address, **options):
    process = member(processes, "dask_worker", address, "--nthreads", 1, "--no-nanny", **options)
    process.wait_for_log("Registered to")
    return process


@pytest.mark.filterwarnings("ignore::distributed.versions.VersionMismatchWarning")
def test_a_scheduler_with_another_python_is_sent_no_code(processes):
    scheduler, address = scheduler_process(processes, python="'3.9.1.final.0'")
    with (
        pytest.raises(ConfigError, match=r"the scheduler has Python 3\.9, and this job runs 3\.\d+:"),
        open_engine(Cluster(address=address)),
    ):
        pass
    assert scheduler.popen.poll() is None


def test_a_worker_that_joins_later_is_checked_too(local, processes):
    with engine_on(local, 1, timeout=30) as engine:
        worker = worker_process(processes, local.scheduler_address, python="'3.9.1.final.0'")
        with pytest.raises(ConfigError, match=r"worker tcp://\S+ has Python 3\.9"):
            engine.workers()
    assert worker.popen.poll() is None


def test_a_frozen_worker_is_given_up(local, processes, monkeypatch):
    worker = worker_process(processes, local.scheduler_address)
    monkeypatch.setattr(worker_registry, "SILENT_SECONDS", 1)
    with engine_on(local) as engine:
        worker.popen.send_signal(signal.SIGSTOP)
        with pytest.raises(UnavailableError, match=r"no heartbeat|no worker that takes tasks"):
            list(engine.stream(abs, [-1]))
    worker.kill()


def test_a_frozen_scheduler_is_given_up(local):
    thaw = threading.Event()
    with engine_on(local, 1) as engine:
        local.loop.add_callback(thaw.wait, 60)
        try:
            with pytest.raises(UnavailableError, match="the Dask scheduler did not answer within 1 s"):
                list(engine.stream(abs, [-1]))
        finally:
            thaw.set()
